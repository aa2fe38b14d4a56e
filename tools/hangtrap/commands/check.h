/* The checks of `hangtrap doctor`. Each runs in a process of its own, so it may load libraries, change the
 * environment, crash or hang. */
#ifndef HT_CHECK_H
#define HT_CHECK_H

#include "common/settings.h"
#include "tools/hangtrap/base/pool.h"

enum ht_health { HT_ABSENT, HT_SOUND, HT_WARNING, HT_BROKEN };

struct ht_check {
    const char *name;
    void (*run)(const struct ht_settings *settings);
};

/* Returns the worst that the check observed. `limit` is in milliseconds. */
enum ht_health ht_run_check(const struct ht_check *check, const struct ht_settings *settings, int64_t limit);

/* Prints one line of the current check's result. */
void ht_observe(enum ht_health health, const char *format, ...) HT_PRINTF(2);

/* doctor_node.c */
void ht_check_settings(const struct ht_settings *settings);
void ht_check_memlock(const struct ht_settings *settings);
void ht_check_shared_memory(const struct ht_settings *settings);
void ht_check_libcuda(const struct ht_settings *settings);
void ht_check_adapters(const struct ht_settings *settings);
void ht_check_peer_memory(const struct ht_settings *settings);
void ht_check_ucx(const struct ht_settings *settings);
void ht_check_unwinder(const struct ht_settings *settings);
void ht_check_log_directory(const struct ht_settings *settings);

/* doctor_selftest.c: starts this command again with HT_STALL_OPTION, which leads to ht_stall_on_purpose. */
#define HT_STALL_OPTION "--stall"
void ht_check_shim(const struct ht_settings *settings);
int ht_stall_on_purpose(void);

#endif
