/* Wrappers of libibverbs's registrations, and of the poll function of each context that is opened. A call's
 * `arg` is its address, length and access bits. */
#include "shim/api/verbs/abi.h"
#include "shim/base/program.h"
#include "shim/base/system.h"
#include "shim/elf/keep.h"
#include "shim/elf/modules.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"
#include "shim/pin/ledger.h"
#include "shim/pin/register.h"
#include "shim/state/process.h"
#include "shim/state/table.h"
#include "shim/watch/poll.h"

#include <errno.h>

enum {
    HT_VERBS_BEFORE_FIRST_ID = HT_FIRST_ID(1) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/verbs/calls.def"
#undef HT_CALL
};

enum { ARG_ADDRESS, ARG_LENGTH, ARG_ACCESS };

enum symbol {
    SYMBOL_ibv_open_device,
    SYMBOL_ibv_import_device,
#define HT_CALL(name, ...) SYMBOL_##name,
#include "shim/api/verbs/calls.def"
#undef HT_CALL
    SYMBOL_COUNT
};

static const struct {
    char name[20], version[14];
} symbols[SYMBOL_COUNT] = {
    {"ibv_open_device", "IBVERBS_1.1"},
    {"ibv_import_device", "IBVERBS_1.10"},
#define HT_CALL(name, class, manner, version) {#name, version},
#include "shim/api/verbs/calls.def"
#undef HT_CALL
};

static void *reals[SYMBOL_COUNT];

/* Asking by version skips another interposer, since those seldom have versions. Asking without one could give
 * a later libibverbs's incompatible function, but that would lie in the same module. */
static void *find_one(const char *name, const char *version)
{
    static const char *const sonames[] = {"libibverbs.so.1", NULL};
    void *exact = ht_real_find(name, version, sonames), *next = ht_real_find(name, NULL, sonames);
    struct ht_module module;

    if (exact && next != exact && ht_module_find((uintptr_t)exact, &module) &&
        (uintptr_t)next - module.start < module.end - module.start)
        return exact;
    return next ? next : exact;
}

/* Returns NULL, and sets errno, if the loaded libibverbs has no such function. */
static void *find_real(enum symbol wanted)
{
    int saved = errno;

    if (HT_LOAD(reals[wanted]))
        return reals[wanted];
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        if (symbols[i].version[0] && !HT_LOAD(reals[i]))
            HT_STORE(reals[i], find_one(symbols[i].name, symbols[i].version));
    if (reals[wanted] && ht_process_is_watched())
        ht_log_want_facts();
    errno = reals[wanted] ? saved : EOPNOTSUPP;
    return reals[wanted];
}
#define REAL(name) ((__typeof__(name) *)find_real(SYMBOL_##name))

