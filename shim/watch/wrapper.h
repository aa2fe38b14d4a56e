/* The exported wrapper of a call that need not take the hot path.
 *
 * Whatever defines the name may only look like the API's library, and have other parameters or another
 * result. So an export takes every register that can hold an argument, and ends in a jump; the Makefile gives
 * each API's hooks.c the flags for that. It declares no parameter on the stack, since the compiler may write
 * to those, and with fewer arguments they would be the caller's own variables. */
#ifndef HT_WATCH_WRAPPER_H
#define HT_WATCH_WRAPPER_H

#include "shim/elf/bindings.h"
#include "shim/watch/enter.h"

#define HT_SIX(prefix) prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6
#define HT_EIGHT(prefix) HT_SIX(prefix), prefix##7, prefix##8
#if HT_ARCH_WORD_ARGUMENTS == 6
#define HT_REGISTERS HT_SIX
#else
#define HT_REGISTERS HT_EIGHT
#endif
#define HT_ANY_PARAMETERS HT_REGISTERS(uintptr_t word), HT_EIGHT(double number)
#define HT_ANY_ARGUMENTS HT_REGISTERS(word), HT_EIGHT(number)
#define HT_PASS_ON(function) ((uintptr_t(*)(HT_ANY_PARAMETERS))(function))(HT_ANY_ARGUMENTS)

#define HT_MOST_ARGUMENTS 11 /* a kernel's launch has as many */

/* A call of a recognized library. The upper half of a narrower argument or result may hold anything. */
struct ht_wrapped {
    void *function;
    const void *caller;
    struct ht_anchor anchor;
    uintptr_t word[1 + HT_MOST_ARGUMENTS]; /* 0, and then the arguments */
};

static inline void ht_take_stack_arguments(struct ht_wrapped *wrapped)
{
    __builtin_memcpy(&wrapped->word[1 + HT_ARCH_WORD_ARGUMENTS],
                     (const void *)ht_arch_caller_sp(&wrapped->anchor),
                     (HT_MOST_ARGUMENTS - HT_ARCH_WORD_ARGUMENTS) * sizeof(uintptr_t));
}

/* Defines the export `name`. It returns `missing` if no library has that, and for a recognized one `watched`,
 * an expression of the struct ht_wrapped `wrapped`. That part is a function of its own, because a variable
 * whose address is taken can keep a call from becoming a jump. */
#define HT_WRAPPER(name, version, recognize, missing, watched)                                        \
    static inline const struct ht_binding *binding_of_##name(const void *caller)                      \
    {                                                                                                 \
        static struct ht_real real;                                                                   \
        const struct ht_binding *binding = ht_binding_of(&real, caller);                              \
        return HT_LIKELY(binding) ? binding : ht_bind(&real, #name, version, recognize, caller);      \
    }                                                                                                 \
    static __attribute__((noinline)) uintptr_t wrap_##name(HT_REGISTERS(uintptr_t word))              \
    {                                                                                                 \
        struct ht_wrapped wrapped = {NULL,                                                            \
                                     __builtin_return_address(0),                                     \
                                     {(uintptr_t)__builtin_frame_address(0), 0},                      \
                                     {0, HT_REGISTERS(word)}};                                        \
        const struct ht_binding *binding = binding_of_##name(wrapped.caller);                         \
        if (!binding)                                                                                 \
            return (uintptr_t)(missing);                                                              \
        wrapped.function = binding->function;                                                         \
        HT_ARCH_SAVE_CALLER_SP(wrapped.anchor);                                                       \
        ht_take_stack_arguments(&wrapped);                                                            \
        return (uintptr_t)(watched);                                                                  \
    }                                                                                                 \
    HT_EXPORT uintptr_t name(HT_ANY_PARAMETERS);                                                      \
    uintptr_t name(HT_ANY_PARAMETERS)                                                                 \
    {                                                                                                 \
        const struct ht_binding *binding = binding_of_##name(__builtin_return_address(0));            \
        return HT_PASS_ON(binding && !binding->recognized ? binding->function : (void *)wrap_##name); \
    }

/* Does what HT_OPEN does in the wrapper itself. */
static inline struct ht_scope ht_open_wrapped(const struct ht_wrapped *wrapped, struct ht_call *call)
{
    struct ht_slot *slot = ht_self;

    call->caller = (uintptr_t)wrapped->caller;
    if (!ht_is_idle(slot) || slot->held)
        return ht_open(call, wrapped->anchor);
    ht_enter(slot, call, wrapped->anchor);
    return (struct ht_scope){slot, 0};
}

static inline uintptr_t ht_call_real(const struct ht_wrapped *wrapped)
{
    const uintptr_t *word = wrapped->word;
    return ((uintptr_t(*)(HT_EIGHT(uintptr_t word), uintptr_t, uintptr_t, uintptr_t))wrapped->function)(
        word[1], word[2], word[3], word[4], word[5], word[6], word[7], word[8], word[9], word[10], word[11]);
}

#endif
