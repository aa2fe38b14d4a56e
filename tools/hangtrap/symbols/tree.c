#include "tools/hangtrap/symbols/tree.h"

#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/symbols/last_seen.h"
#include "tools/hangtrap/symbols/trace.h"

#include <string.h>

#define NAME_WIDTH 60
#define LABEL_WIDTH 72
#define MAX_FRAMES 300 /* of a path; the tree is walked by recursion */
#define CULPRIT_LEAVES 6

/* One call of the tree before runs are folded. */
struct step {
    const char *site, *name;
    const char *line; /* where in the function the ranks that end here are; "" if they differ */
    bool user, stackless;
    bool deeper; /* some stacks that end here go on in frames that are left out */
    size_t depth;
    struct ht_ranks ending;
    HT_LIST(struct step *) children;
};

struct builder {
    const struct ht_job *job;
    struct step root;
    struct ht_map children, paths;
};

static struct step *child_of(struct builder *builder, struct step *parent, const char *site, const char *name)
{
    const char *key[] = {ht_intern_string(site), ht_intern_string(name)};
    struct step **child = (struct step **)ht_map_at(&builder->children, (uintptr_t)parent,
                                                    (uintptr_t)ht_intern(key, sizeof key));
    if (!*child) {
        *child = HT_NEW(struct step, 1);
        **child = (struct step){.site = key[0], .name = key[1], .depth = parent->depth + 1};
        HT_PUSH(parent->children, *child);
    }
    return *child;
}

/* An offset in a label would split ranks by where they were sampled, so it goes into the next step's site. */
static const char *name_of(const struct ht_frame *frame)
{
    const char *name = frame->function || !frame->module ? ht_frame_name(frame)
                                                         : ht_sprintf("[%s]", ht_base_name(frame->module));
    name = ht_shorten(ht_printable(name, false), NAME_WIDTH);
    return frame->inferred ? ht_sprintf("~%s", name) : name;
}

static const char *site_in(const struct ht_frame *caller)
{
    return caller && caller->user && (caller->file || !caller->function) ? ht_frame_line(caller) : "";
}

/* Frames between two of the user's, such as those of a library that calls back, show as an ellipsis. */
static struct step *add_user_frame(struct builder *builder, struct step *step, const struct ht_frame *caller,
                                   const struct ht_frame *frame)
{
    bool gap = caller && caller != frame + 1;

    if (caller && !gap && !caller->function && !frame->function && caller->module == frame->module)
        return step;
    step = child_of(builder, step, site_in(caller),
                    gap ? ht_sprintf(HT_ELLIPSIS " > %s", name_of(frame)) : name_of(frame));
    step->user = true;
    return step;
}

/* Returns how the user's code got to a watched call, if not directly: "H5Fclose > ... > ". */
static const char *way_to_call(const struct ht_trace *trace, const struct ht_frame *caller)
{
    size_t outer = caller ? (size_t)(caller - trace->items) : 0, call = outer;

    while (call > 0 && !trace->items[call - 1].watched)
        call--;
    if (call == 0 || call == outer)
        return "";
    if (!caller[-1].function)
        return HT_ELLIPSIS " > ";
    return ht_sprintf("%s > %s", name_of(caller - 1), outer - call > 1 ? HT_ELLIPSIS " > " : "");
}

static struct step *add_calls(struct builder *builder, struct step *step, const char *site, const char *way,
                              const struct ht_thread *thread)
{
    const char *outer = ht_string(thread->call, "name");
    const char *inner = ht_string(ht_last(ht_get(thread->record, "calls")), "name");
    if (inner == outer && ht_get(thread->record, "inner_poll"))
        inner = ht_string(thread->record, "inner_poll");
    step =
        child_of(builder, step, site, ht_sprintf("%s%s%s", way, outer, thread->polling ? " (polling)" : ""));
    if (inner != outer)
        step = child_of(builder, step, "", ht_sprintf(HT_ELLIPSIS " > %s", inner));
    return thread->queued ? child_of(builder, step, "", "(queued)") : step;
}

