/* Makes the lookups that its arguments name, and prints for each the file that holds the result and whether
 * dlerror was set. Built as a library, it is a plugin that does the same from its own place in the scope.
 *
 *     local=PATH, global=PATH     dlopen; it becomes "the library"
 *     default=NAME, next=NAME     look up with that handle; NAME@VERSION uses dlvsym
 *     program=NAME, library=NAME  the same, with the handle of the program or of the library
 *     plugin:STEP                 have the plugin, which is in the library's scope, take a step
 *     call=                       call the last result with zeros
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

static void *library, *found;

static void look_up(const char *step, void *handle, const char *wanted)
{
    char name[80];
    snprintf(name, sizeof name, "%s", wanted);
    char *version = name;
    strsep(&version, "@");

    dlopen("no-such-library.so", RTLD_NOW); /* a lookup that succeeds clears this error */
    errno = 1234;
    found = version ? dlvsym(handle, name, version) : dlsym(handle, name);
    const char *kept = errno == 1234 ? "" : ", errno changed", *error = dlerror();

    Dl_info info = {.dli_fname = "nothing"};
    if (found)
        dladdr(found, &info);
    printf("%s: %s, %s%s\n", step, basename(info.dli_fname),
           !error                ? "no error"
           : strstr(error, name) ? "error"
                                 : error,
           kept);
}

#ifdef PLUGIN
#define take plugin_take
#endif

void take(const char *step)
{
    const char *value = strchr(step, '=') + 1;

    if (strncmp(step, "plugin:", 7) == 0)
        ((void (*)(const char *))dlsym(library, "plugin_take"))(step + 7);
    else if (strncmp(step, "local=", 6) == 0 || strncmp(step, "global=", 7) == 0)
        library = dlopen(value, RTLD_NOW | (*step == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
    else if (*step == 'c')
        printf("call: %u\n", ((unsigned (*)(long, long, long))found)(0, 0, 0));
    else
        look_up(step,
                *step == 'd'   ? RTLD_DEFAULT
                : *step == 'n' ? RTLD_NEXT
                : *step == 'l' ? library
                               : dlopen(NULL, RTLD_NOW),
                value);
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        take(argv[i]);
    return 0;
}
