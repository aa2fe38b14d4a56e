#include "shim/stack/libunwind.h"

#include "shim/base/system.h"
#include "shim/elf/symbols.h"
#include "shim/elf/unwinder.h"
#include "shim/stack/image.h"

#include <string.h>

#if __has_include(<libunwind.h>)
#include <libunwind.h>
#endif

#ifdef UNW_TARGET /* LLVM's header of the same name lacks this, and the remote interface */

#define QUOTE(word) #word
#define NAME_OF(macro) QUOTE(macro)
#define UNUSED __attribute__((unused))

/* Exported for libunwind's own remote unwinders, but in no header. */
#define unw_search_table UNW_OBJ(dwarf_search_unwind_table)
int unw_search_table(unw_addr_space_t space, unw_word_t pc, unw_dyn_info_t *table, unw_proc_info_t *info,
                     int need_unwind_info, void *context);

static struct {
    __typeof__(unw_create_addr_space) *create_addr_space;
    __typeof__(unw_init_remote) *init_remote;
    __typeof__(unw_step) *step;
    __typeof__(unw_get_reg) *get_reg;
    __typeof__(unw_search_table) *search_table;
    unw_addr_space_t space;
    unw_cursor_t cursor;
    bool usable, has_load_offset, lost;
} unw;

static int find_proc_info(unw_addr_space_t space, unw_word_t pc, unw_proc_info_t *info, int need_unwind_info,
                          void *context)
{
    struct ht_unwind_table table;
    int result = -UNW_ENOINFO;

    if (ht_image_unwind_table(pc, &table)) {
        unw_dyn_remote_table_info_t remote = {
            .segbase = table.base, .table_len = table.count, .table_data = table.entries};
        unw_dyn_info_t described[2] = {
            {.start_ip = table.start, .end_ip = table.end, .format = UNW_INFO_FORMAT_REMOTE_TABLE}};

        /* Version 1.6 put a word before the union and kept the soname, so the library's layout may not be
         * the header's. The second element is room for that. */
        size_t at = offsetof(unw_dyn_info_t, format) + sizeof(unw_word_t) * (1 + unw.has_load_offset);
        memcpy((char *)described + at, &remote, sizeof remote);
        result = unw.search_table(space, pc, described, info, need_unwind_info, context);
    }
    /* With no table it would guess from the frame pointer, and the guess would pass for a fact. */
    unw.lost |= result < 0;
    return result < 0 ? -UNW_EUNSPEC : result;
}

static void put_unwind_info(unw_addr_space_t space UNUSED, unw_proc_info_t *info UNUSED, void *context UNUSED)
{
}

static int get_dyn_info_list_addr(unw_addr_space_t space UNUSED, unw_word_t *address UNUSED,
                                  void *context UNUSED)
{
    return -UNW_ENOINFO;
}

static int access_mem(unw_addr_space_t space UNUSED, unw_word_t address, unw_word_t *value, int write,
                      void *context UNUSED)
{
    return !write && ht_image_read(address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

static int access_reg(unw_addr_space_t space UNUSED, unw_regnum_t number, unw_word_t *value, int write,
                      void *context)
{
    const struct ht_registers *registers = context;
    if (write || number < 0 || number > HT_REG_PC || !(registers->known >> number & 1)) {
        unw.lost = true;
        return -UNW_EBADREG;
    }
    *value = registers->value[number];
    return 0;
}

static int access_fpreg(unw_addr_space_t space UNUSED, unw_regnum_t number UNUSED, unw_fpreg_t *value UNUSED,
                        int write UNUSED, void *context UNUSED)
{
    return -UNW_EBADREG;
}

uintptr_t ht_libunwind_load(void)
{
    /* libunwind copies as many accessors as its own version has. */
    static unw_accessors_t accessors[2] = {{.find_proc_info = find_proc_info,
                                            .put_unwind_info = put_unwind_info,
                                            .get_dyn_info_list_addr = get_dyn_info_list_addr,
                                            .access_mem = access_mem,
                                            .access_reg = access_reg,
                                            .access_fpreg = access_fpreg}};

    const struct link_map *library = ht_unwinder_library();
#define BIND(name) (*(void **)&unw.name = ht_symbol_address(ht_object_of(library), NAME_OF(unw_##name), NULL))
    if (library && BIND(init_remote) && BIND(step) && BIND(get_reg) && BIND(search_table) &&
        BIND(create_addr_space))
        unw.space = unw.create_addr_space(accessors, 0);
#undef BIND
    return unw.space ? (uintptr_t)unw.step : 0;
}

/* Says whether one step from its own frame arrives at its caller. */
static __attribute__((noinline)) bool unwinds_itself(void)
{
    ucontext_t context;
    struct ht_registers registers;
    uintptr_t pc, sp;

    if (getcontext(&context) != 0)
        return false;
    ht_arch_registers(&registers, &context);
    ht_image_open(false);
    return ht_libunwind_start(&registers) && ht_libunwind_step(&pc, &sp) == HT_STEP_DONE &&
           pc == (uintptr_t)__builtin_return_address(0);
}

bool ht_libunwind_prepare(void)
{
    ht_prefault(&unw, sizeof unw);
    for (int layout = 1; unw.space && layout >= 0; layout--) {
        unw.usable = true;
        unw.has_load_offset = layout;
        if (unwinds_itself())
            return true;
    }
    return unw.usable = false;
}

bool ht_libunwind_start(const struct ht_registers *registers)
{
    return unw.usable && unw.init_remote(&unw.cursor, unw.space, (void *)registers) == 0;
}

enum ht_step ht_libunwind_step(uintptr_t *pc, uintptr_t *sp)
{
    unw.lost = false;
    int result = unw.step(&unw.cursor);
    if (result < 0 || unw.lost)
        return HT_STEP_FAILED;
    if (result == 0)
        return HT_STEP_OUTERMOST;
    if (unw.get_reg(&unw.cursor, UNW_REG_IP, pc) != 0 || unw.get_reg(&unw.cursor, UNW_REG_SP, sp) != 0)
        return HT_STEP_FAILED;
    *pc = ht_arch_code_address(*pc);
    return *pc ? HT_STEP_DONE : HT_STEP_OUTERMOST;
}

#else /* As for a cross compiler. The shim then behaves as where libunwind is not installed. */

uintptr_t ht_libunwind_load(void)
{
    return 0;
}

bool ht_libunwind_prepare(void)
{
    return false;
}

bool ht_libunwind_start(const struct ht_registers *registers __attribute__((unused)))
{
    return false;
}

enum ht_step ht_libunwind_step(uintptr_t *pc, uintptr_t *sp)
{
    *pc = *sp = 0;
    return HT_STEP_FAILED;
}

#endif
