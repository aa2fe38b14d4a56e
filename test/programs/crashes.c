/* Ways to crash, and to handle signals. The last word says whether the process makes a watched call first. */
#include "test/programs/puppet.h"

#include <ucontext.h>
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static char *guarded;

static void prepare(void)
{
    guarded = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (char **word = words; *word; word++)
        if (strcmp(*word, "watched") == 0)
            be_watched();
}

static KEEP void touch(void)
{
    *(volatile char *)guarded = 1; /* the fault is here */
}

static KEEP void segv(void)
{
    prepare();
    fprintf(stderr, "address %p\n", guarded);
    touch();
}

static KEEP void bus(void)
{
    prepare();
    guarded = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fileno(tmpfile()), 0);
    touch();
}

static KEEP void ill(void)
{
    prepare();
#ifdef __x86_64__
    __asm__ volatile("ud2");
#else
    __asm__ volatile("udf #0");
#endif
}

static KEEP void fpe(void)
{
    prepare();
    raise(SIGFPE);
}

static KEEP void aborts(void)
{
    prepare();
    abort();
}

static KEEP int recurse(int depth)
{
    volatile char room[1024];
    room[0] = (char)depth;
    return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

static void *overflow_thread(void *unused)
{
    recurse(0);
    return unused;
}

static void on_overflow(int signal __attribute__((unused)))
{
    _exit(3);
}

static void overflow(void)
{
    prepare();
    signal(SIGSEGV, on_overflow); /* cannot run, having no stack of its own */
    if (strcmp(words[0], "thread") == 0)
        pthread_join(spawn(overflow_thread, NULL), NULL);
    recurse(0);
}

static void last_words(int number)
{
    say("handler ran");
    if (strcmp(words[0], "exits") == 0)
        _exit(3);
    if (strcmp(words[0], "aborts") == 0)
        abort();
    if (strcmp(words[0], "hangs") == 0)
        sleep_for_ever();
    if (strcmp(words[0], "returns") == 0)
        return;
    signal(number, SIG_DFL);
    raise(number);
}

static void handled_segv(void)
{
    int flags = strcmp(words[0], "returns") == 0      ? (int)SA_RESETHAND
                : strcmp(words[0], "raises_now") == 0 ? SA_NODEFER
                                                      : 0;
    struct sigaction action = {.sa_handler = last_words, .sa_flags = flags};
    sigaction(SIGSEGV, &action, NULL);
    segv();
}

static void carry_on(int signal __attribute__((unused)))
{
    say("handler ran");
}

static void handled_abort(void)
{
    signal(SIGABRT, carry_on);
    prepare();
    if (strcmp(words[0], "abort") == 0)
        abort();
    raise(SIGABRT);
}

static sigjmp_buf escape;

static void unprotect(int signal __attribute__((unused)), siginfo_t *info,
                      void *context __attribute__((unused)))
{
    if (info->si_addr != guarded || errno != EDOM)
        _exit(4);
    if (strcmp(words[0], "jumps") == 0)
        siglongjmp(escape, 1);
    mprotect(guarded, 4096, PROT_WRITE);
}

static void survives(void)
{
    struct sigaction action = {.sa_sigaction = unprotect, .sa_flags = SA_SIGINFO};
    static int survived;

    prepare();
    sigaction(SIGSEGV, &action, NULL);
    double began = seconds_of(CLOCK_THREAD_CPUTIME_ID);
    for (; survived < 20000; survived++) {
        mprotect(guarded, 4096, PROT_NONE);
        errno = EDOM;
        if (sigsetjmp(escape, 1) == 0)
            touch();
    }
    fprintf(stderr, "microseconds %f\n", (seconds_of(CLOCK_THREAD_CPUTIME_ID) - began) * 1e6 / survived);
    sleep(1);
    say("survived %d", survived);
}

static pthread_barrier_t together;

static void *fault_thread(void *unused)
{
    pthread_barrier_wait(&together);
    touch();
    return unused;
}

static void all_at_once(void)
{
    prepare();
    pthread_barrier_init(&together, NULL, 8);
    for (int i = 0; i < 7; i++)
        spawn(fault_thread, NULL);
    fault_thread(NULL);
}

static void *stay(void *unused)
{
    sleep_for_ever();
    return unused;
}

static KEEP void inside_malloc(void)
{
    prepare();
    spawn(stay, NULL); /* so that malloc locks */
    void *volatile *volatile block = malloc(4000);
    void *volatile fence = malloc(4000);
    free((void *)block);
    block[0] = block[1] = guarded; /* NOLINT(clang-analyzer-unix.Malloc) */
    free(fence);
    fence = malloc(5000);
    say("survived %p", fence);
}

static void show(const char *when, int number)
{
    struct sigaction action;
    stack_t stack;

    sigaction(number, NULL, &action);
    sigaltstack(NULL, &stack);
    say("%s %d: %s flags %x usr1 %d self %d stack %d", when, number,
        action.sa_handler == SIG_DFL    ? "default"
        : action.sa_handler == SIG_IGN  ? "ignored"
        : action.sa_handler == carry_on ? "ours"
                                        : "foreign",
        (unsigned)action.sa_flags & (SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_RESETHAND | SA_NODEFER),
        sigismember(&action.sa_mask, SIGUSR1), sigismember(&action.sa_mask, number), stack.ss_flags);
}

static void dispositions(void)
{
    static const int numbers[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTERM, SIGINT, SIGUSR2};
    struct sigaction action = {.sa_handler = carry_on, .sa_flags = (int)SA_RESETHAND};

    prepare();
    sigaddset(&action.sa_mask, SIGUSR1);
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++) {
        show("at first", numbers[i]);
        sigaction(numbers[i], &action, NULL);
        show("set", numbers[i]);
        raise(numbers[i]);
        show("used", numbers[i]);
        say("was default %d", signal(numbers[i], carry_on) == SIG_DFL);
        show("signal", numbers[i]);
        say("was ours %d", sysv_signal(numbers[i], SIG_IGN) == carry_on);
        raise(numbers[i]);
    }
    /* glibc's own signal 33 comes ignored from posix_spawn, as under make, and any first thread takes it
     * back. */
    syscall(SYS_rt_sigaction, 33, (long[4]){0}, NULL, 8);
    execl("/bin/grep", "grep", "SigIgn", "/proc/self/status", NULL);
}

