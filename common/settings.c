#include "common/settings.h"

#include <string.h>

#define PREFIX "HANGTRAP_"
#define WORD_MAX 64
#define LONGEST_MS (INT64_C(3650) * 24 * 3600 * 1000)

struct ht_setting_type {
    bool (*parse)(const struct ht_setting_type *type, const char *value, void *field);
    void (*show)(const struct ht_setting_type *type, const void *field, struct ht_text *out);
    const char *expected;
    int64_t least, most;      /* of a number, or a string's length */
    const char *const *words; /* terminated by NULL */
};

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static const char *trim(const char *value, size_t *length)
{
    for (; *length && is_space(*value); --*length)
        value++;
    while (*length && is_space(value[*length - 1]))
        --*length;
    return value;
}

/* Copies a value in lower case, without the space around it. Returns false if it had to be cut. */
static bool normalize(const char *value, size_t length, char word[WORD_MAX])
{
    size_t i = 0;
    value = trim(value, &length);
    for (; i < length && i < WORD_MAX - 1; i++)
        word[i] = lower(value[i]);
    word[i] = '\0';
    return i == length;
}

static int find_word(const char *const *words, const char *value, size_t length)
{
    char word[WORD_MAX];
    if (normalize(value, length, word))
        for (int i = 0; words[i]; i++)
            if (strcmp(words[i], word) == 0)
                return i;
    return -1;
}

/* Levenshtein distance, ignoring case and all past WORD_MAX. */
static size_t distance(const char *a, size_t a_length, const char *b)
{
    char from[WORD_MAX] = "", to[WORD_MAX] = "";
    size_t row[WORD_MAX] = {0};

    normalize(a, a_length, from);
    normalize(b, strlen(b), to);
    size_t width = strlen(to);
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (size_t i = 0; from[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            size_t replace = diagonal + (from[i] != to[j - 1]);
            size_t skip = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replace < skip ? replace : skip;
        }
    }
    return row[width];
}

/* Reads digits with an optional fraction, in thousandths, rounding up so that no timeout becomes "never". */
static bool read_thousandths(const char **at, int64_t *value)
{
    int digits = 0;
    int64_t weight = 100;
    bool rest = false;

    for (*value = 0; is_digit(**at); ++*at) {
        if (++digits > 10)
            return false;
        *value = *value * 10 + (int64_t)(**at - '0') * 1000;
    }
    if (**at == '.')
        for (++*at; is_digit(**at); ++*at, digits++, weight /= 10) {
            *value += (**at - '0') * weight;
            rest |= weight == 0 && **at != '0';
        }
    *value += rest;
    return digits > 0;
}

static const struct {
    char name[4];
    int64_t seconds;
} units[] = {{"d", 86400}, {"h", 3600}, {"m", 60}, {"s", 1}, {"min", 60}, {"sec", 1}, {"", 1}};

static bool apply_unit(const char *unit, int64_t *value)
{
    if (strcmp(unit, "ms") == 0) {
        *value = (*value + 999) / 1000;
        return true;
    }
    for (size_t i = 0; i < HT_COUNT(units); i++)
        if (strcmp(unit, units[i].name) == 0) {
            *value *= units[i].seconds;
            return true;
        }
    return false;
}

bool ht_parse_duration(const char *value, int64_t *milliseconds)
{
    char word[WORD_MAX];
    const char *at = word;
    int64_t total, part;

    if (!normalize(value, strlen(value), word))
        return false;
    if (strcmp(word, "off") == 0)
        at = "0";
    if (!read_thousandths(&at, &total))
        return false;
    int colons = 0;
    for (; *at == ':'; total = total * 60 + part) {
        at++;
        if (++colons > 2 || !read_thousandths(&at, &part) || part >= 60000)
            return false;
    }
    while (*at == ' ')
        at++;
    if ((colons && *at) || !apply_unit(at, &total) || total > LONGEST_MS)
        return false;
    *milliseconds = total;
    return true;
}

static bool parse_duration(const struct ht_setting_type *type, const char *value, void *field)
{
    int64_t milliseconds;
    if (!ht_parse_duration(value, &milliseconds) || milliseconds < type->least)
        return false;
    *(int64_t *)field = milliseconds;
    return true;
}

