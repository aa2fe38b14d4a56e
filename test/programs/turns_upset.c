/* Competitors for the registration semaphore whose waits are upset by signals, forks and its removal. */
#include "test/programs/puppet.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

static struct arena {
    atomic_int inside, overlaps, turns, finish;
} * arena;
static useconds_t stay_us;

static void open_arena(useconds_t stay)
{
    arena = mmap(NULL, sizeof *arena, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    stay_us = stay;
}

static int stay_inside(void)
{
    arena->overlaps += ++arena->inside > 1;
    usleep(stay_us);
    arena->inside--;
    arena->turns++;
    return 0;
}

static void *take_turns(void *unused)
{
    while (!arena->finish)
        cuMemHostRegister_v2(stay_inside, 1, 0);
    return unused;
}

static void add_rival(int more_threads)
{
    if (fork() != 0)
        return;
    while (more_threads-- > 0)
        spawn(take_turns, NULL);
    take_turns(NULL);
    exit(0);
}

static void await_turns(int more)
{
    for (int goal = arena->turns + more; arena->turns < goal;)
        usleep(1000);
}

static void finish(void)
{
    say("overlaps %d", arena->overlaps);
    arena->finish = 1;
    while (wait(NULL) > 0)
        continue;
}

/* Five threads compete, and on "go" a newcomer joins them. Only overlaps from then on count. */
static void threads_then_newcomer(void)
{
    open_arena(2000);
    add_rival(4);
    await_file("go");
    await_turns(20);
    arena->overlaps = 0;
    add_rival(0);
    await_turns(200);
    finish();
}

static void ignore(int signal)
{
    (void)signal;
}

/* Its timer fires sooner than the queue moves up. */
static void interrupted(void)
{
    open_arena(47000);
    for (int i = 0; i < 6; i++)
        add_rival(0);
    await_turns(18);
    signal(SIGALRM, ignore);
    ualarm(100000, 100000);
    for (int i = 0; i < 4; i++) {
        int before = arena->turns;
        cuMemHostRegister_v2(stay_inside, 1, 0);
        say("passed by %d", arena->turns - before);
    }
    ualarm(0, 0);
    finish();
}

static volatile pid_t child = -1;

static void fork_here(int signal)
{
    (void)signal;
    child =
        fork(); /* NOLINT(bugprone-signal-handler,cert-sig30-c,cert-msc54-cpp): POSIX allowed it for long */
    if (child)
        say("forked");
}

/* For a test that holds the semaphore meanwhile. */
static void forks_while_waiting(void)
{
    int status = -1;

    be_watched();
    signal(SIGALRM, fork_here);
    ualarm(300000, 0);
    cuMemHostRegister_v2(nothing, 1, 0);
    if (child == 0)
        _exit(0);
    waitpid(child, &status, 0);
    cuMemHostRegister_v2(nothing, 1, 0);
    say("child %d", status);
}

SCENARIOS(SCENARIO(threads_then_newcomer), SCENARIO(interrupted), SCENARIO(forks_while_waiting))
