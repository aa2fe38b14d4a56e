#include "shim/elf/modules.h"

#include "shim/base/peek.h"
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/elf/objects.h"

#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MAX_MODULES 8192 /* ends a walk of a damaged list */
#define MAX_HEADERS 24
#define CACHED 16
#define TRUSTED_MS 200

/* The library may have been unloaded since, so an old entry is checked against its build ID before use. */
static struct cached {
    struct ht_module module;
    int64_t checked_at;
    uint64_t signature;
} cache[CACHED];
static unsigned cache_next;
static uint32_t cache_busy;

struct walk {
    struct link_map link;
    int steps;
    struct ht_window *window; /* or NULL */
};

static bool step(struct walk *walk)
{
    uintptr_t next = (uintptr_t)(walk->steps ? walk->link.l_next : ht_first_map());
    return walk->steps++ < MAX_MODULES && next &&
           ht_peek_through(walk->window, next, &walk->link, sizeof walk->link);
}

static void read_build_id(struct ht_module *module, const ElfW(Phdr) * header)
{
    uintptr_t at = module->bias + header->p_vaddr, end = at + header->p_memsz;
    uintptr_t mask = header->p_align == 8 ? 7 : 3;
    struct {
        ElfW(Nhdr) head;
        char owner[4];
    } note;
    unsigned char id[32];

    while (at + sizeof note <= end && ht_peek(at, &note, sizeof note)) {
        uintptr_t contents = (at + sizeof note.head + note.head.n_namesz + mask) & ~mask;
        if (note.head.n_type == NT_GNU_BUILD_ID && memcmp(note.owner, "GNU", 4) == 0 &&
            note.head.n_descsz <= sizeof id && ht_peek(contents, id, note.head.n_descsz)) {
            struct ht_text text = HT_TEXT(module->build_id);
            for (size_t i = 0; i < note.head.n_descsz; i++)
                ht_text_format(&text, "%s%lx", id[i] < 16 ? "0" : "", (unsigned long)id[i]);
            module->build_id_at = contents;
            return;
        }
        at = (contents + note.head.n_descsz + mask) & ~mask;
    }
}

static void read_path(struct ht_module *module, const struct link_map *link)
{
    char name[sizeof module->path] = "";

    if (link->l_prev) {
        ht_peek_string(NULL, (uintptr_t)link->l_name, name, sizeof name);
    } else if (getauxval(AT_BASE) == 0 && ht_program.argc > 0) {
        /* Started as "ld.so PROGRAM", so /proc names the loader. */
        ht_peek_string(NULL, (uintptr_t)ht_program.argv[0], name, sizeof name);
    } else if (readlink("/proc/self/exe", name, sizeof name - 1) > 0 ||
               readlink("/proc/thread-self/exe", name, sizeof name - 1) > 0) {
        /* QEMU emulates only the first; only the second works once the main thread has left. */
        char *mark = strstr(name, " (deleted)");
        if (mark && !mark[strlen(" (deleted)")])
            *mark = '\0';
    }
    bool relative = name[0] != '/' && strchr(name, '/');
    HT_FORMAT(module->path, "%s%s%s", relative ? ht_program.directory : "", relative ? "/" : "", name);
}

