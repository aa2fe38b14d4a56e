#include "shim/stack/libunwind.h"

#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/stack/image.h"

#include <dlfcn.h>

/* The few parts of libunwind's ABI that are needed, so that the shim builds where it is not installed. */
enum { UNW_EUNSPEC = 1, UNW_EBADREG = 3, UNW_EINVAL = 8, UNW_ENOINFO = 10, UNW_INFO_FORMAT_REMOTE_TABLE = 2 };

struct table_info {
    void *next, *previous;
    uintptr_t start, end, gp;
    int32_t format, padding;
    uintptr_t words[8]; /* from version 1.5 a load offset; then name, base, length in words, entries */
};

struct accessors {
    int (*find_proc_info)(void *space, uintptr_t pc, void *info, int need_unwind_info, void *context);
    void (*put_unwind_info)(void *space, void *info, void *context);
    int (*get_dyn_info_list_addr)(void *space, uintptr_t *address, void *context);
    int (*access_mem)(void *space, uintptr_t address, uintptr_t *value, int write, void *context);
    int (*access_reg)(void *space, int number, uintptr_t *value, int write, void *context);
    int (*access_fpreg)(void *space, int number, void *value, int write, void *context);
    void *unused[12];
};

static struct {
    void *(*create_addr_space)(struct accessors *accessors, int byte_order);
    int (*init_remote)(void *cursor, void *space, void *context);
    int (*step)(void *cursor);
    int (*get_reg)(void *cursor, int number, uintptr_t *value);
    int (*dwarf_search_unwind_table)(void *space, uintptr_t pc, struct table_info *table, void *info,
                                     int need, void *context);
    void *space;
    bool usable, has_load_offset, lost;
    uintptr_t cursor[HT_ARCH_CURSOR_WORDS] __attribute__((aligned(16)));
} unw;

static int find_proc_info(void *space, uintptr_t pc, void *info, int need_unwind_info, void *context)
{
    struct ht_unwind_table table;
    int result = -UNW_ENOINFO;

    if (ht_image_unwind_table(pc, &table)) {
        struct table_info described = {
            .start = table.start, .end = table.end, .format = UNW_INFO_FORMAT_REMOTE_TABLE};
        uintptr_t *words = described.words + unw.has_load_offset;
        words[1] = table.base;
        words[2] = table.count;
        words[3] = table.entries;
        result = unw.dwarf_search_unwind_table(space, pc, &described, info, need_unwind_info, context);
    }
    /* With no table it would guess from the frame pointer, and the guess would pass for a fact. */
    unw.lost |= result < 0;
    return result < 0 ? -UNW_EUNSPEC : result;
}

#define UNUSED __attribute__((unused))

static void put_unwind_info(void *space UNUSED, void *info UNUSED, void *context UNUSED)
{
}

static int get_dyn_info_list_addr(void *space UNUSED, uintptr_t *address UNUSED, void *context UNUSED)
{
    return -UNW_ENOINFO;
}

static int access_mem(void *space UNUSED, uintptr_t address, uintptr_t *value, int write,
                      void *context UNUSED)
{
    return !write && ht_image_read(address, value, sizeof *value) ? 0 : -UNW_EINVAL;
}

static int access_reg(void *space UNUSED, int number, uintptr_t *value, int write, void *context)
{
    const struct ht_registers *registers = context;
    if (write || number < 0 || number > HT_REG_PC || !(registers->known >> number & 1)) {
        unw.lost = true;
        return -UNW_EBADREG;
    }
    *value = registers->value[number];
    return 0;
}

static int access_fpreg(void *space UNUSED, int number UNUSED, void *value UNUSED, int write UNUSED,
                        void *context UNUSED)
{
    return -UNW_EBADREG;
}

uintptr_t ht_libunwind_load(void)
{
    /* Never global: its _Unwind_* would displace libgcc's and break exceptions and thread cancellation. */
    void *library = dlopen("libunwind-" HT_ARCH_NAME ".so.8", RTLD_NOW | RTLD_LOCAL);
#define BIND(name) (*(void **)&unw.name = dlsym(library, "_U" HT_ARCH_NAME "_" #name))
    if (library && BIND(init_remote) && BIND(step) && BIND(get_reg) && BIND(dwarf_search_unwind_table) &&
        BIND(create_addr_space)) {
        struct accessors accessors = {find_proc_info, put_unwind_info, get_dyn_info_list_addr,
                                      access_mem,     access_reg,      access_fpreg,
                                      {NULL}};
        unw.space = unw.create_addr_space(&accessors, 0);
    } else {
        ht_real_clear_error();
    }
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
    /* A field was added to the middle of a public structure with no change of soname. */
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
    return unw.usable && unw.init_remote(unw.cursor, unw.space, (void *)registers) == 0;
}

enum ht_step ht_libunwind_step(uintptr_t *pc, uintptr_t *sp)
{
    unw.lost = false;
    int result = unw.step(unw.cursor);
    if (result < 0 || unw.lost)
        return HT_STEP_FAILED;
    if (result == 0)
        return HT_STEP_OUTERMOST;
    if (unw.get_reg(unw.cursor, HT_REG_UNWOUND_PC, pc) != 0 || unw.get_reg(unw.cursor, HT_REG_SP, sp) != 0)
        return HT_STEP_FAILED;
    *pc = ht_arch_code_address(*pc);
    return *pc ? HT_STEP_DONE : HT_STEP_OUTERMOST;
}
