#include "tools/hangtrap/commands/preload.h"

#include "common/settings.h"
#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/commands/command.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

/* From bindir to libdir. The Makefile sets it. */
#ifndef HT_LIBDIR
#define HT_LIBDIR "../lib"
#endif

#define PRELOAD_IS "LD_PRELOAD="
#define EXPORT_IS "--export="

static const char *variable(const char *name, const char *fallback)
{
    const char *value = ht_environment_get(environ, name);
    return value ? value : fallback;
}

const char *ht_find_library(const char *name)
{
    static const char *const places[] = {HT_LIBDIR, "../lib"};
    char self[PATH_MAX], found[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        ht_error("cannot find this program through /proc/self/exe: %s", strerror(errno));
        return NULL;
    }
    *strrchr(self, '/') = '\0';

    for (size_t i = 0; i < HT_COUNT(places); i++) {
        if (!realpath(ht_sprintf("%s/%s/%s", self, places[i], name), found))
            continue;
        if (!strpbrk(found, " :$"))
            return ht_intern_string(found);
        ht_error("LD_PRELOAD cannot name '%s'; move hangtrap to a path with no space, ':' or '$'", found);
        return NULL;
    }
    ht_error("cannot find %s in %s/%s", name, self, HT_LIBDIR);
    return NULL;
}

/* Last, because a sanitizer's runtime has to be first, and a profiler should keep the calls that it had. */
const char *ht_preload_with(const char *preload, const char *library)
{
    if (!preload || !*preload)
        return library;
    return strstr(preload, "libhangtrap.so") ? preload : ht_sprintf("%s:%s", preload, library);
}

bool ht_is_launcher(const char *command)
{
    static const char *const launchers[] = {"mpirun", "mpiexec", "orterun", "prterun", "srun", "torchrun"};
    const char *name = basename(command);
    for (size_t i = 0; i < HT_COUNT(launchers); i++) {
        size_t length = strlen(launchers[i]);
        if (strncmp(name, launchers[i], length) == 0 && (!name[length] || name[length] == '.'))
            return true;
    }
    return false;
}

/* Returns the entries of LD_PRELOAD that a shell would leave alone, separated by colons. */
static const char *plain_preload(void)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./@%,=";
    const char *result = "";
    for (const char *entry = variable("LD_PRELOAD", ""); *entry; entry += strspn(entry, " :")) {
        int length = (int)strcspn(entry, " :");
        if (length && (int)strspn(entry, plain) == length)
            result = ht_sprintf("%s%s%.*s", result, *result ? ":" : "", length, entry);
        else if (length)
            ht_error("Open MPI 4 will not preload '%.*s' on other hosts; use -x LD_PRELOAD", length, entry);
        entry += length;
    }
    return result;
}

/* Open MPI 4 refuses to start if both -x and mca_base_env_list are used, and a script or the site may use
 * either. So LD_PRELOAD goes to the remote daemons, from which ranks inherit it, and the settings travel
 * under the prefix OMPI_, which is always forwarded. */
static void forward_open_mpi_4(void)
{
    for (size_t i = 0; i < ht_setting_count; i++) {
        const char *name = ht_setting_table[i].name, *value = variable(name, NULL);
        if (value)
            setenv(ht_sprintf(HT_FORWARDED_PREFIX "%s", name), value, 1);
    }
    const char *name = "OMPI_MCA_orte_launch_agent", *agent = variable(name, "orted");
    setenv(name, ht_sprintf("env " PRELOAD_IS "%s %s", plain_preload(), agent), 1);
}

static void forward_open_mpi_5(void)
{
    const char *name = "PMIX_MCA_pmdl_ompi_include_envars";
    setenv(name, ht_sprintf("%s,HANGTRAP_*,LD_PRELOAD", variable(name, "OMPI_*,OPAL_*")), 1);
}

/* Returns a list for srun's --export that covers our variables too. srun stops reading a list at NONE, lets
 * a later item replace an earlier one, and lets its own environment replace both if ALL is among them. */
