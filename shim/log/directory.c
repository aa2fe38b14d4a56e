#include "shim/log/directory.h"

#include "shim/base/system.h"
#include "shim/log/log.h"
#include "shim/state/process.h"
#include "shim/state/table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define MAX_NAMESAKES 10000
#define RETRY_MS 10000
#define OPEN_FLAGS (O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY)

static struct {
    unsigned number; /* 1 for JOB, n for JOB.n; it outlives a fork */
    int64_t retry_at;
    int events;
    bool cut; /* the last append ended in mid-line */
} directory = {.events = -1};

void ht_directory_reset(void)
{
    directory.events = -1;
    directory.retry_at = 0;
}

static void add_job(struct ht_text *text, unsigned number)
{
    ht_text_add(text, ht_identity.launch.job);
    if (number > 1)
        ht_text_format(text, ".%d", (int)number);
}

static char *path_in(char path[HT_FILE_PATH_MAX], unsigned number, const char *name, const char *suffix)
{
    struct ht_text text = ht_text_in(path, HT_FILE_PATH_MAX);

    ht_text_format(&text, "%s/", ht_settings.dir);
    add_job(&text, number);
    ht_text_format(&text, "%s%s%s", *name ? "/" : "", name, suffix);
    return path;
}

const char *ht_directory_path(char path[HT_FILE_PATH_MAX], const char *name, const char *suffix)
{
    unsigned number = HT_LOAD(directory.number);
    return path_in(path, number ? number : HT_LOAD(ht_node->directory), name, suffix);
}

void ht_directory_advertise(void)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+@";
    char path[HT_FILE_PATH_MAX], word[HT_FILE_PATH_MAX];
    struct ht_text quoted = HT_TEXT(word);
    const char *quote = path[strspn(ht_directory_path(path, "", ""), plain)] ? "'" : "";

    for (const char *at = path; *at; at++)
        ht_text_bytes(&quoted, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    ht_say("for the full report, run: hangtrap report %s%s%s", quote, word, quote);
}

static void warn(void)
{
    ht_warn("log", "cannot write logs in %s: %s; timeouts still apply. Set HANGTRAP_DIR to a writable place",
            ht_settings.dir, ht_errno_name(errno));
}

bool ht_directory_write(int fd, const char *bytes, size_t length)
{
    errno = ENOSPC;
    if (write(fd, bytes, length) == (ssize_t)length)
        return true;
    warn();
    return false;
}

static char *scratch_path(char path[HT_FILE_PATH_MAX], unsigned number)
{
    char name[HT_JOB_MAX];
    return path_in(path, number, HT_FORMAT(name, ".%s.%d", ht_identity.host, ht_identity.pid), "");
}

/* Whoever hangs while creating or looking up a name holds a lock of the kernel's, for which the next process
 * would wait beyond the reach of SIGKILL, and so could not exit. Opening a directory asks the file server
 * too, but holds nothing; so on a file system that already hangs, everyone stops here. */
static void await_file_server(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        ht_refresh_directory(path);
        *slash = '/';
    }
}

