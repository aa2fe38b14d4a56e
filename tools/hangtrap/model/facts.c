#include "tools/hangtrap/model/facts.h"

#include "tools/hangtrap/base/escape.h"
#include "tools/hangtrap/model/phrase.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum { MOST_VALUES = 3, VALUE_WIDTH = 160 };

/* One fact in words, and what of it decides whether two ranks differ. All strings are interned. */
struct item {
    const char *name, *value, *essence;
};
typedef HT_LIST(struct item) item_list;

/* The ranks that share one definition. */
struct party {
    const struct ht_value *facts;
    struct ht_ranks ranks;
    struct ht_map items; /* by name */
};
typedef HT_LIST(struct party *) party_list;

struct variant {
    const char *value;
    struct ht_ranks ranks;
};

const struct ht_value *ht_facts_of(const struct ht_job *job, const struct ht_proc *process)
{
    return process && process->facts ? ht_definition(job, "facts", process->facts) : NULL;
}

const struct ht_value *ht_library_in(const struct ht_value *facts, const char *name)
{
    return ht_item_with(ht_get(facts, "libraries"), "name", name);
}

const char *ht_variable_in(const struct ht_value *facts, const char *name)
{
    return ht_string(ht_get(facts, "environment"), name);
}

static void add_as(item_list *items, const char *name, const char *value, const char *essence)
{
    if (value[0])
        HT_PUSH(*items,
                (struct item){ht_intern_string(name), ht_intern_string(value), ht_intern_string(essence)});
}

static void add(item_list *items, const char *name, const char *value)
{
    add_as(items, name, value, value);
}

/* Returns `text` and then `word`, unless that is empty. */
static const char *then(const char *text, const char *separator, const char *word)
{
    return word[0] ? ht_sprintf("%s%s%s", text, text[0] ? separator : "", word) : text;
}

static const char *limit_text(const struct ht_value *facts, const char *key)
{
    int64_t bytes = ht_int(facts, key, -1);
    return !ht_get(facts, key) ? "" : bytes < 0 ? "unlimited" : ht_bytes((uint64_t)bytes);
}

static const char *adapter_text(const struct ht_value *adapter)
{
    const struct ht_value *ports = ht_get(adapter, "ports");
    const char *text = then(ht_string(adapter, "driver"), ", firmware ", ht_string(adapter, "firmware"));

    if (!ht_get(adapter, "driver") && text[0])
        text = ht_sprintf("firmware %s", text);
    for (size_t i = 0; i < ht_length(ports); i++) {
        const struct ht_value *port = ht_at(ports, i);
        text = then(text, ", ", ht_sprintf("port %zu %s", i + 1, ht_string(port, "state")));
        text = then(then(text, " ", ht_string(port, "link_layer")), " ", ht_string(port, "rate"));
    }
    return text[0] ? text : "present";
}

/* UCX tells its version only to a rank that has polled it, so the file and its build have to decide. */
static void add_library(item_list *items, const struct ht_value *library)
{
    const char *file = ht_string(library, ht_get(library, "file") ? "file" : "path");
    const char *version = ht_string(library, "version");
    const char *build = then(file, " build ", ht_sprintf("%.12s", ht_string(library, "build_id")));

    add_as(items, ht_string(library, "name"),
           strstr(ht_base_name(file), version) ? build : ht_sprintf("%s in %s", version, build), build);
}

static void add_variables(item_list *items, const struct ht_value *environment)
{
    for (size_t i = 0; i < ht_length(environment); i++) {
        const char *value = ht_string(ht_at(environment, i), NULL);
        add(items, ht_key_at(environment, i), value[0] ? value : "empty");
    }
}

