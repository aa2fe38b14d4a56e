/* The three forms of a code object's table of lines. Each goes through the instructions in order, and gives
 * each line as a difference from the one before. */
#include "shim/stack/python_objects.h"

#define MAX_TABLE_BYTES (1 << 22)

struct table {
    struct ht_python_reader *reader;
    uintptr_t at, end;
};

static bool has_more(const struct table *table)
{
    return table->at < table->end && !table->reader->failed;
}

/* A table that ends before the instruction is reached belongs to some other code. */
static int next_byte(struct table *table)
{
    table->reader->failed = !has_more(table);
    return (int)ht_python_number(table->reader, table->at++, 1);
}

/* 3.8 and 3.9: pairs of the bytes up to the next line, and the difference. */
static int64_t search_starts(struct table *table, int64_t line, int64_t offset)
{
    while (has_more(table) && (offset -= next_byte(table)) >= 0)
        line += (int8_t)next_byte(table);
    return line;
}

/* 3.10: pairs of the bytes in a range, and the difference or -128 for no line. */
static int64_t search_ranges(struct table *table, int64_t line, int64_t offset)
{
    bool has_line = false;

    while (offset >= 0 && !table->reader->failed) {
        offset -= next_byte(table);
        int byte = next_byte(table);
        has_line = byte != 0x80;
        line += has_line ? (int8_t)byte : 0;
    }
    return has_line ? line : 0;
}

/* Six bits to a byte, low ones first, with 0x40 for "more". The lowest bit is the sign. */
static int64_t next_signed(struct table *table)
{
    int64_t value = 0, byte = 0x40;

    for (int shift = 0; (byte & 0x40) && shift < 36; shift += 6)
        value |= ((byte = next_byte(table)) & 0x3f) << shift;
    return value & 1 ? -(value >> 1) : value >> 1;
}

/* From 3.11: entries of varying length. Only the first byte of each has 0x80, beside a form and a count of
 * two-byte instructions. */
static int64_t search_locations(struct table *table, int64_t line, int64_t offset)
{
    enum { SAME_LINE = 10, NO_COLUMNS = 13, LONG = 14, NO_LINE = 15 };
    int form = NO_LINE;

    while (offset >= 0 && !table->reader->failed) {
        int head = next_byte(table);
        if (!(head & 0x80))
            continue;
        form = head >> 3 & 0xf;
        offset -= 2L * ((head & 7) + 1);
        if (form == NO_COLUMNS || form == LONG)
            line += next_signed(table);
        else if (form > SAME_LINE && form < NO_COLUMNS)
            line += form - SAME_LINE;
    }
    return form == NO_LINE ? 0 : line;
}

int ht_python_line(struct ht_python_reader *reader, uintptr_t code, int64_t offset)
{
    int64_t line = (int32_t)ht_python_field(reader, code, CODE_FIRST_LINE);
    uintptr_t bytes = ht_python_field(reader, code, CODE_LINES);
    uintptr_t length = ht_python_word(reader, bytes + BYTES_LENGTH);
    struct table table = {reader, bytes + BYTES_DATA, bytes + BYTES_DATA + length};

    /* A frame that has yet to start is one instruction before the first. */
    if (!ht_python_is(reader, bytes, HT_PY_BYTES) || length > MAX_TABLE_BYTES || offset < -2)
        reader->failed = true;
    else if (offset >= 0 && reader->minor <= 9)
        line = search_starts(&table, line, offset);
    else if (offset >= 0)
        line = (reader->minor == 10 ? search_ranges : search_locations)(&table, line, offset);
    return line > 0 && line <= INT32_MAX ? (int)line : 0;
}
