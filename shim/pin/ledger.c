#include "shim/pin/ledger.h"

#include "shim/base/api.h"
#include "shim/base/system.h"
#include "shim/stack/stack.h"

#define CAPACITY 4096U
#define CELL_BITS 13 /* so the table is at most half full */
#define CELLS (1U << CELL_BITS)
#define WINDOW 64 /* cells in which an entry may lie; removal then needs no marks */
#define MOST_SHOWN 8

/* A hash table. A cell that is BUSY belongs to the thread that made it so. */
enum { EMPTY, BUSY };
static uintptr_t tags[CELLS];
static struct ht_ledger_entry entries[CELLS];
static unsigned live;
static uint64_t lost;

/* Addresses leave the top bits free. */
static uintptr_t tag_of(unsigned kind, uintptr_t key)
{
    return key | (uintptr_t)(1 + (kind == HT_LEDGER_MANAGED ? HT_LEDGER_DEVICE : kind)) << 60;
}

/* Finds a cell in the window of `tag` that holds `wanted`, and makes it BUSY. Returns it, or -1. */
static int claim(uintptr_t tag, uintptr_t wanted)
{
    size_t first = ht_spread(tag, CELL_BITS);

    for (unsigned step = 0; step < WINDOW; step++) {
        size_t cell = (first + step) % CELLS;
        if (HT_LOAD(tags[cell]) == wanted && HT_CAS(tags[cell], wanted, BUSY))
            return (int)cell;
    }
    return -1;
}

static void vacate(unsigned cell)
{
    HT_STORE(tags[cell], EMPTY);
    HT_ADD(live, -1U);
}

bool ht_ledger_take(enum ht_ledger_kind kind, uintptr_t key, struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(kind, key);
    int cell = claim(tag, tag);

    if (cell < 0)
        return false;
    *entry = entries[cell];
    vacate((unsigned)cell);
    return true;
}

void ht_ledger_add(uintptr_t key, const struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(entry->kind, key);
    struct ht_ledger_entry stale;

    /* The key is there already if its memory went with a destroyed context. */
    ht_ledger_take(entry->kind, key, &stale);
    int cell = HT_ADD(live, 1) <= CAPACITY ? claim(tag, EMPTY) : -1;
    if (cell < 0) {
        HT_ADD(live, -1U);
        HT_ADD(lost, 1);
        return;
    }
    entries[cell] = *entry;
    HT_STORE(tags[cell], tag);
}

/* Returns the tag of the entry that it copied, or 0 if the cell has none or changed meanwhile. */
static uintptr_t read_cell(unsigned cell, struct ht_ledger_entry *entry)
{
    uintptr_t tag = HT_LOAD(tags[cell]);
    if (tag <= BUSY)
        return 0;
    *entry = entries[cell];
    return HT_ADD(tags[cell], 0) == tag ? tag : 0;
}

void ht_ledger_forget_gpu(unsigned gpu)
{
    for (unsigned cell = 0; cell < CELLS; cell++) {
        struct ht_ledger_entry entry;
        uintptr_t tag = read_cell(cell, &entry);
        if (tag && entry.kind != HT_LEDGER_VERBS && entry.gpu == gpu && HT_CAS(tags[cell], tag, BUSY))
            vacate(cell);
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
    for (unsigned i = 0; i < 2 * CELLS && shown < MOST_SHOWN; i++) {
        struct ht_ledger_entry entry;
        if (read_cell(i % CELLS, &entry) && (entry.kind == HT_LEDGER_VERBS) == (i >= CELLS) &&
            overlaps(&entry, address, length)) {
            write_entry(json, &entry);
            shown++;
        }
    }
    ht_json_end_array(json);
    if (HT_LOAD(lost))
        ht_json_int(json, "ledger_lost", (int64_t)HT_LOAD(lost));
}
