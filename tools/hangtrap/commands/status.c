/* hangtrap status: where the ranks are, by the state files. It writes nothing, and the job never knows. */
#include "tools/hangtrap/base/clock.h"
#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/commands/command.h"
#include "tools/hangtrap/commands/options.h"
#include "tools/hangtrap/model/load.h"
#include "tools/hangtrap/model/records.h"
#include "tools/hangtrap/model/stalls.h"
#include "tools/hangtrap/model/worlds.h"
#include "tools/hangtrap/render/terminal.h"
#include "tools/hangtrap/symbols/last_seen.h"

#include <time.h>
#include <unistd.h>

#define PLACES 18
#define WORLDS ((size_t)4)
#define SLACK 2.0 /* seconds by which a heartbeat may be late */
#define WATCH_EVERY_US 100000

/* A host whose last heartbeat does not look recent from here. */
struct suspect {
    const struct ht_host *host;
    bool alive;
};

struct suspects {
    struct suspect *items;
    size_t count, capacity;
    double patience;
};

struct place {
    struct ht_last_seen seen;
    double shortest, longest;
    struct ht_ranks ranks;
};

struct places {
    struct place **items;
    size_t count, capacity;
};

static bool claims_to_run(const struct ht_job *job, const struct ht_host *host)
{
    for (size_t i = 0; i < host->processes.count; i++)
        if (ht_last_seen(job, host->processes.items[i]).live)
            return !ht_flag(host->state, "final");
    return false;
}

static struct suspects find_suspects(const struct ht_job *job)
{
    struct suspects suspects = {0};
    for (size_t h = 0; h < job->hosts.count; h++) {
        const struct ht_host *host = job->hosts.items[h];
        double patience = ht_number(host->state, "heartbeat", 0) + SLACK;
        double age = (double)time(NULL) - host->state_written;
        if (host->state_path && claims_to_run(job, host) && (age < -SLACK || age > patience)) {
            HT_PUSH(suspects, (struct suspect){host, false});
            suspects.patience = patience > suspects.patience ? patience : suspects.patience;
        }
    }
    return suspects;
}

/* An old time on a file may only mean that a clock is off, so a host is silent only if its file does not
 * change while we watch. Returns the silent ones. */
static struct ht_strings watch(struct suspects *suspects, struct ht_map *silent)
{
    double deadline = ht_clock() + suspects->patience;
    struct ht_strings names = {0};
    size_t left = suspects->count;

    if (left && isatty(STDERR_FILENO))
        ht_error("watching for up to %s for the heartbeat of %s", ht_duration(suspects->patience),
                 ht_plural(left, "host"));
    while (left && ht_clock() < deadline) {
        usleep(WATCH_EVERY_US);
        for (size_t i = 0; i < suspects->count; i++) {
            struct suspect *suspect = &suspects->items[i];
            if (!suspect->alive && ht_written_at(suspect->host->state_path) != suspect->host->state_written) {
                suspect->alive = true;
                left--;
            }
        }
    }
    for (size_t i = 0; i < suspects->count; i++) {
        if (!suspects->items[i].alive) {
            *ht_map_at(silent, (uintptr_t)suspects->items[i].host->name, 0) = silent;
            HT_PUSH(names, suspects->items[i].host->name);
        }
    }
    return names;
}

static int fullest_first(const void *a, const void *b)
{
    return ht_ranks_compare(&(*(struct place *const *)a)->ranks, &(*(struct place *const *)b)->ranks);
}

static struct places places_of(const struct ht_job *job, const struct ht_map *silent)
{
    struct places places = {0};
    struct ht_map known = {0};

    for (int rank = 0; rank < job->size; rank++) {
        struct ht_last_seen seen = ht_last_seen(job, job->ranks[rank]);
        if (seen.live && ht_map_get(silent, (uintptr_t)job->ranks[rank]->host->name, 0))
            seen = (struct ht_last_seen){
                seen.site, ht_intern_string(ht_sprintf("no heartbeat; last seen %s", seen.text)), -1, false};
        struct place **place = (struct place **)ht_map_at(&known, (uintptr_t)seen.site, (uintptr_t)seen.text);
        if (!*place) {
            *place = HT_NEW(struct place, 1);
            **place = (struct place){.seen = seen, .shortest = seen.seconds, .longest = seen.seconds};
            HT_PUSH(places, *place);
        }
        (*place)->shortest = seen.seconds < (*place)->shortest ? seen.seconds : (*place)->shortest;
        (*place)->longest = seen.seconds > (*place)->longest ? seen.seconds : (*place)->longest;
        ht_ranks_add(&(*place)->ranks, rank);
    }
    HT_SORT(places, fullest_first);
    return places;
}

static const char *time_text(const struct place *place)
{
    if (place->longest < 1)
        return "";
    if (place->longest - place->shortest < 1)
        return ht_sprintf(" for %s", ht_duration(place->longest));
    return ht_sprintf(" for %s to %s", ht_duration(place->shortest), ht_duration(place->longest));
}

