#include "tools/hangtrap/commands/command.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define REPORT_OPTIONS                                           \
    "  --format FORMAT  text (the default), json, dot or html\n" \
    "  --all            abridge nothing, and list every whole stack\n" SYSROOT_OPTION
#define SYSROOT_OPTION "  --sysroot DIR    look for the job's binaries and debug files under DIR first\n"
#define PATH_HELP                                                                              \
    "\nPATH is a job's log directory, or a directory of jobs, of which the newest is taken.\n" \
    "The default is $HANGTRAP_DIR, or else ./hangtrap-logs.\n"

static int help(int argc, char **argv);

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *arguments, *purpose;
    const char *details; /* the rest of its --help */
} commands[] = {
    {"run", ht_run_main, "[OPTION...] [--] COMMAND [ARGUMENT...]", "run a job with the library, then report",
     "  --timeout TIME   when a call counts as stalled, such as 90, 10m or 1:30:00 (default: 60s)\n"
     "  --abort          end a stalled job, with status 124\n"
     "  --gpu-dump       before that, and on a GPU fault, record the running kernel\n"
     "  --dir DIR        where logs go; all hosts must share it (default: ./hangtrap-logs)\n"
     "\nCOMMAND is a launcher such as mpirun, a script or a program. Exits as COMMAND does.\n"},
    {"report", ht_report_main, "[OPTION...] [PATH]", "say which rank is at fault, where and why",
     REPORT_OPTIONS PATH_HELP "Exits with 0 if there are no findings, 1 if there are, and 2 on an error.\n"},
    {"status", ht_status_main, "[OPTION...] [PATH]", "show where each rank of a running job is",
     "  --all            list every place and rank\n" SYSROOT_OPTION PATH_HELP},
    {"dump", ht_dump_main, "[OPTION...] [PATH]", "have a running job log all its stacks, and report them",
     REPORT_OPTIONS "  --wait TIME      how long to wait for the ranks to answer (30s)\n" PATH_HELP},
    {"doctor", ht_doctor_main, "", "check this node, and prove that a stall is caught on it",
     "Exits with 1 if a check fails.\n"},
    {"config", ht_config_main, "", "show every setting with its value, default and meaning",
     "Exits with 1 if a value is bad or a name unknown.\n"},
    {"help", help, "[COMMAND]", "describe a command", ""},
};

static const struct command *find_command(const char *name)
{
    for (size_t i = 0; i < HT_COUNT(commands); i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    ht_usage_error("", "unknown %s '%s'", *name == '-' ? "option" : "command", name);
    return NULL;
}

static void list_commands(FILE *out)
{
    fputs("Usage: hangtrap COMMAND [ARGUMENT...]\n"
          "Find out why an MPI or CUDA job hangs or crashes.\n\n",
          out);
    for (size_t i = 0; i < HT_COUNT(commands); i++)
        fprintf(out, "  %-8s %s\n", commands[i].name, commands[i].purpose);
    fputs("\n'hangtrap COMMAND --help' lists a command's options, 'hangtrap --version' gives the version,\n"
          "and hangtrap(1) and hangtrap(7) are the manual.\n",
          out);
}

static int describe(const struct command *command)
{
    printf("Usage: hangtrap %s%s%s\n%c%s.\n%s%s", command->name, *command->arguments ? " " : "",
           command->arguments, command->purpose[0] - 'a' + 'A', command->purpose + 1,
           *command->details ? "\n" : "", command->details);
    return HT_EXIT_CLEAN;
}

static int help(int argc, char **argv)
{
    if (argc < 2) {
        list_commands(stdout);
        return HT_EXIT_CLEAN;
    }
    const struct command *command = find_command(argv[1]);
    return command ? describe(command) : HT_EXIT_ERROR;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 1) {
        list_commands(stderr);
        return HT_EXIT_ERROR;
    }
    if (asks_for_help(argv[0]))
        return help(argc, argv);
    if (strcmp(argv[0], "--version") == 0) {
        puts("hangtrap " HT_VERSION);
        return HT_EXIT_CLEAN;
    }
    const struct command *command = find_command(argv[0]);
    if (!command)
        return HT_EXIT_ERROR;
    /* After the first word that is no option, --help may belong to a program that `run` starts. */
    for (int i = 1; i < argc && argv[i][0] == '-' && strcmp(argv[i], "--") != 0; i++)
        if (asks_for_help(argv[i]))
            return describe(command);
    return command->run(argc, argv);
}

int main(int argc, char **argv)
{
    int status = dispatch(argc - 1, argv + 1);
    if (fflush(stdout) != 0 || ferror(stdout))
        return ht_error("cannot write the output: %s", strerror(errno));
    return status;
}
