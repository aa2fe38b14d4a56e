/* usage: why_stub [STATUS]
 * Calls cuInit in whatever libcuda the loader finds. Exits with STATUS, or else with whether that failed. */
#include <stdlib.h>

int cuInit(unsigned flags);

int main(int argc, char **argv)
{
    int failed = cuInit(0) != 0; /* starting */
    return argc > 1 ? atoi(argv[1]) : failed;
}
