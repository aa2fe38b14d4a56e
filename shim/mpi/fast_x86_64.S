/* The MPI wrappers on x86-64: the common case of steps.h. With six arguments live and three registers free,
 * compiled code spends a third of its instructions on moving them about. Anything unusual jumps to general.c
 * before a store has been made.
 *
 * r11 is the slot, rax the place of the call's record in its ring, and r10 a temporary. So is rbp, until it
 * becomes the frame pointer, which profilers and sanitizers follow to the program's own frames. */
#include "shim/mpi/fast.h"

#if HT_MPI_FAST
#include <cet.h>

#define X(name, value, meaning) .set .L##name, value;
HT_MPI_LAYOUT(X)

#define RECORD(member) (member)(%r11,%rax,.LRING_SCALE)
#define ARGUMENT(member) RECORD(.LCALL_ARG + member)
#define REQUEST(member) (member)(%rsi,%rdx)

/* Argument `n`, from the seventh on. .Lbelow counts what has been pushed since rbp was. */
#define STACKED(n) (8 * (n - 5 + .Lbelow))(%rsp)

/* Applies an instruction to argument `n` and a destination. `narrow` and `wide` take 32 and 64 bits of it. */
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
        \instruction STACKED(\n), \to
    .endif
.endm

.macro wide n, instruction, to
    .if \n <= 6
        pick \n, "\instruction", "\to", %rdi, %rsi, %rdx, %rcx, %r8, %r9
    .else
        \instruction STACKED(\n), \to
    .endif
.endm

/* Stores 32 bits of argument `n`, if there is one, in the record. From the stack, it leaves them in xmm0. */
.macro store n, member
    .if \n > 6
        movd STACKED(\n), %xmm0
        movd %xmm0, ARGUMENT(\member)
    .elseif \n
        narrow \n, movl, "(.LCALL_ARG + \member)(%r11,%rax,.LRING_SCALE)"
    .endif
.endm

.macro push_word what:vararg
    pushq \what
    .cfi_adjust_cfa_offset 8
    .set .Lbelow, .Lbelow + 1
.endm

.macro push_rbp
    pushq %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    .set .Lbelow, 0
.endm

/* Undoes all pushes, and leaves by the given instruction. */
.macro depart how:vararg
    .cfi_remember_state
    .if .Lbelow
        leave
    .else
        popq %rbp
    .endif
    .cfi_def_cfa_offset 8
    .cfi_restore %rbp
    \how
    .cfi_restore_state
.endm

/* Leaves the communicator's entry in rbp, or jumps out of line to `probe_further`, which comes back. */
.macro find_comm comm
    .if \comm > 6
        movl STACKED(\comm), %r10d
        imull $.LMULTIPLIER, %r10d, %eax
    .else
        narrow \comm, "imull $.LMULTIPLIER,", %eax
    .endif
    shrl $(32 - .LCOMM_BITS), %eax
    leaq ht_mpi_comm_index(%rip), %rbp
    movq (%rbp,%rax,8), %rbp
    .if \comm > 6
        cmpl %r10d, .LCOMM_HANDLE(%rbp)
    .else
        narrow \comm, cmpl, ".LCOMM_HANDLE(%rbp)"
    .endif
    jne 6f
7:
.endm

.macro probe_further comm
6:  narrow \comm, movl, %r10d
    call probe
    jmp 7b
.endm

.macro count_collective id, root
    movq .LCOMM_NEXT(%rbp), %r10 /* and the handle */
    movq %r10, ARGUMENT(.LARG_NUMBER)
    andl $(.LHISTORY - 1), %r10d
    movl $\id, .LCOMM_IDS(%rbp,%r10,4)
    store \root, .LARG_PEER
    .if \root > 6
        movd %xmm0, .LCOMM_ROOTS(%rbp,%r10,4)
    .elseif \root
        narrow \root, movl, ".LCOMM_ROOTS(%rbp,%r10,4)"
    .endif
    incl .LCOMM_NEXT(%rbp)
.endm

/* The key is that of ht_mpi_test_key. That of one request is in r10d already, and stays there. */
.macro note_test id, kind, comm, peer, count, request
    .if \kind == .LRECV
        narrow \comm, "imull $.LMULTIPLIER,", %r10d
        narrow \peer, addl, %r10d
    .elseif \kind == .LTIMED
        movl $1, %r10d
    .elseif \count
        narrow \request, movl, %r10d
    .endif
    imull $.LMULTIPLIER, %r10d, %eax
    shrl $(32 - .LTEST_BITS), %eax
    movl .LSLOT_POLLS(%r11), %ebp
    movl %ebp, .LTEST_USED_AT(%r11,%rax,4)
    cmpl %r10d, .LTEST_KEYS(%r11,%rax,4)
    je 9f
    movl %r10d, .LTEST_KEYS(%r11,%rax,4)
    movl $\id, .LTEST_IDS(%r11,%rax,4)
    movl %ebp, .LTEST_DISPLACED_AT(%r11)
