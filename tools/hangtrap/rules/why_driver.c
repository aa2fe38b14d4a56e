/* Why CUDA did not start. */
#include "tools/hangtrap/rules/why.h"

#include <string.h>

enum {
    CUDA_STUB_LIBRARY = 34,
    CUDA_DEVICE_UNAVAILABLE = 46,
    CUDA_INVALID_DEVICE = 101,
    CUDA_DRIVER_MISMATCH = 803,
    CUDA_COMPAT_NOT_SUPPORTED = 804,
};

static const struct ht_value *libcuda_of(const struct ht_clue *clue)
{
    return ht_library_in(clue->facts, "libcuda");
}

static const char *libcuda_path(const struct ht_clue *clue)
{
    const char *path = ht_string(libcuda_of(clue), "path");
    return path[0] ? path : ht_string(clue->record, "library");
}

/* The loader joins an entry and a name with one slash. */
static bool entry_leads_to(const char *entry, size_t length, const char *path)
{
    size_t folder = (size_t)(ht_base_name(path) - path);

    while (length > 1 && entry[length - 1] == '/')
        length--;
    return length + 1 == folder && strncmp(entry, path, length) == 0;
}

/* Says how the loader came to a wrong libcuda, and how to stop that. */
static void advise_on_search_path(struct ht_finding *finding, const struct ht_clue *clue)
{
    const char *path = libcuda_path(clue), *culprit = NULL, *rest = NULL;

    for (const char *entry = ht_variable_in(clue->facts, "LD_LIBRARY_PATH"); *entry; entry += *entry == ':') {
        int length = (int)strcspn(entry, ":");
        if (entry_leads_to(entry, (size_t)length, path))
            culprit = ht_sprintf("%.*s", length, entry);
        else
            rest = ht_sprintf("%s%s%.*s", rest ? rest : "", rest ? ":" : "", length, entry);
        entry += length;
    }
    if (culprit) {
        ht_evidence(finding, "The loader found it through %s in LD_LIBRARY_PATH.", culprit);
        ht_advise(finding, "drop that entry: %s",
                  rest ? ht_sprintf("export LD_LIBRARY_PATH=%s", ht_shell_word(rest))
                       : "unset LD_LIBRARY_PATH");
    } else {
        ht_advise(
            finding,
            "see what leads to it, and drop that: readelf -d %s | grep PATH; ldconfig -p | grep libcuda",
            ht_shell_word(ht_string(ht_at(ht_get(clue->facts, "command"), 0), NULL)));
    }
}

static bool stub_answered(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return ht_cuda_failed(clue, CUDA_STUB_LIBRARY);
}

static bool loaded_stub(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return strstr(libcuda_path(clue), "/stubs/") || strstr(ht_string(libcuda_of(clue), "file"), "/stubs/");
}

/* Hosts with no GPU load the stub on purpose, so by itself it explains no stall or crash. */
static bool program_gave_up(const struct ht_episode *episode)
{
    return episode->failed && (!episode->cause || strcmp(episode->cause->type, "mpi_abort") == 0);
}

void ht_rule_stub_libcuda(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", stub_answered);
    bool answered = clues.ranks.count;
    if (!answered)
        clues = ht_fact_clues(c, loaded_stub);
    if (!clues.ranks.count)
        return;
    if (!answered && !program_gave_up(c->episode)) {
        ht_remark(c, "%s loaded the toolkit's stub, %s, and so can use no GPU.",
                  ht_capital(ht_ranks_text(&clues.ranks)), libcuda_path(&clues.best));
        return;
    }
    /* Proof: only the stub gives this error. A clue from the facts alone is no more than likely. */
    struct ht_finding *finding =
        ht_explain(c, &clues, HT_CERTAIN, "libcuda is the toolkit's stub, not the driver");

    if (answered)
        ht_evidence_failure(finding, c->job, &clues.best);
    ht_evidence(finding, "It loaded %s, which is only for linking.", libcuda_path(&clues.best));
    advise_on_search_path(finding, &clues.best);
}

/* A file named libcuda.so.1 does not tell its release. */
static bool knows_both_versions(const struct ht_clue *clue)
{
    return strchr(ht_string(libcuda_of(clue), "version"), '.') && ht_get(clue->facts, "nvidia");
}

static bool versions_differ(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return knows_both_versions(clue) && !ht_is(clue->facts, "nvidia", ht_string(libcuda_of(clue), "version"));
}

