#include "tools/hangtrap/commands/request.h"

#include "tools/hangtrap/base/pool.h"
#include "tools/hangtrap/commands/command.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void ht_name_round(char round[HT_ROUND_MAX])
{
    struct {
        char host[HOST_NAME_MAX + 1];
        struct timespec now;
        pid_t pid;
    } unique = {.pid = getpid()};
    gethostname(unique.host, HOST_NAME_MAX);
    clock_gettime(CLOCK_REALTIME, &unique.now);
    ht_format(round, HT_ROUND_MAX, "d%lx", ht_hash(HT_HASH_SEED, &unique, sizeof unique));
}

static bool is_posted(const char *path, const char *line)
{
    char posted[2 * HT_ROUND_MAX] = "";
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool same =
        descriptor >= 0 && read(descriptor, posted, sizeof posted - 1) > 0 && strcmp(posted, line) == 0;
    if (descriptor >= 0)
        close(descriptor);
    return same;
}

bool ht_post_request(const char *directory, const char *reason, const char *round)
{
    const char *path = ht_sprintf("%s/" HT_REQUEST_FILE, directory);
    const char *draft = ht_sprintf("%s/.%s", directory, round);
    const char *line = ht_sprintf("%s %s\n", reason, round);

    if (is_posted(path, line))
        return true;
    FILE *file = fopen(draft, "wxe");
    bool written = file && fputs(line, file) >= 0;
    if (file && fclose(file) == 0 && written && rename(draft, path) == 0)
        return true;
    ht_error("cannot write %s: %s", path, strerror(errno));
    unlink(draft);
    return false;
}
