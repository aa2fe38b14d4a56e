#include "shim/signal/altstack.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/signal/dispositions.h"

#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The program's handlers run here too, and some print backtraces or run a garbage collector. Only the pages
 * that they touch cost memory. */
#define STACK_BYTES ((size_t)512 * 1024)
#define GUARD_BYTES ((size_t)64 * 1024)
#define NEAR ((uintptr_t)64 * 1024)
#define SIGNAL_FRAME_BYTES 1024 /* at least */

static char *spares[8]; /* of threads that have ended */
static __thread char *own;
static __thread uintptr_t stack_top;
static __thread size_t stack_size;

static char *obtain(void)
{
    for (size_t i = 0; i < sizeof spares / sizeof spares[0]; i++) {
        char *spare = HT_LOAD(spares[i]) ? HT_SWAP(spares[i], NULL) : NULL;
        if (spare)
            return spare;
    }
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    return memory + GUARD_BYTES;
}

static void offer(void)
{
    stack_t ours = {.ss_sp = own, .ss_size = STACK_BYTES};
    syscall(SYS_sigaltstack, &ours, NULL);
}

void ht_altstack_give(uintptr_t top, size_t size)
{
    stack_t present = {.ss_flags = SS_DISABLE};

    stack_top = top;
    stack_size = size;
    /* A new thread never has one; the main thread may, from an earlier constructor. */
    if (size == 0)
        syscall(SYS_sigaltstack, NULL, &present);
    if (!(present.ss_flags & SS_DISABLE))
        ht_dispositions_note_stack(present.ss_size);
    else if ((own = obtain()))
        offer();
}

void ht_altstack_take_back(void)
{
    stack_t none = {.ss_flags = SS_DISABLE}, present = {0};
    char *memory = own;

    if (!memory || syscall(SYS_sigaltstack, NULL, &present) != 0 ||
        (present.ss_sp == memory && syscall(SYS_sigaltstack, &none, NULL) != 0))
        return;
    own = NULL;
    for (size_t i = 0; i < sizeof spares / sizeof spares[0]; i++)
        if (HT_CAS(spares[i], NULL, memory))
            return;
    munmap(memory - GUARD_BYTES, GUARD_BYTES + STACK_BYTES);
}

HT_EXPORT int sigaltstack(const stack_t *stack, stack_t *former)
{
    bool disables = stack && stack->ss_flags & SS_DISABLE;
    int result = (int)syscall(SYS_sigaltstack, stack, former);

    if (result == 0 && own && former && former->ss_sp == own)
        *former = (stack_t){.ss_flags = SS_DISABLE};
    if (result == 0 && stack && !disables)
        ht_dispositions_note_stack(stack->ss_size);
    if (result == 0 && own && disables)
        offer();
    return result;
}

struct ht_overflow ht_overflow_at(uintptr_t address, uintptr_t sp)
{
    struct ht_overflow none = {0, false};
    uintptr_t top = stack_top;
    size_t size = stack_size;
    struct rlimit limit;
    char byte;

    if (!top || address >= top || address + NEAR < sp)
        return none;
    if (size == 0) {
        if (getrlimit(RLIMIT_STACK, &limit) != 0 || limit.rlim_cur >= top)
            return none;
        size = limit.rlim_cur;
        top = getauxval(AT_EXECFN); /* the limit counts the environment too, and this is just above it */
    }
    /* A thread's size includes its thread-local storage, so its real limit may be well above the computed
     * one. */
    uintptr_t bottom = top - size;
    if (sp >= bottom + (stack_size ? size / 2 : NEAR))
        return none;

    /* Code on a stack of its own making may be below the limit too, but it has room there. So may a huge
     * frame that reaches into another mapping, and its fault is at the limit. */
    bool at_limit = address + NEAR > bottom && bottom + NEAR > address && sp <= address;
    bool full =
        (at_limit || sp + NEAR > address || sp < bottom) && !ht_peek(sp - SIGNAL_FRAME_BYTES, &byte, 1);
    return (struct ht_overflow){full || (at_limit && sp < bottom) ? size : 0, full};
}
