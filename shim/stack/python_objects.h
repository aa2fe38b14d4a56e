/* Finds CPython in this process and reads its objects, as a profiler does from outside: it calls nothing in
 * the interpreter, takes no lock, and cannot fault. Any context but the hot path; one thread to a reader. */
#ifndef HT_PYTHON_OBJECTS_H
#define HT_PYTHON_OBJECTS_H

#include "common/text.h"
#include "shim/base/peek.h"
#include "shim/stack/python_layout.h"

enum ht_python_type { HT_PY_CODE, HT_PY_STRING, HT_PY_BYTES, HT_PY_DICT, HT_PY_TRACEBACK, HT_PY_TYPES };

/* Zeroed has not looked for an interpreter yet. */
struct ht_python_reader {
    uint64_t module;         /* the interpreter's, as the log gives it; or 0 */
    const char *unsupported; /* "version" or "free-threaded"; if NULL, all below is valid */
    int minor;               /* 12 for Python 3.12 */
    uintptr_t runtime;
    uintptr_t eval, eval_size; /* of the function that runs bytecode, in the module */
    uint32_t offsets[HT_PYTHON_FIELDS];
    uintptr_t types[HT_PY_TYPES]; /* those seen so far */
    int64_t next_search;
    bool failed; /* something was unreadable or unexpected; reads give 0 from then on */
    struct ht_window window;
};

/* Says whether the process holds some CPython, supported or not. */
bool ht_python_find(struct ht_python_reader *reader);

/* Starts a series of reads: forgets any failure, and what was read before. */
void ht_python_restart(struct ht_python_reader *reader);

/* Reads an unsigned number of up to 8 bytes. */
uint64_t ht_python_number(struct ht_python_reader *reader, uintptr_t address, size_t size);

static inline uintptr_t ht_python_word(struct ht_python_reader *reader, uintptr_t address)
{
    return ht_python_number(reader, address, sizeof(uintptr_t));
}

static inline uintptr_t ht_python_field(struct ht_python_reader *reader, uintptr_t object,
                                        enum ht_python_field field)
{
    return ht_python_word(reader, object + reader->offsets[field]);
}

bool ht_python_is(struct ht_python_reader *reader, uintptr_t object, enum ht_python_type type);

/* Copies a string as UTF-8, cut to fit. Returns `out`. */
const char *ht_python_string(struct ht_python_reader *reader, uintptr_t object, char *out, size_t size);

/* Returns what a short name stands for in a module's dictionary, or 0. */
uintptr_t ht_python_lookup(struct ht_python_reader *reader, uintptr_t dict, const char *name);

/* Returns the line of the instruction that is `offset` bytes into a code object, or 0 if it has none. */
int ht_python_line(struct ht_python_reader *reader, uintptr_t code, int64_t offset);

#endif
