/* What a rule sees, and how it answers. A rule is one function and one row of rules.def. It never orders or
 * escapes anything: diagnose.c orders the findings, and each output format keeps their text as text. */
#ifndef HT_RULE_H
#define HT_RULE_H

#include "tools/hangtrap/model/episode.h"
#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/trace.h"

/* Each use of HT_CERTAIN says beside it what proves the finding. */
enum ht_confidence { HT_POSSIBLE, HT_LIKELY, HT_CERTAIN };

enum ht_tier {
    HT_TIER_WHY,  /* comes before every Who finding */
    HT_TIER_WHO,  /* in the table's order, except that a fault outranks the waits that follow it */
    HT_TIER_NOTE, /* runs last, and only adds notes */
};

enum {
    HT_ALSO_RECOVERED = 1, /* runs for each recovered stall too, not only for the last episode */
    HT_FALLBACK = 2,       /* runs only if no Who rule before it found anything */
    HT_OF_A_WAIT = 4,      /* a Why rule that explains a wait, which an earlier fault or death outranks */
    HT_VOIDS_WAITS =
        8, /* a Why rule after whose finding peers' numbers mean nothing: of Who, only a fault counts */
};

struct ht_rule {
    const char *id;
    enum ht_tier tier;
    unsigned flags;
};

/* The first screen shows the summary, about ten lines of evidence and the advice, so put the best first. */
struct ht_finding {
    const struct ht_job *job;
    const struct ht_rule *rule;
    const struct ht_episode *episode;
    enum ht_confidence confidence;
    struct ht_ranks ranks;      /* the culprits */
    const char *summary;        /* "rank 317 on gpu040 never reached MPI_Allreduce #8812": no full stop */
    struct ht_strings evidence; /* sentences; a line that starts with a space is shown as it is */
    struct ht_strings advice;   /* "look for a loop at mesh.c:88.", to follow "Next: "; or such a line */
    struct ht_strings kernels;  /* of the GPU, demangled */
    const struct ht_value *located_by; /* see ht_locate */
    int located_rank;
    bool precedes; /* a rule sets this if whatever else went wrong may have followed from it */
    bool follows;  /* and this on an earlier rule's finding that came of its own */
    bool survived; /* a rule sets this if the job got over it, which puts it behind what ended the job */
};

struct ht_findings {
    struct ht_finding **items;
    size_t count, capacity;
};

/* One episode under diagnosis. */
struct ht_case {
    const struct ht_job *job;
    const struct ht_episode *episode;
    const struct ht_rule *rule;  /* the one that runs */
    struct ht_findings findings; /* of the rules before it */
    struct ht_strings notes;
    struct ht_graph *graph; /* see ht_graph_of */
};

/* Returns the wait-for graph, which is built once for a case. */
const struct ht_graph *ht_graph_of(struct ht_case *c);

/* Adds a finding with the running rule's id. A rule may add several. */
struct ht_finding *ht_find(struct ht_case *c, enum ht_confidence confidence, const char *summary, ...)
    HT_PRINTF(3);
void ht_blame(struct ht_finding *finding, int rank);
void ht_evidence(struct ht_finding *finding, const char *format, ...) HT_PRINTF(2);
void ht_advise(struct ht_finding *finding, const char *format, ...) HT_PRINTF(2);

/* Adds a stack's telling frames as aligned lines of evidence: where it is, and the user's innermost few. */
void ht_evidence_trace(struct ht_finding *finding, const struct ht_trace *trace);

/* Says which thread, fault or failure of a rank the finding is about, if not that rank's leading thread. */
void ht_locate(struct ht_finding *finding, int rank, const struct ht_value *record);

/* Returns the user's frame on the first culprit, or NULL. */
const struct ht_frame *ht_location(const struct ht_finding *finding);

/* Adds a sentence that is worth knowing, but is no finding and leaves the exit status alone. */
void ht_remark(struct ht_case *c, const char *format, ...) HT_PRINTF(2);

/* Returns an earlier rule's first finding with this id, or NULL. */
struct ht_finding *ht_found(const struct ht_case *c, const char *id);

#define HT_RULE(function, ...) void function(struct ht_case *c);
#include "tools/hangtrap/rules/rules.def"
#undef HT_RULE

#endif
