#include "shim/stack/unwind.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/elf/real.h"
#include "shim/stack/image.h"
#include "shim/stack/libunwind.h"
#include "shim/state/table.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SCAN_BYTES ((uintptr_t)256 * 1024) /* the largest frame that a scan gets past */
#define MAX_CANDIDATES 8                   /* return addresses that it chooses among */
#define WRAPPER_BYTES 1024                 /* of a frame: more than any wrapper's, and less than a signal's */
#define WORD sizeof(uintptr_t)
#define BIT(number) (UINT64_C(1) << (number))

static uintptr_t libunwind_address;
static bool has_libunwind;
static __thread sigjmp_buf *rescue;

struct walk {
    struct ht_stack *stack;
    struct ht_registers registers; /* where libunwind starts next */
    uintptr_t pc, sp;              /* of the last frame */
    bool inferred;
    const struct ht_anchor *anchors;
    unsigned anchor_count; /* those not passed yet */
};

void ht_unwind_load(void)
{
    if (!libunwind_address)
        libunwind_address = ht_libunwind_load();
}

void ht_unwind_prepare(void)
{
    ht_modules_prefault();
    ht_image_prefault();
    has_libunwind = libunwind_address && ht_libunwind_prepare();
    ht_module_make_present((uintptr_t)ht_unwind_prepare);
    if (libunwind_address)
        ht_module_make_present(libunwind_address);
}

const char *ht_unwinder_name(void)
{
    return has_libunwind ? "libunwind" : "glibc";
}

void ht_unwind_rescue(void)
{
    if (rescue)
        siglongjmp(*rescue, 1);
}

