#include "shim/stack/python.h"

#include "common/logformat.h"
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/image.h"
#include "shim/stack/python_objects.h"
#include "shim/state/process.h"

#include <errno.h>
#include <pthread.h>
#include <time.h>

#define MAX_FRAMES 256
#define MAX_LINKS 16384   /* ends a walk of a damaged list */
#define FRAME_BYTES 8192  /* the most that one frame takes in the log, with every byte escaped */
#define AGREEING_READS 12 /* of a thread that keeps running */
#define ATTEMPTS 3

struct python_stack {
    struct ht_python_reader reader;
    const char *unread;        /* why there are no frames, or NULL */
    struct ht_text definition; /* open; its length is 0 if there are no frames */
    unsigned frames, most_frames;
    bool in_run; /* a run is the frames of one call of the function that runs bytecode */
    char buffer[HT_RECORD_MAX], string[1024];
};

static struct python_stack captured; /* the watchdog's */
static struct python_stack shared;   /* that of whichever thread has set `shared_is_busy` */
static uint32_t shared_is_busy;

static void begin_frames(struct python_stack *stack, unsigned most_frames)
{
    struct ht_text *json = &stack->definition;

    *json = HT_TEXT(stack->buffer);
    stack->frames = 0;
    stack->most_frames = most_frames;
    stack->in_run = false;
    ht_log_begin_definition(json, "python");
    ht_json_hex(json, "interpreter", stack->reader.module);
    ht_json_hex(json, "eval", stack->reader.eval);
    ht_json_int(json, "eval_size", (int64_t)stack->reader.eval_size);
    ht_json_string(json, "directory", ht_program.directory);
    ht_json_array(json, "runs");
}

static void set_in_run(struct python_stack *stack, bool in_run)
{
    if (in_run && !stack->in_run)
        ht_json_array(&stack->definition, NULL);
    else if (!in_run && stack->in_run)
        ht_json_end_array(&stack->definition);
    stack->in_run = in_run;
}

static void end_frames(struct python_stack *stack, bool cut)
{
    set_in_run(stack, false);
    ht_json_end_array(&stack->definition);
    if (cut)
        ht_json_bool(&stack->definition, "cut", true);
}

static bool has_room(const struct python_stack *stack)
{
    return !stack->reader.failed && stack->frames < stack->most_frames &&
           stack->definition.length + FRAME_BYTES < sizeof stack->buffer;
}

static uintptr_t code_of(struct ht_python_reader *reader, uintptr_t frame)
{
    return ht_python_field(reader, frame, FRAME_CODE) & ~(uintptr_t)REFERENCE_TAGS;
}

static void add_frame(struct python_stack *stack, uintptr_t code, int64_t offset)
{
    struct ht_python_reader *reader = &stack->reader;
    struct ht_text *json = &stack->definition;

    if (!ht_python_is(reader, code, HT_PY_CODE))
        reader->failed = true;
    uintptr_t name = ht_python_field(reader, code, CODE_NAME),
              file = ht_python_field(reader, code, CODE_FILE);
    int line = ht_python_line(reader, code, offset);

    stack->frames++;
    if (name == file && !line)
        return; /* the stub that checks the result of __init__, from 3.13 */
    set_in_run(stack, true);
    ht_json_object(json, NULL);
    ht_json_string(json, "function", ht_python_string(reader, name, stack->string, sizeof stack->string / 4));
    ht_json_string(json, "file", ht_python_string(reader, file, stack->string, sizeof stack->string));
    ht_json_int(json, "line", line);
    ht_json_end_object(json);
}

/* Returns how many bytes into its code a frame is. */
static int64_t offset_of(struct ht_python_reader *reader, uintptr_t frame, uintptr_t code)
{
    uintptr_t instruction = ht_python_field(reader, frame, FRAME_INSTRUCTION);

    if (reader->minor >= 11)
        return (int64_t)(instruction - code - reader->offsets[CODE_BYTECODE]);
    return (int32_t)instruction * (reader->minor == 10 ? 2L : 1L);
}

/* Says whether a frame is the outermost of its run. */
static bool is_entry(struct ht_python_reader *reader, uintptr_t frame)
{
    return reader->minor <= 10 || ht_python_number(reader, frame + reader->offsets[FRAME_ENTRY], 1) >=
                                      (reader->minor == 11 ? 1 : OWNED_BY_C);
}

