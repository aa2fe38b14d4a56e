/* Counts the instructions of an idle ucp_worker_progress. */
#include "test/programs/bench_count.h"

#include <ucp/api/ucp.h>

int main(void)
{
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;
    ucp_worker_h worker;

    if (ucp_init(&features, NULL, &context) || ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker))
        return 2;
    COUNT("idle ucp_worker_progress", ucp_worker_progress(worker));
    return 0;
}
