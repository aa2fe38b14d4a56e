// Exceptions, pthread_exit and pthread_cancel, each through a watched call. Built as a program or as a
// plugin.
#include <cstdio>
#include <pthread.h>
#include <stdexcept>
#include <unistd.h>

extern "C" {
int cuStreamSynchronize(int (*inside)());
int cuMemHostRegister_v2(int (*inside)(), size_t length, unsigned flags);
int unwind_all();
}

namespace
{

struct Witness {
    const char *what;
    ~Witness()
    {
        std::printf("unwound after %s\n", what);
    }
};

void *exits(void *result)
{
    const Witness witness{"exit"};
    cuMemHostRegister_v2([]() -> int { pthread_exit(nullptr); }, 1, 0);
    return result;
}

void *is_cancelled(void *result)
{
    const Witness witness{"cancel"};
    cuMemHostRegister_v2([] { return pause(); }, 1, 0);
    return result;
}

} // namespace

int unwind_all()
{
    pthread_t thread;

    try {
        const Witness witness{"throw"};
        cuStreamSynchronize([]() -> int { throw std::runtime_error("thrown"); });
    } catch (const std::runtime_error &error) {
        std::printf("caught %s\n", error.what());
    }
    pthread_create(&thread, nullptr, exits, nullptr);
    pthread_join(thread, nullptr);
    pthread_create(&thread, nullptr, is_cancelled, nullptr);
    pthread_cancel(thread);
    pthread_join(thread, nullptr);
    sleep(1);
    std::fflush(stdout);
    return 0;
}

#ifndef PLUGIN
int main()
{
    return unwind_all();
}
#endif