9:
.endm

.macro store_source comm
    .if \comm - 2 > 6
        movups STACKED(\comm - 2), %xmm0
        shufps $8, %xmm0, %xmm0
        movlps %xmm0, ARGUMENT(.LARG_SOURCE) /* and its tag */
    .else
        store (\comm - 2), .LARG_SOURCE
        store (\comm - 1), .LARG_SOURCE_TAG
    .endif
.endm

/* Makes the call, after saving argument `kept` for `recall` if it is in a register. The slot is kept
 * where the stack needs padding anyway. */
.macro call_real real, arity, kept
    .set .Ln, 1
    .irp register, %rdi, %rsi, %rdx, %rcx, %r8, %r9
        .if .Ln == \kept
            push_word \register
        .endif
        .set .Ln, .Ln + 1
    .endr
    .set .Ln, 6
    .if \arity > 6
        .set .Ln, \arity
    .endif
    .set .Lslot_at, 0
    .if (.Lbelow + .Ln) % 2
        push_word %r11
        .set .Lslot_at, .Lbelow
    .endif
    .rept .Ln - 6
        push_word STACKED(.Ln)
        .set .Ln, .Ln - 1
    .endr
    call *\real(%rip)
    .if .Lslot_at
        movq (-8 * .Lslot_at)(%rbp), %r11
    .else
        movq ht_self@gottpoff(%rip), %r11
        movq %fs:(%r11), %r11
    .endif
.endm

.macro recall kept, to
    .if \kept <= 6
        movq -8(%rbp), \to
    .else
        movq STACKED(\kept), \to
    .endif
.endm

/* After a call that succeeded. Leaves the result, 0, in eax. */
.macro keep_request id, kind, request, comm, count
    recall \request, %rdi
    imull $.LMULTIPLIER, (%rdi), %edi
    shldq $(32 + .LREQUEST_BITS), %rdi, %rdx /* edx becomes the top bits of that key */
    imull $.LREQUEST_SIZE, %edx, %edx
    leaq ht_mpi_requests(%rip), %rsi
    cmpl %edi, REQUEST(0)
    jne 3f
    .set .Lskip, 0 /* bytes; the copy begins at the id, unless it has to reach the last argument */
    .if \kind == .LEXCHANGE || \comm == 0
        movl $\id, REQUEST(.LREQUEST_ID)
        .set .Lskip, .LREQUEST_ARG - .LREQUEST_ID
    .endif
    .if \comm
        movzbl .LSLOT_DONE(%r11), %ecx
        movups (.LCALL_ID + .Lskip)(%r11,%rcx,.LRING_SCALE), %xmm0
        movups %xmm0, REQUEST(.LREQUEST_ID + .Lskip)
    .endif
    .if \count
        movups (.LCALL_ID + .Lskip + 16)(%r11,%rcx,.LRING_SCALE), %xmm0
        movups %xmm0, REQUEST(.LREQUEST_ID + .Lskip + 16)
    .endif
.endm

.macro fast real, id, variant, test, kind, arity, comm, peer, tag, count, datatype, request, out
    .set .Lone_request, \kind == .LWAIT && \count == 0
    .set .Lmakes_request, \kind != .LWAIT && \kind != .LSTATUS && \request

    movq (\real + .LREAL_FOUND)(%rip), %rax /* see ht_mpi_found_mark */
    movq %fs:(%rax), %r11
    cmpq $0, .LSLOT_FRAME(%r11)
    jne 4f
    .if .Lone_request
        testq %rdi, %rdi
        jz 4f
        movl (%rdi), %r10d
        .if \test
            cmpl (ht_mpi + .LNULL_REQUEST)(%rip), %r10d
            je 5f
        .endif
    .elseif \kind == .LSTATUS
        narrow \request, movl, %r10d
    .elseif \kind == .LCOLLECTIVE
        find_comm \comm
    .endif

    .if \test
        note_test \id, \kind, \comm, \peer, \count, \request
    .endif

    movzbl .LSLOT_DONE(%r11), %eax
    .if .Lone_request || \kind == .LSTATUS
        movq %r10, ARGUMENT(.LARG_REQUESTS)
    .elseif \kind == .LWAIT
        wide \request, movq, "(.LCALL_ARG + .LARG_REQUESTS)(%r11,%rax,.LRING_SCALE)"
    .elseif \kind == .LCOLLECTIVE
        count_collective \id, \peer
    .else
        store \comm, .LARG_COMM
        store \peer, .LARG_PEER
        store \tag, .LARG_TAG
    .endif
    .if \kind == .LEXCHANGE
        store_source \comm
    .endif
    store \datatype, .LARG_DATATYPE
    .if \count && (\variant & .LLARGE)
        wide \count, movq, "(.LCALL_ARG + .LARG_COUNT)(%r11,%rax,.LRING_SCALE)"
    .elseif \count
        narrow \count, movslq, %r10
        movq %r10, ARGUMENT(.LARG_COUNT)
    .endif
    movl $\id, RECORD(.LCALL_ID)
    movq 8(%rsp), %r10
    movq %r10, RECORD(.LCALL_CALLER)
    movl $\id, .LSLOT_ID(%r11)
    movq %rsp, %rbp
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
        depart ret
