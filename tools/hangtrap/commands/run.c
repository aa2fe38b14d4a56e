/* hangtrap run: starts a command with the shim, and reports on it when it ends. */
#include "common/launcher.h"
#include "common/task.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/commands/monitor.h"
#include "tools/hangtrap/commands/options.h"
#include "tools/hangtrap/commands/preload.h"
#include "tools/hangtrap/commands/supervise.h"
#include "tools/hangtrap/model/load.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { REPORT_SECONDS = 300 }; /* a hung file system must not hold the allocation for ever */

static struct ht_settings settings;

/* Unlike the library, which must let a job run, this refuses a bad value: the user is there to mend it. */
static bool set_option(const char *option, const char *name, const char *value)
{
    char buffer[512];
    struct ht_text complaint = HT_TEXT(buffer);
    if (!*value)
        ht_usage_error("run", "%s needs a value", option);
    else if (!ht_setting_parse(ht_setting_find(name), value, &settings, &complaint))
        ht_usage_error("run", "%s: %s", option, complaint.data);
    else
        return setenv(name, value, 1) == 0;
    return false;
}

static bool parse_options(int argc, char **argv)
{
    static const struct option options[] = {{"timeout", required_argument, NULL, 't'},
                                            {"abort", no_argument, NULL, 'a'},
                                            {"dir", required_argument, NULL, 'd'},
                                            {"gpu-dump", no_argument, NULL, 'g'},
                                            {0}};
    bool good = true;
    for (int option; good && (option = getopt_long(argc, argv, "+:", options, NULL)) != -1;) {
        if (option == 't')
            good = set_option("--timeout", "HANGTRAP_TIMEOUT", optarg);
        else if (option == 'a')
            good = set_option("--abort", "HANGTRAP_ACTION", "abort");
        else if (option == 'g')
            good = set_option("--gpu-dump", "HANGTRAP_GPU_DUMP", "on");
        else if (option == 'd')
            good = set_option("--dir", "HANGTRAP_DIR", optarg);
        else
            good = !ht_option_error(option, argv);
    }
    if (good && optind == argc)
        good = !ht_usage_error("run", "no command to run");
    return good;
}

/* Ranks may start in other directories. */
static bool make_directory_absolute(void)
{
    char here[PATH_MAX];
    if (settings.dir[0] == '/')
        return true;
    if (!getcwd(here, sizeof(here)))
        return !ht_error("cannot name the current directory: %s; use --dir", strerror(errno));
    const char *relative = settings.dir + (strncmp(settings.dir, "./", 2) == 0 ? 2 : 0);
    return set_option("--dir", "HANGTRAP_DIR", ht_sprintf("%s/%s", here[1] ? here : "", relative));
}

/* The time and our pid, after the batch system's name for the job if there is one. */
static void name_job(void)
{
    const char *batch = ht_batch_job(environ);
    char when[32];
    time_t now = time(NULL);
    strftime(when, sizeof(when), "%Y%m%d-%H%M%S", localtime(&now));
    snprintf(settings.job, sizeof(settings.job), "%.64s%s%s-%d", batch ? batch : "", batch ? "-" : "", when,
             getpid());
    setenv("HANGTRAP_JOB", settings.job, 1);
}

/* Runs that share a name log to JOB, JOB.2, JOB.3 and so on. Returns NULL if that one does not exist. */
static const char *logs_of_run(int number)
{
    const char *path = ht_sprintf("%s/%s", settings.dir, settings.job);
    if (number > 1)
        path = ht_sprintf("%s.%d", path, number);
    return access(path, F_OK) == 0 ? path : NULL;
}

static void monitor_runs(int first)
{
    ht_monitor(logs_of_run, first);
}

struct run {
    struct ht_job_files files;
    double start;
};

static int oldest_first(const void *a, const void *b)
{
    return HT_COMPARE(((const struct run *)a)->start, ((const struct run *)b)->start);
}

/* `launcher` says that the command is one, and that no other run can have the job's name. */
static void report_runs(int first, int status, bool launcher)
{
    bool failed = !WIFEXITED(status) || WEXITSTATUS(status) != 0;
    HT_LIST(struct run) runs = {0};
    struct ht_job_files files;

    ht_refresh_directory(settings.dir);
    const char *path = logs_of_run(first);
    if (!path && !failed)
        ht_error("no log in %s: the command made no watched call, or could not write there", settings.dir);
    for (int number = first; path; path = logs_of_run(++number))
        if (ht_locate_job(path, &files))
            HT_PUSH(runs, (struct run){files, ht_job_start(&files)});
    HT_SORT(runs, oldest_first);
    for (size_t i = 0; i < runs.count; i++) {
        putchar('\n');
        struct ht_job *job = ht_load_job(&runs.items[i].files, NULL);
        if (job) {
            for (size_t w = 0; w < job->worlds.count; w++)
                job->worlds.items[w]->launcher_failed = launcher && failed;
            ht_print_report(job, &(struct ht_options){.output = ht_outputs}, NULL);
        }
        fflush(stdout);
    }
}

/* In a process of its own, so that nothing that befalls the report changes the exit status. */
static void report(int first, int status, bool launcher)
{
    pid_t child = fork();
    if (child == 0) {
        ht_restore_signals();
        alarm(REPORT_SECONDS);
        if (dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
            report_runs(first, status, launcher);
        _exit(0);
    }
    if (child > 0)
        waitpid(child, NULL, 0);
}

int ht_run_main(int argc, char **argv)
{
    if (!parse_options(argc, argv))
        return HT_EXIT_ERROR;
    char **command = argv + optind;
    ht_settings_load(&settings, environ, NULL, NULL);
    const char *library = ht_find_library("libhangtrap.so");
    if (!library || !make_directory_absolute())
        return HT_EXIT_ERROR;
    setenv("LD_PRELOAD", ht_preload_with(getenv("LD_PRELOAD"), library), 1);

    /* The shell of `srun --pty bash` looks like a rank, yet a launcher started from it is a job of its own.
     */
    struct ht_launch launch;
    ht_launch_detect(&launch, environ);
    if (settings.disable || (launch.launcher && !ht_is_launcher(command[0])))
        ht_exec(command);

    bool named = settings.job[0];
    if (!named)
        name_job();
    ht_make_file_name(settings.job);
    int first = 1;
    while (named && logs_of_run(first))
        first++;
    ht_forward(command, library);

    bool proves = settings.proof && settings.class_timeout[HT_CLASS_MPI];
    int status = ht_supervise(command, proves ? monitor_runs : NULL, first);
    if (status < 0)
        return ht_error("cannot start '%s': %s", command[0], strerror(errno));
    report(first, status, !named && ht_is_launcher(command[0]));
    ht_exit_like(status);
}
