/* The common case of the wrappers in hooks.c. With six arguments live and three registers free, compiled code
 * spends a third of its instructions on moving them about. Anything unusual jumps to the C wrapper before a
 * store has been made, so that one remains the definition of what a wrapper does.
 *
 * r11 is the slot, rax the offset of the call's record in its ring, and r10 a temporary. */
#include "shim/mpi/fast.h"

#if HT_MPI_FAST
#include <cet.h>

#define X(name, value, meaning) .set .L##name, value;
HT_MPI_LAYOUT(X)

/* Applies an instruction to argument `n` and a destination. `narrow` and `wide` take 32 and 64 bits of it,
 * and are for use before anything is pushed. */
.macro pick n, instruction, to, first, rest:vararg
    .if \n == 1
        \instruction \first, \to
    .else
        pick (\n - 1), "\instruction", "\to", \rest
    .endif
.endm

.macro narrow n, instruction, to
    .if \n <= 6
        pick \n, "\instruction", "\to", %edi, %esi, %edx, %ecx, %r8d, %r9d
    .else
        \instruction (8 * (\n - 6))(%rsp), \to
    .endif
.endm

.macro wide n, instruction, to
    .if \n <= 6
        pick \n, "\instruction", "\to", %rdi, %rsi, %rdx, %rcx, %r8, %r9
    .else
        \instruction (8 * (\n - 6))(%rsp), \to
    .endif
.endm

/* Stores 32 bits of argument `n`, if there is one, in the record. */
.macro store n, member
    .if \n > 6
        narrow \n, movl, %r10d
        movl %r10d, (.LCALL_ARG + \member)(%r11,%rax)
    .elseif \n
        narrow \n, movl, "(.LCALL_ARG + \member)(%r11,%rax)"
    .endif
.endm

.macro find_record
    movl .LSLOT_DONE(%r11), %eax
    andl $(.LRING_SIZE - 1), %eax
.endm

.macro return
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_restore_state
.endm

.macro close_call
    movq $0, .LSLOT_FRAME(%r11)
    addl $.LCALL_SIZE, .LSLOT_DONE(%r11)
.endm

/* Leaves the communicator's entry in r10. */
.macro find_comm comm, otherwise
    narrow \comm, "imull $.LMULTIPLIER,", %eax
    shrl $(32 - .LCOMM_BITS), %eax
    imull $.LCOMM_SIZE, %eax, %eax
    leaq ht_mpi_comms(%rip), %r10
    addq %rax, %r10
    .if \comm > 6
        narrow \comm, movl, %eax
        cmpl %eax, (%r10)
    .else
        narrow \comm, cmpl, "(%r10)"
    .endif
    jne \otherwise
.endm

/* Leaves the collective's number in r10d. */
.macro count_collective id, root
    movl .LCOMM_BEGUN(%r10), %eax
    incl %eax
    andl $(.LHISTORY - 1), %eax
    .if \root
        .if \root > 6
            narrow \root, movd, %xmm0
            movd %xmm0, .LCOMM_HISTORY(%r10,%rax,4)
        .else
            narrow \root, movl, ".LCOMM_HISTORY(%r10,%rax,4)"
        .endif
        shll $.LID_BITS, .LCOMM_HISTORY(%r10,%rax,4)
        orl $\id, .LCOMM_HISTORY(%r10,%rax,4)
    .else
        movl $\id, .LCOMM_HISTORY(%r10,%rax,4)
    .endif
    incl .LCOMM_BEGUN(%r10)
    movl .LCOMM_BEGUN(%r10), %r10d
.endm

/* Saves the slot at -8(%rbp) and argument `kept` at -16(%rbp), if it is in a register, then makes the call. */
.macro call_real real, arity, kept
    .set .Lpushes, 1
    pushq %r11
    .if \kept >= 1 && \kept <= 6
        .set .Lpushes, 2
        .set .Ln, 1
        .irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9
            .if .Ln == \kept
                pushq \register
            .endif
            .set .Ln, .Ln + 1
        .endr
    .endif
    .set .Ln, \arity
    .if \arity > 6
        .set .Lpushes, .Lpushes + \arity - 6
    .endif
    .if .Lpushes % 2
        pushq %r11
    .endif
    .rept 7
        .if .Ln > 6
            pushq (8 * (.Ln - 5))(%rbp)
            .set .Ln, .Ln - 1
        .endif
    .endr
    call *\real(%rip)
    movq -8(%rbp), %r11
.endm

.macro recall kept, to
    .if \kept <= 6
        movq -16(%rbp), \to
    .else
        movq (8 * (\kept - 5))(%rbp), \to
    .endif
.endm

/* After a call that succeeded. Leaves the result, 0, in eax. */
.macro keep_request id, request, whole
    recall \request, %rdi
    movl (%rdi), %edi
    imull $.LMULTIPLIER, %edi, %edx
    shrl $(32 - .LREQUEST_BITS), %edx
    imull $.LREQUEST_SIZE, %edx, %edx
    leaq ht_mpi_requests(%rip), %rsi
    cmpl %edi, (%rsi,%rdx)
    jne 3f
    movl .LSLOT_DONE(%r11), %ecx
    andl $(.LRING_SIZE - 1), %ecx
    movl $\id, .LREQUEST_ID(%rsi,%rdx)
    movups .LCALL_ARG(%r11,%rcx), %xmm0
    movups %xmm0, .LREQUEST_ARG(%rsi,%rdx)
    .if \whole
        movups (.LCALL_ARG + 16)(%r11,%rcx), %xmm0
        movups %xmm0, (.LREQUEST_ARG + 16)(%rsi,%rdx)
    .endif
