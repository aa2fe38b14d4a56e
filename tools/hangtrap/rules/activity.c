#include "tools/hangtrap/rules/activity.h"

#include "tools/hangtrap/waits/ranks.h"

#include <signal.h>
#include <string.h>

#define NAMED 3 /* processes in one sentence */

static bool is_in(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (strcmp(name, *names) == 0)
            return true;
    return false;
}

const char *ht_signal_text(int signal)
{
#define NAME(signal) [signal] = #signal
    static const char *const names[] = {NAME(SIGHUP),  NAME(SIGINT),  NAME(SIGQUIT), NAME(SIGILL),
                                        NAME(SIGTRAP), NAME(SIGABRT), NAME(SIGBUS),  NAME(SIGFPE),
                                        NAME(SIGKILL), NAME(SIGSEGV), NAME(SIGPIPE), NAME(SIGALRM),
                                        NAME(SIGTERM), NAME(SIGXCPU), NAME(SIGXFSZ)};
#undef NAME
    return (size_t)signal < HT_COUNT(names) && names[signal] ? names[signal]
                                                             : ht_sprintf("signal %d", signal);
}

const char *ht_thread_text(struct ht_sleeper sleeper)
{
    const char *name = ht_string(sleeper.thread, "name");
    bool has_own_name = *name && name != ht_string(sleeper.snapshot->threads.items[0].record, "name");

    if (ht_flag(sleeper.thread, "main"))
        return "the main thread";
    return ht_sprintf("thread %d%s", (int)ht_int(sleeper.thread, "tid", 0),
                      has_own_name ? ht_sprintf(" (%s)", name) : "");
}

/* "in MPI_Barrier, called from main at app.c:33", "in load at data.py:8" */
static const char *whereabouts(const struct ht_job *job, const struct ht_value *thread)
{
    const struct ht_value *call = ht_call_of(thread);
    return ht_sprintf("in %s%s", call ? ht_sprintf("%s, called from ", ht_string(call, "name")) : "",
                      ht_where(job, thread));
}

/* Returns the snapshot of one of the job's processes on the sleeper's host, or NULL. */
static const struct ht_snapshot *neighbour_of(const struct ht_case *c, struct ht_sleeper sleeper, int64_t pid)
{
    for (size_t i = 0; i < c->episode->snapshots.count; i++) {
        const struct ht_proc *process = c->episode->snapshots.items[i]->event->process;
        if (process->pid == pid && process->host == sleeper.snapshot->event->process->host)
            return c->episode->snapshots.items[i];
    }
    return NULL;
}

static const char *member_text(const struct ht_case *c, struct ht_sleeper sleeper,
                               const struct ht_snapshot *member)
{
    const struct ht_proc *process = member->event->process;
    const struct ht_view *view = &c->episode->ranks[process->rank];

    if (member == sleeper.snapshot)
        return "the rank itself";
    if (view->snapshot == member && view->thread)
        return ht_sprintf("%s, which is %s", ht_process_text(process),
                          whereabouts(c->job, view->thread->record));
    return ht_sprintf("process %d of rank %d%s", process->pid, process->rank,
                      member->threads.count
                          ? ht_sprintf(", which is %s", whereabouts(c->job, member->threads.items[0].record))
                          : "");
}

/* Describes an entry of `peers` or `children`, or a lock that /proc/locks lists. */
static const char *process_text(const struct ht_case *c, struct ht_sleeper sleeper,
                                const struct ht_value *process)
{
    const struct ht_snapshot *member = neighbour_of(c, sleeper, ht_int(process, "pid", 0));
    const char *state = ht_string(process, "state"), *runs = ht_string(process, "runs");
    int signal = (int)ht_int(process, "signal", 0);

    if (member)
        return member_text(c, sleeper, member);
    return ht_sprintf("process %d (%s%s%s%s)", (int)ht_int(process, "pid", 0), ht_string(process, "name"),
                      *runs ? ", running " : "", runs,
                      signal                           ? ht_sprintf(", killed by %s", ht_signal_text(signal))
                      : *state == 'Z'                  ? ", which has exited"
                      : *state == 'T' || *state == 't' ? ", stopped"
                      : *state == 'D'                  ? ", blocked in the kernel"
                                                       : "");
}

