#include "tools/hangtrap/base/error.h"

#include "tools/hangtrap/base/escape.h"

#include <stdarg.h>

int ht_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "hangtrap: %s\n", ht_printable(ht_vsprintf(format, arguments), false));
    va_end(arguments);
    return HT_EXIT_ERROR;
}
