/* Settles which pages of a library stay in memory. */
#ifndef HT_RESIDENT_H
#define HT_RESIDENT_H

#include <stdint.h>

/* Watchdog thread. Makes the library that holds `address` present, so that running it needs no page fault;
 * all but its unwind tables, which are read from the file when a fault could block, and the shim's HT_BULK.
 */
void ht_make_resident(uintptr_t address);

/* Watchdog thread. Gives back the code and constants of a library that is not about to run. */
void ht_make_absent(uintptr_t address);

#endif
