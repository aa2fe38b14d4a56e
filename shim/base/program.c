#include "shim/base/program.h"

#include <unistd.h>

struct ht_program ht_program;

bool ht_early_switch(const char *name, bool fallback)
{
    const char *value = ht_environment_get(environ, name);
    if (!value)
        return fallback;

    struct ht_settings scratch;
    char ignored[1];
    struct ht_text complaint = HT_TEXT(ignored);
    const struct ht_setting *setting = ht_setting_find(name);
    return ht_setting_parse(setting, value, &scratch, &complaint)
               ? *(int *)((char *)&scratch + setting->offset)
               : fallback;
}

bool ht_disabled(void)
{
    static int known; /* 1 + the answer */

    if (!known && environ)
        known = 1 + ht_early_switch("HANGTRAP_DISABLE", false);
    return known == 2;
}
