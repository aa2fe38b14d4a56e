/* Wrappers of libibverbs's registrations, and of the poll function of each context that is opened. A call's
 * `arg` is its address, length and access bits. */
#include "shim/api/verbs/abi.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/pin/ledger.h"
#include "shim/pin/register.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/poll.h"
#include "shim/watch/wrapper.h"

#include <errno.h>

enum {
    HT_VERBS_BEFORE_FIRST_ID = HT_FIRST_ID(1) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/verbs/calls.def"
#undef HT_CALL
};

enum { ARG_ADDRESS, ARG_LENGTH, ARG_ACCESS };

static bool recognize(const void *function, const char *name)
{
    static bool seen;

    if (!ht_real_belongs_to(function, name, "libibverbs", "ibv_cmd_reg_mr"))
        return false;
    if (!HT_SWAP(seen, true) && ht_process_is_watched())
        ht_log_want_facts();
    return true;
}

/* Only a libibverbs that can drive an adapter surely has the contexts that the shim writes to. */
static bool recognize_opener(const void *function, const char *name)
{
    return recognize(function, name) && ht_real_first("ibv_cmd_reg_mr", NULL);
}

static void describe(struct ht_text *json, const struct ht_call *call, bool open)
{
    (void)open;
    if (ht_call_info(call->id)->class != HT_CLASS_REGISTER)
        return;
    if (call->arg[ARG_ADDRESS])
        ht_json_hex(json, "address", call->arg[ARG_ADDRESS]);
    ht_json_int(json, "length", (int64_t)call->arg[ARG_LENGTH]);
    if (call->id != HT_CALL_ibv_dereg_mr)
        ht_json_int(json, "flags", (int64_t)call->arg[ARG_ACCESS]);
}

/* Each provider has a poll function of its own. A wrapper for each spares the hot path a lookup. */
#define EACH_PROVIDER(action) action(0) action(1) action(2) action(3) action(4) action(5)
#define WRAP_POLL(n)                                                                                    \
    static ht_ibv_poll *real_poll_##n;                                                                  \
    HT_DEFINE_POLL(int, watch_poll_##n, HT_CALL_ibv_poll_cq, real_poll_##n,                             \
                   (struct ibv_cq * cq, int room, struct ibv_wc *completions), (cq, room, completions), \
                   result > 0 ? (unsigned)result : 0)
EACH_PROVIDER(WRAP_POLL)

static bool claim(ht_ibv_poll **place, ht_ibv_poll *real)
{
    return HT_CAS(*place, NULL, real) || HT_LOAD(*place) == real;
}

