/* What may follow the unloading of a plugin. With a macro it is a library instead: CALL is the first watched
 * call, made in the constructor or destructor that WHEN names; TALKER says when its own run; CLOSER calls
 * dlclose in its destructor, and RELOADER uses a plugin twice there. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <sched.h>
#include <sys/mman.h>

#ifdef CALL
int call(void);
int call(void)
{
    return (int)CALL(nothing);
}

static __attribute__((WHEN)) void call_and_linger(void)
{
    call();
    usleep(100000);
}
#elif defined TALKER
static __attribute__((constructor)) void start_up(void)
{
    say("constructor");
}

static __attribute__((destructor)) void shut_down(void)
{
    say("destructor");
}
#elif defined CLOSER
static __attribute__((destructor)) void shut_down(void)
{
    dlclose(dlopen("libc.so.6", RTLD_NOW));
}
#elif defined RELOADER
static __attribute__((destructor)) void shut_down(void)
{
    for (int round = 0; round < 2; round++) {
        void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
        say("result %d", ((act *)dlsym(plugin, "call"))());
        dlclose(plugin);
        for (int i = 0; i < 1000; i++) /* fills the gaps that it left */
            if (mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
                _exit(96);
    }
}
#else
/* Weak, for the scenarios that leave it to their plugin to load these. */
#pragma weak cuMemHostRegister_v2

static int refuse(void)
{
    return 1;
}

static void a_call_fails(void)
{
    dlclose(dlopen(words[0], RTLD_NOW));
    say("result %d", cuMemHostRegister_v2(refuse, 1, 0));
}

static void *load_others(void *unused)
{
    usleep(30000);
    for (char **other = words + 1; *other; other++)
        dlopen(*other, RTLD_NOW);
    return unused;
}

/* On one core, the other thread runs as soon as this one lets go of the loader. */
static void others_take_its_place(void)
{
    void *plugin = dlopen(words[0], RTLD_NOW);
    pthread_t thread = spawn(load_others, NULL);

    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    dlclose(plugin);
    pthread_join(thread, NULL);
    say("result %d", ((act *)dlsym(dlopen(words[0], RTLD_NOW), "call"))());
    _exit(0);
}

static void exits(void)
{
    for (char **plugin = words; *plugin; plugin++)
        dlopen(*plugin, RTLD_NOW);
}

SCENARIOS(SCENARIO(a_call_fails), SCENARIO(others_take_its_place), SCENARIO(exits))
#endif
