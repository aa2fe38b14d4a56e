/* Three ranks, each with a pool of idle threads that have used MPI. Then one more thread does what matters.
 *
 *   many_threads POOL works    rank 0 waits, while the others talk until the file "go" appears
 *   many_threads POOL hangs    rank 0 waits for rank 1, whose last thread waits for rank 2
 *
 * With a third argument, the last thread finds the address space used up. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int rank, cramped;
static pthread_barrier_t up;

/* It takes in no message, for which MPI would need memory. */
static void probe(void)
{
    int flag;
    MPI_Iprobe(MPI_PROC_NULL, 0, MPI_COMM_SELF, &flag, MPI_STATUS_IGNORE);
}

static void *idle(void *unused)
{
    probe();
    pthread_barrier_wait(&up);
    for (;;)
        pause();
    return unused;
}

static void make_first_call(void)
{
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    setrlimit(RLIMIT_AS, &(struct rlimit){cramped ? 0 : usual.rlim_cur, usual.rlim_max});
    probe();
    setrlimit(RLIMIT_AS, &usual);
}

static void *exchange(void *unused)
{
    make_first_call();
    for (int mine = 0, theirs = 0; !mine && !theirs; usleep(10000)) {
        mine = access("go", F_OK) == 0;
        MPI_Sendrecv(&mine, 1, MPI_INT, 3 - rank, 0, &theirs, 1, MPI_INT, 3 - rank, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
    return unused;
}

static void *receive(void *unused)
{
    int value;
    make_first_call();
    MPI_Recv(&value, 1, MPI_INT, rank + 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return unused;
}

int main(int argc, char **argv)
{
    int provided, pool = (int)strtol(argv[1], NULL, 10), works = strcmp(argv[2], "works") == 0;
    pthread_t thread;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    cramped = argc > 3 && rank > 0;
    pthread_barrier_init(&up, NULL, (unsigned)pool + 1);
    for (int i = 0; i < pool; i++)
        pthread_create(&thread, NULL, idle, NULL);
    pthread_barrier_wait(&up);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("started");
    fflush(stdout);

    if (rank == 0 && !works)
        receive(NULL);
    if (rank == 2 && !works)
        pause();
    if (rank > 0 && pthread_create(&thread, NULL, works ? exchange : receive, NULL) == 0)
        pthread_join(thread, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
