/* usage: ucx_poll MODE [NUMBER]
 * Uses real UCX with no MPI. Two workers of this process are joined by endpoints with peer error handling.
 *   idle         polls one worker for ever, with no endpoint
 *   keepalive    polls both for ever; prints how many polls have reported something
 *   exchange N   polls both for N seconds, and passes a message every 300 ms
 *   flush        calls ucp_worker_flush for a write that the other worker never acknowledges
 *   ep_flush     calls ucp_ep_flush for such a write
 *   count N      polls one worker N times */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucp/api/ucp.h>

#define MUST(call) ((call) == UCS_OK ? (void)0 : errx(2, "%s failed", #call))

static ucp_context_h context;
static ucp_worker_h workers[2];
static ucp_ep_h endpoints[2];
static const ucp_request_param_t plain;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static __attribute__((noinline)) unsigned poll_workers(int count, long times)
{
    unsigned events = 0;

    while (times-- != 0)
        for (int i = 0; i < count; i++)
            events += ucp_worker_progress(workers[i]); /* polling */
    return events;
}

static void complete(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_ERR(request))
        errx(2, "a request failed");
    while (request && ucp_request_check_status(request) == UCS_INPROGRESS)
        poll_workers(2, 1);
    if (request)
        ucp_request_free(request);
}

static void pass_message(void)
{
    long sent = 42, received = 0;
    ucs_status_ptr_t receive = ucp_tag_recv_nbx(workers[1], &received, sizeof received, 1, -1, &plain);

    complete(ucp_tag_send_nbx(endpoints[0], &sent, sizeof sent, 1, &plain));
    complete(receive);
    if (received != sent)
        errx(2, "the message was damaged");
}

static void peer_failed(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    errx(2, "endpoint %p of %p failed: %s", (void *)endpoint, argument, ucs_status_string(status));
}

static void connect_workers(void)
{
    for (int i = 0; i < 2; i++) {
        ucp_address_t *address;
        size_t length;
        MUST(ucp_worker_get_address(workers[!i], &address, &length));
        ucp_ep_params_t parameters = {
            .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                          UCP_EP_PARAM_FIELD_ERR_HANDLER,
            .address = address,
            .err_mode = UCP_ERR_HANDLING_MODE_PEER,
            .err_handler.cb = peer_failed,
        };
        MUST(ucp_ep_create(workers[i], &parameters, &endpoints[i]));
    }
    pass_message();
}

static __attribute__((noinline)) void flush_unanswered_write(int whole_worker)
{
    static char target[64];
    ucp_mem_map_params_t range = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH,
        .address = target,
        .length = sizeof target,
    };
    ucp_mem_h memory;
    ucp_rkey_h key;
    void *packed;
    size_t length;

    MUST(ucp_mem_map(context, &range, &memory));
    MUST(ucp_rkey_pack(context, memory, &packed, &length));
    MUST(ucp_ep_rkey_unpack(endpoints[0], packed, &key));
    ucp_put_nbx(endpoints[0], "hello", 6, (uintptr_t)target, key, &plain);
    if (whole_worker)
        MUST(ucp_worker_flush(workers[0])); /* ucp_worker_flush */
    else
        MUST(ucp_ep_flush(endpoints[0])); /* ucp_ep_flush */
}

int main(int argc, char **argv)
{
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                             .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA};
    ucp_worker_params_t defaults = {0};
    const char *mode = argc > 1 ? argv[1] : "idle";
    long number = argc > 2 ? atol(argv[2]) : 0;

    setvbuf(stdout, NULL, _IOLBF, 0);
    MUST(ucp_init(&features, NULL, &context));
    for (int i = 0; i < 2; i++)
        MUST(ucp_worker_create(context, &defaults, &workers[i]));
    if (strcmp(mode, "idle") == 0)
        poll_workers(1, -1);
    if (strcmp(mode, "count") == 0)
        return poll_workers(1, number) != 0;

    connect_workers();
    if (strstr(mode, "flush"))
        flush_unanswered_write(strcmp(mode, "flush") == 0);
    for (int reports = 0; strcmp(mode, "keepalive") == 0;)
        if (poll_workers(2, 100))
            printf("%d reports\n", ++reports);
    for (double end = now() + (double)number; now() < end; pass_message())
        for (double next = now() + 0.3; now() < next;)
            poll_workers(2, 100);
    puts("done");
    return 0;
}
