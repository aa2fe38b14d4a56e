/* Heat flows along a ring that is split among the ranks. Rank 2 has a bug that shows only in the third step.
 */
#include <mpi.h>
#include <stdio.h>

enum { CELLS = 1000, STEPS = 10 };

static double cells[CELLS + 2];

static void exchange_edges(int rank, int size)
{
    int left = (rank + size - 1) % size, right = (rank + 1) % size;
    MPI_Sendrecv(&cells[1], 1, MPI_DOUBLE, left, 0, &cells[CELLS + 1], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&cells[CELLS], 1, MPI_DOUBLE, right, 1, &cells[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
}

/* An odd width never comes down to zero in steps of two. */
static void refine_mesh(volatile unsigned width)
{
    while (width != 0)
        width -= 2;
}

static double step(int number, int rank, int size)
{
    double heat = 0, total;
    exchange_edges(rank, size);
    refine_mesh(rank == 2 && number == 3 ? 63 : 64);
    for (int i = 1; i <= CELLS; i++)
        heat += cells[i] = (cells[i - 1] + cells[i] + cells[i + 1]) / 3;
    MPI_Allreduce(&heat, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    cells[CELLS / 2] = 100;
    for (int number = 1; number <= STEPS; number++) {
        double total = step(number, rank, size);
        if (rank == 0) {
            printf("step %d: total heat %.1f\n", number, total);
            fflush(stdout);
        }
    }
    MPI_Finalize();
    return 0;
}
