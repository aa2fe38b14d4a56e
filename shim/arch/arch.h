/* What differs between processors. Safe in any context. */
#ifndef HT_ARCH_H
#define HT_ARCH_H

#include "common/table.h"

#include <stdbool.h>
#include <stddef.h>
#include <ucontext.h>

/* Registers in libunwind's numbering. Bit n of `known` says that value[n] is. */
struct ht_registers {
    uintptr_t value[33];
    uint64_t known;
};

#if defined(__x86_64__)
#include "shim/arch/x86_64.h"
#elif defined(__aarch64__)
#include "shim/arch/aarch64.h"
#else
#error "hangtrap supports x86-64 and aarch64"
#endif

#endif