static bool refused_module(const struct ht_job *job, const struct ht_clue *clue)
{
    return (ht_cuda_failed(clue, CUDA_DRIVER_MISMATCH) || ht_cuda_failed(clue, CUDA_COMPAT_NOT_SUPPORTED)) &&
           (versions_differ(job, clue) || !knows_both_versions(clue));
}

static bool stalled_starting(const struct ht_job *job, const struct ht_clue *clue)
{
    return ht_open_call(clue->record, "context") && versions_differ(job, clue);
}

static const char *versions_text(const struct ht_clue *clue)
{
    if (!knows_both_versions(clue))
        return ht_sprintf("libcuda is %s; its version or the kernel module's is not known",
                          libcuda_path(clue));
    return ht_sprintf("libcuda is %s, from %s, but the kernel module is %s",
                      ht_string(libcuda_of(clue), "version"), libcuda_path(clue),
                      ht_string(clue->facts, "nvidia"));
}

void ht_rule_driver_mismatch(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", refused_module);
    if (!clues.ranks.count)
        clues = ht_stall_clues(c, stalled_starting);
    if (!clues.ranks.count) {
        clues = ht_fact_clues(c, versions_differ);
        if (clues.ranks.count)
            ht_remark(c, "For %s, %s. That is in order only for NVIDIA's forward-compatibility package.",
                      ht_ranks_text(&clues.ranks), versions_text(&clues.best));
        return;
    }
    const struct ht_clue *clue = &clues.best;
    /* Proof: the driver's own error says so. */
    struct ht_finding *finding = ht_explain(c, &clues, clue->event ? HT_CERTAIN : HT_LIKELY,
                                            "libcuda does not match the kernel's NVIDIA module");

    if (clue->event)
        ht_evidence_failure(finding, c->job, clue);
    else
        ht_evidence_stall(finding, c->job, clue, ht_open_call(clue->record, "context"));
    ht_evidence(finding, "Its %s.", versions_text(clue));
    advise_on_search_path(finding, clue);
    ht_advise(finding,
              "if that is the host's own libcuda, the driver was updated under a running kernel: reboot.");
}

/* Returns another process of the host that has a context on the GPU that a failed call wanted, or NULL. */
static const struct ht_proc *holder_of(const struct ht_clue *clue)
{
    const char *bus = ht_string(ht_failed_arguments(clue), "bus");
    const struct ht_events *events = &clue->process->host->events;

    for (size_t i = 0; bus[0] && i < events->count; i++) {
        const struct ht_event *event = events->items[i];
        if (strcmp(event->type, "context") == 0 && event->process != clue->process &&
            ht_is(event->record, "bus", bus) &&
            !(event->process->exit && event->process->exit->mono < clue->event->mono))
            return event->process;
    }
    return NULL;
}

/* Error 101 more often means a GPU that does not exist, so it takes a holder to be sure. */
static bool found_gpu_taken(const struct ht_job *job, const struct ht_clue *clue)
{
    (void)job;
    return ht_is(ht_get(clue->record, "call"), "class", "context") &&
           (ht_cuda_failed(clue, CUDA_DEVICE_UNAVAILABLE) ||
            (ht_cuda_failed(clue, CUDA_INVALID_DEVICE) && holder_of(clue)));
}

void ht_rule_exclusive_mode(struct ht_case *c)
{
    struct ht_clues clues = ht_failure_clues(c, "failure", found_gpu_taken);
    if (!clues.ranks.count)
        return;
    const struct ht_proc *holder = holder_of(&clues.best);
    struct ht_finding *finding =
        ht_explain(c, &clues, holder ? HT_LIKELY : HT_POSSIBLE, "%s admits one process, and %s holds it",
                   ht_gpu_text(ht_failed_arguments(&clues.best)),
                   holder ? ht_sprintf("rank %d", holder->rank) : "one outside this job");

    ht_evidence_failure(finding, c->job, &clues.best);
    if (holder)
        ht_evidence(finding, "%s (pid %d) has a context on it.", ht_capital(ht_process_text(holder)),
                    holder->pid);
    ht_advise(finding,
              "give each rank a GPU of its own: cudaSetDevice(local rank), or `srun --gpus-per-task=1`.");
    ht_advise(finding, "or share it through MPS: nvidia-cuda-mps-control -d");
    ht_advise(finding, "to see the mode and its holders: nvidia-smi -q -d COMPUTE,PIDS");
}
