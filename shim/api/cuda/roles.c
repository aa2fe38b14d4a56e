/* What the shim does before and after a CUDA call, by the call's role. */
#include "shim/api/cuda/cuda.h"
#include "shim/base/program.h"
#include "shim/elf/real.h"
#include "shim/pin/semaphore.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>

#define REGISTER_IO_MEMORY 0x04
#define REGISTER_READ_ONLY 0x08

enum ht_cuda_role ht_cuda_role(unsigned id)
{
    static const unsigned char roles[] = {
        HT_ROLE_PLAIN,
#define HT_CALL(name, class, manner, role, ...) HT_ROLE_##role,
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    };
    return roles[id < HT_COUNT(roles) ? id : 0];
}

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
        ht_cuda_note_bus((unsigned)call->arg[1] + 1);
    ht_failure_log(scope, &failure);
}

static bool may_be_race(int error)
{
    return error == HT_CUDA_INVALID_VALUE || error == HT_CUDA_OUT_OF_MEMORY ||
           error == HT_CUDA_OPERATING_SYSTEM;
}

static const struct ht_pin_driver driver = {HT_SERIALIZE_CUDA, HT_LEDGER_REGISTERED, may_be_race,
                                            .needs_address = true};

static void begin_registration(struct ht_cuda_call *open)
{
    const uintptr_t *arg = open->call.arg;
    open->pin = (struct ht_registration){
        .driver = &driver,
        .gpu = ht_cuda_current_gpu,
        .call = &open->call,
        .address = arg[0],
        .length = arg[1],
        .flags = (unsigned)arg[2],
        .writes = !(arg[2] & (REGISTER_READ_ONLY | REGISTER_IO_MEMORY)),
        .failure.function = open->real,
    };
    ht_register_begin(&open->pin, open->scope);
}

/* Retries normally happen below the runtime, which then sees no error. This is for when they could not. */
static void clear_last_error(const void *runtime_function)
{
    const struct link_map *map = ht_map_at(runtime_function);
    unsigned (*take_error)(void) = ht_real_below(map, "cudaGetLastError");
    if (!take_error)
        take_error = ht_real_find("cudaGetLastError", NULL, NULL);
    if (take_error)
        take_error();
}

static bool end_registration(struct ht_cuda_call *open, unsigned result)
{
    if (ht_register_again(&open->pin, (int)result, open->call.arg[0]))
        return true;
    if (open->call.id == HT_CALL_cudaHostRegister && open->pin.failure.recovered) {
        int saved = errno;
        clear_last_error(open->real);
        errno = saved;
    }
    ht_close(open->scope, true);
    return false;
}

static void take_from_ledger(struct ht_cuda_call *open, enum ht_ledger_kind kind)
{
    const struct ht_scope scope = open->scope;
    if (!ht_ledger_take(kind, open->call.arg[0], &open->taken) || scope.level > HT_MAX_NESTED)
        return;

    struct ht_call *shown = scope.level ? &scope.slot->nested[scope.level - 1] : ht_next_call(scope.slot);
    shown->arg[1] = open->call.arg[1] = open->taken.length;
    shown->arg[2] = open->call.arg[2] = open->taken.flags;
}

/* One call may undo several adjacent mappings. */
static void take_mappings(uintptr_t address, size_t length)
{
    struct ht_ledger_entry entry = {.length = 1};
    for (size_t done = 0; done < length && entry.length; done += entry.length)
        if (!ht_ledger_take(HT_LEDGER_DEVICE, address + done, &entry))
            break;
}

static void add_to_ledger(const struct ht_cuda_call *open, enum ht_ledger_kind kind, uintptr_t address,
                          size_t length, uintptr_t flags)
{
    if (!address)
        return;
    uintptr_t caller = ht_outermost_call(open->scope, &open->call)->caller;
    struct ht_ledger_entry entry = {address,
                                    length,
                                    caller,
                                    (uint32_t)flags,
                                    (uint16_t)open->call.id,
                                    kind,
                                    (uint8_t)ht_cuda_current_gpu};
    ht_ledger_add(address, &entry);
}

