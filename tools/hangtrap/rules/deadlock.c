/* deadlock: a cycle of waits that no rank outside it can end. */
#include "tools/hangtrap/rules/evidence.h"
#include "tools/hangtrap/rules/mutexes.h"
#include "tools/hangtrap/waits/locks.h"
#include "tools/hangtrap/waits/search.h"

#define SHOWN_STEPS 6

/* What one strongly connected component amounts to. */
struct knot {
    int ranks, first_rank;
    bool loops;    /* a rank waits for itself by name */
    bool leads_on; /* to other stuck ranks, which may be all that it waits for */
    bool unproved; /* some send or receive in it may be complete, or on its way */
    bool excused;  /* and its rank also waits for one that is matched, which may be the slow one */
};

static bool is_stuck(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    const struct ht_vertex *waiter = &graph->vertices.items[from];
    const struct ht_vertex *target = &graph->vertices.items[edge->to];
    return ht_edge_blocks(edge) && waiter->stuck && target->stuck && waiter->kind != HT_RANK_FINALIZING &&
           target->kind != HT_RANK_FINALIZING;
}

static bool is_sure(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    return is_stuck(graph, from, edge) && edge->needed;
}

static void weigh_edges(struct knot *knot, const struct ht_graph *graph, const int *component, int v,
                        ht_edge_filter *filter)
{
    const struct ht_vertex *vertex = &graph->vertices.items[v];
    bool unproved = false;
    bool proved = false;
    bool matched = false;

    for (size_t i = 0; i < vertex->edges.count; i++) {
        const struct ht_edge *edge = &vertex->edges.items[i];
        matched |= !ht_edge_blocks(edge);
        if (!filter(graph, v, edge))
            continue;
        if (component[edge->to] != component[v]) {
            knot->leads_on = true;
        } else if (edge->operation) {
            knot->loops |= edge->to == v;
            proved |= ht_must_block(edge->operation);
            unproved |= ht_is_message(edge->operation) && !ht_must_block(edge->operation);
        }
    }
    knot->unproved |= unproved && !proved;
    knot->excused |= unproved && matched;
}

struct cycles {
    struct ht_ranks ranks;
    size_t count;
    bool unproved, excused; /* in any of the knots */
    const int *component;
    ht_edge_filter *filter;
};

static struct cycles find_cycles(const struct ht_graph *graph, ht_edge_filter *filter)
{
    const int *component = ht_components(graph, filter);
    struct knot *knots = HT_NEW(struct knot, graph->vertices.count + 1);
    struct cycles cycles = {.component = component, .filter = filter};

    for (int v = 0; v < (int)graph->vertices.count; v++) {
        struct knot *knot = &knots[component[v]];
        if (v < graph->job->size && knot->ranks++ == 0)
            knot->first_rank = v;
        weigh_edges(knot, graph, component, v, filter);
    }
    for (int rank = 0; rank < graph->job->size; rank++) {
        const struct knot *knot = &knots[component[rank]];
        if ((knot->ranks > 1 || knot->loops) && (filter == is_sure || !knot->leads_on)) {
            ht_ranks_add(&cycles.ranks, rank);
            cycles.count += knot->first_rank == rank;
            cycles.unproved |= knot->unproved;
            cycles.excused |= knot->excused;
        }
    }
    return cycles;
}

static bool awaits_threads(const struct ht_thread *thread, const struct ht_trace *trace)
{
    static const char *const joins[] = {"pthread_join",      "___pthread_join", "__pthread_clockjoin",
                                        "std::thread::join", "GOMP_parallel",   "__kmpc_fork_call"};

    for (size_t i = 0; i < HT_COUNT(joins); i++)
        if (ht_trace_has_function(trace, joins[i]))
            return ht_starts_with(ht_string(thread->record, "syscall"), "futex");
    return false;
}

/* Returns a thread of the program's own that is in no wait for MPI, and so may yet send; or NULL. */
static const struct ht_thread *free_thread(const struct ht_graph *graph, int rank)
{
    const struct ht_snapshot *snapshot = graph->episode->ranks[rank].snapshot;

    for (size_t i = 0; snapshot && i < snapshot->threads.count; i++) {
        const struct ht_thread *thread = &snapshot->threads.items[i];
        const struct ht_trace *trace = thread->call ? NULL : ht_trace_of(graph->job, thread->record);
        if (trace && thread->record != graph->vertices.items[rank].thread && ht_user_frame(trace) &&
            !awaits_threads(thread, trace))
            return thread;
    }
    return NULL;
}

