#include "shim/log/writer.h"

#include "shim/base/system.h"
#include "shim/log/console.h"
#include "shim/log/control.h"
#include "shim/log/directory.h"
#include "shim/log/facts.h"
#include "shim/log/log.h"
#include "shim/log/queue.h"
#include "shim/log/state.h"
#include "shim/state/table.h"

static bool facts_wanted, state_wanted, state_is_final;

void ht_log_want_facts(void)
{
    HT_STORE(facts_wanted, true);
    ht_queue_ring();
}

void ht_writer_want_state(bool final)
{
    HT_STORE(state_is_final, final);
    HT_STORE(state_wanted, true);
}

static void deliver(const struct ht_entry *entry)
{
    if (entry->destination == HT_TO_STDERR)
        ht_console_write(entry->bytes, entry->length);
    else if (!(entry->key && ht_once_has(entry->key)) && ht_directory_append(entry->bytes, entry->length) &&
             entry->key)
        ht_once_add(entry->key);
}

static void deliver_message(const struct ht_entry *entry)
{
    if (entry->destination == HT_TO_STDERR)
        deliver(entry);
}

void ht_writer_give_up(void)
{
    ht_queue_drain(deliver_message);
}

static void drain(void)
{
    ht_queue_drain(deliver);
    ht_directory_sync();
}

void ht_writer_pass(void)
{
    ht_queue_adopt(drain);
    drain();
    ht_control_send();
    if (HT_SWAP(facts_wanted, false))
        ht_facts_log();
    if (HT_SWAP(state_wanted, false))
        ht_state_write(HT_LOAD(state_is_final));
    drain();
}

void ht_writer_reset(void)
{
    ht_log_reset();
    ht_directory_reset();
    state_wanted = false;
}