1:
        .if \request
            movzbl .LSLOT_DONE(%r11), %ecx
            movq $0, (.LCALL_ARG + .LARG_REQUESTS)(%r11,%rcx,.LRING_SCALE)
        .endif
    .elseif .Lmakes_request
        call_real \real, \arity, \request
        testl %eax, %eax
        jnz 2f
        keep_request \id, \kind, \request, \comm, \count
    .else
        call_real \real, \arity, 0
    .endif
2:  movq $0, .LSLOT_FRAME(%r11)
    addl $.LDONE_STEP, .LSLOT_DONE(%r11)
8:  depart ret
    .if .Lmakes_request
3:      call ht_mpi_keep_new_request
        jmp 8b
    .endif

    .cfi_def_cfa_offset 16
    .set .Lbelow, 0
    .if \kind == .LCOLLECTIVE
        probe_further \comm
    .elseif .Lone_request && \test
5:      depart jmp *\real(%rip)
    .endif
4:  leaq \real(%rip), %r10
    jmp unusual
.endm

.macro begin_function name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end_function name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro wrapper symbol, name, variant, manner, kind, arity, columns:vararg
    .set .Lreal_\symbol, ht_mpi_real + ((.Lid_\name - .Lid_MPI_Init) * .LVARIANTS + \variant) * .LREAL_SIZE
    .globl \symbol
    .p2align 4
    begin_function \symbol
    _CET_ENDBR
    push_rbp
    .ifdef .L\kind
        fast .Lreal_\symbol, .Lid_\name, \variant, .L\manner, .L\kind, \arity, \columns
    .else
        leaq .Lreal_\symbol(%rip), %r10
        jmp general
    .endif
    end_function \symbol
.endm

.macro row variant, name, manner, kind, arity, large, columns:vararg
    .if \variant == 0
        wrapper \name, \name, \variant, \manner, \kind, \arity, \columns
    .elseif \variant == .LPROFILING
        wrapper P\name, \name, \variant, \manner, \kind, \arity, \columns
    .elseif \large && \variant == .LLARGE
        wrapper \name\()_c, \name, \variant, \manner, \kind, \arity, \columns
    .elseif \large
        wrapper P\name\()_c, \name, \variant, \manner, \kind, \arity, \columns
    .endif
.endm

    .text

/* The mark is where ht_self lies among the thread's data. Without it a wrapper reads %fs:0, which by the ABI
 * points at itself, and so looks like a slot that is not idle. */
    .globl ht_mpi_found_mark
    .hidden ht_mpi_found_mark
    begin_function ht_mpi_found_mark
    movq ht_self@gottpoff(%rip), %rax
    ret
    end_function ht_mpi_found_mark

/* Finishes ht_mpi_comm_place for the handle in r10d, whose place is in rax. */
    begin_function probe
    leaq ht_mpi_comm_index(%rip), %rbp
    leaq (%rbp,%rax,8), %rax
1:  addq $8, %rax
    movq (%rax), %rbp
    cmpl %r10d, .LCOMM_HANDLE(%rbp)
    je 2f
    cmpl $0, .LCOMM_HANDLE(%rbp)
    jne 1b
2:  ret
    end_function probe

/* A wrapper jumps to either label with rbp pushed, and its struct ht_mpi_real in r10. A call inside another
 * goes straight through. */
    begin_function unusual
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    .set .Lbelow, 0
    testl %eax, %eax
    jz general
    cmpq %rsp, .LSLOT_FRAME(%r11)
    jbe general
    depart jmp *(%r10)
general:
    movq %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .irp register, %r9, %r8, %rcx, %rdx, %rsi, %rdi
        pushq \register
    .endr
    movq %r10, %rdi
    movq %rsp, %rsi
    movq %rbp, %rdx
    call ht_mpi_general
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
    ret
    end_function unusual

/* The manners, and the kinds that are hot enough to be handled here. */
.set .LCALL, 0; .set .LTEST, 1
.set .LTIMED, 0; .set .LSEND, 1; .set .LRECV, 2; .set .LEXCHANGE, 3; .set .LWAIT, 4; .set .LSTATUS, 5
.set .LCOLLECTIVE, 6

.set .Lid, 0
#define HT_CALL(name, ...) .set .Lid, .Lid + 1; .set .Lid_##name, .Lid
#include "common/calls.def"
#undef HT_CALL

/* A program mostly uses one variant, and so few pages if each lies together. Most use the first. */
#define HT_CALL(name, class, ...) row \variant, name, __VA_ARGS__
.irp variant, 0, 1, 2, 3
#include "common/calls_mpi.def"
    .section ht_bulk, "ax", @progbits /* see HT_BULK */
.endr
#endif

    .section .note.GNU-stack, "", @progbits