/* Returns `real` itself once every wrapper is taken. */
static ht_ibv_poll *poll_wrapper_of(ht_ibv_poll *real)
{
#define TRY_POLL(n)                                            \
    if (real == watch_poll_##n || claim(&real_poll_##n, real)) \
        return watch_poll_##n;
    EACH_PROVIDER(TRY_POLL)
    return real;
}

/* ibv_poll_cq is inline, and calls through the context. */
static uintptr_t open_device(const struct ht_wrapped *wrapped)
{
    struct ht_ibv_context *context = (struct ht_ibv_context *)ht_call_real(wrapped);

    if (context && context->poll_cq)
        context->poll_cq = poll_wrapper_of(context->poll_cq);
    return (uintptr_t)context;
}

static bool may_be_race(int error)
{
    return error == ENOMEM || error == EAGAIN || error == EBUSY;
}

static const struct ht_pin_driver driver = {HT_SERIALIZE_VERBS, HT_LEDGER_VERBS, may_be_race,
                                            .obeys_limits = true};

/* Libraries ask for the whole address space, or a dmabuf of no descriptor, to learn what the driver can do.
 */
static struct ht_registration registration_of(const struct ht_call *call, bool lacks_descriptor)
{
    return (struct ht_registration){
        .driver = &driver,
        .call = call,
        .address = call->arg[ARG_ADDRESS],
        .length = call->arg[ARG_LENGTH],
        .flags = (unsigned)call->arg[ARG_ACCESS],
        .writes = call->arg[ARG_ACCESS] & HT_IBV_ACCESS_WRITES,
        .probe = lacks_descriptor || call->arg[ARG_LENGTH] == SIZE_MAX,
    };
}

/* A few providers fail without setting errno. */
static int last_error(void)
{
    return errno ? errno : EINVAL;
}

static uintptr_t register_region(const struct ht_wrapped *wrapped, unsigned id, uintptr_t address,
                                 size_t length, uintptr_t access, bool lacks_descriptor)
{
    struct ht_call call = {.id = id, .arg = {address, length, (unsigned)access}};
    struct ht_registration pin = registration_of(&call, lacks_descriptor);
    struct ht_scope scope = ht_open_wrapped(wrapped, &call);
    uintptr_t region;

    ht_register_begin(&pin, scope);
    do
        region = ht_call_real(wrapped);
    while (ht_register_again(&pin, region ? 0 : last_error(), region));
    ht_close(scope, true);
    return region;
}

/* (domain, address, length, access) */
static uintptr_t plain(const struct ht_wrapped *wrapped, unsigned id)
{
    return register_region(wrapped, id, wrapped->word[2], wrapped->word[3], wrapped->word[4], false);
}

/* (domain, address, length, iova, access) */
static uintptr_t with_iova(const struct ht_wrapped *wrapped, unsigned id)
{
    return register_region(wrapped, id, wrapped->word[2], wrapped->word[3], wrapped->word[5], false);
}

/* (domain, offset, length, iova, descriptor, access) */
static uintptr_t of_dmabuf(const struct ht_wrapped *wrapped, unsigned id)
{
    return register_region(wrapped, id, 0, wrapped->word[3], wrapped->word[6], (int)wrapped->word[5] < 0);
}

/* (domain, attributes) */
static uintptr_t extended(const struct ht_wrapped *wrapped, unsigned id)
{
    const struct ht_ibv_mr_init_attr *wish = (const void *)wrapped->word[2];

    return register_region(wrapped, id, wish->comp_mask & HT_IBV_MASK_ADDR ? (uintptr_t)wish->addr : 0,
                           wish->length, (unsigned)wish->access,
                           (wish->comp_mask & HT_IBV_MASK_FD) && wish->fd < 0);
}

/* (region, changes, domain, address, length, access) */
static int reregister(const struct ht_wrapped *wrapped, unsigned id)
{
    const uintptr_t *word = wrapped->word, region = word[1], changes = word[2];
    const struct ht_ibv_mr *old = (const void *)region;
    struct ht_ledger_entry entry = {0};
    bool listed = ht_ledger_take(HT_LEDGER_VERBS, region, &entry), moves = changes & HT_IBV_REREG_TRANSLATION;
    struct ht_call call = {.id = id,
                           .arg = {moves ? word[4] : (uintptr_t)old->addr, moves ? word[5] : old->length,
                                   changes & HT_IBV_REREG_ACCESS ? (unsigned)word[6] : entry.flags}};
    struct ht_registration pin = registration_of(&call, false);
    struct ht_scope scope = ht_open_wrapped(wrapped, &call);

    pin.once = true; /* a failed attempt may leave the region unusable */
    ht_register_begin(&pin, scope);
    int result = (int)ht_call_real(wrapped);
    bool stands = result == 0 || result == HT_IBV_REREG_ERR_DO_FORK_OLD;
    ht_register_again(&pin, stands ? 0 : last_error(), region);
    if (listed && !stands)
        ht_ledger_add(region, &entry);
    ht_close(scope, true);
    return result;
}

/* (region) */
static int deregister(const struct ht_wrapped *wrapped, unsigned id)
{
    struct ht_ledger_entry entry = {0};
    bool listed = ht_ledger_take(HT_LEDGER_VERBS, wrapped->word[1], &entry);
    struct ht_call call = {.id = id, .arg = {entry.address, entry.length}};
    struct ht_scope scope = ht_open_wrapped(wrapped, &call);
    int result = (int)ht_call_real(wrapped);

    if (result != 0 && listed)
        ht_ledger_add(wrapped->word[1], &entry);
    if (scope.slot) {
        ht_count_exactly(id, result != 0);
        if (result != 0)
            ht_failure_log(scope, &(struct ht_failure){.call = &call, .error = result > 0 ? result : errno});
    }
    ht_close(scope, true);
    return result;
}

static int unsupported(int result)
{
    errno = EOPNOTSUPP;
    return result;
}

HT_WRAPPER(ibv_open_device, "IBVERBS_1.1", recognize_opener, unsupported(0), open_device(&wrapped))
HT_WRAPPER(ibv_import_device, "IBVERBS_1.10", recognize_opener, unsupported(0), open_device(&wrapped))

#define EXPORT_POLL(...)
#define EXPORT_CALL(name, version, watch, failure) \
    HT_WRAPPER(name, version, recognize, unsupported(failure), watch(&wrapped, HT_CALL_##name))
#define HT_CALL(name, class, manner, ...) EXPORT_##manner(name, __VA_ARGS__)
#include "shim/api/verbs/calls.def"
#undef HT_CALL

static const struct ht_call_info calls[] = {
#define HT_CALL(name, class, manner, ...) HT_CALL_INFO(name, class, manner)
#include "shim/api/verbs/calls.def"
#undef HT_CALL
};

const struct ht_api ht_verbs_api = {
    .name = "verbs",
    .calls = calls,
    .first_id = HT_VERBS_BEFORE_FIRST_ID + 1,
    .call_count = HT_COUNT(calls),
    .describe_call = describe,
    .error_name = ht_errno_name,
    .libraries = (const char *const[]){"libibverbs", NULL},
    .symbols = (const char *const[]){"ibv_", NULL},
};
