/* The shim's reader of Python objects as a library, which a Python program turns on itself through ctypes. */
#include "shim/base/program.h"
#include "shim/elf/modules.h"
#include "shim/log/log.h"
#include "shim/stack/python.h"
#include "shim/stack/python_objects.h"

#include <link.h>
#include <string.h>

static struct ht_python_reader reader;

struct ht_program ht_program;

void ht_log_begin_definition(struct ht_text *json, const char *type __attribute__((unused)))
{
    ht_json_object(json, NULL);
}

/* The id is the address of the text. */
uint64_t ht_log_define(struct ht_text *json)
{
    ht_json_end_object(json);
    return (uintptr_t)strdup(json->data);
}

/* Returns the definition of the caller's place, having asked for it so many times. */
__attribute__((visibility("default"))) const char *site(long times);
const char *site(long times)
{
    while (--times > 0)
        ht_python_site();
    return (const char *)ht_python_site();
}

void ht_modules_each(bool (*is_wanted)(const char *file) __attribute__((unused)),
                     bool (*visit)(const struct ht_module *module, void *context), void *context)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (!visit(&(struct ht_module){.id = 1, .bias = map->l_addr, .dynamic = (uintptr_t)map->l_ld},
                   context))
            return;
}

/* Returns -1 if the reader gives up. */
__attribute__((visibility("default"))) int line_at(uintptr_t code, int offset);
int line_at(uintptr_t code, int offset)
{
    if (!ht_python_find(&reader) || reader.unsupported)
        return -1;
    ht_python_restart(&reader);
    int line = ht_python_line(&reader, code, offset);
    return reader.failed ? -1 : line;
}
