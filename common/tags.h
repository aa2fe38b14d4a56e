/* How message tags are counted in the log's `traffic`, which hangtrap-log(5) describes. A program may use any
 * number of tags, so each count covers a bucket of them. The sum of their hashes then tells which tags make
 * the difference between what one rank has sent and what the other has asked for. */
#ifndef HT_TAGS_H
#define HT_TAGS_H

#include <stdint.h>

#define HT_TAG_BUCKETS 16 /* a power of two; a tag's bucket is its remainder */

/* It squares, since sums of a linear hash would take tags 16 and 48 for twice 32. */
static inline uint32_t ht_tag_hash(int32_t tag)
{
    uint64_t spread = (uint32_t)(((uint32_t)tag ^ UINT32_C(0x2545f491)) * UINT32_C(0x9e3779b1));
    return (uint32_t)(spread * spread >> 16);
}

#endif
