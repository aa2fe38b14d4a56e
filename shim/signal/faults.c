#include "shim/signal/faults.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/libc.h"
#include "shim/elf/real.h"
#include "shim/signal/altstack.h"
#include "shim/signal/dispositions.h"
#include "shim/signal/handled.h"
#include "shim/stack/unwind.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/end.h"

#include <errno.h>
#include <unistd.h>

#define UNFINISHED_MS 5000
#define ABORT_BYTES 1024 /* more than the size of libc's abort */

/* For a function whose last call must be a jump, however the rest is compiled. */
#ifdef __clang__
#define JUMPS
#define JUMP __attribute__((musttail)) return
#else
#define JUMPS __attribute__((optimize("O2")))
#define JUMP
#endif

static __thread int own_tid;
static bool logged_fatal;
static int64_t logged_unfinished; /* when that fault began, or 0; there is at most one of each kind */
static uintptr_t abort_address;
static bool installed;

void ht_faults_forget(void)
{
    ht_handled_forget();
    own_tid = 0;
    logged_fatal = false;
    logged_unfinished = 0;
}

static bool may_log(void)
{
    return installed && getpid() == ht_identity.pid; /* a vfork child's memory is its parent's */
}

static bool claim_log(const struct ht_fault *fault)
{
    return !HT_SWAP(logged_fatal, true) && fault->began_us != HT_LOAD(logged_unfinished);
}

/* Logs the fault that ends the process or, if a handler has led to that, the fault that it was handling. */
static __attribute__((noinline)) void log_end(const struct ht_fault *fault, int end_signal)
{
    if (!may_log())
        return;
    if (!ht_process_claim_end()) {
        ht_process_await_end();
        return;
    }
    const struct ht_fault *first = ht_handled_enclosing(fault->context);
    if (claim_log(first ? first : fault))
        ht_fault_log_fatal(first ? first : fault, end_signal);
    else
        ht_process_end(0, end_signal);
}

static bool is_inside_abort(uintptr_t sp)
{
    uintptr_t words[96];

    for (size_t count = HT_COUNT(words); count >= 12; count /= 2) {
        if (!ht_peek(sp, words, count * sizeof words[0]))
            continue;
        for (size_t i = 0; i < count; i++)
            if (ht_arch_code_address(words[i]) - abort_address - 1 < ABORT_BYTES)
                return true;
        break;
    }
    return false;
}

static void on_return_to_abort(int signal __attribute__((unused)), siginfo_t *info __attribute__((unused)),
                               void *context)
{
    int saved = errno;
    const struct ht_fault *handled = ht_handled_at(context);

    if (handled) {
        struct ht_fault fault = *handled;
        fault.context = context;
        log_end(&fault, SIGABRT);
    }
    errno = saved;
}

/* If the handler returns, abort resets SIGABRT behind the shim's back and raises it again. A signal that
 * waits for the handler's end gives a last look. SIGURG does no harm if that never comes, since its default
 * is to be ignored. */
static void await_return_to_abort(ucontext_t *context)
{
    struct sigaction once = {.sa_sigaction = on_return_to_abort,
                             .sa_flags = (int)SA_RESETHAND | SA_SIGINFO | SA_RESTART};
    struct sigaction present;
    sigset_t urgent;

    if (!may_log() || ht_real_sigaction(SIGURG, NULL, &present) != 0 ||
        (present.sa_handler != SIG_DFL && present.sa_sigaction != on_return_to_abort))
        return;
    sigemptyset(&urgent);
    sigaddset(&urgent, SIGURG);
    pthread_sigmask(SIG_BLOCK, &urgent, NULL);
    sigdelset(&context->uc_sigmask, SIGURG);
    sigfillset(&once.sa_mask);
    ht_real_sigaction(SIGURG, &once, NULL);
    raise(SIGURG);
}

static struct ht_fault describe(int signal, const siginfo_t *info, const ucontext_t *context)
{
    const struct ht_fault *earlier = ht_handled_at(context);
    uintptr_t base = (uintptr_t)context->uc_stack.ss_sp, size = context->uc_stack.ss_size;
    struct ht_registers registers;

