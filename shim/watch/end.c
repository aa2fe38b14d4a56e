#include "shim/watch/end.h"

#include "shim/base/api.h"
#include "shim/base/signals.h"
#include "shim/base/system.h"
#include "shim/log/entry.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/log/writer.h"
#include "shim/pin/semaphore.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>

/* The process that has done each, so that a forked child starts afresh. */
static int logged_by, left_by;

void ht_process_log_end(int code, int signal)
{
    static char buffer[8192]; /* the caller may be on a small signal stack */

    if (HT_SWAP(logged_by, ht_identity.pid) == ht_identity.pid)
        return;
    struct ht_text json = HT_TEXT(buffer);
    ht_log_begin(&json, "exit");
    if (signal)
        ht_json_string(&json, "signal", ht_signal_name(signal));
    else
        ht_json_int(&json, "code", code & 0xff);
    ht_json_totals(&json, ht_process);
    if (ht_queue_dropped())
        ht_json_int(&json, "dropped", ht_queue_dropped());
    ht_log_event(&json);
}

void ht_process_leave(void)
{
    if (HT_SWAP(left_by, ht_identity.pid) == ht_identity.pid)
        return;
    ht_semaphores_close();
    if (ht_table_leave()) {
        ht_writer_want_state(true);
        ht_log_flush();
    }
}

void ht_process_end(int code, int signal)
{
    if (!ht_process_is_watched())
        return;
    ht_process_log_end(code, signal);
    ht_log_flush();
    ht_process_leave();
}

void ht_process_exit(int code)
{
    int saved = errno;
    HT_CALL_HOOKS(at_exit, code);
    ht_process_end(code, 0);
    errno = saved;
}
