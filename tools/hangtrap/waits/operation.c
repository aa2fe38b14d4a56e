#include "tools/hangtrap/waits/operation.h"

#include "tools/hangtrap/model/phrase.h"

#include <stdlib.h>

/* Libraries send a message ahead of its receive up to some size. Over TCP, Open MPI's limit is this one. */
#define EAGER_BYTES 65536

bool ht_would_match(const struct ht_operation *receive, int sender, const struct ht_operation *send)
{
    return receive->kind == HT_OP_RECEIVE && send->kind == HT_OP_SEND && receive->group == send->group &&
           (receive->peer == sender || receive->peer == HT_ANY) &&
           (receive->tag == send->tag || receive->tag == HT_ANY);
}

bool ht_may_block(const struct ht_operation *operation)
{
    if (!ht_is_message(operation))
        return true;
    return operation->mode != HT_BUFFERED &&
           (operation->match == HT_UNMATCHED || operation->match == HT_SEEMS_UNMATCHED);
}

bool ht_must_block(const struct ht_operation *operation)
{
    if (!ht_is_message(operation) || operation->match != HT_UNMATCHED || operation->mode == HT_BUFFERED)
        return false;
    return operation->kind == HT_OP_RECEIVE || operation->mode == HT_SYNCHRONOUS ||
           operation->bytes > EAGER_BYTES;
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

struct ht_members ht_members_of(const struct ht_job *job, uint64_t group)
{
    const struct ht_value *definition = ht_definition(job, "comm", group);
    const char *first =
        group == HT_WORLD ? ht_sprintf("0-%d", job->size - 1) : ht_string(definition, "members");
    struct ht_members members = {0};

    if (!add_runs(&members, first, job->size))
        return (struct ht_members){0};
    members.first_side = members.count;
    return add_runs(&members, ht_string(definition, "others"), job->size) ? members : (struct ht_members){0};
}

static const char *detail_of(const struct ht_operation *operation)
{
    if (operation->kind == HT_OP_ACCESS)
        return ht_sprintf("with target %d", operation->peer);
    if (operation->kind == HT_OP_LOCK)
        return ht_sprintf("of a lock that rank %d holds", operation->peer);
    if (operation->kind == HT_OP_COLLECTIVE)
        return operation->peer >= 0 ? ht_sprintf("#%u (root %d)", operation->number, operation->peer)
                                    : ht_sprintf("#%u", operation->number);

    if (operation->tag == HT_NOBODY)
        return ht_sprintf("%s rank %d (%s)", operation->kind == HT_OP_SEND ? "to" : "from", operation->peer,
                          ht_bytes((uint64_t)operation->bytes));

    const char *peer = operation->peer == HT_ANY ? "any rank" : ht_sprintf("rank %d", operation->peer);
    const char *tag = operation->tag == HT_ANY ? "any tag" : ht_sprintf("tag %d", operation->tag);
    const char *size = operation->bytes < 0 ? "" : ht_sprintf(", %s", ht_bytes((uint64_t)operation->bytes));
    return ht_sprintf("%s %s (%s%s)", operation->kind == HT_OP_SEND ? "to" : "from", peer, tag, size);
}

const char *ht_operation_text(const struct ht_job *job, const struct ht_operation *operation)
{
    const char *wait = operation->request ? ht_sprintf("%s for ", ht_string(operation->call, "name")) : "";
    bool joins = operation->absent && operation->number == 0;
    return ht_sprintf("%s%s%s%s%s", wait, operation->name, joins ? "" : " ",
                      joins ? "" : detail_of(operation), operation->api->on_group(job, operation->group));
}
