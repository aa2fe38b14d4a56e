#include "shim/base/peek.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define PAGE HT_SMALLEST_PAGE

static __thread int channel[2];
static __thread bool has_channel;

void ht_peek_prepare(void)
{
    has_channel = pipe2(channel, O_CLOEXEC | O_NONBLOCK) == 0;
}

static bool copy_within_page(uintptr_t address, void *out, size_t size)
{
    if (has_channel) {
        long sent = syscall(SYS_write, channel[1], address, size);
        return sent > 0 && syscall(SYS_read, channel[0], out, sent) == (long)size;
    }
    struct iovec to = {out, size}, from = {(void *)address, size};
    if (syscall(SYS_process_vm_readv, syscall(SYS_gettid), &to, 1, &from, 1, 0) == (long)size)
        return true;
    if (errno == EFAULT || address < PAGE)
        return false;

    /* Sandboxes refuse that call. The kernel reads a signal set before it rejects the request. */
    if (syscall(SYS_rt_sigprocmask, -1, address & ~(uintptr_t)7, NULL, 8) == 0 || errno != EINVAL)
        return false;
    memcpy(out, (const void *)address, size);
    return true;
}

static bool copy_through(struct ht_window *window, uintptr_t address, void *out, size_t size)
{
    uintptr_t page = address - address % PAGE;

    if (!window)
        return copy_within_page(address, out, size);
    if (!page || window->page != page)
        window->page = copy_within_page(page, window->bytes, PAGE) ? page : 0;
    if (window->page)
        memcpy(out, window->bytes + address % PAGE, size);
    return window->page;
}

bool ht_peek_through(struct ht_window *window, uintptr_t address, void *out, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = PAGE - (address + done) % PAGE;
        part = part < size - done ? part : size - done;
        if (!copy_through(window, address + done, (char *)out + done, part))
            return false;
    }
    return true;
}

bool ht_peek(uintptr_t address, void *out, size_t size)
{
    return ht_peek_through(NULL, address, out, size);
}

bool ht_peek_string(struct ht_window *window, uintptr_t address, char *out, size_t size)
{
    out[size - 1] = '\0';
    for (size_t done = 0, part; done < size - 1; done += part) {
        part = PAGE - (address + done) % PAGE;
        part = part < size - 1 - done ? part : size - 1 - done;
        if (!copy_through(window, address + done, out + done, part)) {
            out[0] = '\0';
            return false;
        }
        if (memchr(out + done, '\0', part))
            break;
    }
    return true;
}
