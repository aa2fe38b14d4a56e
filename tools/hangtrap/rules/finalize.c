/* early-finalize: ranks that left MPI while others still needed them. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/waits/ranks.h"
#include "tools/hangtrap/waits/search.h"
#include "tools/hangtrap/waits/translators.h"

#define SHOWN_SENDS 3

/* A waiting rank, and an early one that its wait leads to. */
struct example {
    int waiter, early;
    const struct ht_operation *operation;
};

struct search {
    const struct ht_graph *graph;
    bool needed_only;
    bool *visited;
    struct ht_ranks early;
    struct example example;
};

/* Follows one wait through collectives and wildcards, as far as the next ranks. */
static void follow(struct search *search, int waiter, const struct ht_edge *first)
{
    HT_LIST(const struct ht_edge *) pending = {0};

    HT_PUSH(pending, first);
    while (pending.count) {
        const struct ht_edge *edge = pending.items[--pending.count];
        const struct ht_vertex *to = &search->graph->vertices.items[edge->to];

        if (search->visited[edge->to] || !to->stuck || !ht_edge_blocks(edge) ||
            (search->needed_only && !edge->needed))
            continue;
        search->visited[edge->to] = true;
        if (to->kind == HT_RANK_FINALIZING) {
            if (search->early.count == 0 ||
                (search->example.waiter == waiter && edge->to < search->example.early &&
                 search->example.operation == first->operation))
                search->example = (struct example){waiter, edge->to, first->operation};
            HT_PUSH(search->early, edge->to);
        } else if (edge->to >= search->graph->job->size) {
            for (size_t i = 0; i < to->edges.count; i++)
                HT_PUSH(pending, &to->edges.items[i]);
        }
    }
}

static struct search find_early(const struct ht_graph *graph, bool needed_only)
{
    struct search search = {graph, needed_only, HT_NEW(bool, graph->vertices.count + 1), {0}, {0}};

    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct ht_vertex *vertex = &graph->vertices.items[rank];
        for (size_t i = 0; vertex->kind == HT_RANK_WAITING && vertex->stuck && i < vertex->edges.count; i++)
            follow(&search, rank, &vertex->edges.items[i]);
    }
    ht_ranks_settle(&search.early);
    return search;
}

static bool is_needed(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    return edge->needed && ht_edge_blocks(edge) && graph->vertices.items[from].kind != HT_RANK_FINALIZING;
}

static bool has_sure_cycle(const struct ht_graph *graph)
{
    const int *component = ht_components(graph, is_needed);

    for (int v = 0; v < (int)graph->vertices.count; v++)
        if (component[v] != v)
            return true;
    return false;
}

/* A send with the wrong tag or to the wrong rank looks the same as none. */
static void add_last_sends(const struct ht_graph *graph, struct ht_finding *finding, struct example example)
{
    struct ht_operations sends =
        ht_sends_between(graph, example.operation->api, example.early, example.waiter);

    if (sends.count == 0) {
        ht_evidence(finding, "None of rank %d's last few calls is a send to rank %d.", example.early,
                    example.waiter);
        return;
    }
    ht_evidence(finding, "Rank %d's last sends to rank %d, newest first:", example.early, example.waiter);
    for (size_t i = 0; i < sends.count && i < SHOWN_SENDS; i++) {
        const struct ht_frame *at = ht_frame_of(graph->job, sends.items[i].call, "at");
        const char *misfit = ht_misfit(example.operation, &sends.items[i]);
        ht_evidence(finding, "    %s%s%s%s%s", ht_operation_text(graph->job, &sends.items[i]),
                    at && at->user ? " at " : "", at && at->user ? ht_frame_line(at) : "", misfit ? ": " : "",
                    misfit ? misfit : "");
    }
}

/* Returns where a process was when it exited, or NULL. */
static const struct ht_value *exit_place(const struct ht_proc *process)
{
    const struct ht_event *event = ht_last_event(process, "mpi_exit");
    return event ? event->record : NULL;
}

/* Says whether a signal handler or callback of the program's was running inside the watched call. */
static bool runs_own_code(const struct ht_trace *trace)
{
    return trace->calls_back || ht_trace_has_function(trace, "__restore_rt") ||
           ht_trace_has_function(trace, "__kernel_rt_sigreturn");
}

