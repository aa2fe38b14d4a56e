/* Forks while another thread makes lookups that the shim routes, and counts the children that cannot walk the
 * loader's list. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>

static void *look_up(void *unused)
{
    while (dlsym(RTLD_NEXT, "cuStreamSynchronize"))
        continue;
    return unused;
}

static int visit(struct dl_phdr_info *object __attribute__((unused)), size_t size __attribute__((unused)),
                 void *context __attribute__((unused)))
{
    return 0;
}

int main(void)
{
    int status = 0, healthy = 0;

    spawn(look_up, NULL);
    while (healthy < 300 && status == 0) {
        usleep(500);
        if (fork() == 0) {
            alarm(10);
            _exit(dl_iterate_phdr(visit, NULL));
        }
        healthy += wait(&status) > 0 && status == 0;
    }
    say("%d healthy", healthy);
    _exit(0);
}
