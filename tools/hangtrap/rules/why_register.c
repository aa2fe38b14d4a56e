/* Why a registration failed. A failure has one explanation: a race is blamed only if nothing else fits. */
#include "tools/hangtrap/rules/why.h"

#include "common/probe.h"

#include <inttypes.h>
#include <string.h>

enum {
    CUDA_INVALID_VALUE = 1,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_OPERATING_SYSTEM = 304,
    CUDA_ALREADY_REGISTERED = 712,
    CUDA_NOT_SUPPORTED = 801,
    CUDA_UNKNOWN = 999,
    CUDA_REGISTER_READ_ONLY = 8,
    VERBS_ACCESS_WRITES = 1 | 2 | 8 | 16,
    SMALLEST_PAGE = 4096,
};

static bool failed_for_good(const struct ht_clue *clue)
{
    return ht_get(clue->record, "attempts") && !ht_flag(clue->record, "recovered");
}

static uint64_t bytes_in(const struct ht_value *record, const char *key)
{
    return (uint64_t)ht_int(record, key, 0);
}

/* The kernel counts whole pages. */
static uint64_t bytes_requested(const struct ht_clue *clue)
{
    const struct ht_value *range = ht_failed_arguments(clue);
    uint64_t span = ht_hex(range, "address") % SMALLEST_PAGE + bytes_in(range, "length");

    return (span + SMALLEST_PAGE - 1) / SMALLEST_PAGE * SMALLEST_PAGE;
}

static bool passed_memlock(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return failed_for_good(clue) && (ht_verbs_failed(clue, "ENOMEM") || ht_verbs_failed(clue, "EPERM")) &&
           ht_get(clue->record, "memlock") && !ht_flag(clue->record, "memlock_exempt") &&
           bytes_in(clue->record, "pinned") + bytes_requested(clue) > bytes_in(clue->record, "memlock");
}

void ht_rule_memlock(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", passed_memlock);
    if (!clues.ranks.count)
        return;
    const struct ht_value *failure = clues.best.record;
    /* Proof: the kernel gave this limit's error, and by its own figures the request passes it. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_CERTAIN, "a registration passed the memlock limit of %s",
                   ht_bytes(bytes_in(failure, "memlock")));

    ht_evidence_failure(finding, c->job, &clues.best);
    ht_evidence(finding,
                "It had %s pinned and asked for %s more. The limit is the rank's own, whatever a login "
                "shell says.",
                ht_bytes(bytes_in(failure, "pinned")), ht_bytes(bytes_requested(&clues.best)));
    ht_advise(finding, "raise it where the ranks start: ulimit -l unlimited");
    ht_advise(finding,
              "if that is refused, the launcher's daemon has the limit: set LimitMEMLOCK=infinity in the "
              "unit of slurmd, pbs_mom or sshd. Under Slurm, also try `srun --propagate=NONE`.");
}

/* madvise, by which verbs protects a range from fork, reports the same shortage as EAGAIN. */
static bool ran_out_of_mappings(const struct ht_job *job, const struct ht_clue *clue)
{
    int64_t limit = ht_int(clue->record, "max_map_count", 0);

    return failed_for_good(clue) && !passed_memlock(job, clue) && limit > HT_FEW_MAPPINGS &&
           ht_int(clue->record, "map_count", 0) >= limit - HT_FEW_MAPPINGS &&
           (ht_verbs_failed(clue, "ENOMEM") || ht_verbs_failed(clue, "EAGAIN") ||
            ht_cuda_failed(clue, CUDA_OUT_OF_MEMORY));
}

void ht_rule_map_count(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", ran_out_of_mappings);
    if (!clues.ranks.count)
        return;
    uint64_t limit = bytes_in(clues.best.record, "max_map_count");
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_LIKELY, "a registration ran out of memory mappings");

    ht_evidence_failure(finding, c->job, &clues.best);
    ht_evidence(finding, "The process has %s mappings, and vm.max_map_count is %" PRIu64 ".",
                ht_show(ht_get(clues.best.record, "map_count")), limit);
    ht_advise(finding, "as root: sysctl -w vm.max_map_count=%" PRIu64, limit < 262144 ? 1048576 : 4 * limit);
    ht_advise(finding,
              "fork protection splits a mapping for each registration. If the program does not fork, unset "
              "RDMAV_FORK_SAFE and IBV_FORK_SAFE, and export UCX_IB_FORK_INIT=n");
}

/* Files in memory, which may be pinned, have paths too. */
static bool is_disk_file(const struct ht_value *mapping)
{
    const char *path = ht_string(mapping, "path");

    return path[0] == '/' && strchr(ht_string(mapping, "permissions"), 's') && !ht_flag(mapping, "tmpfs") &&
           !ht_starts_with(path, "/dev/") && !ht_starts_with(path, "/SYSV") &&
           !ht_starts_with(path, "/memfd:") && !strstr(path, "huge");
}

