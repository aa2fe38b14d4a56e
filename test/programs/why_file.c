/* usage: why_file TEMPLATE
 * Registers a shared mapping of a new temporary file with CUDA, and exits with whether that failed. */
#include "test/programs/fake_cuda.h"

#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 65536 };

int main(int argc, char **argv)
{
    int file = mkstemp(argv[argc - 1]);
    void *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (memory == MAP_FAILED || ftruncate(file, BYTES) != 0)
        err(2, "%s", argv[argc - 1]);
    CUresult result = cuMemHostRegister_v2(memory, BYTES, 0);
    unlink(argv[argc - 1]);
    return result != 0;
}