/* Returns true if there is one in any of the ranks. */
static bool add_free_thread(const struct ht_graph *graph, struct ht_finding *finding)
{
    for (size_t i = 0; i < finding->ranks.count; i++) {
        const struct ht_thread *thread = free_thread(graph, finding->ranks.items[i]);
        struct ht_sleeper sleeper = {graph->episode->ranks[finding->ranks.items[i]].snapshot,
                                     thread ? thread->record : NULL};
        if (ht_get(sleeper.thread, "mutex") &&
            ht_length(ht_get(ht_awaited_thread(graph->episode, sleeper).thread, "calls"))) {
            ht_evidence(finding,
                        "Another thread of rank %d, in %s, waits for a mutex that is held through that call.",
                        finding->ranks.items[i], ht_where(graph->job, sleeper.thread));
            return true;
        }
        if (thread) {
            ht_evidence(finding,
                        "Rank %d has another thread, in %s, which could still end the wait if it calls MPI.",
                        finding->ranks.items[i], ht_where(graph->job, thread->record));
            return true;
        }
    }
    return false;
}

/* One rank's part in a cycle. */
struct step {
    int rank, next;
    const struct ht_operation *operation;
};

struct steps {
    struct step *items;
    size_t count, capacity;
};

/* Among alternatives, a receive that nobody is sending to tells most. Returns NULL if there is none. */
static const struct ht_edge *telling_edge(const struct ht_graph *graph, const struct cycles *cycles,
                                          int *rank)
{
    for (size_t r = 0; cycles->filter != is_sure && r < cycles->ranks.count; r++) {
        *rank = cycles->ranks.items[r];
        for (size_t i = 0; i < graph->vertices.items[*rank].edges.count; i++) {
            const struct ht_edge *edge = &graph->vertices.items[*rank].edges.items[i];
            if (edge->operation && edge->operation->kind == HT_OP_RECEIVE &&
                edge->operation->peer != HT_ANY && cycles->filter(graph, *rank, edge) &&
                cycles->component[edge->to] == cycles->component[*rank])
                return edge;
        }
    }
    *rank = cycles->ranks.items[0];
    return NULL;
}

static struct steps steps_of(const struct ht_graph *graph, const struct cycles *cycles)
{
    struct steps steps = {0};
    struct step step = {0};
    const struct ht_edge *first = telling_edge(graph, cycles, &step.rank);
    struct ht_path path = ht_shortest_cycle(graph, step.rank, first, cycles->filter);

    for (size_t i = 0; i < path.count; i++) {
        step.operation = step.operation ? step.operation : path.items[i]->operation;
        step.next = path.items[i]->to;
        if (step.next < graph->job->size) {
            if (step.operation)
                HT_PUSH(steps, step);
            step = (struct step){.rank = step.next};
        }
    }
    return steps;
}

static void add_steps(const struct ht_job *job, struct ht_finding *finding, const struct steps *steps)
{
    for (size_t i = 0; i < steps->count && i < SHOWN_STEPS; i++) {
        const struct step *step = &steps->items[i];
        bool collective = step->operation->kind == HT_OP_COLLECTIVE;
        const char *behind = step->operation->absent
                                 ? ht_sprintf("; rank %d has not reached it", step->next)
                                 : ht_sprintf(", which rank %d has not reached", step->next);
        ht_evidence(finding, "Rank %d %s%s.", step->rank, ht_waits_in(job, step->operation),
                    collective ? behind : "");
    }
    if (steps->count > SHOWN_STEPS)
        ht_evidence(finding, "So it goes on through %s, back to rank %d.",
                    ht_plural(steps->count - SHOWN_STEPS, "more rank"), steps->items[0].rank);
}

/* Looks at what each awaited rank last sent to its waiter. Returns true if such a message fits, and nothing
 * shows that it has been received. */
static bool add_last_sends(const struct ht_graph *graph, struct ht_finding *finding,
                           const struct steps *steps)
{
    bool told = false;
    bool may_be_in_flight = false;

    for (const struct step *step = steps->items; step && step < steps->items + steps->count; step++) {
        if (step->operation->kind != HT_OP_RECEIVE)
            continue;
        struct ht_operations sends = ht_sends_between(graph, step->operation->api, step->next, step->rank);
        if (sends.count == 0)
            continue;

        const char *misfit = ht_misfit(step->operation, sends.items);
        if (misfit && !told)
            ht_evidence(finding, "Rank %d's last send to rank %d has %s: %s.", step->next, step->rank, misfit,
                        ht_operation_text(graph->job, sends.items));
        told |= misfit != NULL;
        may_be_in_flight |= !misfit && step->operation->match != HT_UNMATCHED;
    }
    return may_be_in_flight;
}

