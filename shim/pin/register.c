#include "shim/pin/register.h"

#include "shim/base/mappings.h"
#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/pin/ledger.h"
#include "shim/pin/range.h"
#include "shim/pin/semaphore.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>

#define LONGEST_BACK_OFF_MS 200
#define LONGEST_DRAIN_MS 1000
#define MOST_FRUITLESS 4
#define PROBATION_MS 10000

static unsigned fruitless; /* registrations retried in vain since one was last rescued */

/* The thread's open registration. Values only: the frames may be left by longjmp or cancellation. */
static __thread struct {
    unsigned holds; /* 1 + the level of the call that acquired the first semaphore, or 0 */
    bool settled;   /* by an inner wrapper */
} current;

static bool is_registration(unsigned id)
{
    return ht_call_info(id)->class == HT_CLASS_REGISTER;
}

/* Says whether any of a slot's outer `levels` calls is a registration. */
static bool registers_within(const struct ht_slot *slot, unsigned levels)
{
    for (unsigned i = 0; i < levels && i <= HT_MAX_NESTED; i++)
        if (is_registration(i ? slot->nested[i - 1].id : slot->id))
            return true;
    return false;
}

static void acquire_local(struct ht_scope scope)
{
    if (ht_semaphore_acquire_local(scope))
        current.holds = 1 + scope.level;
}

static void release(void)
{
    if (current.holds)
        ht_semaphore_abandon(ht_self, current.holds - 1);
    current.holds = 0;
}

static void enter_driver(struct ht_registration *pin)
{
    if (!ht_node) /* a child, forked while it waited */
        return;
    pin->ticket = HT_LOAD(ht_node->ticket);
    if (HT_CAS(pin->scope.slot->registering, 0, 1 + pin->scope.level))
        HT_ADD(ht_process->registering, 1);
}

static void leave_driver(struct ht_slot *slot)
{
    if (!HT_SWAP(slot->registering, 0))
        return;
    HT_STORE(ht_process->registered_at, HT_ADD(ht_node->ticket, 1));
    HT_ADD(ht_process->registering, -1);
}

void ht_register_abandon(struct ht_slot *slot, unsigned level)
{
    if (HT_LOAD(slot->registering) > level)
        leave_driver(slot);
    ht_semaphore_abandon(slot, level);
}

static bool has_other_in_driver(const struct ht_process *process)
{
    unsigned own = process == ht_process && ht_self->registering;
    return ht_is_running(process) && HT_LOAD(process->registering) > own;
}

/* Finds the processes that are in the driver, or came back from it after `ticket`. */
static struct ht_rivals find_rivals(uint64_t ticket)
{
    struct ht_rivals rivals = {0};

    HT_EACH_PROCESS (process) {
        if (!has_other_in_driver(process) && HT_LOAD(process->registered_at) <= ticket)
            continue;
        if (rivals.count < HT_MAX_RIVALS) {
            rivals.first[rivals.count].pid = process->pid;
            rivals.first[rivals.count].rank = process->rank;
        }
        rivals.count++;
    }
    return rivals;
}

static bool is_hopeless(const struct ht_registration *pin)
{
    unsigned fatal = HT_RANGE_UNMAPPED | HT_RANGE_UNREADABLE | (pin->writes ? HT_RANGE_READ_ONLY : 0);
    if (!pin->length ||
        (pin->address ? ht_range_traits(pin->address, pin->length) & fatal : pin->driver->needs_address))
        return true;
    if (!pin->driver->obeys_limits)
        return false;

    /* After fork protection has run out of mappings, libibverbs lets a second try pass without it. */
    if (ht_mappings_are_spent())
        return true;

    struct ht_memlock memlock = ht_memlock_read();
    return !memlock.exempt && memlock.limit >= 0 && pin->length + memlock.pinned > (size_t)memlock.limit;
}

static bool deserves_retry(const struct ht_registration *pin, int error)
{
    static struct ht_ration probation;

    if (pin->once || pin->failure.attempts > (unsigned)ht_settings.retries ||
        !pin->driver->may_be_race(error))
        return false;
    if (pin->failure.attempts > 1)
        return true;
    /* A program that tolerates some lasting error must not pay for each with a back-off. */
    if (!pin->failure.rivals.count && HT_LOAD(fruitless) >= MOST_FRUITLESS &&
        !ht_ration_take(&probation, 1, PROBATION_MS))
        return false;
    return !is_hopeless(pin);
}

