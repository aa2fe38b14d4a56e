/* What the shim does before and after a CUDA call, by the call's role. */
#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/cuda.h"
#include "shim/api/cuda/dump.h"
#include "shim/api/cuda/kernels.h"
#include "shim/api/cuda/launches.h"
#include "shim/elf/real.h"
#include "shim/pin/register.h"
#include "shim/pin/semaphore.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>

#define REGISTER_IO_MEMORY 0x04
#define REGISTER_READ_ONLY 0x08

#define QUERY_BITS 14

/* A timed call that has a slot. */
struct open_call {
    const struct ht_wrapped *wrapped;
    struct ht_call *call;
    struct ht_scope scope;
    struct ht_ledger_entry *taken; /* `address` is 0 if the ledger had nothing */
    uint64_t launched;             /* how many launches came before it */
    bool holds_semaphore;
};

/* Healthy programs get these all the time: from a query, from destructors at exit, and from a library that
 * enables what another has enabled. */
static bool is_error(unsigned result)
{
    return result && result != HT_CUDA_NOT_READY && result != HT_CUDA_DEINITIALIZED &&
           result != HT_CUDA_PEER_ACCESS_ALREADY_ENABLED;
}

void ht_cuda_failed(struct ht_scope scope, const struct ht_call *call, const void *real, unsigned result)
{
    enum ht_cuda_role role = ht_cuda_role(call->id);
    struct ht_failure failure = {.call = call, .error = (int)result, .function = real};

    ht_count_exactly(call->id, is_error(result));
    if (!is_error(result))
        return;
    if (role >= HT_ROLE_UNREGISTER && role <= HT_ROLE_UNMAP) {
        failure.address = call->arg[0];
        failure.length = call->arg[1];
    }
    if (role == HT_ROLE_RETAIN || role == HT_ROLE_CREATE)
        ht_cuda_note_bus(real, (unsigned)call->arg[1] + 1);
    ht_failure_log(scope, &failure);
    ht_gpu_fault_check(result);
}

static bool may_be_race(int error)
{
    return error == HT_CUDA_INVALID_VALUE || error == HT_CUDA_OUT_OF_MEMORY ||
           error == HT_CUDA_OPERATING_SYSTEM;
}

static const struct ht_pin_driver driver = {HT_SERIALIZE_CUDA, HT_LEDGER_REGISTERED, may_be_race,
                                            .needs_address = true};

/* Retries normally happen below the runtime, which then sees no error. This is for when they could not. */
static void clear_last_error(const void *runtime)
{
    int saved = errno;
    unsigned (*take_error)(void) = ht_real_beside(runtime, "cudaGetLastError");

    if (take_error || (take_error = ht_real_from_start("cudaGetLastError", NULL)))
        take_error();
    errno = saved;
}

uintptr_t ht_cuda_register(const struct ht_wrapped *wrapped, struct ht_call *call)
{
    struct ht_registration pin = {
        .driver = &driver,
        .gpu = ht_cuda_current_gpu,
        .call = call,
        .address = call->arg[0],
        .length = call->arg[1],
        .flags = (unsigned)call->arg[2],
        .writes = !(call->arg[2] & (REGISTER_READ_ONLY | REGISTER_IO_MEMORY)),
        .failure.function = wrapped->function,
    };
    struct ht_scope scope = ht_open_wrapped(wrapped, call);
    uintptr_t result;

    ht_register_begin(&pin, scope);
    do
        result = ht_call_real(wrapped);
    while (ht_register_again(&pin, (int)result, call->arg[0]));
    if (call->id == HT_CALL_cudaHostRegister && pin.failure.recovered)
        clear_last_error(wrapped->function);
    ht_close(scope, true);
    return result;
}

static void take_from_ledger(struct open_call *open, enum ht_ledger_kind kind)
{
    const struct ht_scope scope = open->scope;
    if (!ht_ledger_take(kind, open->call->arg[0], open->taken) || scope.level > HT_MAX_NESTED)
        return;

    struct ht_call *shown = scope.level ? &scope.slot->nested[scope.level - 1] : ht_next_call(scope.slot);
    shown->arg[1] = open->call->arg[1] = open->taken->length;
    shown->arg[2] = open->call->arg[2] = open->taken->flags;
}

