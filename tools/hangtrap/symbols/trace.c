#include "tools/hangtrap/symbols/trace.h"

#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/python.h"
#include "tools/hangtrap/symbols/symbols.h"
#include "tools/hangtrap/symbols/user_code.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>

#define MAX_CALLS 8
#define MAX_ADDRESSES 256 /* as many as the shim writes */
#define UNMARKED_LIMIT 96 /* release 0.1.0 cut stacks here without saying so */
#define UNKNOWN_PLACE "an unknown place"

/* All that a trace depends on. It has no padding, so that it can be interned. */
struct recipe {
    const char *frames, *inner_poll;
    const struct ht_value *python; /* the definition of its Python frames, or NULL */
    size_t crashed;
    size_t call_count;
    size_t cut;     /* nonzero if the log says that outer frames are missing */
    size_t shallow; /* nonzero if the stack ends at the wrapper, or is missing */
    struct {
        const char *name, *at;
    } calls[MAX_CALLS];
};

/* A trace under construction, outermost first. */
struct builder {
    const struct recipe *recipe;
    struct ht_trace trace;
    size_t next_call;
    bool inside;     /* a watched call */
    bool in_runtime; /* and past any profiler in front of it */
    bool calls_back;
};

static bool is_own(const struct ht_frame *frame)
{
    return frame->module && ht_starts_with(ht_base_name(frame->module), "libhangtrap");
}

static const char *without_profiling_prefix(const char *name)
{
    return ht_starts_with(name, "PMPI_") ? name + 1 : name;
}

static bool is_same_call(const char *a, const char *b)
{
    return a && b && strcmp(without_profiling_prefix(a), without_profiling_prefix(b)) == 0;
}

/* The library also wraps functions such as exit and dlsym, which it does not watch. */
static bool is_wrapper(const struct ht_frame *frame)
{
    static const char *const apis[] = {"MPI_*",      "PMPI_*", "cu[A-Z]*", "cuda[A-Z]*",
                                       "nccl[A-Z]*", "ibv_*",  "ucp_*"};
    for (size_t i = 0; is_own(frame) && i < HT_COUNT(apis); i++)
        if (fnmatch(apis[i], frame->function, 0) == 0)
            return true;
    return false;
}

/* Returns the watched call that a frame is the wrapper or the real function of, or NULL. */
static const char *watched_name(const struct recipe *recipe, const struct ht_frame *frame)
{
    if (!frame->function || frame->inlined)
        return NULL;
    bool watched = is_wrapper(frame) || is_same_call(frame->function, recipe->inner_poll);
    for (size_t i = 0; i < recipe->call_count; i++)
        watched |= is_same_call(frame->function, recipe->calls[i].name);
    return watched ? ht_intern_string(without_profiling_prefix(frame->function)) : NULL;
}

static struct ht_frame *just_entered(struct builder *builder, const char *name)
{
    struct ht_frame *last = builder->trace.count ? &builder->trace.items[builder->trace.count - 1] : NULL;
    return last && last->watched && is_same_call(last->function, name) ? last : NULL;
}

static void enter_call(struct builder *builder, const char *name)
{
    if (name && *name && !just_entered(builder, name))
        HT_PUSH(builder->trace, (struct ht_frame){.function = name, .watched = true});
    builder->inside = true;
}

/* An MPI's plug-ins may pass for the user's modules, but have no lines and are not among its callers. */
static bool is_programs(const struct builder *builder, const struct ht_frame *frame)
{
    bool known = frame->file;

    for (size_t i = 0; i < builder->trace.count && !known; i++)
        known = builder->trace.items[i].user && builder->trace.items[i].module == frame->module;
    return frame->user && known;
}

/* A wrapper and the real function become one frame. Other frames of ours, such as a thread's start, vanish.
 */
static void add_frame(struct builder *builder, struct ht_frame frame, bool inferred)
{
    const char *name = watched_name(builder->recipe, &frame);
    if (name && !inferred)
        enter_call(builder, name);
    if (is_own(&frame))
        return;

    struct ht_frame *call = just_entered(builder, frame.function);
    frame.inferred = inferred && !call;
    builder->calls_back |= builder->in_runtime && !inferred && is_programs(builder, &frame);
    builder->in_runtime |= builder->inside && ht_is_runtime_module(frame.module);
    frame.user = frame.user && !builder->inside;
    if (call) {
        frame.function = call->function;
        frame.watched = true;
        *call = frame;
    } else {
        HT_PUSH(builder->trace, frame);
    }
}

static void add_address(const struct ht_job *job, struct builder *builder, const struct ht_address *address)
{
    const struct ht_trace *frames = ht_symbolize(job, address);
    for (size_t i = frames->count; i > 0; i--)
        add_frame(builder, frames->items[i - 1], address->inferred);
}

