#include "tools/hangtrap/waits/operation.h"

#include "tools/hangtrap/model/phrase.h"

#include <stdlib.h>
#include <string.h>

/* Returns a rank, HT_ANY, HT_NOBODY if there is none, or less than that if the log is damaged. */
static int peer_of(const struct ht_job *job, const struct ht_value *arguments, const char *key)
{
    int64_t peer = ht_int(arguments, key, HT_NOBODY);
    return peer >= HT_NOBODY && peer < job->size ? (int)peer : HT_NOBODY - 1;
}

static bool add_one(struct ht_operations *operations, const struct ht_job *job, struct ht_operation operation)
{
    const struct ht_value *arguments = operation.arguments;
    int to = peer_of(job, arguments, "to");
    int from = peer_of(job, arguments, "from");

    operation.comm = ht_hex(arguments, "comm");
    operation.tag = (int)ht_int(arguments, "tag", HT_ANY);
    if (!operation.comm || to < HT_NOBODY || from < HT_NOBODY)
        return false;
    if (ht_get(arguments, "number")) {
        int root = peer_of(job, arguments, "root");
        operation.direction = HT_MEETS;
        operation.number = (uint32_t)ht_int(arguments, "number", 0);
        operation.peer = root < 0 ? HT_NOBODY : root;
        HT_PUSH(*operations, operation);
        return true;
    }
    if (from != HT_NOBODY) {
        struct ht_operation receive = operation;
        receive.direction = HT_RECEIVES;
        receive.peer = from;
        receive.tag = (int)ht_int(arguments, "recv_tag", operation.tag);
        HT_PUSH(*operations, receive);
    }
    if (to >= 0) {
        operation.direction = HT_SENDS;
        operation.peer = to;
        HT_PUSH(*operations, operation);
    }
    return ht_get(arguments, "tag") != NULL; /* with no peer it is MPI_PROC_NULL's, and complete */
}

bool ht_add_operations(struct ht_operations *operations, const struct ht_job *job,
                       const struct ht_value *call, const struct ht_value *thread)
{
    const struct ht_value *arguments = ht_get(call, "args");
    const struct ht_value *requests = ht_get(arguments, "requests");
    struct ht_operation operation = {.name = ht_string(call, "name"), .call = call, .thread = thread};
    bool whole = ht_int(arguments, "unknown", 0) == 0;

    if (!requests) {
        operation.arguments = arguments ? arguments : call; /* a request has them beside its name */
        return add_one(operations, job, operation) && whole;
    }
    for (size_t i = 0; i < ht_length(requests); i++) {
        operation.arguments = ht_at(requests, i);
        operation.name = ht_string(operation.arguments, "name");
        whole = add_one(operations, job, operation) && whole;
    }
    return whole;
}

bool ht_would_match(const struct ht_operation *receive, int sender, const struct ht_operation *send)
{
    return receive->direction == HT_RECEIVES && send->direction == HT_SENDS && receive->comm == send->comm &&
           (receive->peer == sender || receive->peer == HT_ANY) &&
           (receive->tag == send->tag || receive->tag == HT_ANY);
}

/* Returns false if the text is not a list of runs within the job. */
static bool add_runs(struct ht_members *members, const char *text, long size)
{
    for (char *at = (char *)text; *at; at += *at == ',') {
        const char *start = at;
        long first = strtol(start, &at, 10);
        long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
        long step = *at == ':' ? strtol(at + 1, &at, 10) : 1;

        if (at == start || first < 0 || first >= size || last < 0 || last >= size || step < 1 || step > size)
            return false;
        for (long distance = 0; distance <= labs(last - first); distance += step)
            HT_PUSH(*members, (int)(last < first ? first - distance : first + distance));
        if (members->count > (size_t)size)
            return false;
    }
    return true;
}

struct ht_members ht_members_of(const struct ht_job *job, uint64_t comm)
{
    const struct ht_value *definition = ht_definition(job, "comm", comm);
    const char *first =
        comm == HT_WORLD ? ht_sprintf("0-%d", job->size - 1) : ht_string(definition, "members");
    struct ht_members members = {0};

    if (!add_runs(&members, first, job->size))
        return (struct ht_members){0};
    members.first_group = members.count;
    return add_runs(&members, ht_string(definition, "others"), job->size) ? members : (struct ht_members){0};
}

const char *ht_on_comm(const struct ht_job *job, uint64_t comm)
{
    const struct ht_value *definition = ht_definition(job, "comm", comm);

    if (comm == HT_WORLD)
        return "";
    if (!definition)
        return " on a communicator other than MPI_COMM_WORLD";
    if (ht_is(definition, "made_by", "MPI_Init"))
        return " on MPI_COMM_SELF";
    return ht_sprintf(
        " on a%s of %s from %s", ht_get(definition, "others") ? "n intercommunicator" : " communicator",
        ht_plural((size_t)ht_int(definition, "size", 0), "rank"), ht_string(definition, "made_by"));
}

static const char *envelope_text(const struct ht_operation *operation)
{
    const char *peer = operation->peer == HT_ANY ? "any rank" : ht_sprintf("rank %d", operation->peer);
    const char *tag = operation->tag == HT_ANY ? "any tag" : ht_sprintf("tag %d", operation->tag);
    int64_t bytes = ht_int(operation->arguments, "bytes", -1);

    /* The size of an exchange is that of its send. */
    if (operation->direction == HT_RECEIVES && ht_get(operation->arguments, "recv_tag"))
        bytes = -1;
    return ht_sprintf("%s %s (%s%s%s)", operation->direction == HT_SENDS ? "to" : "from", peer, tag,
                      bytes < 0 ? "" : ", ", bytes < 0 ? "" : ht_bytes((uint64_t)bytes));
}

const char *ht_operation_text(const struct ht_job *job, const struct ht_operation *operation)
{
    const char *call = ht_string(operation->call, "name");
    const char *what = operation->direction != HT_MEETS ? envelope_text(operation)
                       : operation->peer >= 0
                           ? ht_sprintf("#%u (root %d)", operation->number, operation->peer)
                           : ht_sprintf("#%u", operation->number);
    bool request = strcmp(call, operation->name) != 0;

    return ht_sprintf("%s%s%s %s%s", request ? call : "", request ? " for " : "", operation->name, what,
                      ht_on_comm(job, operation->comm));
}