/* Returns NULL for none. `only` picks one by its pid, if it is above 0. */
static const char *processes_text(const struct ht_case *c, struct ht_sleeper sleeper, const char *key,
                                  int64_t only)
{
    const struct ht_value *processes = ht_get(sleeper.thread, key);
    struct ht_strings texts = {0};

    for (size_t i = 0; i < ht_length(processes); i++)
        if (only <= 0 || ht_int(ht_at(processes, i), "pid", 0) == only)
            HT_PUSH(texts, process_text(c, sleeper, ht_at(processes, i)));
    return texts.count ? ht_join(&texts, NAMED) : NULL;
}

static struct ht_activity with_detail(const char *doing, const char *advice, const char *detail)
{
    struct ht_activity activity = {doing, advice, {0}};

    if (detail)
        HT_PUSH(activity.details, detail);
    return activity;
}

static struct ht_activity on_lock(const struct ht_case *c, struct ht_sleeper sleeper)
{
    struct ht_holder holder = ht_holder_of(ht_index_locks(c->episode), sleeper);
    const char *doing = ht_sprintf("waiting in %s for a lock on %s", ht_string(sleeper.thread, "syscall"),
                                   ht_string(sleeper.thread, "file"));

    if (!holder.lock)
        return with_detail(
            doing, "find, with lslocks on the hosts that share that file, who holds the lock that it needs",
            "Its holder was not found: it may be on another host, or the lock may be passing around.");
    return with_detail(doing, "find why the holder keeps the lock that it needs",
                       ht_sprintf("That is held by %s.", holder.snapshot
                                                             ? member_text(c, sleeper, holder.snapshot)
                                                             : process_text(c, sleeper, holder.lock)));
}

static struct ht_activity on_thread(const struct ht_case *c, struct ht_sleeper sleeper)
{
    struct ht_sleeper other = ht_awaited_thread(c->episode, sleeper);
    bool joins = ht_get(sleeper.thread, "joins");

    if (!other.thread && joins)
        return with_detail("waiting for a thread to end", "find why the thread that it joins does not end",
                           NULL);
    if (!other.thread)
        return with_detail(
            "waiting for a mutex", "look for a path that leaves locked the mutex that it needs",
            ht_sprintf("Its owner, thread %d, is not among the rank's threads: it has ended, or is in "
                       "another process.",
                       ht_awaited_tid(sleeper.thread)));
    return with_detail(joins ? "waiting for a thread to end" : "waiting for a mutex",
                       joins ? "find what holds up the thread that it joins"
                             : "find why the holder keeps the mutex that it needs",
                       ht_sprintf("That is %s%s, which is %s.", joins ? "" : "held by ",
                                  ht_thread_text(other), whereabouts(c->job, other.thread)));
}

static struct ht_activity on_socket(const struct ht_case *c, struct ht_sleeper sleeper, const char *blocked)
{
    const struct ht_value *socket = ht_get(sleeper.thread, "socket");
    const char *address = ht_string(socket, "address"), *peers = processes_text(c, sleeper, "peers", 0);
    const char *kind = ht_is(socket, "protocol", "tcp")   ? "TCP"
                       : ht_is(socket, "protocol", "udp") ? "UDP"
                                                          : "Unix";

    if (ht_is(socket, "state", "listening") || ht_is(socket, "state", "unconnected"))
        return with_detail(ht_sprintf("%s a %s socket%s%s", blocked, kind, *address ? " at " : "", address),
                           "find why nobody calls on the socket that it waits on", NULL);

    struct ht_activity activity =
        with_detail(ht_sprintf("%s a %s connection%s%s", blocked, kind, *address ? " to " : "", address),
                    ht_sprintf("find why %s does not answer, and put a time limit on the wait",
                               *address ? address : "the other end"),
                    peers ? ht_sprintf("The other end belongs to %s.", peers) : NULL);
    if (ht_is(socket, "state", "unaccepted"))
        HT_PUSH(activity.details, "The server listens, but has not accepted the connection.");
    if (ht_is(socket, "state", "connecting"))
        HT_PUSH(activity.details,
                "The request to connect has had no answer, as behind a firewall or a full backlog.");
    return activity;
}

static bool holds_both_ends(struct ht_sleeper sleeper)
{
    const struct ht_value *peers = ht_get(sleeper.thread, "peers");
    return ht_length(peers) == 1 &&
           ht_int(ht_at(peers, 0), "pid", 0) == sleeper.snapshot->event->process->pid;
}

