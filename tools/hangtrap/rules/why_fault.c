/* Why a rank crashed. */
#include "tools/hangtrap/rules/why.h"

#include <inttypes.h>
#include <string.h>

/* A page fault needs one free page, but other ranks may have given a few back since. */
#define NO_SPACE (256 << 10)

static bool is_under_ucx(const struct ht_job *job, const struct ht_clue *clue)
{
    const struct ht_trace *trace = ht_trace_of(job, clue->record);
    return ht_trace_has_module(trace, "libucp") || ht_trace_has_module(trace, "libuct");
}

static bool sent_gpu_memory(const struct ht_job *job, const struct ht_clue *clue)
{
    return ht_ledger_entry(clue->record, "device") &&
           (is_under_ucx(job, clue) || ht_open_call(clue->record, "mpi") ||
            ht_starts_with(ht_string(clue->record, "within"), "MPI_") ||
            ht_trace_has_module(ht_trace_of(job, clue->record), "libmpi"));
}

/* Without a peer-memory module, no-peermem is the better answer. */
static bool pinned_gpu_memory_as_host_memory(const struct ht_job *job, const struct ht_clue *clue)
{
    return ht_verbs_failed(clue, "EFAULT") && ht_get(clue->facts, "peer_memory") &&
           sent_gpu_memory(job, clue);
}

static void advise_on_ucx(struct ht_finding *finding, const struct ht_value *facts)
{
    const char *transports = ht_variable_in(facts, "UCX_TLS");
    bool lacks_module = ht_library_in(facts, "libucp") && !ht_library_in(facts, "libuct_cuda");

    if (lacks_module) {
        ht_evidence(finding, "UCX (%s) has no CUDA module loaded.",
                    ht_string(ht_library_in(facts, "libucp"), "path"));
        ht_advise(finding,
                  "use a UCX built with --with-cuda; `ucx_info -d | grep cuda_copy` must print something.");
    }
    if (ht_lacks_cuda_copy(transports)) {
        ht_evidence(finding, "UCX_TLS=%s leaves out cuda_copy.", transports);
        if (transports[0] == '^')
            ht_advise(finding, "take cuda and cuda_copy out of the list that UCX_TLS excludes.");
        else
            ht_advise(finding, "export UCX_TLS=%s",
                      ht_shell_word(ht_sprintf("%s,cuda_copy,cuda_ipc", transports)));
    } else if (!lacks_module) {
        ht_advise(finding, "UCX may have cached the range as host memory; export UCX_MEMTYPE_CACHE=n");
    }
}