static const char *advice_for(const struct steps *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        if (steps->items[i].operation->api == &ht_lock_translator)
            return ht_sprintf("have rank %d release its lock before it waits, and take locks in one order.",
                              steps->items[i].next);

    const struct ht_operation *first = steps->count ? steps->items[0].operation : NULL;
    const char *advice = first ? first->api->cycle_advice[first->kind] : NULL;

    for (size_t i = 1; advice && i < steps->count; i++)
        if (steps->items[i].operation->kind != first->kind || steps->items[i].operation->api != first->api)
            advice = NULL;
    return advice ? advice
                  : "check the tags and peers, and that all ranks make these calls in the same order.";
}

static bool is_unsettled(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    return graph->vertices.items[from].kind != HT_RANK_FINALIZING &&
           (ht_edge_blocks(edge) || edge->operation->match == HT_MAYBE_MATCHED);
}

/* A cycle that only the lack of counts keeps from being a finding is still worth knowing of. */
static void remark_on_doubt(struct ht_case *c, const struct ht_graph *graph)
{
    struct cycles cycles = find_cycles(graph, is_unsettled);

    for (size_t r = 0; r < cycles.ranks.count; r++) {
        const struct ht_vertex *vertex = &graph->vertices.items[cycles.ranks.items[r]];
        for (size_t i = 0; i < vertex->edges.count; i++) {
            const struct ht_operation *operation = vertex->edges.items[i].operation;
            if (!operation || !ht_is_message(operation) || operation->match != HT_MAYBE_MATCHED)
                continue;
            ht_remark(c,
                      "The waits of %s form a cycle, which is a deadlock unless a message is on its way. The "
                      "counts do not tell that for rank %d's %s.",
                      ht_ranks_text(&cycles.ranks), cycles.ranks.items[r],
                      ht_operation_text(c->job, operation));
            return;
        }
    }
}

void ht_rule_deadlock(struct ht_case *c)
{
    ht_find_mutex_cycles(c);
    if (!ht_waits_matter(c) || ht_found(c, "collective-mismatch"))
        return;

    const struct ht_graph *graph = ht_graph_of(c);
    struct cycles cycles = find_cycles(graph, is_sure);
    if (cycles.count == 0 && !ht_found(c, "early-finalize"))
        cycles = find_cycles(graph, is_stuck);
    if (cycles.count == 0) {
        remark_on_doubt(c, graph);
        return;
    }

    bool steady = true;
    for (size_t i = 0; i < cycles.ranks.count; i++)
        steady = steady && graph->vertices.items[cycles.ranks.items[i]].steady;

    struct steps steps = steps_of(graph, &cycles);
    bool sure = cycles.filter == is_sure;
    struct ht_finding *finding = ht_find(
        c, cycles.excused ? HT_POSSIBLE : HT_LIKELY, "%s %s%s", ht_ranks_on_hosts(c->job, &cycles.ranks),
        ht_agree(&cycles.ranks, "waits for itself", "wait for each other"),
        cycles.count > 1 ? ht_sprintf(", in %zu separate cycles", cycles.count) : "");
    finding->ranks = cycles.ranks;
    add_steps(c->job, finding, &steps);
    steady = !add_free_thread(graph, finding) && steady;
    if (add_last_sends(graph, finding, &steps))
        ht_evidence(finding,
                    "A fitting message was sent just before; delaying or losing it would look the same.");
    /* Proof: each rank needs the next, whose counts show that it has not started the other half; a second
     * look found the same calls; and no other thread of theirs could start it. */
    if (sure && !cycles.unproved && steady)
        finding->confidence = HT_CERTAIN;
    if (!sure)
        ht_evidence(finding, "Some of these waits have other candidates, but none of those can act either.");
    if (cycles.excused)
        ht_evidence(finding, "Some of the sends and receives fit each other, and may be what is slow%s.",
                    c->job->hosts.count > 1 ? ", or the network may be at fault" : "");
    ht_evidence_waiters(c, finding);
    ht_advise(finding, "%s", advice_for(&steps));
}
