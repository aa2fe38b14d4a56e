#include "shim/stack/stack.h"

#include "shim/elf/modules.h"
#include "shim/log/log.h"
#include "shim/stack/python.h"

#include <unwind.h>

#define USUAL_FRAME_BYTES 22
#define RESERVE_BYTES 128 /* for the longest frame, and the end of the record */

void ht_stack_push(struct ht_stack *stack, uintptr_t address, unsigned flags)
{
    if (stack->count == HT_MAX_FRAMES) {
        stack->cut = true;
        return;
    }
    stack->address[stack->count] = address;
    stack->flags[stack->count++] = (unsigned char)flags;
}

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
    char record[HT_MAX_FRAMES * USUAL_FRAME_BYTES + RESERVE_BYTES];
    struct ht_text definition = HT_TEXT(record);
    struct ht_module module = {0};
    unsigned written = 0;

    ht_log_begin_definition(&definition, "stack");
    ht_text_add(&definition, ",\"frames\":\""); /* in place, since the caller's stack may be small */
    for (; written < stack->count && definition.length + RESERVE_BYTES < sizeof record; written++) {
        ht_text_add(&definition, written ? " " : "");
        add_frame(&definition, stack->address[written], stack->flags[written], &module);
    }
    ht_text_add(&definition, "\"");
    if (stack->cut || written < stack->count)
        ht_json_bool(&definition, "cut", true);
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

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *frame, void *context)
{
    struct ht_stack *stack = context;
    uintptr_t address = _Unwind_GetIP(frame);

    if (address)
        ht_stack_push(stack, address, 0);
    return address && !stack->cut ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* The shim has its own copy of libgcc's unwinder. backtrace(3) would load one, and so wait for the loader. */
void ht_stack_here(struct ht_stack *stack)
{
    *stack = (struct ht_stack){0};
    _Unwind_Backtrace(take_frame, stack);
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

void ht_json_stack_here(struct ht_text *json)
{
    struct ht_stack stack;

    ht_stack_here(&stack);
    ht_json_stack(json, "stack", &stack);
    ht_json_python_here(json);
}

void ht_json_call(struct ht_text *json, const struct ht_call *call, bool open, const struct ht_loop *loop)
{
    const struct ht_api *api = ht_api_of(call->id);
    const struct ht_call_info *info = ht_call_info(call->id);

    ht_json_string(json, "name", info->name);
    ht_json_string(json, "class", ht_class_name(info->class));
    if (call->caller)
        ht_json_caller(json, "at", call->caller);
    if (info->manner == HT_MANNER_POLL || !api->describe_call)
        return;
    ht_json_object(json, "args");
    if (loop && api->describe_loop && info->manner == HT_MANNER_TEST)
        api->describe_loop(json, call, loop);
    else
        api->describe_call(json, call, open);
    ht_json_end_object(json);
}
