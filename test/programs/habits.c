/* Things that healthy programs do with processes, threads and descriptors. What they print must not depend on
 * the shim. */
#include "test/programs/puppet.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <threads.h>

static void report_child(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    say("child %x", (unsigned)status);
}

static int fork_inside(void)
{
    pid_t child = fork();
    if (child)
        report_child(child);
    return child == 0;
}

static void forks(void)
{
    be_watched();
    pid_t child = fork();
    if (child == 0) {
        be_watched();
        exit(5);
    }
    report_child(child);
    if (ucp_worker_progress(fork_inside))
        _exit(6);
    if ((child = fork()) == 0)
        raise(SIGTERM);
    report_child(child);
    say("system %x", (unsigned)system("exit 7")); /* NOLINT(cert-env33-c) */
}

static void on_term(int signal __attribute__((unused)))
{
    say("handled");
}

static void vforks(void)
{
    be_watched();
    signal(SIGTERM, on_term);
    /* NOLINTBEGIN(*vfork,*Vfork): as Python's subprocess does */
    pid_t child = vfork();
    if (child == 0) {
        signal(SIGTERM, SIG_DFL);
        execlp("no-such-program", "x", NULL);
        _exit(8);
    }
    /* NOLINTEND(*vfork,*Vfork) */
    report_child(child);
    raise(SIGTERM);
}

static void execs(void)
{
    char *environment[] = {"WORD=given", NULL};

    be_watched();
    say("failed %d", execl("/no/such/program", "x", NULL) == -1 && errno == ENOENT);
    execle("/bin/sh", "sh", "-c", "sleep 1.5; echo $WORD $0 $1; exit 9", "a", "b", NULL, environment);
}

static int pause_a_while(void)
{
    return usleep(1500000);
}

static void closes_everything(void)
{
    int out = fcntl(STDOUT_FILENO, F_DUPFD, 200);
    char name[16];

    be_watched();
    for (int fd = 0; fd < 200; fd++)
        close(fd);
    for (int fd = 0; fd < 30; fd++) {
        snprintf(name, sizeof name, "own%d", fd);
        if (open(name, O_RDWR | O_CREAT, 0666) != fd)
            _exit(1);
    }
    cuStreamSynchronize(pause_a_while);
    for (int fd = 0; fd < 30; fd++) {
        struct stat status;
        dprintf(out, "%ld ", fstat(fd, &status) == 0 ? (long)status.st_size : -1L);
    }
    dprintf(out, "next %d\n", open("/dev/null", O_RDONLY));
}

static void closes_its_pipe(void)
{
    int ends[2];
    char byte;

    if (pipe(ends) != 0)
        _exit(1);
    be_watched();
    close(ends[1]);
    say("end of file %zd", read(ends[0], &byte, 1));
}

static void changes_directory(void)
{
    mkdir("elsewhere", 0777);
    say("moved %d", chdir("elsewhere"));
    be_watched();
}

static void *register_once(void *barrier)
{
    cuMemHostRegister_v2(nothing, 1, 0);
    if (barrier)
        pthread_barrier_wait(barrier);
    return NULL;
}

static long count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

static void short_threads(void)
{
    be_watched();
    long before = count_mappings();
    for (int i = 0; i < 10000; i++)
        pthread_join(spawn(register_once, NULL), NULL);
    say("leaked %d", count_mappings() > before + 50);
}

static void many_threads(void)
{
    pthread_barrier_t all;
    pthread_t threads[200];

    pthread_barrier_init(&all, NULL, 200);
    for (int i = 0; i < 200; i++)
        threads[i] = spawn(register_once, &all);
    for (int i = 0; i < 200; i++)
        pthread_join(threads[i], NULL);
    say("joined");
}

static void *outlive_main(void *unused)
{
    usleep(300000);
    be_watched();
    printf("flushed at exit\n");
    return unused;
}

static void main_leaves(void)
{
    be_watched();
    spawn(outlive_main, NULL);
    pthread_exit(NULL);
}

static int set_errno(void)
{
    errno = EXDEV;
    return 0;
}

static void keeps_errno(void)
{
    say("at start %d", errno);
    errno = EDOM;
    cuMemHostRegister_v2(nothing, 1, 0);
    ucp_worker_progress(nothing);
    be_watched();
    say("kept %d", errno == EDOM);
    cuMemHostRegister_v2(set_errno, 1, 0);
    say("passed on %d", errno == EXDEV);
}