/* What is wrong with a range; `what` is NULL if nothing is. */
struct flaw {
    const char *what, *advice;
    const struct ht_value *mapping;
    enum ht_confidence confidence;
};

/* Proof, where it is certain: the ledger or the process's own mappings show a range that no driver can pin as
 * was asked. Some file systems do let their pages be pinned. */
static struct flaw flaw_of(const struct ht_clue *clue)
{
    const struct ht_value *mappings = ht_get(clue->record, "mappings");
    int64_t flags = ht_int(ht_failed_arguments(clue), "flags", 0);
    bool cuda = ht_is(clue->record, "api", "cuda");
    bool writes = cuda ? !(flags & CUDA_REGISTER_READ_ONLY) : flags & VERBS_ACCESS_WRITES;

    if (ht_ledger_entry(clue->record, "device"))
        return (struct flaw){cuda ? "GPU memory" : NULL, "register host memory only.", NULL, HT_CERTAIN};
    if (ht_flag(clue->record, "unmapped"))
        return (struct flaw){ht_length(mappings) ? "partly unmapped" : "unmapped",
                             "fix the address or length, and check that the buffer was not freed.",
                             ht_last(mappings), HT_CERTAIN};
    for (size_t i = 0; i < ht_length(mappings); i++) {
        const struct ht_value *mapping = ht_at(mappings, i);
        const char *permissions = ht_string(mapping, "permissions");
        if (ht_starts_with(permissions, "--"))
            return (struct flaw){"inaccessible",
                                 "fix the address or length: it reaches a guard page or a reservation.",
                                 mapping, HT_CERTAIN};
        if (writes && ht_starts_with(permissions, "r-"))
            return (struct flaw){"read-only",
                                 cuda ? "copy it to writable memory, or pass cudaHostRegisterReadOnly."
                                      : "copy it to writable memory, or ask for no write access.",
                                 mapping, HT_CERTAIN};
        if ((writes || cuda) && is_disk_file(mapping))
            return (struct flaw){"a mapped disk file",
                                 "copy it to anonymous memory, or keep the file in /dev/shm.", mapping,
                                 HT_LIKELY};
    }
    return (struct flaw){0};
}

static bool has_bad_range(const struct ht_job *job, const struct ht_clue *clue)
{
    return failed_for_good(clue) && flaw_of(clue).what && !passed_memlock(job, clue) &&
           (ht_verbs_failed(clue, "EFAULT") || ht_verbs_failed(clue, "EOPNOTSUPP") ||
            (ht_verbs_failed(clue, "ENOMEM") && ht_flag(clue->record, "unmapped")) ||
            ht_cuda_failed(clue, CUDA_INVALID_VALUE) || ht_cuda_failed(clue, CUDA_OPERATING_SYSTEM) ||
            ht_cuda_failed(clue, CUDA_NOT_SUPPORTED));
}

void ht_rule_bad_range(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", has_bad_range);
    if (!clues.ranks.count)
        return;
    struct flaw flaw = flaw_of(&clues.best);
    const struct ht_value *device = ht_ledger_entry(clues.best.record, "device");
    struct ht_finding *finding = ht_explain(c, &clues, flaw.confidence, "the range given to %s is %s",
                                            ht_failed_call(&clues.best), flaw.what);

    ht_evidence_failure(finding, c->job, &clues.best);
    if (flaw.mapping)
        ht_evidence(finding, "It overlaps the mapping %" PRIx64 "-%" PRIx64 " %s %s.",
                    ht_hex(flaw.mapping, "start"), ht_hex(flaw.mapping, "end"),
                    ht_string(flaw.mapping, "permissions"),
                    ht_string(flaw.mapping, "path")[0] ? ht_string(flaw.mapping, "path") : "(anonymous)");
    if (device)
        ht_evidence(finding, "It overlaps %s.", ht_ledger_text(c->job, device));
    ht_advise(finding, "%s", flaw.advice);
}

static bool was_registered(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return failed_for_good(clue) && ht_cuda_failed(clue, CUDA_ALREADY_REGISTERED);
}

