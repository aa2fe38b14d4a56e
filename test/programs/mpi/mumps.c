/* Solves two equations with the sequential MUMPS, which brings a stand-in for MPI. */
#include <dmumps_c.h>
#include <mumps_seq/mpi.h>
#include <stdio.h>

enum { START = -1, END = -2, SOLVE = 6, USE_COMM_WORLD = -987654 };

void solve(void)
{
    MUMPS_INT places[] = {1, 2};
    double diagonal[] = {2, 4}, values[] = {3, 10};
    DMUMPS_STRUC_C solver = {.job = START, .par = 1, .comm_fortran = USE_COMM_WORLD};

    MPI_Init(NULL, NULL);
    dmumps_c(&solver);
    solver.n = solver.nnz = 2;
    solver.irn = solver.jcn = places;
    solver.a = diagonal;
    solver.rhs = values;
    solver.icntl[2] = -1; /* no statistics */
    solver.job = SOLVE;
    dmumps_c(&solver);
    solver.job = END;
    dmumps_c(&solver);
    printf("solution %g %g, finalize %d\n", values[0], values[1], MPI_Finalize());
}