void ht_unwind_self(uintptr_t from, struct ht_stack *stack)
{
    struct ht_stack frames;
    sigjmp_buf escape;
    sigset_t faults, mask;

    *stack = (struct ht_stack){0};
    sigemptyset(&faults);
    sigaddset(&faults, SIGSEGV);
    sigaddset(&faults, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &faults, &mask);
    if (sigsetjmp(escape, 0) == 0) {
        rescue = &escape;
        ht_stack_here(&frames);
        for (unsigned i = 0; i < frames.count; i++)
            if (stack->count || !from || frames.address[i] == from)
                ht_stack_push(stack, frames.address[i], stack->count ? 0 : HT_FRAME_EXACT);
        stack->cut = frames.cut;
    }
    rescue = NULL;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

void ht_unwind_own(const ucontext_t *context, struct ht_stack *stack)
{
    struct ht_registers registers;

    *stack = (struct ht_stack){0};
    ht_arch_registers(&registers, context);
    if (!libunwind_address)
        ht_unwind_self(registers.value[HT_REG_PC], stack);
}

static bool is_return_address(uintptr_t address, uintptr_t *target)
{
    unsigned char before[8];
    return ht_image_is_code(address) && ht_image_read(address - sizeof before, before, sizeof before) &&
           ht_arch_follows_call(before, address, target);
}

/* Records a caller's frame, and makes it the place where libunwind starts next. */
static void resume_at(struct walk *walk, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    ht_stack_push(walk->stack, pc, walk->inferred ? HT_FRAME_INFERRED : 0);
    walk->pc = pc;
    walk->sp = sp;
    walk->registers.value[HT_REG_PC] = pc - 1; /* inside the call, which may be its function's last act */
    walk->registers.value[HT_REG_SP] = sp;
    walk->registers.value[HT_REG_FP] = fp;
    walk->registers.known = BIT(HT_REG_PC) | BIT(HT_REG_SP) | BIT(HT_REG_FP);
}

static const struct ht_anchor *next_anchor(const struct walk *walk)
{
    return walk->anchor_count ? &walk->anchors[walk->anchor_count - 1] : NULL;
}

/* Follows unwind tables. Returns true if that reached the outermost frame. */
static bool follow_tables(struct walk *walk)
{
    uintptr_t pc, sp, target;

    if ((walk->inferred && !HT_ARCH_CALL_PUSHES) || !ht_libunwind_start(&walk->registers))
        return false;
    while (!walk->stack->cut) {
        enum ht_step step = ht_libunwind_step(&pc, &sp);
        if (step != HT_STEP_DONE)
            return step == HT_STEP_OUTERMOST && !(walk->inferred && next_anchor(walk));
        if ((pc == walk->pc && sp == walk->sp) || (walk->inferred && !is_return_address(pc, &target)))
            return false;
        for (const struct ht_anchor *anchor; (anchor = next_anchor(walk)) && sp > anchor->frame + WORD;) {
            if (walk->inferred)
                return false; /* from here on the wrapper knows better */
            if (sp < ht_arch_caller_sp(anchor) || walk->sp > anchor->frame)
                break; /* not across it yet, or on another stack */
            walk->anchor_count--;
        }
        ht_stack_push(walk->stack, pc, walk->inferred ? HT_FRAME_INFERRED : 0);
        walk->pc = pc;
        walk->sp = sp;
    }
    return true;
}

enum fit { FIT_NONE, FIT_POOR, FIT_POSSIBLE, FIT_EXACT };

/* Judges whether a call of `target` (0 if indirect) from `address` led to `function`. Most stale return
 * addresses follow a call of something else; but so does a live one, if that something ended in a tail call.
 */
static enum fit fit_of(uintptr_t address, uintptr_t target, uintptr_t function)
{
    struct ht_unwind_table table;
    unsigned char code[16];
    uintptr_t entry;

    if (target == 0 || target == function)
        return target ? FIT_EXACT : FIT_POSSIBLE;
    if (!ht_image_read(target, code, sizeof code) || !(entry = ht_arch_stub_entry(code, target)))
        return FIT_POOR;
    if (ht_image_read(entry, &target, WORD) && target == function)
        return FIT_EXACT;
    return ht_image_unwind_table(address, &table) && (function < table.start || function >= table.end)
               ? FIT_POSSIBLE
               : FIT_POOR;
}

/* Looks up the stack for the next return address, no further than the next wrapper. */
static bool scan(struct walk *walk)
{
    const struct ht_anchor *anchor = next_anchor(walk);
    uintptr_t function = ht_image_function(walk->pc - 1), end = walk->sp + SCAN_BYTES;
    uintptr_t word, target, best = 0, best_at = 0, fp = 0;
    enum fit best_fit = FIT_NONE;
    int candidates = 0;

    if (anchor && anchor->frame < end)
        end = anchor->frame;
    for (uintptr_t at = walk->sp & ~(WORD - 1);
         at < end && best_fit != FIT_EXACT && candidates < MAX_CANDIDATES && ht_image_read(at, &word, WORD);
         at += WORD) {
        word = ht_arch_code_address(word);
        if (!is_return_address(word, &target))
            continue;
        enum fit fit = fit_of(word, target, function);
        if (fit > best_fit) {
            best = word;
            best_at = at;
            best_fit = fit;
        }
        candidates++;
    }
    if (!best)
        return false;
    walk->inferred = true;
    if (best_fit != FIT_EXACT && !walk->stack->first_guess)
        walk->stack->first_guess = walk->stack->count;
    ht_image_read(best_at - WORD, &fp, WORD);
    resume_at(walk, best, best_at + WORD, fp);
    return true;
}

/* Continues at the caller of the next wrapper, from the frame record that the wrapper pushed. */
static bool jump_to_anchor(struct walk *walk)
{
    const struct ht_anchor *anchor = next_anchor(walk);
    uintptr_t record[2];

    if (!anchor || !ht_image_read(anchor->frame, record, sizeof record))
        return false;
    walk->anchor_count--;
    walk->inferred = false;
    resume_at(walk, ht_arch_code_address(record[1]), ht_arch_caller_sp(anchor), record[0]);
    return true;
}

/* A scan of the wrapper's own frame could find nothing but stale return addresses. */
static bool is_in_wrapper(const struct walk *walk)
{
    const struct ht_anchor *anchor = next_anchor(walk);
    return anchor && !walk->inferred && ht_is_own_code((const void *)walk->pc) &&
           anchor->frame - walk->sp < WRAPPER_BYTES;
}

void ht_unwind(const struct ht_registers *registers, const struct ht_anchor *anchors, unsigned anchor_count,
               struct ht_stack *stack)
{
    struct walk walk = {.stack = stack, .anchors = anchors, .anchor_count = anchor_count};

    *stack = (struct ht_stack){0};
    ht_image_refresh();
    if (registers) {
        walk.registers = *registers;
        walk.pc = registers->value[HT_REG_PC];
        walk.sp = registers->value[HT_REG_SP];
        ht_stack_push(stack, walk.pc, HT_FRAME_EXACT);
    } else if (!jump_to_anchor(&walk)) {
        return;
    }
    while (!stack->cut && !follow_tables(&walk))
        if ((is_in_wrapper(&walk) || !scan(&walk)) && !jump_to_anchor(&walk))
            return;
}