/* With none of the user's code to go by, name the thread by the libraries that it is in. */
static struct step *add_library_thread(struct builder *builder, const struct ht_trace *trace)
{
    const struct ht_frame *outer = NULL;
    for (size_t i = 0; i < trace->count; i++) {
        const struct ht_frame *frame = &trace->items[i];
        if (frame->module && !ht_starts_with(ht_base_name(frame->module), "libc.") && !frame->inferred &&
            !(frame->function && strcmp(frame->function, "_start") == 0))
            outer = frame;
    }
    if (!trace->count)
        return child_of(builder, &builder->root, "", "(no stack)");
    if (!outer || outer == trace->items)
        return child_of(builder, &builder->root, "", name_of(trace->items));
    return child_of(builder, child_of(builder, &builder->root, "", name_of(outer)), "",
                    ht_sprintf(HT_ELLIPSIS " > %s", name_of(trace->items)));
}

static bool is_same_function(const struct ht_frame *a, const struct ht_frame *b)
{
    return a && b && a->function && a->function == b->function && a->module == b->module;
}

static struct step *add_path(struct builder *builder, const struct ht_thread *thread,
                             const struct ht_trace *trace)
{
    const struct ht_frame *place = ht_place_of(builder->job, thread->record);
    const struct ht_frame *caller = NULL;
    size_t count = trace->count < MAX_FRAMES ? trace->count : MAX_FRAMES;
    struct step *step = &builder->root;

    if ((trace->cut || count < trace->count) && ht_user_frame(trace))
        step = child_of(builder, step, "", HT_ELLIPSIS);
    for (size_t i = count; i > 0; i--) {
        const struct ht_frame *frame = &trace->items[i - 1];
        if (!frame->user)
            continue;
        step = add_user_frame(builder, step, caller, frame);
        caller = frame;
        /* A polling thread may have been sampled anywhere in its loop. */
        if (thread->polling && is_same_function(frame, place)) {
            caller = place;
            break;
        }
    }
    if (thread->call)
        return add_calls(builder, step, site_in(caller), thread->polling ? "" : way_to_call(trace, caller),
                         thread);
    if (!caller)
        return add_library_thread(builder, trace);
    if (caller != trace->items) {
        step = child_of(builder, step, site_in(caller), name_of(caller - 1));
        step->deeper |= caller - 1 != trace->items;
        return step;
    }
    const char *line = ht_intern_string(caller->file ? ht_frame_line(caller) : "");
    step->line = !step->line || step->line == line ? line : "";
    return step;
}

static void add_thread(struct builder *builder, const struct ht_thread *thread, int rank)
{
    const struct ht_trace *trace = ht_trace_of(builder->job, thread->record);
    const uintptr_t key[] = {(uintptr_t)ht_string(thread->record, "inner_poll"), thread->polling,
                             thread->queued};
    struct step **end =
        (struct step **)ht_map_at(&builder->paths, (uintptr_t)trace, (uintptr_t)ht_intern(key, sizeof key));
    if (!*end)
        *end = add_path(builder, thread, trace);
    ht_ranks_add(&(*end)->ending, rank);
}

static const char *chain(const char *outer, const char *inner)
{
    size_t length = strlen(outer), ellipsis = strlen(HT_ELLIPSIS);
    if (length >= ellipsis && strcmp(outer + length - ellipsis, HT_ELLIPSIS) == 0 &&
        ht_starts_with(inner, HT_ELLIPSIS))
        return ht_sprintf("%s%s", outer, inner + ellipsis);
    return ht_sprintf("%s > %s", outer, inner);
}

