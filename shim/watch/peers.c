#include "shim/watch/peers.h"

#include "shim/base/system.h"
#include "shim/state/process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_LISTED 16
#define MAX_GENERATIONS 8

struct search {
    struct ht_text *json;
    const char *key, *file;
    unsigned mode, count;
    int64_t deadline;
    int pid;
    bool found;
};

/* Names a process, but not its arguments, which may be secret. */
static void add_process(struct search *search, int pid, const struct ht_task *task)
{
    char state[] = {task->state, '\0'}, path[64], children[32];
    struct ht_task descendant = {0}, next;

    if (!search->count++)
        ht_json_array(search->json, search->key);
    ht_json_object(search->json, NULL);
    ht_json_int(search->json, "pid", pid);
    ht_json_string(search->json, "name", task->name);
    ht_json_string(search->json, "state", state);
    if (task->state == 'Z' && WIFSIGNALED(task->exit_status))
        ht_json_int(search->json, "signal", WTERMSIG(task->exit_status));
    /* A child is often a shell, and what matters is the command that it runs. */
    for (int i = 0; task->parent == ht_identity.pid && i < MAX_GENERATIONS; i++) {
        ht_read_file(HT_FORMAT(path, "/proc/%d/task/%d/children", pid, pid), children, sizeof children);
        pid = (int)strtol(children, NULL, 10);
        if (!ht_task_read(pid, pid, &next))
            break;
        descendant = next;
    }
    if (descendant.state)
        ht_json_string(search->json, "runs", descendant.name);
    ht_json_end_object(search->json);
}

/* The link's own permissions tell how the file was opened. */
static bool check_descriptor(const char *name, void *context)
{
    struct search *search = context;
    char path[64], file[512] = "";
    struct stat link;

    search->found =
        readlink(HT_FORMAT(path, "/proc/%d/fd/%s", search->pid, name), file, sizeof file - 1) > 0 &&
        strcmp(file, search->file) == 0 && lstat(path, &link) == 0 && (link.st_mode & search->mode);
    return !search->found && ht_now_ms() < search->deadline;
}

static bool check_process(const char *name, void *context)
{
    struct search *search = context;
    struct ht_task task;
    char path[64];

    search->pid = (int)strtol(name, NULL, 10);
    search->found = false;
    if (search->pid && search->file)
        ht_each_entry(HT_FORMAT(path, "/proc/%d/fd", search->pid), check_descriptor, search);
    if (search->pid && (search->found || !search->file) && ht_task_read(search->pid, search->pid, &task) &&
        (search->found || task.parent == ht_identity.pid))
        add_process(search, search->pid, &task);
    return search->count < MAX_LISTED && ht_now_ms() < search->deadline;
}

static void list_processes(struct search search)
{
    ht_each_entry("/proc", check_process, &search);
    if (search.count)
        ht_json_end_array(search.json);
}

void ht_json_peers(struct ht_text *json, const char *file, unsigned mode, int64_t deadline)
{
    list_processes(
        (struct search){.json = json, .key = "peers", .file = file, .mode = mode, .deadline = deadline});
}

void ht_json_children(struct ht_text *json, int64_t deadline)
{
    siginfo_t unused;

    /* This collects nothing, and fails if there is no child. */
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) == 0)
        list_processes((struct search){.json = json, .key = "children", .deadline = deadline});
}