static void add_frames(struct python_stack *stack, uintptr_t frame, unsigned most)
{
    struct ht_python_reader *reader = &stack->reader;

    begin_frames(stack, most);
    for (; frame && has_room(stack); frame = ht_python_field(reader, frame, FRAME_CALLER)) {
        bool entry = is_entry(reader, frame);
        if (reader->minor >= 12 && entry) {
            stack->frames++; /* it has no code */
        } else {
            uintptr_t code = code_of(reader, frame);
            add_frame(stack, code, offset_of(reader, frame, code));
        }
        if (entry)
            set_in_run(stack, false);
    }
    if (!frame && stack->in_run)
        reader->failed = true;
    end_frames(stack, frame != 0);
}

/* Python knows a thread by its pthread_t, which points to glibc's record of it. That may be unmapped at any
 * moment, so glibc is asked about a copy. A thread's clock is named by its id. */
static bool belongs_to(struct ht_python_reader *reader, uintptr_t state, int tid)
{
    uintptr_t copy[128];
    clockid_t clock;

    return ht_peek(ht_python_field(reader, state, THREAD_PTHREAD), copy, sizeof copy) &&
           pthread_getcpuclockid((pthread_t)copy, &clock) == 0 && clock == ht_thread_clock(tid);
}

static uintptr_t innermost_frame(struct ht_python_reader *reader, uintptr_t state)
{
    uintptr_t frame = ht_python_field(reader, state, THREAD_FRAME);
    return frame && (reader->minor == 11 || reader->minor == 12)
               ? ht_python_field(reader, frame, CFRAME_FRAME)
               : frame;
}

/* Returns the state in which a thread runs Python, or 0. Of several interpreters, the newest comes first. */
static uintptr_t find_state(struct ht_python_reader *reader, int tid)
{
    int links = 0;

    for (uintptr_t interpreter = ht_python_field(reader, reader->runtime, RUNTIME_INTERPRETERS);
         interpreter && links++ < MAX_LINKS;
         interpreter = ht_python_field(reader, interpreter, INTERPRETER_NEXT))
        for (uintptr_t state = ht_python_field(reader, interpreter, INTERPRETER_THREADS);
             state && links++ < MAX_LINKS; state = ht_python_field(reader, state, THREAD_NEXT))
            if (belongs_to(reader, state, tid) && innermost_frame(reader, state))
                return state;
    return 0;
}

/* Frames that change while they are read can add up to a stack that never was. So they are read until two
 * reads agree and the thread has not run in between, or until so many agree that it must be in native code.
 */
static bool read_frames(struct python_stack *stack, int tid, int reads)
{
    struct ht_python_reader *reader = &stack->reader;
    uint64_t first = 0;

    ht_python_restart(reader);
    uintptr_t state = find_state(reader, tid);
    for (int read = 0; state && read < reads; read++) {
        int64_t before = ht_thread_cpu_ns(tid);
        ht_python_restart(reader);
        add_frames(stack, innermost_frame(reader, state), MAX_FRAMES);
        uint64_t hash = ht_hash_string(HT_HASH_SEED, stack->buffer);
        if (!belongs_to(reader, state, tid) || (read && hash != first))
            return false;
        if (read && ht_thread_cpu_ns(tid) == before)
            break;
        first = hash;
    }
    if (!state || !stack->frames)
        stack->definition.length = 0;
    return !reader->failed;
}

static void take(struct python_stack *stack, int tid, int reads)
{
    if (!ht_python_find(&stack->reader) || (stack->unread = stack->reader.unsupported))
        return;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++)
        if (read_frames(stack, tid, reads))
            return;
    stack->unread = "changing";
}

static void forget(struct python_stack *stack)
{
    stack->unread = NULL;
    stack->definition.length = 0;
}

static void write_frames(struct ht_text *json, struct python_stack *stack)
{
    if (stack->unread)
        ht_json_string(json, "python_unread", stack->unread);
    else if (stack->definition.length)
        ht_json_hex(json, "python", ht_log_define(&stack->definition));
    forget(stack);
}