static void awaits_term(void)
{
    sigset_t term, none;
    int number;

    sigemptyset(&none);
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    if (strcmp(words[0], "handler") == 0)
        signal(SIGTERM, carry_on);
    prepare();
    say("ready");
    if (strcmp(words[0], "sigwait") == 0) {
        sleep(1);
        sigwait(&term, &number);
    } else {
        sigsuspend(&none);
    }
    say("went on");
}

static void unprotect_with_room(int signal __attribute__((unused)))
{
    volatile char room[16384];
    for (size_t at = sizeof room; at > 0; at -= 512)
        room[at - 1] = 0;
    mprotect(guarded, 4096, PROT_WRITE);
}

static void on_a_coroutine(void)
{
    static ucontext_t home, coroutine;
    size_t size = 65536;

    prepare();
    char *stack = mmap(NULL, size + 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    guarded = stack + size;
    mprotect(guarded, 4096, PROT_NONE);
    signal(SIGSEGV, unprotect_with_room);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    coroutine.uc_link = &home;
    makecontext(&coroutine, touch, 0);
    swapcontext(&home, &coroutine);
    say("survived");
}

static int compute_a_while(void)
{
    compute(1.5);
    return 0;
}

static void with_a_tiny_alternate_stack(void)
{
    char *memory = mmap(NULL, 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t tiny = {.ss_sp = memory + 61440, .ss_size = 4096};

    prepare();
    signal(SIGSEGV, unprotect_with_room);
    mprotect(tiny.ss_sp, tiny.ss_size, PROT_READ | PROT_WRITE);
    sigaltstack(&tiny, NULL);
    touch();
    cuStreamSynchronize(compute_a_while);
    say("survived");
}

static void wants_interruption(void)
{
    struct sigaction action;

    prepare();
    siginterrupt(SIGINT, 1);
    signal(SIGINT, carry_on);
    sigaction(SIGINT, NULL, &action);
    say(action.sa_flags & SA_RESTART ? "restarts" : "survived");
}

SCENARIOS(SCENARIO(on_a_coroutine), SCENARIO(with_a_tiny_alternate_stack), SCENARIO(wants_interruption),
          SCENARIO(segv), SCENARIO(bus), SCENARIO(ill), SCENARIO(fpe), SCENARIO(aborts), SCENARIO(overflow),
          SCENARIO(handled_segv), SCENARIO(handled_abort), SCENARIO(survives), SCENARIO(all_at_once),
          SCENARIO(inside_malloc), SCENARIO(dispositions), SCENARIO(awaits_term))
