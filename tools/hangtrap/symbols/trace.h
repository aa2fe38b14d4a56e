/* Stacks with names. Each distinct address is looked up once, when first needed. Main thread only. */
#ifndef HT_TRACE_H
#define HT_TRACE_H

#include "tools/hangtrap/model/model.h"

#define HT_ELLIPSIS "\xe2\x80\xa6" /* stands for frames that are left out */

/* Strings are interned, and NULL where unknown. */
struct ht_frame {
    const char *function, *file;
    const char *directory; /* where it was compiled, which a relative `file` starts from */
    const char *module;    /* its path */
    uint64_t offset;       /* in the module, or else the address */
    int line;
    bool inlined;
    bool inferred; /* found by scanning the stack, so perhaps stale */
    bool watched;  /* stands for a watched call, in place of hangtrap's own frames */
    bool user;     /* of the program or its own libraries; see user_code.h */
    bool python;   /* has a function and a file, and no module; its line may be 0 */
};

/* Innermost first. */
struct ht_trace {
    struct ht_frame *items;
    size_t count, capacity;
    bool cut;        /* it was too deep, and lacks its outer frames */
    bool calls_back; /* a callback or signal handler of the program's runs inside a watched call */
};

/* Returns the stack of any record with a `stack` key: a thread, a fault, a failure. One with no stack gives
 * what its `calls` tell. Never NULL; equal stacks give one pointer. */
const struct ht_trace *ht_trace_of(const struct ht_job *job, const struct ht_value *record);

/* Returns the innermost frame of the user's own code, one with a name if there is any; or NULL. */
const struct ht_frame *ht_user_frame(const struct ht_trace *trace);

/* Returns the frame that a key such as a call's `at` names, or NULL. */
const struct ht_frame *ht_frame_of(const struct ht_job *job, const struct ht_value *record, const char *key);

/* Returns a sentence for each reason why frames looked up so far have no names. */
struct ht_strings ht_symbol_problems(const struct ht_job *job);

/* Says whether any frame's function, or the file name of its module, starts with `prefix`. */
bool ht_trace_has_function(const struct ht_trace *trace, const char *prefix);
bool ht_trace_has_module(const struct ht_trace *trace, const char *prefix);

/* "step", else "app+0x11a9". These three give "an unknown place" for NULL. */
const char *ht_frame_name(const struct ht_frame *frame);

/* "solver.c:204", else as ht_frame_name. */
const char *ht_frame_line(const struct ht_frame *frame);

/* "step at solver.c:204", else "step in app", else "app+0x11a9". */
const char *ht_frame_text(const struct ht_frame *frame);

/* Returns the user's innermost frame of a thread, fault or failure, or the caller of a call. Where there is
 * neither, as under an interpreter, the innermost frame; or NULL. */
const struct ht_frame *ht_place_of(const struct ht_job *job, const struct ht_value *record);

/* Returns ht_frame_text of that. */
const char *ht_where(const struct ht_job *job, const struct ht_value *record);

/* Returns the user's frame of a record, or NULL. */
const struct ht_frame *ht_user_frame_of(const struct ht_job *job, const struct ht_value *record);

/* " at solver.c:204", else " in step", else " at app+0x11a9"; "" for NULL. */
const char *ht_at_frame(const struct ht_frame *frame);

/* That of a record's user's frame. It is for advice, which never points into a library. */
const char *ht_at_user_frame(const struct ht_job *job, const struct ht_value *record);

#endif
