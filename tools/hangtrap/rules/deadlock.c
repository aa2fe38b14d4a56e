/* deadlock: a cycle of waits that no rank outside it can end. */
#include "tools/hangtrap/waits/evidence.h"
#include "tools/hangtrap/waits/search.h"

#define SHOWN_STEPS 6
#define MOST_JUDGED 50000 /* operations; each has a peer's recent calls parsed */

/* What one strongly connected component amounts to. */
struct knot {
    int ranks, first_rank;
    bool loops;     /* a rank waits for itself by name */
    bool unmatched; /* if all its sends and receives fit each other, the transport is at fault */
    bool matched;
    bool leads_on; /* to other stuck ranks, which may be all that it waits for */
};

static bool is_matched(const struct ht_edge *edge)
{
    return edge->operation && edge->operation->matched;
}

static bool is_stuck(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    const struct ht_vertex *waiter = &graph->vertices.items[from];
    const struct ht_vertex *target = &graph->vertices.items[edge->to];
    return waiter->stuck && target->stuck && waiter->kind != HT_RANK_FINALIZING &&
           target->kind != HT_RANK_FINALIZING;
}

static bool is_sure(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    return is_stuck(graph, from, edge) && edge->needed && !is_matched(edge);
}

static bool is_pending(const struct ht_graph *graph, int from, const struct ht_edge *edge)
{
    return is_stuck(graph, from, edge) && !(edge->operation && edge->operation->set_aside);
}

static void weigh_edges(struct knot *knot, const struct ht_graph *graph, const int *component, int v,
                        ht_edge_filter *filter)
{
    const struct ht_vertex *vertex = &graph->vertices.items[v];

    for (const struct ht_edge *edge = vertex->edges.items;
         edge && edge < vertex->edges.items + vertex->edges.count; edge++) {
        if (!filter(graph, v, edge))
            continue;
        if (component[edge->to] != component[v]) {
            knot->leads_on = true;
        } else if (edge->operation) {
            knot->loops |= edge->to == v;
            knot->matched |= is_matched(edge);
            knot->unmatched |= !is_matched(edge);
        }
    }
}

struct cycles {
    struct ht_ranks ranks;
    size_t count;
    bool matched;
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
        if ((knot->ranks > 1 || knot->loops) && knot->unmatched && (filter == is_sure || !knot->leads_on)) {
            ht_ranks_add(&cycles.ranks, rank);
            cycles.count += knot->first_rank == rank;
            cycles.matched |= knot->matched;
        }
    }
    return cycles;
}

/* Says whether a receive has evidently not been sent to: its peer's recent calls reach back over a
 * collective, and none fits. Persistent sends do not show there. */
static bool is_unanswered(const struct ht_graph *graph, int rank, const struct ht_operation *receive)
{
    if (receive->direction != HT_RECEIVES || receive->peer < 0 || receive->matched)
        return false;

    const struct ht_value *recent = ht_get(graph->vertices.items[receive->peer].thread, "recent");
    bool reaches_back = false;
    for (size_t i = 0; i < ht_length(recent); i++) {
        const char *name = ht_string(ht_at(recent, i), "name");
        if (ht_starts_with(name, "MPI_Start"))
            return false;
        reaches_back |=
            ht_get(ht_get(ht_at(recent, i), "args"), "number") || ht_starts_with(name, "MPI_Init");
    }

    struct ht_operations sends = ht_sends_between(graph, receive->peer, rank);
    for (size_t i = 0; i < sends.count; i++)
        if (ht_would_match(receive, receive->peer, &sends.items[i]))
            return false;
    return reaches_back;
}

/* A knot of alternatives takes in the peers of requests that are long complete. So where a rank has receives
 * that are evidently open, its other requests are set aside; if a cycle is left, that is the one to name. */
static struct cycles narrow(const struct ht_graph *graph, struct cycles knots)
{
    size_t judged = 0;

    if (knots.count == 0)
        return knots;
    for (size_t r = 0; r < knots.ranks.count && judged < MOST_JUDGED; r++) {
        const struct ht_operations *own = &graph->vertices.items[knots.ranks.items[r]].operations;
        bool any = false;
        for (size_t i = 0; own->count > 1 && i < own->count; i++, judged++) {
            own->items[i].set_aside = !is_unanswered(graph, knots.ranks.items[r], &own->items[i]);
            any |= !own->items[i].set_aside;
        }
        for (size_t i = 0; !any && i < own->count; i++)
            own->items[i].set_aside = false;
    }

    struct cycles narrowed = find_cycles(graph, is_pending);
    for (size_t r = 0; r < narrowed.ranks.count; r++)
        if (!ht_ranks_has(&knots.ranks, narrowed.ranks.items[r]))
            return knots;
    return narrowed.count ? narrowed : knots;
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
        if (trace && ht_user_frame(trace) && !awaits_threads(thread, trace))
            return thread;
    }
    return NULL;
}