/* A call's `at` marks its wrapper in the stack, even where no binary is at hand to name it. */
static void enter_calls_from(struct builder *builder, const struct ht_address *caller)
{
    const struct recipe *recipe = builder->recipe;
    for (size_t i = builder->next_call; i < recipe->call_count; i++) {
        const char *text = recipe->calls[i].at;
        struct ht_address at;
        if (ht_next_address(&text, &at) && at.module == caller->module && at.offset == caller->offset) {
            while (builder->next_call <= i)
                enter_call(builder, recipe->calls[builder->next_call++].name);
            return;
        }
    }
}

/* In a stripped program, _start has no name to be known by. It is the outermost frame, and calls libc. */
static void disown_entry_point(struct ht_trace *trace)
{
    struct ht_frame *last = trace->count > 1 && !trace->cut ? &trace->items[trace->count - 1] : NULL;
    if (last && !last->function && last[-1].module &&
        fnmatch("libc[.-]*", ht_base_name(last[-1].module), 0) == 0)
        last->user = false;
}

/* nvcc gives each kernel a function of the same name and line on the host, which only calls a stub that
 * launches it. The stub's name holds the kernel's. */
static void disown_kernel_stubs(struct ht_trace *trace)
{
    for (struct ht_frame *frame = trace->items + 1; frame < trace->items + trace->count; frame++) {
        if (!frame->function || !frame[-1].function || !strstr(frame[-1].function, "__device_stub_"))
            continue;
        size_t end = strcspn(frame->function, "<("), start = end;
        while (start > 0 && !strchr(": ", frame->function[start - 1]))
            start--;
        if (start < end && strstr(frame[-1].function, ht_intern(frame->function + start, end - start)))
            frame->user = false;
    }
}

static bool has_python_inside(const struct ht_trace *trace)
{
    bool python = false;

    for (size_t i = 0; i < trace->count; i++) {
        if (python && trace->items[i].watched)
            return true;
        python |= trace->items[i].python;
    }
    return false;
}

static struct ht_trace *build(const struct ht_job *job, const struct recipe *recipe)
{
    HT_LIST(struct ht_address) addresses = {0};
    struct builder builder = {.recipe = recipe};
    const char *list = *recipe->frames || !recipe->call_count ? recipe->frames : recipe->calls[0].at;

    for (struct ht_address address; addresses.count < MAX_ADDRESSES && ht_next_address(&list, &address);)
        HT_PUSH(addresses, address);
    for (size_t i = addresses.count; i > 0; i--) {
        add_address(job, &builder, &addresses.items[i - 1]);
        enter_calls_from(&builder, &addresses.items[i - 1]);
    }
    while (recipe->shallow && builder.next_call < recipe->call_count)
        enter_call(&builder, recipe->calls[builder.next_call++].name);

    struct ht_trace *trace = HT_NEW(struct ht_trace, 1);
    trace->count = trace->capacity = builder.trace.count;
    trace->items = HT_NEW(struct ht_frame, trace->count);
    for (size_t i = 0; i < trace->count; i++)
        trace->items[i] = builder.trace.items[trace->count - 1 - i];
    trace->cut =
        recipe->cut || addresses.count == UNMARKED_LIMIT || ht_next_address(&list, &(struct ht_address){0});
    disown_entry_point(trace);
    disown_kernel_stubs(trace);
    if (recipe->python)
        ht_merge_python(job, recipe->python, recipe->crashed, trace);
    trace->cut |= ht_flag(recipe->python, "cut");
    trace->calls_back = builder.calls_back || has_python_inside(trace);
    ht_symbols_of(job)->cut |= trace->cut;
    return trace;
}

const struct ht_trace *ht_trace_of(const struct ht_job *job, const struct ht_value *record)
{
    const struct ht_value *calls = ht_get(record, "calls");
    struct recipe recipe = {.frames =
                                ht_string(ht_definition(job, "stack", ht_hex(record, "stack")), "frames"),
                            .inner_poll = ht_string(record, "inner_poll")};

    ht_symbols_of(job)->undefined |=
        !*recipe.frames && ht_get(record, "stack") && !ht_definition(job, "stack", ht_hex(record, "stack"));
    recipe.python = ht_definition(job, "python", ht_hex(record, "python"));
    recipe.crashed = recipe.python && ht_is(record, "type", "fault");
    ht_symbols_of(job)->undefined |= !recipe.python && ht_get(record, "python");
    recipe.cut = ht_flag(ht_definition(job, "stack", ht_hex(record, "stack")), "cut");
    recipe.shallow = !*recipe.frames || ht_is(record, "how", "frame");
    for (; recipe.call_count < ht_length(calls) && recipe.call_count < MAX_CALLS; recipe.call_count++) {
        recipe.calls[recipe.call_count].name = ht_string(ht_at(calls, recipe.call_count), "name");
        recipe.calls[recipe.call_count].at = ht_string(ht_at(calls, recipe.call_count), "at");
    }
    void **slot = ht_map_at(&ht_symbols_of(job)->traces, (uintptr_t)ht_intern(&recipe, sizeof recipe), 0);
    if (!*slot)
        *slot = build(job, &recipe);
    return *slot;
}

