/* Where a call comes from, when its caller is only some runtime: the innermost frames of the calling thread.
 * They are unwound once. After that, a site is known again by the return addresses that lie in the stack. */
#ifndef HT_STACK_SITE_H
#define HT_STACK_SITE_H

#include "shim/base/json.h"

struct ht_site;

/* Hot path, except at a site that it has not seen. `frame` is the wrapper's, and `key` whatever tells most
 * sites apart. Returns NULL once there is no room. */
const struct ht_site *ht_site_here(uintptr_t frame, uintptr_t key);

/* Any context but the hot path. As ht_json_stack. */
void ht_json_site(struct ht_text *json, const char *key, const struct ht_site *site);

#endif
