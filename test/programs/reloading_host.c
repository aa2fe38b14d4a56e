/* usage: reloading_host PLUGIN TIMES
 * Loads and unloads a plugin, each time at other addresses. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    for (long times = argc == 3 ? strtol(argv[2], NULL, 10) : 0; times > 0; times--) {
        void *plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
        if (!plugin || dlclose(plugin) != 0)
            return 97;
        for (int i = 0; i < 1000; i++) /* fills the gaps that it left */
            if (mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED)
                return 98;
    }
    return 0;
}