const struct ht_frame *ht_user_frame(const struct ht_trace *trace)
{
    const struct ht_frame *nameless = NULL;
    for (const struct ht_frame *frame = trace->items; frame < trace->items + trace->count; frame++) {
        if (frame->user && (frame->function || frame->file))
            return frame;
        if (frame->user && !nameless)
            nameless = frame;
    }
    return nameless;
}

const struct ht_frame *ht_frame_of(const struct ht_job *job, const struct ht_value *record, const char *key)
{
    const char *text = ht_string(record, key);
    struct ht_address address;
    if (!ht_next_address(&text, &address))
        return NULL;
    const struct ht_trace *frames = ht_symbolize(job, &address);
    const struct ht_frame *user = ht_user_frame(frames);
    return user ? user : &frames->items[0];
}

const struct ht_frame *ht_place_of(const struct ht_job *job, const struct ht_value *record)
{
    const struct ht_value *call = ht_get(record, "at") ? record : ht_at(ht_get(record, "calls"), 0);
    const struct ht_frame *caller = ht_frame_of(job, call, "at");
    if (caller && caller->user && (caller->function || caller->file))
        return caller;
    const struct ht_trace *trace = ht_trace_of(job, record);
    const struct ht_frame *user = ht_user_frame(trace);
    if (user || caller)
        return user ? user : caller;
    return trace->count && !call ? trace->items : NULL;
}

const char *ht_where(const struct ht_job *job, const struct ht_value *record)
{
    return ht_frame_text(ht_place_of(job, record));
}

const struct ht_frame *ht_user_frame_of(const struct ht_job *job, const struct ht_value *record)
{
    const struct ht_frame *frame = ht_place_of(job, record);
    return frame && frame->user ? frame : NULL;
}

const char *ht_at_frame(const struct ht_frame *frame)
{
    return frame ? ht_sprintf(" %s %s", frame->function && !frame->file ? "in" : "at", ht_frame_line(frame))
                 : "";
}

const char *ht_at_user_frame(const struct ht_job *job, const struct ht_value *record)
{
    return ht_at_frame(ht_user_frame_of(job, record));
}

bool ht_trace_has_function(const struct ht_trace *trace, const char *prefix)
{
    for (size_t i = 0; i < trace->count; i++)
        if (trace->items[i].function && ht_starts_with(trace->items[i].function, prefix))
            return true;
    return false;
}

bool ht_trace_has_module(const struct ht_trace *trace, const char *prefix)
{
    for (size_t i = 0; i < trace->count; i++)
        if (trace->items[i].module && ht_starts_with(ht_base_name(trace->items[i].module), prefix))
            return true;
    return false;
}

/* Drops a C++ function's parameters, which can fill a screen and rarely tell anything. */
static const char *without_parameters(const char *function)
{
    const char *close = strrchr(function, ')');
    int depth = 0;
    if (!close || strpbrk(close, ":>}"))
        return function;
    for (const char *at = close; at > function; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0)
            return ht_intern(function, (size_t)(at - function));
    }
    return function;
}

const char *ht_frame_name(const struct ht_frame *frame)
{
    if (!frame)
        return UNKNOWN_PLACE;
    if (frame->function)
        return without_parameters(frame->function);
    return ht_sprintf("%s%s0x%" PRIx64, frame->module ? ht_base_name(frame->module) : "",
                      frame->module ? "+" : "", frame->offset);
}

const char *ht_frame_line(const struct ht_frame *frame)
{
    if (frame && frame->file && !frame->line)
        return ht_base_name(frame->file);
    return frame && frame->file ? ht_sprintf("%s:%d", ht_base_name(frame->file), frame->line)
                                : ht_frame_name(frame);
}

const char *ht_frame_text(const struct ht_frame *frame)
{
    const char *text = ht_frame_name(frame);
    if (frame && frame->file)
        text = ht_sprintf("%s at %s", text, ht_frame_line(frame));
    else if (frame && frame->function && frame->module)
        text = ht_sprintf("%s in %s", text, ht_base_name(frame->module));
    return frame && frame->inferred ? ht_sprintf("%s (inferred)", text) : text;
}
