/* A process that has not made a watched call yet. */
#include "puppet.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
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

static void set_second_handler(int signal)
{
    sigaction(signal, &(struct sigaction){.sa_handler = on_signal}, NULL);
}

static void sets_a_handler_in_a_handler(void)
{
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = set_second_handler}, NULL);
    if (fork() == 0) {
        raise(SIGTERM);
        count_threads();
        _exit(0);
    }
    wait(NULL);
}

static int stay(struct dl_phdr_info *object __attribute__((unused)), size_t size __attribute__((unused)),
                void *entered)
{
    sem_post(entered);
    return pause();
}

static void *walk_objects(void *entered)
{
    dl_iterate_phdr(stay, entered);
    return NULL;
}

static void forks_during_a_walk(void)
{
    void *libc = dlopen("libc.so.6", RTLD_NOW);
    pthread_t walker;
    sem_t entered;
    int status = -1;

    sem_init(&entered, 0, 0);
    pthread_create(&walker, NULL, walk_objects, &entered);
    sem_wait(&entered);
    if (fork() == 0) {
        alarm(5);
        _exit(!dlsym(libc, "puts"));
    }
    wait(&status);
    _exit(status != 0);
}

SCENARIOS(SCENARIO(count_threads), SCENARIO(opens), SCENARIO(forks), SCENARIO(sets_a_handler_in_a_handler),
          SCENARIO(forks_during_a_walk))