static bool load(const struct link_map *link, struct ht_module *module)
{
    ElfW(Phdr) headers[MAX_HEADERS];
    uintptr_t at = getauxval(AT_PHDR);
    size_t count = getauxval(AT_PHNUM), segments = 0;

    if (link->l_prev) {
        ElfW(Ehdr) file;
        if (!ht_peek(link->l_addr, &file, sizeof file) || memcmp(file.e_ident, ELFMAG, SELFMAG) != 0)
            return false;
        at = link->l_addr + file.e_phoff;
        count = file.e_phnum;
    }
    count = count < MAX_HEADERS ? count : MAX_HEADERS;
    if (!ht_peek(at, headers, count * sizeof headers[0]))
        return false;

    *module =
        (struct ht_module){.bias = link->l_addr, .start = UINTPTR_MAX, .dynamic = (uintptr_t)link->l_ld};
    for (const ElfW(Phdr) *header = headers; header < headers + count; header++) {
        uintptr_t start = module->bias + header->p_vaddr, end = start + header->p_memsz;
        if (header->p_type == PT_GNU_EH_FRAME)
            module->unwind_index = start;
        if (header->p_type == PT_NOTE && !module->build_id_at)
            read_build_id(module, header);
        if (header->p_type != PT_LOAD)
            continue;
        module->start = start < module->start ? start : module->start;
        module->end = end > module->end ? end : module->end;
        if (segments < HT_MAX_SEGMENTS)
            module->segments[segments++] = (struct ht_segment){
                start, header->p_filesz, header->p_offset, header->p_flags & PF_X, header->p_flags & PF_W};
    }
    read_path(module, link);
    module->id = ht_hash_string(ht_hash_string(HT_HASH_SEED, module->path), module->build_id) >> 16;
    return segments > 0;
}

void ht_modules_each(bool (*is_wanted)(const char *file),
                     bool (*visit)(const struct ht_module *module, void *context), void *context)
{
    struct ht_window window = {0};
    struct ht_module module;

    for (struct walk walk = {.window = &window}; step(&walk);) {
        ht_peek_string(&window, (uintptr_t)walk.link.l_name, module.path, sizeof module.path);
        if ((!is_wanted || is_wanted(basename(module.path))) && load(&walk.link, &module) &&
            !visit(&module, context))
            return;
    }
}

static bool search_list(uintptr_t address, struct ht_module *module)
{
    struct link_map best = {0};

    for (struct walk walk = {0}; step(&walk);)
        if (walk.link.l_addr <= address && (!best.l_ld || walk.link.l_addr > best.l_addr))
            best = walk.link;
    return best.l_ld && load(&best, module) && address >= module->start && address < module->end;
}

static uint64_t signature_of(const struct ht_module *module)
{
    uint64_t signature;
    return module->build_id_at && ht_peek(module->build_id_at, &signature, sizeof signature) ? signature : 0;
}

static bool search_cache(uintptr_t address, struct ht_module *module, int64_t now)
{
    for (struct cached *entry = cache; entry < cache + CACHED; entry++) {
        if (address < entry->module.start || address >= entry->module.end)
            continue;
        if (now - entry->checked_at > TRUSTED_MS) {
            if (!entry->signature || entry->signature != signature_of(&entry->module)) {
                entry->module.end = 0;
                continue;
            }
            entry->checked_at = now;
        }
        *module = entry->module;
        return true;
    }
    return false;
}

bool ht_module_find(uintptr_t address, struct ht_module *module)
{
    if (!HT_CAS(cache_busy, 0, 1))
        return search_list(address, module);

    int64_t now = ht_now_ms();
    bool found = search_cache(address, module, now);
    if (!found && (found = search_list(address, module)))
        cache[cache_next++ % CACHED] = (struct cached){*module, now, signature_of(module)};
    HT_STORE(cache_busy, 0);
    return found;
}

void ht_modules_prefault(void)
{
    ht_prefault(cache, sizeof cache);
}

void ht_module_make_present(uintptr_t address)
{
    struct ht_module module;
    if (!ht_module_find(address, &module))
        return;
    for (const struct ht_segment *segment = module.segments; segment < module.segments + HT_MAX_SEGMENTS;
         segment++) {
        /* The last segment's size leaves out its zeroed data, which costs no memory to read. */
        bool last = segment + 1 == module.segments + HT_MAX_SEGMENTS || !segment[1].start;
        uintptr_t end = segment->writable && last ? module.end : segment->start + segment->size;
        for (uintptr_t at = segment->start & -(uintptr_t)HT_SMALLEST_PAGE; at && at < end;
             at += HT_SMALLEST_PAGE)
            (void)*(const volatile char *)at;
    }
}
