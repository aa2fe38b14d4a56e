/* Crashes in the ways that decide which frame is the user's. "deep N" recurses first. */
#include <stdlib.h>
#include <string.h>

static int *volatile nowhere;

__attribute__((noinline)) static int compare(const void *a, const void *b)
{
    return *nowhere + (a < b); /* the bad read */
}

__attribute__((noinline)) static int sort_values(void)
{
    int values[] = {3, 1, 2};
    qsort(values, 3, sizeof *values, compare);
    return values[0];
}

__attribute__((noinline)) static int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile int result = depth ? descend(depth - 1) : sort_values();
    return result;
}

int main(int argc, char **argv)
{
    return descend(argc > 2 && strcmp(argv[1], "deep") == 0 ? (int)strtol(argv[2], NULL, 10) : 0);
}
