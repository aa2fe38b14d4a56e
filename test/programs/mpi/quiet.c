/* Healthy programs that look idle to a careless watchdog, each running until the file "go" appears; and one
 * whose threads do deadlock. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

enum { WORK, STOP, THREADS = 3 };

static int rank;

static int may_end(void)
{
    return access("go", F_OK) == 0;
}

static void compute(long steps)
{
    for (volatile long step = 0; step < steps; step++)
        ;
}

/* Ranks 0 and 1 pass a word to and fro. */
static void exchange(void)
{
    for (int end = 0; !end;) {
        compute(1000000);
        end = rank == 0 && may_end();
        if (rank == 0)
            MPI_Ssend(&end, 1, MPI_INT, 1, WORK, WORLD);
        else
            MPI_Recv(&end, 1, MPI_INT, 0, WORK, WORLD, IGNORE);
    }
}

static void test_while_computing(void)
{
    MPI_Request request;
    int word, done;

    MPI_Irecv(&word, 1, MPI_INT, !rank, STOP, WORLD, &request);
    while (!may_end()) {
        compute(500000);
        MPI_Test(&request, &done, IGNORE);
    }
    MPI_Send(&rank, 1, MPI_INT, !rank, STOP, WORLD);
    MPI_Wait(&request, IGNORE);
}

static void *listen_for_stop(void *unused)
{
    int word;
    MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, STOP, WORLD, IGNORE);
    return unused;
}

static void work_beside_listener(void)
{
    pthread_t listener;

    pthread_create(&listener, NULL, listen_for_stop, NULL);
    exchange();
    MPI_Send(&rank, 1, MPI_INT, !rank, STOP, WORLD);
    pthread_join(listener, NULL);
}

static void leave_a_worker_idle(void)
{
    if (rank == 2)
        listen_for_stop(NULL);
    else
        exchange();
    if (rank == 0)
        MPI_Send(&rank, 1, MPI_INT, 2, STOP, WORLD);
}

/* Each thread makes communicators, requests and collectives at once with the others, and then waits
 * for the other rank. */
static void *hammer(void *parent)
{
    MPI_Comm comm;
    int sum = 0, got;

    MPI_Comm_split(*(MPI_Comm *)parent, 0, -rank, &comm);
    for (int i = 0; i < 20; i++) {
        MPI_Request request;
        MPI_Irecv(&got, 1, MPI_INT, rank, i, comm, &request);
        MPI_Send(&i, 1, MPI_INT, rank, i, comm);
        MPI_Wait(&request, IGNORE);
        MPI_Allreduce(&got, &sum, 1, MPI_INT, MPI_SUM, comm);
    }
    printf("sum %d\n", sum);
    fflush(stdout);
    MPI_Recv(&got, 1, MPI_INT, rank, 77, comm, IGNORE); /* threads wait */
    return NULL;
}

static void deadlock_in_threads(void)
{
    pthread_t threads[THREADS];
    MPI_Comm parents[THREADS];

    for (int i = 0; i < THREADS; i++)
        MPI_Comm_dup(WORLD, &parents[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, hammer, &parents[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

int main(int argc, char **argv)
{
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    if (provided != MPI_THREAD_MULTIPLE)
        return 1;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Barrier(WORLD);
    puts("started");
    fflush(stdout);
    if (strcmp(argv[1], "testing") == 0)
        test_while_computing();
    else if (strcmp(argv[1], "listener") == 0)
        work_beside_listener();
    else if (strcmp(argv[1], "idle") == 0)
        leave_a_worker_idle();
    else if (strcmp(argv[1], "exchange") == 0)
        exchange();
    else
        deadlock_in_threads();
    MPI_Finalize();
    return 0;
}
