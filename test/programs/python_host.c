/* Runs a script in a shared Python that it loads late, as programs with plug-ins do. */
#include <dlfcn.h>
#include <stdio.h>

static __attribute__((noinline)) int run_script(void *library, const char *path)
{
    void (*initialize)(void) = dlsym(library, "Py_Initialize");
    int (*run)(FILE *, const char *, int, void *) = dlsym(library, "PyRun_SimpleFileExFlags");

    initialize();
    return run(fopen(path, "re"), path, 1, NULL) != 0; /* hosts */
}

int main(int argc, char **argv)
{
    void *library = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    return !library || run_script(library, argv[2]);
}
