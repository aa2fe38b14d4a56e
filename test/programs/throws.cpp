// One thread throws without pause, after a JIT has registered code; the other stalls and recovers.
#include <atomic>
#include <cstdint>
#include <thread>
#include <unistd.h>

extern "C" int cuStreamSynchronize(int (*inside)());
extern "C" void __register_frame(void *tables);

// One CIE, one FDE for 16 bytes at 0x1000, and the terminator.
alignas(8) static uint32_t tables[] = {12, 0, 0x78010001, 16, 20, 20, 0x1000, 0, 16, 0, 0};

int main()
{
    std::atomic<bool> done{false};

    __register_frame(tables);
    std::thread thrower([&done] {
        while (!done)
            try {
                throw 1;
            } catch (int) {
            }
    });
    for (int i = 0; i < 12; i++)
        cuStreamSynchronize([] { return usleep(350000); });
    done = true;
    thrower.join();
}