static void show_duration(const struct ht_setting_type *type, const void *field, struct ht_text *out)
{
    int64_t milliseconds = *(const int64_t *)field;
    if (milliseconds == 0 && type->words) {
        ht_text_add(out, type->words[0]);
        return;
    }
    ht_text_fixed(out, milliseconds, milliseconds % 1000 ? 0 : 3);
    ht_text_add(out, milliseconds % 1000 ? "ms" : "s");
}

static bool parse_number(const struct ht_setting_type *type, const char *value, void *field)
{
    char word[WORD_MAX];
    const char *at = word;
    int64_t number;

    if (!normalize(value, strlen(value), word) || !read_thousandths(&at, &number) || *at || number % 1000 ||
        number / 1000 < type->least || number / 1000 > type->most)
        return false;
    *(int *)field = (int)(number / 1000);
    return true;
}

static void show_number(const struct ht_setting_type *type __attribute__((unused)), const void *field,
                        struct ht_text *out)
{
    ht_text_int(out, *(const int *)field);
}

/* Words past `most` are synonyms, in the same order. */
static bool parse_choice(const struct ht_setting_type *type, const char *value, void *field)
{
    int index = find_word(type->words, value, strlen(value));
    if (index >= 0)
        *(int *)field = index % (int)(type->most + 1);
    return index >= 0;
}

static void show_choice(const struct ht_setting_type *type, const void *field, struct ht_text *out)
{
    ht_text_add(out, type->words[*(const int *)field]);
}

/* The first word is the empty set; word n is bit n - 1. */
static bool parse_set(const struct ht_setting_type *type, const char *value, void *field)
{
    int set = 0;
    for (const char *at = value;; at++) {
        size_t length = strcspn(at, ",");
        int index = find_word(type->words, at, length);
        if (index < 0 || (index == 0 && strchr(value, ',')))
            return false;
        set |= (1 << index) >> 1;
        at += length;
        if (!*at)
            break;
    }
    *(int *)field = set;
    return true;
}

static void show_set(const struct ht_setting_type *type, const void *field, struct ht_text *out)
{
    int set = *(const int *)field;
    const char *separator = "";
    for (int i = 0; type->words[i]; i++)
        if (i ? set & 1 << (i - 1) : set == 0) {
            ht_text_format(out, "%s%s", separator, type->words[i]);
            separator = ",";
        }
}

static bool parse_string(const struct ht_setting_type *type, const char *value, void *field)
{
    size_t length = strlen(value);
    value = trim(value, &length);
    if (length > (size_t)type->most)
        return false;
    struct ht_text text = ht_text_in(field, (size_t)type->most + 1);
    if (!type->words || find_word(type->words, value, length) < 0)
        ht_text_bytes(&text, value, length);
    return true;
}

static void show_string(const struct ht_setting_type *type __attribute__((unused)), const void *field,
                        struct ht_text *out)
{
    ht_text_add(out, field);
}

static const char *const actions[] = {"report", "abort", "core", "stop", NULL};
static const char *const switches[] = {"off", "on", "0", "1", "no", "yes", "false", "true", NULL};
static const char *const kinds[] = {"none", "cuda", "verbs", "context", "all", NULL};
static const char *const never[] = {"off", NULL};
static const char *const nothing[] = {"none", NULL};

static const struct ht_setting_type
    timeout = {parse_duration, show_duration, "a time such as 500ms, 90, 1.5m, 2h or 1:30:00, or off", 0, 0,
               never},
    delay = {parse_duration, show_duration, "a time such as 500ms, 90 or 1.5m", 0, 0, NULL},
    period =
        {parse_duration, show_duration, "a time of at least 10ms, such as 500ms, 90 or 1.5m", 10, 0, NULL},
    action = {parse_choice, show_choice, "report, abort, core or stop", 0, HT_ACTION_COUNT - 1, actions},
    on_off = {parse_choice, show_choice, "on or off", 0, 1, switches},
    kind_set = {parse_set, show_set, "a list of cuda, verbs, context and all with commas, or none",
                0,         0,        kinds},
    slots = {parse_number, show_number, "a whole number from 1 to 1024", 1, HT_MOST_SLOTS, NULL},
    retries = {parse_number, show_number, "a whole number from 0 to 100", 0, 100, NULL},
    path = {parse_string, show_string, "a path of at most 700 bytes", 0, 700, NULL},
    program = {parse_string, show_string, "a path of at most 700 bytes", 0, 700, nothing},
    job_name = {parse_string, show_string, "a name of at most 100 bytes", 0, 100, NULL};

