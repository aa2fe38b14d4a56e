/* Loads the MPI that the argument names with RTLD_LOCAL, and hangs in it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    long copy;

    printf("before loading: %s\n", dlsym(RTLD_DEFAULT, "MPI_Init") ? "found" : "none");
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    printf("MPI_Send: %s\n", dlsym(library, "MPI_Send") ? "found" : "none");
    fflush(stdout);

    ((int (*)(int *, char ***))dlsym(library, "MPI_Init"))(&argc, &argv);
    ((int (*)(long, long *))dlsym(library, "MPI_Comm_dup"))(0x44000000, &copy);
    return ((int (*)(long))dlsym(library, "MPI_Barrier"))(copy); /* hangs */
}