static const char *export_list_with(const char *list, const char *library)
{
    const char *result = "", *preload = "LD_PRELOAD";

    for (const char *item = list; *item; item += strspn(item, ",")) {
        size_t length = 0;
        for (char quote = 0; item[length] && (quote || item[length] != ','); length++)
            if (item[length] == '\'' || item[length] == '"')
                quote = (char)(!quote ? item[length] : quote == item[length] ? 0 : quote);
        const char *word = ht_sprintf("%.*s", (int)length, item);
        if (strcasecmp(word, "NONE") == 0)
            break;
        if (ht_starts_with(word, PRELOAD_IS))
            preload = ht_sprintf(PRELOAD_IS "%s", ht_preload_with(word + strlen(PRELOAD_IS), library));
        if (strcasecmp(word, "ALL") == 0)
            return list;
        result = length ? ht_sprintf("%s%s,", result, word) : result;
        item += length;
    }
    result = ht_sprintf("%s%s", result, preload);
    for (size_t i = 0; i < ht_setting_count; i++)
        if (variable(ht_setting_table[i].name, NULL) &&
            !strstr(result, ht_sprintf("%s=", ht_setting_table[i].name)))
            result = ht_sprintf("%s,%s", result, ht_setting_table[i].name);
    return result;
}

/* srun passes everything on unless one of these holds a list. sbatch sets the first from its own --export,
 * and a site may set the second, which overrides it. A part of a heterogeneous job may add a suffix to
 * either. */
static void forward_slurm(const char *library)
{
    struct ht_strings names = {0};
    for (char **entry = environ; *entry; entry++)
        if (ht_starts_with(*entry, "SLURM_EXPORT_ENV") || ht_starts_with(*entry, "SRUN_EXPORT_ENV"))
            HT_PUSH(names, ht_intern(*entry, strcspn(*entry, "=")));
    for (size_t i = 0; i < names.count; i++)
        setenv(names.items[i], export_list_with(variable(names.items[i], ""), library), 1);
}

/* Plug-ins add options, so no list can be whole. In doubt, a word is the program, whose arguments must not
 * change. */
static bool is_srun_value(const char *option, const char *word)
{
    static const char names[] =
        " account chdir constraint container-image container-mounts cpu-bind distribution "
        "error exclude gpu-bind gres hint job-name mpi nodelist output partition qos ";
    if (*option != '-' || strchr(option, '='))
        return false;
    if (option[1] != '-')
        return strlen(option) == 2 && strchr("ACDGJLMNScdeimnopqrtwx", option[1]);
    return strstr(names, ht_sprintf(" %s ", option + 2)) ||
           (*word && !word[strspn(word, "0123456789:-KMGT")]);
}

static void extend_srun_options(char **argv, const char *library)
{
    for (; *argv && **argv == '-' && strcmp(*argv, "--") != 0; argv++) {
        if (ht_starts_with(*argv, EXPORT_IS)) {
            *argv = (char *)ht_sprintf(EXPORT_IS "%s", export_list_with(*argv + strlen(EXPORT_IS), library));
        } else if (argv[1] && strcmp(*argv, "--export") == 0) {
            argv++;
            *argv = (char *)export_list_with(*argv, library);
        } else if (argv[1] && is_srun_value(*argv, argv[1])) {
            argv++;
        }
    }
}

/* Covers "-x LD_PRELOAD=A", "-genv LD_PRELOAD=A" and "-genv LD_PRELOAD A". */
static void extend_options(char **argv, const char *library)
{
    for (; argv[0] && argv[1]; argv++) {
        const char *option = argv[0] + strspn(argv[0], "-");
        bool hydra = strcmp(option, "genv") == 0 || strcmp(option, "env") == 0;
        if (option == argv[0] || (!hydra && strcmp(option, "x") != 0))
            continue;
        if (ht_starts_with(argv[1], PRELOAD_IS))
            argv[1] = (char *)ht_sprintf(PRELOAD_IS "%s", ht_preload_with(strchr(argv[1], '=') + 1, library));
        else if (hydra && strcmp(argv[1], "LD_PRELOAD") == 0 && argv[2])
            argv[2] = (char *)ht_preload_with(argv[2], library);
    }
}

/* Hydra forwards the whole environment by itself. */
void ht_forward(char **argv, const char *library)
{
    forward_open_mpi_4();
    forward_open_mpi_5();
    forward_slurm(library);
    if (strcmp(basename(argv[0]), "srun") == 0)
        extend_srun_options(argv + 1, library);
    else if (ht_is_launcher(argv[0]))
        extend_options(argv + 1, library);
}
