/* Stacks, calls and code addresses as the log gives them. */
#ifndef HT_STACK_H
#define HT_STACK_H

#include "shim/base/api.h"
#include "shim/base/json.h"

#include <stdint.h>

#define HT_MAX_FRAMES 256

enum { HT_FRAME_EXACT = 1 /* not a return address */, HT_FRAME_INFERRED = 2 /* found by scanning */ };

/* Innermost frame first. */
struct ht_stack {
    unsigned count;
    unsigned first_guess; /* the first inferred frame that is not known to call the one before, or 0 */
    bool cut;             /* outer frames did not fit */
    uintptr_t address[HT_MAX_FRAMES];
    unsigned char flags[HT_MAX_FRAMES];
};

/* Any context. Adds a frame at the outer end, or marks the stack as cut. */
void ht_stack_push(struct ht_stack *stack, uintptr_t address, unsigned flags);

/* Any context but the hot path. Defines the stack and its modules in the log, and writes its id as `key`. */
void ht_json_stack(struct ht_text *json, const char *key, const struct ht_stack *stack);

/* Any context but the hot path. Writes a return address as a frame, and defines its module. */
void ht_json_caller(struct ht_text *json, const char *key, uintptr_t address);

/* Slow path. Takes the calling thread's stack. */
void ht_stack_here(struct ht_stack *stack);

/* Slow path. Writes that as "stack", with the thread's Python frames. */
void ht_json_stack_here(struct ht_text *json);

/* Any context but the hot path. Writes the members of a call. `open` is as in struct ht_api, and `loop` NULL
 * unless the call is being repeated. */
void ht_json_call(struct ht_text *json, const struct ht_call *call, bool open, const struct ht_loop *loop);

/* Any context but the hot path. Defines a module in the log. */
struct ht_module;
void ht_module_log(const struct ht_module *module);

#endif
