#include "shim/stack/capture.h"

#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/stack/image.h"
#include "shim/stack/interrupt.h"
#include "shim/stack/python.h"
#include "shim/stack/unwind.h"
#include "shim/state/process.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define ANSWER_MS 250  /* for a signalled thread to get a core */
#define PARKED_MS 1000 /* after which it goes on, whatever became of the watchdog */
#define HELD_MS 20000

static struct {
    uint32_t wanted; /* the thread asked; it swaps in 0 to claim `answer` */
    uint32_t answers, releases;
    uint32_t expected; /* claims so far; `answer` is being written while `answers` is less */
    bool hold;
    struct ht_interruption answer;
} request;

void ht_capture_prefault(void)
{
    ht_prefault(&request, sizeof request);
}

void ht_interruption_take(struct ht_interruption *interruption, const ucontext_t *context)
{
    interruption->tid = ht_gettid();
    ht_arch_registers(&interruption->registers, context);
    ht_unwind_own(context, &interruption->stack);
}

static void unwind_with_slot(const struct ht_registers *registers, const struct ht_slot *slot,
                             struct ht_stack *stack)
{
    struct ht_anchor anchors[1 + HT_MAX_NESTED];
    unsigned count = 0;

    if (slot && (anchors[0] = slot->anchor).frame > 1) {
        unsigned depth = slot->depth;
        for (count = 1; count <= depth && count <= HT_MAX_NESTED; count++)
            anchors[count] = slot->nested_anchor[count - 1];
    }
    ht_unwind(registers, anchors, count, stack);
}

void ht_interruption_unwind(const struct ht_interruption *interruption, const struct ht_slot *slot,
                            struct ht_stack *stack)
{
    if (interruption->stack.count > 1)
        *stack = interruption->stack;
    else
        unwind_with_slot(&interruption->registers, slot, stack);
    ht_python_capture(interruption->tid);
}

static void on_signal(int signal, siginfo_t *info, void *context)
{
    int saved = errno;
    uint32_t release = HT_LOAD(request.releases) + 1;

    if (info->si_code != SI_QUEUE || info->si_value.sival_ptr != &request) {
        ht_die_on_return(signal, info, context); /* the default that the program expects */
    } else if (HT_CAS(request.wanted, (uint32_t)ht_gettid(), 0)) {
        bool hold = request.hold;
        ht_interruption_take(&request.answer, context);
        ht_futex_ring(&request.answers);
        if (hold)
            ht_sleep_ms(HELD_MS);
        else
            ht_await(&request.releases, release, PARKED_MS);
    }
    errno = saved;
}

static bool send_signal(int tid, int signal)
{
    siginfo_t info = {.si_signo = signal, .si_code = SI_QUEUE};

    info.si_pid = ht_identity.pid;
    info.si_value.sival_ptr = &request;
    return syscall(SYS_rt_tgsigqueueinfo, ht_identity.pid, tid, signal, &info) == 0;
}

/* Brings a thread into the handler. If this returns true, request.answer is its, and release() must follow.
 */
static bool interrupt(int tid, bool hold)
{
    int signal = ht_interrupt_borrow(on_signal);

    /* A thread that blocks the signal might collect it with sigwait. */
    if (!signal || HT_LOAD(request.answers) != request.expected || !ht_thread_accepts(tid, signal))
        return false;
    request.hold = hold;
    HT_STORE(request.wanted, (uint32_t)tid);
    if (send_signal(tid, signal))
        ht_await(&request.answers, request.expected + 1, ANSWER_MS);
    if (HT_CAS(request.wanted, (uint32_t)tid, 0))
        return false;
    if (ht_await(&request.answers, ++request.expected, ANSWER_MS))
        return true;
    ht_futex_ring(&request.releases);
    return false;
}

static void release(void)
{
    ht_futex_ring(&request.releases);
}

/* Reads where a thread sleeps: "NUMBER [ARGUMENTS...] SP PC". Returns false if it runs. */
static bool read_sleeper(int tid, struct ht_registers *registers, struct ht_capture *capture)
{
    char path[64], line[256], *at;
    uintptr_t field[8];
    size_t count = 0;

    ht_read_file(HT_FORMAT(path, "/proc/self/task/%d/syscall", tid), line, sizeof line);
    long number = strtol(line, &at, 10);
    while (at != line && *at == ' ' && count < HT_COUNT(field))
        field[count++] = strtoul(at, &at, 16);
    if (count < 2 || field[count - 2] == 0)
        return false;
    registers->value[HT_REG_SP] = capture->sp = field[count - 2];
    registers->value[HT_REG_PC] = field[count - 1];
    registers->known = UINT64_C(1) << HT_REG_SP | UINT64_C(1) << HT_REG_PC;
    capture->syscall = number;
    memcpy(capture->arguments, field, sizeof capture->arguments);
    return true;
}

