/* Alternate signal stacks, without which a stack overflow is not seen. The program is told that it has none
 * until it sets its own. */
#ifndef HT_ALTSTACK_H
#define HT_ALTSTACK_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Slow path. Gives the calling thread one, and notes that its own stack has `size` bytes below `top`. A size
 * of 0 means the main thread, whose limit can change. */
void ht_altstack_give(uintptr_t top, size_t size);

/* When the thread ends. */
void ht_altstack_take_back(void);

struct ht_overflow {
    size_t size; /* of the stack, if the fault is at its limit; else 0 */
    bool full;   /* the kernel could not have run a handler on it */
};

/* Signal handler. Judges a fault of the calling thread. */
struct ht_overflow ht_overflow_at(uintptr_t address, uintptr_t sp);

#endif
