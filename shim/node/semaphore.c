#include "shim/node/semaphore.h"

#include "common/text.h"
#include "shim/system.h"

#include <errno.h>
#include <sys/sem.h>
#include <time.h>
#include <unistd.h>

#define LANES 16
#define KEYS 4 /* tried in turn, since another user can take any one */

/* A new set is all zeros. */
enum { READY, USERS, CLOSING, CURRENT, TURNS, FIRST_LANE, MEMBERS = FIRST_LANE + LANES };

union semun {
    int value;
    struct semid_ds *status;
};

static struct sembuf change(unsigned member, int amount, int flags)
{
    return (struct sembuf){(unsigned short)member, (short)amount, (short)flags};
}

static struct sembuf require_zero(unsigned member)
{
    return change(member, 0, IPC_NOWAIT);
}

static bool is_ours(int id)
{
    struct semid_ds status = {0};
    return semctl(id, 0, IPC_STAT, (union semun){.status = &status}) == 0 &&
           status.sem_perm.cuid == geteuid() && status.sem_perm.uid == geteuid() &&
           !(status.sem_perm.mode & 077) && status.sem_nsems == MEMBERS;
}

/* One atomic operation that succeeds only on a new set, so it does not matter who runs it, or how often. */
static void initialize(int id, int slots)
{
    struct sembuf steps[2 + LANES] = {require_zero(READY), change(READY, 1, 0)};
    for (unsigned lane = 0; lane < LANES; lane++)
        steps[2 + lane] = change(FIRST_LANE + lane, slots, 0);
    semop(id, steps, HT_COUNT(steps));
}

int ht_semaphore_open(unsigned kind, int slots)
{
    struct sembuf join[] = {require_zero(CLOSING), change(USERS, 1, SEM_UNDO)};
    unsigned name[] = {0x68740001, geteuid(), kind, (unsigned)slots, 0};

    for (int tries = 0; tries < 50 && name[4] < KEYS; tries++) {
        int id =
            semget((key_t)(ht_hash(HT_HASH_SEED, name, sizeof name) >> 33 | 1), MEMBERS, IPC_CREAT | 0600);
        if (id < 0 && errno != EACCES && errno != EINVAL)
            return -1;
        errno = 0;
        if (id < 0 || !is_ours(id)) {
            name[4] += id < 0 || (errno != EINVAL && errno != EIDRM); /* unless it has just been removed */
            errno = EACCES;
            continue;
        }
        initialize(id, slots);
        if (semop(id, join, HT_COUNT(join)) == 0)
            return id;
        ht_sleep_ms(2);
    }
    return -1;
}

void ht_semaphore_close(int id)
{
    struct sembuf leave = change(USERS, -1, SEM_UNDO | IPC_NOWAIT);
    struct sembuf last[] = {require_zero(USERS), require_zero(CLOSING), change(CLOSING, 1, SEM_UNDO)};

    if (semop(id, &leave, 1) == 0 && semop(id, last, HT_COUNT(last)) == 0)
        semctl(id, 0, IPC_RMID);
}

enum ht_take ht_semaphore_take(int id, unsigned lane, int64_t milliseconds)
{
    struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
    /* The first three say "CURRENT is lane". The kernel tests them again when the lane changes, which sends
     * those asleep in the old one away at once. */
    struct sembuf steps[] = {
        change(CURRENT, -(int)lane, IPC_NOWAIT),
        require_zero(CURRENT),
        change(CURRENT, (int)lane, IPC_NOWAIT),
        change(FIRST_LANE + lane, -1, SEM_UNDO | (milliseconds ? 0 : IPC_NOWAIT)),
        change(TURNS, 1, 0),
    };

    if (semtimedop(id, steps, HT_COUNT(steps), milliseconds ? &limit : NULL) == 0)
        return HT_TAKE_DONE;
    if (errno == ERANGE) /* TURNS has counted up to the kernel's limit */
        return semctl(id, TURNS, SETVAL, (union semun){.value = 0}) == 0 ? HT_TAKE_BUSY : HT_TAKE_LOST;
    return errno == EAGAIN || errno == EINTR ? HT_TAKE_BUSY : HT_TAKE_LOST;
}

void ht_semaphore_give(int id, unsigned lane)
{
    struct sembuf step = change(FIRST_LANE + lane, 1, SEM_UNDO);
    semop(id, &step, 1);
}

struct ht_semaphore_view ht_semaphore_look(int id)
{
    int lane = semctl(id, CURRENT, GETVAL);

    if (lane >= LANES)
        semctl(id, CURRENT, SETVAL, (union semun){.value = 0});
    if (lane < 0 || lane >= LANES)
        lane = 0;
    return (struct ht_semaphore_view){(unsigned)lane, semctl(id, TURNS, GETVAL),
                                      semctl(id, FIRST_LANE + lane, GETPID)};
}

bool ht_semaphore_has_waiters(int id, unsigned lane)
{
    return semctl(id, FIRST_LANE + (int)lane, GETNCNT) > 0;
}

bool ht_semaphore_leave_behind(int id, const struct ht_semaphore_view *view)
{
    struct sembuf steps[] = {
        change(TURNS, -view->turns, IPC_NOWAIT),
        require_zero(TURNS),
        change(TURNS, view->turns, IPC_NOWAIT),
        change(CURRENT, -(int)view->lane, IPC_NOWAIT),
        require_zero(CURRENT),
        change(CURRENT, (int)((view->lane + 1) % LANES), IPC_NOWAIT),
    };
    return semop(id, steps, HT_COUNT(steps)) == 0;
}
