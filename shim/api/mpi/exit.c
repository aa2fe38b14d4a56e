#include "shim/api/mpi/exit.h"

#include "shim/api/mpi/errors.h"
#include "shim/elf/modules.h"
#include "shim/elf/symbols.h"
#include "shim/log/log.h"
#include "shim/stack/image.h"
#include "shim/state/process.h"
#include "shim/watch/snapshot.h"
#include "shim/watch/watchdog.h"

#include <string.h>

static int early_for; /* a pid, so that a forked child does not inherit it */
static bool initialized, has_session;

void ht_mpi_exit_note_session(void)
{
    HT_STORE(has_session, true);
}

void ht_mpi_exit_expect(bool early)
{
    HT_STORE(initialized, true);
    HT_STORE(early_for, early ? ht_identity.pid : 0);
}

/* Open MPI has one function that ends a rank. MPICH calls exit itself when it is used outside its lifetime.
 */
static bool is_by_mpi(const struct ht_stack *stack)
{
    static const char *const exiting[] = {"libhangtrap", "libc.", "libc-", NULL};
    struct ht_module module;
    bool calls_exit = true;

    for (unsigned i = 0; i < stack->count && ht_module_find(stack->address[i] - 1, &module); i++) {
        struct ht_object object = {module.bias, (const void *)module.dynamic};
        const ElfW(Sym) *abort = ht_symbol_find(object, "ompi_mpi_abort", NULL);
        if (abort && stack->address[i] - 1 - module.bias - abort->st_value < abort->st_size)
            return true;
        /* Behind a signal's frame is only the code that a handler interrupted. */
        calls_exit &= i == 0 || !(stack->flags[i] & HT_FRAME_EXACT);
        if (calls_exit && ht_symbol_find(object, "MPIR_Dup_fn", NULL))
            return true;
        calls_exit &= ht_has_prefix(basename(module.path), exiting);
    }
    return false;
}

static void log_exit(void *context)
{
    const struct ht_mpi_fatal *fatal = context;
    struct ht_stack stack;

    ht_image_open(false);
    ht_interruption_unwind(&fatal->where, ht_slot_of(fatal->where.tid), &stack);
    ht_image_close();
    if (fatal->error && is_by_mpi(&stack)) {
        if (ht_mpi_claim_abort())
            ht_mpi_log_fatal(fatal);
    } else if (!fatal->stage) {
        struct ht_text json = ht_long_record();
        ht_log_begin(&json, "mpi_exit");
        ht_json_interrupted(&json, &fatal->where);
        ht_log_event(&json);
    }
}

/* The watchdog does the unwinding, since this may be a signal handler on a damaged stack. */
void ht_mpi_exit_check(int code)
{
    static struct ht_mpi_fatal fatal;
    static ucontext_t context;
    static int checked_by;
    bool early = HT_LOAD(early_for) == ht_identity.pid;

    if ((!early && !code) || !ht_process_is_watched() || ht_thread_is_ours(ht_gettid()) ||
        HT_SWAP(checked_by, ht_identity.pid) == ht_identity.pid || getcontext(&context) != 0)
        return;
    fatal.error = code;
    fatal.stage = early || HT_LOAD(has_session) ? NULL : HT_LOAD(initialized) ? "after" : "before";
    fatal.where.tid = ht_gettid();
    ht_arch_registers(&fatal.where.registers, &context);
    ht_watchdog_delegate(log_exit, &fatal);
}
