/* Processes that compete for the registration semaphore. */
#include "test/programs/puppet.h"

#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define CONTENDERS 8

static void take_turn(act *inside)
{
    cuMemHostRegister_v2(inside, 1, 0);
}

static int hold(void)
{
    say("holding");
    await_file("release");
    return 0;
}

static void holds(void)
{
    take_turn(hold);
    await_file("end");
}

static int announce(void)
{
    say("inside");
    return 0;
}

static void passes(void)
{
    take_turn(announce);
}

static int die(void)
{
    return raise(SIGKILL);
}

static void dies_inside(void)
{
    take_turn(die);
}

static jmp_buf escape;

static KEEP int jump_out(void)
{
    longjmp(escape, 1);
}

static void *stuck(void *unused)
{
    take_turn(sleep_for_ever);
    return unused;
}

static void abandon(void)
{
    if (strcmp(words[0], "cancel") == 0) {
        pthread_t thread = spawn(stuck, NULL);
        pthread_cancel(thread);
        pthread_join(thread, NULL);
    } else if (setjmp(escape) == 0) {
        take_turn(jump_out);
    }
    say("left");
}

static void abandons(void)
{
    abandon();
    sleep_for_ever();
}

static void abandons_and_goes_on(void)
{
    abandon();
    sleep(5);
    passes();
}

/* Who is inside, seen by all. The parent clears the mark of one that it kills, before the kill. */
static struct arena {
    atomic_int inside[CONTENDERS];
    _Atomic double asked_at[CONTENDERS]; /* for the present turn */
    atomic_int most, finish, ready;
    atomic_long turns;
} * arena;
static int own_index;
static useconds_t stay_us;

static int stay_inside(void)
{
    int together = 1;

    arena->inside[own_index] = getpid();
    for (int i = 0; i < CONTENDERS; i++) {
        double asked_at = arena->asked_at[i];
        int other = arena->inside[i];
        if (i != own_index && other && ++together && !words[2])
            say("overlap %f %d %f %d %f", now(), getpid(), arena->asked_at[own_index], other, asked_at);
    }
    for (int most = arena->most; most < together;)
        atomic_compare_exchange_weak(&arena->most, &most, together);
    usleep(stay_us);
    arena->inside[own_index] = 0;
    arena->turns++;
    return 0;
}

static pid_t contend(int index, long turns)
{
    pid_t child = fork();
    if (child)
        return child;
    own_index = index;
    be_watched();
    for (arena->ready++; arena->ready < CONTENDERS;)
        usleep(1000);
    for (long turn = 0; turn != turns && !arena->finish; turn++) {
        arena->asked_at[index] = now();
        take_turn(stay_inside);
    }
    exit(0);
}

static void open_arena(void)
{
    arena = mmap(NULL, sizeof *arena, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void finish(void)
{
    for (int status; wait(&status) > 0;)
        if (status)
            say("child failed %x", (unsigned)status);
    say("most %d turns %ld", arena->most, arena->turns);
}

/* TURNS MICROSECONDS quiet; with -1 turns, it goes on until the file "end" appears */
static void crowd(void)
{
    open_arena();
    stay_us = (useconds_t)strtol(words[1], NULL, 10);
    for (int i = 0; i < CONTENDERS; i++)
        contend(i, strtol(words[0], NULL, 10));
    say("started");
    if (strtol(words[0], NULL, 10) < 0) {
        await_file("end");
        arena->finish = 1;
    }
    finish();
}

static atomic_int threads_inside, threads_done;

static int stay_among_threads(void)
{
    for (int together = ++threads_inside, most = arena->most; most < together;)
        atomic_compare_exchange_weak(&arena->most, &most, together);
    usleep(5000);
    threads_inside--;
    threads_done++;
    return 0;
}

static int outlast_some_threads(void)
{
    say("holding");
    arena->ready = 1;
    while (threads_done < CONTENDERS)
        usleep(1000);
    return 0;
}

static void *take_turns(void *inside)
{
    for (int turn = 0; turn < (inside == stay_among_threads ? 10 : 1); turn++)
        take_turn(inside);
    return NULL;
}

/* With a word, another thread is inside first, and stays until some have passed it. */
static void threads(void)
{
    pthread_t all[CONTENDERS];

    open_arena();
    if (words[0])
        spawn(take_turns, outlast_some_threads);
    while (words[0] && !arena->ready)
        usleep(1000);
    for (int i = 0; i < CONTENDERS; i++)
        all[i] = spawn(take_turns, stay_among_threads);
    for (int i = 0; i < CONTENDERS; i++)
        pthread_join(all[i], NULL);
    say("most %d", arena->most);
}

static void stop_child(pid_t child)
{
    kill(child, SIGSTOP);
    waitpid(child, NULL, WUNTRACED);
}

/* SEED BLOWS */
static void storm(void)
{
    unsigned seed = (unsigned)strtoul(words[0], NULL, 10);
    pid_t children[CONTENDERS];

    open_arena();
    stay_us = 300;
    for (int i = 0; i < CONTENDERS; i++)
        children[i] = contend(i, -1);
    for (long blows = strtol(words[1], NULL, 10); blows > 0; blows--) {
        int i = rand_r(&seed) % CONTENDERS, kind = rand_r(&seed) % 100;
        usleep((useconds_t)rand_r(&seed) % 8000);
        for (int j = 0; j < CONTENDERS && kind % 2; j++) /* half the blows hit the holder */
            i = arena->inside[j] ? j : i;
        stop_child(children[i]);
        if (kind < 50) {
            arena->inside[i] = 0;
            kill(children[i], SIGKILL);
            waitpid(children[i], NULL, 0);
            say("killed %f %d", now(), children[i]);
            children[i] = contend(i, -1);
        } else {
            usleep(kind < 96 ? 1000 : 300000);
            kill(children[i], SIGCONT);
        }
    }
    for (long goal = arena->turns + 100; arena->turns < goal;)
        usleep(1000);
    for (int i = 0; i < CONTENDERS; i++)
        stop_child(children[i]);
    for (int i = 0; i < CONTENDERS; i++) {
        kill(children[i], SIGKILL);
        waitpid(children[i], NULL, 0);
    }
    finish();
}

static int reap(void)
{
    return wait(NULL) > 0;
}

static void waits_for_a_queuer(void)
{
    usleep(300000); /* until the others have queued */
    if (fork() == 0)
        passes();
    else
        ucp_worker_progress(reap);
}

SCENARIOS(SCENARIO(waits_for_a_queuer), SCENARIO(holds), SCENARIO(passes), SCENARIO(dies_inside),
          SCENARIO(abandons), SCENARIO(abandons_and_goes_on), SCENARIO(crowd), SCENARIO(threads),
          SCENARIO(storm))
