/* The real functions find their caller by the link register, so they must be jumped to. */

.macro stub name, router, caller
    .globl \name
    .type \name, %function
    .p2align 2
\name:
    .cfi_startproc
    hint #34 /* bti c */
    stp x29, x30, [sp, #-48]!
    .cfi_def_cfa_offset 48
    .cfi_offset x29, -48
    .cfi_offset x30, -40
    mov x29, sp
    stp x0, x1, [sp, #16]
    str x2, [sp, #32]
    mov \caller, x30
    bl \router
    mov x16, x0 /* struct ht_route comes back in x0 and x1 */
    mov x17, x1
    ldp x0, x1, [sp, #16]
    ldr x2, [sp, #32]
    ldp x29, x30, [sp], #48
    .cfi_restore x29
    .cfi_restore x30
    .cfi_def_cfa_offset 0
    cbz x16, 1f
    br x16
1:  mov x0, x17
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

    .text
    stub dlopen, ht_before_dlopen, x2
    stub dlsym, ht_before_dlsym, x2
    stub dlvsym, ht_before_dlvsym, x3

    .section .note.GNU-stack, "", %progbits
