/* libFuzzer target: loads settings from an environment, one variable to a line. Whatever was accepted must
 * print as something that parses back to itself. */
#include "common/settings.h"

#include <stdlib.h>
#include <string.h>

#define MAX_VARIABLES 32

static void take_warning(const char *message, void *context)
{
    *(size_t *)context += strlen(message);
}

static void check_round_trip(const struct ht_setting *setting, const struct ht_settings *settings)
{
    char shown[2][2 * HT_PATH_MAX];
    char complaint[256];
    struct ht_text first = HT_TEXT(shown[0]);
    struct ht_text second = HT_TEXT(shown[1]);
    struct ht_text why = HT_TEXT(complaint);
    struct ht_settings again = *settings;

    ht_setting_show(setting, settings, &first);
    if (first.length && !ht_setting_parse(setting, first.data, &again, &why))
        abort();
    ht_setting_show(setting, &again, &second);
    if (strcmp(first.data, second.data) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    char *environment[MAX_VARIABLES + 1] = {0};
    struct ht_settings settings;
    size_t count = 0;
    size_t warned = 0;

    /* Each is a block of its own, so that a read past its end is seen. */
    for (char *rest = text; rest && count < MAX_VARIABLES;)
        environment[count++] = strdup(strsep(&rest, "\n"));
    ht_settings_load(&settings, environment, take_warning, &warned);
    if (settings.slots < 1 || settings.timeout < 0 || settings.heartbeat <= 0 ||
        settings.action >= HT_ACTION_COUNT)
        abort();
    for (size_t i = 0; i < ht_setting_count; i++)
        check_round_trip(&ht_setting_table[i], &settings);
    while (count > 0)
        free(environment[--count]);
    free(text);
    return 0;
}
