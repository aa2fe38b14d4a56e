/* Makes the first watched call while a thread is in a callback of dl_iterate_phdr, and will walk the objects
 * again from there, as an unwinder or a profiler's signal handler does. */
#include "test/programs/puppet.h"

#include <link.h>
#include <semaphore.h>

#define UNUSED __attribute__((unused))

static sem_t inside;

static int stop(struct dl_phdr_info *object UNUSED, size_t size UNUSED, void *context UNUSED)
{
    return 1;
}

static int walk_again(struct dl_phdr_info *object UNUSED, size_t size UNUSED, void *context)
{
    sem_post(&inside);
    usleep(20000);
    return dl_iterate_phdr(stop, context);
}

static void *walk(void *unused)
{
    dl_iterate_phdr(walk_again, NULL);
    return unused;
}

int main(void)
{
    sem_init(&inside, 0, 0);
    pthread_t thread = spawn(walk, NULL);
    sem_wait(&inside);
    say("result %d", cuStreamSynchronize(nothing));
    return pthread_join(thread, NULL);
}
