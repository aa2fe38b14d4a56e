/* Tells a slow message from one that was never sent, or never asked for. */
#ifndef HT_MATCHING_H
#define HT_MATCHING_H

#include "tools/hangtrap/waits/vertex.h"

/* Sets `match` on every send and receive of a graph's ranks. */
void ht_match_messages(struct ht_graph *graph);

#endif
