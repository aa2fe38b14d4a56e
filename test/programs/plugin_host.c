/* A C program that loads a plugin privately and calls one function of it. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *plugin = argc == 3 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : 0;
    int (*function)(void) = plugin ? dlsym(plugin, argv[2]) : 0;
    return function ? function() : 97;
}
