#include "common/launcher.h"

#include "common/task.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Arrays, since every process would pay for relocating pointers. */
struct launcher {
    char name[8];
    char rank[24], size[2][24];
    char needs[24];  /* a variable without which `rank` is someone else's */
    char id[2][24];  /* joined by a dot, these name the run */
    char run[2][40]; /* further variables that tell runs apart */
    bool bare;       /* the id is known to users as it is */
};

/* Launchers nest, and the inner one inherits the outer one's variables: inner ones come first. */
static const struct launcher launchers[] = {
    {"openmpi",
     "OMPI_COMM_WORLD_RANK",
     {"OMPI_COMM_WORLD_SIZE"},
     "",
     {"PMIX_NAMESPACE"},
     {"OMPI_MCA_orte_precondition_transports", "OMPI_MCA_ess_base_jobid"},
     false},
    {"hydra", "PMI_RANK", {"PMI_SIZE"}, "MPI_LOCALRANKID", {""}, {"I_MPI_HYDRA_UUID"}, false},
    {"hydra", "PMI_ID", {""}, "MPI_LOCALRANKID", {""}, {""}, false},
    {"flux", "FLUX_TASK_RANK", {"FLUX_JOB_SIZE"}, "", {"FLUX_JOB_ID"}, {"FLUX_JOB_ID_PATH"}, false},
    {"pals", "PALS_RANKID", {"PMI_SIZE"}, "", {"PALS_APID"}, {""}, false},
    {"pmix", "PMIX_RANK", {"PMI_SIZE"}, "", {"PMIX_NAMESPACE"}, {""}, false},
    {"slurm",
     "SLURM_PROCID",
     {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"},
     "SLURM_STEP_ID",
     {"SLURM_JOB_ID", "SLURM_STEP_ID"},
     {"SLURM_RESTART_COUNT", "SLURM_CLUSTER_NAME"},
     true},
    {"hydra", "PMI_RANK", {"PMI_SIZE"}, "", {""}, {"PMI_JOBID"}, false},
};

static const char *const batch_ids[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"};

static const char *get(char *const *environment, const char *name)
{
    return *name ? ht_environment_get(environment, name) : NULL;
}

const char *ht_batch_job(char *const *environment)
{
    const char *id = NULL;
    for (size_t i = 0; i < HT_COUNT(batch_ids) && !id; i++)
        id = get(environment, batch_ids[i]);
    return id;
}

/* Returns a variable's value as a count, or -1. */
static int get_number(char *const *environment, const char *name)
{
    const char *value = get(environment, name);
    char *end;
    long number = value ? strtol(value, &end, 10) : -1;
    return number >= 0 && number < INT_MAX && end != value && !*end ? (int)number : -1;
}

static bool applies(const struct launcher *launcher, char *const *environment)
{
    const char *id = get(environment, launcher->id[0]);
    if (id && strncmp(id, "slurm.pmix.", strlen("slurm.pmix.")) == 0 && strcmp(launcher->name, "pmix") == 0)
        return false; /* Slurm's own row has the better name, and the size */
    return get_number(environment, launcher->rank) >= 0 &&
           (!launcher->needs[0] || get(environment, launcher->needs));
}

/* Hydra gives a run no id, but starts its proxy on every host with the address of one mpiexec. */
static void identify_by_proxy(struct ht_launch *launch, struct ht_text *id)
{
    struct ht_task task;
    int pid = getppid();

    for (int depth = 0; depth < 16 && pid > 0 && ht_task_read(pid, pid, &task); depth++, pid = task.parent) {
        char path[48], words[1024];
        if (!strstr(task.name, "pmi_proxy"))
            continue;
        launch->instance =
            ht_hash(ht_hash(HT_HASH_SEED, &pid, sizeof pid), &task.start_time, sizeof task.start_time);
        ssize_t length = ht_read_file(HT_FORMAT(path, "/proc/%d/cmdline", pid), words, sizeof words);
        for (const char *word = words; word < words + length; word += strlen(word) + 1) {
            const char *next = word + strlen(word) + 1;
            if (strcmp(word, "--control-port") == 0 && next < words + length)
                ht_text_add(id, next);
        }
        return;
    }
}

static void name_run(struct ht_launch *launch, const struct launcher *launcher, char *const *environment)
{
    char id_buffer[80];
    struct ht_text id = HT_TEXT(id_buffer), job = HT_TEXT(launch->job);
    const char *value, *batch = ht_batch_job(environment);

    for (size_t i = 0; i < HT_COUNT(launcher->id); i++)
        if ((value = get(environment, launcher->id[i])))
            ht_text_format(&id, "%s%s", id.length ? "." : "", value);
    if (strcmp(launcher->name, "hydra") == 0)
        identify_by_proxy(launch, &id);
    if (id.length)
        launch->run = ht_hash_string(HT_HASH_SEED, id.data);
    for (size_t i = 0; i < HT_COUNT(launcher->run); i++)
        if ((value = get(environment, launcher->run[i])))
            launch->run = ht_hash_string(launch->run ^ HT_HASH_SEED, value);

    if (!launcher->bare)
        ht_text_format(&job, "%s%s%s%s", batch ? batch : "", batch ? "-" : "", launcher->name,
                       id.length ? "-" : "");
    ht_text_add(&job, id.data);
    ht_make_file_name(launch->job);
}

void ht_launch_detect(struct ht_launch *launch, char *const *environment)
{
    *launch = (struct ht_launch){.size = 1};
    for (const struct launcher *launcher = launchers; launcher < launchers + HT_COUNT(launchers);
         launcher++) {
        if (!applies(launcher, environment))
            continue;
        int size = get_number(environment, launcher->size[0]);
        if (size < 0)
            size = get_number(environment, launcher->size[1]);
        launch->launcher = launcher->name;
        launch->rank = get_number(environment, launcher->rank);
        launch->size = size > launch->rank ? size : 0;
        name_run(launch, launcher, environment);
        return;
    }
}

void ht_make_file_name(char *name)
{
    for (char *at = name; *at; at++) {
        bool plain = (*at >= 'a' && *at <= 'z') || (*at >= 'A' && *at <= 'Z') || (*at >= '0' && *at <= '9');
        if (!plain && (at == name || !strchr(".-_+@", *at)))
            *at = *at == ':' && at != name ? '-' : '_';
    }
}

bool ht_is_launcher_program(const char *name)
{
    static const char *const prefixes[] = {"mpirun", "mpiexec", "orted", "orterun",         "prte",
                                           "hydra_", "srun",    "flux-", "nvidia-container"};
    for (size_t i = 0; i < HT_COUNT(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}
