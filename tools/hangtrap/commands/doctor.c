/* hangtrap doctor: runs each check, and sums up. */
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/commands/check.h"
#include "tools/hangtrap/commands/command.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static const struct ht_check checks[] = {
    {"settings", ht_check_settings}, {"memlock", ht_check_memlock},   {"/dev/shm", ht_check_shared_memory},
    {"libcuda", ht_check_libcuda},   {"adapters", ht_check_adapters}, {"peer memory", ht_check_peer_memory},
    {"UCX", ht_check_ucx},           {"unwinder", ht_check_unwinder}, {"logs", ht_check_log_directory},
    {"self-test", ht_check_shim},
};

enum { DEFAULT_LIMIT_MS = 60000 };

/* A call into the driver has stalled when the library would say so; the self-test needs its own time. */
static int64_t limit_of(const struct ht_check *check, const struct ht_settings *settings)
{
    return settings->timeout && check->run == ht_check_libcuda ? settings->timeout : DEFAULT_LIMIT_MS;
}

int ht_doctor_main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], HT_STALL_OPTION) == 0)
        return ht_stall_on_purpose();
    if (argc > 1)
        return ht_usage_error("doctor", "unexpected argument '%s'", argv[1]);

    struct ht_settings settings;
    int counts[HT_BROKEN + 1] = {0};
    char host[256] = "";
    ht_settings_load(&settings, environ, NULL, NULL);
    signal(SIGCHLD, SIG_DFL);
    for (size_t i = 0; i < HT_COUNT(checks); i++)
        counts[ht_run_check(&checks[i], &settings, limit_of(&checks[i], &settings))]++;

    gethostname(host, sizeof(host) - 1);
    printf("%s: %d failed, %d with warnings\n", ht_printable(host, false), counts[HT_BROKEN],
           counts[HT_WARNING]);
    return counts[HT_BROKEN] ? HT_EXIT_FINDINGS : HT_EXIT_CLEAN;
}
