#include "tools/hangtrap/symbols/source.h"

#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/model/records.h"
#include "tools/hangtrap/symbols/symbols.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_FILE ((off_t)64 << 20)

/* Someone else's log or binary can name any file that the reader may read, and reports get posted. */
static bool is_source_name(const char *path)
{
    static const char suffixes[] = " c h cc hh cpp hpp cxx hxx c++ inl inc tcc tpp cu cuh f for ftn fpp f77 "
                                   "f90 f95 f03 f08 cuf py pyx rs go jl ";
    const char *dot = strrchr(ht_base_name(path), '.');
    return dot && !strchr(dot, ' ') && strcasestr(suffixes, ht_sprintf(" %s ", dot + 1));
}

static const char *line_of(FILE *file, int number)
{
    char *line = NULL;
    size_t size = 0;
    const char *text = NULL;

    while (number > 0 && getline(&line, &size, file) >= 0)
        number--;
    if (line && number == 0) {
        line[strcspn(line, "\r\n")] = '\0';
        for (char *tab = line; (tab = strchr(tab, '\t'));)
            *tab = ' ';
        text = ht_sprintf("%s", line + strspn(line, " "));
    }
    free(line);
    return text && *text ? text : NULL;
}

static const char *read_line(const char *path, int number, double limit)
{
    char *real = realpath(path, NULL);
    int descriptor = real && is_source_name(real) ? ht_open_regular(real) : -1;
    struct stat status;

    free(real);
    if (descriptor < 0)
        return NULL;
    bool fit = fstat(descriptor, &status) == 0 && status.st_size <= LARGEST_FILE &&
               (double)status.st_mtim.tv_sec + (double)status.st_mtim.tv_nsec / 1e9 <= limit;
    FILE *file = fit ? fdopen(descriptor, "r") : NULL;
    if (!file) {
        close(descriptor);
        return NULL;
    }
    const char *text = line_of(file, number);
    fclose(file);
    return text;
}

const char *ht_source_line(const struct ht_job *job, const struct ht_frame *frame)
{
    if (!frame->file || frame->line <= 0)
        return NULL;
    const char *path = *frame->file != '/' && frame->directory
                           ? ht_sprintf("%s/%s", frame->directory, frame->file)
                           : frame->file;
    double limit = ht_symbols_of(job)->job_began;
    if (*path != '/')
        return NULL;
    /* Copying a binary makes it look newer, so the job's start bounds it too. */
    if (!frame->python && ht_module_time(job, frame->module) < limit)
        limit = ht_module_time(job, frame->module);
    const char *text =
        job->sysroot ? read_line(ht_sprintf("%s/%s", job->sysroot, path), frame->line, limit) : NULL;
    return text ? text : read_line(path, frame->line, limit);
}
