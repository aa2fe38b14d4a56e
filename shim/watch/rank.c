#include "shim/watch/rank.h"

#include "shim/elf/objects.h"
#include "shim/state/process.h"
#include "shim/state/slot.h"
#include "shim/watch/begin.h"

#include <errno.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

static bool undecided;
static int loaded_by; /* a forked child may have inherited dl_iterate_phdr's lock, held */

static void start(void)
{
    int saved = errno;
    ht_bypassing = true;
    ht_process_start();
    ht_bypassing = false;
    errno = saved;
}

static bool is_in_question(void)
{
    return HT_LOAD(undecided) && HT_LOAD(ht_phase) == HT_PHASE_UNSTARTED && !ht_identity.forked &&
           !ht_bypassing;
}

static bool makes_a_rank(const char *path)
{
    const struct ht_api *api;
    for (unsigned i = 0; (api = ht_api_at(i)); i++)
        if (ht_has_prefix(basename(path), api->rank_libraries))
            return true;
    return false;
}

static void decide(void)
{
    struct ht_launch launch;
    int saved = errno;
    HT_STORE(undecided, false);
    ht_launch_detect(&launch, environ);
    errno = saved;
    if (launch.launcher && !ht_is_launcher_program(program_invocation_short_name))
        start();
}

void ht_rank_check_library(const char *path)
{
    if (is_in_question() && makes_a_rank(path))
        decide();
}

enum { GO_ON, NOTHING_NEW, FOUND };

static int look_at(struct dl_phdr_info *object, size_t size __attribute__((unused)), void *first)
{
    static unsigned long long loads_seen;
    if (HT_SWAP(*(bool *)first, false) && HT_SWAP(loads_seen, object->dlpi_adds) == object->dlpi_adds)
        return NOTHING_NEW;
    return makes_a_rank(object->dlpi_name) ? FOUND : GO_ON;
}

void ht_rank_check_loaded(void)
{
    bool first = true;
    if (is_in_question() && ht_identity.pid == loaded_by && ht_objects_each(look_at, &first) == FOUND)
        decide();
}

void ht_rank_begin(void)
{
    loaded_by = ht_identity.pid;
    HT_STORE(undecided, true);
    ht_rank_check_loaded();
}

void ht_rank_check_forked(void)
{
    if (ht_identity.forked && HT_LOAD(ht_phase) == HT_PHASE_UNSTARTED && !ht_bypassing)
        start();
}
