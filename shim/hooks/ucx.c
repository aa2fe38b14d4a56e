/* Wrappers of UCX's poll and its blocking flushes. A flush records no arguments. */
#include "shim/hooks/ucx.h"

#include "shim/hooks/poll.h"
#include "shim/keep.h"
#include "shim/log.h"
#include "shim/process.h"
#include "shim/real.h"
#include "shim/system.h"

#include <string.h>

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

const char *ht_ucx_version(void)
{
    return HT_LOAD(version);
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

void ht_ucx_unbind(void)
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
#include "common/calls_ucx.def"
