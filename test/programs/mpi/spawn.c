/* Worlds that spawn worlds. The first argument says what this world does, and the rest go to its children. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank, value;

static __attribute__((noinline)) void await_release(void)
{
    while (access("release", F_OK) != 0)
        usleep(20000); /* held here */
}

static void wait_for_slow(int slow)
{
    if (rank == slow) {
        await_release();
        MPI_Send(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(&value, 1, MPI_INT, slow, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static MPI_Comm spawn(char *program, char **arguments, int count)
{
    MPI_Comm children;
    MPI_Comm_spawn(program, arguments, count, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                   MPI_ERRCODES_IGNORE);
    return children;
}

static MPI_Comm spawn_multiple(char *program, char **arguments)
{
    MPI_Comm children;
    MPI_Comm_spawn_multiple(2, (char *[]){program, program}, (char **[]){arguments, arguments}, (int[]){1, 1},
                            (MPI_Info[]){MPI_INFO_NULL, MPI_INFO_NULL}, 0, MPI_COMM_WORLD, &children,
                            MPI_ERRCODES_IGNORE);
    return children;
}

/* Open MPI 4 may hang for good if a process starts while an earlier one is leaving. */
static void spawn_and_outlive(char *program)
{
    MPI_Comm child = spawn(program, (char *[]){"quit", NULL}, 1);
    int pid;

    MPI_Recv(&pid, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&child);
    for (int waited = 0; kill(pid, 0) == 0 && waited < 100; waited++)
        usleep(50000);
    usleep(200000);
}

int main(int argc, char **argv)
{
    MPI_Comm parent, children = MPI_COMM_NULL;
    const char *role = argv[1];

    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (strstr(role, "repeat"))
        spawn_and_outlive(argv[0]);
    if (argc > 2)
        children = strstr(role, "multiple") ? spawn_multiple(argv[0], argv + 2) : spawn(argv[0], argv + 2, 2);

    if (strstr(role, "slow"))
        wait_for_slow(strchr(role, '1') != NULL);
    if (strstr(role, "deadlock"))
        MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* facing */
    if (strstr(role, "busy") && rank == 1)
        await_release();
    if (strstr(role, "crash") && rank == 1)
        abort();

    if (children != MPI_COMM_NULL) {
        MPI_Barrier(children);
        MPI_Comm_disconnect(&children);
    }
    if (parent != MPI_COMM_NULL) {
        if (strcmp(role, "quit") != 0)
            MPI_Barrier(parent);
        else
            MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 0, parent);
        MPI_Comm_disconnect(&parent);
    }
    MPI_Finalize();
    return 0;
}
