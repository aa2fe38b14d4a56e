/* Stand-ins for three watched calls, each of which runs the function that it is given in place of a handle;
 * so a test can do anything at all inside one. And a main that runs the scenario named on the command line.
 */
#ifndef PUPPET_H
#define PUPPET_H

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef int act(void);

unsigned ucp_worker_progress(act *inside);
int cuStreamSynchronize(act *inside);
int cuMemHostRegister_v2(act *inside, size_t length, unsigned flags);

#define KEEP __attribute__((noinline, unused))

static KEEP int nothing(void)
{
    return 0;
}

static KEEP int sleep_for_ever(void)
{
    for (;;)
        pause();
    return 0;
}

static KEEP int spin_for_ever(void)
{
    for (volatile unsigned long turns = 0;; turns++)
        continue;
    return 0;
}

static KEEP double seconds_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static KEEP double now(void)
{
    return seconds_of(CLOCK_MONOTONIC);
}

static KEEP void compute(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        continue;
}

static KEEP __attribute__((format(printf, 1, 2))) void say(const char *format, ...)
{
    char line[512];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(line, sizeof line - 1, format, arguments);
    va_end(arguments);
    line[length++] = '\n';
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        _exit(99);
}

/* Waits until the test creates a file. */
static KEEP void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(10000);
}

static KEEP void be_watched(void)
{
    cuStreamSynchronize(nothing);
}

static KEEP pthread_t spawn(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        _exit(98);
    return thread;
}

static char **words __attribute__((unused)); /* those after the scenario's name */

struct scenario {
    const char *name;
    void (*run)(void);
};
#define SCENARIO(function)  \
    {                       \
#function, function \
    }

#define SCENARIOS(...)                                                      \
    int main(int argc, char **argv)                                         \
    {                                                                       \
        static const struct scenario all[] = {__VA_ARGS__};                 \
        for (size_t i = 0; argc > 1 && i < sizeof all / sizeof all[0]; i++) \
            if (strcmp(argv[1], all[i].name) == 0) {                        \
                words = argv + 2;                                           \
                all[i].run();                                               \
                return 0;                                                   \
            }                                                               \
        return 97;                                                          \
    }

#endif
