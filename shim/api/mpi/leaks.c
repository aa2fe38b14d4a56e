#include "shim/api/mpi/leaks.h"

#include "shim/api/mpi/library.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/stack.h"

#include <errno.h>
#include <pthread.h>

enum { SITES = 256, RECENT_BITS = 10, SEEN_BITS = 20, MANY = 1000, RECORDS = 40, RECORD_MS = 600000 };

static struct site {
    uintptr_t caller;
    uint32_t id;
    enum ht_mpi_handle kind;
    int64_t made;   /* less those known to be freed */
    int64_t logged; /* the count in its last record, or 0 if that was low */
} sites[SITES];

/* The sites of the latest handles. Each older one that is freed is taken off every site's count, so that no
 * count is ever too high. */
static struct {
    uint32_t handle;
    struct site *site;
} recent[1 << RECENT_BITS];
static int64_t freed_elsewhere[HT_MPI_HANDLES];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void log_site(const struct site *site, int64_t live, bool grows)
{
    static const char kinds[HT_MPI_HANDLES][13] = {"communicator", "window", "datatype", "request"};
    int saved = errno;
    char buffer[1024];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "mpi_handles");
    ht_json_string(&json, "kind", kinds[site->kind]);
    ht_json_int(&json, "site", site - sites);
    ht_json_int(&json, "live", live);
    ht_json_string(&json, "call", ht_call_info(site->id)->name);
    if (grows)
        ht_json_stack_here(&json);
    ht_log_event(&json);
    errno = saved;
}

static struct site *site_of(enum ht_mpi_handle kind, const struct ht_call *call)
{
    for (struct site *site = sites; site < sites + SITES; site++) {
        if (!site->caller)
            *site = (struct site){.caller = call->caller, .id = call->id, .kind = kind};
        if (site->caller == call->caller && site->id == call->id && site->kind == kind)
            return site;
    }
    return NULL;
}

void ht_mpi_handle_made(enum ht_mpi_handle kind, uint32_t handle, const struct ht_call *call)
{
    static struct ht_ration ration;
    __typeof__(*recent) *entry = &recent[ht_mpi_hash(handle, RECENT_BITS)];
    int64_t live = 0;

    if (kind == HT_MPI_COMMUNICATOR && handle == (uint32_t)ht_mpi.null_comm)
        return;
    pthread_mutex_lock(&lock);
    /* A datatype may be committed again. */
    struct site *site = entry->site && entry->handle == handle ? NULL : site_of(kind, call);
    if (site) {
        *entry = (__typeof__(*recent)){handle, site};
        live = ++site->made - freed_elsewhere[kind];
    }
    bool due =
        site && live >= MANY && live >= 2 * site->logged && ht_ration_take(&ration, RECORDS, RECORD_MS);
    if (due)
        site->logged = live;
    pthread_mutex_unlock(&lock);
    if (due)
        log_site(site, live, true);
}

void ht_mpi_handle_freed(enum ht_mpi_handle kind, uint32_t handle)
{
    __typeof__(*recent) *entry = &recent[ht_mpi_hash(handle, RECENT_BITS)];

    pthread_mutex_lock(&lock);
    if (entry->site && entry->handle == handle) {
        entry->site->made--;
        entry->site = NULL;
    } else {
        freed_elsewhere[kind]++;
    }
    for (struct site *site = sites; site < sites + SITES && site->caller; site++) {
        int64_t live = site->made - freed_elsewhere[kind];
        if (site->kind == kind && site->logged && live < site->logged / 2) {
            site->logged = live < MANY ? 0 : live;
            log_site(site, live, false);
        }
    }
    pthread_mutex_unlock(&lock);
}

void ht_mpi_request_overflowed(uint32_t handle, const struct ht_call *call)
{
    static uint8_t seen[1 << (SEEN_BITS - 3)];
    uint32_t bit = ht_mpi_hash(handle, SEEN_BITS);

    if (!(__atomic_fetch_or(&seen[bit / 8], 1 << bit % 8, __ATOMIC_RELAXED) >> bit % 8 & 1))
        ht_mpi_handle_made(HT_MPI_REQUEST, handle, call);
}
