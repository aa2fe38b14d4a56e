/* Calls MPI if a weak reference says that it is there, although none is linked. */
__attribute__((weak)) int MPI_Barrier(int comm);

int main(void)
{
    return MPI_Barrier ? MPI_Barrier(0) : 0;
}
