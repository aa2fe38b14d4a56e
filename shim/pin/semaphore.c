#include "shim/pin/semaphore.h"

#include "common/text.h"
#include "shim/base/system.h"

#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A place is a mark over a thread id. A mark is a process id, which takes 22 bits, over a count of turns. */
#define COUNT_BITS 10
#define COUNT_MASK ((1U << COUNT_BITS) - 1)
#define COURTESY_MS 2 /* for which a newcomer leaves a vacant place to whoever was called to it */

/* While the queue is CROWDED, newcomers join it at the back and each release calls the first in it. */
enum { EMPTY, CROWDED, SHUT };
enum { ORDINARY = 1, URGENT = 2 }; /* futex bits */

static uint64_t word_of(uint32_t mark, uint32_t tid)
{
    return (uint64_t)mark << 32 | tid;
}

static uint32_t mark_in(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

static bool has_vacancy(const struct ht_semaphore *semaphore)
{
    for (unsigned i = 0; i < semaphore->slots; i++)
        if (ht_is_vacant(HT_LOAD(semaphore->memory->places[i])))
            return true;
    return false;
}

static bool claim(const struct ht_semaphore *semaphore, struct ht_turn *turn)
{
    for (unsigned i = 0; i < semaphore->slots; i++) {
        for (uint64_t word; ht_is_vacant(word = HT_LOAD(semaphore->memory->places[i]));) {
            uint32_t mark = semaphore->pid << COUNT_BITS | ((mark_in(word) + 1) & COUNT_MASK);
            if (HT_CAS(semaphore->memory->places[i], word, word_of(mark, semaphore->tid))) {
                *turn = (struct ht_turn){mark, (uint16_t)i, (uint8_t)HT_LOAD(semaphore->edition)};
                return true;
            }
        }
    }
    return false;
}

static bool wake_one(struct ht_semaphore_memory *memory, unsigned bits)
{
    return syscall(SYS_futex, &memory->bell, FUTEX_WAKE_BITSET, 1, NULL, NULL, bits) > 0;
}

static void call_next(struct ht_semaphore_memory *memory)
{
    if (HT_LOAD(memory->queue) != CROWDED)
        return;
    HT_ADD(memory->bell, 1);
    if (HT_LOAD(memory->has_urgent)) {
        if (wake_one(memory, URGENT))
            return;
        HT_STORE(memory->has_urgent, 0);
    }
    /* The second ring is for one that saw the crowd and fell asleep after the first. */
    if (!wake_one(memory, ORDINARY | URGENT) && HT_CAS(memory->queue, CROWDED, EMPTY))
        ht_futex_ring(&memory->bell);
}

/* Returns false if the time ran out. */
static bool await_call(struct ht_semaphore_memory *memory, uint32_t bell, int64_t until_ms, unsigned bits)
{
    struct timespec limit = {until_ms / 1000, until_ms % 1000 * 1000000};

    if (bits == URGENT)
        HT_STORE(memory->has_urgent, 1);
    return syscall(SYS_futex, &memory->bell, FUTEX_WAIT_BITSET, bell, &limit, NULL, bits) == 0 ||
           errno != ETIMEDOUT;
}

bool ht_semaphore_try(const struct ht_semaphore *semaphore, struct ht_turn *turn)
{
    return HT_LOAD(semaphore->memory->queue) == EMPTY && claim(semaphore, turn);
}

enum ht_take ht_semaphore_take(const struct ht_semaphore *semaphore, int64_t until_ms, int64_t urgent_at_ms,
                               struct ht_turn *turn)
{
    struct ht_semaphore_memory *memory = semaphore->memory;

    for (bool entitled = false;; entitled = true) {
        uint32_t bell = HT_LOAD(memory->bell);

        entitled |= HT_CAS(memory->queue, EMPTY, CROWDED);
        if (ht_semaphore_is_lost(semaphore) || !HT_LOAD(semaphore->tid))
            return HT_TAKE_LOST;
        if (entitled && claim(semaphore, turn))
            break;
        int64_t now = ht_now_ms();
        unsigned bits = now >= urgent_at_ms ? URGENT : ORDINARY;
        if (has_vacancy(semaphore))
            await_call(memory, bell, now + COURTESY_MS, bits);
        else if (!await_call(memory, bell, until_ms, bits))
            return HT_TAKE_BUSY;
    }
    if (has_vacancy(semaphore))
        call_next(memory);
    return HT_TAKE_DONE;
}

static bool vacate(const struct ht_semaphore *semaphore, unsigned place, uint64_t word)
{
    bool held = HT_CAS(semaphore->memory->places[place], word, word_of(mark_in(word), 0));

    if (held)
        call_next(semaphore->memory);
    return held;
}

void ht_semaphore_give(const struct ht_semaphore *semaphore, struct ht_turn turn)
{
    if (turn.edition == (uint8_t)HT_LOAD(semaphore->edition))
        vacate(semaphore, turn.place, word_of(turn.mark, semaphore->tid));
}

void ht_semaphore_tend(const struct ht_semaphore *semaphore)
{
    if (HT_LOAD(semaphore->memory->queue) != CROWDED)
        ht_futex_ring(&semaphore->memory->bell);
    else if (has_vacancy(semaphore))
        call_next(semaphore->memory);
}

struct ht_semaphore_view ht_semaphore_look(const struct ht_semaphore *semaphore)
{
    struct ht_semaphore_view view = {HT_HASH_SEED, HT_LOAD(semaphore->memory->places[0]), 0, 0};
    bool blocks = HT_LOAD(semaphore->memory->queue) == CROWDED;

    for (unsigned i = 0; i < semaphore->slots; i++) {
        uint64_t word = i ? HT_LOAD(semaphore->memory->places[i]) : view.first;
        view.digest = ht_hash(view.digest, &word, sizeof word);
        blocks &= !ht_is_vacant(word);
    }
    if (blocks) {
        view.pid = mark_in(view.first) >> COUNT_BITS;
        view.tid = (uint32_t)view.first & FUTEX_TID_MASK;
    }
    return view;
}

bool ht_semaphore_leave_behind(const struct ht_semaphore *semaphore, const struct ht_semaphore_view *view)
{
    return vacate(semaphore, 0, view->first);
}

void ht_semaphore_shut(const struct ht_semaphore *semaphore)
{
    HT_STORE(semaphore->memory->queue, SHUT);
    ht_futex_ring(&semaphore->memory->bell);
}

bool ht_semaphore_is_lost(const struct ht_semaphore *semaphore)
{
    return HT_LOAD(semaphore->memory->queue) > CROWDED;
}
