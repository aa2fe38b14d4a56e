#include "shim/stack/python_objects.h"

#include <string.h>

#define MAX_ENTRIES 4096 /* of a dictionary that is searched */

void ht_python_restart(struct ht_python_reader *reader)
{
    reader->failed = false;
    reader->window.page = 0;
}

uint64_t ht_python_number(struct ht_python_reader *reader, uintptr_t address, size_t size)
{
    uint64_t number = 0; /* both architectures are little-endian */

    reader->failed = reader->failed || !ht_peek_through(&reader->window, address, &number, size);
    return reader->failed ? 0 : number;
}

/* By the type's name, since a program that embeds Python may have its own copy of the exported type. */
bool ht_python_is(struct ht_python_reader *reader, uintptr_t object, enum ht_python_type type)
{
    static const char names[HT_PY_TYPES][12] = {"code", "str", "bytes", "dict", "traceback"};
    uintptr_t actual = object ? ht_python_word(reader, object + OBJECT_TYPE) : 0;
    char name[sizeof names[0]];

    if (actual && !reader->types[type] &&
        ht_peek_string(NULL, ht_python_word(reader, actual + TYPE_NAME), name, sizeof name) &&
        strcmp(name, names[type]) == 0)
        reader->types[type] = actual;
    return actual && actual == reader->types[type];
}

static void add_utf8(struct ht_text *text, uint32_t point)
{
    static const unsigned char first[] = {0, 0xc0, 0xe0, 0xf0};
    unsigned more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    char bytes[4] = {(char)(first[more] | point >> 6 * more)};

    for (unsigned i = 1; i <= more; i++)
        bytes[i] = (char)(0x80 | (point >> 6 * (more - i) & 0x3f));
    ht_text_bytes(text, bytes, more + 1);
}

const char *ht_python_string(struct ht_python_reader *reader, uintptr_t object, char *out, size_t size)
{
    struct ht_text text = ht_text_in(out, size);
    uint64_t state = ht_python_number(reader, object + STRING_STATE, 1);
    uintptr_t length = ht_python_word(reader, object + STRING_LENGTH),
              width = state >> STRING_WIDTH_SHIFT & 7;
    uintptr_t data =
        object + reader->offsets[state & STRING_IS_ASCII ? STRING_ASCII_DATA : STRING_OTHER_DATA];

    if (!ht_python_is(reader, object, HT_PY_STRING) || !(state & STRING_IS_COMPACT) || width > 4)
        reader->failed = true;
    for (uintptr_t i = 0; i < length && !text.overflow && !reader->failed; i++)
        add_utf8(&text, (uint32_t)ht_python_number(reader, data + i * width, width));
    return out;
}

uintptr_t ht_python_lookup(struct ht_python_reader *reader, uintptr_t dict, const char *name)
{
    if (!ht_python_is(reader, dict, HT_PY_DICT))
        return 0;

    uintptr_t keys = ht_python_word(reader, dict + DICT_KEYS),
              size = ht_python_field(reader, keys, KEYS_SIZE);
    uintptr_t count = ht_python_field(reader, keys, KEYS_COUNT);
    uintptr_t index_bytes = reader->minor >= 11 ? 1UL << (size & 0x1f) : size <= 128 ? size : 2 * size;
    uintptr_t entries = keys + reader->offsets[KEYS_INDEX] + index_bytes;
    uintptr_t entry_bytes = reader->offsets[ENTRY_VALUE] + sizeof(uintptr_t);
    char found[32];

    for (uintptr_t i = count <= MAX_ENTRIES ? count : 0; i > 0; i--) {
        uintptr_t value_at = entries + i * entry_bytes - sizeof(uintptr_t);
        uintptr_t key = ht_python_word(reader, value_at - sizeof(uintptr_t));
        if (key && strcmp(ht_python_string(reader, key, found, sizeof found), name) == 0)
            return ht_python_word(reader, value_at);
    }
    return 0;
}