.endm

.macro fast slow, real, id, variant, test, kind, arity, comm, peer, tag, count, datatype, request, out
    .set .Lone_request, \kind == .LWAIT && \count == 0
    .set .Lmakes_request, \kind != .LWAIT && \request

    movq ht_self@gottpoff(%rip), %r11
    movq %fs:(%r11), %r11
    movq (\real + .LREAL_FOUND)(%rip), %rax
    cmpq %rax, .LSLOT_FRAME(%r11)
    jae 4f
    .if .Lone_request
        testq %rdi, %rdi
        jz \slow
        movl (%rdi), %r10d
        .if \test
            cmpl (ht_mpi + .LNULL_REQUEST)(%rip), %r10d
            je \slow
        .endif
    .elseif \kind == .LCOLLECTIVE
        find_comm \comm, \slow
        count_collective \id, \peer
    .endif

    find_record
    .if .Lone_request
        movq %r10, (.LCALL_ARG + .LARG_REQUESTS)(%r11,%rax)
    .elseif \kind == .LWAIT
        wide \request, movq, "(.LCALL_ARG + .LARG_REQUESTS)(%r11,%rax)"
    .elseif \kind == .LCOLLECTIVE
        movl %r10d, (.LCALL_ARG + .LARG_NUMBER)(%r11,%rax)
    .elseif \kind == .LEXCHANGE
        store (\comm - 2), .LARG_SOURCE
        store (\comm - 1), .LARG_SOURCE_TAG
    .endif
    store \comm, .LARG_COMM
    store \peer, .LARG_PEER
    store \tag, .LARG_TAG
    store \datatype, .LARG_DATATYPE
    .if \count && (\variant & .LLARGE)
        wide \count, movq, "(.LCALL_ARG + .LARG_COUNT)(%r11,%rax)"
    .elseif \count
        narrow \count, movslq, %r10
        movq %r10, (.LCALL_ARG + .LARG_COUNT)(%r11,%rax)
    .endif
    movl $\id, .LCALL_ID(%r11,%rax)
    movq (%rsp), %r10
    movq %r10, .LCALL_CALLER(%r11,%rax)
    movl $\id, .LSLOT_ID(%r11)

    .cfi_remember_state
    pushq %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    movq %rsp, %rbp
    .cfi_def_cfa_register %rbp
    movq %rbp, .LSLOT_FRAME(%r11)
    .if \test
        call_real \real, \arity, \out
        testl %eax, %eax
        jnz 2f
        recall \out, %rdx
        cmpl $0, (%rdx)
        jg 1f
        movq $0, .LSLOT_FRAME(%r11)
        incl .LSLOT_POLLS(%r11)
        return
1:
        .if \request
            find_record
            movq $0, (.LCALL_ARG + .LARG_REQUESTS)(%r11,%rax)
            xorl %eax, %eax
        .endif
    .elseif .Lmakes_request
        call_real \real, \arity, \request
        testl %eax, %eax
        jnz 2f
        keep_request \id, \request, \count
    .else
        call_real \real, \arity, 0
    .endif
2:  close_call
    return
    .if .Lmakes_request
3:      call ht_mpi_keep_new_request
        return
    .endif

    /* A call inside another goes straight through. */
    .cfi_restore_state
4:  cmpq %rsp, .LSLOT_FRAME(%r11)
    jbe \slow
    testl %eax, %eax
    jz \slow
    jmp *\real(%rip)
.endm

.macro wrapper symbol, name, variant, manner, kind, arity, columns:vararg
    .globl \symbol
    .type \symbol, @function
    .p2align 4
\symbol:
    .cfi_startproc
    _CET_ENDBR
    .ifdef .L\kind
        fast ht_mpi_wrap_\symbol, (ht_mpi_real + ((.Lid_\name - .Lid_MPI_Init) * .LVARIANTS + \variant) * .LREAL_SIZE), \
            .Lid_\name, \variant, .L\manner, .L\kind, \arity, \columns
    .else
        jmp ht_mpi_wrap_\symbol
    .endif
    .cfi_endproc
    .size \symbol, . - \symbol
.endm

.macro row name, manner, kind, arity, large, columns:vararg
    wrapper \name, \name, 0, \manner, \kind, \arity, \columns
    wrapper P\name, \name, .LPROFILING, \manner, \kind, \arity, \columns
    .if \large
        wrapper \name\()_c, \name, .LLARGE, \manner, \kind, \arity, \columns
        wrapper P\name\()_c, \name, (.LLARGE | .LPROFILING), \manner, \kind, \arity, \columns
    .endif
.endm

/* The manners, and the kinds that are hot enough to be handled here. */
.set .LCALL, 0; .set .LTEST, 1
.set .LTIMED, 0; .set .LSEND, 1; .set .LRECV, 2; .set .LEXCHANGE, 3; .set .LWAIT, 4; .set .LCOLLECTIVE, 5

.set .Lid, 0
#define HT_CALL(name, ...) .set .Lid, .Lid + 1; .set .Lid_##name, .Lid
#include "common/calls.def"
#undef HT_CALL

    .section ht_bulk, "ax", @progbits /* see HT_BULK */
#define HT_CALL(name, class, ...) row name, __VA_ARGS__
#include "common/calls_mpi.def"
#endif

    .section .note.GNU-stack, "", @progbits
