/* Which GPUs this process uses, and how its calls appear in the log. */
#include "shim/api/cuda/cuda.h"
#include "shim/api/cuda/launches.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"

#define MAX_GPUS 32
#define MAX_CONTEXTS 64
#define LAST_SPECIAL_STREAM 2 /* 0, 1 and 2 name default streams of the current context */

__thread unsigned ht_cuda_current_gpu;
bool ht_cuda_peer_untried;

/* Sets of GPUs have bit n for ordinal n. */
static uint32_t with_context, with_bus, peers[MAX_GPUS];
static char buses[MAX_GPUS][16];

/* The newest contexts, each with its GPU in the top byte. */
static uintptr_t contexts[MAX_CONTEXTS];
static unsigned contexts_added;

static uint32_t bit_of(unsigned gpu)
{
    return gpu - 1 < MAX_GPUS ? UINT32_C(1) << (gpu - 1) : 0;
}

/* Returns true if the GPU was not in the set. */
static bool add_to_set(uint32_t *set, unsigned gpu) /* NOLINT(readability-non-const-parameter) */
{
    return bit_of(gpu) & ~__atomic_fetch_or(set, bit_of(gpu), __ATOMIC_ACQ_REL);
}

static unsigned gpu_of_context(uintptr_t context)
{
    unsigned added = HT_LOAD(contexts_added);
    for (unsigned age = 1; age <= added && age <= MAX_CONTEXTS; age++) {
        uintptr_t entry = HT_LOAD(contexts[(added - age) % MAX_CONTEXTS]);
        if (entry << 8 == context << 8)
            return (unsigned)(entry >> 56);
    }
    return 0;
}

unsigned ht_cuda_gpu_of(uintptr_t context)
{
    return context ? gpu_of_context(context) : ht_cuda_current_gpu;
}

void ht_cuda_note_switch(const void *driver)
{
    static struct ht_real real;
    unsigned (*get_device)(int *ordinal) = ht_bound_function(&real, "cuCtxGetDevice", driver);
    int ordinal = 0;

    ht_cuda_current_gpu = get_device && get_device(&ordinal) == 0 ? (unsigned)ordinal + 1 : 0;
}

void ht_cuda_note_bus(const void *driver, unsigned gpu)
{
    if (!(bit_of(gpu) & ~HT_LOAD(with_bus)))
        return;

    unsigned (*get_bus)(char *bus, int size, int ordinal) = ht_real_for_caller("cuDeviceGetPCIBusId", driver);
    if (get_bus && get_bus(buses[gpu - 1], sizeof buses[0] - 1, (int)gpu - 1) == 0)
        add_to_set(&with_bus, gpu);
}

static void write_gpu(struct ht_text *json, unsigned gpu)
{
    if (gpu)
        ht_json_int(json, "gpu", (int)gpu - 1);
    if (bit_of(gpu) & HT_LOAD(with_bus))
        ht_json_string(json, "bus", buses[gpu - 1]);
}

static void log_gpu(const char *type, unsigned gpu, unsigned peer)
{
    char buffer[384];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin(&json, type);
    write_gpu(&json, gpu);
    if (peer)
        ht_json_int(&json, "peer", peer - 1);
    ht_log_event(&json);
}

void ht_cuda_note_context(const void *driver, uintptr_t context, unsigned gpu)
{
    if (gpu_of_context(context) != gpu)
        HT_STORE(contexts[(HT_ADD(contexts_added, 1) - 1) % MAX_CONTEXTS], context | (uintptr_t)gpu << 56);
    if (add_to_set(&with_context, gpu)) {
        ht_cuda_note_bus(driver, gpu);
        log_gpu("context", gpu, 0);
        ht_log_want_facts();
    }
}

void ht_cuda_note_peer(uintptr_t peer_context)
{
    unsigned gpu = ht_cuda_current_gpu, peer = gpu_of_context(peer_context);

    ht_cuda_peer_untried = true;
    if (bit_of(gpu) && add_to_set(&peers[gpu - 1], peer))
        log_gpu("peer_access", gpu, peer);
}

static void write_range(struct ht_text *json, const uintptr_t *arg, bool with_address)
{
    if (with_address)
        ht_json_hex(json, "address", arg[0]);
    if (arg[1])
        ht_json_int(json, "length", (int64_t)arg[1]);
    ht_json_int(json, "flags", (unsigned)arg[2]);
}

/* Writes the arguments. Returns false if the call may concern another GPU than `*gpu`. */
static bool write_arguments(struct ht_text *json, const struct ht_call *call, unsigned *gpu)
{
    enum ht_cuda_role role = ht_cuda_role(call->id);
    const uintptr_t *arg = call->arg;

    if (role >= HT_ROLE_WAIT_STREAM && role <= HT_ROLE_LAUNCH_GRAPH) {
        ht_json_hex(json, role == HT_ROLE_WAIT_EVENT ? "event" : "stream", arg[0]);
        return arg[0] <= LAST_SPECIAL_STREAM;
    }
    if (role == HT_ROLE_WAIT_CONTEXT && arg[0]) {
        ht_json_hex(json, "context", arg[0]);
        *gpu = gpu_of_context(arg[0]);
    } else if (role == HT_ROLE_COPY || role == HT_ROLE_COPY_ASYNC) {
        ht_json_hex(json, "to", arg[0]);
        ht_json_hex(json, "from", arg[1]);
        ht_json_int(json, "length", (int64_t)arg[2]);
    } else if (role >= HT_ROLE_REGISTER && role <= HT_ROLE_ALLOC_HOST) {
        write_range(json, arg, role <= HT_ROLE_UNMAP);
    } else if (role >= HT_ROLE_RETAIN && role <= HT_ROLE_RESET) {
        *gpu = (unsigned)arg[1] + 1;
    }
    return role != HT_ROLE_COPY_ASYNC;
}

void ht_cuda_describe(struct ht_text *json, const struct ht_call *call, bool open)
{
    uint32_t used = HT_LOAD(with_context);
    bool several = used & (used - 1);
    unsigned gpu = call->aux;
    bool certain = write_arguments(json, call, &gpu) || !several;

    if (!gpu && !several && ht_cuda_role(call->id) < HT_ROLE_INIT)
        gpu = (unsigned)__builtin_ffs((int)used);
    if (certain)
        write_gpu(json, gpu);
    else if (gpu)
        ht_json_int(json, "current_gpu", gpu - 1);
    if (open && ht_cuda_peer_untried && ht_call_info(call->id)->class == HT_CLASS_SYNC)
        ht_json_bool(json, "after_peer_access", true);
}

void ht_cuda_describe_process(struct ht_text *json)
{
    uint32_t used = HT_LOAD(with_context);

    ht_json_launches(json);
    if (!used)
        return;
    ht_json_array(json, "gpus");
    for (unsigned gpu = 1; gpu <= MAX_GPUS; gpu++) {
        if (!(used & bit_of(gpu)))
            continue;
        ht_json_object(json, NULL);
        write_gpu(json, gpu);
        ht_json_array(json, "peers");
        for (unsigned peer = 1; peer <= MAX_GPUS; peer++)
            if (HT_LOAD(peers[gpu - 1]) & bit_of(peer))
                ht_json_int(json, NULL, peer - 1);
        ht_json_end_array(json);
        ht_json_end_object(json);
    }
    ht_json_end_array(json);
}