/* One call may undo several adjacent mappings. */
static void take_mappings(uintptr_t address, size_t length)
{
    struct ht_ledger_entry entry = {.length = 1};
    for (size_t done = 0; done < length && entry.length; done += entry.length)
        if (!ht_ledger_take(HT_LEDGER_DEVICE, address + done, &entry) &&
            !ht_ledger_take(HT_LEDGER_PINNED, address + done, &entry))
            break;
}

static void add_to_ledger(const struct open_call *open, enum ht_ledger_kind kind, uintptr_t address,
                          size_t length, uintptr_t flags)
{
    if (!address)
        return;
    uintptr_t caller = ht_outermost_call(open->scope, open->call)->caller;
    struct ht_ledger_entry entry = {address,
                                    length,
                                    caller,
                                    (uint32_t)flags,
                                    (uint16_t)open->call->id,
                                    kind,
                                    (uint8_t)ht_cuda_current_gpu};
    ht_ledger_add(address, &entry);
}

static void before(struct open_call *open, enum ht_cuda_role role)
{
    switch (role) {
    case HT_ROLE_UNREGISTER:
        take_from_ledger(open, HT_LEDGER_REGISTERED);
        break;
    case HT_ROLE_FREE:
        take_from_ledger(open, HT_LEDGER_DEVICE);
        break;
    case HT_ROLE_FREE_HOST:
        take_from_ledger(open, HT_LEDGER_PINNED);
        break;
    case HT_ROLE_INIT:
    case HT_ROLE_RETAIN:
    case HT_ROLE_CREATE:
        ht_register_step_aside(open->scope);
        if (ht_settings.serialize & HT_SERIALIZE_CONTEXT)
            open->holds_semaphore = ht_semaphore_acquire(open->scope, HT_SEMAPHORE_CONTEXT);
        break;
    case HT_ROLE_PLAIN: /* the runtime's lazy start-up loads modules too */
        ht_register_step_aside(open->scope);
        break;
    default:
        break;
    }
}

/* The fourth argument of cuMemMap is an allocation, which may lie on the host. */
static enum ht_ledger_kind kind_of_mapping(const struct ht_wrapped *wrapped)
{
    static struct ht_real real;
    struct ht_cuda_allocation allocation = {0};
    unsigned (*describe)(struct ht_cuda_allocation *, uint64_t) =
        ht_bound_function(&real, "cuMemGetAllocationPropertiesFromHandle", wrapped->function);
    bool on_host = describe && describe(&allocation, wrapped->word[4]) == 0 &&
                   allocation.location >= HT_CUDA_LOCATION_HOST &&
                   allocation.location <= HT_CUDA_LOCATION_NEAREST_HOST;

    return on_host ? HT_LEDGER_PINNED : HT_LEDGER_DEVICE;
}

/* Reads what a successful call stored through a pointer argument. */
static uintptr_t stored_at(uintptr_t out)
{
    return out ? *(const uintptr_t *)out : 0;
}

