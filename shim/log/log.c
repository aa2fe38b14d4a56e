#include "shim/log/log.h"

#include "shim/base/system.h"
#include "shim/log/console.h"
#include "shim/log/queue.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <stdarg.h>
#include <string.h>

#define FLUSH_MS 2000

/* Keys queued lately. The node's set learns a key only when its record is safely in the file. */
static uint64_t queued[512];

void ht_log_reset(void)
{
    ht_queue_reset();
    memset(queued, 0, sizeof queued);
}

void ht_log_begin_definition(struct ht_text *json, const char *type)
{
    ht_json_object(json, NULL);
    ht_json_int(json, "v", HT_LOG_FORMAT);
    ht_json_string(json, "type", type);
}

void ht_log_begin(struct ht_text *json, const char *type)
{
    ht_log_begin_definition(json, type);
    ht_json_seconds(json, "t", ht_wall_ms());
    ht_json_fixed(json, "mono", ht_now_us(), 6);
    ht_json_int(json, "pid", ht_identity.pid);
    ht_json_int(json, "rank", ht_identity.launch.rank);
}

static bool put(struct ht_text *json, uint64_t key)
{
    ht_text_add(json, "}\n");
    return ht_queue_put(HT_TO_LOG, key, json->data, json->overflow ? SIZE_MAX : json->length);
}

void ht_log_event(struct ht_text *json)
{
    put(json, 0);
}

static void put_once(struct ht_text *json, uint64_t key)
{
    uint64_t *cell = &queued[key % HT_COUNT(queued)];
    if (HT_LOAD(*cell) != key && !ht_once_has(key) && put(json, key))
        HT_STORE(*cell, key);
}

void ht_log_define_as(struct ht_text *json, uint64_t id)
{
    /* Ids of different types may be equal, so the key takes in the start of the record. */
    size_t head = strlen("{\"v\":1,\"type\":\"comm");
    uint64_t key =
        ht_hash(ht_hash(HT_HASH_SEED, json->data, json->length < head ? json->length : head), &id, sizeof id);

    ht_json_hex(json, "id", id);
    put_once(json, key);
}

uint64_t ht_log_define(struct ht_text *json)
{
    uint64_t id = ht_hash(HT_HASH_SEED, json->data, json->length);
    ht_log_define_as(json, id);
    return id;
}

void ht_say(const char *format, ...)
{
    char buffer[1536];
    struct ht_text line = ht_text_in(buffer, sizeof buffer - 1);
    va_list arguments;

    ht_text_format(&line, "hangtrap: %s %srank %d: ", ht_identity.host,
                   ht_identity.launch.spawned ? "spawned " : "", ht_identity.launch.rank);
    va_start(arguments, format);
    ht_text_vformat(&line, format, arguments);
    va_end(arguments);
    for (char *at = buffer; *at; at++) /* paths and names must stay text in a terminal */
        if ((unsigned char)*at < ' ' || *at == 0x7f)
            *at = '?';
    buffer[line.length++] = '\n';
    if (!ht_console_try(buffer, line.length))
        ht_queue_put(HT_TO_STDERR, 0, buffer, line.length);
}

void ht_note(const char *topic, const char *text)
{
    char buffer[1536];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "note");
    ht_json_string(&json, "topic", topic);
    ht_json_string(&json, "text", text);
    put_once(&json, ht_hash_string(ht_hash_string(HT_HASH_SEED, "note"), topic));
}

void ht_warn(const char *topic, const char *format, ...)
{
    char buffer[1024];
    struct ht_text text = HT_TEXT(buffer);
    va_list arguments;

    if (!ht_once_add(ht_hash_string(HT_HASH_SEED, topic)))
        return;
    va_start(arguments, format);
    ht_text_vformat(&text, format, arguments);
    va_end(arguments);
    ht_say("%s", buffer);
    ht_note(topic, buffer);
}

void ht_log_flush(void)
{
    ht_queue_flush(FLUSH_MS);
}

bool ht_ration_take(struct ht_ration *ration, int burst, int64_t interval_ms)
{
    for (int64_t now = ht_now_ms();;) {
        int64_t seen = HT_LOAD(ration->spent_until), from = seen > now ? seen : now;
        if (from - now > (burst - 1) * interval_ms)
            return false;
        if (HT_CAS(ration->spent_until, seen, from + interval_ms))
            return true;
    }
}
