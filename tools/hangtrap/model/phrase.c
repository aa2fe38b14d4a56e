#include "tools/hangtrap/model/phrase.h"

const char *ht_ranks_on_hosts(const struct ht_job *job, const struct ht_ranks *ranks)
{
    struct ht_strings names = {0};
    struct ht_map seen = {0};

    for (size_t i = 0; i < ranks->count; i++) {
        int rank = ranks->items[i];
        const struct ht_proc *process = rank >= 0 && rank < job->size ? job->ranks[rank] : NULL;
        if (!process)
            return ht_ranks_text(ranks);
        void **mark = ht_map_at(&seen, (uintptr_t)process->host, 0);
        if (!*mark)
            HT_PUSH(names, process->host->name);
        *mark = process->host;
    }
    if (names.count == 0)
        return ht_ranks_text(ranks);
    return ht_sprintf("%s on %s", ht_ranks_text(ranks),
                      names.count > 3 ? ht_plural(names.count, "host") : ht_join(&names, 3));
}

const char *ht_process_text(const struct ht_proc *process)
{
    return ht_sprintf("rank %d on %s", process->rank, process->host->name);
}

const char *ht_call_text(const struct ht_value *call)
{
    const struct ht_value *arguments = ht_get(call, "args");
    const char *name = ht_string(call, "name");
    return ht_length(arguments) ? ht_sprintf("%s(%s)", name, ht_show(arguments)) : name;
}
