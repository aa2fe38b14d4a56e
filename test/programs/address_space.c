/* What the shim takes of a process's address space. */
#include "puppet.h"

#include <sys/resource.h>

static long mapped_kib(void)
{
    char line[128] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        _exit(96);
    fclose(file);
    return strtol(line, NULL, 10) * (getpagesize() / 1024);
}

static void measures(void)
{
    be_watched();
    await_file("go");
    say("%ld", mapped_kib());
}

/* Leaves so many KiB before its first watched call. */
static void is_cramped(void)
{
    rlim_t limit = (rlim_t)(mapped_kib() + strtol(words[0], NULL, 10)) * 1024;
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
    say("results %d %d", cuStreamSynchronize(nothing), cuMemHostRegister_v2(nothing, 1, 0));
}

SCENARIOS(SCENARIO(measures), SCENARIO(is_cramped))
