/* A preloaded stand-in for a slow file server: each opening of a file of events takes 300 ms. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

int open(const char *path, int flags, ...)
{
    va_list arguments;

    va_start(arguments, flags);
    mode_t mode = flags & O_CREAT ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    if (strstr(path, ".jsonl"))
        usleep(300000);
    return openat(AT_FDCWD, path, flags, mode);
}
