/* Compiles only if the real header has the types and the result that the UCX wrappers assume. */
#include <ucp/api/ucp.h>

#define HAS_TYPE(name, type) _Static_assert(__builtin_types_compatible_p(__typeof__(name), type), #name)

HAS_TYPE(ucp_worker_progress, unsigned(ucp_worker_h));
HAS_TYPE(ucp_worker_flush, ucs_status_t(ucp_worker_h));
HAS_TYPE(ucp_ep_flush, ucs_status_t(ucp_ep_h));
_Static_assert(UCS_ERR_UNSUPPORTED == -22, "UNSUPPORTED");
