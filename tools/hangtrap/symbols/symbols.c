#include "tools/hangtrap/symbols/symbols.h"

#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/binary.h"
#include "tools/hangtrap/symbols/user_code.h"

#include <stdlib.h>
#include <string.h>

struct ht_loaded_module {
    const char *path;
    bool user;
    bool lacks_lines; /* for some frame of the user's */
    struct ht_binary binary;
};

struct ht_symbols *ht_symbols_of(const struct ht_job *job)
{
    job = job->whole ? job->whole : job;
    if (job->symbols)
        return job->symbols;
    struct ht_symbols *symbols = ((struct ht_job *)job)->symbols = HT_NEW(struct ht_symbols, 1);
    for (size_t i = 0; i < job->hosts.count; i++) {
        const struct ht_events *events = &job->hosts.items[i]->events;
        if (events->count && (symbols->job_began <= 0 || events->items[0]->wall < symbols->job_began))
            symbols->job_began = events->items[0]->wall;
    }
    symbols->packaged_program = ht_runs_packaged_program(job);
    return symbols;
}

void ht_symbols_close(const struct ht_job *job)
{
    struct ht_symbols *symbols = ht_symbols_of(job);
    for (size_t i = 0; i < symbols->modules.count; i++)
        ht_binary_close(&symbols->modules.items[i]->binary);
}

bool ht_next_address(const char **list, struct ht_address *address)
{
    const char *at = *list + strspn(*list, " ");
    char *end;

    if (!*at)
        return false;
    *address = (struct ht_address){0};
    for (; *at == '=' || *at == '~'; at++)
        *(*at == '=' ? &address->exact : &address->inferred) = true;
    address->offset = strtoull(at, &end, 16);
    if (*end == '+') {
        address->module = address->offset;
        address->offset = strtoull(end + 1, NULL, 16);
    }
    *list = at + strcspn(at, " ");
    return true;
}

/* Returns NULL if the log lacks the module's definition. */
static struct ht_loaded_module *module_of(const struct ht_job *job, uint64_t id)
{
    const struct ht_value *record = ht_definition(job, "module", id);
    const char *path = ht_string(record, "path");
    const char *build_id = ht_string(record, "build_id");
    if (!*path)
        return NULL;

    void **slot = ht_map_at(&ht_symbols_of(job)->by_file, (uintptr_t)path, (uintptr_t)build_id);
    if (!*slot) {
        struct ht_loaded_module *module = HT_NEW(struct ht_loaded_module, 1);
        module->path = path;
        module->user = ht_is_user_module(path, ht_symbols_of(job)->packaged_program);
        ht_binary_open(&module->binary, path, build_id, job->sysroot, ht_symbols_of(job)->job_began);
        HT_PUSH(ht_symbols_of(job)->modules, module);
        *slot = module;
    }
    return *slot;
}

const struct ht_trace *ht_symbolize(const struct ht_job *job, const struct ht_address *address)
{
    uint64_t instruction = address->offset - !address->exact;
    void **slot = ht_map_at(&ht_symbols_of(job)->by_address, address->module, instruction);
    if (*slot)
        return *slot;

    struct ht_trace *frames = HT_NEW(struct ht_trace, 1);
    struct ht_loaded_module *module = address->module ? module_of(job, address->module) : NULL;
    struct ht_frame base = {.module = module ? module->path : NULL, .offset = address->offset};
    if (module)
        ht_binary_describe(&module->binary, instruction, base, frames);
    else
        HT_PUSH(*frames, base);
    for (struct ht_frame *frame = frames->items; module && frame < frames->items + frames->count; frame++) {
        frame->user = module->user && !ht_is_linked_in(frame);
        module->lacks_lines |=
            frame->user && !frame->file && (frame->function || !module->binary.units.count);
    }
    ht_symbols_of(job)->undefined |= address->module && !module;
    *slot = frames;
    return frames;
}

double ht_module_time(const struct ht_job *job, const char *path)
{
    const struct ht_symbols *symbols = ht_symbols_of(job);
    for (size_t i = 0; i < symbols->modules.count; i++)
        if (symbols->modules.items[i]->path == path)
            return symbols->modules.items[i]->binary.modified;
    return 0;
}

struct ht_strings ht_symbol_problems(const struct ht_job *job)
{
    static const char *const reasons[] = {
        [HT_BINARY_MISSING] = "not found here",
        [HT_BINARY_CHANGED] = "the build ID differs from the one that ran",
        [HT_BINARY_UNPROVEN] = "changed since the job began, with no build ID to check",
    };
    struct ht_strings problems = {0};
    struct ht_strings no_lines = {0}, packaged = {0};

    for (size_t state = HT_BINARY_FOUND; state < HT_COUNT(reasons); state++) {
        struct ht_strings names = {0};
        for (size_t i = 0; i < ht_symbols_of(job)->modules.count; i++) {
            const struct ht_loaded_module *module = ht_symbols_of(job)->modules.items[i];
            const char *name = ht_base_name(module->path);
            if (module->binary.state != state || strstr(name, "vdso") || ht_starts_with(name, "libhangtrap"))
                continue;
            if (state != HT_BINARY_FOUND)
                HT_PUSH(names, name);
            else if (module->lacks_lines && ht_is_packaged(module->path))
                HT_PUSH(packaged, name);
            else if (module->lacks_lines)
                HT_PUSH(no_lines, name);
        }
        if (names.count)
            HT_PUSH(problems, ht_sprintf("No names for %s: %s. Give --sysroot a copy of what ran.",
                                         ht_join(&names, 3), reasons[state]));
    }
    if (no_lines.count)
        HT_PUSH(problems, ht_sprintf("No source lines for %s: compile with -g.", ht_join(&no_lines, 3)));
    if (packaged.count)
        HT_PUSH(problems, ht_sprintf("No source lines for %s: install the debug package (-dbgsym or "
                                     "-debuginfo), and report again.",
                                     ht_join(&packaged, 3)));
    if (ht_symbols_of(job)->cut)
        HT_PUSH(problems, "A stack was too deep to record whole; " HT_ELLIPSIS
                          " stands for its outer frames, which were cut.");
    if (ht_symbols_of(job)->undefined)
        HT_PUSH(
            problems,
            "Some frames are missing or nameless, because the records that define them are not in the logs.");
    return problems;
}
