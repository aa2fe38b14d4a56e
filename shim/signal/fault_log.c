#include "shim/signal/fault_log.h"

#include "shim/base/mappings.h"
#include "shim/base/signals.h"
#include "shim/elf/modules.h"
#include "shim/log/directory.h"
#include "shim/log/log.h"
#include "shim/log/writer.h"
#include "shim/pin/ledger.h"
#include "shim/stack/unwind.h"
#include "shim/state/process.h"
#include "shim/state/slot.h"
#include "shim/state/table.h"
#include "shim/watch/begin.h"
#include "shim/watch/end.h"
#include "shim/watch/helper.h"
#include "shim/watch/sampler.h"
#include "shim/watch/snapshot.h"
#include "shim/watch/watchdog.h"

#include <string.h>

#define LOAD_MS 1000
#define WRITE_MS 2000

static void announce(const struct ht_fault *fault, const struct ht_watch *watch)
{
    char buffer[400];
    struct ht_text line = HT_TEXT(buffer);
    struct ht_module module;
    uintptr_t pc = fault->pc;

    if (!ht_once_add(ht_hash_string(HT_HASH_SEED, "fault")))
        return;
    ht_text_add(&line, ht_signal_name(fault->signal));
    if (fault->code > 0)
        ht_text_format(&line, " at address 0x%lx%s", fault->address,
                       fault->overflowed ? " (stack overflow)" : "");
    if (ht_module_find(pc, &module)) {
        const char *slash = strrchr(module.path, '/');
        ht_text_format(&line, " in %s+0x%lx", slash ? slash + 1 : module.path, pc - module.bias);
    }
    if (watch && watch->last.frame)
        ht_text_format(&line, ", under %s", ht_call_info(watch->last.id)->name);
    ht_say("%s", buffer);
    ht_directory_advertise();
}

static void log_fault(const struct ht_fault *fault, const struct ht_interruption *where, bool unfinished)
{
    struct ht_text json = ht_long_record();

    ht_log_begin(&json, "fault");
    ht_json_string(&json, "signal", ht_signal_name(fault->signal));
    ht_json_int(&json, "code", fault->code);
    ht_json_fixed(&json, "began", fault->began_us, 6);
    ht_json_interrupted(&json, where);
    if (fault->handler)
        ht_json_caller(&json, "handler", fault->handler);
    if (unfinished)
        ht_json_bool(&json, "unfinished", true);
    if (fault->gave_up)
        ht_json_bool(&json, "gave_up", true);
    if (fault->overflowed) {
        ht_json_bool(&json, "overflow", true);
        ht_json_int(&json, "stack_size", (int64_t)fault->overflowed);
        ht_json_bool(&json, "main", fault->tid == ht_identity.pid);
    }
    if (fault->code > 0) {
        ht_json_hex(&json, "address", fault->address);
        ht_json_mappings(&json, fault->address, 1);
        ht_json_ledger(&json, fault->address, 1);
    } else {
        ht_json_int(&json, "sender", fault->sender);
    }
    ht_log_event(&json);
    announce(fault, ht_watch_of(fault->tid));
    ht_log_want_facts();
}

void ht_fault_log_unfinished(const struct ht_fault *fault, const struct ht_registers *registers)
{
    log_fault(fault, &(struct ht_interruption){.tid = fault->tid, .registers = *registers}, true);
}

/* Static, since whoever logs it may outlast the wait for that. */
static struct {
    struct ht_fault fault;
    struct ht_interruption where;
    int end_signal;
} fatal;

static void log_fatal(void *context __attribute__((unused)))
{
    log_fault(&fatal.fault, &fatal.where, false);
    HT_CALL_HOOKS(at_crash);
}

static void load_unwinder(void *context __attribute__((unused)))
{
    ht_unwind_load();
}

static void log_late(void *context)
{
    if (!ht_process_start_late())
        return;
    ht_writer_pass(); /* settles the directory's name, which the announcement gives */
    log_fatal(context);
    if (fatal.end_signal)
        ht_process_log_end(0, fatal.end_signal);
    if (ht_table_leave())
        ht_writer_want_state(true);
    ht_writer_pass();
}

void ht_fault_log_fatal(const struct ht_fault *fault, int end_signal)
{
    static struct ht_helper loader, logger;

    fatal.fault = *fault;
    fatal.end_signal = end_signal;
    if (ht_process_is_watched()) {
        if (fault->signal == SIGABRT && (fatal.fault.gave_up = ht_watchdog_give_up()))
            fatal.fault.began_us = ht_now_us(); /* it follows the stall */
        ht_interruption_take(&fatal.where, fault->context);
        ht_watchdog_delegate(log_fatal, NULL);
        if (end_signal)
            ht_process_end(0, end_signal);
        return;
    }
    /* The loader or malloc may be what crashed, and the directory may hang. In helpers, none of that can keep
     * the process from dying. */
    ht_bypassing = true;
    ht_helper_run(&loader, load_unwinder, NULL, LOAD_MS);
    ht_interruption_take(&fatal.where, fault->context);
    ht_helper_run(&logger, log_late, NULL, WRITE_MS);
}