/* With too many places, it keeps the fullest and the rarest. */
static void put_places(const struct ht_terminal *terminal, const struct places *places, bool all)
{
    struct ht_rows rows = {0};
    struct ht_ranks rest = {0};
    size_t width = 0;

    for (size_t i = 0; i < places->count; i++)
        width = ht_width(places->items[i]->seen.site) > width ? ht_width(places->items[i]->seen.site) : width;
    for (size_t i = 0; i < places->count; i++) {
        const struct place *place = places->items[i];
        int padding = width ? (int)(width - ht_width(place->seen.site)) + 2 : 0;
        if (all || i < PLACES / 2 || i + PLACES / 2 >= places->count)
            HT_PUSH(rows, (struct ht_row){"  ",
                                          ht_sprintf("%s%*s%s%s", place->seen.site, padding, "",
                                                     place->seen.text, time_text(place)),
                                          &place->ranks, HT_PLAIN});
        else
            for (size_t r = 0; r < place->ranks.count; r++)
                HT_PUSH(rest, place->ranks.items[r]);
    }
    ht_ranks_settle(&rest);
    if (rest.count)
        HT_PUSH(rows, (struct ht_row){"  ",
                                      ht_sprintf("(%s; --all shows them)",
                                                 ht_plural(places->count - PLACES, "more place")),
                                      &rest, HT_PLAIN});
    ht_put_rows(terminal, &rows, all);
}

static bool has_live(const struct places *places)
{
    for (size_t i = 0; i < places->count; i++)
        if (places->items[i]->seen.live)
            return true;
    return false;
}

/* A job may spawn thousands of worlds in turn, so past the first few only the live ones are shown. */
static void put_worlds(const struct ht_terminal *terminal, const struct ht_job *job,
                       const struct places *places, bool all)
{
    size_t shown = 0;

    for (size_t w = 0; w < job->worlds.count; w++) {
        const struct ht_job *world = job->worlds.items[w];
        if (!all && (shown == 2 * WORLDS || (w >= WORLDS && !has_live(&places[w]))))
            continue;
        if (world->whole)
            ht_put_wrapped(terminal, HT_BOLD, ht_capital(ht_world_text(world)), 0, 4);
        put_places(terminal, &places[w], all);
        putchar('\n');
        shown++;
    }
    if (shown < job->worlds.count)
        printf("(%s; --all shows them)\n\n", ht_plural(job->worlds.count - shown, "more world"));
}

static bool is_proved(const struct ht_stall_set *open)
{
    for (size_t i = 0; i < open->stalls.count; i++)
        if (ht_flag(open->stalls.items[i]->record, "proved"))
            return true;
    return false;
}

static void put_status(const struct ht_job *job, const struct ht_map *silent,
                       const struct ht_strings *silent_names, bool all)
{
    struct ht_terminal terminal = ht_terminal_on(stdout);
    struct places *places = HT_NEW(struct places, job->worlds.count);
    struct ht_stall_set open = ht_sort_stalls(job).open;
    const char *condition = silent_names->count ? "not responding" : "ended";
    bool live = false;

    for (size_t w = 0; w < job->worlds.count; w++) {
        places[w] = places_of(job->worlds.items[w], silent);
        live |= has_live(&places[w]);
    }
    if (live)
        condition = open.stalls.count ? ht_sprintf("%s for %s", is_proved(&open) ? "deadlocked" : "stalled",
                                                   ht_duration(open.seconds))
                                      : "running";
    ht_put_wrapped(&terminal, HT_BOLD, ht_sprintf("%s, %s", ht_job_text(job), condition), 0, 4);
    putchar('\n');
    put_worlds(&terminal, job, places, all);
    if (silent_names->count)
        ht_put_wrapped(
            &terminal, HT_YELLOW,
            ht_sprintf("No heartbeat from %s: killed, suspended, or cut off from the log directory.",
                       ht_join(silent_names, 4)),
            0, 4);
    if (job->skipped.count)
        ht_put_wrapped(&terminal, HT_PLAIN, ht_sprintf("Skipped %s.", ht_join(&job->skipped, 3)), 0, 4);
    if (live)
        printf("This is as of each host's last heartbeat. 'hangtrap %s.\n",
               open.stalls.count ? "report' explains the stall" : "dump' gets stacks now");
    else
        puts("'hangtrap report' tells what happened.");
}

int ht_status_main(int argc, char **argv)
{
    struct ht_options options;
    struct ht_job_files files;
    struct ht_map silent = {0};

    if (!ht_read_options(argc, argv, "as", &options) || !ht_locate_job(options.path, &files))
        return HT_EXIT_ERROR;
    const struct ht_job *job = ht_load_job(&files, options.sysroot);
    if (!job)
        return HT_EXIT_ERROR;
    struct suspects suspects = find_suspects(job);
    struct ht_strings silent_names = watch(&suspects, &silent);
    put_status(job, &silent, &silent_names, options.all);
    return HT_EXIT_CLEAN;
}
