/* A view of a running job by its heartbeats alone, which show the ranks that have long been blocked. */
#ifndef HT_HEARTBEATS_H
#define HT_HEARTBEATS_H

#include "tools/hangtrap/model/episode.h"

/* Only those ranks have a snapshot. It has no threads if what they wait for was too much for the heartbeat.
 */
struct ht_episode *ht_heartbeat_episode(const struct ht_job *job);

#endif
