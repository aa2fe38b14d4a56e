/* What differs between processors. Safe in any context. */
#ifndef HT_ARCH_H
#define HT_ARCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

/* Where a wrapper's frame is. `frame` is 0 when no call is open. */
struct ht_anchor {
    uintptr_t frame;
    uintptr_t caller_sp; /* only where the architecture cannot derive it from `frame` */
};

/* Registers in libunwind's numbering. Bit n of `known` says that value[n] is. */
struct ht_registers {
    uintptr_t value[33];
    uint64_t known;
};

#if defined(__x86_64__)
#include "shim/base/x86_64.h"
#elif defined(__aarch64__)
#include "shim/base/aarch64.h"
#else
#error "hangtrap supports x86-64 and aarch64"
#endif

#endif
