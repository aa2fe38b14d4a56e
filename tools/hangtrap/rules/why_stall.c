/* Why a call does not return, where the cause lies below the program. */
#include "tools/hangtrap/rules/kernels.h"
#include "tools/hangtrap/rules/why.h"

#include <string.h>

enum { MOST_THREADS = 3 };

static bool is_uninterruptible(const struct ht_job *job, const struct ht_clue *clue)
{
    const char *states = ht_string(clue->record, "states");

    (void)job;
    return strlen(states) >= 2 && !states[strspn(states, "D")] && !ht_flag(clue->record, "moved") &&
           !ht_flag(clue->record, "polling");
}

void ht_rule_kernel_stuck(struct ht_case *c)
{
    struct ht_clues clues = ht_stall_clues(c, is_uninterruptible);
    if (!clues.ranks.count)
        return;
    const struct ht_value *thread = clues.best.record, *call = ht_last(ht_get(thread, "calls"));
    const char *wchan = ht_string(thread, "wchan"), *file = ht_string(thread, "file");
    const char *host = ht_shell_word(clues.best.process->host->name);
    /* A call that is only slow, such as a registration that pages a file in, is in state D too. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_LIKELY, "%s is stuck in the kernel", ht_string(call, "name"));

    ht_evidence_stall(finding, c->job, &clues.best, call);
    ht_evidence(finding, "Thread %s was in state D in all %zu samples, so signals may not end it.",
                ht_show(ht_get(thread, "tid")), strlen(ht_string(thread, "states")));
    if (wchan[0] || file[0])
        ht_evidence(finding, "It waits%s%s%s%s.", wchan[0] ? " in " : "", wchan, file[0] ? " on " : "", file);
    ht_advise(finding, "as root on %s: dmesg -T | tail -50; cat /proc/%d/task/%d/stack", host,
              clues.best.process->pid, (int)ht_int(thread, "tid", 0));
    ht_advise(finding, "keep jobs off that host: scontrol update NodeName=%s State=DRAIN Reason=state-D",
              host);
}

/* Frees, unregistrations and copies wait for all of the GPU's work, though their names do not say so. */
static bool waits_implicitly(const struct ht_value *call)
{
    const char *name = ht_string(call, "name");
    return ht_starts_with(name, "cu") &&
           (strstr(name, "Free") || strstr(name, "Unregister") || strstr(name, "Memcpy"));
}

/* Returns the call in which a thread waits for a GPU, or NULL. A stalled MPI call may make brief ones. */
static const struct ht_value *gpu_call_of(const struct ht_value *thread)
{
    const struct ht_value *calls = ht_get(thread, "calls"), *call = ht_open_call(thread, "sync");

    if (!call && waits_implicitly(ht_last(calls)))
        call = ht_last(calls);
    return 2 * ht_number(call, "seconds", 0) >= ht_number(ht_at(calls, 0), "seconds", 0) ? call : NULL;
}

static bool waits_for_gpu(const struct ht_job *job, const struct ht_clue *clue)
{
    return gpu_call_of(clue->record) && !is_uninterruptible(job, clue);
}

/* Names the process's other threads that wait for the GPU. Returns whether any thread does so implicitly. */
static bool add_fellow_waiters(struct ht_finding *finding, const struct ht_job *job,
                               const struct ht_clue *clue)
{
    bool implicit = waits_implicitly(gpu_call_of(clue->record));
    int named = 0;

    for (size_t i = 0; i < clue->snapshot->threads.count; i++) {
        const struct ht_thread *other = &clue->snapshot->threads.items[i];
        const struct ht_value *call = gpu_call_of(other->record);
        if (other->record == clue->record || !call || other->moved)
            continue;
        implicit |= waits_implicitly(call);
        if (named++ < MOST_THREADS)
            ht_evidence(finding, "Its thread %d waits too, in %s, called from %s.", other->tid,
                        ht_string(call, "name"), ht_where(job, other->record));
    }
    return implicit;
}

static bool waits_and_was_dumped(const struct ht_job *job, const struct ht_clue *clue)
{
    return waits_for_gpu(job, clue) && ht_last_event(clue->process, "gpu_dump");
}

static bool has_nccl_kernel(const struct ht_finding *finding)
{
    for (size_t i = 0; i < finding->kernels.count; i++)
        if (ht_is_nccl_kernel(finding->kernels.items[i]))
            return true;
    return false;
}

static void advise_on_kernels(struct ht_finding *finding, const struct ht_gpu_dump *dump, bool located,
                              int pid)
{
    const char *slow = "If it is only slow, raise HANGTRAP_TIMEOUT_SYNC.";

    if (located && ht_is_nccl_kernel(finding->kernels.items[0]))
        ht_advise(finding, "that is NCCL's kernel, which waits for other ranks or for the network.");
    else if (located)
        ht_advise(finding, "see what keeps %s from ending%s. %s", ht_kernel_text(dump->items[0].kernel),
                  dump->items[0].line.file ? ht_at_frame(&dump->items[0].line) : "", slow);
    else if (finding->kernels.count && !dump->path)
        ht_advise(finding, "`hangtrap run --abort --gpu-dump` gives the kernel that runs, and its line. %s",
                  slow);
    else
        ht_advise(finding,
                  "look for a kernel that never ends, launched before that call; `cuda-gdb -p %d` and `info "
                  "cuda kernels` name it. %s",
                  pid, slow);
}

void ht_rule_gpu_wait(struct ht_case *c)
{
    struct ht_clues clues = ht_stall_clues(c, waits_for_gpu);
    if (!clues.ranks.count)
        return;
    struct ht_clues dumped = ht_stall_clues(c, waits_and_was_dumped);
    if (dumped.ranks.count)
        clues.best = dumped.best;
    struct ht_gpu_dump dump = ht_gpu_dump_of(c->job, clues.best.process);
    const struct ht_value *call = gpu_call_of(clues.best.record);
    struct ht_finding *finding = ht_explain(c, &clues, HT_LIKELY, "%s waits for work on %s that does not end",
                                            ht_string(call, "name"), ht_gpu_text(ht_get(call, "args")));

    ht_evidence_stall(finding, c->job, &clues.best, call);
    bool located = ht_evidence_kernels(finding, &dump, clues.best.snapshot->event->record, false);
    if (add_fellow_waiters(finding, c->job, &clues.best))
        ht_advise(finding,
                  "a free, unregister or blocking copy waits for running kernels. If one of those waits for "
                  "that thread, this is a deadlock: move the call, or use cudaFreeAsync or cudaMemcpyAsync.");
    if (has_nccl_kernel(finding) && !ht_get(clues.best.snapshot->event->record, "nccl"))
        ht_advise(finding,
                  "an NCCL kernel waits for its peers, and NCCL's calls are not seen, as when it is linked "
                  "statically. Look first at any rank that is not listed here, or link libnccl.so.");
    advise_on_kernels(finding, &dump, located, clues.best.process->pid);
}

static bool follows_peer_access(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return ht_flag(ht_get(gpu_call_of(clue->record), "args"), "after_peer_access");
}

void ht_rule_peer_access(struct ht_case *c)
{
    struct ht_clues clues = ht_stall_clues(c, follows_peer_access);
    if (!clues.ranks.count)
        return;
    const struct ht_event *enabled = ht_last_event(clues.best.process, "peer_access");
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_LIKELY, "the first synchronize after enabling peer access does not return");

    ht_evidence_stall(finding, c->job, &clues.best, gpu_call_of(clues.best.record));
    if (enabled)
        ht_evidence(finding, "It gave GPU %s access to GPU %s, and no synchronize has returned since.",
                    ht_show(ht_get(enabled->record, "gpu")), ht_show(ht_get(enabled->record, "peer")));
    ht_evidence(finding,
                "PCIe ACS or the IOMMU can swallow transfers between GPUs. A kernel that never ends would "
                "look the same.");
    ht_advise(
        finding,
        "as root, `lspci -vvv | grep ACSCtl` should show no SrcValid+. Turn ACS off in the firmware, or "
        "boot with iommu=pt.");
    ht_advise(
        finding,
        "to confirm, run without peer access; for libraries, export NCCL_P2P_DISABLE=1 UCX_TLS=^cuda_ipc");
}

