#include "shim/api/cuda/dump.h"

#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/errors.h"
#include "shim/api/cuda/launches.h"
#include "shim/elf/real.h"
#include "shim/log/directory.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#define DUMPS_PER_NODE 4
#define REQUEST_BYTES (1 << 20) /* some drivers are reported to overlook a few bytes */

static char file[HT_FILE_PATH_MAX], trigger[HT_FILE_PATH_MAX];
static bool tried, prepared, fault_logged;

void ht_gpu_dump_prepare(const void *driver)
{
    if (!ht_settings.gpu_dump || HT_SWAP(tried, true))
        return;

    unsigned (*set)(unsigned, void *, size_t *) = ht_real_for_caller("cuCoredumpSetAttributeGlobal", driver);
    char name[sizeof ht_identity.host + 32];
    bool yes = true;
    unsigned flags = HT_CUDA_DUMP_LIGHTWEIGHT;

    ht_log_flush(); /* which settles the directory's name */
    HT_FORMAT(name, "%s.%d", ht_identity.host, ht_identity.pid);
    ht_directory_path(file, name, ".gpucore");
    ht_directory_path(trigger, name, ".gpupipe");

    /* Turning it on comes last, so that no refusal can leave it writing elsewhere, or all of the GPU's
     * memory. */
    struct {
        unsigned attribute;
        void *value;
        size_t size;
    } steps[] = {{HT_CUDA_DUMP_FILE, file, strlen(file) + 1},
                 {HT_CUDA_DUMP_PIPE, trigger, strlen(trigger) + 1},
                 {HT_CUDA_DUMP_FLAGS, &flags, sizeof flags},
                 {HT_CUDA_DUMP_ON_EXCEPTION, &yes, sizeof yes},
                 {HT_CUDA_DUMP_ON_REQUEST, &yes, sizeof yes}};
    /* The driver would expand a % in a path. */
    unsigned error = !set ? HT_CUDA_NOT_SUPPORTED : strchr(file, '%') ? HT_CUDA_INVALID_VALUE : 0;
    for (size_t i = 0; !error && i < HT_COUNT(steps); i++)
        error = set(steps[i].attribute, steps[i].value, &steps[i].size);
    HT_STORE(prepared, !error);
    if (error)
        ht_warn("gpu-dump",
                "cannot turn on GPU dumps: %s; they need CUDA 12.5, no CUDA_COREDUMP variables, and no %% in "
                "HANGTRAP_DIR",
                ht_cuda_error_name((int)error));
}

static void log_fault(unsigned result)
{
    static char buffer[4608];
    struct ht_text json = HT_TEXT(buffer);

    if (HT_SWAP(fault_logged, true))
        return;
    ht_log_begin(&json, "gpu_fault");
    if (result)
        ht_json_int(&json, "code", result);
    ht_json_launches(&json);
    ht_log_event(&json);
}

void ht_gpu_fault_check(unsigned result)
{
    if (result == HT_CUDA_ILLEGAL_ADDRESS || result == HT_CUDA_ASSERT ||
        (result >= HT_CUDA_HARDWARE_STACK_ERROR && result <= HT_CUDA_LAUNCH_FAILED))
        log_fault(result);
}

static bool has_room_on_node(void)
{
    for (uint64_t number = 1; number <= DUMPS_PER_NODE; number++)
        if (ht_once_add(ht_hash_string(HT_HASH_SEED, "gpu-dump number") + number))
            return true;
    return false;
}

static void log_dump(bool whole)
{
    char buffer[512];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, "gpu_dump");
    ht_json_string(&json, "file", basename(file));
    if (!whole)
        ht_json_bool(&json, "unfinished", true);
    ht_log_event(&json);
}

static bool tells_of_dump(int events)
{
    union {
        struct inotify_event first;
        char bytes[4096];
    } batch;
    ssize_t length = read(events, &batch, sizeof batch);

    for (ssize_t at = 0; at < length;) {
        const struct inotify_event *event = (const void *)(batch.bytes + at);
        if (event->len && strcmp(event->name, basename(file)) == 0)
            return true;
        at += (ssize_t)(sizeof *event + event->len);
    }
    return false;
}

/* Feeds the driver's pipe until the dump has been closed. Returns false if that takes too long. */
static bool request_dump(int pipe, int events)
{
    static const char zeros[PIPE_BUF];
    int64_t deadline = ht_now_ms() + HT_GPU_DUMP_MS;
    struct pollfd ends[] = {{events, POLLIN, 0}, {pipe, POLLOUT, 0}};
    size_t sent = 0;

    for (int64_t left; (left = deadline - ht_now_ms()) > 0 && poll(ends, HT_COUNT(ends), (int)left) >= 0;) {
        if (ends[0].revents && tells_of_dump(events))
            return true;
        if (ends[1].revents &&
            (write(pipe, zeros, sizeof zeros) < 0 || (sent += sizeof zeros) >= REQUEST_BYTES)) {
            close(pipe);
            ends[1].fd = -1;
        }
    }
    return false;
}

/* The process is about to end, so the descriptors are left to that. */
void ht_gpu_dump_before_abort(void)
{
    char directory[HT_FILE_PATH_MAX];

    if (HT_LOAD(prepared) && ht_launches_are_pending() && has_room_on_node()) {
        int events = inotify_init1(IN_CLOEXEC);
        inotify_add_watch(events, ht_directory_path(directory, "", ""), IN_CLOSE_WRITE);
        int pipe = open(trigger, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
        if (pipe >= 0)
            log_dump(request_dump(pipe, events));
        else
            ht_warn("gpu-dump", "cannot ask the driver for a GPU dump: %s", ht_errno_name(errno));
    }
    ht_gpu_dump_clean_up();
}

void ht_gpu_dump_clean_up(void)
{
    if (HT_LOAD(prepared) && getpid() == ht_identity.pid)
        unlink(trigger);
}

void ht_gpu_dump_after_crash(void)
{
    ht_gpu_dump_clean_up();
    if (!HT_LOAD(prepared) || access(file, F_OK) != 0)
        return;
    log_fault(0);
    if (has_room_on_node())
        log_dump(true);
    else
        unlink(file);
}

void ht_gpu_dump_forget(void)
{
    tried = prepared = fault_logged = false;
}
