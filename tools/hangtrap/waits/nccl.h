/* The translator for NCCL: reads each rank's communicators and queue, and gives NCCL's ranks the job's
 * numbers. */
#ifndef HT_WAITS_NCCL_H
#define HT_WAITS_NCCL_H

#include "tools/hangtrap/waits/operation.h"

extern const struct ht_translator ht_nccl_translator;

#endif
