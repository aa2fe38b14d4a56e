/* Tells the interpreter and its version by what it exports, which stripping leaves alone. */
#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/stack/python_objects.h"

#include <link.h>
#include <string.h>

#define SEARCH_EVERY_MS 100   /* so that a process without Python is searched once for all its threads */
#define RELEASE_CANDIDATE 0xc /* the level from which a version's structures stay as they are */

struct exports {
    uintptr_t bias, hash, symbols, names;
};

static struct exports exports_of(struct ht_python_reader *reader, const struct ht_module *module)
{
    struct exports exports = {.bias = module->bias};
    uintptr_t tag;

    for (uintptr_t at = module->dynamic; (tag = ht_python_word(reader, at)); at += sizeof(ElfW(Dyn))) {
        uintptr_t address = ht_python_word(reader, at + offsetof(ElfW(Dyn), d_un));
        address += address < module->bias ? module->bias : 0; /* the loader relocates only some */
        if (tag == DT_GNU_HASH)
            exports.hash = address;
        else if (tag == DT_SYMTAB)
            exports.symbols = address;
        else if (tag == DT_STRTAB)
            exports.names = address;
    }
    return exports;
}

/* Not by shim/elf/symbols.h, which faults if the library is unloaded meanwhile. `st_size` is 0 for none. */
static ElfW(Sym) exported(struct ht_python_reader *reader, const struct exports *exports, const char *name)
{
    uint32_t header[3], hash = 5381; /* buckets, the first symbol, and words of the filter */
    ElfW(Sym) symbol;
    char found[32];

    for (const char *at = name; *at; at++)
        hash = hash * 33 + (unsigned char)*at;
    if (!ht_peek(exports->hash, header, sizeof header) || !header[0])
        return (ElfW(Sym)){0};

    uintptr_t buckets = exports->hash + 16 + header[2] * sizeof(uintptr_t);
    uint64_t index = ht_python_number(reader, buckets + 4UL * (hash % header[0]), 4), link = 0;
    for (; index && !(link & 1) && !reader->failed; index++) {
        link = ht_python_number(reader, buckets + 4 * (header[0] + index - header[1]), 4);
        if ((link | 1) == (hash | 1) &&
            ht_peek(exports->symbols + index * sizeof symbol, &symbol, sizeof symbol) &&
            ht_peek_string(NULL, exports->names + symbol.st_name, found, sizeof found) &&
            strcmp(found, name) == 0 && symbol.st_shndx != SHN_UNDEF)
            return symbol;
    }
    return (ElfW(Sym)){0};
}

/* Returns the minor version, or 0. Before 3.11 it is told by a function that each version added. */
static int version_of(struct ht_python_reader *reader, const struct exports *exports)
{
    static const char added[][16] = {"PyConfig_Clear", "PyCMethod_New", "Py_NewRef"};
    ElfW(Sym) symbol = exported(reader, exports, "Py_Version");
    int minor = 0;

    if (symbol.st_size) {
        uintptr_t version = ht_python_word(reader, exports->bias + symbol.st_value);
        return version >> 24 == 3 && (version >> 4 & 0xf) >= RELEASE_CANDIDATE ? (int)(version >> 16 & 0xff)
                                                                               : 0;
    }
    for (int i = 0; i < (int)HT_COUNT(added) && exported(reader, exports, added[i]).st_size; i++)
        minor = HT_PYTHON_OLDEST + i;
    return minor;
}

/* Returns why the interpreter cannot be read, or NULL. */
static const char *take_offsets(struct ht_python_reader *reader)
{
    if (reader->minor < HT_PYTHON_OLDEST || reader->minor > HT_PYTHON_NEWEST)
        return "version";
    if (reader->minor >= 13 && ht_python_word(reader, reader->runtime + PUBLISHED_FREE_THREADED))
        return "free-threaded";
    for (size_t field = 0; field < HT_PYTHON_FIELDS; field++) {
        long offset = ht_python_offsets[field][reader->minor - HT_PYTHON_OLDEST];
        reader->offsets[field] =
            (uint32_t)(offset < 0 ? ht_python_word(reader, reader->runtime + (uintptr_t)-offset)
                                  : (uintptr_t)offset);
    }
    return NULL;
}

static bool examine(const struct ht_module *module, void *context)
{
    struct ht_python_reader *reader = context;

    ht_python_restart(reader);
    struct exports exports = exports_of(reader, module);
    if (!exported(reader, &exports, "Py_GetVersion").st_size)
        return true;

    ElfW(Sym) eval = exported(reader, &exports, "_PyEval_EvalFrameDefault");
    ElfW(Sym) runtime = exported(reader, &exports, "_PyRuntime");
    reader->eval = eval.st_value;
    reader->eval_size = eval.st_size;
    reader->runtime = module->bias + runtime.st_value;
    reader->minor = runtime.st_size ? version_of(reader, &exports) : 0;
    reader->unsupported = take_offsets(reader);
    reader->module = reader->failed ? 0 : module->id;
    return !reader->module || reader->unsupported;
}

bool ht_python_find(struct ht_python_reader *reader)
{
    if (!reader->module && ht_now_ms() >= reader->next_search) {
        ht_modules_each(NULL, examine, reader);
        reader->next_search = ht_now_ms() + SEARCH_EVERY_MS;
    }
    return reader->module;
}
