/* The ways of ending or replacing a process that run no exit handlers. */
#include "shim/api/libc/exit.h"

#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/log/writer.h"
#include "shim/state/layout.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/end.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>

#include <unistd.h>

static int quick_code;

static void before_quick_exit(void)
{
    ht_process_exit(quick_code);
}

void ht_exit_install(void)
{
    at_quick_exit(before_quick_exit);
}

HT_EXPORT void _exit(int code)
{
    ht_process_exit(code);
    HT_LIBC(_exit)(code);
    __builtin_unreachable();
}

HT_EXPORT void _Exit(int code)
{
    _exit(code);
}

HT_EXPORT void quick_exit(int code)
{
    quick_code = code;
    HT_LIBC(quick_exit)(code);
    __builtin_unreachable();
}

/* To its neighbours, a process that has become another program would look dead. */
static void before_exec(void)
{
    if (!ht_process_is_watched())
        return;
    ht_process_await_end(); /* an exec would end the thread that is delivering a fatal signal */
    HT_CAS(ht_process->status, HT_STATUS_RUNNING, HT_STATUS_REPLACED);
    ht_writer_want_state(false);
    ht_log_flush();
}

static int after_exec(int result)
{
    if (ht_process_is_watched() && HT_CAS(ht_process->status, HT_STATUS_REPLACED, HT_STATUS_RUNNING))
        ht_writer_want_state(false);
    return result;
}

HT_EXPORT int execve(const char *path, char *const argv[], char *const environment[])
{
    before_exec();
    return after_exec(HT_LIBC(execve)(path, argv, environment));
}

HT_EXPORT int execvpe(const char *file, char *const argv[], char *const environment[])
{
    before_exec();
    return after_exec(HT_LIBC(execvpe)(file, argv, environment));
}

HT_EXPORT int fexecve(int fd, char *const argv[], char *const environment[])
{
    before_exec();
    return after_exec(HT_LIBC(fexecve)(fd, argv, environment));
}

HT_EXPORT int execv(const char *path, char *const argv[])
{
    return execve(path, argv, environ);
}

HT_EXPORT int execvp(const char *file, char *const argv[])
{
    return execvpe(file, argv, environ);
}

static int exec_list(int (*exec)(const char *, char *const[], char *const[]), const char *file,
                     const char *first, va_list rest, bool with_environment)
{
    va_list again;
    size_t count = 0;

    va_copy(again, rest);
    for (const char *word = first; word; word = va_arg(again, const char *))
        count++;
    va_end(again);

    char *argv[count + 1];
    argv[0] = (char *)first;
    for (size_t i = 1; i <= count; i++)
        argv[i] = va_arg(rest, char *);
    return exec(file, argv, with_environment ? va_arg(rest, char *const *) : environ);
}

#define EXEC_LIST(name, exec, with_environment)                            \
    HT_EXPORT int name(const char *file, const char *first, ...)           \
    {                                                                      \
        va_list rest;                                                      \
        va_start(rest, first);                                             \
        int result = exec_list(exec, file, first, rest, with_environment); \
        va_end(rest);                                                      \
        return result;                                                     \
    }
EXEC_LIST(execl, execve, false)
EXEC_LIST(execle, execve, true)
EXEC_LIST(execlp, execvpe, false)
