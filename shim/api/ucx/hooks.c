/* Wrappers of UCX's poll and its blocking flushes. A flush records no arguments. */
#include "shim/base/system.h"
#include "shim/elf/keep.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/poll.h"

#include <stdlib.h>
#include <string.h>

enum {
    HT_UCX_BEFORE_FIRST_ID = HT_FIRST_ID(2) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/ucx/calls.def"
#undef HT_CALL
};

struct ucp_worker;
struct ucp_ep;
typedef signed char status; /* ucs_status_t is a packed enumeration */
enum { UNSUPPORTED = -22 };

HT_EXPORT unsigned ucp_worker_progress(struct ucp_worker *worker);
HT_EXPORT status ucp_worker_flush(struct ucp_worker *worker);
HT_EXPORT status ucp_ep_flush(struct ucp_ep *endpoint);

static unsigned find_and_progress(struct ucp_worker *worker);

/* Never NULL, so that the hot path need not ask. */
static __typeof__(ucp_worker_progress) *real_progress = find_and_progress;
static __typeof__(ucp_worker_flush) *real_ucp_worker_flush;
static __typeof__(ucp_ep_flush) *real_ucp_ep_flush;
static const char *version;

/* UCX's file names do not give its release. */
static const char *library_version(const char *name)
{
    return strcmp(name, "libucp") == 0 ? HT_LOAD(version) : NULL;
}

static int64_t keepalive_ms(void)
{
    const char *value = getenv("UCX_KEEPALIVE_INTERVAL");
    int64_t interval = 0;
    return value && (ht_parse_duration(value, &interval) || strcmp(value, "inf") == 0) ? interval : 20000;
}

/* The writer may read it after UCX has been unloaded. The last byte stays 0, whoever writes meanwhile. */
static const char *copy_of(const char *release)
{
    static char copy[32];
    return release ? strncpy(copy, release, sizeof copy - 1) : NULL;
}

/* Returns false if no UCX is loaded. Threads that race here store the same values. */
static bool find_real(void)
{
    static const char *const sonames[] = {"libucp.so.0", NULL};
    void *progress = ht_real_find("ucp_worker_progress", NULL, sonames);
    const char *(*get_version)(void) = ht_real_find("ucp_get_version_string", NULL, sonames);

    if (!progress)
        return false;
    HT_STORE(version, get_version ? copy_of(get_version()) : NULL);
    HT_STORE(real_ucp_worker_flush, ht_real_find("ucp_worker_flush", NULL, sonames));
    HT_STORE(real_ucp_ep_flush, ht_real_find("ucp_ep_flush", NULL, sonames));
    HT_STORE(real_progress, progress);
    if (ht_process_is_watched())
        ht_log_want_facts(); /* UCX has loaded its modules by now */
    return true;
}

static void unbind(void)
{
    if (!ht_is_gone(HT_LOAD(real_progress)))
        return;
    HT_STORE(version, NULL);
    HT_STORE(real_ucp_worker_flush, NULL);
    HT_STORE(real_ucp_ep_flush, NULL);
    HT_STORE(real_progress, find_and_progress);
}

static unsigned find_and_progress(struct ucp_worker *worker)
{
    return find_real() ? real_progress(worker) : 0;
}

HT_DEFINE_POLL(unsigned, watch_progress, HT_CALL_ucp_worker_progress, real_progress,
               (struct ucp_worker * worker), (worker), result)
unsigned ucp_worker_progress(struct ucp_worker *worker) __attribute__((alias("watch_progress")));

#define WRAP_POLL(name, type)
#define WRAP_CALL(name, type)                                                    \
    status name(type object)                                                     \
    {                                                                            \
        struct ht_call call = {.id = HT_CALL_##name};                            \
        struct ht_scope scope = HT_OPEN(&call);                                  \
        if (!HT_LOAD(real_##name))                                               \
            find_real();                                                         \
        status result = real_##name ? real_##name(object) : (status)UNSUPPORTED; \
        if (scope.slot)                                                          \
            ht_count(call.id);                                                   \
        ht_close(scope, true);                                                   \
        return result;                                                           \
    }
#define HT_CALL(name, class, manner, type) WRAP_##manner(name, type)
#include "shim/api/ucx/calls.def"
#undef HT_CALL

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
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
    .symbols = (const char *const[]){"ucp_", "uct_", NULL},
    .keepalive_ms = keepalive_ms,
    .at_unload = unbind,
};
