#include "shim/base/json.h"

#include <string.h>

/* Returns the length of the valid multi-byte UTF-8 sequence at `at`, or 0. */
static size_t sequence_length(const unsigned char *at)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t length = at[0] >= 0xf8 ? 0 : at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : at[0] >= 0xc0 ? 2 : 0;
    uint32_t code = at[0] & (0x7fU >> length);

    for (size_t i = 1; i < length; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (at[i] & 0x3f);
    }
    return code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000) ? 0 : length;
}

static void add_quoted(struct ht_text *json, const char *string)
{
    ht_text_add(json, "\"");
    for (const char *at = string; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        size_t length = byte < 0x80 ? 1 : sequence_length((const unsigned char *)at);

        if (byte < 0x20 || byte == 0x7f) {
            ht_text_add(json, byte < 0x10 ? "\\u000" : "\\u00");
            ht_text_hex(json, byte);
        } else if (length == 0) {
            ht_text_add(json, "\\ufffd");
        } else {
            if (byte == '"' || byte == '\\')
                ht_text_add(json, "\\");
            ht_text_bytes(json, at, length);
            at += length - 1;
        }
    }
    ht_text_add(json, "\"");
}

static void add_key(struct ht_text *json, const char *key)
{
    if (json->length && !strchr("{[\n", json->data[json->length - 1]))
        ht_text_add(json, ",");
    if (key) {
        add_quoted(json, key);
        ht_text_add(json, ":");
    }
}

void ht_json_object(struct ht_text *json, const char *key)
{
    add_key(json, key);
    ht_text_add(json, "{");
}

void ht_json_end_object(struct ht_text *json)
{
    ht_text_add(json, "}");
}

void ht_json_array(struct ht_text *json, const char *key)
{
    add_key(json, key);
    ht_text_add(json, "[");
}

void ht_json_end_array(struct ht_text *json)
{
    ht_text_add(json, "]");
}

void ht_json_string(struct ht_text *json, const char *key, const char *value)
{
    add_key(json, key);
    add_quoted(json, value);
}

void ht_json_int(struct ht_text *json, const char *key, int64_t value)
{
    ht_json_fixed(json, key, value, 0);
}

void ht_json_bool(struct ht_text *json, const char *key, bool value)
{
    add_key(json, key);
    ht_text_add(json, value ? "true" : "false");
}

void ht_json_fixed(struct ht_text *json, const char *key, int64_t value, int decimals)
{
    add_key(json, key);
    ht_text_fixed(json, value, decimals);
}

void ht_json_hex(struct ht_text *json, const char *key, uint64_t value)
{
    add_key(json, key);
    ht_text_format(json, "\"%lx\"", value);
}

void ht_json_rewind(struct ht_text *json, size_t length)
{
    json->length = length;
    json->data[length] = '\0';
    json->overflow = false;
}
