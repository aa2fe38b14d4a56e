/* The watched APIs. Each gives one descriptor, start.c lists them, and they are the only way in which a lower
 * layer reaches a higher one. Any context. */
#ifndef HT_BASE_API_H
#define HT_BASE_API_H

#include "common/settings.h"

/* A row of an API's calls.def is HT_CALL(name, class, manner, ...); the further columns are the API's own. */
enum ht_manner {
    HT_MANNER_CALL, /* returning is an achievement */
    HT_MANNER_TEST, /* may return in vain; recorded with its caller and arguments */
    HT_MANNER_POLL, /* the same, but too hot to record more than its name */
};

struct ht_call_info {
    const char *name;
    enum ht_class class;
    enum ht_manner manner;
};

#define HT_CALL_INFO(name, class, manner) {#name, HT_CLASS_##class, HT_MANNER_##manner},

/* Each API takes a number that no other has, and gives its rows consecutive ids from here. */
#define HT_FIRST_ID(number) (512 * (number) + 1)

enum { HT_CALL_NONE, HT_CALL_ARGS = 6 };

/* One call. `aux` and `arg` mean what its API says. */
struct ht_call {
    uintptr_t caller;
    uint32_t aux, id;
    uintptr_t arg[HT_CALL_ARGS];
};

/* The vain tests that a thread has made since it last achieved anything. */
struct ht_loop {
    const struct ht_slot *slot;
    uint32_t tests; /* at least so many */
};

/* Any member but the name may be absent. */
struct ht_api {
    const char *name;
    const struct ht_call_info *calls;
    unsigned first_id, call_count;

    /* These add members to the open JSON object, while the program runs on: they take no lock, allocate
     * nothing, call nothing in the API, and read the program's memory only through ht_peek. `open` is false
     * for a call that has returned, whose pointers are stale. A loop's `call` is its latest test. The
     * process gets 8 KiB. */
    void (*describe_call)(struct ht_text *json, const struct ht_call *call, bool open);
    void (*describe_loop)(struct ht_text *json, const struct ht_call *call, const struct ht_loop *loop);
    void (*describe_process)(struct ht_text *json);
    void (*describe_snapshot)(struct ht_text *json); /* more of it, too dear for a job that may be healthy */
    const char *(*error_name)(int error);

    /* How the file names begin of the libraries that the log lists; the last is NULL. */
    const char *const *libraries;
    /* The same for those that make a process a rank, if a launcher names it as one. */
    const char *const *rank_libraries;
    /* Returns a library's release, given its name up to the first dot, or NULL to go by its file name. */
    const char *(*library_version)(const char *name);

    /* How the names begin that dlsym is to route; the last is NULL. See shim/elf/route.h. */
    const char *const *symbols;
    /* Returns what dlsym is to give, `real` or its `wrapper`, for an API that has its own rule. */
    void *(*route)(const char *name, void *real, void *wrapper);

    /* For an API whose polls also report keep-alives: returns their interval, or 0 if they are off. */
    int64_t (*keepalive_ms)(void);

    void (*at_load)(void);     /* in the shim's constructor, unless it is disabled */
    void (*at_watch)(void);    /* on the thread that starts the watchdog, once that runs */
    void (*at_tick)(void);     /* on the watchdog */
    void (*at_abort)(void);    /* on the watchdog, before the action ends the process */
    void (*at_crash)(void);    /* on the watchdog, once a fatal signal is logged */
    void (*at_fork)(void);     /* in the child */
    void (*at_exit)(int code); /* on the thread that exits, which may be in a signal handler */
};

/* For start.c. The list goes through a section, since another library's constructor can make a watched call
 * before the shim's has run. */
#define HT_LIST_APIS(...)                    \
    static const struct ht_api *const apis[] \
        __attribute__((used, section("ht_apis"), aligned(8))) = {__VA_ARGS__}

/* Returns the API at a place in that list, or NULL past its end. */
const struct ht_api *ht_api_at(unsigned index);

/* Calls one hook of every API that has it. */
#define HT_CALL_HOOKS(hook, ...)                     \
    for (unsigned each = 0; ht_api_at(each); each++) \
        if (ht_api_at(each)->hook)                   \
    ht_api_at(each)->hook(__VA_ARGS__)

/* Ids may come from shared memory, so an invalid one gives a nameless API and a nameless call of no class. */
const struct ht_api *ht_api_of(unsigned id);
const struct ht_call_info *ht_call_info(unsigned id);

#endif
