/* The stacks of an episode, merged. Library code is cut down to the calls that hangtrap watches, so that
 * ranks that spin in one call share a branch wherever each was sampled. */
#ifndef HT_TREE_H
#define HT_TREE_H

#include "tools/hangtrap/model/episode.h"
#include "tools/hangtrap/model/phrase.h"
#include "tools/hangtrap/symbols/trace.h"

struct ht_branches {
    struct ht_branch **items;
    size_t count, capacity;
};

/* A run of calls with no fork in it. */
struct ht_branch {
    const char *site;       /* the parent's line that it was called from, or "" */
    const char *label;      /* "MPI_Allreduce > ... > ucp_worker_progress" */
    struct ht_ranks ranks;  /* all that pass through it */
    struct ht_ranks ending; /* those that are here and no deeper */
    bool blamed;            /* a culprit is here or deeper */
    bool stackless;         /* it tells what is known of ranks that gave no stack */
    size_t order;           /* the place among the tree's of the most telling one here or deeper */
    struct ht_branch *parent;
    struct ht_branches children; /* the most ranks first */
};

struct ht_tree {
    struct ht_branch *root;     /* has no label */
    struct ht_branches places;  /* branches where ranks end, the most telling first */
    struct ht_branch **of_rank; /* where each rank ends; only in a tree of leading threads */
};

/* Each rank's leading thread. `culprits` may be NULL. */
struct ht_tree ht_rank_tree(const struct ht_job *job, const struct ht_episode *episode,
                            const struct ht_ranks *culprits);

/* The other threads: all, or only those in the user's code or a watched call. */
struct ht_tree ht_thread_tree(const struct ht_job *job, const struct ht_episode *episode, bool all);

/* Sums up the children that hold none of the tree's first `limit` places. Its label is NULL if none is left.
 */
struct ht_branch ht_hidden_children(const struct ht_branch *branch, size_t limit);

/* "solver.c:204  MPI_Allreduce", with its parent in front if it starts in mid-call. */
const char *ht_branch_text(const struct ht_branch *branch);

#endif
