/* The end of this process. */
#ifndef HT_WATCH_END_H
#define HT_WATCH_END_H

/* Any context. Logs the end of the process, with an exit code or a signal, waits a bounded time for the
 * writer, and leaves the node table. Only the first call does anything. */
void ht_process_end(int code, int signal);

/* Any context. The two halves of that: the first does not wait. */
void ht_process_log_end(int code, int signal);

void ht_process_leave(void);

/* Any context, as the program exits. Lets each API have a last look, and then does ht_process_end. Keeps
 * errno. */
void ht_process_exit(int code);

#endif
