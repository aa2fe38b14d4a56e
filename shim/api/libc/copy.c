/* MPIs and UCX move large messages within a node by process_vm_readv. Given GPU memory, that fails with
 * EFAULT where memcpy would fault, and what follows no longer shows the address. So it is logged here. */
#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/pin/ledger.h"
#include "shim/stack/stack.h"
#include "shim/state/slot.h"

#include <errno.h>
#include <sys/uio.h>

enum { MOST_LOGGED = 4 };

static __attribute__((noinline, cold)) void log_bad_copy(const char *name, const struct iovec *local)
{
    static uint32_t logged;
    char buffer[3072];
    struct ht_text json = HT_TEXT(buffer);
    struct iovec range;

    if (HT_ADD(logged, 1) > MOST_LOGGED || !ht_peek((uintptr_t)local, &range, sizeof range))
        return;
    ht_log_begin(&json, "bad_copy");
    ht_json_int(&json, "tid", ht_gettid());
    ht_json_string(&json, "function", name);
    ht_json_string(&json, "within", ht_call_info(ht_self->id)->name);
    ht_json_hex(&json, "address", (uintptr_t)range.iov_base);
    ht_json_int(&json, "length", (int64_t)range.iov_len);
    ht_json_stack_here(&json);
    ht_json_ledger(&json, (uintptr_t)range.iov_base, range.iov_len);
    ht_log_event(&json);
}

#define WRAP(name)                                                                                      \
    HT_EXPORT ssize_t name(pid_t pid, const struct iovec *local, unsigned long local_count,             \
                           const struct iovec *remote, unsigned long remote_count, unsigned long flags) \
    {                                                                                                   \
        ssize_t result = HT_LIBC(name)(pid, local, local_count, remote, remote_count, flags);           \
        if (result < 0 && errno == EFAULT && local_count > 0 && ht_is_inside(ht_self)) {                \
            log_bad_copy(#name, local);                                                                 \
            errno = EFAULT;                                                                             \
        }                                                                                               \
        return result;                                                                                  \
    }
WRAP(process_vm_readv)
WRAP(process_vm_writev)
