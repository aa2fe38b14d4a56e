#include "common/calls.h"

static const struct ht_call_info calls[HT_CALL_COUNT] = {
    {"", HT_API_COUNT, HT_CLASS_COUNT, HT_MANNER_CALL},
#define HT_CALL(name, class, manner, ...) {#name, HT_ROW_API, HT_CLASS_##class, HT_MANNER_##manner},
#include "common/calls.def"
#undef HT_CALL
};

const struct ht_call_info *ht_call_info(unsigned id)
{
    return &calls[id < HT_CALL_COUNT ? id : HT_CALL_NONE];
}

const char *ht_class_name(enum ht_class class)
{
    static const char names[][9] = {"register", "context", "sync", "progress", "mpi"};
    return class < HT_CLASS_COUNT ? names[class] : "";
}