/* Returns the call in which the MPI itself made a process exit, or NULL. */
static const struct ht_value *fatal_call(const struct ht_job *job, const struct ht_proc *process)
{
    const struct ht_value *call = ht_call_of(exit_place(process));
    bool inside = ht_translator_of(call) && !ht_flag(exit_place(process), "polling");
    return inside && !runs_own_code(ht_trace_of(job, exit_place(process))) ? call : NULL;
}

static const char *how_they_exited(const struct ht_job *job, const struct ht_ranks *ranks)
{
    const struct ht_proc *process = job->ranks[ranks->items[0]];
    const struct ht_value *call = ranks->count == 1 ? fatal_call(job, process) : NULL;

    return call ? ht_sprintf("exited inside %s at %s", ht_string(call, "name"),
                             ht_line_of(job, exit_place(process)))
                : "exited without MPI_Finalize";
}

static void add_last_call(struct ht_case *c, struct ht_finding *finding, const struct ht_proc *process)
{
    const struct ht_value *last = ht_at(ht_get(exit_place(process), "recent"), 0);
    const struct ht_frame *at = ht_frame_of(c->job, last ? last : process->state, "at");
    const char *name = last ? ht_string(last, "name") : ht_string(process->state, "call");

    if (at && *name)
        ht_evidence(finding, "Its last call%s is %s%s%s.", last ? "" : " that was seen", name,
                    at->user ? ", from " : "", at->user ? ht_frame_text(at) : "");
}

static void add_exit(struct ht_case *c, struct ht_finding *finding, const struct ht_proc *process)
{
    const struct ht_trace *trace = ht_trace_of(c->job, exit_place(process));
    const struct ht_value *call = fatal_call(c->job, process);
    bool located = ht_user_frame(trace) != NULL; /* not so after a return from main */

    ht_evidence(finding, "Rank %d ended with status %d%s", process->rank,
                (int)ht_int(process->exit->record, "code", 0), located ? ", in:" : ".");
    if (located)
        ht_evidence_trace(finding, trace);
    if (call) {
        ht_evidence(finding, "An MPI ends a rank that way when it finds an error in a call.");
        ht_advise(finding, "read the MPI's message in rank %d's output, and check the arguments of %s%s.",
                  process->rank, ht_string(call, "name"), ht_at_user_frame(c->job, exit_place(process)));
        return;
    }
    if (!located)
        add_last_call(c, finding, process);
    ht_advise(finding,
              "look in rank %d's output for why it left; MPI_Abort ends a job with an error cleanly.",
              process->rank);
}

static enum ht_confidence confidence_in(const struct search *search)
{
    const struct ht_graph *graph = search->graph;
    struct example example = search->example;
    const struct ht_operation *operation = example.operation;
    const struct ht_value *finalizer = graph->vertices.items[example.early].thread;

    /* The calls that a callback makes inside MPI_Finalize go uncounted. */
    if (ht_call_of(finalizer) && runs_own_code(ht_trace_of(graph->job, finalizer)))
        return HT_POSSIBLE;
    if (operation && operation->kind == HT_OP_RECEIVE && operation->match != HT_UNMATCHED &&
        ht_last_event(graph->episode->ranks[example.early].process, "mpi_finalize")) {
        struct ht_operations sends = ht_sends_between(graph, operation->api, example.early, example.waiter);
        if (sends.count && !ht_misfit(operation, sends.items))
            return HT_POSSIBLE; /* that message may be on its way */
    }
    /* Proof: the waiter needs this rank, which will start nothing more, and whose counts show that it has not
     * started the collective or the other half of the message; a second look found the same call. */
    bool proved = search->needed_only && graph->vertices.items[example.waiter].steady &&
                  (!operation || !ht_is_message(operation) || ht_must_block(operation));
    return proved ? HT_CERTAIN : HT_LIKELY;
}

