/* wrong-launcher: an MPI that does not understand its launcher makes each process a world of its own. */
#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/rules/rule.h"

#include <string.h>

static const char *launcher_text(const char *launcher)
{
    static const char *const names[][2] = {{"openmpi", "Open MPI's mpirun"},
                                           {"hydra", "the mpiexec of MPICH or one of its kin (Hydra)"},
                                           {"slurm", "srun"},
                                           {"pmix", "a PMIx launcher"},
                                           {"flux", "Flux"},
                                           {"pals", "PALS"}};
    for (size_t i = 0; i < HT_COUNT(names); i++)
        if (strcmp(launcher, names[i][0]) == 0)
            return names[i][1];
    return launcher;
}

static const char *linked_file(const struct ht_job *job, const struct ht_proc *process)
{
    const struct ht_value *libraries = ht_get(ht_facts_of(job, process), "libraries");

    for (size_t i = 0; i < ht_length(libraries); i++) {
        const char *path = ht_string(ht_at(libraries, i), "path");
        if (ht_starts_with(ht_base_name(path), "libmpi.") || ht_starts_with(ht_base_name(path), "libmpich."))
            return ht_sprintf(", from %s", path);
    }
    return "";
}

static const char *without_tabs(const char *text)
{
    char *copy = (char *)ht_sprintf("%s", text);
    for (char *tab = copy; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return copy;
}

void ht_rule_wrong_launcher(struct ht_case *c)
{
    const struct ht_events *inits = ht_events_of(c->job, "mpi_init");
    const struct ht_event *init = NULL;
    const struct ht_value *launched = NULL;
    struct ht_ranks ranks = {0};

    for (size_t i = 0; i < inits->count; i++) {
        const struct ht_proc *process = inits->items[i]->process;
        const struct ht_value *start = process->start ? process->start->record : NULL;
        /* torchrun's workers are not meant to share an MPI, and nor are programs that a rank starts. */
        if (process->forked || !ht_get(start, "launcher") || ht_is(start, "launcher", "torchrun"))
            continue;
        if (ht_int(inits->items[i]->record, "size", 0) != 1)
            return;
        int64_t rank = ht_int(start, "rank", 0);
        if (rank < c->job->size && (rank > 0 || ht_int(start, "size", 0) != 1))
            HT_PUSH(ranks, (int)rank);
        init = init ? init : inits->items[i];
        launched = launched ? launched : start;
    }
    ht_ranks_settle(&ranks);
    if (!init || !ranks.count || (ranks.count == 1 && ht_int(launched, "size", 0) <= 1))
        return;

    const char *launcher = ht_string(launched, "launcher");
    const char *library = without_tabs(ht_string(init->record, "library"));
    struct ht_finding *finding = ht_find(
        c, HT_LIKELY, "the launcher started %d processes, but each is rank 0 of 1 to its MPI", c->job->size);
    for (int rank = 0; rank < c->job->size; rank++)
        ht_blame(finding, rank);
    ht_evidence(finding, "They were started by %s.", launcher_text(launcher));
    ht_evidence(finding, "The program is linked with %s%s.",
                *library ? library : "an MPI that did not connect to it", linked_file(c->job, init->process));
    ht_evidence(finding, "So each ran the whole program alone, and could exchange nothing with the others.");
    if (strcmp(launcher, "slurm") == 0)
        ht_advise(
            finding,
            "give srun the --mpi= that this MPI was built for (`srun --mpi=list`), or use its own mpiexec.");
    else
        ht_advise(finding, "start it with the mpiexec of that MPI, or rebuild it with the launcher's mpicc.");
}
