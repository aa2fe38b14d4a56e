/* Ways to stall, and ways to look like it without stalling. */
#include "test/programs/puppet.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/wait.h>

static KEEP void asleep(void)
{
    say("entered %f", now());
    cuStreamSynchronize(sleep_for_ever); /* asleep here */
}

static KEEP void spinning(void)
{
    cuStreamSynchronize(spin_for_ever); /* spinning here */
}

static KEEP int wait_in_kernel(void)
{
    /* NOLINTBEGIN(*vfork,*Vfork): its parent is a cheap thread in state D */
    if (vfork() == 0) {
        close(STDOUT_FILENO);
        sleep(60);
        _exit(0);
    }
    /* NOLINTEND(*vfork,*Vfork) */
    return 0;
}

static KEEP void in_kernel(void)
{
    say("entered");
    cuStreamSynchronize(wait_in_kernel); /* in the kernel here */
}

static KEEP int await_go(void)
{
    await_file("go");
    return 0;
}

static void until_go(void)
{
    say("entered");
    cuStreamSynchronize(await_go);
    await_file("end");
    say("finished");
}

static void idle(void)
{
    be_watched();
    say("watched");
    await_file("end"); /* idle here */
    say("finished");
}

static KEEP void *sleeper(void *unused)
{
    for (;;)
        if (poll(NULL, 0, 100000) != 0) /* sleeper here */
            say("woken");
    return unused;
}

static KEEP void *napper(void *unused)
{
    for (;; compute(0.002))
        if (usleep(2000) != 0)
            say("woken");
    return unused;
}

static KEEP void *worker(void *unused)
{
    spin_for_ever(); /* worker here */
    return unused;
}

static KEEP void *reader(void *unused)
{
    int ends[2];
    char byte;
    if (pipe(ends) == 0 && read(ends[0], &byte, 1) < 0)
        say("woken");
    return unused;
}

static void with_threads(void)
{
    spawn(sleeper, NULL);
    spawn(napper, NULL);
    spawn(worker, NULL);
    spawn(reader, NULL);
    asleep();
}

static void with_a_crowd(void)
{
    for (int i = 0; i < 600; i++)
        spawn(sleeper, NULL);
    asleep();
}

static void poll_until(double end, void (*between)(void))
{
    while (now() < end) {
        ucp_worker_progress(nothing);
        between();
    }
}

static void rush(void)
{
}

static void nap(void)
{
    usleep(1000);
}

static void doze(void)
{
    usleep(100000);
}

static void yield(void)
{
    sched_yield();
}

static void work(void)
{
    compute(0.001);
}

static void work_and_yield(void)
{
    compute(0.0005);
    sched_yield();
}

static void polls(void)
{
    static const struct scenario ways[] = {SCENARIO(rush),  SCENARIO(nap),  SCENARIO(doze),
                                           SCENARIO(yield), SCENARIO(work), SCENARIO(work_and_yield)};
    for (size_t i = 0; i < sizeof ways / sizeof ways[0]; i++)
        if (strcmp(words[0], ways[i].name) == 0)
            poll_until(now() + strtod(words[1], NULL), ways[i].run);
}

static void *progress_thread(void *unused)
{
    poll_until(now() + 1000, nap);
    return unused;
}

static void *listener_thread(void *unused)
{
    ucp_worker_progress(sleep_for_ever);
    return unused;
}

/* The main thread works for three seconds beside the other, and then stops working. */
static void beside(void)
{
    spawn(strcmp(words[0], "progress") == 0 ? progress_thread : listener_thread, NULL);
    for (double end = now() + 3; now() < end;) {
        if (strcmp(words[1], "computes") == 0) {
            compute(0.01);
        } else {
            be_watched();
            usleep(20000);
        }
    }
    say("worked %f", now());
    sleep_for_ever();
}

static jmp_buf escape;

static KEEP int jump_out(void)
{
    longjmp(escape, 1);
}

static KEEP void deep_call(void)
{
    volatile char room[8192];
    room[0] = 0;
    if (strcmp(words[0], "poll") == 0)
        ucp_worker_progress(jump_out);
    else
        cuStreamSynchronize(jump_out);
    room[1] = room[0];
}

static void jumps_out(void)
{
    if (setjmp(escape) == 0)
        deep_call();
    if (strcmp(words[1], "sleeps") == 0)
        sleep(2);
    else
        compute(2);
    say("survived %f", now());
    asleep();
}

static void *cancelled(void *unused)
{
    cuStreamSynchronize(sleep_for_ever);
    return unused;
}

static void cancels(void)
{
    pthread_t thread = spawn(cancelled, NULL);
    usleep(100000);
    pthread_cancel(thread);
    pthread_join(thread, NULL);
    sleep(2);
}

static int hold_list(struct dl_phdr_info *module __attribute__((unused)), size_t size __attribute__((unused)),
                     void *unused __attribute__((unused)))
{
    return sleep_for_ever();
}

static ssize_t hold_stream(void *cookie __attribute__((unused)), const char *bytes __attribute__((unused)),
                           size_t size __attribute__((unused)))
{
    return sleep_for_ever();
}

static KEEP void *lock_holder(void *unused)
{
    if (strcmp(words[0], "list") == 0) {
        dl_iterate_phdr(hold_list, NULL);
    } else if (strcmp(words[0], "malloc") == 0) {
        /* malloc_stats prints while it holds the arena's lock. */
        stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = hold_stream});
        setvbuf(stderr, NULL, _IONBF, 0);
        malloc_stats();
    } else {
        dlopen(words[0], RTLD_NOW);
    }
    return unused;
}

static void behind_a_lock(void)
{
    if (!words[1])
        be_watched();
    spawn(lock_holder, NULL);
    usleep(200000);
    asleep();
}

static void blocks_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    spinning();
}

static void on_child(int signal __attribute__((unused)))
{
    say("SIGCHLD");
}

static void waits_for_children(void)
{
    signal(SIGCHLD, on_child);
    cuStreamSynchronize(await_go);
    say("wait %d", wait(NULL) < 0 && errno == ECHILD);
}

static int brief_stall(void)
{
    return usleep(160000);
}

static void again_and_again(void)
{
    for (int i = 0; i < 40; i++)
        cuStreamSynchronize(brief_stall);
}

static int achieve(void)
{
    work();
    return 1;
}

static void polls_on_after_a_jump(void)
{
    if (setjmp(escape) == 0)
        ucp_worker_progress(jump_out);
    for (double end = now() + 2.5; now() < end;)
        ucp_worker_progress(achieve);
}

static void has_a_stuck_child(void)
{
    int status;

    be_watched();
    pid_t child = fork();
    if (child == 0)
        _exit(wait_in_kernel());
    say("child %d", child);
    waitpid(child, &status, 0);
    say("status %d", status);
}

SCENARIOS(SCENARIO(polls_on_after_a_jump), SCENARIO(has_a_stuck_child), SCENARIO(asleep), SCENARIO(spinning),
          SCENARIO(in_kernel), SCENARIO(until_go), SCENARIO(idle), SCENARIO(with_threads),
          SCENARIO(with_a_crowd), SCENARIO(polls), SCENARIO(beside), SCENARIO(jumps_out), SCENARIO(cancels),
          SCENARIO(behind_a_lock), SCENARIO(blocks_signals), SCENARIO(waits_for_children),
          SCENARIO(again_and_again))
