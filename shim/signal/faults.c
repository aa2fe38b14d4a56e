#include "shim/signal/faults.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/signal/altstack.h"
#include "shim/signal/dispositions.h"
#include "shim/signal/fault_log.h"
#include "shim/stack/unwind.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/end.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define SEAL UINT64_C(0x6c6f6f6b66697273)
#define HANDLER_DEPTH                                                                    \
    ((uintptr_t)256 * 1024) /* how much of an ordinary stack a handler is assumed to use \
                             */
#define UNFINISHED_MS 5000
#define ABORT_BYTES 1024 /* more than the size of libc's abort */

/* The first look at a fault. It lives in our handler's frame while the program's handler runs, which may end
 * the process, raise another signal, return, or leave by longjmp without our knowing. */
struct look {
    uint64_t seal; /* SEAL ^ its own address */
    int signal, code, sender, tid;
    uintptr_t address, pc;
    uintptr_t floor; /* of the stack that the handler runs on */
    int64_t began_us;
    size_t overflowed;
    const ucontext_t *context;
};

static __thread struct look *pending;
static __thread uintptr_t pending_floor;
static __thread struct look returned; /* the last fault whose handler returned */
static __thread int own_tid;

static struct look *latest; /* any thread's `pending`, for the watchdog */
static uint32_t logged;     /* only the first fault is */
static uintptr_t abort_address;
static bool installed;

void ht_faults_forget(void)
{
    own_tid = 0;
    latest = NULL;
    logged = 0;
}

static bool is_sealed(const struct look *look, uintptr_t address)
{
    return look->seal == (SEAL ^ address);
}

/* Returns the look whose handler the code at `sp` is running under, or NULL. */
static struct look *enclosing(uintptr_t sp)
{
    struct look *look = pending;
    return look && sp < (uintptr_t)look && sp > pending_floor && is_sealed(look, (uintptr_t)look) ? look
                                                                                                  : NULL;
}

static void describe(struct ht_fault *fault, const struct look *look)
{
    *fault = (struct ht_fault){.signal = look->signal,
                               .code = look->code,
                               .sender = look->sender,
                               .address = look->address,
                               .began_us = look->began_us,
                               .overflowed = look->overflowed};
}

static void log_fatal(const struct look *look, int end_signal)
{
    static struct ht_fault fault;

    if (!installed || getpid() != ht_identity.pid) /* a vfork child's memory is its parent's */
        return;
    bool first_end = !end_signal || ht_process_claim_end();
    if (first_end && HT_CAS(logged, 0, 1)) {
        describe(&fault, look);
        ht_fault_log_fatal(&fault, look->context, end_signal);
    } else if (!first_end) {
        ht_process_await_end();
    } else if (end_signal) {
        ht_process_end(0, end_signal);
    }
}

/* After a handler returns, abort resets SIGABRT behind the shim's back and raises it again. */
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

static void let_program_handle(struct look *look, struct look *outer, const struct sigaction *action,
                               siginfo_t *info, void *context)
{
    const stack_t *alternate = &look->context->uc_stack;
    uintptr_t here = (uintptr_t)look, base = (uintptr_t)alternate->ss_sp;

    if (!outer) {
        look->seal = SEAL ^ here;
        look->floor = pending_floor = here - base < alternate->ss_size ? base : here - HANDLER_DEPTH;
        pending = look;
        HT_STORE(latest, look);
    }
    ht_disposition_call(action, look->signal, info, context);
    if (!outer) {
        HT_CAS(latest, look, NULL);
        pending = NULL;
        look->seal = 0;
        returned = *look;
    }
}

static void resume_look(struct look *look)
{
    const ucontext_t *context = look->context;

    *look = returned;
    look->context = context;
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    int saved = errno;
    struct sigaction action = ht_disposition_of(signal);
    struct ht_registers registers;

    if (!info || !context) { /* called by a handler that chains with one argument */
        if (ht_is_handler(&action))
            ht_disposition_call(&action, signal, info, context);
        else
            ht_die_by(signal);
        return;
    }
    ht_unwind_rescue();
    if (signal == SIGBUS && info->si_code > 0 && ht_table_repair((uintptr_t)info->si_addr)) {
        errno = saved;
        return;
    }

    ht_arch_registers(&registers, context);
    own_tid = own_tid ? own_tid : ht_gettid();
    uintptr_t sp = registers.value[HT_REG_SP];
    struct look *outer = enclosing(sp);
    struct look look = {.signal = signal,
                        .code = info->si_code,
                        .tid = own_tid,
                        .pc = registers.value[HT_REG_PC],
                        .began_us = ht_now_us(),
                        .context = context};
    if (look.code <= 0)
        look.sender = info->si_pid;
    else
        look.address = (uintptr_t)info->si_addr;
    struct ht_overflow overflow = {0};
    if (signal == SIGSEGV && look.code > 0)
        overflow = ht_overflow_at(look.address, sp);
    look.overflowed = overflow.size;
    /* A handler that raised the signal again and returned gets us here, at the same place but with no
     * address. The next handler may do the same, as Open MPI's does after UCX's. */
    if (returned.signal == signal && returned.pc == look.pc && look.code <= 0 && returned.code > 0)
        resume_look(&look);

    /* Without the shim's alternate stack, the kernel could not have run an ordinary handler on a full stack.
     */
    if (ht_is_handler(&action) && (!overflow.full || action.sa_flags & SA_ONSTACK)) {
        errno = saved;
        let_program_handle(&look, outer, &action, info, context);
        saved = errno;
        if (signal == SIGABRT && look.code == SI_TKILL && is_inside_abort(sp))
            log_fatal(outer ? outer : &look, signal);
        errno = saved;
        return;
    }
    /* A handler may also raise another signal, or give up and let the fault happen again. */
    if (returned.signal && returned.pc == look.pc && (look.code <= 0 || returned.address == look.address))
        resume_look(&look);
    log_fatal(outer ? outer : &look, signal);
    ht_die_on_return(signal, info, context);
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
    const struct look *look = enclosing((uintptr_t)__builtin_frame_address(0));
    if (look)
        log_fatal(look, 0);
}

void ht_faults_watch(void)
{
    static struct ht_fault fault;
    struct look *address = HT_LOAD(latest), look = {0};
    int64_t limit = ht_shortest_timeout(&ht_settings);
    ucontext_t context;

    if (!address || !installed || HT_LOAD(logged))
        return;
    bool sealed = ht_peek((uintptr_t)address, &look, sizeof look) && is_sealed(&look, (uintptr_t)address);
    if (sealed &&
        ht_now_us() - look.began_us < (limit && limit < UNFINISHED_MS ? limit : UNFINISHED_MS) * 1000)
        return;
    HT_CAS(latest, address, NULL);

    uintptr_t sp = sealed ? ht_capture_sp(look.tid) : 0;
    if (sp <= look.floor || sp >= (uintptr_t)address ||
        !ht_peek((uintptr_t)look.context, &context,
                 offsetof(ucontext_t, uc_mcontext) + HT_ARCH_CONTEXT_BYTES) ||
        !HT_CAS(logged, 0, 1))
        return;
    describe(&fault, &look);
    fault.unfinished = true;
    fault.where.tid = look.tid;
    ht_arch_registers(&fault.where.registers, &context);
    ht_fault_log(&fault);
}
