/* The first fatal signal or MPI_Abort. */
#include "tools/hangtrap/rules/children.h"
#include "tools/hangtrap/rules/mpi_error.h"
#include "tools/hangtrap/symbols/user_code.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#define NULL_PAGE 4096

static const struct meaning {
    const char *signal;
    int code; /* 0 for any */
    const char *text;
} meanings[] = {
    {"SIGSEGV", SEGV_MAPERR, "is not mapped"},
    {"SIGSEGV", SEGV_ACCERR, "does not permit that access"},
    {"SIGBUS", BUS_ADRALN, "is misaligned"},
    {"SIGBUS", BUS_ADRERR, "has nothing behind it, as past the end of a mapped file"},
    {"SIGFPE", FPE_INTDIV, "is an integer division by zero"},
    {"SIGFPE", FPE_FLTDIV, "is a floating-point division by zero"},
    {"SIGFPE", FPE_FLTOVF, "is a floating-point operation that overflowed"},
    {"SIGFPE", FPE_FLTINV, "is an invalid floating-point operation"},
    {"SIGILL", 0, "is a trap, or an instruction that this processor lacks"},
};

static bool is_abort(const struct ht_event *fault)
{
    return strcmp(fault->type, "mpi_abort") == 0;
}

static bool was_sent(const struct ht_event *fault)
{
    return ht_int(fault->record, "sender", fault->process->pid) != fault->process->pid;
}

static const char *meaning_of(const struct ht_value *record)
{
    int64_t code = ht_int(record, "code", 0);
    for (size_t i = 0; i < HT_COUNT(meanings); i++)
        if (ht_is(record, "signal", meanings[i].signal) && (!meanings[i].code || meanings[i].code == code))
            return meanings[i].text;
    return "is where the processor stopped";
}

static void describe_address(struct ht_finding *finding, const struct ht_value *record)
{
    uint64_t address = ht_hex(record, "address");
    const struct ht_value *mappings = ht_get(record, "mappings");
    const char *detail = "";

    if (ht_int(record, "code", 0) == SI_KERNEL) {
        ht_evidence(finding, "The processor gave no address, which is usual for a wild pointer.");
        return;
    }
    if (address < NULL_PAGE)
        detail = ": a null pointer, most likely";
    for (size_t i = 0; i < ht_length(mappings); i++) {
        const struct ht_value *mapping = ht_at(mappings, i);
        uint64_t start = ht_hex(mapping, "start");
        const char *path = ht_string(mapping, "path");
        if (address >= start && address < ht_hex(mapping, "end"))
            detail = ht_sprintf("; it lies in %s of %s (%s)", ht_bytes(ht_hex(mapping, "end") - start),
                                *path ? path : "anonymous memory", ht_string(mapping, "permissions"));
    }
    ht_evidence(finding, "Address 0x%" PRIx64 " %s%s.", address, meaning_of(record), detail);
}

static void describe(const struct ht_case *c, struct ht_finding *finding, const struct ht_event *fault)
{
    const struct ht_value *record = fault->record;
    const struct ht_value *call = ht_at(ht_get(record, "calls"), 0);
    const struct ht_value *start = fault->process->start ? fault->process->start->record : NULL;
    const struct ht_trace *trace = ht_trace_of(c->job, record);

    if (was_sent(fault))
        ht_evidence(finding, "Process %" PRId64 " sent the signal.", ht_int(record, "sender", 0));
    else if (!is_abort(fault) && ht_int(record, "code", 0) > 0)
        describe_address(finding, record);
    if (c->job->ranks[fault->process->rank] != fault->process)
        ht_evidence(finding, "It hit a helper process of that rank (pid %d, %s).", fault->process->pid,
                    start ? ht_string(start, "program") : "name unknown");
    else if (start && ht_flag(start, "late") && !ht_get(start, "launcher"))
        ht_evidence(finding,
                    "The process, %s, had made no watched call, and no launcher had started it as a rank.",
                    ht_string(start, "program"));
    if (ht_flag(record, "unfinished"))
        ht_evidence(finding, "The program's own handler for the signal had not returned.");
    if (call)
        ht_evidence(finding, "The thread was in %s%s", ht_call_text(call), trace->count ? ":" : ".");
    else if (trace->count)
        ht_evidence(finding, "The thread was in:");
    ht_evidence_trace(finding, trace);
}