static void late_exit_handler(void)
{
    be_watched();
    say("exit handler");
    _exit(11);
}

static void exits_late(void)
{
    atexit(late_exit_handler);
    be_watched();
}

static void counts_threads(void)
{
    struct stat tasks;
    if (words[0])
        be_watched();
    stat("/proc/self/task", &tasks);
    say("threads %ld", (long)tasks.st_nlink - 2);
}

static int run_tasks(void *unused __attribute__((unused)))
{
    usleep(200000);
    for (int i = 0; i < 3; i++)
        pthread_join(spawn(register_once, NULL), NULL);
    usleep(300000);
    printf("all done\n");
    return 0;
}

/* C11 threads are made without a call of pthread_create. */
static void main_leaves_a_c11_thread(void)
{
    thrd_t thread;
    thrd_create(&thread, run_tasks, NULL);
    thrd_exit(0);
}

static void exits_quickly(void)
{
    be_watched();
    quick_exit(12);
}

static int fork_and_return(void)
{
    fork_inside();
    return 0;
}

static void forks_in_a_registration(void)
{
    cuMemHostRegister_v2(fork_and_return, 1, 0);
}

#ifdef OWN_OPTIONS
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "exitcode=42";
}

static __attribute__((destructor)) void overflow(void)
{
    volatile char *volatile block = malloc(1);
    fclose(stderr); /* the sanitizer's report differs from run to run */
    block[1] = 0;
    free((void *)block);
}
#endif

/* As a debugger sets a breakpoint; the wrapper is never called. */
static void patches_a_wrapper(void)
{
    extern int PMPI_Bcast_c(void) __attribute__((weak));
    const volatile unsigned char *code = (const void *)PMPI_Bcast_c;
    unsigned char patch = (unsigned char)~*code;
    int memory = open("/proc/self/mem", O_RDWR);
    ssize_t patched = pwrite(memory, &patch, 1, (off_t)(uintptr_t)code);

    be_watched();
    say("patched %zd, kept %d", patched, *code == patch);
}

/* Any signal with a handler cuts each of these short, whatever SA_RESTART says. */
static void *sleep_one_way(void *way)
{
    int *result = way;
    struct timeval patience = {2, 0};
    int ends[2];
    char byte;

    if (*result == 0)
        *result = (int)sleep(2);
    else if (*result == 1)
        *result = poll(NULL, 0, 2000);
    else if (*result == 2)
        *result = select(0, NULL, NULL, NULL, &patience);
    else if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
             setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0)
        *result = read(ends[0], &byte, 1) < 0 && errno == EAGAIN;
    return NULL;
}

static int sleep_every_way(void)
{
    int results[] = {0, 1, 2, 3};
    pthread_t threads[4];

    for (int i = 0; i < 4; i++)
        threads[i] = spawn(sleep_one_way, &results[i]);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    say("slept %d %d %d %d", results[0], results[1], results[2], results[3]);
    return 0;
}

static void sleeps_beside_a_stall(void)
{
    cuStreamSynchronize(sleep_every_way);
}

static int spin_until_go(void)
{
    while (access("go", F_OK) != 0)
        compute(0.01);
    return 0;
}

static void say_caught(int number __attribute__((unused)))
{
    say("caught");
}

static void uses_real_time_signals_after_a_stall(void)
{
    int at_default = 0, number = SIGRTMAX - 5; /* the first that the shim takes */
    struct sigaction action;

    cuStreamSynchronize(spin_until_go);
    for (int other = SIGRTMIN; other <= SIGRTMAX; other++)
        at_default += sigaction(other, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
    say("%d not at the default", SIGRTMAX - SIGRTMIN + 1 - at_default);
    if (words[0])
        say("was the default: %d", signal(number, say_caught) == SIG_DFL);
    raise(number);
}

SCENARIOS(SCENARIO(uses_real_time_signals_after_a_stall), SCENARIO(main_leaves_a_c11_thread),
          SCENARIO(exits_quickly), SCENARIO(forks_in_a_registration), SCENARIO(forks), SCENARIO(vforks),
          SCENARIO(execs), SCENARIO(closes_everything), SCENARIO(closes_its_pipe),
          SCENARIO(changes_directory), SCENARIO(short_threads), SCENARIO(many_threads), SCENARIO(main_leaves),
          SCENARIO(keeps_errno), SCENARIO(exits_late), SCENARIO(counts_threads), SCENARIO(patches_a_wrapper),
          SCENARIO(sleeps_beside_a_stall))