/* Returns true if there is one in any of the ranks. */
static bool add_free_thread(const struct ht_graph *graph, struct ht_finding *finding)
{
    for (size_t i = 0; i < finding->ranks.count; i++) {
        const struct ht_thread *thread = free_thread(graph, finding->ranks.items[i]);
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
            if (edge->operation && edge->operation->direction == HT_RECEIVES &&
                edge->operation->peer != HT_ANY && !is_matched(edge) && cycles->filter(graph, *rank, edge) &&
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

static size_t count_steps(const struct steps *steps, enum ht_direction direction)
{
    size_t count = 0;
    for (size_t i = 0; i < steps->count; i++)
        count += steps->items[i].operation->direction == direction;
    return count;
}

static void add_steps(const struct ht_job *job, struct ht_finding *finding, const struct steps *steps)
{
    for (size_t i = 0; i < steps->count && i < SHOWN_STEPS; i++) {
        const struct step *step = &steps->items[i];
        bool meets = step->operation->direction == HT_MEETS;
        ht_evidence(finding, "Rank %d is in %s at %s%s.", step->rank, ht_operation_text(job, step->operation),
                    ht_line_of(job, step->operation->thread),
                    meets ? ht_sprintf(", which rank %d has not reached", step->next) : "");
    }
    if (steps->count > SHOWN_STEPS)
        ht_evidence(finding, "So it goes on through %s, back to rank %d.",
                    ht_plural(steps->count - SHOWN_STEPS, "more rank"), steps->items[0].rank);
}

/* Looks at what each awaited rank last sent to its waiter. Returns true if such a message fits and had to
 * cross the network, since a lost message would look just like this. */
static bool add_last_sends(const struct ht_graph *graph, struct ht_finding *finding,
                           const struct steps *steps)
{
    bool told = false;
    bool may_be_lost = false;

    for (const struct step *step = steps->items; step && step < steps->items + steps->count; step++) {
        if (step->operation->direction != HT_RECEIVES)
            continue;
        struct ht_operations sends = ht_sends_between(graph, step->next, step->rank);
        if (sends.count == 0)
            continue;

        const char *misfit = ht_misfit(step->operation, sends.items);
        if (misfit && !told)
            ht_evidence(finding, "Rank %d's last send to rank %d has %s: %s.", step->next, step->rank, misfit,
                        ht_operation_text(graph->job, sends.items));
        told |= misfit != NULL;
        may_be_lost |= !misfit && graph->job->ranks[step->rank]->host != graph->job->ranks[step->next]->host;
    }
    return may_be_lost;
}

static const char *advice_for(const struct steps *steps)
{
    if (count_steps(steps, HT_SENDS) == steps->count)
        return "use MPI_Sendrecv, or post MPI_Irecv before sending: a send may block until its receive is "
               "posted.";
    if (count_steps(steps, HT_RECEIVES) == steps->count)
        return "check the tags and peers; if they are right, let one rank send first, or use MPI_Sendrecv.";
    if (count_steps(steps, HT_MEETS) == steps->count)
        return "call the collectives of these communicators in the same order on every rank.";
    return "check the tags and peers, and that all ranks make these calls in the same order.";
}

void ht_rule_deadlock(struct ht_case *c)
{
    if (!ht_waits_matter(c) || ht_found(c, "collective-mismatch"))
        return;

    const struct ht_graph *graph = ht_graph_of(c);
    struct cycles cycles = find_cycles(graph, is_sure);
    if (cycles.count == 0 && !ht_found(c, "early-finalize"))
        cycles = narrow(graph, find_cycles(graph, is_stuck));
    if (cycles.count == 0)
        return;

    bool steady = true;
    for (size_t i = 0; i < cycles.ranks.count; i++)
        steady = steady && graph->vertices.items[cycles.ranks.items[i]].steady;

    struct steps steps = steps_of(graph, &cycles);
    bool sure = cycles.filter == is_sure;
    struct ht_finding *finding = ht_find(
        c, cycles.matched ? HT_POSSIBLE : HT_LIKELY, "%s %s%s", ht_ranks_on_hosts(c->job, &cycles.ranks),
        ht_agree(&cycles.ranks, "waits for itself", "wait for each other"),
        cycles.count > 1 ? ht_sprintf(", in %zu separate cycles", cycles.count) : "");
    finding->ranks = cycles.ranks;
    add_steps(c->job, finding, &steps);
    steady = !add_free_thread(graph, finding) && steady;
    if (add_last_sends(graph, finding, &steps))
        ht_evidence(finding,
                    "A fitting message was sent between hosts just before; losing it would look the same.");
    else if (sure && steady)
        finding->confidence = HT_CERTAIN;
    if (!sure)
        ht_evidence(finding, "Some of these waits have other candidates, but none of those can act either.");
    if (cycles.matched)
        ht_evidence(finding, "Some of the sends and receives fit each other: they may be complete%s.",
                    c->job->hosts.count > 1 ? ", or the network may be at fault" : "");
    ht_evidence_waiters(c, finding);
    ht_advise(finding, "%s", advice_for(&steps));
}
