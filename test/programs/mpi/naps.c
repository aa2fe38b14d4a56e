/* Ranks that sleep outside MPI.
 *
 *   naps stuck    the last rank reads a pipe that nobody writes, and the others pause
 *   naps woken    all sleep until the file "release" exists, and finish
 *   naps late     the last rank does that before MPI_Init
 *   naps working  the last rank computes until then, and the others sleep
 *   naps steps    all sleep for 3.5 s between barriers, until then
 *   naps worker   rank 0 waits for a message that nobody sends
 *   naps fail     the last rank exits with an error after MPI_Finalize
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static __attribute__((noinline)) void read_input(void)
{
    int ends[2];
    if (pipe(ends) != 0 || read(ends[0], ends, 1) < 0) /* blocked here */
        abort();
}

static __attribute__((noinline)) void await_release(int nap)
{
    while (access("release", F_OK) != 0)
        if (nap)
            usleep(nap);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    const char *launched = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("OMPI_COMM_WORLD_RANK");
    int rank, size;

    if (strcmp(mode, "late") == 0 && launched && strcmp(launched, "1") == 0)
        await_release(100000);
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    puts("started");
    fflush(stdout);
    if (strcmp(mode, "stuck") == 0 && rank == size - 1)
        read_input();
    if (strcmp(mode, "stuck") == 0)
        pause();
    if (strcmp(mode, "woken") == 0 || strcmp(mode, "working") == 0)
        await_release(strcmp(mode, "working") == 0 && rank == size - 1 ? 0 : 100000);
    while (strcmp(mode, "steps") == 0 && access("release", F_OK) != 0) {
        usleep(3500000);
        MPI_Barrier(MPI_COMM_WORLD);
        puts("step");
        fflush(stdout);
    }
    if (strcmp(mode, "worker") == 0 && rank == 0)
        MPI_Recv(&size, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return strcmp(mode, "fail") == 0 && rank == size - 1 ? 3 : 0;
}
