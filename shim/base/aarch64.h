/* aarch64; include shim/base/arch.h instead. x86_64.h has the contracts. */
#ifndef HT_ARCH_AARCH64_H
#define HT_ARCH_AARCH64_H

#include <string.h>

#define HT_ARCH_NAME "aarch64"
#define HT_ARCH_WORD_ARGUMENTS 8
#define HT_ARCH_CONTEXT_BYTES offsetof(mcontext_t, pstate)
enum { HT_REG_FP = 29, HT_REG_SP = 31, HT_REG_PC = 32, HT_REG_UNWOUND_PC = 30 };

/* Whether a caller's stack pointer is just above the saved return address. */
#define HT_ARCH_CALL_PUSHES false

/* The frame record is at the bottom of the frame, an unknown distance from the caller's. */
#define HT_ARCH_SAVE_CALLER_SP(anchor) ((anchor).caller_sp = (uintptr_t)__builtin_dwarf_cfa())

static inline uintptr_t ht_arch_caller_sp(const struct ht_anchor *anchor)
{
    return anchor->caller_sp;
}

static inline uintptr_t ht_arch_code_address(uintptr_t saved)
{
    return saved & ((UINT64_C(1) << 48) - 1); /* pointer authentication signs the top bits */
}

static inline void ht_arch_registers(struct ht_registers *registers, const ucontext_t *context)
{
    for (int i = 0; i < HT_REG_SP; i++)
        registers->value[i] = context->uc_mcontext.regs[i];
    registers->value[HT_REG_SP] = context->uc_mcontext.sp;
    registers->value[HT_REG_PC] = context->uc_mcontext.pc;
    registers->known = (UINT64_C(2) << HT_REG_PC) - 1;
}

static inline bool ht_arch_follows_call(const unsigned char before[8], uintptr_t address, uintptr_t *target)
{
    uint32_t instruction;
    memcpy(&instruction, before + 4, sizeof instruction);
    *target = 0;
    if (address % 4)
        return false;
    if ((instruction & 0xfc000000) == 0x94000000) { /* bl */
        *target = address - 4 + (uintptr_t)(intptr_t)((int32_t)(instruction << 6) >> 4);
        return true;
    }
    return (instruction & 0xfffffc1f) == 0xd63f0000; /* blr */
}

static inline uintptr_t ht_arch_stub_entry(const unsigned char code[16], uintptr_t address)
{
    uint32_t words[4];
    memcpy(words, code, sizeof words);

    size_t first = words[0] == 0xd503245f; /* bti c */
    uint32_t adrp = words[first], ldr = words[first + 1];
    if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211) /* x16, and x17 from it */
        return 0;
    intptr_t pages = (int32_t)(((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3)) << 11) >> 11;
    return ((address + 4 * first) & ~(uintptr_t)0xfff) + (uintptr_t)(pages * 4096) + (ldr >> 10 & 0xfff) * 8;
}

static inline long ht_arch_system_call(const struct ht_registers *registers, uint32_t instruction,
                                       uintptr_t arguments[4])
{
    memcpy(arguments, registers->value, 4 * sizeof arguments[0]);
    return instruction == 0xd4000001 ? (long)registers->value[8] : -1; /* svc 0 */
}

#endif
