/* Prints what MPI answers to good and bad calls, with every number of arguments that a wrapper must pass on.
 */
#include <mpi.h>
#include <setjmp.h>
#include <stdio.h>

#define WORLD MPI_COMM_WORLD
#define SHOW(call) show(#call, call)

static jmp_buf escape;

static void show(const char *text, int result)
{
    int class;
    MPI_Error_class(result, &class);
    printf("%s: %d\n", text, class);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI fixes the type */
static void jump_out(MPI_Comm *comm, int *code, ...)
{
    longjmp(escape, comm && code);
}

int main(int argc, char **argv)
{
    int in[2] = {11, 22}, out[2] = {0}, flag = 0, one = 1, zero = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status;
    MPI_Errhandler handler;
    MPI_Comm comm;
    MPI_Win window;

    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    SHOW(MPI_Send(in, 1, MPI_INT, 99, 0, WORLD));
    SHOW(MPI_Irecv(out, -1, MPI_INT, 0, 0, WORLD, &request));
    SHOW(MPI_Iprobe(99, 0, WORLD, NULL, &status));
    SHOW(MPI_Wait(NULL, &status));
    SHOW(MPI_Test(NULL, &flag, &status));
    SHOW(MPI_Test(&request, &flag, &status));
    SHOW(MPI_Barrier(MPI_COMM_NULL));
    SHOW(MPI_Comm_dup(MPI_COMM_NULL, &comm));
    SHOW(MPI_Comm_split(WORLD, MPI_UNDEFINED, 0, &comm));
    SHOW(MPI_Comm_free(&comm));

    SHOW(MPI_Sendrecv(in, 1, MPI_INT, 0, 5, out, 1, MPI_INT, 0, 5, WORLD, &status));
    printf("%d %d %d\n", out[0], status.MPI_TAG, flag);
    SHOW(MPI_Igatherv(&in[1], 1, MPI_INT, out, &one, &zero, MPI_INT, 0, WORLD, &request));
    for (flag = 0; !flag;)
        MPI_Testall(1, &request, &flag, &status);
    printf("%d\n", out[0]);

    int *base;
    SHOW(MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window));
    *base = 33;
    SHOW(MPI_Win_lock_all(0, window));
    SHOW(MPI_Rget_accumulate(in, 1, MPI_INT, out, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window, &request));
    SHOW(MPI_Wait(&request, &status));
    SHOW(MPI_Win_unlock_all(window));
    printf("%d %d\n", out[0], *base);
    SHOW(MPI_Win_free(&window));

    MPI_Comm_create_errhandler(jump_out, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    if (!setjmp(escape))
        MPI_Send(in, 1, MPI_INT, 99, 0, WORLD);
    printf("MPI_Finalize: %d\n", MPI_Finalize());
    return 0;
}