static const char *label_of(struct ht_strings *names)
{
    size_t width = 0;
    size_t first = names->count - 1;
    while (first > 1 && (width += ht_width(names->items[first]) + 3) + ht_width(names->items[first - 1]) +
                                ht_width(names->items[0]) <
                            LABEL_WIDTH)
        first--;

    const char *label = first > 1 ? chain(names->items[0], HT_ELLIPSIS) : names->items[0];
    for (size_t i = first ? first : 1; i < names->count; i++)
        label = chain(label, names->items[i]);
    return label;
}

static int most_ranks_first(const void *a, const void *b)
{
    const struct ht_branch *first = *(struct ht_branch *const *)a;
    const struct ht_branch *second = *(struct ht_branch *const *)b;
    if (first->stackless != second->stackless)
        return first->stackless - second->stackless;
    return ht_ranks_compare(&first->ranks, &second->ranks);
}

static void add_all(struct ht_ranks *to, const struct ht_ranks *from)
{
    for (size_t i = 0; i < from->count; i++)
        HT_PUSH(*to, from->items[i]);
}

/* The call that leaves the user's code starts a branch of its own, so that its source line shows. */
static bool continues(const struct step *step)
{
    return step->depth && step->children.count == 1 && !step->ending.count &&
           (step->children.items[0]->user || !*step->children.items[0]->site);
}

/* Ranks that end on a line of a function are siblings of those that went on from its other lines. */
static void set_line_apart(struct step *step)
{
    if (!step->children.count || !step->line || !*step->line)
        return;
    struct step *here = HT_NEW(struct step, 1);
    *here = (struct step){
        .site = step->line, .name = "(on this line)", .depth = step->depth + 1, .ending = step->ending};
    HT_PUSH(step->children, here);
    step->ending = (struct ht_ranks){0};
    step->line = NULL;
}

static struct ht_branch *fold(struct ht_tree *tree, struct step *step, struct ht_branch *parent)
{
    struct ht_branch *branch = HT_NEW(struct ht_branch, 1);
    struct ht_strings names = {0};

    *branch = (struct ht_branch){
        .site = step->site, .stackless = step->stackless, .parent = parent, .order = SIZE_MAX};
    for (; continues(step); step = step->children.items[0])
        HT_PUSH(names, step->name);
    set_line_apart(step);
    HT_PUSH(names, step->line && *step->line ? ht_sprintf("%s at %s", step->name, step->line) : step->name);
    branch->label = ht_sprintf("%s%s", label_of(&names), step->deeper ? " > " HT_ELLIPSIS : "");
    branch->ending = step->ending;
    if (step->ending.count)
        HT_PUSH(tree->places, branch);
    add_all(&branch->ranks, &step->ending);
    for (size_t i = 0; i < step->children.count; i++) {
        struct ht_branch *child = fold(tree, step->children.items[i], branch);
        HT_PUSH(branch->children, child);
        add_all(&branch->ranks, &child->ranks);
    }
    ht_ranks_settle(&branch->ranks);
    HT_SORT(branch->children, most_ranks_first);
    return branch;
}

static int fullest_first(const void *a, const void *b)
{
    return ht_ranks_compare(&(*(struct ht_branch *const *)a)->ending,
                            &(*(struct ht_branch *const *)b)->ending);
}

static void take_leaf(struct ht_branches *ordered, struct ht_branch *leaf, bool *taken)
{
    if (*taken)
        return;
    *taken = true;
    for (struct ht_branch *branch = leaf; branch && branch->order == SIZE_MAX; branch = branch->parent)
        branch->order = ordered->count;
    HT_PUSH(*ordered, leaf);
}

/* Culprits come first. After them the fullest and the rarest alternate: the odd one out often is the clue.
 */
static void order_leaves(struct ht_tree *tree)
{
    struct ht_branches *places = &tree->places;
    struct ht_branches ordered = {0};
    bool *taken = HT_NEW(bool, places->count);

    HT_SORT(*places, fullest_first);
    for (size_t i = 0; i < places->count && ordered.count < CULPRIT_LEAVES; i++)
        if (places->items[i]->blamed)
            take_leaf(&ordered, places->items[i], &taken[i]);
    for (size_t i = 0, last = places->count - 1; i < places->count; i++, last--) {
        take_leaf(&ordered, places->items[i], &taken[i]);
        take_leaf(&ordered, places->items[last], &taken[last]);
    }
    *places = ordered;
}

