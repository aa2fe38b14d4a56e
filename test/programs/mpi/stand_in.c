/* A serial program's own stand-in for MPI, and with -DSOLVER the code that uses it. Nothing has MPI's
 * signature. Each pair is built with another NUMBER. With -DDISGUISED the stand-in has two names of the
 * profiling interface. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef NUMBER
#define NUMBER 1
#endif

struct pair {
    long first, second;
};

int MPI_Init(void);
void MPI_Barrier(int comm, long a, long b, long c, long d, long e, long f, long g, long h, long *sum);
double MPI_Allreduce(double part, int factor, float more);
long MPI_Test(long not_a_request, long not_a_flag);
long MPI_Type_free(long not_a_handle);
struct pair MPI_Bcast(long value);
long double MPI_Scan(long double value);
double MPI_Reduce(int count, ...);
int MPI_Abort(void);

#ifdef SOLVER
void solve(void)
{
    long sum = 0;
    long (*volatile pointer)(long) = MPI_Type_free;

    printf("init %d", MPI_Init());
    MPI_Barrier(1, 2, 3, 4, 5, 6, 7, 8, 9, &sum);
    printf(", %ld, %g, %ld, %lx", sum, MPI_Allreduce(1.5, 2, 0.25F), MPI_Test(8, 16), pointer(8));
#ifndef DISGUISED
    printf(", %ld, %Lg, %g, %d", MPI_Bcast(7).second, MPI_Scan(0.5L), MPI_Reduce(2, 0.5, 0.25), MPI_Abort());
#endif
    printf("\n");
}

/* At -O2 this is a jump, and so leaves no return address in the solver. */
int last_call(void)
{
    return MPI_Init();
}
#else
int MPI_Init(void)
{
    return NUMBER;
}

void MPI_Barrier(int comm, long a, long b, long c, long d, long e, long f, long g, long h, long *sum)
{
    *sum = NUMBER * (comm + a + b + c + d + e + f + g + h);
}

double MPI_Allreduce(double part, int factor, float more)
{
    return NUMBER * part * factor + more;
}

long MPI_Test(long not_a_request, long not_a_flag)
{
    return not_a_flag - 2 * not_a_request;
}

long MPI_Type_free(long not_a_handle)
{
    return not_a_handle << 40 | NUMBER;
}

struct pair MPI_Bcast(long value)
{
    return (struct pair){0, value * NUMBER};
}

long double MPI_Scan(long double value)
{
    return value * NUMBER;
}

double MPI_Reduce(int count, ...)
{
    double sum = NUMBER;
    va_list parts;

    va_start(parts, count);
    while (count--)
        sum += va_arg(parts, double);
    va_end(parts);
    return sum;
}

int MPI_Abort(void)
{
    return -NUMBER;
}

#ifdef DISGUISED
void PMPI_Comm_group(void)
{
    abort();
}

void PMPI_Get_library_version(void)
{
    abort();
}
#endif
#endif
