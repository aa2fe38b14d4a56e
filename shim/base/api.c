#include "shim/base/api.h"

extern const struct ht_api *const __start_ht_apis[], *const __stop_ht_apis[];

const struct ht_api *ht_api_at(unsigned index)
{
    return __start_ht_apis + index < __stop_ht_apis ? __start_ht_apis[index] : NULL;
}

const struct ht_api *ht_api_of(unsigned id)
{
    static const struct ht_api none = {.name = ""};
    const struct ht_api *api;
    for (unsigned i = 0; (api = ht_api_at(i)); i++)
        if (id - api->first_id < api->call_count)
            return api;
    return &none;
}

const struct ht_call_info *ht_call_info(unsigned id)
{
    static const struct ht_call_info none = {"", HT_CLASS_COUNT, HT_MANNER_CALL};
    const struct ht_api *api = ht_api_of(id);
    return api->calls ? &api->calls[id - api->first_id] : &none;
}
