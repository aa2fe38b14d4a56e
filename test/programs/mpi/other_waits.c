/* usage: other_waits CALL [late]
 * Three ranks wait in CALL. Rank 1 stays away until a file named "go" exists: always from a fence or a write,
 * and from the other calls if "late" is given. Tests find source lines by their comments. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NAMED __attribute__((noinline)) static void

enum { SIZE = 3, LATE = 1 };

static int rank;

static void announce(void)
{
    MPI_Barrier(WORLD);
    puts("started");
    fflush(stdout);
}

NAMED dawdle(void)
{
    while (rank == LATE && access("go", F_OK) != 0)
        usleep(200000);
}

NAMED fence(void)
{
    int *slot;
    MPI_Win window;

    /* MPICH 4.0 misplaces puts if the size is not a multiple of 16. */
    MPI_Win_allocate(64, sizeof *slot, MPI_INFO_NULL, WORLD, &slot, &window);
    MPI_Win_fence(0, window);
    announce();
    dawdle();
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % SIZE, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window); /* MPI_Win_fence */
    printf("rank %d got %d\n", rank, *slot);
    MPI_Win_free(&window);
}

/* The ranks' bytes interleave, so that no MPI can let each write by itself. */
NAMED write_all(void)
{
    char letters[2] = {(char)('a' + rank), (char)('A' + rank)};
    MPI_Datatype column;
    MPI_File file;

    MPI_Type_vector(2, 1, SIZE, MPI_CHAR, &column);
    MPI_Type_commit(&column);
    MPI_File_open(WORLD, "written", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, rank, MPI_CHAR, column, "native", MPI_INFO_NULL);
    announce();
    dawdle();
    MPI_File_write_all(file, letters, 2, MPI_CHAR, MPI_STATUS_IGNORE); /* MPI_File_write_all */
    MPI_File_close(&file);
    MPI_Type_free(&column);
}

/* Receives from both other ranks, which send nothing. The null request must not count as a way out. */
NAMED receive_some(int polling)
{
    int values[2], indices[3], done = 0;
    MPI_Status statuses[3];
    MPI_Request requests[3] = {MPI_REQUEST_NULL};

    MPI_Irecv(&values[0], 1, MPI_INT, (rank + 1) % SIZE, 21, WORLD, &requests[1]);
    MPI_Irecv(&values[1], 1, MPI_INT, (rank + 2) % SIZE, 22, WORLD, &requests[2]);
    while (polling && done == 0)
        MPI_Testsome(3, requests, &done, indices, statuses); /* MPI_Testsome */
    MPI_Waitsome(3, requests, &done, indices, statuses);     /* MPI_Waitsome */
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (strcmp(argv[1], "MPI_Win_fence") == 0) {
        fence();
    } else if (strcmp(argv[1], "MPI_File_write_all") == 0) {
        write_all();
    } else {
        announce();
        if (argc > 2)
            dawdle();
        receive_some(strcmp(argv[1], "MPI_Testsome") == 0);
    }
    MPI_Finalize();
    return 0;
}
