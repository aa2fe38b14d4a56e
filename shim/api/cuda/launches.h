/* The launches of each stream that no synchronize has yet seen finished. Hot path unless marked. A GPU is 1 +
 * its ordinal, or 0; a stream is a handle, in which 0 is taken to mean 1, the legacy stream. */
#ifndef HT_CUDA_LAUNCHES_H
#define HT_CUDA_LAUNCHES_H

#include "shim/watch/wrapper.h"

/* Numbers the launches. A wait reads it before it begins, since it says nothing of later ones. */
extern __attribute__((visibility("hidden"))) uint64_t ht_launch_count;

/* After a launch has succeeded. `work` is a kernel, or an executable graph. */
void ht_launch_note(const struct ht_wrapped *wrapped, unsigned gpu, uintptr_t stream, uintptr_t work,
                    bool graph);

/* From now on, a launch may only be adding to a graph. */
void ht_launches_may_be_captured(void);

/* The launches up to number `count` have finished, on a stream or on all of a GPU's. */
void ht_stream_finished(unsigned gpu, uintptr_t stream, uint64_t count);
void ht_gpu_finished(unsigned gpu, uint64_t count);

/* Any context but the hot path. The second writes "launches" and "launches_lost", in at most 4 KiB. */
bool ht_launches_are_pending(void);
void ht_json_launches(struct ht_text *json);

/* In a forked child. */
void ht_launches_forget(void);

#endif
