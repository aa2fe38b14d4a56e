#include "shim/pin/segment.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LAYOUT 0x68740002
#define KEYS 4 /* tried in turn, since another user can take any one */
#define TRIES 100
#define CLOSING_TRIES 50 /* after which a process that began to close it is taken for killed */
#define OPENING_MS 2000
#define SEATS 1000

/* The segment is an array of words: its state; each semaphore; and a seat for each process, which holds its
 * PID namespace over a thread id. Seats only decide who removes the segment, so a process may do without one.
 */
enum { IN_USE, CLOSING, RETIRED };
#define SEMAPHORE_AT(gate, slots) (1 + (size_t)(gate) * (1 + (size_t)(slots)))
#define WORDS(slots) (SEMAPHORE_AT(HT_GATE_COUNT, slots) + SEATS)

struct ht_semaphore ht_semaphores[HT_GATE_COUNT];

static uint64_t *words; /* never unmapped, and each later segment takes the same address */
static enum { CLOSED, OPENING, OPEN, OFF } phase;
static struct {
    int id, retired; /* the second is 1 + the last id that the watchdog found removed */
    uint32_t tid;
    uint64_t *seat;
    uint32_t impatient, closed;
} own;

/* The list that the kernel walks when the watchdog ends. links[i] stands for words[i], so that no pointer
 * lies where another process could spoil it. */
static struct robust_list_head robust;
static struct robust_list links[WORDS(HT_MOST_SLOTS)];
_Static_assert(sizeof *links == sizeof *words, "one offset must lead from each link to its word");

void ht_segment_prepare(void)
{
    robust = (struct robust_list_head){.list = {&robust.list}};
    syscall(SYS_set_robust_list, &robust, sizeof robust);
    HT_STORE(own.tid, (uint32_t)ht_gettid());
}

static struct robust_list *link_before(const uint64_t *word, struct robust_list *rest)
{
    links[word - words].next = rest;
    return &links[word - words];
}

static void entrust_to_kernel(void)
{
    struct robust_list *list = &robust.list;

    for (int gate = HT_GATE_COUNT; gate-- > 0;)
        for (unsigned i = ht_semaphores[gate].slots; i-- > 0;)
            list = link_before(&ht_semaphores[gate].memory->places[i], list);
    if (own.seat)
        list = link_before(own.seat, list);
    robust.futex_offset = (long)((uintptr_t)words - (uintptr_t)links);
    HT_STORE(robust.list.next, list);
}

static uint64_t *seats(void)
{
    return words + SEMAPHORE_AT(HT_GATE_COUNT, ht_settings.slots);
}

static void take_seat(void)
{
    uint64_t name = (uint64_t)(uint32_t)ht_pid_namespace() << 32 | ht_semaphores->tid;

    for (own.seat = seats(); own.seat < seats() + SEATS; own.seat++) {
        uint64_t word = HT_LOAD(*own.seat);
        if (!ht_is_vacant(word))
            continue;
        entrust_to_kernel(); /* first, or a kill in between would keep the seat taken for ever */
        if (HT_CAS(*own.seat, word, name))
            return;
    }
    own.seat = NULL;
    entrust_to_kernel();
}

static void leave_seat(void)
{
    if (own.seat)
        HT_SWAP(*own.seat, 0);
    own.seat = NULL;
}

static bool is_deserted(void)
{
    for (const uint64_t *seat = seats(); seat < seats() + SEATS; seat++)
        if (!ht_is_vacant(HT_LOAD(*seat)))
            return false;
    return true;
}

bool ht_segment_knows(const struct ht_semaphore_view *view)
{
    for (const uint64_t *seat = seats(); seat < seats() + SEATS; seat++) {
        uint64_t word = HT_LOAD(*seat);
        if ((uint32_t)word == view->tid && word >> 32 != (uint32_t)ht_pid_namespace())
            return false;
    }
    return true;
}

static bool is_lost(void)
{
    bool lost = false;
    for (int gate = 0; gate < HT_GATE_COUNT; gate++)
        lost |= ht_semaphore_is_lost(&ht_semaphores[gate]);
    return lost;
}

static void retire(void)
{
    HT_STORE(words[0], RETIRED);
    for (int gate = 0; gate < HT_GATE_COUNT; gate++)
        ht_semaphore_shut(&ht_semaphores[gate]);
    shmctl(HT_LOAD(own.id), IPC_RMID, NULL);
}

static size_t segment_size(void)
{
    return WORDS(ht_settings.slots) * sizeof *words;
}

