/* Who this process is, according to whatever launched it. Nothing here allocates. */
#ifndef HT_LAUNCHER_H
#define HT_LAUNCHER_H

#include "common/settings.h"

struct ht_launch {
    const char *launcher; /* "torchrun", "openmpi", "hydra", "slurm", "pmix", "flux", "pals", or NULL */
    int rank, size;       /* 0 and 1 with no launcher; size is 0 if the launcher does not tell */
    char job[HT_JOB_MAX]; /* the launcher's name for the run, or empty */
    uint64_t run;         /* equal on all hosts of a run, and rarely equal for two runs */
    uint64_t instance;    /* if not 0, tells apart two runs on this host whose `run` is equal */

    /* A process that MPI_Comm_spawn made has the job of its parents, and the rank of its own world. */
    bool spawned;
    int world; /* the launcher's number for that world, or 0; then the next three tell worlds apart */
    int local_rank, task; /* `task` is the pid that the launcher started: this one, or an ancestor's */
    uint64_t task_start;  /* in clock ticks */
    int singleton;        /* the pid of the first parent, if no launcher started that one; else 0 */
    char singleton_program[64];
};

void ht_launch_detect(struct ht_launch *launch, char *const *environment);

/* Says whether a command line is that of torchrun, or of another launcher that loads PyTorch itself. */
bool ht_is_torch_launcher(char *const *argv);

/* Returns the batch system's id of the job around this process, or NULL. */
const char *ht_batch_job(char *const *environment);

/* Makes a job's or host's name safe as a file name, in place. */
void ht_make_file_name(char *name);

/* Says whether a program starts ranks. Inside another launcher it has a rank's variables, and it may load a
 * GPU's driver to learn the node's layout. */
bool ht_is_launcher_program(const char *name);

#endif