void ht_rule_already_registered(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", was_registered);
    if (!clues.ranks.count)
        return;
    const struct ht_value *earlier = ht_ledger_entry(clues.best.record, "registered");
    earlier = earlier ? earlier : ht_ledger_entry(clues.best.record, "pinned");
    const struct ht_frame *owner = ht_frame_of(c->job, earlier, "at");
    /* Proof: the driver's own error says so. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_CERTAIN, "the range is already registered with CUDA");

    ht_evidence_failure(finding, c->job, &clues.best);
    if (earlier)
        ht_evidence(finding, "It overlaps %s.", ht_ledger_text(c->job, earlier));
    else
        ht_evidence(finding, "The earlier registration is not in hangtrap's ledger.");
    if (owner && owner->user)
        ht_advise(finding, "unregister the range of %s before it is freed or registered again.",
                  ht_frame_line(owner));
    else
        ht_advise(finding, "unregister each range before it is freed or registered again.");
    if (ht_library_in(clues.best.facts, "libucp"))
        ht_advise(finding, "UCX's cache can keep a buffer registered after free; to rule that out, export "
                           "UCX_RCACHE_ENABLE=n");
}

static bool lacks_peer_memory(const struct ht_job *job, const struct ht_clue *clue)
{
    return failed_for_good(clue) && ht_is(clue->record, "api", "verbs") && clue->facts &&
           !ht_get(clue->facts, "peer_memory") && ht_ledger_entry(clue->record, "device") &&
           !passed_memlock(job, clue);
}

void ht_rule_no_peermem(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", lacks_peer_memory);
    if (!clues.ranks.count)
        return;
    /* The host may have a peer-memory module that hangtrap does not know by name. */
    struct ht_finding *finding = ht_explain(c, &clues, HT_LIKELY, "the adapter cannot register GPU memory");

    ht_evidence_failure(finding, c->job, &clues.best);
    ht_evidence(finding, "That is GPU memory: %s.",
                ht_ledger_text(c->job, ht_ledger_entry(clues.best.record, "device")));
    ht_evidence(finding, "No peer-memory module is loaded, and the call did not use a dmabuf.");
    ht_advise(finding, "as root on each host: modprobe nvidia-peermem");
    ht_advise(finding,
              "or do without GPUDirect RDMA: export UCX_IB_GPU_DIRECT_RDMA=no NCCL_NET_GDR_LEVEL=LOC");
}

static bool lost_race(const struct ht_job *job, const struct ht_clue *clue)
{
    bool may_pass = ht_verbs_failed(clue, "ENOMEM") || ht_verbs_failed(clue, "EAGAIN") ||
                    ht_verbs_failed(clue, "EBUSY") || ht_cuda_failed(clue, CUDA_INVALID_VALUE) ||
                    ht_cuda_failed(clue, CUDA_OUT_OF_MEMORY) || ht_cuda_failed(clue, CUDA_OPERATING_SYSTEM) ||
                    ht_cuda_failed(clue, CUDA_UNKNOWN);

    return failed_for_good(clue) && may_pass && ht_int(clue->record, "in_flight", 0) > 0 &&
           !passed_memlock(job, clue) && !ran_out_of_mappings(job, clue) && !has_bad_range(job, clue) &&
           !lacks_peer_memory(job, clue);
}

static bool passed_on_retry(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return ht_flag(clue->record, "recovered");
}

static void describe_race(struct ht_finding *finding, const struct ht_job *job, const struct ht_clue *clue)
{
    const struct ht_value *rivals = ht_get(clue->record, "rivals");
    const struct ht_host *host = clue->process->host;
    struct ht_ranks ranks = {0};

    for (size_t i = 0; i < ht_length(rivals); i++)
        ht_ranks_add(&ranks, (int)ht_int(ht_at(rivals, i), "rank", 0));
    ht_evidence_failure(finding, job, clue);
    if (ranks.count)
        ht_evidence(finding,
                    "Registering on that host at the same moment: %s. Pinning may have to move a page, "
                    "which fails while another process pins it.",
                    ht_ranks_text(&ranks));
    else
        ht_evidence(finding, "No other registration of this job was in flight; another job's may have been.");
    if (ht_flag(clue->record, "private"))
        ht_advise(finding,
                  "serialize private memory too, since this driver needs it: export HANGTRAP_SERIALIZE=all");
    else if (!ht_flag(clue->record, "serialized"))
        ht_advise(finding, "let hangtrap serialize registrations: export HANGTRAP_SERIALIZE=cuda,verbs");
    else if (ranks.count && strcmp(ht_host_setting(host, "HANGTRAP_SLOTS"), "1") != 0)
        ht_advise(finding, "serialize them fully: export HANGTRAP_SLOTS=1");
    else
        ht_advise(finding, "they are serialized already; if it recurs, export HANGTRAP_RETRIES=5");
    ht_advise(finding, "in the program, have the ranks of a host take turns to register shared pages.");
}

void ht_rule_registration_race(struct ht_case *c)
{
    struct ht_clues lost = ht_failure_clues(c, "failure", lost_race);
    struct ht_clues retried = ht_failure_clues(c, "failure", passed_on_retry);

    if (lost.ranks.count) {
        bool retried_in_vain = ht_int(lost.best.record, "attempts", 1) > 1;
        describe_race(ht_explain(c, &lost, retried_in_vain ? HT_POSSIBLE : HT_LIKELY,
                                 "%s failed while another registration was in flight",
                                 ht_failed_call(&lost.best)),
                      c->job, &lost.best);
    } else if (retried.ranks.count) {
        struct ht_finding *finding = ht_explain(c, &retried, HT_LIKELY,
                                                "%s failed, and succeeded when hangtrap "
                                                "tried it again",
                                                ht_failed_call(&retried.best));
        finding->survived = true;
        describe_race(finding, c->job, &retried.best);
    }
}
