/* Records what maintainers always ask for; see FACTS in hangtrap-log(5). Writer thread. The program may be
 * changing its environment and arguments meanwhile, so both are read through ht_peek. */
#include "shim/log/facts.h"

#include "common/logformat.h"
#include "common/privacy.h"
#include "common/probe.h"
#include "shim/base/api.h"
#include "shim/base/peek.h"
#include "shim/base/program.h"
#include "shim/elf/modules.h"
#include "shim/log/log.h"
#include "shim/state/process.h"

#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

/* The most bytes that each list may take, so that no list crowds out another. */
enum { COMMAND_ROOM = 2048, ADAPTER_ROOM = 5120, LIBRARY_ROOM = 8192, SETTING_ROOM = 14336, OWN_ROOM = 1024 };
enum { MAX_WORD = 4096, MAX_VARIABLES = 65536 };
_Static_assert(COMMAND_ROOM + ADAPTER_ROOM + LIBRARY_ROOM + SETTING_ROOM + 1024 <= HT_RECORD_MAX, "too long");

/* A list being written. An item that passes `limit` is taken back whole. */
struct list {
    struct ht_text *json;
    size_t limit, kept;
    bool *cut;
};

static struct list list_of(struct ht_text *json, size_t room, bool *cut)
{
    return (struct list){json, json->length + room, json->length, cut};
}

static bool keep_item(struct list *list)
{
    bool fits = !list->json->overflow && list->json->length <= list->limit;

    if (fits) {
        list->kept = list->json->length;
    } else {
        ht_json_rewind(list->json, list->kept);
        *list->cut = true;
    }
    return fits;
}

static void add_known(struct ht_text *json, const char *key, const char *value)
{
    if (value && value[0])
        ht_json_string(json, key, value);
}

/* A NULL-terminated vector of strings, being read. */
struct words {
    char **vector;
    struct ht_window pointers, strings;
};

/* Copies string `index`. Returns false at the end. */
static bool peek_word(struct words *words, size_t index, char word[MAX_WORD])
{
    uintptr_t address;
    return ht_peek_through(&words->pointers, (uintptr_t)(words->vector + index), &address, sizeof address) &&
           address && ht_peek_string(&words->strings, address, word, MAX_WORD);
}

static void add_command(struct ht_text *json, bool *cut)
{
    struct words arguments = {.vector = ht_program.argv};
    char word[MAX_WORD];
    bool secret_follows = false;

    ht_json_array(json, "command");
    struct list list = list_of(json, COMMAND_ROOM, cut);
    for (int i = 0; i < ht_program.argc && peek_word(&arguments, (size_t)i, word); i++) {
        if (i > 0)
            ht_make_argument_public(word, sizeof word, &secret_follows);
        ht_json_string(json, NULL, word);
        if (!keep_item(&list))
            break;
    }
    ht_json_end_array(json);
}

static void add_settings(struct ht_text *json, enum ht_variable_kind kind, size_t room, bool *cut)
{
    char name[MAX_WORD];
    struct words variables = {.vector = __atomic_load_n(&environ, __ATOMIC_RELAXED)};

    ht_json_object(json, "environment");
    struct list list = list_of(json, room, cut);
    for (size_t i = 0; variables.vector && i < MAX_VARIABLES && peek_word(&variables, i, name); i++) {
        char *value = strchr(name, '=');
        if (!value || ht_variable_kind(name) != kind)
            continue;
        *value++ = '\0';
        ht_json_string(json, name, ht_public_value(name, value));
        keep_item(&list);
    }
    ht_json_end_object(json);
}

static const struct ht_api *api_of_library(const char *file)
{
    const struct ht_api *api;
    for (unsigned i = 0; (api = ht_api_at(i)) && !ht_has_prefix(file, api->libraries); i++)
        continue;
    return api;
}

static bool is_of_interest(const char *file)
{
    return api_of_library(file) != NULL;
}