#define FIELD(member) offsetof(struct ht_settings, member)
#define CLASS_TIMEOUT(CLASS, calls)                                                                         \
    {                                                                                                       \
        PREFIX "TIMEOUT_" #CLASS, NULL, PREFIX "TIMEOUT", &timeout, FIELD(class_timeout[HT_CLASS_##CLASS]), \
            "the timeout for " calls                                                                        \
    }

const struct ht_setting ht_setting_table[] = {
    {PREFIX "TIMEOUT", "60s", NULL, &timeout, FIELD(timeout), "when a call counts as stalled"},
    CLASS_TIMEOUT(REGISTER, "registering and unregistering memory"),
    CLASS_TIMEOUT(CONTEXT, "CUDA start-up and context creation"),
    CLASS_TIMEOUT(SYNC, "waits for the GPU"),
    CLASS_TIMEOUT(PROGRESS, "UCX and verbs polling"),
    CLASS_TIMEOUT(MPI, "MPI calls"),
    CLASS_TIMEOUT(NCCL, "NCCL calls that block on the host"),
    {PREFIX "TIMEOUT_IDLE", "off", NULL, &timeout, FIELD(idle_timeout),
     "when a job in which no rank does anything counts as stalled"},
    {PREFIX "ACTION", "report", NULL, &action, FIELD(action),
     "after the report: report, abort, core or stop"},
    {PREFIX "GRACE", "5s", NULL, &delay, FIELD(grace), "from the report to the action"},
    {PREFIX "DIR", "./hangtrap-logs", NULL, &path, FIELD(dir), "where logs go"},
    {PREFIX "JOB", NULL, "from the launcher", &job_name, FIELD(job), "the run's name"},
    {PREFIX "HEARTBEAT", "10s", NULL, &period, FIELD(heartbeat), "how often a node saves its state"},
    {PREFIX "SERIALIZE", "cuda,verbs", NULL, &kind_set, FIELD(serialize),
     "any of cuda, verbs, context, all; or none"},
    {PREFIX "SLOTS", "1", NULL, &slots, FIELD(slots), "how many callers a semaphore admits"},
    {PREFIX "LOCK_WAIT", "10s", NULL, &period, FIELD(lock_wait), "longest wait behind one holder"},
    {PREFIX "RETRIES", "2", NULL, &retries, FIELD(retries),
     "further tries of a registration whose failure may be transient"},
    {PREFIX "FAULTS", "on", NULL, &on_off, FIELD(faults), "record fatal signals"},
    {PREFIX "PROOF", "on", NULL, &on_off, FIELD(proof),
     "under hangtrap run, a proved deadlock is a stall at once"},
    {PREFIX "GPU_DUMP", "off", NULL, &on_off, FIELD(gpu_dump),
     "record the running kernel before abort or core, and on a GPU fault"},
    {PREFIX "ON_STALL", NULL, "none", &program, FIELD(on_stall), "program to run once per node and stall"},
    {PREFIX "DISABLE", "off", NULL, &on_off, FIELD(disable), "pass everything through"},
};
const size_t ht_setting_count = HT_COUNT(ht_setting_table);

static const struct ht_setting *nearest_setting(const char *name, size_t length)
{
    const struct ht_setting *best = ht_setting_table;
    for (size_t i = 1; i < ht_setting_count; i++)
        if (distance(name, length, ht_setting_table[i].name) < distance(name, length, best->name))
            best = &ht_setting_table[i];
    return best;
}

static const struct ht_setting *find_setting(const char *name, size_t length)
{
    for (size_t i = 0; i < ht_setting_count; i++)
        if (strncmp(ht_setting_table[i].name, name, length) == 0 && !ht_setting_table[i].name[length])
            return &ht_setting_table[i];
    return NULL;
}

const struct ht_setting *ht_setting_find(const char *name)
{
    return find_setting(name, strlen(name));
}

/* Appends a user's words so that they stay short, and stay text in a terminal. */
static void add_printable(struct ht_text *out, const char *words, size_t length)
{
    for (size_t i = 0; i < length && i < WORD_MAX; i++)
        ht_text_bytes(out, words[i] >= ' ' && words[i] <= '~' ? &words[i] : "?", 1);
    if (length > WORD_MAX)
        ht_text_add(out, "...");
}

