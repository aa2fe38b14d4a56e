#include "tools/hangtrap/rules/kernels.h"

#include "tools/hangtrap/symbols/binary.h"

#include <string.h>

enum { LONGEST_NAME = 60, FIRST_SHOWN = 2, LAST_SHOWN = 3, MOST_PLACES = 3 };

struct ht_gpu_dump ht_gpu_dump_of(const struct ht_job *job, const struct ht_proc *process)
{
    const struct ht_event *event = ht_last_event(process, "gpu_dump");
    return event ? ht_read_gpu_dump(job, event->record) : (struct ht_gpu_dump){0};
}

bool ht_is_nccl_kernel(const char *kernel)
{
    return ht_starts_with(kernel, "nccl");
}

/* Drops what stands between the outermost angle brackets or parentheses. */
const char *ht_kernel_text(const char *kernel)
{
    if (strlen(kernel) <= LONGEST_NAME)
        return kernel;

    const char *text = "";
    int depth = 0;
    for (const char *at = kernel + (ht_starts_with(kernel, "void ") ? strlen("void ") : 0); *at; at++) {
        depth -= (*at == '>' || *at == ')') && depth > 0;
        if (depth == 0)
            text = ht_sprintf("%s%c%s", text, *at, *at == '<' || *at == '(' ? HT_ELLIPSIS : "");
        depth += *at == '<' || *at == '(';
    }
    return text;
}

static struct ht_strings kernels_of(const struct ht_job *job, const struct ht_value *launch)
{
    const struct ht_value *ids = ht_get(launch, "kernels");
    struct ht_strings names = {0};

    for (size_t i = 0; i < ht_length(ids); i++) {
        const char *name = ht_string(ht_definition(job, "kernel", ht_hex(ht_at(ids, i), NULL)), "name");
        if (*name)
            HT_PUSH(names, ht_readable_name(name));
    }
    return names;
}

static bool holds(const struct ht_strings *names, const char *name)
{
    for (size_t i = 0; i < names->count; i++)
        if (strcmp(names->items[i], name) == 0)
            return true;
    return false;
}

static void add_kernel(struct ht_finding *finding, const char *name)
{
    if (!holds(&finding->kernels, name))
        HT_PUSH(finding->kernels, name);
}

/* The runtime and nvcc's stubs may be linked in, and so pass for the user's code. */
static const struct ht_frame *launch_site(const struct ht_job *job, const struct ht_value *launch,
                                          const struct ht_strings *kernels)
{
    struct ht_trace rest = *ht_trace_of(job, launch);
    size_t skipped = 0;

    for (size_t i = 0; i < rest.count; i++) {
        const char *function = rest.items[i].function;
        if (function && !rest.items[i].python &&
            (strstr(function, "__device_stub_") || ht_starts_with(function, "cudaLaunch") ||
             ht_starts_with(function, "cudaGraphLaunch") || holds(kernels, function)))
            skipped = i + 1;
    }
    rest.items += skipped;
    rest.count -= skipped;
    return ht_user_frame(&rest);
}

static const char *launch_text(const struct ht_job *job, const struct ht_value *launch)
{
    struct ht_strings kernels = kernels_of(job, launch);
    const struct ht_frame *site = launch_site(job, launch, &kernels);
    int64_t times = ht_int(launch, "times", 1);

    for (size_t i = 0; i < kernels.count; i++)
        kernels.items[i] = ht_kernel_text(kernels.items[i]);
    const char *what = kernels.count ? ht_join(&kernels, 3) : "a kernel whose name the driver did not give";
    if (ht_flag(launch, "graph"))
        what = kernels.count
                   ? ht_sprintf("a graph of %s%s", what, ht_flag(launch, "more") ? ", among others" : "")
                   : "a graph";
    return ht_sprintf("%s, launched %s%s%s", what,
                      times > 1 ? ht_sprintf("%lld times ", (long long)times) : "",
                      site ? "by " : "by a library", site ? ht_frame_text(site) : "");
}

/* The log has the newest first. */
static void add_launches(struct ht_finding *finding, const struct ht_value *record, bool faulted)
{
    const struct ht_value *launches = ht_get(record, "launches");
    size_t count = ht_length(launches);

    if (!count)
        return;
    ht_evidence(finding, "%s %s; no synchronize has seen %s finish:", count > 1 ? "Any of these" : "This",
                faulted ? "may have faulted" : "may be running", count > 1 ? "them" : "it");
    if (ht_flag(record, "launches_lost"))
        ht_evidence(finding, "    " HT_ELLIPSIS " earlier launches, which were not kept");
    for (size_t i = 0; i < count; i++) {
        const struct ht_value *launch = ht_at(launches, count - 1 - i);
        struct ht_strings kernels = kernels_of(finding->job, launch);
        for (size_t k = 0; k < kernels.count; k++)
            add_kernel(finding, kernels.items[k]);
        if (i < FIRST_SHOWN || i + LAST_SHOWN >= count)
            ht_evidence(finding, "    %s", launch_text(finding->job, launch));
        else if (i == FIRST_SHOWN)
            ht_evidence(finding, "    " HT_ELLIPSIS " %zu more", count - FIRST_SHOWN - LAST_SHOWN);
    }
}

static const char *place_text(const struct ht_gpu_place *place)
{
    const char *text = ht_kernel_text(place->kernel);

    if (!place->line.file)
        return ht_sprintf("%s (build it with nvcc -lineinfo for its line)", text);
    text = ht_sprintf("%s at %s", text, ht_frame_line(&place->line));
    return place->inlined.file
               ? ht_sprintf("%s, in code inlined from %s", text, ht_frame_line(&place->inlined))
               : text;
}

static bool add_places(struct ht_finding *finding, const struct ht_gpu_dump *dump,
                       const struct ht_value *record, bool faulted)
{
    const struct ht_value *launches = ht_get(record, "launches");
    size_t shown = 0;

    for (size_t i = 0; i < dump->count && dump->items[i].faulted >= faulted; i++) {
        const struct ht_gpu_place *place = &dump->items[i];
        add_kernel(finding, place->kernel);
        if (i < MOST_PLACES && faulted)
            ht_evidence(finding, "The GPU's dump shows the fault in %s.", place_text(place));
        else if (i < MOST_PLACES)
            ht_evidence(finding, "The GPU's dump shows %s running %s.", ht_plural(place->warps, "warp"),
                        place_text(place));
    }
    for (size_t i = ht_length(launches); finding->kernels.count && i > 0 && shown < MOST_PLACES; i--) {
        struct ht_strings kernels = kernels_of(finding->job, ht_at(launches, i - 1));
        if (!holds(&kernels, finding->kernels.items[0]))
            continue;
        if (!shown++)
            ht_evidence(finding, "Since the last synchronize:");
        ht_evidence(finding, "    %s", launch_text(finding->job, ht_at(launches, i - 1)));
    }
    return finding->kernels.count > 0;
}

bool ht_evidence_kernels(struct ht_finding *finding, const struct ht_gpu_dump *dump,
                         const struct ht_value *record, bool faulted)
{
    if (add_places(finding, dump, record, faulted))
        return true;
    if (dump->path && !dump->readable)
        ht_evidence(finding, "The GPU's dump, %s, is missing or incomplete.", dump->path);
    else if (dump->path)
        ht_evidence(finding, "The GPU's dump shows no kernel %s.",
                    faulted ? "at fault"
                            : "running, so it may wait for a copy, an event or a function on the host");
    add_launches(finding, record, faulted);
    return false;
}
