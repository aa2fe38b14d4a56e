/* hangtrap config: shows the settings that the library would use in this environment. */
#include "common/settings.h"
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/commands/command.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { HELP_WIDTH = 76 };

static void complain(const char *message, void *status)
{
    ht_error("%s", message);
    *(int *)status = HT_EXIT_FINDINGS;
}

static void print_wrapped(const char *text)
{
    while (*text) {
        size_t length = strlen(text);
        const char *space = length > HELP_WIDTH ? memrchr(text, ' ', HELP_WIDTH + 1) : NULL;
        if (space)
            length = space - text;
        printf("    %.*s\n", (int)length, text);
        text += length + (space != NULL);
    }
}

int ht_config_main(int argc, char **argv)
{
    if (argc > 1)
        return ht_usage_error("config", "unexpected argument '%s'", argv[1]);

    int status = HT_EXIT_CLEAN;
    struct ht_settings settings;
    ht_settings_load(&settings, environ, complain, &status);
    for (const struct ht_setting *row = ht_setting_table; row < ht_setting_table + ht_setting_count; row++) {
        char buffer[HT_PATH_MAX + 1];
        struct ht_text value = HT_TEXT(buffer);
        ht_setting_show(row, &settings, &value);
        const char *assignment = ht_sprintf("%s=%s", row->name, ht_printable(value.data, false));
        printf("%-38s  (default: %s)\n", assignment, row->fallback ? row->fallback : row->implied);
        print_wrapped(row->help);
    }
    return status;
}
