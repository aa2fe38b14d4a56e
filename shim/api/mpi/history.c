#include "shim/api/mpi/history.h"

#include "shim/api/mpi/datatypes.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/stack/stack.h"

#include <string.h>

#define DEFINITION_BYTES 16384
#define IN_BYTES UINT32_MAX /* in place of a datatype that has been freed */

struct ht_mpi_site ht_mpi_sites[(1 << HT_MPI_SITE_BITS) + HT_MPI_SITE_PROBES];
static bool lost_sites;

void ht_mpi_count_site_elsewhere(const struct ht_call *call)
{
    const struct ht_mpi_arguments *arguments = (const struct ht_mpi_arguments *)call->arg;
    uint64_t key = ht_mpi_site_key(call);
    struct ht_mpi_site *first = ht_mpi_site_place(key), *found = NULL;

    for (struct ht_mpi_site *site = first; site < first + HT_MPI_SITE_PROBES && !found; site++)
        found = HT_LOAD(site->key) == key ? site : NULL;
    for (struct ht_mpi_site *site = first; site < first + HT_MPI_SITE_PROBES && !found; site++)
        found = HT_CAS(site->key, 0, key) ? site : NULL;
    if (found)
        *found =
            (struct ht_mpi_site){key, call->caller, found->count + 1, arguments->comm, arguments->number};
    else
        HT_STORE(lost_sites, true);
}

void ht_mpi_history_forget_comm(uint32_t handle)
{
    for (struct ht_mpi_site *site = ht_mpi_sites; site < ht_mpi_sites + HT_COUNT(ht_mpi_sites); site++) {
        if (site->count && site->comm == handle) {
            site->count = 0;
            HT_STORE(site->key, 0);
        }
    }
}

/* Returns -1 if the size is not known. */
static int64_t bytes_of(int64_t count, uint32_t datatype)
{
    int64_t size = datatype == IN_BYTES ? 1 : ht_mpi_datatype_size(datatype), bytes;
    return count >= 0 && (size || !count) && !__builtin_mul_overflow(size, count, &bytes) ? bytes : -1;
}

void ht_mpi_history_forget_datatype(uint32_t handle)
{
    for (struct ht_mpi_comm *comm = ht_mpi_comms; comm < ht_mpi_comms + ht_mpi_comms_used(); comm++) {
        for (unsigned i = 0; i < HT_MPI_HISTORY; i++) {
            int64_t count = comm->counts[i];
            if (comm->datatypes[i] == handle && HT_CAS(comm->datatypes[i], handle, IN_BYTES))
                HT_CAS(comm->counts[i], count, bytes_of(count, handle));
        }
    }
}

/* Neighbours need not exchange equal amounts. */
static bool has_one_size(unsigned id)
{
    const struct ht_mpi_row *row = ht_mpi_row_of(id);
    return row->kind == HT_MPI_COLLECTIVE && row->count && !strstr(ht_call_info(id)->name, "eighbor");
}

/* The oldest entry is left out: a collective that is just beginning overwrites it. */
static void add_sizes(struct ht_text *json, const struct ht_mpi_comm *comm)
{
    for (uint32_t age = 1; age < HT_MPI_HISTORY && comm->local == comm->peers; age++) {
        uint32_t number = comm->next - age, i = number % HT_MPI_HISTORY;
        int64_t bytes = has_one_size(comm->ids[i]) ? bytes_of(comm->counts[i], comm->datatypes[i]) : -1;
        if (bytes < 0)
            continue;
        ht_json_object(json, NULL);
        ht_json_hex(json, "comm", comm->id);
        ht_json_int(json, "number", number);
        ht_json_int(json, "bytes", bytes);
        ht_json_end_object(json);
    }
}

static void add_site(struct ht_text *json, const struct ht_mpi_site *site)
{
    struct ht_mpi_comm comm;

    if (!site->count || !ht_mpi_comm_read(ht_mpi_comm_place(site->comm), &comm) || comm.local->size == 1)
        return;
    ht_json_object(json, NULL);
    ht_json_hex(json, "comm", comm.id);
    ht_json_caller(json, "at", site->caller);
    ht_json_int(json, "count", site->count);
    ht_json_int(json, "last", site->last);
    ht_json_end_object(json);
}

/* Where a site lies in the table depends on addresses, which differ among ranks that could share a record. */
static void add_sites(struct ht_text *json)
{
    static const struct ht_mpi_site *sorted[HT_COUNT(ht_mpi_sites)];
    size_t count = 0;

    for (const struct ht_mpi_site *site = ht_mpi_sites; site < ht_mpi_sites + HT_COUNT(ht_mpi_sites);
         site++) {
        size_t at = site->count ? count++ : 0;
        for (; at > 0 && sorted[at - 1]->caller > site->caller; at--)
            sorted[at] = sorted[at - 1];
        if (site->count)
            sorted[at] = site;
    }
    ht_json_array(json, "sites");
    for (size_t i = 0; i < count && !json->overflow; i++)
        add_site(json, sorted[i]);
    ht_json_end_array(json);
}

void ht_mpi_json_history(struct ht_text *json)
{
    char buffer[DEFINITION_BYTES];
    struct ht_text definition = HT_TEXT(buffer);
    struct ht_mpi_comm comm;

    ht_log_begin_definition(&definition, "history");
    ht_json_array(&definition, "sizes");
    for (const struct ht_mpi_comm *entry = ht_mpi_comms;
         entry < ht_mpi_comms + ht_mpi_comms_used() && definition.length < sizeof buffer / 4; entry++)
        if (ht_mpi_comm_read(entry, &comm) && HT_LOAD(entry->next) == comm.next && !comm.freed &&
            comm.local->size > 1)
            add_sizes(&definition, &comm);
    ht_json_end_array(&definition);

    /* Sites are compared by their counts, so a part of them would mislead. */
    size_t before = definition.length;
    add_sites(&definition);
    if (HT_LOAD(lost_sites) || definition.overflow || definition.length > sizeof buffer - 64)
        ht_json_rewind(&definition, before);
    ht_json_hex(json, "history", ht_log_define(&definition));
}
