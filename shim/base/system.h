/* Small services of the kernel. Any context but the hot path; they may change errno. */
#ifndef HT_SYSTEM_H
#define HT_SYSTEM_H

#include "common/task.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define HT_EXPORT __attribute__((visibility("default")))
#define HT_LIKELY(condition) __builtin_expect(!!(condition), 1)

#define HT_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define HT_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define HT_ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_SEQ_CST)
#define HT_SWAP(place, value) __atomic_exchange_n(&(place), value, __ATOMIC_SEQ_CST)
#define HT_CAS(place, from, to) __sync_bool_compare_and_swap(&(place), from, to)

/* Monotonic time. */
int64_t ht_now_us(void);
int64_t ht_now_ms(void);

/* The time of day, which may be stepped. */
int64_t ht_wall_ms(void);

int ht_gettid(void);

/* None of the waits below is a cancellation point. */
void ht_sleep_ms(int64_t milliseconds);

/* Sleeps while `*word` is `value`, for at most `milliseconds`. May return early. Works across processes. */
void ht_futex_wait(uint32_t *word, uint32_t value, int64_t milliseconds);
void ht_futex_wake(uint32_t *word);

/* Advances `*word` and wakes those that wait on it. */
void ht_futex_ring(uint32_t *word);

/* Waits until the counter `*word` reaches `value`. Returns false if `milliseconds` pass first. */
bool ht_await(uint32_t *word, uint32_t value, int64_t milliseconds);

/* Calls `visit` with each line of a file, without its newline and cut to 1023 bytes, until it returns false.
 */
void ht_each_line(const char *path, bool (*visit)(char *line, void *context), void *context);

/* Returns the number on the first line of a file that begins with `key`, or `missing`. */
uint64_t ht_file_number(const char *path, const char *key, int base, uint64_t missing);

/* Of a thread of this process: how often it has gone to sleep, and whether it has a signal unblocked. One
 * that has ended gives UINT64_MAX and false. */
uint64_t ht_thread_sleeps(int tid);
bool ht_thread_accepts(int tid, int signal);

/* Returns an errno value's name, such as "ENOMEM". */
const char *ht_errno_name(int error);

/* Makes writable memory present without changing it. A page fault can wait for ever behind a thread that is
 * stuck in a driver with the address space locked, so the watchdog must not need one. */
void ht_prefault(void *memory, size_t size);

/* Returns the CPU time of a thread of this process, or 0; and that of all its threads. */
int64_t ht_thread_cpu_ns(int tid);
int64_t ht_process_cpu_ns(void);

/* Returns a thread's CPU clock, as pthread_getcpuclockid would. */
clockid_t ht_thread_clock(int tid);

#endif