static struct ht_activity on_file(const struct ht_case *c, struct ht_sleeper sleeper)
{
    const char *file = ht_string(sleeper.thread, "file"), *syscall = ht_string(sleeper.thread, "syscall");
    const char *wchan = ht_string(sleeper.thread, "wchan"), *peers = processes_text(c, sleeper, "peers", 0);
    const char *detail = peers ? ht_sprintf("The other end is held by %s.", peers) : NULL;
    int64_t fd = ht_int(sleeper.thread, "fd", -1), count = ht_int(sleeper.thread, "descriptors", 1);
    const char *blocked = ht_sprintf("blocked%s%s on%s", *syscall ? " in " : "", syscall,
                                     count > 1 ? ht_sprintf(" %d descriptors, the first", (int)count) : "");
    bool is_pipe = ht_starts_with(file, "pipe:"), is_unnamed = is_pipe || ht_starts_with(file, "socket:");

    if (fd == 0 && (is_unnamed || ht_starts_with(file, "/dev/")))
        return with_detail(
            ht_sprintf("%s standard input%s", blocked, is_unnamed ? "" : ht_sprintf(" (%s)", file)),
            "give the job its input, which reaches rank 0 at most, or remove the read", detail);
    if ((fd == 1 || fd == 2) && (is_unnamed || ht_starts_with(file, "/dev/")))
        return with_detail(ht_sprintf("%s standard %s", blocked, fd == 1 ? "output" : "error"),
                           "find why nothing reads the output that it writes", detail);
    if (ht_get(sleeper.thread, "socket"))
        return on_socket(c, sleeper, blocked);
    if (is_pipe)
        return with_detail(ht_sprintf("%s a pipe", blocked),
                           holds_both_ends(sleeper)
                               ? "close the rank's own copy of the other end, before it waits"
                               : "find what holds up the other end of the pipe that it uses",
                           detail);
    if (strcmp(wchan, "wait_for_partner") == 0 || strcmp(wchan, "fifo_open") == 0)
        detail = "That is a FIFO, and nobody has opened its other end.";
    return with_detail(ht_sprintf("%s %s", blocked, file),
                       "check the file system or the other end of the file that it uses", detail);
}

static struct ht_activity own_activity(const struct ht_case *c, struct ht_sleeper sleeper)
{
    static const char *const sleeps[] = {"nanosleep", "clock_nanosleep", "pause", "rt_sigsuspend", NULL};
    const struct ht_value *thread = sleeper.thread, *call = ht_call_of(thread);
    const char *syscall = ht_string(thread, "syscall");

    if (ht_sleeps_on_libc_lock(c->job, thread))
        return with_detail("waiting for a lock of libc's own, such as malloc's",
                           "find which other thread is stuck with the lock that it needs", NULL);
    if (call)
        return with_detail(ht_sprintf("in %s", ht_string(call, "name")), "find why the call does not return",
                           NULL);
    if (ht_computes(thread))
        return with_detail("running", "look for a loop that does not end", NULL);
    if (ht_get(thread, "lock"))
        return on_lock(c, sleeper);
    if (ht_get(thread, "file"))
        return on_file(c, sleeper);
    if (strchr(ht_string(thread, "states"), 'D'))
        return with_detail(ht_sprintf("blocked in the kernel (%s)", ht_string(thread, "wchan")),
                           "see `dmesg -T` for what holds it up", NULL);
    if (ht_get(thread, "child")) {
        const char *children = processes_text(c, sleeper, "children", ht_int(thread, "child", 0));
        return with_detail("waiting for a child to exit", "find what holds up the child that it waits for",
                           children ? ht_sprintf("That is %s.", children) : NULL);
    }
    if (ht_awaited_tid(thread))
        return on_thread(c, sleeper);
    if (ht_starts_with(syscall, "futex"))
        return with_detail("waiting for a lock or another thread", "find which thread it waits for", NULL);
    if (!*syscall || is_in(syscall, sleeps))
        return with_detail("asleep", "find why it sleeps", NULL);
    return with_detail(ht_sprintf("blocked in %s", syscall), "find what it waits for", NULL);
}

struct ht_activity ht_activity_of(const struct ht_case *c, struct ht_sleeper sleeper)
{
    struct ht_activity activity = own_activity(c, sleeper);
    struct ht_sleeper last = ht_end_of_waits(c->episode, sleeper);

    if (last.thread != sleeper.thread) {
        struct ht_activity behind = own_activity(c, last);
        HT_PUSH(activity.details, ht_sprintf("%s is %s.", ht_capital(ht_thread_text(last)), behind.doing));
        for (size_t i = 0; i < behind.details.count; i++)
            HT_PUSH(activity.details, behind.details.items[i]);
    }
    return activity;
}
