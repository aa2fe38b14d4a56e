/* What the Why rules share: finding the ranks that show some evidence. */
#ifndef HT_WHY_H
#define HT_WHY_H

#include "tools/hangtrap/model/facts.h"
#include "tools/hangtrap/rules/rule.h"

/* One event or thread that a rule may find telling. */
struct ht_clue {
    const struct ht_proc *process;
    const struct ht_value *record;
    const struct ht_value *facts;       /* of the process, or NULL */
    const struct ht_event *event;       /* NULL for a thread */
    const struct ht_snapshot *snapshot; /* NULL for an event */
};

/* The best clue, which the finding describes, and the ranks of all. Zeroed is none. */
struct ht_clues {
    struct ht_clue best;
    struct ht_clue first; /* of the lowest rank */
    struct ht_ranks ranks;
    enum ht_confidence ceiling; /* how sure it is that the best clue is what went wrong with the job */
    double outlived;            /* seconds for which the job went on after a failed call, if long */
};

typedef bool ht_clue_test(const struct ht_job *job, const struct ht_clue *clue);

/* Each returns the clues that pass `test`, among: the episode's faults; */
struct ht_clues ht_fault_clues(const struct ht_case *c, ht_clue_test *test);

/* the threads that are past their timeout, unless they wait for a GPU that waits for other ranks; */
struct ht_clues ht_stall_clues(struct ht_case *c, ht_clue_test *test);

/* events such as `failure`, if the job went wrong afterwards or a retry succeeded; */
struct ht_clues ht_failure_clues(const struct ht_case *c, const char *type, ht_clue_test *test);

/* each rank's facts. */
struct ht_clues ht_fact_clues(const struct ht_case *c, ht_clue_test *test);

/* Adds a finding that blames the clues' ranks; its summary is those ranks, a colon and the format's text. */
struct ht_finding *ht_explain(struct ht_case *c, const struct ht_clues *clues, enum ht_confidence confidence,
                              const char *format, ...) HT_PRINTF(4);

/* Adds "Rank 0: ibv_reg_mr of 8 MiB at 0x... failed with ENOMEM, called from ...". */
void ht_evidence_failure(struct ht_finding *finding, const struct ht_job *job, const struct ht_clue *failure);

/* Adds "Rank 0 has been in cuInit for 62s, called from ...", for one of a thread's calls. */
void ht_evidence_stall(struct ht_finding *finding, const struct ht_job *job, const struct ht_clue *thread,
                       const struct ht_value *call);

/* Says whether a failure is CUDA's, or verbs's, with this code. */
bool ht_cuda_failed(const struct ht_clue *failure, int code);
bool ht_verbs_failed(const struct ht_clue *failure, const char *error);

/* Returns the name of a failure's call, and its arguments. */
const char *ht_failed_call(const struct ht_clue *failure);
const struct ht_value *ht_failed_arguments(const struct ht_clue *failure);

/* Returns a record's first ledger entry of a kind, or NULL. */
const struct ht_value *ht_ledger_entry(const struct ht_value *record, const char *kind);

/* "8 MiB at 0x7f00", of anything with a length and an address. */
const char *ht_range_text(const struct ht_value *range);

/* "8 MiB at 0x7f00, from cuMemAlloc_v2 in main at app.c:12" */
const char *ht_ledger_text(const struct ht_job *job, const struct ht_value *entry);

/* "GPU 1 (0000:3b:00.0)", or "a GPU" if a call's arguments do not tell. */
const char *ht_gpu_text(const struct ht_value *arguments);

/* Returns a thread's innermost open call of a class, or NULL. */
const struct ht_value *ht_open_call(const struct ht_value *thread, const char *class);

/* Returns text from a log as one word of a shell command. */
const char *ht_shell_word(const char *text);

#endif
