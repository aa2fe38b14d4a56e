#include "tools/hangtrap/commands/command.h"

#include <getopt.h>
#include <stdarg.h>
#include <string.h>

int ht_usage_error(const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = ht_vsprintf(format, arguments);
    va_end(arguments);
    return ht_error("%s; see 'hangtrap %s%s--help'", message, command, *command ? " " : "");
}

int ht_option_error(int result, char **argv)
{
    const char *word = argv[optind - 1];
    if (optopt && strncmp(word, "--", 2) != 0)
        word = ht_sprintf("-%c", optopt);
    return ht_usage_error(argv[0], result == ':' ? "%s needs a value" : "unknown option %s", word);
}
