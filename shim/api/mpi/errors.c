#include "shim/api/mpi/errors.h"

#include "shim/api/mpi/comms.h"
#include "shim/api/mpi/describe.h"
#include "shim/api/mpi/library.h"
#include "shim/log/log.h"
#include "shim/watch/snapshot.h"

#include <errno.h>

enum { SITES = 32, REPEATS = 8, REPEAT_MS = 600000 };
enum { CLASS_BITS = 0x7f }; /* of an error code, in both ABIs */

/* The usual `args` leave out what makes no sense, which here is what matters. */
static void add_error(struct ht_text *json, const struct ht_call *call, int error)
{
    const struct ht_mpi_row *row = ht_mpi_row_of(call ? call->id : HT_CALL_NONE);
    const struct ht_mpi_arguments *arguments = call ? (const struct ht_mpi_arguments *)call->arg : NULL;
    struct ht_mpi_comm comm;

    ht_json_int(json, "code", error);
    if (ht_mpi.flavour == HT_MPI_UNKNOWN)
        return;
    ht_json_int(json, "class", error & CLASS_BITS);
    if (!arguments)
        return;
    ht_json_object(json, "given");
    if (row->count)
        ht_json_int(json, "count", arguments->count);
    if (row->peer)
        ht_json_int(json, row->kind == HT_MPI_COLLECTIVE ? "root" : "rank", arguments->peer);
    if (row->tag)
        ht_json_int(json, "tag", arguments->tag);
    if (row->kind == HT_MPI_EXCHANGE) {
        ht_json_int(json, "source", arguments->source);
        ht_json_int(json, "recv_tag", arguments->source_tag);
    }
    ht_json_end_object(json);
    if (row->comm && ht_mpi_comm_read(ht_mpi_comm_place(arguments->comm), &comm) && !comm.freed)
        ht_json_int(json, "peers", comm.peers->size);
    ht_mpi_json_receives(json, call);
}

/* A program may expect errors, and meet millions. */
static bool is_worth_logging(uintptr_t caller)
{
    static uintptr_t sites[SITES];
    static struct ht_ration repeats;

    for (size_t i = 0; i < SITES && HT_LOAD(sites[i]) != caller; i++)
        if (HT_CAS(sites[i], 0, caller))
            return true;
    return ht_ration_take(&repeats, REPEATS, REPEAT_MS);
}

int ht_mpi_call_failed(int error)
{
    const struct ht_call *call = ht_next_call(ht_self);
    int saved = errno;

    if (error > 0 && is_worth_logging(call->caller)) {
        char buffer[6144];
        struct ht_text json = HT_TEXT(buffer);

        ht_log_begin(&json, "mpi_error");
        ht_json_int(&json, "tid", ht_gettid());
        ht_json_stack_here(&json);
        add_error(&json, call, error);
        ht_json_array(&json, "calls");
        ht_json_object(&json, NULL);
        /* Of a wait, only a lone request is still known. */
        ht_json_call(&json, call, !ht_mpi_row_of(call->id)->count || !ht_mpi_row_of(call->id)->request, NULL);
        ht_json_end_object(&json);
        ht_json_end_array(&json);
        ht_log_event(&json);
    }
    errno = saved;
    return error;
}

bool ht_mpi_claim_abort(void)
{
    static bool claimed;
    return !HT_SWAP(claimed, true);
}

void ht_mpi_log_fatal(const struct ht_mpi_fatal *fatal)
{
    struct ht_slot *slot = ht_slot_of(fatal->where.tid);
    struct ht_text json = ht_long_record();

    ht_log_begin(&json, "mpi_abort");
    ht_json_bool(&json, "fatal", true);
    add_error(&json, slot && ht_is_inside(slot) ? ht_next_call(slot) : NULL, fatal->error);
    if (fatal->stage)
        ht_json_string(&json, "stage", fatal->stage);
    if (fatal->message)
        ht_json_string(&json, "message", fatal->message);
    ht_json_interrupted(&json, &fatal->where);
    ht_log_event(&json);
}
