/* MPI jobs for the tests of launchers and hosts.
 *
 *   hosts healthy      one barrier
 *   hosts lag RANK     that rank never reaches a barrier
 *   hosts loop         all reduce, again and again, until the file "stop" appears
 *   hosts pair         the last two ranks talk until "stop" appears, and the others wait for them
 *   hosts pair hang    the same, but then those two wait for each other
 */
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, size;

static int told_to_stop(void)
{
    usleep(20000);
    return access("stop", F_OK) == 0;
}

static __attribute__((noinline)) void lag_behind(void)
{
    for (;;)
        sleep(100);
}

static __attribute__((noinline)) void loop(void)
{
    for (int stop = 0, turns = 0; !stop;) {
        stop = told_to_stop();
        MPI_Allreduce(MPI_IN_PLACE, &stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (rank == 0 && turns++ == 0)
            dprintf(STDOUT_FILENO, "all are looping\n");
    }
}

static __attribute__((noinline)) void talk(int peer, int then_hang)
{
    int mine = 0, theirs = 0;
    while (!mine && !theirs) {
        mine = told_to_stop();
        MPI_Sendrecv(&mine, 1, MPI_INT, peer, 0, &theirs, 1, MPI_INT, peer, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    if (then_hang)
        MPI_Recv(&theirs, 1, MPI_INT, peer, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* MPICH over UCX's TCP hangs in MPI_Finalize if one rank enters it while another is still in an MPI call. So
 * the ranks first meet outside MPI. */
static void meet_through_files(long run)
{
    char name[64];
    snprintf(name, sizeof(name), ".done-%ld-%d", run, rank);
    close(creat(name, 0600));
    for (int other = 0; other < size; other++) {
        snprintf(name, sizeof(name), ".done-%ld-%d", run, other);
        while (access(name, F_OK) != 0)
            usleep(10000);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    long run = getpid();
    MPI_Allreduce(MPI_IN_PLACE, &run, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0) {
        puts("running");
        fflush(stdout);
    }

    if (strcmp(argv[1], "lag") == 0 && rank == atoi(argv[2]))
        lag_behind();
    else if (strcmp(argv[1], "loop") == 0)
        loop();
    else if (strcmp(argv[1], "pair") == 0 && rank >= size - 2)
        talk(2 * size - 3 - rank, argc > 2);
    MPI_Barrier(MPI_COMM_WORLD); /* the last barrier */
    meet_through_files(run);
    MPI_Finalize();
    return 0;
}
