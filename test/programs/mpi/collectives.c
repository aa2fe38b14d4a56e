/* Collectives that do not belong together, and waits on windows; each with a variant that only has a late
 * rank.
 */
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NAMED static __attribute__((noinline)) void
#define WORLD MPI_COMM_WORLD

static int rank;
static bool sound;
static char data[32 << 20];

NAMED dawdle(int late)
{
    while (rank == late)
        pause();
}

/* The datatype is gone, and its handle reused, before anyone looks. */
NAMED sizes(void)
{
    MPI_Datatype row;

    MPI_Type_contiguous(rank ? 1 << 10 : 1 << 20, MPI_BYTE, &row);
    MPI_Type_commit(&row);
    MPI_Bcast(data, !rank ? 1 : sound ? 1 << 10 : 0, row, 0, WORLD); /* sizes */
    MPI_Type_free(&row);
    MPI_Type_contiguous(3, MPI_BYTE, &row);
    MPI_Type_commit(&row);
    dawdle(sound ? 2 : -1);
    MPI_Barrier(WORLD);
}

NAMED load(int blocks)
{
    while (blocks-- > 0)
        MPI_Barrier(WORLD); /* load */
    data[0]++;
}

NAMED step(void)
{
    MPI_Barrier(WORLD);
    data[1]++;
}

NAMED sites(void)
{
    load(rank == 2 ? 4 : 5);
    if (sound && rank == 2)
        step();
    for (int i = 0; i < 20; i++)
        step();
    dawdle(sound ? 2 : -1);
    if (sound)
        step();
}

NAMED file(void)
{
    MPI_File file;

    MPI_File_open(WORLD, "written", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    if (rank != 2)
        MPI_File_write_at_all(file, rank, data, 1, MPI_BYTE, MPI_STATUS_IGNORE); /* file */
    MPI_Barrier(WORLD);
}

NAMED claim(MPI_Win window, int type, bool unlocks)
{
    MPI_Win_lock(type, 0, 0, window); /* claim */
    MPI_Get(data, 1, MPI_BYTE, 0, 0, 1, MPI_BYTE, window);
    MPI_Win_flush(0, window);
    if (unlocks)
        MPI_Win_unlock(0, window);
}

NAMED lock(void)
{
    MPI_Win window;
    void *base;

    MPI_Win_allocate(64, 1, MPI_INFO_NULL, WORLD, &base, &window);
    if (rank == 1)
        claim(window, MPI_LOCK_EXCLUSIVE, sound);
    MPI_Barrier(WORLD);
    if (rank == 2)
        claim(window, MPI_LOCK_SHARED, true);
    dawdle(sound ? 2 : -1);
    MPI_Barrier(WORLD);
}

NAMED target(void)
{
    MPI_Win window;

    MPI_Win_create(data, 64, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Barrier(WORLD);
    dawdle(0);
    usleep(100000); /* until the target has left the barrier */
    if (rank == 1)
        claim(window, MPI_LOCK_EXCLUSIVE, true);
    MPI_Barrier(WORLD);
}

NAMED sender(void)
{
    MPI_Request request;

    if (rank == 0 && !sound)
        MPI_Isend(data, sizeof data, MPI_BYTE, 1, 0, WORLD, &request); /* sender */
    dawdle(0); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
    if (rank == 1)
        MPI_Recv(data, sizeof data, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"sizes", sizes}, {"sites", sites},   {"file", file},
                 {"lock", lock},   {"target", target}, {"sender", sender}};

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    sound = argc > 2;
    puts("started");
    fflush(stdout);
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++)
        if (strcmp(argv[1], cases[i].name) == 0)
            cases[i].run();
    return MPI_Finalize();
}
