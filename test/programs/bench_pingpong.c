/* Times an 8-byte ping-pong between two ranks under the shim, with its wrappers and without them in turns.
 * Prints samples as bench_burst.h does, and on standard error the calls that it switches. */
#include "bench_bypass.h"

#include <mpi.h>
#include <sched.h>
#include <stdio.h>

enum { BATCHES = 800, TRIPS = 500 };

static int rank;

static void bind_to_own_core(void)
{
    cpu_set_t allowed, own;

    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == rank)
            CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static double nanoseconds_one_way(void)
{
    double start = MPI_Wtime();
    long ball = 0;

    for (int half = 0; half < 2 * TRIPS; half++) {
        if (half % 2 == rank)
            MPI_Send(&ball, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(&ball, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) * 1e9 / (2 * TRIPS);
}

/* Plain, shim, shim, plain, so that neither always comes first. */
static int is_wrapped(int batch)
{
    return (batch + 1) / 2 % 2;
}

int main(int argc, char **argv)
{
    double samples[BATCHES];

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    bind_to_own_core();
    nanoseconds_one_way();
    find_bindings();
    for (int batch = 0; batch < BATCHES; batch++) {
        use_wrappers(is_wrapped(batch));
        samples[batch] = nanoseconds_one_way();
    }
    use_wrappers(1);
    for (int batch = 0; rank == 0 && batch < BATCHES; batch++)
        printf("pingpong %s %f\n", is_wrapped(batch) ? "shim" : "plain", samples[batch]);
    for (size_t i = 0; rank == 0 && i < binding_count; i++)
        fprintf(stderr, "%s\n", bindings[i].name);
    MPI_Finalize();
    return 0;
}
