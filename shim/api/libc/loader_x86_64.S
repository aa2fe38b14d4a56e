/* The real functions find their caller by the return address, so they must be jumped to. */
#include <cet.h>

.macro stub name, router, caller
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    _CET_ENDBR
    push %rdi
    .cfi_adjust_cfa_offset 8
    push %rsi
    .cfi_adjust_cfa_offset 8
    push %rdx
    .cfi_adjust_cfa_offset 8
    mov 24(%rsp), \caller
    call \router
    mov %rax, %r11 /* struct ht_route comes back in rax and rdx */
    mov %rdx, %rax
    pop %rdx
    .cfi_adjust_cfa_offset -8
    pop %rsi
    .cfi_adjust_cfa_offset -8
    pop %rdi
    .cfi_adjust_cfa_offset -8
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  ret
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    stub dlopen, ht_before_dlopen, %rdx
    stub dlsym, ht_before_dlsym, %rdx
    stub dlvsym, ht_before_dlvsym, %rcx

    .section .note.GNU-stack, "", @progbits