static struct ht_tree finish(struct builder *builder)
{
    struct ht_tree tree = {0};
    builder->root.site = builder->root.name = "";
    tree.root = fold(&tree, &builder->root, NULL);
    return tree;
}

struct ht_tree ht_rank_tree(const struct ht_job *job, const struct ht_episode *episode,
                            const struct ht_ranks *culprits)
{
    struct builder builder = {.job = job};

    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_view *view = &episode->ranks[rank];
        if (view->thread) {
            add_thread(&builder, view->thread, rank);
            continue;
        }
        /* Heartbeats and exits are from the end of the job, and say nothing about a stall long over. */
        struct ht_last_seen seen = episode->recovered ? (struct ht_last_seen){"", "no stack", 0, false}
                                                      : ht_last_seen(job, view->process);
        char text[320];
        struct step *step = child_of(&builder, &builder.root, seen.site,
                                     HT_FORMAT(text, "(%s%s)", seen.live ? "last seen: " : "", seen.text));
        step->stackless = true;
        ht_ranks_add(&step->ending, rank);
    }

    struct ht_tree tree = finish(&builder);
    tree.of_rank = HT_NEW(struct ht_branch *, (size_t)job->size);
    for (size_t p = 0; p < tree.places.count; p++)
        for (size_t i = 0; i < tree.places.items[p]->ending.count; i++)
            tree.of_rank[tree.places.items[p]->ending.items[i]] = tree.places.items[p];
    for (size_t i = 0; culprits && i < culprits->count; i++)
        if (culprits->items[i] >= 0 && culprits->items[i] < job->size)
            for (struct ht_branch *branch = tree.of_rank[culprits->items[i]]; branch; branch = branch->parent)
                branch->blamed = true;
    order_leaves(&tree);
    return tree;
}

struct ht_tree ht_thread_tree(const struct ht_job *job, const struct ht_episode *episode, bool all)
{
    struct builder builder = {.job = job};

    for (size_t s = 0; s < episode->snapshots.count; s++) {
        const struct ht_snapshot *snapshot = episode->snapshots.items[s];
        int rank = snapshot->event->process->rank;
        for (size_t i = 0; i < snapshot->threads.count; i++) {
            const struct ht_thread *thread = &snapshot->threads.items[i];
            if (thread != episode->ranks[rank].thread &&
                (all || thread->call || ht_user_frame(ht_trace_of(job, thread->record))))
                add_thread(&builder, thread, rank);
        }
    }
    struct ht_tree tree = finish(&builder);
    order_leaves(&tree);
    return tree;
}

struct ht_branch ht_hidden_children(const struct ht_branch *branch, size_t limit)
{
    struct ht_branch rest = {.site = ""};
    size_t count = 0;

    for (size_t i = 0; i < branch->children.count; i++) {
        if (branch->children.items[i]->order >= limit) {
            add_all(&rest.ranks, &branch->children.items[i]->ranks);
            rest.blamed |= branch->children.items[i]->blamed;
            count++;
        }
    }
    ht_ranks_settle(&rest.ranks);
    rest.ending = rest.ranks;
    if (count)
        rest.label = ht_sprintf("(%zu more %s)", count, count == 1 ? "branch" : "branches");
    return rest;
}

const char *ht_branch_text(const struct ht_branch *branch)
{
    if (!*branch->site && branch->parent && branch->parent->parent &&
        ht_starts_with(branch->label, HT_ELLIPSIS))
        return ht_sprintf("%s > %s", ht_branch_text(branch->parent), branch->label);
    return *branch->site ? ht_sprintf("%s  %s", branch->site, branch->label) : branch->label;
}