static bool add_library(const struct ht_module *module, void *context)
{
    struct list *list = context;
    const char *file = basename(module->path), *version = NULL;
    char name[HT_PROBE_WORD], real[HT_PATH_MAX];

    HT_FORMAT(name, "%s", file);
    name[strcspn(name, ".-")] = '\0'; /* Python wheels put a hash after a dash */
    ht_probe_real_path(module->path, real, sizeof real);
    const struct ht_api *api = api_of_library(file);
    if (api && api->library_version)
        version = api->library_version(name);

    ht_json_object(list->json, NULL);
    ht_json_string(list->json, "name", name);
    ht_json_string(list->json, "path", module->path);
    if (strcmp(real, module->path) != 0)
        ht_json_string(list->json, "file", real);
    add_known(list->json, "version", version ? version : ht_library_version(real));
    add_known(list->json, "build_id", module->build_id);
    ht_json_end_object(list->json);
    keep_item(list);
    return true;
}

static void add_adapter(const struct ht_adapter *adapter, void *context)
{
    struct list *list = context;
    struct ht_text *json = list->json;

    ht_json_object(json, NULL);
    ht_json_string(json, "name", adapter->name);
    add_known(json, "driver", adapter->driver);
    add_known(json, "firmware", adapter->firmware);
    ht_json_array(json, "ports");
    for (unsigned i = 0; i < adapter->port_count; i++) {
        ht_json_object(json, NULL);
        ht_json_string(json, "state", adapter->ports[i].state);
        add_known(json, "rate", adapter->ports[i].rate);
        add_known(json, "link_layer", adapter->ports[i].link_layer);
        ht_json_end_object(json);
    }
    ht_json_end_array(json);
    ht_json_end_object(json);
    keep_item(list);
}

static void add_node(struct ht_text *json, bool *cut)
{
    struct utsname system;
    char nvidia[HT_PROBE_WORD];

    if (uname(&system) == 0) {
        ht_json_string(json, "kernel", system.release);
        ht_json_string(json, "machine", system.machine);
    }
    if (ht_probe_nvidia_version(nvidia))
        ht_json_string(json, "nvidia", nvidia);
    add_known(json, "peer_memory", ht_probe_peer_memory());
    ht_json_int(json, "memlock", ht_probe_limit(RLIMIT_MEMLOCK));
    ht_json_int(json, "stack_limit", ht_probe_limit(RLIMIT_STACK));
    ht_json_int(json, "max_map_count", ht_probe_max_map_count());

    ht_json_array(json, "adapters");
    struct list list = list_of(json, ADAPTER_ROOM, cut);
    ht_probe_adapters(add_adapter, &list);
    ht_json_end_array(json);
}

static uint64_t define_facts(struct ht_text json)
{
    bool cut = false;

    ht_log_begin_definition(&json, "facts");
    add_command(&json, &cut);
    add_node(&json, &cut);
    ht_json_array(&json, "libraries");
    struct list list = list_of(&json, LIBRARY_ROOM, &cut);
    ht_modules_each(is_of_interest, add_library, &list);
    ht_json_end_array(&json);
    add_settings(&json, HT_VARIABLE_SHARED, SETTING_ROOM, &cut);
    if (cut)
        ht_json_bool(&json, "cut", true);
    return ht_log_define(&json);
}

void ht_facts_log(void)
{
    static char buffer[HT_RECORD_MAX];
    static uint64_t logged;
    static int logged_by; /* a forked child inherits `logged` */
    uint64_t id = define_facts(HT_TEXT(buffer));
    int64_t size, available;
    bool cut = false;

    if (id == logged && logged_by == ht_identity.pid)
        return;
    logged = id;
    logged_by = ht_identity.pid;

    struct ht_text json = HT_TEXT(buffer);
    ht_log_begin(&json, "setup");
    ht_json_hex(&json, "facts", id);
    if (ht_probe_space("/dev/shm", &size, &available)) {
        ht_json_int(&json, "shm_size", size);
        ht_json_int(&json, "shm_free", available);
    }
    add_settings(&json, HT_VARIABLE_OWN, OWN_ROOM, &cut);
    ht_log_event(&json);
}
