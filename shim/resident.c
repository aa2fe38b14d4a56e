#include "shim/resident.h"

#include "shim/modules.h"
#include "shim/peek.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker defines them */
extern const char __start_ht_bulk[] __attribute__((visibility("hidden"))),
    __stop_ht_bulk[] __attribute__((visibility("hidden")));

/* Of an entry of pagemap. */
#define FROM_FILE (UINT64_C(1) << 61)
#define SWAPPED (UINT64_C(1) << 62)
#define PRESENT (UINT64_C(1) << 63)

static void touch_pages(uintptr_t start, uintptr_t end)
{
    for (uintptr_t at = start & ~(uintptr_t)(HT_SMALLEST_PAGE - 1); at < end; at += HT_SMALLEST_PAGE)
        (void)*(const volatile char *)at;
}

/* The kernel maps the neighbours of each page that is touched. This undoes that, but only for pages that are
 * still the file's: another holds a debugger's breakpoint or a profiler's patch. */
static void drop_pages(uintptr_t start, uintptr_t end)
{
    uintptr_t size = (uintptr_t)getpagesize();
    int pagemap = open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC);
    uint64_t entries[64];

    if (pagemap < 0)
        return;
    for (uintptr_t page = (start + size - 1) / size, run; page < end / size; page += run ? run : 1) {
        ssize_t bytes = pread(pagemap, entries, sizeof entries, (off_t)(page * sizeof *entries));
        for (run = 0; (ssize_t)(run * sizeof *entries) < bytes && page + run < end / size; run++)
            if (entries[run] & (PRESENT | SWAPPED) && !(entries[run] & FROM_FILE))
                break;
        madvise((void *)(page * size), run * size, MADV_DONTNEED);
    }
    close(pagemap);
}

static bool is_last(const struct ht_module *module, const struct ht_segment *segment)
{
    return segment + 1 == module->segments + HT_MAX_SEGMENTS || !segment[1].start;
}

void ht_make_resident(uintptr_t address)
{
    const uintptr_t bulk = (uintptr_t)__start_ht_bulk, bulk_end = (uintptr_t)__stop_ht_bulk;
    struct ht_module module;

    if (!ht_module_find(address, &module))
        return;
    for (const struct ht_segment *segment = module.segments; segment < module.segments + HT_MAX_SEGMENTS;
         segment++) {
        /* The last segment's size leaves out its zeroed data, which costs no memory to read. */
        uintptr_t start = segment->start;
        uintptr_t end = segment->writable && is_last(&module, segment) ? module.end : start + segment->size;
        uintptr_t tables =
            module.unwind_index > start && module.unwind_index < end ? module.unwind_index : end;
        if (bulk > start && bulk < end) {
            touch_pages(start, bulk);
            touch_pages(bulk_end, tables); /* constants may follow it */
            drop_pages(bulk, bulk_end);
        } else {
            touch_pages(start, tables);
        }
        if (!segment->writable && tables < end)
            drop_pages(tables, end);
    }
}

void ht_make_absent(uintptr_t address)
{
    struct ht_module module;

    if (!ht_module_find(address, &module))
        return;
    /* The first page has the headers, which every walk of the loaded objects reads. */
    for (const struct ht_segment *segment = module.segments; segment < module.segments + HT_MAX_SEGMENTS;
         segment++)
        if (segment->size && !segment->writable)
            drop_pages(segment->start + (segment == module.segments), segment->start + segment->size);
}
