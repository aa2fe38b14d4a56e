/* libunwind, loaded privately and driven through its remote interface. That way it reads memory and finds
 * unwind tables only through shim/stack/image.h: it takes no loader lock, cannot fault, and never uses the
 * pipe that its local interface probes addresses with. The same thread rules apply as for that header. */
#ifndef HT_LIBUNWIND_H
#define HT_LIBUNWIND_H

#include "shim/base/arch.h"

/* Slow path. Loads the library; returns an address inside it, or 0 if it is not installed. */
uintptr_t ht_libunwind_load(void);

/* Initializes it and proves that it can unwind the caller. Returns false if it cannot be used. */
bool ht_libunwind_prepare(void);

/* Starts at a frame. `registers` must outlive the walk. Returns false if libunwind is not usable. */
bool ht_libunwind_start(const struct ht_registers *registers);

enum ht_step { HT_STEP_DONE, HT_STEP_OUTERMOST, HT_STEP_FAILED };

/* Moves to the caller's frame, by unwind tables alone. */
enum ht_step ht_libunwind_step(uintptr_t *pc, uintptr_t *sp);

#endif
