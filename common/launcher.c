#include "common/launcher.h"

#include "common/ancestors.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define WORLD_BITS 0xffffUL

/* Arrays, since every process would pay for relocating pointers. */
struct launcher {
    char name[12];
    char rank[24], size[2][24];
    char needs[24];  /* a variable without which `rank` is someone else's */
    char id[2][24];  /* joined by a dot, these name the run */
    char run[2][40]; /* further variables that tell runs apart */
    bool bare;       /* the id is known to users as it is */
};

/* Launchers nest, and the inner one inherits the outer one's variables: inner ones come first. */
static const struct launcher launchers[] = {
    {"torchrun",
     "RANK",
     {"WORLD_SIZE"},
     "TORCHELASTIC_RUN_ID",
     {"TORCHELASTIC_RUN_ID"},
     {"MASTER_ADDR", "MASTER_PORT"},
     false},
    {"openmpi",
     "OMPI_COMM_WORLD_RANK",
     {"OMPI_COMM_WORLD_SIZE"},
     "",
     {"PMIX_NAMESPACE"},
     {"OMPI_MCA_orte_precondition_transports"},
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
    if (id && ht_starts_with(id, "slurm.pmix.") && strcmp(launcher->name, "pmix") == 0)
        return false; /* Slurm's own row has the better name, and the size */
    return get_number(environment, launcher->rank) >= 0 &&
           (!launcher->needs[0] || get(environment, launcher->needs));
}

static uint64_t hash_process(const struct ht_ancestor *process)
{
    return ht_hash(ht_hash(HT_HASH_SEED, &process->pid, sizeof process->pid), &process->task.start_time,
                   sizeof process->task.start_time);
}

/* Hydra gives a run no id, but starts its proxy on every host with the address of one mpiexec. Intel's does
 * give one, which is also a key to the network, and numbers the worlds. */
static void identify_hydra(struct ht_launch *launch, struct ht_text *id, char *const *environment)
{
    const char *uuid = get(environment, "I_MPI_HYDRA_UUID");
    struct ht_ancestor at;
    struct ht_words words;

    launch->spawned = get_number(environment, "PMI_SPAWNED") == 1;
    launch->local_rank = get_number(environment, "MPI_LOCALRANKID");
    if (uuid) {
        int world = get_number(environment, "HYDRA_BSTRAP_PGID");
        launch->world = launch->spawned && world > 0 ? world : 0;
        ht_text_hex(id, ht_hash_string(HT_HASH_SEED, uuid) >> 32);
        return;
    }
    for (bool more = ht_ancestor_first(&at); more; more = ht_ancestor_next(&at)) {
        if (strstr(at.task.name, "pmi_proxy")) {
            launch->instance = hash_process(&at);
            ht_words_read(&words, at.pid);
            const char *port = ht_word_after(&words, "--control-port");
            ht_text_add(id, port ? port : "");
            return;
        }
        launch->task = at.pid;
        launch->task_start = at.task.start_time;
    }
}

/* Open MPI's id for a world holds its number: after an "@" in version 5, and in the low 16 bits before. All
 * worlds of a job go by the id of the first, which is number 1 unless a standing prte runs many jobs. */
static void identify_open_mpi(struct ht_launch *launch, struct ht_text *id, char *const *environment)
{
    const char *parent = get(environment, "OMPI_PARENT_PORT");
    char *at = strrchr(id->data, '@');

    if (!parent || !id->length)
        return;
    unsigned long number = strtoul(at ? at + 1 : id->data, NULL, 10);
    unsigned long first = ht_starts_with(id->data, "prte-") ? strtoul(parent, NULL, 10) & WORLD_BITS : 1;
    launch->spawned = true;
    launch->world = (int)(number & (at ? INT_MAX : WORLD_BITS));
    id->length = at ? (size_t)(at + 1 - id->data) : 0;
    ht_text_int(id, (int64_t)(at ? first : (number & ~WORLD_BITS) | first));
}

static bool is_agent(const struct ht_ancestor *process)
{
    struct ht_words words;
    char *argv[8] = {0};

    ht_words_read(&words, process->pid);
    for (ssize_t at = 0, i = 0; at < words.length && i + 1 < (ssize_t)HT_COUNT(argv); i++) {
        argv[i] = words.data + at;
        at += (ssize_t)strlen(argv[i]) + 1;
    }
    return ht_is_torch_launcher(argv);
}

/* A restart is a new run, but only the hosts where a worker failed count it. So it is told on each host by
 * itself: by the directory that the agent makes anew for each attempt, two levels above the error file. */
static void identify_torchrun(struct ht_launch *launch, struct ht_text *id, char *const *environment)
{
    const char *address = get(environment, "MASTER_ADDR"), *port = get(environment, "MASTER_PORT");
    const char *errors = get(environment, "TORCHELASTIC_ERROR_FILE");
    int restarts = get_number(environment, "TORCHELASTIC_RESTART_COUNT");
    char attempt[HT_PATH_MAX];
    struct ht_ancestor at;
    struct stat status;

    if (strcmp(id->data, "none") == 0 && address && port) {
        id->length = 0;
        ht_text_format(id, "%s:%s", address, port);
    }
    bool found = ht_ancestor_first(&at);
    while (found && (found = ht_ancestor_next(&at)) && !is_agent(&at))
        continue;
    launch->instance = ht_hash(found ? hash_process(&at) : HT_HASH_SEED, &restarts, sizeof restarts);
    HT_FORMAT(attempt, "%s", errors ? errors : "");
    for (int level = 0; level < 2; level++) {
        char *slash = strrchr(attempt, '/');
        *(slash ? slash : attempt) = '\0';
    }
    if (strstr(attempt, "/attempt_") && stat(attempt, &status) == 0)
        launch->instance = ht_hash(launch->instance, &status.st_mtim, sizeof status.st_mtim);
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
        identify_hydra(launch, &id, environment);
    else if (strcmp(launcher->name, "openmpi") == 0)
        identify_open_mpi(launch, &id, environment);
    else if (strcmp(launcher->name, "torchrun") == 0)
        identify_torchrun(launch, &id, environment);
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

/* A program that was started with no launcher starts one of its own in order to spawn. */
static void find_singleton(struct ht_launch *launch)
{
    static const char options[][24] = {"-pmi_args", "--singleton", "--singleton-died-pipe"};
    struct ht_ancestor at;
    struct ht_words words;

    for (bool more = ht_ancestor_first(&at); more && ht_ancestor_next(&at);) {
        ht_words_read(&words, at.pid);
        for (size_t i = 0; i < HT_COUNT(options); i++) {
            if (!ht_word_after(&words, options[i]))
                continue;
            ht_words_read(&words, launch->singleton = at.task.parent);
            HT_FORMAT(launch->singleton_program, "%s", basename(words.data));
            launch->run = launch->instance = 0;
            return;
        }
    }
}

bool ht_is_torch_launcher(char *const *argv)
{
    static const char names[][32] = {"torchrun",
                                     "torch.distributed.run",
                                     "torch.distributed.launch",
                                     "accelerate",
                                     "accelerate-launch",
                                     "deepspeed",
                                     "deepspeed.launcher.launch"};

    if (argv && argv[0] && ht_starts_with(basename(argv[0]), "python"))
        for (argv++; argv[0] && argv[0][0] == '-' && argv[1]; argv++)
            argv += (strcmp(argv[0], "-W") == 0 || strcmp(argv[0], "-X") == 0) && argv[2];
    for (size_t i = 0; argv && argv[0] && i < HT_COUNT(names); i++)
        if (strcmp(basename(argv[0]), names[i]) == 0)
            return true;
    return false;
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
        if (launch->spawned)
            find_singleton(launch);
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
    static const char *const prefixes[] = {"mpirun", "mpiexec", "orted", "orterun",          "prte",
                                           "hydra_", "srun",    "flux-", "nvidia-container", NULL};
    return ht_has_prefix(name, prefixes);
}