static void unbind(void)
{
    for (size_t i = 0; i < SYMBOL_COUNT; i++)
        if (ht_is_gone(HT_LOAD(reals[i])))
            HT_STORE(reals[i], NULL);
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
static struct ibv_context *watch_polls(struct ibv_context *context)
{
    struct ht_ibv_context *layout = (struct ht_ibv_context *)context;

    if (layout && layout->poll_cq && !ht_disabled())
        layout->poll_cq = poll_wrapper_of(layout->poll_cq);
    return context;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    __typeof__(ibv_open_device) *real = REAL(ibv_open_device);
    return real ? watch_polls(real(device)) : NULL;
}

struct ibv_context *ibv_import_device(int fd)
{
    __typeof__(ibv_import_device) *real = REAL(ibv_import_device);
    return real ? watch_polls(real(fd)) : NULL;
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

/* The body of a wrapper that returns a new region; the last arguments are the real function's. */
#define REGISTER(name, address, length, access, lacks_descriptor, ...)                                       \
    __typeof__(name) *real = REAL(name);                                                                     \
    if (!real)                                                                                               \
        return NULL;                                                                                         \
    struct ht_call call = {.id = HT_CALL_##name, .arg = {(uintptr_t)(address), length, (unsigned)(access)}}; \
    struct ht_registration pin = registration_of(&call, lacks_descriptor);                                   \
    struct ht_scope scope = HT_OPEN(&call);                                                                  \
    struct ibv_mr *mr;                                                                                       \
    ht_register_begin(&pin, scope);                                                                          \
    do                                                                                                       \
        mr = real(__VA_ARGS__);                                                                              \
    while (ht_register_again(&pin, mr ? 0 : last_error(), (uintptr_t)mr));                                   \
    ht_close(scope, true);                                                                                   \
    return mr

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
    REGISTER(ibv_reg_mr, address, length, access, false, pd, address, length, access);
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, int access)
{
    REGISTER(ibv_reg_mr_iova, address, length, access, false, pd, address, length, iova, access);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
                                unsigned access)
{
    REGISTER(ibv_reg_mr_iova2, address, length, access, false, pd, address, length, iova, access);
}

struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova, int fd,
                                 int access)
{
    REGISTER(ibv_reg_dmabuf_mr, 0, length, access, fd < 0, pd, offset, length, iova, fd, access);
}

struct ibv_mr *ibv_reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attributes)
{
    const struct ht_ibv_mr_init_attr *wish = (const struct ht_ibv_mr_init_attr *)attributes;

    REGISTER(ibv_reg_mr_ex, wish->comp_mask & HT_IBV_MASK_ADDR ? wish->addr : NULL, wish->length,
             wish->access, (wish->comp_mask & HT_IBV_MASK_FD) && wish->fd < 0, pd, attributes);
}

int ibv_rereg_mr(struct ibv_mr *mr, int changes, struct ibv_pd *pd, void *address, size_t length, int access)
{
    __typeof__(ibv_rereg_mr) *real = REAL(ibv_rereg_mr);
    if (!real)
        return HT_IBV_REREG_ERR_INPUT;
    const struct ht_ibv_mr *old = (const struct ht_ibv_mr *)mr;
    struct ht_ledger_entry entry = {0};
    bool listed = ht_ledger_take(HT_LEDGER_VERBS, (uintptr_t)mr, &entry);
    bool moves = changes & HT_IBV_REREG_TRANSLATION;
    struct ht_call call = {.id = HT_CALL_ibv_rereg_mr,
                           .arg = {(uintptr_t)(moves ? address : old->addr), moves ? length : old->length,
                                   changes & HT_IBV_REREG_ACCESS ? (unsigned)access : entry.flags}};
    struct ht_registration pin = registration_of(&call, false);
    struct ht_scope scope = HT_OPEN(&call);

    pin.once = true; /* a failed attempt may leave the region unusable */
    ht_register_begin(&pin, scope);
    int result = real(mr, changes, pd, address, length, access);
    bool stands = result == 0 || result == HT_IBV_REREG_ERR_DO_FORK_OLD;
    ht_register_again(&pin, stands ? 0 : last_error(), (uintptr_t)mr);
    if (listed && !stands)
        ht_ledger_add((uintptr_t)mr, &entry);
    ht_close(scope, true);
    return result;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
    __typeof__(ibv_dereg_mr) *real = REAL(ibv_dereg_mr);
    if (!real)
        return EOPNOTSUPP;
    struct ht_ledger_entry entry = {0};
    bool listed = ht_ledger_take(HT_LEDGER_VERBS, (uintptr_t)mr, &entry);
    struct ht_call call = {.id = HT_CALL_ibv_dereg_mr, .arg = {entry.address, entry.length}};
    struct ht_scope scope = HT_OPEN(&call);
    int result = real(mr);

    if (result != 0 && listed)
        ht_ledger_add((uintptr_t)mr, &entry);
    if (scope.slot) {
        ht_count_exactly(call.id, result != 0);
        if (result != 0)
            ht_failure_log(scope, &(struct ht_failure){.call = &call, .error = result > 0 ? result : errno});
    }
    ht_close(scope, true);
    return result;
}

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
    .at_unload = unbind,
};
