#include "shim/stack.h"

#include "shim/log.h"
#include "shim/modules.h"

#include <execinfo.h>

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

void ht_stack_here(struct ht_stack *stack)
{
    void *frames[HT_MAX_FRAMES];
    int count = backtrace(frames, HT_MAX_FRAMES);

    *stack = (struct ht_stack){.count = (unsigned)count};
    for (int i = 0; i < count; i++)
        stack->address[i] = (uintptr_t)frames[i];
}
