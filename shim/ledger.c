#include "shim/ledger.h"

#include "common/calls.h"
#include "shim/describe.h"
#include "shim/stack.h"
#include "shim/system.h"

#define CAPACITY 4096U
#define FRONT 256U
#define FRONT_WINDOW 4             /* places that are tried first, in the table's front */
#define WINDOW (FRONT_WINDOW + 64) /* places that an entry may take */
#define MOST_SHOWN 8

/* `tags` says who owns each place, and is all that a search reads. */
enum { TAG_FREE, TAG_BUSY };
static uintptr_t tags[CAPACITY] HT_LARGE;
static struct ht_ledger_entry entries[CAPACITY] HT_LARGE;
static unsigned reach; /* the window that entries have needed so far, which spares most searches the rest */
static uint64_t lost;

/* Addresses leave the top bits free. */
static uintptr_t tag_of(unsigned kind, uintptr_t key)
{
    return key | (uintptr_t)(1 + (kind == HT_LEDGER_MANAGED ? HT_LEDGER_DEVICE : kind)) << 60;
}

/* The first hundred or so entries fit in the front, and leave the other pages untouched. */
static unsigned place_of(uintptr_t tag, unsigned step)
{
    uint64_t hash = tag * UINT64_C(0x9e3779b97f4a7c15) >> 32;

    if (step < FRONT_WINDOW)
        return (unsigned)((hash * FRONT >> 32) + step) % FRONT;
    return FRONT + (unsigned)((hash * (CAPACITY - FRONT) >> 32) + step) % (CAPACITY - FRONT);
}

/* Returns a place near `tag`'s that held `wanted` and is now the caller's, or -1. */
static int claim(uintptr_t tag, uintptr_t wanted)
{
    unsigned window = wanted == TAG_FREE ? WINDOW : HT_LOAD(reach);

    for (unsigned step = 0; step < window; step++) {
        unsigned place = place_of(tag, step);
        if (HT_LOAD(tags[place]) != wanted || !HT_CAS(tags[place], wanted, TAG_BUSY))
            continue;
        for (unsigned seen; (seen = HT_LOAD(reach)) <= step;)
            (void)HT_CAS(reach, seen, step + 1);
        return (int)place;
    }
    return -1;
}

void ht_ledger_add(const struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(entry->kind, entry->key);

    /* The key is there already if its memory went with a destroyed context. */
    int place = claim(tag, tag);
    if (place < 0)
        place = claim(tag, TAG_FREE);
    if (place < 0) {
        HT_ADD(lost, 1);
        return;
    }
    entries[place] = *entry;
    HT_STORE(tags[place], tag);
}

bool ht_ledger_take(enum ht_ledger_kind kind, uintptr_t key, struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(kind, key);
    int place = claim(tag, tag);
    if (place < 0)
        return false;
    *entry = entries[place];
    HT_STORE(tags[place], TAG_FREE);
    return true;
}

/* Returns the tag of the entry that it copied, or TAG_FREE if the place is empty or changed meanwhile. */
static uintptr_t read_place(unsigned place, struct ht_ledger_entry *entry)
{
    uintptr_t tag = HT_LOAD(tags[place]);
    if (tag <= TAG_BUSY)
        return TAG_FREE;
    *entry = entries[place];
    return HT_ADD(tags[place], 0) == tag ? tag : TAG_FREE;
}

void ht_ledger_forget_gpu(unsigned gpu)
{
    for (unsigned place = 0; place < CAPACITY; place++) {
        struct ht_ledger_entry entry;
        uintptr_t tag = read_place(place, &entry);
        if (tag && entry.kind != HT_LEDGER_VERBS && entry.gpu == gpu)
            (void)HT_CAS(tags[place], tag, TAG_FREE);
    }
}

static void write_entry(struct ht_text *json, const struct ht_ledger_entry *entry)
{
    static const char kinds[HT_LEDGER_KINDS][11] = {"verbs", "registered", "pinned", "device", "managed"};

    ht_json_object(json, NULL);
    ht_json_string(json, "kind", kinds[entry->kind % HT_LEDGER_KINDS]);
    ht_json_hex(json, "address", entry->address);
    ht_json_int(json, "length", (int64_t)entry->length);
    ht_json_int(json, "flags", entry->flags);
    if (entry->gpu)
        ht_json_int(json, "gpu", entry->gpu - 1);
    ht_json_string(json, "call", ht_call_info(entry->call)->name);
    if (entry->caller)
        ht_json_caller(json, "at", entry->caller);
    ht_json_end_object(json);
}

static bool overlaps(const struct ht_ledger_entry *entry, uintptr_t address, size_t length)
{
    return entry->address <= address ? address - entry->address < entry->length
                                     : entry->address - address < length;
}

void ht_json_ledger(struct ht_text *json, uintptr_t address, size_t length)
{
    unsigned shown = 0;

    /* CUDA's entries first: any number of verbs registrations may cover one range, and would hide them. */
    ht_json_array(json, "ledger");
    for (unsigned i = 0; i < 2 * CAPACITY && shown < MOST_SHOWN; i++) {
        struct ht_ledger_entry entry;
        if (read_place(i % CAPACITY, &entry) && (entry.kind == HT_LEDGER_VERBS) == (i >= CAPACITY) &&
            overlaps(&entry, address, length)) {
            write_entry(json, &entry);
            shown++;
        }
    }
    ht_json_end_array(json);
    if (HT_LOAD(lost))
        ht_json_int(json, "ledger_lost", (int64_t)HT_LOAD(lost));
}

void ht_ledger_describe(struct ht_text *json, uintptr_t address)
{
    ht_json_ledger(json, address, 1);
}