/* Returns the id of the first of our keys that nobody else has taken, or -1 and sets errno. */
static int find(void)
{
    unsigned name[] = {LAYOUT, geteuid(), (unsigned)ht_settings.slots, 0};
    struct shmid_ds status;

    for (; name[3] < KEYS; name[3]++) {
        key_t key = (key_t)(ht_hash(HT_HASH_SEED, name, sizeof name) >> 33 | 1);
        int id = shmget(key, segment_size(), IPC_CREAT | 0600);
        if (id < 0 && errno != EACCES && errno != EINVAL)
            return -1;
        if (id >= 0 && shmctl(id, IPC_STAT, &status) != 0) {
            if (errno != EACCES)
                return id; /* it has just been removed, which attaching will show */
        } else if (id >= 0 && status.shm_perm.cuid == geteuid() && status.shm_perm.uid == geteuid() &&
                   !(status.shm_perm.mode & 077) && status.shm_segsz == segment_size()) {
            return id;
        }
    }
    errno = EACCES;
    return -1;
}

static bool attach(int id)
{
    for (int gate = 0; gate < HT_GATE_COUNT; gate++)
        HT_ADD(ht_semaphores[gate].edition, 1);

    void *address = shmat(id, words, words ? SHM_REMAP : 0);
    if ((intptr_t)address == -1)
        return false;
    HT_STORE(own.id, id);
    words = address;
    ht_prefault(words, segment_size());
    for (int gate = 0; gate < HT_GATE_COUNT; gate++) {
        struct ht_semaphore *semaphore = &ht_semaphores[gate];
        semaphore->memory = (struct ht_semaphore_memory *)(words + SEMAPHORE_AT(gate, ht_settings.slots));
        semaphore->slots = (unsigned)ht_settings.slots;
        semaphore->pid = (uint32_t)ht_identity.pid;
        semaphore->tid = HT_LOAD(own.tid) ? own.tid : semaphore->pid;
    }
    return true;
}

/* A joiner sits down and then reads the state, and a closer writes the state and then looks at the seats, so
 * one of them sees the other. */
static bool join(void)
{
    for (int tries = 0; tries < TRIES; tries++) {
        int id = find();
        if (id < 0)
            return false;
        if (!attach(id)) {
            if (errno != EINVAL && errno != EIDRM)
                return false;
            continue;
        }
        take_seat();
        for (int waits = 0; HT_LOAD(words[0]) == CLOSING && waits < CLOSING_TRIES; waits++)
            ht_sleep_ms(2);
        if (HT_LOAD(words[0]) == IN_USE && !is_lost())
            return true;
        retire();
        errno = EIDRM;
    }
    return false;
}

static void withdraw(void)
{
    leave_seat();
    if (!is_deserted() || !HT_CAS(words[0], IN_USE, CLOSING))
        return;
    if (is_deserted())
        retire();
    else
        HT_CAS(words[0], CLOSING, IN_USE);
}

/* Only the thread that set OPENING may attach or retire, so that neither can befall the wrong segment. In a
 * child that was forked meanwhile, the phase is CLOSED and stays so. */
static void finish_opening(bool usable)
{
    if (usable && HT_LOAD(own.closed))
        withdraw();
    HT_CAS(phase, OPENING, usable ? OPEN : OFF);
    ht_futex_wake((uint32_t *)&phase);
}

static bool join_or_warn(void)
{
    if (HT_LOAD(own.closed))
        return false;
    if (join())
        return true;
    ht_warn("semaphore", "cannot use the semaphore: %s; calls are not serialized", ht_errno_name(errno));
    return false;
}

bool ht_segment_open(void)
{
    uint32_t now = HT_LOAD(phase);

    if (now == OPEN)
        return true;
    if (now == CLOSED && HT_CAS(phase, CLOSED, OPENING))
        finish_opening(join_or_warn());
    /* Only once in vain: the opener may be this very thread, under a signal handler. */
    while ((now = HT_LOAD(phase)) == OPENING && !HT_LOAD(own.impatient))
        if (!ht_await((uint32_t *)&phase, OPEN, OPENING_MS))
            HT_STORE(own.impatient, true);
    return now == OPEN;
}

bool ht_segment_renew(void)
{
    if (!is_lost() || !HT_CAS(phase, OPEN, OPENING))
        return false;
    bool lost = is_lost();
    if (lost)
        retire();
    finish_opening(!lost || join_or_warn());
    return lost;
}

void ht_segment_check(void)
{
    struct shmid_ds status;
    int id = HT_LOAD(own.id);

    if (HT_LOAD(phase) != OPEN || id + 1 == own.retired || shmctl(id, IPC_STAT, &status) != 0 ||
        !(status.shm_perm.mode & SHM_DEST) || !HT_CAS(phase, OPEN, OPENING))
        return;
    if (HT_LOAD(own.id) == id)
        retire();
    own.retired = id + 1;
    finish_opening(true);
}

/* Other threads go on taking turns, unless the segment is removed. A thread that is opening it finishes this.
 */
void ht_segment_close(void)
{
    HT_SWAP(own.closed, true);
    if (HT_CAS(phase, OPEN, OPENING))
        finish_opening(true);
}

void ht_segment_forget(void)
{
    phase = CLOSED;
    own = (__typeof__(own)){0};
    for (int gate = 0; gate < HT_GATE_COUNT; gate++)
        ht_semaphores[gate].tid = 0;
}
