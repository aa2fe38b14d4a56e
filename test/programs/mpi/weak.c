/* Asks by weak references which calls exist, as mpi4py's wheel does: in the program, and in a later plugin.
 */
#include <stdio.h>

#ifdef PLUGIN
int MPI_Send(void);
int MPI_Send_c(void);
#else
#include <dlfcn.h>
#include <mpi.h>
#if MPI_VERSION < 4 || defined(OPEN_MPI)
int MPI_Send_c(void);
#endif
#endif

#pragma weak MPI_Send
#pragma weak MPI_Send_c

void ask(void)
{
    printf("MPI_Send %d, MPI_Send_c %d\n", MPI_Send != NULL, MPI_Send_c != NULL);
}

#ifndef PLUGIN
int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    ask();
    ((void (*)(void))dlsym(dlopen(argv[1], RTLD_NOW), "ask"))();
    return MPI_Finalize();
}
#endif
