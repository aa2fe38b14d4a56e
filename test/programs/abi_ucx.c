/* Compiles only if the UCX wrappers' types are those of the real header. */
#include <ucp/api/ucp.h>

#include "shim/api/ucx/hooks.c" // NOLINT(bugprone-suspicious-include)

_Static_assert((int)UNSUPPORTED == (int)UCS_ERR_UNSUPPORTED, "UNSUPPORTED");