void ht_rule_gpu_pointer(struct ht_case *c)
{
    struct ht_clues clues = ht_fault_clues(c, sent_gpu_memory);
    if (!clues.ranks.count)
        clues = ht_failure_clues(c, "bad_copy", sent_gpu_memory);
    if (!clues.ranks.count)
        clues = ht_failure_clues(c, "failure", pinned_gpu_memory_as_host_memory);
    if (!clues.ranks.count)
        return;
    const struct ht_clue *clue = &clues.best;
    bool ucx = is_under_ucx(c->job, clue);
    /* Proof: the kernel refused an access by the library's code, at an address that the ledger holds as
     * device memory. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_CERTAIN, "%s took GPU memory for host memory", ucx ? "UCX" : "MPI");

    if (ht_get(clue->record, "call"))
        ht_evidence_failure(finding, c->job, clue);
    else
        ht_evidence(finding, "Rank %d got %s at %#" PRIx64 ", under %s.", clue->process->rank,
                    ht_get(clue->record, "signal")
                        ? ht_string(clue->record, "signal")
                        : ht_sprintf("EFAULT from %s", ht_string(clue->record, "function")),
                    ht_hex(clue->record, "address"), ht_where(c->job, clue->record));
    ht_evidence(finding, "That is GPU memory: %s.",
                ht_ledger_text(c->job, ht_ledger_entry(clue->record, "device")));
    if (ucx)
        advise_on_ucx(finding, clue->facts);
    else
        ht_advise(finding,
                  "use a CUDA-aware MPI, with its GPU support on (MPIR_CVAR_ENABLE_GPU=1, MV2_USE_CUDA=1, "
                  "MPICH_GPU_SUPPORT_ENABLED=1).");
    ht_advise(finding, "or copy the buffer to host memory before handing it over.");
    ht_evidence_trace(finding, ht_trace_of(c->job, clue->record));
}

static bool overflowed(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return ht_flag(clue->record, "overflow");
}

/* Returns the function with the most frames, if there are enough to call it recursion. */
static const char *recurring_function(const struct ht_trace *trace)
{
    const struct ht_frame *best = NULL;
    size_t most = 7;

    for (size_t i = 0; i < trace->count; i++) {
        size_t count = 0;
        for (size_t j = i; j < trace->count; j++)
            count += trace->items[j].offset == trace->items[i].offset &&
                     trace->items[j].function == trace->items[i].function;
        if (count > most) {
            most = count;
            best = &trace->items[i];
        }
    }
    return best ? ht_frame_text(best) : NULL;
}

void ht_rule_stack_overflow(struct ht_case *c)
{
    struct ht_clues clues = ht_fault_clues(c, overflowed);
    if (!clues.ranks.count)
        return;
    const struct ht_value *fault = clues.best.record;
    const char *recursion = recurring_function(ht_trace_of(c->job, fault));
    uint64_t size = (uint64_t)ht_int(fault, "stack_size", 0);
    /* Proof: the fault's address is at the limit of that thread's stack. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_CERTAIN, "%s ran out of stack in %s",
                   ht_flag(fault, "main") ? "the main thread" : "a thread", ht_where(c->job, fault));

    ht_evidence(finding, "Rank %d got %s at %#" PRIx64 ", the limit of a stack of %s.",
                clues.best.process->rank, ht_string(fault, "signal"), ht_hex(fault, "address"),
                ht_bytes(size));
    if (recursion)
        ht_advise(finding, "check that the recursion through %s ends.", recursion);
    if (ht_flag(fault, "main"))
        ht_advise(
            finding,
            "raise the limit where the ranks start, in the job script or a wrapper: ulimit -s unlimited");
    else
        ht_advise(finding,
                  "for OpenMP threads, export OMP_STACKSIZE=%" PRIu64 "M; other threads take a finite "
                  "`ulimit -s` or pthread_attr_setstacksize.",
                  size < (16 << 20) ? 64 : size >> 18);
    if (!recursion)
        ht_advise(finding, "or move large local arrays to the heap.");
}

static bool touched_full_tmpfs(const struct ht_job *job, const struct ht_clue *clue)
{
    const struct ht_value *mapping = ht_at(ht_get(clue->record, "mappings"), 0);

    (void)job;
    return ht_is(clue->record, "signal", "SIGBUS") && ht_flag(mapping, "tmpfs") &&
           ht_int(mapping, "free", NO_SPACE) < NO_SPACE;
}

void ht_rule_shm_full(struct ht_case *c)
{
    struct ht_clues clues = ht_fault_clues(c, touched_full_tmpfs);
    if (!clues.ranks.count)
        return;
    const struct ht_value *mapping = ht_at(ht_get(clues.best.record, "mappings"), 0);
    const char *path = ht_string(mapping, "path");
    const char *folder = ht_starts_with(path, "/dev/shm/")
                             ? "/dev/shm"
                             : ht_sprintf("%.*s", (int)(ht_base_name(path) - path), path);
    /* Proof: no page was free just after the fault. With some free, it may lie past the end of the file. */
    struct ht_finding *finding =
        ht_explain(c, &clues, ht_int(mapping, "free", 1) == 0 ? HT_CERTAIN : HT_LIKELY,
                   "shared memory in %s is full", folder);

    ht_evidence(finding, "Rank %d got SIGBUS in %s, touching a page of %s.", clues.best.process->rank,
                ht_where(c->job, clues.best.record), path);
    ht_evidence(finding, "That file is in a tmpfs with %s free.",
                ht_bytes((uint64_t)ht_int(mapping, "free", 0)));
    ht_advise(finding, "look for what earlier jobs left: df -h %s; ls -lS %s", ht_shell_word(folder),
              ht_shell_word(folder));
    ht_advise(finding,
              "enlarge it: `mount -o remount,size=50%% /dev/shm` as root, or `docker run --shm-size=8g`.");
}
