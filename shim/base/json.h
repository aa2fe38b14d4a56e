/* Writes JSON into a fixed buffer. Safe in any context. A NULL key makes an array element. */
#ifndef HT_JSON_H
#define HT_JSON_H

#include "common/text.h"

void ht_json_object(struct ht_text *json, const char *key);
void ht_json_end_object(struct ht_text *json);
void ht_json_array(struct ht_text *json, const char *key);
void ht_json_end_array(struct ht_text *json);

/* Bytes that are not UTF-8 become U+FFFD. */
void ht_json_string(struct ht_text *json, const char *key, const char *value);
void ht_json_int(struct ht_text *json, const char *key, int64_t value);
void ht_json_bool(struct ht_text *json, const char *key, bool value);

/* Writes value / 10^decimals. */
void ht_json_fixed(struct ht_text *json, const char *key, int64_t value, int decimals);

static inline void ht_json_seconds(struct ht_text *json, const char *key, int64_t milliseconds)
{
    ht_json_fixed(json, key, milliseconds, 3);
}

/* Writes an address or id as a string of hexadecimal digits, since JSON numbers do not hold 64 bits. */
void ht_json_hex(struct ht_text *json, const char *key, uint64_t value);

/* Takes back everything after the first `length` bytes, and any overflow with it. */
void ht_json_rewind(struct ht_text *json, size_t length);

#endif
