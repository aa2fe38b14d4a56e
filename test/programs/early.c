/* A process that has not made a watched call yet. */
#include "puppet.h"

#include <dirent.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/wait.h>

static void count_threads(void)
{
    int count = -2;
    DIR *tasks = opendir("/proc/self/task");
    while (tasks && readdir(tasks))
        count++;
    if (tasks)
        closedir(tasks);
    say("threads %d", count);
}

/* Opens a library, and looks up a function if one is named. */
static void opens(void)
{
    count_threads();
    void *library = dlopen(words[0], RTLD_NOW);
    if (!library || (words[1] && !dlsym(library, words[1])))
        _exit(96);
    count_threads();
}

static void on_signal(int signal)
{
    _exit(signal);
}

static void forks(void)
{
    for (int worker = 0; worker < 2; worker++) {
        if (fork() == 0) {
            sigaction(SIGTERM, &(struct sigaction){.sa_handler = worker ? on_signal : SIG_DFL}, NULL);
            count_threads();
            _exit(0);
        }
        wait(NULL);
    }
}

SCENARIOS(SCENARIO(count_threads), SCENARIO(opens), SCENARIO(forks))
