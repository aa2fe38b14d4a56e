/* Ranks that wait outside MPI: for locks, mutexes, sockets, pipes and children. The argument names the
 * scenario; then all meet in a barrier. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <mpi.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define STEP static __attribute__((noinline))

static int rank;
static const char *variant;
static pthread_mutex_t mesh = PTHREAD_MUTEX_INITIALIZER, cache = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both_hold_one;

static int is(const char *name)
{
    return strcmp(variant, name) == 0;
}

static void check(long result)
{
    if (result < 0)
        abort();
}

static void ready(void)
{
    puts("started");
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
}

STEP void receive(int fd)
{
    char byte;

    if (is("unix"))
        poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 600000);
    check(read(fd, &byte, 1)); /* reads */
}

STEP void take_lock(off_t start)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = 8};
    int fd = open("results.dat", O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    check(is("fcntl") || is("ofd") ? fcntl(fd, is("ofd") ? F_OFD_SETLKW : F_SETLKW, &range)
                                   : flock(fd, LOCK_EX));
}

/* With fcntl, rank 0 holds other bytes of the file, and is no part of it. */
static void lock(void)
{
    if (rank == 1 || (rank == 0 && (is("fcntl") || is("ofd"))))
        take_lock(8L * rank);
    ready();
    if (rank == 2)
        take_lock(12);
    if (rank == 1 && is("slow"))
        pause();
}

static void outsider(void)
{
    ready();
    if (rank == 1)
        take_lock(0);
}

/* Ranks 1 and 2 pass a lock back and forth. */
static void brief(void)
{
    ready();
    for (int fd = open("results.dat", O_RDWR | O_CREAT | O_CLOEXEC, 0600); rank; usleep(1000)) {
        flock(fd, LOCK_EX);
        usleep(5000);
        flock(fd, LOCK_UN);
    }
}

STEP void *flush_cache(void *unused)
{
    pthread_mutex_lock(&cache);
    pthread_barrier_wait(&both_hold_one);
    if (is("held"))
        pause();
    else if (is("timed"))
        pthread_mutex_timedlock(&mesh, &(struct timespec){.tv_sec = time(NULL) + 600});
    else
        pthread_mutex_lock(&mesh); /* wants the mesh */
    return unused;
}

STEP void update_mesh(pthread_t flusher)
{
    pthread_barrier_wait(&both_hold_one);
    if (is("join"))
        pthread_join(flusher, NULL);
    else
        pthread_mutex_lock(&cache); /* wants the cache */
    abort();
}

static void mutex(void)
{
    pthread_t flusher;

    ready();
    if (rank != 1)
        return;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    pthread_mutex_lock(&mesh);
    pthread_create(&flusher, NULL, flush_cache, NULL);
    update_mesh(flusher);
}

/* Rank 0 listens, and never answers rank 1. */
static void server(void)
{
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_un local;
    } address = {.local = {AF_UNIX, "licence"}};
    socklen_t length = sizeof address;

    if (!is("unix"))
        address.inet = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(address.any.sa_family, SOCK_STREAM, 0);
    if (rank == 0)
        check(bind(fd, &address.any, sizeof address.local) | listen(fd, 1) |
              getsockname(fd, &address.any, &length));
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, MPI_COMM_WORLD);
    if (rank == 1)
        check(connect(fd, &address.any, sizeof address.local));
    if (rank == 0 && is("unix"))
        check(accept(fd, NULL, NULL));
    ready();
    if (rank == 1)
        receive(fd);
}

static void input(void)
{
    ready();
    if (rank == 0)
        receive(STDIN_FILENO);
}

STEP void load_batch(void)
{
    if (is("killed"))
        raise(SIGKILL);
    if (is("crashes") || is("handled"))
        *(volatile int *)(size_t)(8 * rank) = 0; /* crashes */
    execlp("sh", "sh", "-c", "sleep 600; true", NULL);
}

/* The rank keeps both ends of the pipe, and so does not learn of the child's death. */
static void child(void)
{
    int ends[2];

    ready();
    if (rank != 1)
        return;
    check(pipe(ends));
    pid_t pid = fork();
    if (pid == 0)
        load_batch();
    if (is("waited") || is("handled"))
        waitpid(pid, NULL, 0);
    for (volatile int busy = is("handled"); busy;)
        continue;
    receive(ends[0]);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {{"lock", lock},     {"outsider", outsider}, {"brief", brief}, {"mutex", mutex},
                     {"server", server}, {"input", input},       {"child", child}};
    int provided;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    variant = argv[argc - 1];
    for (size_t i = 0; i < sizeof scenarios / sizeof scenarios[0]; i++)
        if (strcmp(argv[1], scenarios[i].name) == 0)
            scenarios[i].run();
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