void ht_python_capture(int tid)
{
    forget(&captured);
    /* Some of the interpreter's objects are in pages of its file, which may need a page fault. */
    if (!ht_image_faults_may_block())
        take(&captured, tid, AGREEING_READS);
}

void ht_json_python(struct ht_text *json)
{
    write_frames(json, &captured);
}

void ht_json_python_here(struct ht_text *json)
{
    if (!HT_CAS(shared_is_busy, 0, 1))
        return;
    forget(&shared);
    take(&shared, ht_gettid(), 1);
    write_frames(json, &shared);
    HT_STORE(shared_is_busy, 0);
}

bool ht_python_own_state(const struct ht_python_reader **found, uintptr_t *state)
{
    if (!HT_CAS(shared_is_busy, 0, 1))
        return false;
    *found = ht_python_find(&shared.reader) && !shared.reader.unsupported ? &shared.reader : NULL;
    ht_python_restart(&shared.reader);
    *state = *found ? find_state(&shared.reader, ht_gettid()) : 0;
    HT_STORE(shared_is_busy, 0);
    return true;
}

bool ht_python_define_own(uintptr_t frame, unsigned most, uint64_t *id)
{
    if (!HT_CAS(shared_is_busy, 0, 1))
        return false;
    ht_python_restart(&shared.reader);
    add_frames(&shared, frame, most);
    *id = shared.reader.failed ? 0 : ht_log_define(&shared.definition);
    HT_STORE(shared_is_busy, 0);
    return true;
}

/* A traceback is a list that starts at the outermost frame. */
static void add_traceback(struct python_stack *stack, uintptr_t traceback)
{
    static uintptr_t last[MAX_FRAMES];
    struct ht_python_reader *reader = &stack->reader;
    size_t count = 0;

    for (; ht_python_is(reader, traceback, HT_PY_TRACEBACK) && count < MAX_LINKS;
         traceback = ht_python_word(reader, traceback + TRACEBACK_NEXT))
        last[count++ % MAX_FRAMES] = traceback;
    reader->failed |= traceback != 0;
    begin_frames(stack, MAX_FRAMES);
    while (count && has_room(stack)) {
        traceback = last[--count % MAX_FRAMES];
        uintptr_t frame = ht_python_word(reader, traceback + TRACEBACK_FRAME);
        if (reader->minor >= 11)
            frame = ht_python_word(reader, frame + FRAME_OBJECT_FRAME);
        add_frame(stack, code_of(reader, frame),
                  (int32_t)ht_python_number(reader, traceback + TRACEBACK_INSTRUCTION, 4));
    }
    end_frames(stack, count > 0);
}

/* Of the exception only its class is named, since its message may hold the program's data. */
static void log_exception(struct python_stack *stack)
{
    static uintptr_t logged;
    struct ht_python_reader *reader = &stack->reader;
    char name[64], buffer[768];
    struct ht_text json = HT_TEXT(buffer);
    uintptr_t sys = 0;

    ht_python_restart(reader);
    uintptr_t interpreter = ht_python_field(reader, reader->runtime, RUNTIME_INTERPRETERS);
    for (int links = 0; interpreter && links < MAX_LINKS; links++) { /* the main one is the last */
        sys = ht_python_field(reader, interpreter, INTERPRETER_SYS);
        interpreter = ht_python_field(reader, interpreter, INTERPRETER_NEXT);
    }
    uintptr_t traceback = ht_python_lookup(reader, sys, "last_traceback");
    if (traceback == logged || !ht_python_is(reader, traceback, HT_PY_TRACEBACK))
        return;
    uintptr_t type = ht_python_lookup(reader, sys, "last_type");
    add_traceback(stack, traceback);
    if (!ht_peek_string(NULL, ht_python_word(reader, type + TYPE_NAME), name, sizeof name) || reader->failed)
        return;
    logged = traceback;
    ht_log_begin(&json, "python_exception");
    ht_json_string(&json, "class", name);
    write_frames(&json, stack);
    ht_log_event(&json);
}

void ht_python_log_exception(void)
{
    int saved = errno;

    if (ht_process_is_watched() && HT_CAS(shared_is_busy, 0, 1)) {
        if (ht_python_find(&shared.reader) && !shared.reader.unsupported)
            log_exception(&shared);
        HT_STORE(shared_is_busy, 0);
    }
    errno = saved;
}
