/* usage: why_crash recurse | thread | null | fill FILE | truncated FILE */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { BYTES = 32 << 20 };

static volatile int forever = 1;

static __attribute__((noinline)) int descend(int depth) // NOLINT(misc-no-recursion)
{
    volatile char frame[256] = {(char)depth};
    return forever ? descend(depth + 1) + frame[0] : 0;
}

static void *in_thread(void *unused)
{
    return descend(0) ? unused : NULL;
}

static __attribute__((noinline)) void write_to(const char *path, off_t size)
{
    int file = open(path, O_RDWR | O_CREAT, 0600);
    volatile char *memory = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

    if (memory == MAP_FAILED || ftruncate(file, size) != 0)
        err(2, "%s", path);
    for (size_t at = 0; at < BYTES; at += 4096)
        memory[at] = 1; /* touching */
}

int main(int argc, char **argv)
{
    pthread_t thread;

    if (argc > 2)
        write_to(argv[2], strcmp(argv[1], "fill") == 0 ? BYTES : 4096);
    if (strcmp(argv[1], "recurse") == 0)
        return descend(0);
    if (strcmp(argv[1], "thread") == 0 && pthread_create(&thread, NULL, in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    return *(volatile int *)(size_t)forever;
}
