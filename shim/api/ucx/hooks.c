/* Wrappers of UCX's poll and its blocking flushes. A flush records no arguments. */
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/poll.h"
#include "shim/watch/wrapper.h"

#include <stdlib.h>
#include <string.h>

enum {
    HT_UCX_BEFORE_FIRST_ID = HT_FIRST_ID(2) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/ucx/calls.def"
#undef HT_CALL
};

enum { UNSUPPORTED = -22 };

/* A copy, since the writer may read it after UCX has been unloaded. The last byte stays 0. */
static char version[32];

/* UCX's file names do not give its release. */
static const char *library_version(const char *name)
{
    return strcmp(name, "libucp") == 0 && version[0] ? version : NULL;
}

static int64_t keepalive_ms(void)
{
    const char *value = getenv("UCX_KEEPALIVE_INTERVAL");
    int64_t interval = 0;
    return value && (ht_parse_duration(value, &interval) || strcmp(value, "inf") == 0) ? interval : 20000;
}

static bool recognize(const void *function, const char *name)
{
    static bool seen;

    if (!ht_real_belongs_to(function, name, "libucp", "ucp_init_version"))
        return false;
    if (!HT_SWAP(seen, true)) {
        const char *(*get_version)(void) = ht_real_for_caller("ucp_get_version_string", function);
        if (get_version)
            strncpy(version, get_version(), sizeof version - 1);
        if (ht_process_is_watched())
            ht_log_want_facts(); /* UCX has loaded its modules by now */
    }
    return true;
}

/* The real function rides along as a second argument, which it ignores. */
typedef uintptr_t progress_function(uintptr_t worker, void *itself);
HT_DEFINE_POLL(uintptr_t, watch_progress, HT_CALL_ucp_worker_progress, (progress_function *)real,
               (uintptr_t worker, void *real), (worker, real), (unsigned)result)

static struct ht_real progress;
static void *progress_for_all; /* of a UCX that came with the program, which spares a poll the search */

/* Apart, so that the hot path need not save the arguments. */
static __attribute__((noinline)) uintptr_t bind_progress(HT_ANY_PARAMETERS)
{
    const struct ht_binding *binding =
        ht_bind(&progress, "ucp_worker_progress", NULL, recognize, __builtin_return_address(0));

    if (!binding)
        return 0;
    if (binding->recognized && binding->size == UINTPTR_MAX)
        HT_STORE(progress_for_all, binding->function);
    return binding->recognized ? watch_progress(word1, binding->function) : HT_PASS_ON(binding->function);
}

HT_EXPORT uintptr_t ucp_worker_progress(HT_ANY_PARAMETERS);
uintptr_t ucp_worker_progress(HT_ANY_PARAMETERS)
{
    void *for_all = HT_LOAD(progress_for_all);
    if (HT_LIKELY(for_all))
        return watch_progress(word1, for_all);

    const struct ht_binding *binding = ht_binding_of(&progress, __builtin_return_address(0));
    if (HT_LIKELY(binding && binding->recognized))
        return watch_progress(word1, binding->function);
    return HT_PASS_ON(binding ? binding->function : (void *)bind_progress);
}

static uintptr_t flush(const struct ht_wrapped *wrapped, unsigned id)
{
    struct ht_call call = {.id = id};
    struct ht_scope scope = ht_open_wrapped(wrapped, &call);
    uintptr_t result = ht_call_real(wrapped);

    if (scope.slot)
        ht_count(id);
    ht_close(scope, true);
    return result;
}

#define WRAP_POLL(name)
#define WRAP_CALL(name) HT_WRAPPER(name, NULL, recognize, UNSUPPORTED, flush(&wrapped, HT_CALL_##name))
#define HT_CALL(name, class, manner) WRAP_##manner(name)
#include "shim/api/ucx/calls.def"
#undef HT_CALL

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner) HT_CALL_INFO(name, class, manner)
#include "shim/api/ucx/calls.def"
#undef HT_CALL
};

const struct ht_api ht_ucx_api = {
    .name = "ucx",
    .calls = calls,
    .first_id = HT_UCX_BEFORE_FIRST_ID + 1,
    .call_count = HT_COUNT(calls),
    .libraries = (const char *const[]){"libucm", "libucp", "libucs", "libuct", NULL},
    .library_version = library_version,
    .symbols = (const char *const[]){"ucp_", NULL},
    .keepalive_ms = keepalive_ms,
};
