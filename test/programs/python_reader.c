/* The shim's reader of Python objects as a library, which a Python program turns on itself through ctypes. */
#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/stack/python_objects.h"

#include <link.h>

static struct ht_python_reader reader;

int64_t ht_now_ms(void)
{
    return 0;
}

void ht_modules_each(bool (*visit)(const struct ht_module *module, void *context), void *context)
{
    for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (!visit(&(struct ht_module){.id = 1, .bias = map->l_addr, .dynamic = (uintptr_t)map->l_ld},
                   context))
            return;
}

/* Returns -1 if the reader gives up. */
int line_at(uintptr_t code, int offset);
int line_at(uintptr_t code, int offset)
{
    if (!ht_python_find(&reader) || reader.unsupported)
        return -1;
    ht_python_restart(&reader);
    int line = ht_python_line(&reader, code, offset);
    return reader.failed ? -1 : line;
}
