#include "shim/stack/image.h"

#include "shim/base/peek.h"
#include "shim/base/system.h"
#include "shim/elf/modules.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define BLOCK 512
#define BLOCKS 16
#define MAX_RANGES 768

static struct {
    bool from_files;
    struct ht_module module;
    struct {
        uintptr_t address;
        unsigned char bytes[BLOCK];
    } blocks[BLOCKS];
    unsigned next_block, range_count;
    struct {
        uintptr_t start, size;
    } ranges[MAX_RANGES];
} image;
static int module_file = -1;

static void close_file(void)
{
    if (module_file >= 0)
        close(module_file);
    module_file = -1;
}

void ht_image_open(bool from_files)
{
    image.from_files = from_files;
    image.range_count = 0;
    image.module.end = 0;
    ht_image_refresh();
}

void ht_image_close(void)
{
    close_file();
}

bool ht_image_faults_may_block(void)
{
    return image.from_files;
}

void ht_image_refresh(void)
{
    for (int i = 0; i < BLOCKS; i++)
        image.blocks[i].address = UINTPTR_MAX;
}

void ht_image_prefault(void)
{
    ht_prefault(&image, sizeof image);
}

/* Reads what the current module's file holds for a constant address. The end of a file may come short. */
static bool read_file(uintptr_t address, void *out, size_t size)
{
    for (int i = 0; module_file >= 0 && i < HT_MAX_SEGMENTS; i++) {
        const struct ht_segment *segment = &image.module.segments[i];
        if (!segment->writable && address - segment->start < segment->size)
            return pread(module_file, out, size, (off_t)(segment->file_offset + address - segment->start)) >
                   0;
    }
    return false;
}

/* The path may name a newer build by now. */
static bool file_matches(void)
{
    uintptr_t at = image.module.build_id_at ? image.module.build_id_at : image.module.start;
    unsigned char on_disk[64] = {0}, loaded[sizeof on_disk];
    return read_file(at, on_disk, sizeof on_disk) && ht_peek(at, loaded, sizeof loaded) &&
           memcmp(on_disk, loaded, sizeof loaded) == 0;
}

static bool select_module(uintptr_t address)
{
    if (address >= image.module.start && address < image.module.end)
        return true;
    close_file();
    if (!ht_module_find(address, &image.module)) {
        image.module.end = 0;
        return false;
    }
    if (image.from_files && image.module.path[0] == '/') {
        module_file = open(image.module.path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        if (!file_matches())
            close_file();
    }
    return true;
}

static const unsigned char *block_at(uintptr_t address)
{
    for (int i = 0; i < BLOCKS; i++)
        if (image.blocks[i].address == address)
            return image.blocks[i].bytes;

    unsigned i = image.next_block++ % BLOCKS;
    if (image.from_files && ht_image_is_code(address))
        select_module(address);
    bool filled =
        read_file(address, image.blocks[i].bytes, BLOCK) || ht_peek(address, image.blocks[i].bytes, BLOCK);
    image.blocks[i].address = filled ? address : UINTPTR_MAX;
    return filled ? image.blocks[i].bytes : NULL;
}

bool ht_image_read(uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        size_t skip = (address + done) % BLOCK;
        const unsigned char *block = block_at(address + done - skip);
        if (!block)
            return false;
        part = BLOCK - skip < size - done ? BLOCK - skip : size - done;
        memcpy((char *)out + done, block + skip, part);
    }
    return true;
}

static bool add_ranges(const struct ht_module *module, void *context __attribute__((unused)))
{
    for (int i = 0; i < HT_MAX_SEGMENTS && image.range_count < MAX_RANGES; i++)
        if (module->segments[i].executable) {
            image.ranges[image.range_count].start = module->segments[i].start;
            image.ranges[image.range_count++].size = module->segments[i].size;
        }
    return image.range_count < MAX_RANGES;
}

bool ht_image_is_code(uintptr_t address)
{
    if (image.range_count == 0)
        ht_modules_each(NULL, add_ranges, NULL);
    for (unsigned i = 0; i < image.range_count; i++)
        if (address - image.ranges[i].start < image.ranges[i].size)
            return true;
    return false;
}

bool ht_image_unwind_table(uintptr_t address, struct ht_unwind_table *table)
{
    /* Version 1; a 4-byte pointer to .eh_frame; a 4-byte count; entries relative to the header. */
    static const unsigned char usual[4] = {1, 0x1b, 0x03, 0x3b};
    struct {
        unsigned char form[4];
        uint32_t frames, count;
    } header;

    if (!select_module(address) || !image.module.unwind_index)
        return false;
    uintptr_t base = image.module.unwind_index;
    if (!ht_image_read(base, &header, sizeof header) || memcmp(header.form, usual, sizeof usual) != 0)
        return false;
    *table = (struct ht_unwind_table){image.module.start, image.module.end, base, base + sizeof header,
                                      header.count};
    return true;
}

uintptr_t ht_image_function(uintptr_t address)
{
    struct ht_unwind_table table;
    uintptr_t found = 0;

    if (!ht_image_unwind_table(address, &table))
        return 0;
    for (uint32_t low = 0, high = table.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        int32_t distance;
        if (!ht_image_read(table.entries + (uintptr_t)middle * 8, &distance, sizeof distance))
            return 0;
        uintptr_t start = table.base + (uintptr_t)(intptr_t)distance;
        if (start <= address) {
            found = start;
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return found;
}