static void note_success(const struct open_call *open, enum ht_cuda_role role,
                         const struct ht_call_info *info)
{
    const uintptr_t *arg = open->call->arg;

    switch (role) {
    case HT_ROLE_WAIT_CONTEXT:
    case HT_ROLE_WAIT_STREAM:
    case HT_ROLE_WAIT_EVENT:
        if (info->manner == HT_MANNER_CALL)
            ht_cuda_peer_untried = false;
        if (role == HT_ROLE_WAIT_CONTEXT)
            ht_gpu_finished(ht_cuda_gpu_of(arg[0]), open->launched);
        else if (role == HT_ROLE_WAIT_STREAM)
            ht_stream_finished(ht_cuda_current_gpu, ht_cuda_stream(open->call->id, arg[0]), open->launched);
        break;
    case HT_ROLE_COPY: /* only one to the host is sure to have waited for the default stream */
        if (open->call->id == HT_CALL_cuMemcpyDtoH_v2 || open->call->id == HT_CALL_cuMemcpyDtoH_v2_ptds)
            ht_stream_finished(ht_cuda_current_gpu,
                               open->call->id == HT_CALL_cuMemcpyDtoH_v2 ? 0 : HT_CUDA_STREAM_PER_THREAD,
                               open->launched);
        break;
    case HT_ROLE_CAPTURE:
        ht_launches_may_be_captured();
        break;
    case HT_ROLE_INSTANTIATE:
        ht_graph_note(open->wrapped->function, stored_at(arg[0]), arg[1]);
        break;
    case HT_ROLE_UNLOAD:
        ht_kernels_forget();
        break;
    case HT_ROLE_INIT:
        ht_gpu_dump_prepare(open->wrapped->function);
        break;
    case HT_ROLE_ALLOC:
        add_to_ledger(open, HT_LEDGER_DEVICE, stored_at(arg[0]), arg[1], arg[2]);
        break;
    case HT_ROLE_ALLOC_MANAGED:
        add_to_ledger(open, HT_LEDGER_MANAGED, stored_at(arg[0]), arg[1], arg[2]);
        break;
    case HT_ROLE_ALLOC_HOST:
        add_to_ledger(open, HT_LEDGER_PINNED, stored_at(arg[0]), arg[1], arg[2]);
        break;
    case HT_ROLE_ALLOC_PITCH:
        add_to_ledger(open, HT_LEDGER_DEVICE, stored_at(arg[0]), stored_at(arg[1]) * arg[2], 0);
        break;
    case HT_ROLE_MAP:
        add_to_ledger(open, kind_of_mapping(open->wrapped), arg[0], arg[1], 0);
        break;
    case HT_ROLE_UNMAP: /* the addresses stay reserved, so nobody can have reused them yet */
        take_mappings(arg[0], arg[1]);
        break;
    case HT_ROLE_CREATE:
        ht_cuda_current_gpu = (unsigned)arg[1] + 1;
        /* fall through */
    case HT_ROLE_RETAIN:
        ht_cuda_note_context(open->wrapped->function, stored_at(arg[0]), (unsigned)arg[1] + 1);
        break;
    case HT_ROLE_RESET:
        ht_ledger_forget_gpu((unsigned)arg[1] + 1);
        ht_gpu_finished((unsigned)arg[1] + 1, open->launched);
        ht_kernels_forget();
        break;
    case HT_ROLE_PEER:
        ht_cuda_note_peer(arg[0]);
        break;
    default:
        break;
    }
}

/* Says whether a query that found its event or stream complete is the first to, after one that did not.
 * Handles that share a flag can only make a stall look like progress. */
static bool note_query(uintptr_t handle, bool complete)
{
    static bool pending[1 << QUERY_BITS];
    bool *flag = &pending[ht_spread(handle, QUERY_BITS)], was = HT_LOAD(*flag);

    if (was == complete)
        HT_STORE(*flag, !complete);
    return was && complete;
}

static void after(struct open_call *open, enum ht_cuda_role role, unsigned result)
{
    const struct ht_call *call = open->call;
    const struct ht_call_info *info = &ht_cuda_calls[call->id - (HT_CUDA_BEFORE_FIRST_ID + 1)];
    bool answered = info->manner == HT_MANNER_TEST && (!result || result == HT_CUDA_NOT_READY);

    if (open->holds_semaphore)
        ht_semaphore_release();
    if (result && open->taken->address)
        ht_ledger_add(open->taken->address, open->taken);
    if (result && !answered) {
        ht_cuda_failed(open->scope, call, open->wrapped->function, result);
    } else if (!result) {
        note_success(open, role, info);
        if (info->class == HT_CLASS_SYNC)
            ht_count(call->id);
        else
            ht_count_exactly(call->id, false);
    }
    if (!answered || note_query(call->arg[0], !result))
        ht_close(open->scope, true);
    else if (result)
        ht_close(open->scope, false);
    else
        ht_close_idly(open->scope);
}

uintptr_t ht_cuda_time(const struct ht_wrapped *wrapped, struct ht_call *call, enum ht_cuda_role role)
{
    struct ht_ledger_entry taken;
    struct open_call open = {wrapped, call, ht_open_wrapped(wrapped, call), &taken, ht_launch_count, false};

    taken.address = 0;
    if (!open.scope.slot)
        return ht_call_real(wrapped);
    before(&open, role);
    uintptr_t result = ht_call_real(wrapped);
    int saved = errno;
    after(&open, role, (unsigned)result);
    errno = saved;
    return result;
}
