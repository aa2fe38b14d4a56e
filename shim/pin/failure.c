#include "shim/pin/failure.h"

#include "common/logformat.h"
#include "common/probe.h"
#include "shim/base/mappings.h"
#include "shim/base/system.h"
#include "shim/elf/modules.h"
#include "shim/log/log.h"
#include "shim/pin/ledger.h"
#include "shim/pin/range.h"
#include "shim/stack/stack.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#define MAX_KINDS 64
#define BUFFER_WAIT_MS 1000

const struct ht_call *ht_outermost_call(struct ht_scope scope, const struct ht_call *call)
{
    bool recorded = ht_call_info(scope.slot->id)->manner != HT_MANNER_POLL;
    return scope.level && recorded ? ht_next_call(scope.slot) : call;
}

struct ht_memlock ht_memlock_read(void)
{
    static const char status[] = "/proc/thread-self/status";
    uint64_t locked = ht_file_number(status, "VmLck:", 10, 0),
             pinned = ht_file_number(status, "VmPin:", 10, 0);
    char users[64];

    /* The capability counts only in the first user namespace, which maps every id. */
    bool counts = ht_read_file("/proc/self/uid_map", users, sizeof users) < 0 || strstr(users, "4294967295");
    return (struct ht_memlock){(int64_t)(locked > pinned ? locked : pinned) * 1024,
                               ht_probe_limit(RLIMIT_MEMLOCK),
                               counts && ht_file_number(status, "CapEff:", 16, 0) >> CAP_IPC_LOCK & 1};
}

/* Returns which of its like a failure is, or 0 if there are too many kinds to tell. */
static uint64_t count_alike(const struct ht_failure *failure)
{
    static uint64_t kinds[MAX_KINDS], counts[MAX_KINDS];
    uint64_t kind = (uint64_t)(uint32_t)failure->error << 32 | failure->call->id << 2 |
                    failure->recovered << 1 | (failure->rivals.count != 0);

    for (unsigned i = 0; i < MAX_KINDS; i++)
        if (HT_CAS(kinds[i], 0, kind) || HT_LOAD(kinds[i]) == kind)
            return HT_ADD(counts[i], 1);
    return 0;
}

/* Bounded, so that a healthy job that tolerates errors does not log more for running longer. */
static bool is_worth_logging(uint64_t count)
{
    return (count >= 1 && count <= 4) || count == 16 || count == 256 || count == 4096 || count == 65536;
}

static void write_registration(struct ht_text *json, const struct ht_failure *failure)
{
    struct ht_memlock memlock = ht_memlock_read();
    int64_t max_map_count = ht_probe_max_map_count();

    ht_json_int(json, "attempts", failure->attempts);
    ht_json_bool(json, "recovered", failure->recovered);
    ht_json_bool(json, "serialized", failure->serialized);
    if (failure->is_private)
        ht_json_bool(json, "private", true);
    ht_json_int(json, "in_flight", failure->rivals.count);
    ht_json_array(json, "rivals");
    for (unsigned i = 0; i < failure->rivals.count && i < HT_MAX_RIVALS; i++) {
        ht_json_object(json, NULL);
        ht_json_int(json, "pid", failure->rivals.first[i].pid);
        ht_json_int(json, "rank", failure->rivals.first[i].rank);
        ht_json_end_object(json);
    }
    ht_json_end_array(json);
    ht_json_int(json, "pinned", memlock.pinned);
    if (memlock.limit >= 0)
        ht_json_int(json, "memlock", memlock.limit);
    ht_json_bool(json, "memlock_exempt", memlock.exempt);
    if (max_map_count)
        ht_json_int(json, "max_map_count", max_map_count);
}

static void write_range(struct ht_text *json, uintptr_t address, size_t length)
{
    ht_json_mappings(json, address, length);
    ht_json_bool(json, "unmapped", ht_range_traits(address, length) & HT_RANGE_UNMAPPED);
    ht_json_ledger(json, address, length);
}

/* The buffers are static because the program's stack may be small. */
static void write_failure(struct ht_scope scope, const struct ht_failure *failure, uint64_t count)
{
    static char buffer[HT_RECORD_MAX];
    static struct ht_module library;
    struct ht_text json = HT_TEXT(buffer);
    const struct ht_api *api = ht_api_of(failure->call->id);

    ht_log_begin(&json, "failure");
    ht_json_int(&json, "tid", ht_gettid());
    ht_json_object(&json, "call");
    ht_json_call(&json, failure->call, true, NULL);
    ht_json_end_object(&json);
    if (scope.level)
        ht_json_string(&json, "within", ht_call_info(scope.slot->id)->name);
    ht_json_string(&json, "api", api->name);
    ht_json_string(&json, "error", api->error_name(failure->error));
    ht_json_int(&json, "code", failure->error);
    ht_json_int(&json, "count", (int64_t)count);
    ht_json_stack_here(&json);
    if (failure->function && ht_module_find((uintptr_t)failure->function, &library))
        ht_json_string(&json, "library", library.path);
    if (failure->address)
        write_range(&json, failure->address, failure->length ? failure->length : 1);
    if (failure->attempts)
        write_registration(&json, failure);
    ht_log_event(&json);
    ht_log_want_facts();
}

void ht_failure_log(struct ht_scope scope, const struct ht_failure *failure)
{
    static int busy;
    uint64_t count = scope.slot ? count_alike(failure) : 0;
    if (!is_worth_logging(count))
        return;

    int saved = errno;
    for (int waited = 0; waited < BUFFER_WAIT_MS; waited++) {
        if (HT_CAS(busy, 0, 1)) {
            write_failure(scope, failure, count);
            HT_STORE(busy, 0);
            break;
        }
        ht_sleep_ms(1);
    }
    errno = saved;
}
