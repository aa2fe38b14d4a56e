/* A library whose destructor keeps opening, calling and closing the plugin that the variable PLUGIN names.
 * With POLLER it is that plugin, and with UCX the library below it, which gives its release as UCX does. */
#include "test/programs/puppet.h"

#include <dlfcn.h>

#ifdef UCX
const char *ucp_get_version_string(void);

const char *ucp_get_version_string(void)
{
    return "1.99.0";
}
#elif defined POLLER
int call(void);

int call(void)
{
    return (int)ucp_worker_progress(nothing);
}
#else
static __attribute__((destructor)) void shut_down(void)
{
    for (double end = now() + 2; now() < end;) {
        void *plugin = dlopen(getenv("PLUGIN"), RTLD_NOW);
        ((act *)dlsym(plugin, "call"))();
        dlclose(plugin);
    }
    say("done");
}
#endif
