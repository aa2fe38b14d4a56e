/* Finds the files of a module, and proves that they are the ones that ran. */
#include "tools/hangtrap/symbols/binary.h"

#include "tools/hangtrap/base/strings.h"
#include "tools/hangtrap/model/records.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define LOGGED_ID_DIGITS 64 /* the shim cuts a longer build ID */

Elf *ht_open_elf(const char *path)
{
    int descriptor = ht_open_regular(path);
    if (descriptor < 0)
        return NULL;
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (elf && (elf_kind(elf) != ELF_K_ELF || elf_cntl(elf, ELF_C_FDREAD) != 0)) {
        elf_end(elf);
        elf = NULL;
    }
    close(descriptor);
    return elf;
}

static bool has_build_id(Elf *elf, const char *wanted)
{
    const void *bytes;
    ssize_t length = dwelf_elf_gnu_build_id(elf, &bytes);
    char digits[LOGGED_ID_DIGITS + 1] = "";
    for (ssize_t i = 0; i < length && 2 * i < LOGGED_ID_DIGITS; i++)
        snprintf(digits + 2 * i, 3, "%02x", ((const unsigned char *)bytes)[i]);
    return strcmp(digits, wanted) == 0;
}

/* `copied` files get a new change time, so only their modification time can speak. */
static bool is_older(const char *path, double since, bool copied)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    const struct timespec *changed = copied ? &status.st_mtim : &status.st_ctim;
    return (double)changed->tv_sec + (double)changed->tv_nsec / 1e9 <= since;
}

static bool has_checksum(Elf *elf, GElf_Word checksum)
{
    size_t size;
    const char *bytes = elf_rawfile(elf, &size);
    return bytes && crc32_z(0, (const unsigned char *)bytes, size) == checksum;
}

static void add_debug_paths(struct ht_strings *paths, const char *root, const char *path,
                            const char *build_id, const char *link)
{
    const char *directory = ht_sprintf("%.*s", (int)(ht_base_name(path) - path), path);
    if (strlen(build_id) > 2)
        HT_PUSH(*paths, ht_sprintf("%s" DEBUG_ROOT "/.build-id/%.2s/%s.debug", root, build_id, build_id + 2));
    HT_PUSH(*paths, ht_sprintf("%s%s%s", root, directory, link));
    HT_PUSH(*paths, ht_sprintf("%s%s.debug/%s", root, directory, link));
    HT_PUSH(*paths, ht_sprintf("%s" DEBUG_ROOT "%s%s", root, directory, link));
    if (*root)
        HT_PUSH(*paths, ht_sprintf("%s/%s", root, link));
}

static Elf *open_debug_file(Elf *elf, const char *path, const char *build_id, const char *sysroot)
{
    GElf_Word checksum = 0;
    const char *link = elf ? dwelf_elf_gnu_debuglink(elf, &checksum) : NULL;
    struct ht_strings paths = {0};

    if (!link && !*build_id)
        return NULL;
    link = link ? link : ht_sprintf("%s.debug", ht_base_name(path));
    if (sysroot)
        add_debug_paths(&paths, sysroot, path, build_id, link);
    add_debug_paths(&paths, "", path, build_id, link);
    for (size_t i = 0; i < paths.count; i++) {
        Elf *debug = ht_open_elf(paths.items[i]);
        if (debug && (*build_id ? has_build_id(debug, build_id) : has_checksum(debug, checksum)))
            return debug;
        elf_end(debug);
    }
    return NULL;
}

void ht_binary_open(struct ht_binary *binary, const char *path, const char *build_id, const char *sysroot,
                    double since)
{
    struct ht_strings paths = {0};

    *binary = (struct ht_binary){.state = HT_BINARY_MISSING};
    if (sysroot) {
        HT_PUSH(paths, ht_sprintf("%s/%s", sysroot, path));
        if (*build_id)
            HT_PUSH(paths, ht_sprintf("%s/%s", sysroot, ht_base_name(path)));
    }
    HT_PUSH(paths, path);
    for (size_t i = 0; i < paths.count && !binary->elf; i++) {
        Elf *elf = ht_open_elf(paths.items[i]);
        if (!elf)
            continue;
        if (!has_build_id(elf, build_id))
            binary->state = HT_BINARY_CHANGED;
        else if (!*build_id && !is_older(paths.items[i], since, paths.items[i] != path))
            binary->state = HT_BINARY_UNPROVEN;
        else
            binary->elf = elf;
        if (binary->elf)
            binary->modified = ht_written_at(paths.items[i]);
        else
            elf_end(elf);
    }
    if (binary->elf)
        binary->dwarf = dwarf_begin_elf(binary->elf, DWARF_C_READ, NULL);
    if (!binary->dwarf)
        binary->debug = open_debug_file(binary->elf, path, build_id, sysroot);
    if (binary->debug)
        binary->dwarf = dwarf_begin_elf(binary->debug, DWARF_C_READ, NULL);
    if (binary->elf || binary->debug)
        binary->state = HT_BINARY_FOUND;
}

void ht_binary_close(struct ht_binary *binary)
{
    dwarf_end(binary->dwarf);
    elf_end(binary->debug);
    elf_end(binary->elf);
    *binary = (struct ht_binary){.state = binary->state};
}
