/* The exported wrapper of a call that need not take the hot path.
 *
 * Whatever defines the name may only look like the API's library, and have other parameters or another
 * result. So a wrapper takes every register that can hold an argument, and for such a library ends in a jump.
 */
#ifndef HT_WATCH_WRAPPER_H
#define HT_WATCH_WRAPPER_H

#include "shim/elf/bindings.h"
#include "shim/watch/enter.h"

#define HT_EIGHT(prefix) \
    prefix##1, prefix##2, prefix##3, prefix##4, prefix##5, prefix##6, prefix##7, prefix##8
#define HT_ANY_PARAMETERS HT_EIGHT(uintptr_t word), HT_EIGHT(double number)
#define HT_PASS_ON(function) ((uintptr_t(*)(HT_ANY_PARAMETERS))(function))(HT_EIGHT(word), HT_EIGHT(number))

/* A call of a recognized library. The upper half of a narrower argument or result may hold anything. */
struct ht_wrapped {
    void *function;
    const void *caller;
    struct ht_anchor anchor;
    uintptr_t word[9]; /* 0, and then the arguments */
};

/* Defines the export `name`. It returns `missing` if no library has that, and for a recognized one `watched`,
 * an expression of the struct ht_wrapped `wrapped`. */
#define HT_WRAPPER(name, version, recognize, missing, watched)                                           \
    HT_EXPORT uintptr_t name(HT_ANY_PARAMETERS);                                                         \
    uintptr_t name(HT_ANY_PARAMETERS)                                                                    \
    {                                                                                                    \
        static struct ht_real real;                                                                      \
        const void *caller = __builtin_return_address(0);                                                \
        const struct ht_binding *binding = ht_binding_of(&real, caller);                                 \
        if (!HT_LIKELY(binding) && !(binding = ht_bind(&real, #name, version, recognize, caller)))       \
            return (uintptr_t)(missing);                                                                 \
        if (!binding->recognized)                                                                        \
            return HT_PASS_ON(binding->function);                                                        \
        struct ht_wrapped wrapped = {                                                                    \
            binding->function, caller, {(uintptr_t)__builtin_frame_address(0), 0}, {0, HT_EIGHT(word)}}; \
        HT_ARCH_SAVE_CALLER_SP(wrapped.anchor);                                                          \
        return (uintptr_t)(watched);                                                                     \
    }

/* Does what HT_OPEN does in the wrapper itself. */
static inline struct ht_scope ht_open_wrapped(const struct ht_wrapped *wrapped, struct ht_call *call)
{
    call->caller = (uintptr_t)wrapped->caller;
    return ht_open(call, wrapped->anchor);
}

static inline uintptr_t ht_call_real(const struct ht_wrapped *wrapped)
{
    const uintptr_t *word = wrapped->word;
    return ((uintptr_t(*)(HT_EIGHT(uintptr_t word)))wrapped->function)(word[1], word[2], word[3], word[4],
                                                                       word[5], word[6], word[7], word[8]);
}

#endif
