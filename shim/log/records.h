/* The core's own additions to shim/log.h. */
#ifndef HT_RECORDS_H
#define HT_RECORDS_H

/* At start, and in a forked child, before anything is logged. */
void ht_records_reset(void);

#endif
