/* usage: verbs_poll never | SECONDS
 * Polls a completion queue that stays empty for ever, or that gets a completion every 300 ms for SECONDS.
 * Built with -DWITH_MPI, it does so inside MPI_Wait, as an MPI on bare verbs does. */
#include "test/programs/verbs_common.h"

#include <stdio.h>
#include <time.h>

static struct ibv_cq *cq;

static __attribute__((noinline)) int await_completion(long polls)
{
    struct ibv_wc completion;
    int count = 0;

    while (count == 0 && polls-- != 0)
        count = ibv_poll_cq(cq, 1, &completion); /* polling */
    return count;
}

#ifdef WITH_MPI
#include <mpi.h>

/* MPICH calls this from inside MPI_Wait. */
static int poll_request(void *state, MPI_Status *status)
{
    (void)state, (void)status;
    return await_completion(1);
}

static int free_request(void *state)
{
    return state ? MPI_ERR_ARG : MPI_SUCCESS;
}

static int cancel_request(void *state, int complete)
{
    (void)complete;
    return free_request(state);
}

static int wait_request(int count, void **states, double timeout, MPI_Status *status)
{
    (void)count, (void)timeout;
    return poll_request(states, status);
}

static void await_for_ever(void)
{
    MPI_Request request;

    MPI_Init(NULL, NULL);
    MPIX_Grequest_start(poll_request, free_request, cancel_request, poll_request, wait_request, NULL,
                        &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}
#else
static void await_for_ever(void)
{
    await_completion(-1);
}
#endif

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Makes a real completion with no peer: a queue pair that enters the error state flushes its receives. */
static void cause_completion(struct ibv_qp *qp)
{
    struct ibv_recv_wr receive = {0}, *bad;
    struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET}, broken = {.qp_state = IBV_QPS_ERR};
    struct ibv_qp_attr ready = {.qp_state = IBV_QPS_INIT, .port_num = 1};

    if (ibv_modify_qp(qp, &reset, IBV_QP_STATE) ||
        ibv_modify_qp(qp, &ready, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) ||
        ibv_post_recv(qp, &receive, &bad) || ibv_modify_qp(qp, &broken, IBV_QP_STATE))
        errx(2, "cannot flush a receive");
}

int main(int argc, char **argv)
{
    struct ibv_pd *pd = open_domain();
    int completions = 0;

    cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
    struct ibv_qp_init_attr shape = {
        .send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
    struct ibv_qp *qp = cq ? ibv_create_qp(pd, &shape) : NULL;
    if (!qp)
        err(2, "cannot create a queue pair");
    if (strcmp(argv[argc - 1], "never") == 0)
        await_for_ever();

    for (long end = milliseconds() + 1000L * atoi(argv[argc - 1]); milliseconds() < end;) {
        cause_completion(qp);
        for (long next = milliseconds() + 300; milliseconds() < next;)
            completions += await_completion(10000);
    }
    printf("%d completions\n", completions);
    return completions == 0;
}
