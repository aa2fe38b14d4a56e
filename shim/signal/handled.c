#include "shim/signal/handled.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/stack/image.h"
#include "shim/stack/unwind.h"
#include "shim/watch/sampler.h"

/* Outermost first. Each happened where the handler of the one before may have been running. */
struct faults {
    unsigned count;
    struct ht_fault nested[4];
};

static __thread struct faults own;
static struct faults *latest; /* any thread's, which may have ended since */

void ht_handled_forget(void)
{
    own.count = 0;
    latest = NULL;
}

/* Reads the kernel's signal frame. Returns false if something has been written over it. */
static bool read_frame(const struct ht_fault *fault, struct ht_registers *registers)
{
    ucontext_t context;

    if (!ht_peek((uintptr_t)fault->context, &context,
                 offsetof(ucontext_t, uc_mcontext) + HT_ARCH_CONTEXT_BYTES))
        return false;
    ht_arch_registers(registers, &context);
    return registers->value[HT_REG_PC] == fault->pc && registers->value[HT_REG_SP] == fault->sp;
}

/* Drops the faults whose handlers code at `sp` cannot be running under. That is cheap, and is all that a
 * runtime which takes thousands pays; but a deeper frame with a buffer that it has not written passes. */
static void drop_finished(struct faults *faults, uintptr_t sp)
{
    struct ht_registers registers;

    for (; faults->count; faults->count--) {
        const struct ht_fault *fault = &faults->nested[faults->count - 1];
        if (sp > fault->alternate_stack && sp < (uintptr_t)fault->context && read_frame(fault, &registers))
            return;
    }
}

void ht_handled_add(const struct ht_fault *fault)
{
    drop_finished(&own, fault->sp);
    own.count -= own.count == HT_COUNT(own.nested);
    own.nested[own.count++] = *fault;
    HT_STORE(latest, &own);
}

const struct ht_fault *ht_handled_at(const ucontext_t *context)
{
    struct ht_registers registers;

    ht_arch_registers(&registers, context);
    for (const struct ht_fault *fault = own.nested; fault < own.nested + own.count; fault++)
        if (fault->pc == registers.value[HT_REG_PC] && fault->sp == registers.value[HT_REG_SP])
            return fault;
    return NULL;
}

/* Returns 1 + the index, from `first` on, of the frame that a fault interrupted; or 0. A scan does not get
 * past a signal's frame, so with `scanned` the handler's own frame will do. */
static unsigned find_frame(const struct ht_fault *fault, const struct ht_stack *stack, unsigned first,
                           bool scanned)
{
    unsigned handler = 0;

    for (unsigned i = first; i < stack->count; i++) {
        if (stack->flags[i] & HT_FRAME_INFERRED && stack->first_guess && i >= stack->first_guess)
            continue;
        if (i > 0 && stack->address[i] == fault->pc)
            return i + 1;
        if (scanned && !handler && ht_image_function(stack->address[i] - (i > 0)) == fault->handler)
            handler = i + 1;
    }
    return handler;
}

/* Only a handler runs on an alternate stack, so there drop_finished is proof enough. */
static const struct ht_fault *outermost(const struct faults *faults, const struct ht_stack *stack,
                                        bool scanned)
{
    const struct ht_fault *found = NULL;

    for (unsigned i = faults->count, first = 0; i-- > 0;) {
        unsigned after = find_frame(&faults->nested[i], stack, first, scanned);
        if (after || (faults->nested[i].alternate_stack && (found || i + 1 == faults->count)))
            found = &faults->nested[i];
        first = after ? after : first;
    }
    return found;
}

const struct ht_fault *ht_handled_enclosing(const ucontext_t *context)
{
    struct ht_registers registers = {.value[HT_REG_SP] = (uintptr_t)__builtin_frame_address(0)};
    struct ht_stack stack;

    if (context)
        ht_arch_registers(&registers, context);
    drop_finished(&own, registers.value[HT_REG_SP]);
    if (!own.count || (own.count == 1 && own.nested[0].alternate_stack))
        return own.count ? own.nested : NULL;
    ht_unwind_self(registers.value[HT_REG_PC], &stack);
    return outermost(&own, &stack, false);
}

/* A runtime's threads must not be signalled for each fault that they have survived. One that runs and has the
 * signal unblocked has left a handler that blocks it. */
static enum ht_force force_for(const struct ht_fault *fault)
{
    if (fault->blocks_signal && ht_thread_accepts(fault->tid, fault->signal))
        return HT_FORCE_NONE;
    return ht_thread_keeps_running(fault->tid) ? HT_FORCE_SIGNAL : HT_FORCE_NONE;
}

bool ht_handled_is_unfinished(int64_t age_ms, struct ht_fault *fault, struct ht_registers *registers)
{
    struct faults *address = HT_LOAD(latest), faults;
    struct ht_capture capture;

    if (!address)
        return false;
    bool sound =
        ht_peek((uintptr_t)address, &faults, sizeof faults) && faults.count - 1 < HT_COUNT(faults.nested);
    if (sound && ht_now_us() - faults.nested[faults.count - 1].began_us < age_ms * 1000)
        return false;
    if (!HT_CAS(latest, address, NULL) || !sound || !read_frame(faults.nested, registers))
        return false;

    const struct ht_watch *watch = ht_watch_of(faults.nested->tid);
    ht_image_open(false);
    ht_capture(faults.nested->tid, watch ? watch->slot : NULL, force_for(&faults.nested[faults.count - 1]),
               &capture);
    drop_finished(&faults, capture.sp);
    const struct ht_fault *found = outermost(&faults, &capture.stack, true);
    ht_image_close();
    if (found)
        *fault = *found;
    return found && read_frame(found, registers);
}
