/* Where CPython keeps what hangtrap reads, on 64-bit Linux. test/programs/python_layout.c holds these figures
 * to each version's own headers. */
#ifndef HT_PYTHON_LAYOUT_H
#define HT_PYTHON_LAYOUT_H

#define HT_PYTHON_OLDEST 8
#define HT_PYTHON_NEWEST 14

/* The same in every version that has them. */
enum {
    OBJECT_TYPE = 8,
    TYPE_NAME = 24,
    BYTES_LENGTH = 16,
    BYTES_DATA = 32,
    STRING_LENGTH = 16,
    STRING_STATE = 32,
    STRING_WIDTH_SHIFT = 2, /* of three bits in the state, which give a character's bytes */
    STRING_IS_COMPACT = 0x20,
    STRING_IS_ASCII = 0x40,
    DICT_KEYS = 32,
    TRACEBACK_NEXT = 16,
    TRACEBACK_FRAME = 24,
    TRACEBACK_INSTRUCTION = 32,
    FRAME_OBJECT_FRAME = 24,
    OWNED_BY_C = 3,     /* or more, in FRAME_ENTRY from 3.12 */
    REFERENCE_TAGS = 3, /* low bits of FRAME_CODE, from 3.14 */
    PUBLISHED_FREE_THREADED = 16,
};

enum ht_python_field {
    RUNTIME_FINALIZING,
    RUNTIME_INTERPRETERS,
    INTERPRETER_NEXT,
    INTERPRETER_THREADS,
    INTERPRETER_SYS,
    THREAD_NEXT,
    THREAD_PTHREAD,
    THREAD_FRAME, /* in 3.11 and 3.12 it leads to a _PyCFrame */
    CFRAME_FRAME,
    FRAME_CALLER,
    FRAME_CODE,
    FRAME_INSTRUCTION, /* an index, and from 3.11 a pointer */
    FRAME_ENTRY,       /* is_entry in 3.11, then the owner */
    CODE_NAME,
    CODE_FILE,
    CODE_FIRST_LINE,
    CODE_LINES,
    CODE_BYTECODE,
    STRING_ASCII_DATA,
    STRING_OTHER_DATA,
    KEYS_SIZE, /* slots in the index, and from 3.11 the logarithm of its bytes */
    KEYS_COUNT,
    KEYS_INDEX,
    ENTRY_VALUE, /* the last word of a dictionary's entry, and the key is the one before */
    HT_PYTHON_FIELDS
};

/* From 3.13 _PyRuntime starts with _Py_DebugOffsets. This stands for the offset that is published there. */
#define HT_PUBLISHED(at) (-(at))

#define P HT_PUBLISHED
/* clang-format off */
static const short ht_python_offsets[HT_PYTHON_FIELDS][HT_PYTHON_NEWEST - HT_PYTHON_OLDEST + 1] = {
    /*                        3.8  3.9 3.10 3.11 3.12    3.13    3.14 */
    [RUNTIME_FINALIZING]   = { 16,  16,  16,  24,  24,  P(32),  P(32)},
    [RUNTIME_INTERPRETERS] = { 32,  32,  32,  40,  40,  P(40),  P(40)},
    [INTERPRETER_NEXT]     = {  0,   0,   0,   0,   0,  P(64),  P(64)},
    [INTERPRETER_THREADS]  = {  8,   8,   8,  16,  72,  P(72),  P(72)},
    [INTERPRETER_SYS]      = { 72, 872, 872, 904, 352,  P(96), P(104)},
    [THREAD_NEXT]          = {  8,   8,   8,   8,   8, P(168), P(192)},
    [THREAD_PTHREAD]       = {176, 176, 176, 152, 136, P(192), P(216)},
    [THREAD_FRAME]         = { 24,  24,  24,  56,  56, P(184), P(208)},
    [CFRAME_FRAME]         = {  0,   0,   0,   8,   0,      0,      0},
    [FRAME_CALLER]         = { 24,  24,  24,  48,   8, P(232), P(256)},
    [FRAME_CODE]           = { 32,  32,  32,  32,   0, P(240), P(264)},
    [FRAME_INSTRUCTION]    = {104, 104,  96,  56,  56, P(248), P(272)},
    [FRAME_ENTRY]          = {  0,   0,   0,  68,  70, P(264), P(288)},
    [CODE_NAME]            = {112, 112, 112, 128, 128, P(296), P(336)},
    [CODE_FILE]            = {104, 104, 104, 112, 112, P(280), P(320)},
    [CODE_FIRST_LINE]      = { 40,  40,  40,  72,  68, P(312), P(352)},
    [CODE_LINES]           = {120, 120, 120, 136, 136, P(304), P(344)},
    [CODE_BYTECODE]        = {  0,   0,   0, 184, 192, P(344), P(384)},
    [STRING_ASCII_DATA]    = { 48,  48,  48,  48,  40,     40,     40},
    [STRING_OTHER_DATA]    = { 72,  72,  72,  72,  56,     56,     56},
    [KEYS_SIZE]            = {  8,   8,   8,   9,   9,      9,      9},
    [KEYS_COUNT]           = { 32,  32,  32,  24,  24,     24,     24},
    [KEYS_INDEX]           = { 40,  40,  40,  32,  32,     32,     32},
    [ENTRY_VALUE]          = { 16,  16,  16,   8,   8,      8,      8},
};
/* clang-format on */
#undef P

#endif
