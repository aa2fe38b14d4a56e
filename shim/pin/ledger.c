#include "shim/pin/ledger.h"

#include "shim/base/api.h"
#include "shim/base/system.h"
#include "shim/stack/stack.h"

#define CAPACITY 4096U
#define INDEX_BITS 13 /* so the index is at most half full */
#define MOST_SHOWN 8

/* The lowest free place is used first, so memory is touched only as the ledger grows. A place belongs to the
 * thread that set its bit in `taken` or cleared its tag, until that thread sets the tag or clears the bit. */
static struct place {
    uintptr_t tag, address, length;
} places[CAPACITY];
static uint16_t origin_at[CAPACITY]; /* by place */
static uint64_t taken[CAPACITY / 64];

/* The rest of an entry is the same for all from one line of the program, and so is kept once, for good. */
static struct origin {
    uintptr_t caller;
    uint64_t manner; /* 0 until it is written */
} origins[CAPACITY];
static unsigned origin_count;

static uint16_t by_tag[1 << INDEX_BITS]; /* 1 + a place, or 0 */
static unsigned reach;                   /* the most steps through `by_tag` that an entry has needed */
static uint64_t lost;

/* Never 0. Addresses leave the top bits free. */
static uintptr_t tag_of(unsigned kind, uintptr_t key)
{
    return key | (uintptr_t)(1 + (kind == HT_LEDGER_MANAGED ? HT_LEDGER_DEVICE : kind)) << 60;
}

static uint16_t *cell_of(uintptr_t tag, unsigned step)
{
    return &by_tag[((tag * UINT64_C(0x9e3779b97f4a7c15) >> (64 - INDEX_BITS)) + step) % HT_COUNT(by_tag)];
}

static uint64_t manner_of(const struct ht_ledger_entry *entry)
{
    return (uint64_t)entry->flags << 32 | (uint64_t)entry->call << 16 | (uint64_t)entry->gpu << 8 |
           (entry->kind + 1U);
}

/* Returns -1 if there is no room. Threads that race may each add the same one. */
static int origin_of(const struct ht_ledger_entry *entry)
{
    uint64_t manner = manner_of(entry);

    for (unsigned i = 0; i < CAPACITY; i++) {
        if (i == HT_LOAD(origin_count) && HT_CAS(origin_count, i, i + 1)) {
            origins[i].caller = entry->caller;
            HT_STORE(origins[i].manner, manner);
        }
        if (HT_LOAD(origins[i].manner) == manner && origins[i].caller == entry->caller)
            return (int)i;
    }
    return -1;
}

static struct ht_ledger_entry entry_at(unsigned place)
{
    const struct origin *origin = &origins[origin_at[place]];

    return (struct ht_ledger_entry){.address = places[place].address,
                                    .length = places[place].length,
                                    .caller = origin->caller,
                                    .flags = (uint32_t)(origin->manner >> 32),
                                    .call = (uint16_t)(origin->manner >> 16),
                                    .gpu = (uint8_t)(origin->manner >> 8),
                                    .kind = (uint8_t)(origin->manner - 1)};
}

/* Returns a free place, which is now the caller's, or -1. */
static int claim(void)
{
    for (unsigned i = 0; i < HT_COUNT(taken); i++)
        for (uint64_t bits; ~(bits = HT_LOAD(taken[i]));)
            if (HT_CAS(taken[i], bits, bits | (bits + 1)))
                return (int)i * 64 + __builtin_ctzll(~bits);
    return -1;
}

static void enter_in_index(uintptr_t tag, unsigned place)
{
    unsigned step = 0;

    while (HT_LOAD(*cell_of(tag, step)) || !HT_CAS(*cell_of(tag, step), 0, place + 1))
        step++;
    for (unsigned seen; (seen = HT_LOAD(reach)) <= step;)
        (void)HT_CAS(reach, seen, step + 1);
}

/* Returns false if the place does not hold `tag`. */
static bool move_out(unsigned place, uintptr_t tag, struct ht_ledger_entry *entry)
{
    if (HT_LOAD(places[place].tag) != tag || !HT_CAS(places[place].tag, tag, 0))
        return false;
    *entry = entry_at(place);
    for (unsigned step = 0; step < HT_LOAD(reach); step++) {
        if (HT_LOAD(*cell_of(tag, step)) == place + 1) {
            HT_STORE(*cell_of(tag, step), 0);
            break;
        }
    }
    __atomic_fetch_and(&taken[place / 64], ~(UINT64_C(1) << place % 64), __ATOMIC_RELEASE);
    return true;
}

bool ht_ledger_take(enum ht_ledger_kind kind, uintptr_t key, struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(kind, key);

    for (unsigned step = 0; step < HT_LOAD(reach); step++) {
        unsigned cell = HT_LOAD(*cell_of(tag, step));
        if (cell && move_out(cell - 1, tag, entry))
            return true;
    }
    return false;
}

void ht_ledger_add(uintptr_t key, const struct ht_ledger_entry *entry)
{
    uintptr_t tag = tag_of(entry->kind, key);
    struct ht_ledger_entry stale;

    /* The key is there already if its memory went with a destroyed context. */
    ht_ledger_take(entry->kind, key, &stale);
    int origin = origin_of(entry), place = origin < 0 ? -1 : claim();
    if (place < 0) {
        HT_ADD(lost, 1);
        return;
    }
    enter_in_index(tag, (unsigned)place);
    places[place].address = entry->address;
    places[place].length = entry->length;
    origin_at[place] = (uint16_t)origin;
    HT_STORE(places[place].tag, tag);
}

/* Returns the tag of the entry that it copied, or 0 if the place is empty or changed meanwhile. */
static uintptr_t read_place(unsigned place, struct ht_ledger_entry *entry)
{
    uintptr_t tag = HT_LOAD(places[place].tag);
    if (!tag)
        return 0;
    *entry = entry_at(place);
    return HT_ADD(places[place].tag, 0) == tag ? tag : 0;
}

void ht_ledger_forget_gpu(unsigned gpu)
{
    for (unsigned place = 0; place < CAPACITY; place++) {
        struct ht_ledger_entry entry;
        uintptr_t tag = read_place(place, &entry);
        if (tag && entry.kind != HT_LEDGER_VERBS && entry.gpu == gpu)
            move_out(place, tag, &entry);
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
