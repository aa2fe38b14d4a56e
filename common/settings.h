/* The table of settings and its parser. Nothing here allocates, so a crashing process may call it. */
#ifndef HT_SETTINGS_H
#define HT_SETTINGS_H

#include "common/text.h"

#include <string.h>

#define HT_PATH_MAX 1024
#define HT_GPU_DUMP_MS 6000 /* that an action waits for a dump of the GPU */
#define HT_JOB_MAX 128
#define HT_MOST_SLOTS 1024

/* Open MPI passes variables that start with this to other hosts. A setting under this prefix applies where
 * its plain name is unset. */
#define HT_FORWARDED_PREFIX "OMPI_"

/* Each watched call has a class, and each class a timeout. */
enum ht_class {
    HT_CLASS_REGISTER,
    HT_CLASS_CONTEXT,
    HT_CLASS_SYNC,
    HT_CLASS_PROGRESS,
    HT_CLASS_MPI,
    HT_CLASS_NCCL,
    HT_CLASS_COUNT
};

/* Says whether the calls of a class wait for other processes. */
static inline bool ht_class_waits_for_peers(enum ht_class class)
{
    return class == HT_CLASS_MPI || class == HT_CLASS_NCCL || class == HT_CLASS_PROGRESS;
}

enum ht_action { HT_ACTION_REPORT, HT_ACTION_ABORT, HT_ACTION_CORE, HT_ACTION_STOP, HT_ACTION_COUNT };
enum { HT_SERIALIZE_CUDA = 1, HT_SERIALIZE_VERBS = 2, HT_SERIALIZE_CONTEXT = 4, HT_SERIALIZE_ALL = 8 };

/* Durations are in milliseconds. A timeout of 0 means never. */
struct ht_settings {
    int64_t timeout, class_timeout[HT_CLASS_COUNT], grace, heartbeat, lock_wait;
    int action, serialize, slots, retries, faults, proof, gpu_dump, disable;
    char dir[HT_PATH_MAX], job[HT_JOB_MAX], on_stall[HT_PATH_MAX];
    int64_t idle_timeout;
};

struct ht_setting_type;

struct ht_setting {
    const char *name;     /* with the HANGTRAP_ prefix */
    const char *fallback; /* the default, as a user would type it; NULL if `implied` describes it */
    const char *implied;
    const struct ht_setting_type *type;
    size_t offset;
    const char *help;
};

extern const struct ht_setting ht_setting_table[];
extern const size_t ht_setting_count;

/* Fills `settings` from an environment. Each bad value or unknown HANGTRAP_ name yields one call of
 * `warn`, which may be NULL, and leaves the default in place. */
void ht_settings_load(struct ht_settings *settings, char *const *environment,
                      void (*warn)(const char *message, void *context), void *context);

/* Returns the row with this name, or NULL. */
const struct ht_setting *ht_setting_find(const char *name);

/* Stores one value. On a bad one, returns false and appends what is wrong to `complaint`. */
bool ht_setting_parse(const struct ht_setting *setting, const char *value, struct ht_settings *settings,
                      struct ht_text *complaint);

/* Appends a setting's value, as a user would type it. */
void ht_setting_show(const struct ht_setting *setting, const struct ht_settings *settings,
                     struct ht_text *out);

/* Parses "500ms", "90", "1.5m", "2h", "1:30:00" or "off" (0). Returns false if it is none of these. */
bool ht_parse_duration(const char *value, int64_t *milliseconds);

/* Returns the shortest timeout of any class, or 0 if all are off. */
int64_t ht_shortest_timeout(const struct ht_settings *settings);

/* Return names as logs and settings give them. */
const char *ht_action_name(enum ht_action action);
const char *ht_class_name(enum ht_class class);

/* Returns a variable's value in an environment, or NULL if it is unset or empty. */
static inline const char *ht_environment_get(char *const *environment, const char *name)
{
    size_t length = strlen(name);
    for (; environment && *environment; environment++)
        if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
            return (*environment)[length + 1] ? *environment + length + 1 : NULL;
    return NULL;
}

#endif
