#include "tools/hangtrap/commands/options.h"

#include "common/settings.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/model/load.h"

#include <getopt.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_WAIT 30

static const struct option known[] = {
    {"all", no_argument, NULL, 'a'},
    {"format", required_argument, NULL, 'f'},
    {"sysroot", required_argument, NULL, 's'},
    {"wait", required_argument, NULL, 'w'},
};

static bool choose_output(const char *command, const char *name, struct ht_options *options)
{
    struct ht_strings names = {0};
    for (options->output = ht_outputs; options->output < ht_outputs + ht_output_count; options->output++) {
        if (strcasecmp(options->output->name, name) == 0)
            return true;
        HT_PUSH(names, options->output->name);
    }
    return !ht_usage_error(command, "unknown format '%s': the formats are %s", name,
                           ht_join(&names, names.count));
}

static bool take_option(int option, char **argv, struct ht_options *options)
{
    struct stat status;
    int64_t milliseconds;

    switch (option) {
    case 'a':
        options->all = true;
        return true;
    case 'f':
        return choose_output(argv[0], optarg, options);
    case 's':
        options->sysroot = optarg;
        return (stat(optarg, &status) == 0 && S_ISDIR(status.st_mode)) ||
               !ht_error("--sysroot %s is not a directory", optarg);
    case 'w':
        if (!ht_parse_duration(optarg, &milliseconds) || milliseconds == 0)
            return !ht_usage_error(argv[0], "--wait needs a duration such as 30s or 2m, not '%s'", optarg);
        options->wait = (double)milliseconds / 1000;
        return true;
    default:
        return !ht_option_error(option, argv);
    }
}

bool ht_read_options(int argc, char **argv, const char *accepted, struct ht_options *options)
{
    struct option table[HT_COUNT(known) + 1] = {0};
    size_t count = 0;

    for (size_t i = 0; i < HT_COUNT(known); i++)
        if (strchr(accepted, known[i].val))
            table[count++] = known[i];
    *options = (struct ht_options){.output = ht_outputs, .wait = DEFAULT_WAIT};
    optind = 0;
    for (int option; (option = getopt_long(argc, argv, ":", table, NULL)) != -1;)
        if (!take_option(option, argv, options))
            return false;
    if (argc - optind > 1)
        return !ht_usage_error(argv[0], "expected one PATH, but got %d", argc - optind);
    options->path = optind < argc ? argv[optind] : NULL;
    return true;
}

int ht_print_report(const struct ht_job *job, const struct ht_options *options, const char *round)
{
    struct ht_report report = ht_make_report(job, round, options->all);
    options->output->write(stdout, &report);
    return report.diagnosis.findings.count ? HT_EXIT_FINDINGS : HT_EXIT_CLEAN;
}

int ht_report_main(int argc, char **argv)
{
    struct ht_options options;
    struct ht_job_files files;

    if (!ht_read_options(argc, argv, "afs", &options) || !ht_locate_job(options.path, &files))
        return HT_EXIT_ERROR;
    const struct ht_job *job = ht_load_job(&files, options.sysroot);
    return job ? ht_print_report(job, &options, NULL) : HT_EXIT_ERROR;
}