static void report_waited_for(struct ht_case *c, const struct search *search)
{
    const struct ht_graph *graph = search->graph;
    struct example example = search->example;
    const struct ht_vertex *waiter = &graph->vertices.items[example.waiter];
    const struct ht_value *thread = example.operation ? example.operation->thread : waiter->thread;
    const struct ht_value *finalizer = graph->vertices.items[example.early].thread;
    const struct ht_proc *process = c->job->ranks[example.early];
    bool exited = !ht_last_event(process, "mpi_finalize"), uses_mpi = ht_last_event(process, "mpi_init");

    struct ht_finding *finding =
        ht_find(c, confidence_in(search), "%s %s while rank %d still waits for %s",
                ht_ranks_on_hosts(c->job, &search->early),
                !uses_mpi ? "exited"
                : exited  ? how_they_exited(c->job, &search->early)
                          : "called MPI_Finalize",
                example.waiter, ht_agree(&search->early, "it", search->needed_only ? "them" : "one of them"));
    finding->ranks = search->early;
    if (example.operation)
        ht_evidence(finding, "Rank %d %s.", example.waiter, ht_waits_in(c->job, example.operation));
    else
        ht_evidence(finding, "Rank %d is in %s at %s.", example.waiter, ht_string(ht_call_of(thread), "name"),
                    ht_line_of(c->job, thread));
    if (ht_stage_of(ht_call_of(finalizer)) == HT_FINALIZES)
        ht_evidence(finding, "Rank %d is in %s at %s.", example.early,
                    ht_string(ht_call_of(finalizer), "name"), ht_line_of(c->job, finalizer));
    if (example.operation && example.operation->kind == HT_OP_RECEIVE && !example.operation->absent)
        add_last_sends(graph, finding, example);
    if (exited && uses_mpi) {
        add_exit(c, finding, process);
    } else if (example.operation && ht_is_message(example.operation)) {
        ht_advise(
            finding,
            "find why %s made no matching %s: a skipped branch, a shorter loop, or a wrong tag or peer.",
            search->needed_only || search->early.count == 1 ? ht_sprintf("rank %d", example.early)
                                                            : "one of them",
            example.operation->kind == HT_OP_SEND ? "receive" : "send");
    } else {
        ht_advise(finding, "find why rank %d skipped that collective: every member must call it.",
                  example.early);
    }
}

/* Launchers end a job as soon as a rank exits without MPI_Finalize, so no wait has time to grow. */
static void find_exits(struct ht_case *c)
{
    const struct ht_event *cause = c->episode->kind == HT_EPISODE_SIGNAL ? c->episode->cause : NULL;
    struct ht_ranks left = {0};
    size_t cut_short = 0;
    bool by_mpi = false;

    if (c->episode->kind != HT_EPISODE_NONE && !cause)
        return;
    for (int rank = 0; rank < c->job->size; rank++) {
        const struct ht_proc *process = c->job->ranks[rank];
        if (ht_exited_in_mpi(process) && (!cause || ht_seconds_between(process->exit, cause) >= 0))
            ht_ranks_add(&left, rank);
        else if (process && (process->signal || ht_has_vanished(c->job, process)))
            cut_short++;
    }
    for (size_t i = 0; i < left.count; i++)
        by_mpi |=
            fatal_call(c->job, c->job->ranks[left.items[i]]) && !ht_exited_well(c->job->ranks[left.items[i]]);
    if (left.count == 0 || (cut_short == 0 && !by_mpi))
        return;

    const struct ht_proc *first = c->job->ranks[left.items[0]];
    struct ht_finding *finding =
        ht_find(c, HT_LIKELY, "%s %s", ht_ranks_on_hosts(c->job, &left), how_they_exited(c->job, &left));
    finding->ranks = left;
    add_exit(c, finding, first);
    if (cut_short)
        ht_evidence(finding, "%s then %s killed, as launchers do in that case.",
                    ht_plural(cut_short, "other rank"), cut_short == 1 ? "was" : "were");
}

void ht_rule_early_finalize(struct ht_case *c)
{
    if (!ht_waits_matter(c)) {
        find_exits(c);
        return;
    }

    /* One of several candidates having finished is no fault, if the waiter is held up in any case. */
    const struct ht_graph *graph = ht_graph_of(c);
    struct search search = find_early(graph, true);
    if (search.early.count == 0 && !has_sure_cycle(graph))
        search = find_early(graph, false);
    if (search.early.count)
        report_waited_for(c, &search);
    else
        find_exits(c);
}