static int64_t least(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

/* The semaphore keeps other retries out. First attempts that are not serialized have to be waited for, and
 * those of other jobs, which the node table does not show, have to be outlasted. */
static void prepare_retry(struct ht_registration *pin)
{
    int64_t timeout = ht_settings.class_timeout[HT_CLASS_REGISTER];
    int64_t patience =
        timeout ? least(timeout / 2 / ht_settings.retries, LONGEST_DRAIN_MS) : LONGEST_DRAIN_MS;
    int64_t pause = (pin->failure.serialized ? INT64_C(1) : 20) << 3 * least(pin->failure.attempts - 1, 3);

    acquire_local(pin->scope);
    ht_semaphore_acquire(pin->scope, HT_SEMAPHORE_REGISTER);
    int64_t until = ht_now_ms() + patience;
    ht_sleep_ms(least(least(pause, LONGEST_BACK_OFF_MS), patience));
    while (ht_node && find_rivals(UINT64_MAX).count && ht_now_ms() < until)
        ht_sleep_ms(1);
    enter_driver(pin);
}

static void add_to_ledger(const struct ht_registration *pin, uintptr_t key)
{
    struct ht_ledger_entry entry = {
        .address = pin->address,
        .length = pin->length,
        .caller = ht_outermost_call(pin->scope, pin->call)->caller,
        .flags = pin->flags,
        .call = (uint16_t)pin->call->id,
        .kind = pin->driver->kind,
        .gpu = (uint8_t)pin->gpu,
    };
    ht_ledger_add(key, &entry);
}

/* Only pins of one page race. Behind another thread that is in the driver, asking could block. */
static bool may_race_with_others(const struct ht_registration *pin)
{
    int saved = errno;
    bool may = ht_settings.serialize & HT_SERIALIZE_ALL || HT_LOAD(ht_process->registering) ||
               ht_semaphore_is_widened() || !ht_range_is_private(pin->address, pin->length, pin->writes);

    errno = saved;
    return may;
}

void ht_register_begin(struct ht_registration *pin, struct ht_scope scope)
{
    pin->scope = scope;
    pin->entry_errno = errno;
    if (!scope.slot)
        return;

    pin->nested = registers_within(scope.slot, scope.level);
    if (!pin->nested) {
        current.holds = 0;
        leave_driver(scope.slot);
    }
    current.settled = false;
    /* An outer wrapper that is in the driver holds the semaphore, or has given up waiting for it. */
    if (!scope.slot->registering && ht_settings.serialize & (pin->driver->serialize | HT_SERIALIZE_ALL)) {
        acquire_local(scope);
        if (ht_node && may_race_with_others(pin))
            ht_semaphore_acquire(scope, HT_SEMAPHORE_REGISTER);
    }
    pin->failure.serialized = ht_semaphore_is_held();
    pin->failure.is_private = current.holds && !pin->failure.serialized;
    enter_driver(pin);
}

/* Returns true if the caller must try again. */
static bool settle(struct ht_registration *pin, int error, uintptr_t key)
{
    struct ht_failure *failure = &pin->failure;
    bool failed = error && !pin->probe;

    if (failure->attempts++ == 0 && failed) {
        failure->error = error;
        failure->rivals = find_rivals(pin->ticket);
    }
    leave_driver(pin->scope.slot);
    if (failed && deserves_retry(pin, error)) {
        prepare_retry(pin);
        return true;
    }
    release();
    if (failure->attempts > 1)
        HT_STORE(fruitless, error ? HT_LOAD(fruitless) + 1 : 0);
    if (failure->attempts > 1 && !error) /* the driver may have a race of its own */
        ht_semaphore_widen();
    if (!error)
        add_to_ledger(pin, key);
    if (failure->error) {
        failure->call = pin->call;
        failure->address = pin->address;
        failure->length = pin->length;
        failure->recovered = !error;
        ht_failure_log(pin->scope, failure);
    }
    current.settled = true;
    return false;
}

bool ht_register_again(struct ht_registration *pin, int error, uintptr_t key)
{
    if (!pin->scope.slot || !ht_node) /* no table: this is a child, forked inside the call */
        return false;

    int saved = errno;
    bool again = !current.settled && settle(pin, error, key);
    if (!again)
        ht_count_exactly(pin->call->id, error && !pin->probe);
    errno = again ? pin->entry_errno : saved;
    return again;
}

void ht_register_step_aside(struct ht_scope scope)
{
    if (scope.slot && registers_within(scope.slot, scope.level)) {
        leave_driver(scope.slot);
        release();
    }
}
