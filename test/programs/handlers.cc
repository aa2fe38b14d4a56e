/* Handlers that the program survives, and handlers that end it. The words are a signal, what its handler
 * does, and how the program ends if it goes on. */
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <execinfo.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

extern "C" int cuStreamSynchronize(int (*inside)());

static const char *cause, *handling, *ending;
static sigjmp_buf escape;
static ucontext_t home;

static bool is(const char *word, const char *wanted)
{
    return strcmp(word, wanted) == 0;
}

static KEEP void sleeps()
{
    for (;;)
        pause();
}

static KEEP void spins()
{
    for (volatile unsigned turns = 0;; turns = turns + 1)
        continue;
}

static KEEP void end_as(const char *how, int number)
{
    if (is(how, "exit"))
        exit(3);
    if (is(how, "_exit"))
        _exit(3);
    if (is(how, "abort"))
        abort();
    if (is(how, "raise")) {
        signal(number, SIG_DFL);
        raise(number);
    }
    if (is(how, "sleep"))
        sleeps();
    if (is(how, "spin"))
        spins();
}

static void handle(int number, siginfo_t *, void *context)
{
    mcontext_t &machine = static_cast<ucontext_t *>(context)->uc_mcontext;

    if (is(handling, "siglongjmp") || is(handling, "longjmp"))
        siglongjmp(escape, 1);
    if (is(handling, "setcontext"))
        setcontext(&home);
    if (is(handling, "throw"))
        throw 1;
    if (is(handling, "skip"))
#ifdef __x86_64__
        machine.gregs[REG_RIP] += 2;
#else
        machine.pc += 4;
#endif
    if (is(handling, "trace")) {
        void *frames[32];
        printf("%d frames\n", backtrace(frames, 32));
        fflush(stdout);
        signal(number, SIG_DFL);
    }
    end_as(handling, number);
}

static KEEP void provoke()
{
    if (is(cause, "SIGABRT"))
        abort();
    if (is(cause, "SIGSEGV"))
        *reinterpret_cast<volatile char *>(strlen(cause)) = 0;
#ifdef __x86_64__
    __asm__ volatile("ud2");
#else
    __asm__ volatile("udf #0");
#endif
}

/* The signal's frame then lies too deep for what the program does next to overwrite it. */
static KEEP void provoke_from_below()
{
    volatile char room[16384];

    room[0] = 0;
    provoke();
    room[1] = room[0];
}

static KEEP void probe()
{
    struct sigaction action = {};
    static bool tried;

    action.sa_sigaction = handle;
    action.sa_flags = SA_SIGINFO;
    sigaction(is(cause, "SIGILL") ? SIGILL : is(cause, "SIGSEGV") ? SIGSEGV : SIGABRT, &action, nullptr);
    getcontext(&home);
    sigsetjmp(escape, !is(handling, "longjmp"));
    try {
        if (!tried) {
            tried = true;
            provoke_from_below();
        }
    } catch (int) {
        return;
    }
}

/* Its buffer covers what the handler left on the stack, and is never written. */
static KEEP void go_on()
{
    char buffer[65536];

    __asm__ volatile("" : : "r"(buffer) : "memory");
    end_as(ending, SIGBUS);
    __asm__ volatile("" : : "r"(buffer) : "memory");
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 97;
    cause = argv[1];
    handling = argv[2];
    ending = argv[3];
    if (is(argv[4], "watched"))
        cuStreamSynchronize([] { return 0; });
    probe();
    puts("survived");
    fflush(stdout);
    go_on();
    return 0;
}
