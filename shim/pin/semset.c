#include "shim/pin/semset.h"

#include "common/text.h"

#include <errno.h>
#include <sys/sem.h>
#include <time.h>
#include <unistd.h>

#define LAYOUT 0x68740004
#define KEYS 4 /* tried in turn, since another user can take any one */
#define TRIES 100
#define MOST_GRANTS 32767 /* the largest value that a semaphore can have */

/* The members of a set. Each change is one atomic list of operations, in which 0 tests for zero. */
enum {
    READY,  /* 1 once FREE has had its first value */
    CLOSED, /* nobody may join or acquire; whoever sees this removes the set */
    USERS,
    FREE,
    GRANTS,
    MARK,
    MEMBERS
};

/* semctl(2) leaves this to its caller. */
union argument {
    struct semid_ds *status;
    unsigned short *values;
};

static int operate(int id, struct sembuf *operations, size_t count, int64_t milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};

    for (size_t i = 0; i < count && !milliseconds; i++)
        operations[i].sem_flg |= IPC_NOWAIT;
    return semtimedop(id, operations, count, milliseconds ? &limit : NULL) == 0 ? 0 : errno;
}

#define OPERATE(id, milliseconds, ...) \
    operate(id, (struct sembuf[]){__VA_ARGS__}, HT_COUNT(((struct sembuf[]){__VA_ARGS__})), milliseconds)

/* Returns the id of the first of our keys that nobody else has taken, or -1 and sets errno. */
static int find(unsigned name, int slots)
{
    unsigned words[] = {LAYOUT, geteuid(), name, (unsigned)slots, 0};
    struct semid_ds status = {0};

    for (; words[4] < KEYS; words[4]++) {
        key_t key = (key_t)(ht_hash(HT_HASH_SEED, words, sizeof words) >> 33 | 1);
        int id = semget(key, MEMBERS, IPC_CREAT | 0600);
        if (id < 0 && errno != EACCES && errno != EINVAL)
            return -1;
        if (id >= 0 && semctl(id, 0, IPC_STAT, (union argument){.status = &status}) != 0) {
            if (errno != EACCES)
                return id; /* it has just been removed, which joining will show */
        } else if (id >= 0 && status.sem_perm.cuid == geteuid() && status.sem_perm.uid == geteuid() &&
                   !(status.sem_perm.mode & 077) && status.sem_nsems == MEMBERS) {
            return id;
        }
    }
    errno = EACCES;
    return -1;
}

int ht_semset_join(unsigned name, int slots)
{
    int error = 0;

    for (int tries = 0; tries < TRIES; tries++) {
        int id = find(name, slots);
        if (id < 0)
            return -1;
        OPERATE(id, 0, {READY, 0, 0}, {READY, 1, 0}, {FREE, (short)slots, 0});
        error = OPERATE(id, 0, {CLOSED, 0, 0}, {USERS, 1, SEM_UNDO});
        if (!error && semctl(id, FREE, GETVAL) <= slots)
            return id;
        semctl(id, 0, IPC_RMID);
    }
    errno = error;
    return -1;
}

void ht_semset_leave(int id)
{
    OPERATE(id, 0, {USERS, -1, SEM_UNDO});
    if (OPERATE(id, 0, {USERS, 0, 0}, {CLOSED, 1, 0}) == 0)
        semctl(id, 0, IPC_RMID);
}

int ht_semset_acquire(int id, int64_t milliseconds)
{
    int error;

    while ((error = OPERATE(id, milliseconds, {CLOSED, 0, 0}, {FREE, -1, SEM_UNDO}, {GRANTS, 1, 0})) ==
           ERANGE)
        if (OPERATE(id, 0, {GRANTS, -MOST_GRANTS, 0}) != 0)
            return EINTR; /* another waiter has started the count again */
    return error;
}

void ht_semset_release(int id)
{
    OPERATE(id, 0, {FREE, 1, SEM_UNDO});
}

struct ht_semset_view ht_semset_look(int id)
{
    unsigned short values[MEMBERS] = {[FREE] = 1};

    semctl(id, 0, GETALL, (union argument){.values = values});
    if (values[CLOSED]) /* by a process that was stopped or killed before it could remove it */
        semctl(id, 0, IPC_RMID);
    return (struct ht_semset_view){id, values[GRANTS], !values[FREE] && !values[CLOSED],
                                   semctl(id, GRANTS, GETPID)};
}

void ht_semset_mark(int id)
{
    OPERATE(id, 0, {MARK, 0, 0}, {MARK, 1, 0});
}

int ht_semset_marked(int id)
{
    return semctl(id, MARK, GETVAL);
}

bool ht_semset_has_waiter(int id)
{
    return semctl(id, FREE, GETNCNT) > 0;
}

bool ht_semset_bypass(const struct ht_semset_view *view)
{
    if (OPERATE(view->id, 0, {GRANTS, (short)-view->grants, 0}, {GRANTS, 0, 0}, {FREE, 0, 0}, {CLOSED, 0, 0},
                {CLOSED, 1, 0}) != 0)
        return false;
    semctl(view->id, 0, IPC_RMID);
    return true;
}
