/* Compiles only if the UCX wrappers' types are those of the real header. */
#include <ucp/api/ucp.h>

#include "shim/hooks/ucx.c" // NOLINT(bugprone-suspicious-include)

_Static_assert((int)UNSUPPORTED == (int)UCS_ERR_UNSUPPORTED, "UNSUPPORTED");