static bool make_directories(char *path)
{
    if (mkdir(path, 0777) == 0 || errno == EEXIST)
        return true;
    char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return false;
    for (slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    return mkdir(path, 0777) == 0 || errno == EEXIST;
}

static bool create_with(const char *path, const char *contents)
{
    int fd = open(path, OPEN_FLAGS | O_CREAT | O_EXCL, 0666);
    if (fd < 0)
        return false;
    errno = ENOSPC;
    bool whole = write(fd, contents, strlen(contents)) == (ssize_t)strlen(contents);
    return close(fd) == 0 && whole;
}

enum claim { CLAIM_OURS, CLAIM_THEIRS, CLAIM_FAILED };

/* Creates a file with `contents` unless it exists, and then says whether its start holds `mark`. With link
 * the file appears whole, on one host only; some file systems lack it. */
static enum claim claim_file(unsigned number, const char *name, const char *suffix, const char *contents,
                             const char *mark)
{
    char path[HT_FILE_PATH_MAX], scratch[HT_FILE_PATH_MAX], found[1024];

    if (ht_read_file(path_in(path, number, name, suffix), found, sizeof found) < 0) {
        unlink(scratch_path(scratch, number));
        bool made = create_with(scratch, contents) &&
                    (link(scratch, path) == 0 || (errno != EEXIST && create_with(path, contents)));
        int error = errno;
        unlink(scratch);
        errno = error;
        if (made)
            return CLAIM_OURS;
        if (errno != EEXIST)
            return errno == EACCES ? CLAIM_THEIRS : CLAIM_FAILED;
    }
    for (int tries = 0; !strchr(found, '\n') && strlen(found) < sizeof found - 1 && tries < 10; tries++) {
        ht_sleep_ms(tries ? 20 : 0);
        ht_read_file(path, found, sizeof found);
    }
    return strstr(found, mark) ? CLAIM_OURS : CLAIM_THEIRS;
}

/* Where the launcher cannot tell two runs apart, they differ in their node tables. */
static uint64_t instance(void)
{
    const struct ht_launch *launch = &ht_identity.launch;
    return launch->instance                                        ? launch->instance
           : launch->run && (launch->size != 1 || launch->spawned) ? 0
                                                                   : ht_node->nonce;
}

/* Returns the time of day at which the process began. */
static int64_t born_ms(void)
{
    struct ht_task task;
    struct timespec up;

    if (!ht_task_read(ht_identity.pid, ht_identity.pid, &task) || clock_gettime(CLOCK_BOOTTIME, &up) != 0)
        return ht_wall_ms();
    int64_t began = (int64_t)task.start_time * 1000 / sysconf(_SC_CLK_TCK);
    return ht_wall_ms() - ((int64_t)up.tv_sec * 1000 + up.tv_nsec / 1000000 - began);
}

static void describe_node(struct ht_text *json, unsigned number)
{
    char value[HT_PATH_MAX];
    struct ht_text text = HT_TEXT(value);

    ht_log_begin(json, "node");
    ht_json_hex(json, "instance", instance());
    ht_json_string(json, "host", ht_identity.host);
    add_job(&text, number);
    ht_json_string(json, "job", value);
    ht_json_string(json, "version", HT_VERSION);
    if (ht_identity.late)
        ht_json_seconds(json, "born", born_ms());
    ht_json_object(json, "settings");
    for (size_t i = 0; i < ht_setting_count; i++) {
        text = HT_TEXT(value);
        ht_setting_show(&ht_setting_table[i], &ht_settings, &text);
        ht_json_string(json, ht_setting_table[i].name, value);
    }
    ht_text_add(json, "}}\n");
}

static enum claim claim(unsigned number)
{
    char path[HT_FILE_PATH_MAX], mark[48], record[16384];
    struct ht_text json = HT_TEXT(record);

    path_in(path, number, "", "");
    if (number == 1)
        await_file_server(path);
    if (!make_directories(path))
        return CLAIM_FAILED;
    HT_FORMAT(mark, "%lx\n", ht_identity.launch.run | UINT64_C(1) << 63);
    enum claim result = claim_file(number, HT_RUN_FILE, "", mark, mark);
    if (result != CLAIM_OURS)
        return result;
    describe_node(&json, number);
    return claim_file(number, ht_identity.host, HT_EVENTS_SUFFIX, record,
                      HT_FORMAT(mark, "\"instance\":\"%lx\"", instance()));
}

bool ht_directory_open(void)
{
    if (directory.number)
        return true;
    if (ht_now_ms() < directory.retry_at)
        return false;

    unsigned number = HT_LOAD(ht_node->directory);
    enum claim result = number ? CLAIM_OURS : CLAIM_THEIRS;
    while (result == CLAIM_THEIRS && number < MAX_NAMESAKES)
        result = claim(++number);
    if (result != CLAIM_OURS) {
        warn();
        directory.retry_at = ht_now_ms() + RETRY_MS;
        return false;
    }
    HT_STORE(ht_node->directory, number);
    HT_STORE(directory.number, number);
    return true;
}

bool ht_directory_append(const char *bytes, size_t length)
{
    char path[HT_FILE_PATH_MAX];

    if (directory.events < 0 && ht_directory_open()) {
        /* O_CREAT locks the directory even if the file is there; see await_file_server. */
        directory.events =
            open(ht_directory_path(path, ht_identity.host, HT_EVENTS_SUFFIX), OPEN_FLAGS | O_APPEND);
        if (directory.events < 0 && errno == ENOENT)
            directory.events = open(path, OPEN_FLAGS | O_APPEND | O_CREAT, 0666);
        if (directory.events < 0)
            warn();
    }
    if (directory.events < 0 || (directory.cut && !ht_directory_write(directory.events, "\n", 1)))
        return false;
    directory.cut = !ht_directory_write(directory.events, bytes, length);
    return !directory.cut;
}

/* On a network file system, closing is what lets other hosts see the records. */
void ht_directory_sync(void)
{
    if (directory.events >= 0)
        close(directory.events);
    directory.events = -1;
}

int ht_directory_begin(void)
{
    char scratch[HT_FILE_PATH_MAX];
    return ht_directory_open()
               ? open(scratch_path(scratch, directory.number), OPEN_FLAGS | O_CREAT | O_TRUNC, 0666)
               : -1;
}

void ht_directory_commit(int fd, bool complete, const char *name, const char *suffix)
{
    char scratch[HT_FILE_PATH_MAX], path[HT_FILE_PATH_MAX];

    scratch_path(scratch, directory.number);
    if (close(fd) != 0 || !complete || rename(scratch, ht_directory_path(path, name, suffix)) != 0)
        unlink(scratch);
}