/* Suggests a spelling for the first item of a value that is no valid word but is close to one. */
static void suggest_word(const char *const *words, const char *value, struct ht_text *complaint)
{
    for (const char *at = value; words && *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        const char *best = words[0];
        for (int i = 1; words[i]; i++)
            if (distance(at, length, words[i]) < distance(at, length, best))
                best = words[i];
        size_t edits = distance(at, length, best);
        if (edits > 0 && edits <= (strlen(best) + 1) / 2 && edits < strlen(best)) {
            ht_text_format(complaint, " (did you mean %s?)", best);
            return;
        }
        at += length;
    }
}

bool ht_setting_parse(const struct ht_setting *setting, const char *value, struct ht_settings *settings,
                      struct ht_text *complaint)
{
    if (setting->type->parse(setting->type, value, (char *)settings + setting->offset))
        return true;
    ht_text_format(complaint, "%s is \"", setting->name);
    add_printable(complaint, value, strlen(value));
    ht_text_format(complaint, "\" but must be %s", setting->type->expected);
    suggest_word(setting->type->words, value, complaint);
    return false;
}

void ht_setting_show(const struct ht_setting *setting, const struct ht_settings *settings,
                     struct ht_text *out)
{
    setting->type->show(setting->type, (const char *)settings + setting->offset, out);
}

/* Applies one NAME=VALUE, or says in `complaint` why not. An empty value means the default. */
static void apply(const char *entry, struct ht_settings *settings, struct ht_text *complaint)
{
    size_t name_length = strcspn(entry, "=");
    const struct ht_setting *setting = find_setting(entry, name_length);
    const char *value = entry + name_length + (entry[name_length] == '=');
    size_t value_length = strlen(value);

    trim(value, &value_length);
    if (!setting) {
        add_printable(complaint, entry, name_length);
        ht_text_format(complaint, " is not a setting (did you mean %s?)",
                       nearest_setting(entry, name_length)->name);
    } else if (value_length && !ht_setting_parse(setting, value, settings, complaint)) {
        ht_text_format(complaint, "; using the default, %s",
                       setting->fallback ? setting->fallback : setting->implied);
    }
}

static bool is_forwarded(const char *entry, char *const *environment)
{
    if (!ht_starts_with(entry, HT_FORWARDED_PREFIX PREFIX))
        return false;
    entry += strlen(HT_FORWARDED_PREFIX);
    const struct ht_setting *setting = find_setting(entry, strcspn(entry, "="));
    return setting && !ht_environment_get(environment, setting->name);
}

void ht_settings_load(struct ht_settings *settings, char *const *environment,
                      void (*warn)(const char *message, void *context), void *context)
{
    memset(settings, 0, sizeof *settings);
    for (int kind = 0; kind < HT_CLASS_COUNT; kind++)
        settings->class_timeout[kind] = -1;
    for (const struct ht_setting *row = ht_setting_table; row < ht_setting_table + ht_setting_count; row++)
        if (row->fallback)
            row->type->parse(row->type, row->fallback, (char *)settings + row->offset);

    for (char *const *whole = environment; environment && *environment; environment++) {
        char message[320];
        struct ht_text complaint = HT_TEXT(message);
        if (ht_starts_with(*environment, PREFIX))
            apply(*environment, settings, &complaint);
        else if (is_forwarded(*environment, whole))
            apply(*environment + strlen(HT_FORWARDED_PREFIX), settings, &complaint);
        if (complaint.length && warn)
            warn(message, context);
    }
    for (int kind = 0; kind < HT_CLASS_COUNT; kind++)
        if (settings->class_timeout[kind] < 0)
            settings->class_timeout[kind] = settings->timeout;
}

int64_t ht_shortest_timeout(const struct ht_settings *settings)
{
    int64_t shortest = settings->idle_timeout;
    for (int kind = 0; kind < HT_CLASS_COUNT; kind++)
        if (settings->class_timeout[kind] && (!shortest || settings->class_timeout[kind] < shortest))
            shortest = settings->class_timeout[kind];
    return shortest;
}

const char *ht_action_name(enum ht_action which)
{
    return which < HT_ACTION_COUNT ? actions[which] : "";
}

const char *ht_class_name(enum ht_class class)
{
    static const char *const names[] = {"register", "context", "sync", "progress", "mpi", "nccl"};
    return class < HT_CLASS_COUNT ? names[class] : "";
}