static bool is_active(const struct ht_value *adapter)
{
    const struct ht_value *ports = ht_get(adapter, "ports");

    for (size_t i = 0; i < ht_length(ports); i++)
        if (ht_is(ht_at(ports, i), "state", "ACTIVE"))
            return true;
    return false;
}

/* Returns a host's first active adapter that is, or is not, made for PSM; or NULL. */
static const struct ht_value *active_adapter(const struct ht_value *facts, bool psm)
{
    const struct ht_value *adapters = ht_get(facts, "adapters");

    for (size_t i = 0; i < ht_length(adapters); i++) {
        const struct ht_value *adapter = ht_at(adapters, i);
        const char *words = ht_sprintf("%s %s", ht_string(adapter, "name"), ht_string(adapter, "driver"));
        if (is_active(adapter) && psm == (strstr(words, "qib") || strstr(words, "hfi1")))
            return adapter;
    }
    return NULL;
}

static bool polls_psm_adapter(const struct ht_job *job, const struct ht_clue *clue)
{
    const struct ht_value *innermost = ht_last(ht_get(clue->record, "calls"));
    bool waits_in_library = ht_is(innermost, "class", "mpi") || ht_is(innermost, "class", "progress");

    (void)job;
    return waits_in_library &&
           (ht_is(innermost, "name", "ibv_poll_cq") || ht_is(clue->record, "inner_poll", "ibv_poll_cq")) &&
           active_adapter(clue->facts, true);
}

void ht_rule_adapter_mismatch(struct ht_case *c)
{
    struct ht_clues clues = ht_stall_clues(c, polls_psm_adapter);
    if (!clues.ranks.count)
        return;
    const struct ht_value *other = active_adapter(clues.best.facts, false);
    struct ht_finding *finding = ht_explain(c, &clues, other ? HT_POSSIBLE : HT_LIKELY,
                                            "verbs is polled in vain on %s, an adapter made for PSM",
                                            ht_string(active_adapter(clues.best.facts, true), "name"));

    ht_evidence_stall(finding, c->job, &clues.best, ht_at(ht_get(clues.best.record, "calls"), 0));
    ht_evidence(finding,
                "It polls with ibv_poll_cq. QLogic and Omni-Path adapters do verbs in software, and MPIs "
                "tuned for other adapters can hang on them. So can a fault of the program's own.");
    if (other)
        ht_evidence(finding, "The host also has %s, which may be the one in use.", ht_string(other, "name"));
    ht_advise(finding,
              "use the MPI's PSM channel: `--mca pml cm --mca mtl psm,psm2` for Open MPI, FI_PROVIDER=psm2 "
              "with libfabric, or an MVAPICH2 built --with-device=ch3:psm.");
    ht_advise(finding, "or, on MVAPICH2: export MV2_USE_RDMA_FAST_PATH=0");
}
