/* hangtrap-selftest.so gives `hangtrap doctor` a watched call that never returns, on any machine. It is
 * preloaded behind the shim, which takes it for UCX. */
#include <unistd.h>

unsigned ucp_worker_progress(void *worker);
int hangtrap_stall_on_purpose(void);

const char ucp_init_version; /* by which the shim recognizes a UCX */

unsigned ucp_worker_progress(void *worker)
{
    (void)worker;
    for (;;)
        pause();
}

/* The call goes through a pointer, so that the loader binds it to the shim, and this frame stays. */
int hangtrap_stall_on_purpose(void)
{
    unsigned (*volatile progress)(void *) = ucp_worker_progress;
    return progress(NULL) != 0;
}
