/* Makes up a job's log, and runs the rules on it. JSON is written here with ' for ". Rank r has pid 100 + r.
 */
#ifndef HT_TEST_MADE_JOB_H
#define HT_TEST_MADE_JOB_H

#include "test/unit/unit.h"
#include "tools/hangtrap/model/load.h"
#include "tools/hangtrap/rules/diagnose.h"

#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct {
    int file;
    double now;
    struct ht_diagnosis diagnosis;
} made;

static inline void add_line(const char *members)
{
    char *line = (char *)ht_sprintf("{'v':1,%s}\n", members);

    for (char *at = line; (at = strchr(at, '\''));)
        *at = '"';
    ck_assert_int_eq(write(made.file, line, strlen(line)), strlen(line));
}

static inline HT_PRINTF(3) void event(int rank, const char *type, const char *members, ...)
{
    va_list arguments;

    va_start(arguments, members);
    made.now += 0.01;
    add_line(ht_sprintf("'type':'%s','t':%f,'mono':%f,'pid':%d,'rank':%d,%s", type, 1e9 + made.now, made.now,
                        100 + rank, rank, ht_vsprintf(members, arguments)));
    va_end(arguments);
}

static inline void begin_job(int size)
{
    made.file = memfd_create("log", 0);
    made.now = 0;
    event(0, "node", "'host':'n','job':'made'");
    for (int rank = 0; rank < size; rank++)
        event(rank, "start", "'size':%d,'program':'app'", size);
    made.now = 100;
}

/* `thread` and `process` are further members, each with a comma before it. */
static inline void snapshot(int rank, const char *thread, const char *process)
{
    event(rank, "snapshot",
          "'round':'r','reason':'stall','interval':0.1,'quiet':60,'threads':[{'tid':%d,'main':true%s}]%s",
          100 + rank, thread, process);
}

static inline void stall_in(int rank, const char *class, const char *name, const char *arguments,
                            const char *thread, const char *process)
{
    const char *calls =
        ht_sprintf(",'calls':[{'name':'%s','class':'%s','seconds':60,'args':{%s}}]", name, class, arguments);

    event(rank, "stall", "'round':'r','tid':%d,'call':'%s','seconds':60%s", 100 + rank, name, calls);
    snapshot(rank, ht_sprintf("%s,'stalled':true%s", calls, thread), process);
}

/* Ends the job's log, and returns its findings in order: "certain deadlock 0-1; likely straggler 2". */
static inline const char *findings(void)
{
    struct ht_job_files files = {.directory = "made"};
    const char *text = "";

    HT_PUSH(files.hosts, (struct ht_host_files){"n", ht_sprintf("/proc/self/fd/%d", made.file), NULL});
    const struct ht_job *job = ht_load_job(&files, NULL);
    ck_assert_msg(job && !job->skipped.count, "the log is damaged");
    made.diagnosis = ht_diagnose(job);
    for (size_t i = 0; i < made.diagnosis.findings.count; i++) {
        const struct ht_finding *finding = made.diagnosis.findings.items[i];
        text = ht_sprintf("%s%s%s %s %s", text, i ? "; " : "", ht_confidence_name(finding->confidence),
                          finding->rule->id, ht_ranges(&finding->ranks, 0));
    }
    close(made.file);
    return text;
}

#define EXPECT(text) ck_assert_str_eq(findings(), text)

/* Says whether a note of the last job holds some words. */
static inline bool noted(const char *words)
{
    for (size_t i = 0; i < made.diagnosis.notes.count; i++)
        if (strstr(made.diagnosis.notes.items[i], words))
            return true;
    return false;
}

#endif