/* The likelier a difference is to matter, the earlier its item. */
static item_list items_of(const struct ht_value *facts)
{
    const struct ht_value *adapters = ht_get(facts, "adapters"), *libraries = ht_get(facts, "libraries");
    const struct ht_value *words = ht_get(facts, "command");
    const char *command = "";
    item_list items = {0};

    add(&items, "kernel", then(ht_string(facts, "kernel"), " ", ht_string(facts, "machine")));
    add(&items, "NVIDIA module", ht_string(facts, "nvidia"));
    add(&items, "peer-memory module", ht_string(facts, "peer_memory"));
    for (size_t i = 0; i < ht_length(adapters); i++)
        add(&items, ht_sprintf("adapter %s", ht_string(ht_at(adapters, i), "name")),
            adapter_text(ht_at(adapters, i)));
    add(&items, "memlock limit", limit_text(facts, "memlock"));
    add(&items, "stack limit", limit_text(facts, "stack_limit"));
    add(&items, "vm.max_map_count", ht_show(ht_get(facts, "max_map_count")));
    add_variables(&items, ht_get(facts, "environment"));
    for (size_t i = 0; i < ht_length(libraries); i++)
        add_library(&items, ht_at(libraries, i));
    for (size_t i = 0; i < ht_length(words); i++)
        command = then(command, " ", ht_string(ht_at(words, i), NULL));
    add(&items, "command", command);
    return items;
}

static party_list parties_of(const struct ht_job *job)
{
    struct ht_map by_facts = {0};
    party_list parties = {0};

    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_value *facts = ht_facts_of(job, job->ranks[rank]);
        if (!facts)
            continue;
        struct party **party = (struct party **)ht_map_at(&by_facts, (uintptr_t)facts, 0);
        if (!*party) {
            *party = HT_NEW(struct party, 1);
            (*party)->facts = facts;
            HT_PUSH(parties, *party);
        }
        ht_ranks_add(&(*party)->ranks, rank);
    }
    return parties;
}

/* Fills each party's `items`, and returns every name once. */
static struct ht_strings index_items(const party_list *parties)
{
    struct ht_strings names = {0};
    struct ht_map seen = {0};

    for (size_t p = 0; p < parties->count; p++) {
        item_list items = items_of(parties->items[p]->facts);
        for (size_t i = 0; i < items.count; i++) {
            void **known = ht_map_at(&seen, (uintptr_t)items.items[i].name, 0);
            if (!*known)
                HT_PUSH(names, items.items[i].name);
            *known = &seen;
            *ht_map_at(&parties->items[p]->items, (uintptr_t)items.items[i].name, 0) = &items.items[i];
        }
    }
    return names;
}

static const struct item *item_in(const struct party *party, const char *name)
{
    static const struct item absent;
    const struct item *item = ht_map_get(&party->items, (uintptr_t)name, 0);
    return item ? item : &absent;
}

static bool all_agree(const party_list *parties, const char *name)
{
    for (size_t p = 1; p < parties->count; p++)
        if (item_in(parties->items[p], name)->essence != item_in(parties->items[0], name)->essence)
            return false;
    return true;
}

static size_t ranks_like(const party_list *parties, const char *name, size_t party)
{
    size_t ranks = 0;

    for (size_t p = 0; p < parties->count; p++)
        if (item_in(parties->items[p], name)->essence == item_in(parties->items[party], name)->essence)
            ranks += parties->items[p]->ranks.count;
    return ranks;
}

/* Launchers and wrapper scripts give each rank its own device, interface, file or arguments. */
static bool is_per_rank(const party_list *parties, const char *name)
{
    static const char *const own[] = {"*_DEVICE*",   "*_HCA*",     "*_IFACE*", "*_IFNAME", "*_INTERFACE*",
                                      "*_HOSTID",    "*_HOSTNAME", "*_RANK*",  "*_FILE",   "*_DIR",
                                      "*_DIRECTORY", "*_PIN_*",    "*_NUMA*"};
    struct ht_map values = {0};
    size_t ranks = 0;

    for (size_t p = 0; p < parties->count; p++) {
        if (!item_in(parties->items[p], name)->value)
            return false;
        *ht_map_at(&values, (uintptr_t)item_in(parties->items[p], name)->essence, 0) = &values;
        ranks += parties->items[p]->ranks.count;
    }
    /* An odd one out among ranks that otherwise agree may be a mistake. */
    if (values.count == 2 && ranks > 2 && ranks_like(parties, name, 0) * 2 != ranks)
        return false;
    for (size_t i = 0; i < HT_COUNT(own); i++)
        if (fnmatch(own[i], name, 0) == 0)
            return true;
    return strcmp(name, "command") == 0 ||
           (isupper((unsigned char)*name) && !strchr(name, ' ') && ranks > 2 && values.count == ranks);
}

