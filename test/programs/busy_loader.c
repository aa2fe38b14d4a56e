/* Uses a plugin while another thread keeps the loader busy. With PLUGIN it is that plugin. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <semaphore.h>

#ifdef PLUGIN
void *look_up(void *stop);
void *look_up(void *stop)
{
    while (sem_trywait(stop) != 0)
        if (!dlsym(RTLD_DEFAULT, "cuStreamSynchronize"))
            _exit(96);
    return NULL;
}
#else
static sem_t event;

/* Takes the plugin and then other libraries, which are loaded before it and unloaded while it looks. */
static void unloads_others(void)
{
    void *others[64];
    size_t count = 0;

    sem_init(&event, 0, 0);
    for (int round = 0; round < 30; round++) {
        for (; words[1 + count]; count++)
            others[count] = dlopen(words[1 + count], RTLD_NOW);
        void *plugin = dlopen(words[0], RTLD_NOW);
        pthread_t thread = spawn(dlsym(plugin, "look_up"), &event);
        for (; count > 0; count--) {
            usleep(300);
            dlclose(others[count - 1]);
        }
        sem_post(&event);
        pthread_join(thread, NULL);
        dlclose(plugin);
    }
}

SCENARIOS(SCENARIO(unloads_others))
#endif