static void describe_followers(const struct ht_case *c, struct ht_finding *finding,
                               const struct ht_event *first)
{
    struct ht_ranks alike = {0};
    struct ht_ranks others = {0};
    const struct ht_frame *place = ht_place_of(c->job, first->record);

    for (size_t i = 1; i < c->episode->faults.count; i++) {
        const struct ht_event *fault = c->episode->faults.items[i];
        const struct ht_frame *there = ht_place_of(c->job, fault->record);
        bool same = place && there && place->module == there->module && place->offset == there->offset &&
                    ht_string(first->record, "signal") == ht_string(fault->record, "signal");
        struct ht_ranks *ranks = same ? &alike : &others;
        if (fault->process->rank != first->process->rank)
            HT_PUSH(*ranks, fault->process->rank);
        if (fault->process->host != first->process->host && finding->confidence == HT_CERTAIN)
            finding->confidence = HT_LIKELY;
    }
    ht_ranks_settle(&alike);
    ht_ranks_settle(&others);
    if (alike.count)
        ht_evidence(finding, "%s then failed in the same way, at the same place.",
                    ht_capital(ht_ranks_text(&alike)));
    if (others.count)
        ht_evidence(finding, "%s failed later, perhaps as a result.", ht_capital(ht_ranks_text(&others)));
}

static void advise(const struct ht_case *c, struct ht_finding *finding, const struct ht_event *fault)
{
    const char *at = ht_at_user_frame(c->job, fault->record);
    const struct ht_value *call = ht_at(ht_get(fault->record, "calls"), 0);

    if (was_sent(fault))
        ht_advise(finding, "find out who sent it; the stack shows only where the rank happened to be.");
    else if (is_abort(fault) || ht_is(fault->record, "signal", "SIGABRT"))
        ht_advise(finding, "read what rank %d printed last%s%s.", fault->process->rank,
                  *at ? "; it gave up" : "", at);
    else if (ht_is(fault->record, "signal", "SIGILL"))
        ht_advise(finding, "check that the code was built for the processors of %s.",
                  fault->process->host->name);
    else if (ht_is(fault->record, "signal", "SIGFPE"))
        ht_advise(finding, "check the operands%s.", at);
    else if (ht_get(call, "at"))
        ht_advise(finding, "check the buffers and sizes behind %s%s.", ht_string(call, "name"), at);
    else
        ht_advise(finding, "check the pointers and indices%s; -fsanitize=address finds most such errors.",
                  at);
}

/* Without a frame of the user's, the library that called libc tells more than libc. */
static const struct ht_frame *telling_place(const struct ht_job *job, const struct ht_value *record)
{
    const struct ht_frame *place = ht_place_of(job, record);
    const struct ht_trace *trace = ht_trace_of(job, record);

    for (size_t i = 0; place && !place->user && i < trace->count; i++)
        if (trace->items[i].module && !ht_is_runtime_module(trace->items[i].module))
            return &trace->items[i];
    return place;
}

void ht_rule_fault(struct ht_case *c)
{
    const struct ht_finding *child = ht_find_dead_child(c);

    if (!c->episode->faults.count || ht_is_fatal_mpi_error(c->episode->faults.items[0]))
        return;
    const struct ht_event *fault = c->episode->faults.items[0];
    if (child && child->located_by == fault->record)
        return;
    const struct ht_frame *place = telling_place(c->job, fault->record);
    const char *what =
        is_abort(fault) ? ht_sprintf("called MPI_Abort with code %" PRId64, ht_int(fault->record, "code", 0))
                        : ht_sprintf("got %s", ht_string(fault->record, "signal"));
    const char *summary = ht_sprintf("%s %s%s%s", ht_process_text(fault->process), what, place ? " in " : "",
                                     place ? ht_frame_text(place) : "");

    if (ht_flag(fault->record, "gave_up")) {
        ht_remark(c, "The program's own watchdog gave up waiting, and ended %s with SIGABRT.",
                  ht_process_text(fault->process));
        return;
    }
    if (ht_fault_is_late(fault)) {
        ht_remark(c, "When the job was already ending, %s.", summary);
        return;
    }
    /* Proof: the process logged the signal or call that ended it, and one clock orders those of its host. A
     * handler that has not returned may yet. */
    struct ht_finding *finding =
        ht_find(c, ht_flag(fault->record, "unfinished") ? HT_LIKELY : HT_CERTAIN, "%s", summary);
    ht_blame(finding, fault->process->rank);
    ht_locate(finding, fault->process->rank, fault->record);
    if (c->episode->kind == HT_EPISODE_STALL)
        ht_evidence(finding, "The job also stalled, and this may be only the result.");
    describe(c, finding, fault);
    describe_followers(c, finding, fault);
    advise(c, finding, fault);
}
