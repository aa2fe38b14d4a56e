/* x86-64; include shim/base/arch.h instead. */
#ifndef HT_ARCH_X86_64_H
#define HT_ARCH_X86_64_H

#include <string.h>

#define HT_ARCH_NAME "x86_64"
#define HT_ARCH_WORD_ARGUMENTS 6 /* how many integers and pointers a call passes in registers */
#define HT_ARCH_CONTEXT_BYTES sizeof(gregset_t) /* what ht_arch_registers reads of a mcontext_t */
enum { HT_REG_FP = 6, HT_REG_SP = 7, HT_REG_PC = 16, HT_REG_UNWOUND_PC = 16 };

/* Whether a caller's stack pointer is just above the saved return address. */
#define HT_ARCH_CALL_PUSHES true

/* Must expand inside the wrapper. The frame record is at the top of the frame, so `frame` is enough. */
#define HT_ARCH_SAVE_CALLER_SP(anchor) ((void)0)

static inline uintptr_t ht_arch_caller_sp(const struct ht_anchor *anchor)
{
    return anchor->frame + 16;
}

/* Removes what is not address from a saved return address. */
static inline uintptr_t ht_arch_code_address(uintptr_t saved)
{
    return saved;
}

static inline void ht_arch_registers(struct ht_registers *registers, const ucontext_t *context)
{
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i <= HT_REG_PC; i++)
        registers->value[i] = (uintptr_t)context->uc_mcontext.gregs[order[i]];
    registers->known = (UINT64_C(2) << HT_REG_PC) - 1;
}

/* Says whether the 8 bytes before `address` end in a call; `*target` is its target, or 0 if indirect. */
static inline bool ht_arch_follows_call(const unsigned char before[8], uintptr_t address, uintptr_t *target)
{
    *target = 0;
    if (before[3] == 0xe8) {
        int32_t distance;
        memcpy(&distance, before + 4, sizeof distance);
        *target = address + (uintptr_t)(intptr_t)distance;
        return true;
    }
    for (int length = 2; length <= 7; length++) {
        unsigned mode = before[9 - length] >> 6, base = before[9 - length] & 7;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        if (before[8 - length] == 0xff && (before[9 - length] & 0x38) == 0x10 &&
            length == 2 + (mode != 3 && base == 4) + displacement)
            return true;
    }
    return false;
}

/* If the code at `address` is a stub that jumps through the global offset table, returns the entry's address;
 * else 0. */
static inline uintptr_t ht_arch_stub_entry(const unsigned char code[16], uintptr_t address)
{
    size_t at = memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0; /* endbr64 */
    int32_t distance;

    at += code[at] == 0xf2; /* bnd */
    memcpy(&distance, code + at + 2, sizeof distance);
    return code[at] == 0xff && code[at + 1] == 0x25 ? address + at + 6 + (uintptr_t)(intptr_t)distance : 0;
}

/* Returns the number of the system call that `instruction` makes, and gives its first arguments; or -1. */
static inline long ht_arch_system_call(const struct ht_registers *registers, uint32_t instruction,
                                       uintptr_t arguments[4])
{
    static const int order[] = {5, 4, 1, 10}; /* rdi, rsi, rdx, r10 */
    for (int i = 0; i < 4; i++)
        arguments[i] = registers->value[order[i]];
    return (instruction & 0xffff) == 0x050f ? (long)registers->value[0] : -1;
}

#endif
