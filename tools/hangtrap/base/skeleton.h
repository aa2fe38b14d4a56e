/* Takes the ordinary scalars out of a JSON text. What is left, its skeleton, is the same for the like records
 * of all ranks. This judges nothing: whatever is unusual or wrong stays in the skeleton. */
#ifndef HT_SKELETON_H
#define HT_SKELETON_H

#include "tools/hangtrap/base/value_layout.h"

#define HT_SHORT_DIGITS 15 /* every integer of at most so many is taken out */
#define HT_KEY_MARK '#'    /* and so is a key that starts with this, or is an id */

struct ht_scalar {
    struct ht_value value;
    uint32_t offset; /* of the one byte that stands for it in the skeleton */
    bool key;
};

/* Zeroed is ready for use, and can be used again. */
struct ht_skeleton {
    char *text;
    size_t length, capacity;
    HT_LIST(struct ht_scalar) scalars;
};

void ht_take_scalars(struct ht_skeleton *skeleton, const char *text, size_t length);

#endif
