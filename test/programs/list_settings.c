/* Prints NAME=DEFAULT for each row of the table of settings. */
#include "common/settings.h"

#include <stdio.h>

int main(void)
{
    for (const struct ht_setting *row = ht_setting_table; row < ht_setting_table + ht_setting_count; row++)
        printf("%s=%s\n", row->name, row->fallback ? row->fallback : row->implied);
    return 0;
}
