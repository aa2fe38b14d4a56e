/* A job's report: what every format shows. */
#ifndef HT_REPORT_H
#define HT_REPORT_H

#include "tools/hangtrap/rules/diagnose.h"
#include "tools/hangtrap/symbols/tree.h"

struct ht_report {
    const struct ht_job *job;
    struct ht_diagnosis diagnosis;
    const struct ht_episode *episode; /* the one whose stacks are shown */
    const char *headline;             /* "job 48113.0: 512 ranks on 64 nodes, stalled for 10m02s" */
    const char *unexplained;          /* with no finding: what is known to be amiss, or NULL */
    struct ht_ranks culprits;         /* of the first finding */
    struct ht_tree ranks, threads;
    struct ht_tree at_signal; /* empty, unless a signal ended the job and `episode` is an earlier stall */
    bool all;                 /* leave nothing out for brevity */

    /* A job with several worlds has all their findings and notes above, and their stacks here. */
    HT_LIST(const struct ht_report *) worlds; /* the most telling first */
};

#define HT_AT_SIGNAL_TITLE "Where the ranks were when the signal came"

/* With a `round`, the stacks shown are that round's rather than the first finding's. */
struct ht_report ht_make_report(const struct ht_job *job, const char *round, bool all);

/* Returns the report on one of the job's worlds, which is `report` itself if there is only one; or NULL past
 * the last. Stacks, trees and waits are to be taken from these. */
const struct ht_report *ht_report_world(const struct ht_report *report, size_t index);

/* Returns a heading with the world's name after it, if the job has several. NULL gives NULL. */
const char *ht_in_world(const struct ht_report *world, const char *heading);

/* Returns the diagnosis's notes, and what was wrong with logs and binaries. Call it after naming frames. */
struct ht_strings ht_report_notes(const struct ht_report *report);

/* "job 48113.0: 512 ranks on 64 nodes" */
const char *ht_job_text(const struct ht_job *job);

/* What stands in place of findings: "No findings.", or "Cause not established: ...". */
const char *ht_no_cause_text(const struct ht_report *report);

/* "Cause (likely)", "Also (certain)", "Recovered (likely)" */
const char *ht_finding_title(const struct ht_report *report, size_t index);

/* "Where the ranks are", or when that was. NULL if there is nothing worth showing. */
const char *ht_tree_title(const struct ht_report *report);

#endif
