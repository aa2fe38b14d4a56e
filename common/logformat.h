/* Names and limits of the log, which hangtrap-log(5) describes. */
#ifndef HT_LOGFORMAT_H
#define HT_LOGFORMAT_H

#define HT_LOG_FORMAT 1
#define HT_RECORD_MAX 32768 /* bytes in the longest line that the shim writes */

#define HT_EVENTS_SUFFIX ".jsonl"
#define HT_STATE_SUFFIX ".state"
#define HT_RUN_FILE "run"
#define HT_REQUEST_FILE "request"
#define HT_BUSY_FILE "busy"
#define HT_AWAKE_FILE "awake"
#define HT_VERDICT_FILE "verdict"

#define HT_ROUND_MAX 48 /* bytes in a round's name, with the terminator */
/* A blocking MPI call that has lasted this long is described in the heartbeat. */
#define HT_LONG_WAIT_MS 2000
#define HT_EXIT_STALLED 124

#endif
