#include "shim/stack/stack.h"

#include "shim/elf/modules.h"
#include "shim/elf/real.h"
#include "shim/log/log.h"

#include <dlfcn.h>
#include <unwind.h>

/* Not backtrace(3), whose first use waits for the loader's lock, and for any other thread's first use. */
static struct {
    __typeof__(_Unwind_Backtrace) *walk;
    __typeof__(_Unwind_GetIP) *address_of;
} libgcc;

/* `module` carries the last one over to the next frame, which is often in it too. */
static void add_frame(struct ht_text *text, uintptr_t address, unsigned flags, struct ht_module *module)
{
    ht_text_add(text, flags & HT_FRAME_INFERRED ? "~" : flags & HT_FRAME_EXACT ? "=" : "");
    if (address < module->start || address >= module->end) {
        if (!ht_module_find(address, module)) {
            module->end = 0;
            ht_text_hex(text, address);
            return;
        }
        ht_module_log(module);
    }
    ht_text_format(text, "%lx+%lx", module->id, address - module->bias);
}

void ht_json_stack(struct ht_text *json, const char *key, const struct ht_stack *stack)
{
    char frames[HT_MAX_FRAMES * 24], record[sizeof frames + 96];
    struct ht_text text = HT_TEXT(frames), definition = HT_TEXT(record);
    struct ht_module module = {0};

    for (unsigned i = 0; i < stack->count && i < HT_MAX_FRAMES; i++) {
        ht_text_add(&text, i ? " " : "");
        add_frame(&text, stack->address[i], stack->flags[i], &module);
    }
    ht_log_begin_definition(&definition, "stack");
    ht_json_string(&definition, "frames", frames);
    ht_json_hex(json, key, ht_log_define(&definition));
}

void ht_json_caller(struct ht_text *json, const char *key, uintptr_t address)
{
    char frame[40];
    struct ht_text text = HT_TEXT(frame);
    struct ht_module module = {0};

    add_frame(&text, address, 0, &module);
    ht_json_string(json, key, frame);
}

uintptr_t ht_stack_prepare(void)
{
    void *library = libgcc.walk ? NULL : dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);

    if (library && (*(void **)&libgcc.address_of = dlsym(library, "_Unwind_GetIP")))
        *(void **)&libgcc.walk = dlsym(library, "_Unwind_Backtrace");
    if (!libgcc.walk)
        ht_real_clear_error();
    return (uintptr_t)libgcc.walk;
}

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *frame, void *context)
{
    struct ht_stack *stack = context;
    uintptr_t address = libgcc.address_of(frame);

    if (!address || stack->count == HT_MAX_FRAMES)
        return _URC_END_OF_STACK;
    stack->address[stack->count++] = address;
    return _URC_NO_REASON;
}

void ht_stack_here(struct ht_stack *stack)
{
    *stack = (struct ht_stack){0};
    if (libgcc.walk)
        libgcc.walk(take_frame, stack);
}

void ht_module_log(const struct ht_module *module)
{
    char buffer[1536];
    struct ht_text json = HT_TEXT(buffer);

    ht_log_begin_definition(&json, "module");
    ht_json_string(&json, "path", module->path);
    ht_json_string(&json, "build_id", module->build_id);
    ht_log_define_as(&json, module->id);
}