void ht_cuda_before(struct ht_cuda_call *open)
{
    enum ht_cuda_role role = ht_cuda_role(open->call.id);

    open->taken.address = 0;
    open->holds_semaphore = false;
    if (role == HT_ROLE_REGISTER)
        begin_registration(open);
    if (!open->scope.slot)
        return;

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

/* Reads what a successful call stored through a pointer argument. */
static uintptr_t stored_at(uintptr_t out)
{
    return out ? *(const uintptr_t *)out : 0;
}

static void note_success(const struct ht_cuda_call *open, enum ht_cuda_role role)
{
    const uintptr_t *arg = open->call.arg;

    switch (role) {
    case HT_ROLE_WAIT_CONTEXT:
    case HT_ROLE_WAIT_STREAM:
    case HT_ROLE_WAIT_EVENT:
        if (ht_call_info(open->call.id)->manner == HT_MANNER_CALL)
            ht_cuda_peer_untried = false;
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
        add_to_ledger(open, HT_LEDGER_DEVICE, arg[0], arg[1], 0);
        break;
    case HT_ROLE_UNMAP: /* the addresses stay reserved, so nobody can have reused them yet */
        take_mappings(arg[0], arg[1]);
        break;
    case HT_ROLE_CREATE:
        ht_cuda_current_gpu = (unsigned)arg[1] + 1;
        /* fall through */
    case HT_ROLE_RETAIN:
        ht_cuda_note_context(stored_at(arg[0]), (unsigned)arg[1] + 1);
        break;
    case HT_ROLE_RESET:
        ht_ledger_forget_gpu((unsigned)arg[1] + 1);
        break;
    case HT_ROLE_PEER:
        ht_cuda_note_peer(arg[0]);
        break;
    default:
        break;
    }
}

static void end_lookup(struct ht_cuda_call *open, unsigned result)
{
    const char *name = (const char *)open->call.arg[0];
    void **function = (void **)open->call.arg[1];

    if (!result && name && function && *function) {
        *function = ht_cuda_route(name, *function);
    } else if (result == HT_CUDA_STUB_LIBRARY) {
        /* The runtime gives up here, before any timed call, and this is all the evidence there will be. */
        open->scope = HT_OPEN(&open->call);
        open->call.caller = 0;
        if (open->scope.slot)
            ht_cuda_failed(open->scope, &open->call, open->real, result);
        ht_close(open->scope, true);
    }
}

static void end_timed(struct ht_cuda_call *open, enum ht_cuda_role role, unsigned result)
{
    const struct ht_call_info *info = ht_call_info(open->call.id);
    bool in_vain = info->manner == HT_MANNER_TEST && result == HT_CUDA_NOT_READY;

    if (open->holds_semaphore)
        ht_semaphore_release();
    if (result && open->taken.address)
        ht_ledger_add(open->taken.address, &open->taken);
    if (result && !in_vain) {
        ht_cuda_failed(open->scope, &open->call, open->real, result);
    } else if (!result) {
        note_success(open, role);
        if (info->class == HT_CLASS_SYNC)
            ht_count(open->call.id);
        else
            ht_count_exactly(open->call.id, false);
    }
    ht_close(open->scope, !in_vain);
}

bool ht_cuda_after(struct ht_cuda_call *open, unsigned result)
{
    enum ht_cuda_role role = ht_cuda_role(open->call.id);
    if (role == HT_ROLE_REGISTER)
        return end_registration(open, result);

    int saved = errno;
    if (open->scope.slot)
        end_timed(open, role, result);
    else if (role == HT_ROLE_SWITCH && !result && !ht_disabled())
        ht_cuda_note_switch();
    else if (role == HT_ROLE_LOOKUP && !ht_disabled())
        end_lookup(open, result);
    errno = saved;
    return false;
}
