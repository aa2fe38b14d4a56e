#include "tools/hangtrap/rules/history.h"

#include "tools/hangtrap/waits/ranks.h"

const struct ht_value *ht_history_of(struct ht_case *c, int rank, const char *key)
{
    const struct ht_value *counts = ht_graph_of(c)->vertices.items[rank].counts;
    return ht_get(ht_definition(c->job, "history", ht_hex(counts, "history")), key);
}

int64_t ht_collective_bytes(struct ht_case *c, int rank, const struct ht_operation *collective)
{
    const struct ht_value *sizes = ht_history_of(c, rank, "sizes");

    for (size_t i = 0; i < ht_length(sizes); i++)
        if (ht_int(ht_at(sizes, i), "number", -1) == collective->number &&
            ht_hex(ht_at(sizes, i), "comm") == collective->group)
            return ht_int(ht_at(sizes, i), "bytes", -1);
    return -1;
}

const struct ht_value *ht_collective_record(struct ht_case *c, int rank, uint64_t group, uint32_t number)
{
    const struct ht_value *thread = ht_graph_of(c)->vertices.items[rank].thread;
    const struct ht_value *recent = ht_get(thread, "recent");

    for (size_t i = 0; i <= ht_length(recent); i++) {
        const struct ht_value *call = i ? ht_at(recent, i - 1) : ht_call_of(thread);
        const struct ht_value *arguments = ht_get(call, "args");
        if (ht_hex(arguments, "comm") == group && ht_int(arguments, "number", -1) == number)
            return i ? call : thread;
    }
    return NULL;
}
