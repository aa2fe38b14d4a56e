/* A kernel faulted. CUDA says so only in a later call, and then in every one. */
#include "tools/hangtrap/rules/kernels.h"
#include "tools/hangtrap/rules/why.h"

#include <string.h>

static const char *what_it_did(int64_t code)
{
    static const struct {
        int code;
        const char *text;
    } deeds[] = {
        {700, "used an illegal address"},         {710, "failed an assertion"},
        {714, "overflowed or damaged its stack"}, {715, "ran an illegal instruction"},
        {716, "used a misaligned address"},       {717, "used an address in the wrong address space"},
        {718, "jumped to a bad address"}};

    for (size_t i = 0; i < HT_COUNT(deeds); i++)
        if (deeds[i].code == code)
            return deeds[i].text;
    return "faulted";
}

/* The dump that an action takes destroys the context, and waiting calls then fail too. */
static bool is_programs_own(const struct ht_job *job, const struct ht_event *fault)
{
    const struct ht_proc *process = fault->process;
    return process->rank >= 0 && process->rank < job->size &&
           !(process->action && process->action->mono <= fault->mono);
}

static const struct ht_event *failure_behind(const struct ht_event *fault)
{
    const struct ht_events *events = &fault->process->events;

    for (size_t i = 0; ht_get(fault->record, "code") && i < events->count; i++)
        if (strcmp(events->items[i]->type, "failure") == 0 &&
            ht_int(events->items[i]->record, "code", 0) == ht_int(fault->record, "code", 0))
            return events->items[i];
    return NULL;
}

void ht_rule_gpu_fault(struct ht_case *c)
{
    const struct ht_events *faults = ht_events_of(c->job, "gpu_fault");
    const struct ht_event *first = NULL;
    struct ht_ranks others = {0};

    for (size_t i = 0; i < faults->count; i++)
        if (is_programs_own(c->job, faults->items[i]) &&
            (!first || ht_seconds_between(first, faults->items[i]) < 0))
            first = faults->items[i];
    if (!first)
        return;

    /* With no error code, all that is known is that the driver wrote a dump and aborted. */
    struct ht_gpu_dump dump = ht_gpu_dump_of(c->job, first->process);
    bool proved = ht_get(first->record, "code") || (dump.count && dump.items[0].faulted);
    struct ht_finding *finding =
        ht_find(c, proved ? HT_CERTAIN : HT_LIKELY, "%s: a kernel %s", ht_process_text(first->process),
                what_it_did(ht_int(first->record, "code", 0)));
    const struct ht_event *failure = failure_behind(first);

    ht_blame(finding, first->process->rank);
    finding->survived = !c->episode->failed;
    bool located = ht_evidence_kernels(finding, &dump, first->record, true);
    if (failure) {
        ht_evidence_failure(finding, c->job,
                            &(struct ht_clue){first->process, failure->record, .event = failure});
        ht_evidence(finding, "That call only reported the fault.");
        ht_locate(finding, first->process->rank, failure->record);
    }
    for (size_t i = 0; i < faults->count; i++)
        if (faults->items[i]->process->rank != first->process->rank &&
            is_programs_own(c->job, faults->items[i]))
            HT_PUSH(others, faults->items[i]->process->rank);
    ht_ranks_settle(&others);
    if (others.count)
        ht_evidence(finding, "Kernels of %s faulted later.", ht_ranks_text(&others));

    if (located)
        ht_advise(finding, "check the indices and pointers there; `cuda-gdb -ex %s` shows each thread's.",
                  ht_shell_word(ht_sprintf("target cudacore %s", dump.path)));
    else if (!dump.path)
        ht_advise(finding, "run again with `hangtrap run --gpu-dump` for the kernel and its line.");
    ht_advise(finding,
              "`compute-sanitizer PROGRAM` finds the first bad access, which may be an earlier one.");
}