/* A thread that naps between bursts of work is soon asleep again, and must not be signalled. */
static bool catch_asleep(int tid, struct ht_registers *registers, struct ht_capture *capture, int tries)
{
    for (; !read_sleeper(tid, registers, capture); ht_sleep_ms(1))
        if (--tries == 0)
            return false;
    return true;
}

static bool capture_asleep(int tid, const struct ht_slot *slot, int tries, struct ht_capture *capture)
{
    struct ht_registers registers, after;

    for (int attempt = 0; attempt < 4; attempt++) {
        if (!catch_asleep(tid, &registers, capture, tries))
            break;
        unwind_with_slot(&registers, slot, &capture->stack);
        ht_python_capture(tid);
        capture->how = "proc";
        if (read_sleeper(tid, &after, capture) && after.value[HT_REG_SP] == registers.value[HT_REG_SP] &&
            after.value[HT_REG_PC] == registers.value[HT_REG_PC])
            return true;
    }
    /* It moved while its stack was read, so any frame but the first may be of another moment. */
    for (unsigned i = 1; i < capture->stack.count; i++)
        capture->stack.flags[i] = HT_FRAME_INFERRED;
    capture->stack.first_guess = 1;
    return capture->how;
}

static bool is_inferred(const struct ht_stack *stack)
{
    return memchr(stack->flags, HT_FRAME_INFERRED, stack->count);
}

void ht_capture(int tid, const struct ht_slot *slot, enum ht_force force, struct ht_capture *capture)
{
    *capture = (struct ht_capture){.syscall = -1};
    bool asleep = capture_asleep(tid, slot, force == HT_FORCE_NONE ? 20 : 1, capture);
    if (asleep && (force != HT_FORCE_HOLD || !is_inferred(&capture->stack)))
        return;
    if (force != HT_FORCE_NONE && strchr(force == HT_FORCE_HOLD ? "RS" : "R", ht_thread_state(tid)) &&
        interrupt(tid, force == HT_FORCE_HOLD)) {
        ht_interruption_unwind(&request.answer, slot, &capture->stack);
        capture->sp = request.answer.registers.value[HT_REG_SP];
        capture->how = "signal";
        release();
    } else if (!asleep) {
        unwind_with_slot(NULL, slot, &capture->stack);
        ht_python_capture(tid);
        capture->how = capture->stack.count ? "frame" : NULL;
    }
}

uintptr_t ht_capture_sleeping_sp(int tid)
{
    struct ht_registers registers;
    struct ht_capture capture;
    return read_sleeper(tid, &registers, &capture) ? capture.sp : 0;
}

bool ht_thread_keeps_running(int tid)
{
    uint64_t sleeps = ht_thread_sleeps(tid);

    for (int tries = 0; tries < 10; tries++, ht_sleep_ms(2))
        if (ht_capture_sleeping_sp(tid))
            return false;
    return sleeps != UINT64_MAX && ht_thread_sleeps(tid) == sleeps;
}

uintptr_t ht_capture_sp(int tid)
{
    if (!ht_thread_keeps_running(tid) || !interrupt(tid, false))
        return ht_capture_sleeping_sp(tid);
    uintptr_t sp = request.answer.registers.value[HT_REG_SP];
    release();
    return sp;
}

bool ht_capture_shows_no_wrapper(int tid)
{
    struct ht_capture capture;
    struct ht_module shim;

    ht_image_open(false);
    ht_capture(tid, NULL, ht_thread_keeps_running(tid) ? HT_FORCE_SIGNAL : HT_FORCE_NONE, &capture);
    ht_image_close();
    if (capture.stack.count < 3 || capture.stack.cut || is_inferred(&capture.stack) ||
        !ht_module_find((uintptr_t)interrupt, &shim))
        return false;
    for (unsigned i = 0; i < capture.stack.count; i++)
        if (capture.stack.address[i] >= shim.start && capture.stack.address[i] < shim.end)
            return false;
    return true;
}