static int rarest_first(const void *left, const void *right)
{
    const struct variant *a = *(struct variant *const *)left, *b = *(struct variant *const *)right;
    return a->ranks.count != b->ranks.count ? HT_COMPARE(a->ranks.count, b->ranks.count)
                                            : HT_COMPARE(a->ranks.items[0], b->ranks.items[0]);
}

static const char *difference_text(const struct ht_job *job, const party_list *parties, const char *name)
{
    HT_LIST(struct variant *) variants = {0};
    struct ht_map by_value = {0};
    const char *text = "";

    for (size_t p = 0; p < parties->count; p++) {
        const struct party *party = parties->items[p];
        const struct item *item = item_in(party, name);
        const char *value = item->value;
        struct variant **variant = (struct variant **)ht_map_at(&by_value, (uintptr_t)item->essence, 0);
        if (!*variant) {
            *variant = HT_NEW(struct variant, 1);
            (*variant)->value = value ? ht_shorten(ht_printable(value, false), VALUE_WIDTH) : "absent";
            HT_PUSH(variants, *variant);
        }
        for (size_t i = 0; i < party->ranks.count; i++)
            HT_PUSH((*variant)->ranks, party->ranks.items[i]);
    }
    HT_SORT(variants, rarest_first);
    for (size_t i = 0; i < variants.count; i++) {
        struct variant *variant = variants.items[i];
        if (i >= MOST_VALUES - 1 && i < variants.count - 1)
            continue; /* the commonest always shows */
        ht_ranks_settle(&variant->ranks);
        text = then(text, "; ",
                    ht_sprintf("%s for %s", variant->value, ht_ranks_on_hosts(job, &variant->ranks)));
    }
    if (variants.count > MOST_VALUES)
        text = then(text, "; and ", ht_plural(variants.count - MOST_VALUES, "other value"));
    return ht_sprintf("%s is %s.", name, text);
}

struct ht_strings ht_differences(const struct ht_job *job, size_t limit)
{
    party_list parties = parties_of(job);
    struct ht_strings names = index_items(&parties), lines = {0};
    size_t unsaid = 0;

    for (size_t i = 0; i < names.count; i++) {
        if (all_agree(&parties, names.items[i]) || is_per_rank(&parties, names.items[i]))
            continue;
        if (lines.count < limit)
            HT_PUSH(lines, difference_text(job, &parties, names.items[i]));
        else
            unsaid++;
    }
    if (unsaid)
        HT_PUSH(lines, ht_sprintf("The log's facts records hold %s.", ht_plural(unsaid, "more difference")));
    return lines;
}

struct ht_strings ht_setup_lines(const struct ht_job *job)
{
    struct ht_strings lines = {0};

    for (int rank = 0; rank < job->size; rank++) {
        const struct ht_value *facts = ht_facts_of(job, job->ranks[rank]);
        if (!facts)
            continue;
        const struct ht_value *setup = ht_last_event(job->ranks[rank], "setup")->record;
        const struct ht_event *init = ht_last_event(job->ranks[rank], "mpi_init");
        item_list items = items_of(facts);

        HT_PUSH(lines, ht_sprintf("process: %s", ht_process_text(job->ranks[rank])));
        add_variables(&items, ht_get(setup, "environment"));
        add(&items, "MPI", ht_string(init ? init->record : NULL, "library"));
        add(&items, "free in /dev/shm", limit_text(setup, "shm_free"));
        for (size_t i = 0; i < items.count; i++)
            HT_PUSH(lines, ht_sprintf("%s: %s", items.items[i].name, items.items[i].value));
        break;
    }
    return lines;
}

/* UCX_TLS lists the transports to use, or after a "^" those to avoid. */
bool ht_lacks_cuda_copy(const char *transports)
{
    const char *list = ht_sprintf(",%s,", transports + (transports[0] == '^'));
    bool named = strstr(list, ",cuda_copy,") || strstr(list, ",cuda,") || strstr(list, ",all,");

    return transports[0] && named == (transports[0] == '^');
}
