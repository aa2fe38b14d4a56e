/* Stand-ins for a call of MPI and one of verbs. Both return ANSWER, which tells two copies apart. */
#ifndef ANSWER
#define ANSWER 0
#endif

int MPI_Barrier(int comm);
int MPI_Barrier(int comm __attribute__((unused)))
{
    return ANSWER;
}

int ibv_dereg_mr(void *region);
int ibv_dereg_mr(void *region __attribute__((unused)))
{
    return ANSWER;
}
