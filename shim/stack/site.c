#include "shim/stack/site.h"

#include "shim/base/arch.h"
#include "shim/base/system.h"
#include "shim/stack/stack.h"

#include <unwind.h>

enum { FRAMES = 20, SITE_BITS = 10, PROBES = 16, MOST_BYTES = 1 << 20, CLAIMED = 1 };

/* Never changed once `frame` is set. Since that is an address, the words lie in the stack that is in use. */
static struct ht_site {
    uintptr_t frame, key;
    unsigned count;
    struct {
        const uintptr_t *where;
        uintptr_t word;
    } returns[FRAMES];
} sites[(1 << SITE_BITS) + PROBES];

struct walk {
    struct ht_site *site;
    uintptr_t floor; /* the next return address lies above it */
};

/* A frame's stack pointer is above the place where its callee keeps the address to return to. */
static _Unwind_Reason_Code take_frame(struct _Unwind_Context *frame, void *context)
{
    struct walk *walk = context;
    struct ht_site *site = walk->site;
    uintptr_t top = _Unwind_GetCFA(frame), address = _Unwind_GetIP(frame);

    if (!site->count && top <= walk->floor + sizeof top)
        return _URC_NO_REASON; /* the shim's own */
    if (site->count == FRAMES || !address || top - walk->floor > MOST_BYTES)
        return _URC_END_OF_STACK;
    for (const uintptr_t *where = (const uintptr_t *)top - 1; (uintptr_t)where >= walk->floor; where--) {
        if (ht_arch_code_address(*where) == ht_arch_code_address(address)) {
            site->returns[site->count].where = where;
            site->returns[site->count++].word = *where;
            walk->floor = top;
            return _URC_NO_REASON;
        }
    }
    return _URC_END_OF_STACK;
}

static bool is_here(const struct ht_site *site)
{
    for (unsigned i = 0; i < site->count; i++)
        if (*site->returns[i].where != site->returns[i].word)
            return false;
    return true;
}

const struct ht_site *ht_site_here(uintptr_t frame, uintptr_t key)
{
    struct ht_site *first = &sites[ht_spread(frame + key * 31, SITE_BITS)];

    for (struct ht_site *site = first; site < first + PROBES; site++) {
        uintptr_t seen = HT_LOAD(site->frame);
        if (seen == frame && site->key == key && is_here(site))
            return site;
        if (!seen && HT_CAS(site->frame, 0, CLAIMED)) {
            site->key = key;
            _Unwind_Backtrace(take_frame, &(struct walk){site, frame});
            HT_STORE(site->frame, frame);
            return site;
        }
    }
    return NULL;
}

void ht_json_site(struct ht_text *json, const char *key, const struct ht_site *site)
{
    struct ht_stack stack = {0};

    for (unsigned i = 0; i < site->count; i++)
        ht_stack_push(&stack, ht_arch_code_address(site->returns[i].word), 0);
    ht_json_stack(json, key, &stack);
}
