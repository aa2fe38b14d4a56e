/* The wrappers of CUDA calls, and what cuGetProcAddress gives. */
#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/cuda.h"
#include "shim/api/cuda/launches.h"
#include "shim/elf/real.h"
#include "shim/elf/route.h"
#include "shim/elf/symbols.h"
#include "shim/state/table.h"

#include <errno.h>
#include <string.h>

static bool recognize(const void *function, const char *name)
{
    return ht_real_belongs_to(function, name, "libcuda",
                              ht_starts_with(name, "cuda") ? "cudaRuntimeGetVersion" : "cuDriverGetVersion");
}

/* One name stands for several signatures, so the pointer chooses the wrapper. A linker may have merged equal
 * functions; then the name decides, since its row comes before those of its variants. */
static void *wrapper_of(const char *name, void *real, const void *caller)
{
    size_t length = strlen(name);
    void *found = real;

    for (unsigned row = 0; row < HT_CUDA_ROWS && found == real; row++) {
        const char *variant = ht_cuda_calls[row].name;
        if (strncmp(variant, name, length) == 0 && (!variant[length] || variant[length] == '_'))
            found = ht_route_function(variant, real, caller);
    }
    return found;
}

/* (name, where the function goes, ...) */
static uintptr_t look_up(const struct ht_wrapped *wrapped, unsigned id)
{
    uintptr_t result = ht_call_real(wrapped);
    const char *name = (const char *)wrapped->word[1];
    void **function = (void **)wrapped->word[2];
    int saved = errno;

    if ((unsigned)result == 0 && name && function && *function) {
        *function = wrapper_of(name, *function, wrapped->caller);
    } else if ((unsigned)result == HT_CUDA_STUB_LIBRARY) {
        /* The runtime gives up here, before any timed call, and this is all the evidence there will be. */
        struct ht_call call = {.id = id};
        struct ht_scope scope = ht_open_wrapped(wrapped, &call);
        call.caller = 0;
        if (scope.slot)
            ht_cuda_failed(scope, &call, wrapped->function, HT_CUDA_STUB_LIBRARY);
        ht_close(scope, true);
    }
    errno = saved;
    return result;
}

static uintptr_t switch_context(const struct ht_wrapped *wrapped)
{
    uintptr_t result = ht_call_real(wrapped);
    int saved = errno;

    if ((unsigned)result == 0)
        ht_cuda_note_switch(wrapped->function);
    errno = saved;
    return result;
}

/* A launch takes a few microseconds, and there are millions. */
static uintptr_t launch(const struct ht_wrapped *wrapped, unsigned id, uintptr_t stream, uintptr_t work,
                        bool graph)
{
    struct ht_call call = {.aux = ht_cuda_current_gpu, .id = id, .arg = {stream, work}};
    struct ht_scope scope = ht_open_wrapped(wrapped, &call);
    uintptr_t result = ht_call_real(wrapped);

    if (!scope.slot)
        return result;
    int saved = errno;
    if ((unsigned)result == 0) {
        ht_launch_note(wrapped, call.aux, ht_cuda_stream(id, stream), work, graph);
        ht_count(id);
    } else {
        ht_cuda_failed(scope, &call, wrapped->function, (unsigned)result);
    }
    ht_close(scope, true);
    errno = saved;
    return result;
}

/* The role is a constant, so each wrapper keeps one branch of this. */
static inline __attribute__((always_inline)) uintptr_t watch(const struct ht_wrapped *wrapped, unsigned id,
                                                             enum ht_cuda_role role, unsigned first,
                                                             unsigned second, unsigned third)
{
    const uintptr_t *word = wrapped->word;
    const struct ht_cuda_launch_config *config = (const void *)word[first];

    if (role == HT_ROLE_LAUNCH || role == HT_ROLE_LAUNCH_GRAPH)
        return launch(wrapped, id, word[first], word[second], role == HT_ROLE_LAUNCH_GRAPH);
    if (role == HT_ROLE_LAUNCH_CONFIGURED)
        return launch(wrapped, id, config ? config->stream : 0, word[second], false);
    if (role == HT_ROLE_LOOKUP)
        return look_up(wrapped, id);
    if (role == HT_ROLE_SWITCH)
        return switch_context(wrapped);

    struct ht_call call = {
        .aux = ht_cuda_current_gpu, .id = id, .arg = {word[first], word[second], word[third]}};
    return role == HT_ROLE_REGISTER ? ht_cuda_register(wrapped, &call) : ht_cuda_time(wrapped, &call, role);
}

/* The enumeration turns the names of a row's parameters into their positions. */
#define UNWRAP(...) __VA_ARGS__
#define THREE(first, second, third, ...) first, second, third
#define HT_CALL(symbol, class, manner, role, parameters, names, ...)                               \
    HT_WRAPPER(symbol, NULL, recognize, HT_CUDA_SHARED_OBJECT_SYMBOL_NOT_FOUND, ({                 \
                   enum { NO_PARAMETER, UNWRAP names };                                            \
                   watch(&wrapped, HT_CALL_##symbol, HT_ROLE_##role, THREE(__VA_ARGS__, 0, 0, 0)); \
               }))
#include "shim/api/cuda/calls.def"
