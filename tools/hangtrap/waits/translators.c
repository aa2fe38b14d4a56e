#include "tools/hangtrap/waits/translators.h"

#include "tools/hangtrap/waits/locks.h"
#include "tools/hangtrap/waits/mpi.h"
#include "tools/hangtrap/waits/nccl.h"

const struct ht_translator *const ht_translators[] = {&ht_mpi_translator, &ht_nccl_translator,
                                                      &ht_lock_translator, NULL};

const struct ht_translator *ht_translator_of(const struct ht_value *call)
{
    for (const struct ht_translator *const *api = ht_translators; *api; api++)
        if ((*api)->class && ht_is(call, "class", (*api)->class))
            return *api;
    return NULL;
}

enum ht_stage ht_stage_of(const struct ht_value *call)
{
    const struct ht_translator *api = ht_translator_of(call);
    return api ? api->stage_of(call) : HT_RUNS;
}
