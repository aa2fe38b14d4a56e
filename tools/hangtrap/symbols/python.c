#include "tools/hangtrap/symbols/python.h"

#include "tools/hangtrap/model/phrase.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define EVAL "_PyEval_EvalFrameDefault"
#define PACKAGES "-packages/"
#define START_FRAMES 3 /* of a thread, among which one is libc's */

/* A run is the Python frames of one call of EVAL. Runs and their frames come innermost first. */
struct merger {
    const struct ht_value *definition, *runs;
    const char *interpreter; /* its module's path */
    size_t next_run;
    struct ht_trace merged;
};

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, 0) == 0;
}

/* Cython names its sources relative to the place where they were compiled. */
static bool is_library_file(const char *file)
{
    return matches("<frozen *>", file) || matches("*/lib*/python3.[0-9]*/*", file) ||
           matches("*/site" PACKAGES "*", file) || matches("*/dist" PACKAGES "*", file) ||
           matches("[!/]*.p[xy][idx]", file);
}

static bool is_python_binary(const char *path)
{
    return matches("*python*", path ? ht_base_name(path) : NULL) && !matches("*.cpython-*", path);
}

/* A program may have the interpreter linked into it, beside code of its own. */
static bool is_interpreters(const struct merger *merger, const struct ht_frame *frame)
{
    if (frame->watched || frame->module != merger->interpreter)
        return false;
    return is_python_binary(frame->module) || !frame->function || matches("Py*", frame->function) ||
           matches("_Py*", frame->function) || matches("*Objects/*", frame->file) ||
           matches("*Python/*", frame->file) || matches("*Modules/*", frame->file) ||
           matches("*Include/*", frame->file);
}

/* By its address, for a report without the binary; by its name, for the part that the compiler moved away. */
static bool is_eval(const struct merger *merger, const struct ht_frame *frame)
{
    uint64_t into = frame->offset - ht_hex(merger->definition, "eval");

    return frame->module == merger->interpreter &&
           (matches(EVAL "*", frame->function) ||
            (!frame->inlined && into < (uint64_t)ht_int(merger->definition, "eval_size", 0)));
}

/* Of the interpreter's C functions, those that only pass a call on say nothing. */
static bool is_telling(const struct ht_frame *frame)
{
    return frame->function && !strcasestr(frame->function, "call");
}

static struct ht_frame frame_from(const struct merger *merger, const struct ht_value *record)
{
    const char *file = ht_string(record, "file"), *directory = ht_string(merger->definition, "directory");
    int64_t line = ht_int(record, "line", 0);

    if (*directory && matches("[!/<]*.py", file))
        file = ht_intern_string(ht_sprintf("%s/%s", directory, file));
    return (struct ht_frame){.function = ht_string(record, "function"),
                             .file = file,
                             .line = line > 0 && line <= INT_MAX ? (int)line : 0,
                             .python = true,
                             .user = !is_library_file(file)};
}

static void add_runs(struct merger *merger, size_t count)
{
    for (; count > 0 && merger->next_run < ht_length(merger->runs); count--) {
        const struct ht_value *run = ht_at(merger->runs, merger->next_run++);
        for (size_t i = 0; i < ht_length(run); i++)
            HT_PUSH(merger->merged, frame_from(merger, ht_at(run, i)));
    }
}

static bool reaches_start(const struct ht_trace *trace)
{
    for (size_t i = trace->count; i > 1 && i + START_FRAMES > trace->count; i--)
        if (matches("*/libc[.-]*", trace->items[i - 1].module) ||
            matches("*/libpthread*", trace->items[i - 1].module))
            return true;
    return false;
}

bool ht_starts_script(const struct ht_frame *frame)
{
    return matches("<module>", frame->function) || matches("_run_module_as_main", frame->function);
}

/* A program that pip installed lies among the libraries, and is run with -m or by a stub in bin/. Its package
 * is then the user's code. */
static void adopt_installed_program(struct ht_trace *trace)
{
    const char *package = NULL;
    bool started = false;

    for (size_t i = trace->count; i > 0 && !package; i--) {
        const struct ht_frame *frame = &trace->items[i - 1];
        const char *rest = frame->python ? strstr(frame->file, PACKAGES) : NULL;
        if (!frame->python)
            continue;
        started |= ht_starts_script(frame);
        if (!started || (frame->user && !matches("*/bin/*", frame->file)))
            return;
        if (rest && !matches(PACKAGES "mpi4py/*", rest)) {
            rest += strlen(PACKAGES);
            package = ht_sprintf("%.*s", (int)(rest + strcspn(rest, "/") + 1 - frame->file), frame->file);
        }
    }
    for (size_t i = 0; package && i < trace->count; i++)
        if (trace->items[i].python && trace->items[i].user && !matches("*/bin/*", trace->items[i].file))
            return; /* the package only runs the user's script, as a profiler does */
    for (size_t i = 0; package && i < trace->count; i++)
        trace->items[i].user |= trace->items[i].python && ht_starts_with(trace->items[i].file, package);
}

void ht_merge_python(const struct ht_job *job, const struct ht_value *definition, bool crashed,
                     struct ht_trace *trace)
{
    const struct ht_value *module = ht_definition(job, "module", ht_hex(definition, "interpreter"));
    struct merger merger = {definition, ht_get(definition, "runs"), ht_string(module, "path"), 0, {0}};
    const struct ht_frame *end = trace->items + trace->count, *outermost = NULL, *outermost_eval = NULL;
    size_t evals = 0, runs = ht_length(merger.runs);
    bool whole = reaches_start(trace);

    for (const struct ht_frame *frame = trace->items; frame < end; frame++) {
        outermost = is_interpreters(&merger, frame) ? frame : outermost;
        outermost_eval = is_eval(&merger, frame) ? frame : outermost_eval;
        evals += is_eval(&merger, frame);
    }
    /* Frames that a dead thread left behind can pass for those of one that took over its stack. */
    if (!runs || (whole && module && !outermost))
        return;

    /* The innermost call of EVAL may have no frame yet, or none any more. */
    size_t frameless = evals > runs && !ht_flag(definition, "cut") ? evals - runs : 0;
    const struct ht_frame *last = !whole ? NULL : outermost_eval ? outermost_eval : outermost;
    for (const struct ht_frame *frame = trace->items; frame < end; frame++) {
        struct ht_frame native = *frame;
        if (frame == last) {
            add_runs(&merger, runs);
        } else if (is_eval(&merger, frame) && frameless) {
            frameless--;
        } else if (is_eval(&merger, frame)) {
            add_runs(&merger, 1);
        } else if (!is_interpreters(&merger, frame)) {
            HT_PUSH(merger.merged, native);
        } else if (!merger.next_run && (merger.merged.count ? is_telling(frame) : crashed)) {
            native.user = false; /* what the innermost line called, such as time_sleep */
            HT_PUSH(merger.merged, native);
        }
    }
    add_runs(&merger, runs);
    adopt_installed_program(&merger.merged);
    trace->items = merger.merged.items;
    trace->count = merger.merged.count;
    trace->capacity = merger.merged.capacity;
}
