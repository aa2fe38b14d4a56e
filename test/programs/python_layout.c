/* Compiled against one Python's own headers. Prints each of the shim's offsets that they contradict. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_pystate.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 9
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif

#include "shim/stack/python_layout.h"

static int wrong;

static void check(const char *name, long ours, long theirs)
{
    if (ours != theirs)
        wrong += printf("%s is %ld, not %ld\n", name, theirs, ours);
}

#define COLUMN(field) ht_python_offsets[field][PY_MINOR_VERSION - HT_PYTHON_OLDEST]
#define SAME(constant, value) check(#constant, constant, (long)(value))
#define FIELD(field, type, member) check(#field, COLUMN(field), offsetof(type, member))
#if PY_MINOR_VERSION >= 13
#define EITHER(field, type, member, published) \
    check(#field, COLUMN(field), HT_PUBLISHED((long)offsetof(_Py_DebugOffsets, published)))
#else
#define EITHER(field, type, member, published) FIELD(field, type, member)
#endif

static void check_threads(void)
{
    EITHER(RUNTIME_INTERPRETERS, _PyRuntimeState, interpreters.head, runtime_state.interpreters_head);
    EITHER(INTERPRETER_NEXT, PyInterpreterState, next, interpreter_state.next);
    EITHER(INTERPRETER_SYS, PyInterpreterState, sysdict, interpreter_state.sysdict);
    EITHER(THREAD_NEXT, PyThreadState, next, thread_state.next);
    EITHER(THREAD_PTHREAD, PyThreadState, thread_id, thread_state.thread_id);
#if PY_MINOR_VERSION >= 9
    EITHER(RUNTIME_FINALIZING, _PyRuntimeState, _finalizing, runtime_state.finalizing);
#else
    FIELD(RUNTIME_FINALIZING, _PyRuntimeState, finalizing);
#endif
#if PY_MINOR_VERSION >= 11
    EITHER(INTERPRETER_THREADS, PyInterpreterState, threads.head, interpreter_state.threads_head);
    EITHER(THREAD_FRAME, PyThreadState, cframe, thread_state.current_frame);
#else
    FIELD(INTERPRETER_THREADS, PyInterpreterState, tstate_head);
    FIELD(THREAD_FRAME, PyThreadState, frame);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    FIELD(CFRAME_FRAME, _PyCFrame, current_frame);
#endif
#if PY_MINOR_VERSION >= 13
    SAME(PUBLISHED_FREE_THREADED, offsetof(_Py_DebugOffsets, free_threaded));
#endif
}

static void check_frames(void)
{
    EITHER(CODE_FILE, PyCodeObject, co_filename, code_object.filename);
    EITHER(CODE_FIRST_LINE, PyCodeObject, co_firstlineno, code_object.firstlineno);
#if PY_MINOR_VERSION >= 10
    EITHER(CODE_LINES, PyCodeObject, co_linetable, code_object.linetable);
#else
    FIELD(CODE_LINES, PyCodeObject, co_lnotab);
#endif
#if PY_MINOR_VERSION >= 11
    EITHER(CODE_NAME, PyCodeObject, co_qualname, code_object.qualname);
    EITHER(CODE_BYTECODE, PyCodeObject, co_code_adaptive, code_object.co_code_adaptive);
    EITHER(FRAME_CALLER, _PyInterpreterFrame, previous, interpreter_frame.previous);
    EITHER(FRAME_CODE, _PyInterpreterFrame, f_code, interpreter_frame.executable);
    EITHER(FRAME_INSTRUCTION, _PyInterpreterFrame, prev_instr, interpreter_frame.instr_ptr);
    SAME(FRAME_OBJECT_FRAME, offsetof(PyFrameObject, f_frame));
#else
    FIELD(CODE_NAME, PyCodeObject, co_name);
    FIELD(FRAME_CALLER, PyFrameObject, f_back);
    FIELD(FRAME_CODE, PyFrameObject, f_code);
    FIELD(FRAME_INSTRUCTION, PyFrameObject, f_lasti);
#endif
#if PY_MINOR_VERSION == 11
    FIELD(FRAME_ENTRY, _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION >= 12
    EITHER(FRAME_ENTRY, _PyInterpreterFrame, owner, interpreter_frame.owner);
    SAME(OWNED_BY_C, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
#if PY_MINOR_VERSION >= 14
    SAME(REFERENCE_TAGS, Py_TAG_BITS);
#endif
}

static void check_objects(void)
{
    union {
        PyASCIIObject string;
        unsigned char bytes[sizeof(PyASCIIObject)];
    } compact = {.string.state.compact = 1}, ascii = {.string.state.ascii = 1},
      narrow = {.string.state.kind = 1};

    SAME(OBJECT_TYPE, offsetof(PyObject, ob_type));
    SAME(TYPE_NAME, offsetof(PyTypeObject, tp_name));
    SAME(BYTES_LENGTH, offsetof(PyVarObject, ob_size));
    SAME(BYTES_DATA, offsetof(PyBytesObject, ob_sval));
    SAME(STRING_LENGTH, offsetof(PyASCIIObject, length));
    SAME(STRING_STATE, offsetof(PyASCIIObject, state));
    SAME(STRING_IS_COMPACT, compact.bytes[STRING_STATE]);
    SAME(STRING_IS_ASCII, ascii.bytes[STRING_STATE]);
    SAME(1 << STRING_WIDTH_SHIFT, narrow.bytes[STRING_STATE]);
    SAME(COLUMN(STRING_ASCII_DATA), sizeof(PyASCIIObject));
    SAME(COLUMN(STRING_OTHER_DATA), sizeof(PyCompactUnicodeObject));
    SAME(TRACEBACK_NEXT, offsetof(PyTracebackObject, tb_next));
    SAME(TRACEBACK_FRAME, offsetof(PyTracebackObject, tb_frame));
    SAME(TRACEBACK_INSTRUCTION, offsetof(PyTracebackObject, tb_lasti));
    SAME(DICT_KEYS, offsetof(PyDictObject, ma_keys));
#if PY_MINOR_VERSION >= 11 /* before, no header that is installed has these */
    FIELD(KEYS_SIZE, PyDictKeysObject, dk_log2_index_bytes);
    FIELD(KEYS_COUNT, PyDictKeysObject, dk_nentries);
    FIELD(KEYS_INDEX, PyDictKeysObject, dk_indices);
    FIELD(ENTRY_VALUE, PyDictUnicodeEntry, me_value);
#endif
}

int main(void)
{
    check_threads();
    check_frames();
    check_objects();
    return wrong != 0;
}
