/* MPICH and its kin end a job for an error by asking the launcher, which kills every rank at once. Just
 * before, they print the error and flush standard error. That is the one moment that is visible from outside
 * without replacing the program's error handlers, and since the launcher has yet to hear, there is time to
 * log. */
#include "shim/api/mpi/errors.h"
#include "shim/api/mpi/library.h"
#include "shim/base/peek.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/rounds.h"
#include "shim/watch/watchdog.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MARK "Fatal error in "
enum { SEARCHED_PAGES = 4, ANSWER_MS = 1000 };

/* The message is still in a buffer of one of the callers. Finding it tells a fatal error from a warning. */
static bool find_message(uintptr_t frame, char *message, size_t size)
{
    static char pages[SEARCHED_PAGES * HT_SMALLEST_PAGE + 1];
    size_t length = HT_SMALLEST_PAGE - frame % HT_SMALLEST_PAGE;

    if (!ht_peek(frame, pages, length))
        return false;
    while (length + HT_SMALLEST_PAGE < sizeof pages &&
           ht_peek(frame + length, pages + length, HT_SMALLEST_PAGE))
        length += HT_SMALLEST_PAGE;
    pages[length] = '\0';

    const char *start = memmem(pages, length, "Abort(", strlen("Abort("));
    if (!start || !strstr(start, MARK))
        start = memmem(pages, length, MARK, strlen(MARK));
    if (start)
        ht_format(message, size, "%s", start);
    return start != NULL;
}

static void log_fatal(void *fatal)
{
    ht_mpi_log_fatal(fatal);
}

static __attribute__((noinline)) void notice_fatal_error(void)
{
    static bool busy;
    static char message[1024];
    static struct ht_mpi_fatal fatal;
    static ucontext_t context;

    if (!ht_process_is_watched() || HT_SWAP(busy, true))
        return;
    if (find_message((uintptr_t)__builtin_frame_address(0), message, sizeof message) &&
        ht_mpi_claim_abort() && getcontext(&context) == 0) {
        fatal.error = *message == 'A' ? (int)strtol(message + strlen("Abort("), NULL, 10) : 0;
        fatal.message = strstr(message, MARK);
        fatal.where.tid = ht_gettid();
        ht_arch_registers(&fatal.where.registers, &context);
        ht_watchdog_delegate(log_fatal, &fatal);
        /* Only the sender knows its line. A wait for several requests, or a collective, may not say what went
         * wrong. */
        if (strstr(message, "truncated") || strstr(message, "MPI_ERROR field") ||
            strstr(message, "during collective")) {
            ht_round_open(HT_REASON_SIGNAL, NULL);
            ht_sleep_ms(ANSWER_MS);
        }
        ht_log_flush();
    }
    HT_STORE(busy, false);
}

HT_EXPORT int fflush(FILE *stream)
{
    if (stream == stderr && ht_mpi_holds(__builtin_return_address(0))) {
        int saved = errno;
        notice_fatal_error();
        errno = saved;
    }
    return HT_LIBC(fflush)(stream);
}
