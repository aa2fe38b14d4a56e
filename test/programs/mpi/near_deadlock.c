/* Three ranks. Two of them wait for each other, or seem to, in the way that the argument names. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int rank, value;

static void await_file(void)
{
    while (access("go", F_OK) != 0)
        usleep(100000);
}

static void *send_later(void *unused)
{
    await_file();
    MPI_Send(&rank, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    return unused;
}

static int send_from_callback(MPI_Comm comm __attribute__((unused)), int key __attribute__((unused)),
                              void *attribute, void *state __attribute__((unused)))
{
    send_later(attribute);
    return MPI_SUCCESS;
}

/* MPI_Finalize first deletes the attributes of MPI_COMM_SELF, whose callbacks may communicate. */
static void send_in_finalize(void)
{
    int key;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, send_from_callback, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
}

static void test_until_told(MPI_Request *request)
{
    for (int done = 0; access("go", F_OK) != 0; usleep(1000))
        MPI_Test(request, &done, MPI_STATUS_IGNORE);
}

static void wait_for_many(void)
{
    enum { MANY = 50 };
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    static int values[MANY];

    for (int i = 0; i < MANY; i++)
        MPI_Irecv(&values[i], 1, MPI_INT, 1, i, MPI_COMM_WORLD, &requests[i]);
    MPI_Waitall(MANY, requests, statuses);
}

int main(int argc, char **argv)
{
    const char *how = argv[1];
    bool threaded = strcmp(how, "thread") == 0;
    MPI_Request request;
    pthread_t thread;
    int level;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("started");
    fflush(stdout);
    if (rank == 0 && strcmp(how, "callback") == 0) {
        send_in_finalize();
    } else if (rank == 0) {
        MPI_Irecv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
        if (threaded)
            pthread_create(&thread, NULL, send_later, NULL);
        if (strcmp(how, "loop") == 0)
            test_until_told(&request);
        if (strcmp(how, "crowd") == 0)
            wait_for_many();
        if (strcmp(how, "death") == 0)
            raise(SIGKILL);
        if (!threaded && strcmp(how, "deadlock") != 0)
            send_later(NULL);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (threaded)
            pthread_join(thread, NULL);
    } else if (rank == 1) {
        MPI_Recv(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* waits for rank 0 */
        if (strcmp(how, "callback") != 0)
            MPI_Send(&rank, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    } else {
        await_file();
    }
    return MPI_Finalize();
}
