/* Loads solvers as Python loads extension modules. Its arguments are pairs of a step and a library:
 * local or global (load it, and solve), last (its last_call), init (MPI_Init from dlsym) and close. */
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    int count = 0;

    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    if (tasks)
        closedir(tasks);
    return count;
}

int main(int argc, char **argv)
{
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *step = argv[i];
        void *loaded = dlopen(argv[i + 1], RTLD_NOW | RTLD_NOLOAD);
        void *module =
            loaded ? loaded : dlopen(argv[i + 1], RTLD_NOW | (*step == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
        if (!module)
            return 2;
        if (loaded)
            dlclose(loaded);

        if (strcmp(step, "close") == 0)
            dlclose(module);
        else if (strcmp(step, "last") == 0 || strcmp(step, "init") == 0)
            printf("%s %d\n", step,
                   ((int (*)(void))dlsym(module, *step == 'l' ? "last_call" : "MPI_Init"))());
        else
            ((void (*)(void))dlsym(module, "solve"))();
    }
    fprintf(stderr, "threads %d\n", count_threads());
    return 0;
}