    ht_arch_registers(&registers, context);
    own_tid = own_tid ? own_tid : ht_gettid();
    struct ht_fault fault = {.signal = signal,
                             .code = info->si_code,
                             .sender = info->si_code <= 0 ? info->si_pid : 0,
                             .tid = own_tid,
                             .address = info->si_code > 0 ? (uintptr_t)info->si_addr : 0,
                             .pc = registers.value[HT_REG_PC],
                             .sp = registers.value[HT_REG_SP],
                             .began_us = ht_now_us()};
    /* A handler that raised a signal and returned gets us here, at the same place but with no address. The
     * next handler may do the same, as Open MPI's does after UCX's. */
    if (earlier && fault.sender == ht_identity.pid && earlier->sender != ht_identity.pid)
        fault = *earlier;
    fault.context = context;
    fault.alternate_stack = (uintptr_t)context - base < size && fault.sp - base >= size ? base : 0;
    return fault;
}

/* Returns the program's handler, if that is to run. */
static __attribute__((noinline)) ht_handler *look_first(int signal, siginfo_t *info, void *context)
{
    struct sigaction action = ht_disposition_of(signal);

    if (!info || !context) { /* called by a handler that chains with one argument */
        if (ht_is_handler(&action))
            return ht_disposition_deliver(&action, signal);
        ht_die_by(signal);
        return NULL;
    }
    ht_unwind_rescue();
    if (signal == SIGBUS && info->si_code > 0 && ht_table_repair((uintptr_t)info->si_addr))
        return NULL;

    struct ht_fault fault = describe(signal, info, context);
    struct ht_overflow overflow = {0};
    if (signal == SIGSEGV && info->si_code > 0) {
        overflow = ht_overflow_at(fault.address, fault.sp);
        fault.overflowed = overflow.size;
    }
    /* Without the shim's alternate stack, the kernel could not have run an ordinary handler on a full stack.
     */
    if (!ht_is_handler(&action) || (overflow.full && !(action.sa_flags & SA_ONSTACK))) {
        log_end(&fault, signal);
        ht_die_on_return(signal, info, context);
        return NULL;
    }
    fault.handler = (uintptr_t)action.sa_sigaction;
    fault.blocks_signal = !(action.sa_flags & SA_NODEFER);
    ht_handled_add(&fault);
    if (signal == SIGABRT && info->si_code == SI_TKILL && is_inside_abort(fault.sp))
        await_return_to_abort(context);
    return ht_disposition_deliver(&action, signal);
}

/* Leaves no frame under the program's handler, which may print a backtrace less a fixed number of frames. */
static JUMPS void on_fault(int signal, siginfo_t *info, void *context)
{
    int saved = errno;
    ht_handler *handler = look_first(signal, info, context);

    errno = saved;
    if (handler)
        JUMP handler(signal, info, context);
}

void ht_faults_install(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

    abort_address = (uintptr_t)ht_real_of_libc("abort");
    for (size_t i = 0; i < HT_COUNT(signals); i++)
        ht_disposition_front(signals[i], on_fault);
    installed = true;
}

void ht_faults_guard_table(void)
{
    if (!installed)
        ht_disposition_front(SIGBUS, on_fault);
}

void ht_faults_check_exit(void)
{
    const struct ht_fault *fault = may_log() ? ht_handled_enclosing(NULL) : NULL;

    if (fault && claim_log(fault))
        ht_fault_log_fatal(fault, 0);
}

void ht_faults_watch(void)
{
    int64_t limit = ht_shortest_timeout(&ht_settings);
    struct ht_registers registers;
    struct ht_fault fault;

    if (installed && !logged_unfinished && !HT_LOAD(logged_fatal) &&
        ht_handled_is_unfinished(limit && limit < UNFINISHED_MS ? limit : UNFINISHED_MS, &fault,
                                 &registers)) {
        HT_STORE(logged_unfinished, fault.began_us);
        ht_fault_log_unfinished(&fault, &registers);
    }
}
