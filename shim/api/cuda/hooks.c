/* Each row has two wrappers. The exported one calls the next definition, as any interposer does. The routed
 * one is handed out by dlsym and cuGetProcAddress, and calls the very function that they found, which is
 * another one when a second interposer is loaded. */
#include "shim/api/cuda/cuda.h"
#include "shim/api/cuda/types.h"
#include "shim/base/system.h"
#include "shim/elf/keep.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"
#include "shim/state/table.h"

#include <errno.h>
#include <string.h>

enum way { EXPORTED, ROUTED };

/* CUDA's rows come first in the table. */
enum {
    ROW_NONE,
#define HT_CALL(name, ...) ROW_##name,
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    ROW_END
};
_Static_assert((int)ROW_cuInit == (int)HT_CALL_cuInit, "rows are indexed by call id");

static void *reals[2][ROW_END];
static const void *usual_callers[64];

static bool is_runtime(unsigned id)
{
    return id == HT_CALL_cudaHostRegister || id == HT_CALL_cudaHostUnregister;
}

static void bind_routed(const void *function)
{
    const struct link_map *map = ht_map_at(function);
    bool bound = false;

    for (unsigned id = 1; map && id < ROW_END; id++) {
        void *real = ht_symbol_address(ht_object_of(map), ht_call_info(id)->name, NULL);
        if (real && HT_CAS(reals[ROUTED][id], NULL, real))
            bound = true;
    }
    if (bound) {
        ht_keep(function);
        ht_cuda_use_driver(function);
    }
}

static __attribute__((noinline)) void *bind_exported(unsigned wanted)
{
    static const char *const sonames[] = {"libcuda.so.1", "libcuda.so", NULL};

    for (unsigned id = 1; id < ROW_END; id++)
        if (is_runtime(id) == is_runtime(wanted) && !HT_LOAD(reals[EXPORTED][id]))
            HT_STORE(reals[EXPORTED][id], ht_real_find(ht_call_info(id)->name, NULL, sonames));

    void *real = HT_LOAD(reals[EXPORTED][wanted]);
    if (real && !is_runtime(wanted))
        ht_cuda_use_driver(real);
    return real;
}

void ht_cuda_unbind(void)
{
    for (unsigned id = 1; id < ROW_END; id++)
        for (enum way way = EXPORTED; way <= ROUTED; way++)
            if (ht_is_gone(HT_LOAD(reals[way][id])))
                HT_STORE(reals[way][id], NULL);
    for (size_t i = 0; i < HT_COUNT(usual_callers); i++)
        HT_STORE(usual_callers[i], NULL);
    ht_cuda_drop_driver();
}

/* A process has one driver, but may have several runtimes, each with its own current GPU and last error. */
static void *runtime_of_caller(unsigned id, void *usual, const void *caller)
{
    const void **known = &usual_callers[(uintptr_t)caller % HT_COUNT(usual_callers)];
    const char *name = ht_call_info(id)->name;
    void *real = NULL;

    if (HT_LOAD(*known) == caller)
        return usual;
    if (ht_real_count(name, NULL, &real) > 1) {
        /* Unless the usual one is an interposer, which has to see every call. */
        bool is_a_runtime = ht_symbol_find(ht_object_of(ht_map_at(usual)), "cudaRuntimeGetVersion", NULL);
        const struct link_map *map = ht_map_at(caller);
        real = is_a_runtime ? ht_real_below(map, name) : NULL;
        if (real && real != usual && ht_map_at(real) != map)
            return real;
    }
    HT_STORE(*known, caller);
    return usual;
}

#define INLINE static inline __attribute__((always_inline))

INLINE void *known_real(enum way way, unsigned id)
{
    return __atomic_load_n(&reals[way][id], __ATOMIC_RELAXED);
}

INLINE void *find_real(enum way way, unsigned id, const void *caller)
{
    void *real = known_real(way, id);
    if (way == ROUTED)
        return real;
    if (!HT_LIKELY(real))
        real = bind_exported(id);
    return real && is_runtime(id) ? runtime_of_caller(id, real, caller) : real;
}

static __attribute__((noinline, cold)) CUresult leave_failed_wait(enum way way, CUresult result)
{
    struct ht_slot *slot = ht_self;
    const struct ht_call *call = ht_next_call(slot);

    ht_cuda_failed((struct ht_scope){slot, 0}, call, known_real(way, call->id), result);
    ht_leave(slot);
    return result;
}

INLINE CUresult leave_wait(enum way way, unsigned id, enum ht_manner manner, CUresult result)
{
    struct ht_slot *slot = ht_self; /* cheaper to load again than to keep across the call */

    if (manner == HT_MANNER_TEST && result == HT_CUDA_NOT_READY) {
        ht_leave_in_vain(slot);
        return result;
    }
    if (result)
        return leave_failed_wait(way, result);
    if (manner == HT_MANNER_CALL && !HT_LIKELY(!ht_cuda_peer_untried))
        ht_cuda_peer_untried = false;
    ht_count(id);
    ht_leave(slot);
    return 0;
}

#define FIRST(first, ...) ((uintptr_t)(first))
#define THREE(first, second, third, ...) (uintptr_t)(first), (uintptr_t)(second), (uintptr_t)(third)

/* NOLINTBEGIN(bugprone-macro-parentheses): parameter lists cannot take any */

/* The way that serves any call. */
#define GENERAL(function, way, id, role, parameters, arguments, ...)                             \
    INLINE CUresult general_##function parameters                                                \
    {                                                                                            \
        CUresult(*real) parameters = find_real(way, id, __builtin_return_address(0));            \
        CUresult result;                                                                         \
        struct ht_cuda_call open;                                                                \
        if (!real)                                                                               \
            return HT_CUDA_SHARED_OBJECT_SYMBOL_NOT_FOUND;                                       \
        open.call = (struct ht_call){0, ht_cuda_current_gpu, id, {THREE(__VA_ARGS__, 0, 0, 0)}}; \
        open.real = real;                                                                        \
        open.scope = role < HT_ROLE_SWITCH ? HT_OPEN(&open.call) : (struct ht_scope){0};         \
        ht_cuda_before(&open);                                                                   \
        do                                                                                       \
            result = real arguments;                                                             \
        while (ht_cuda_after(&open, result));                                                    \
        return result;                                                                           \
    }

/* An outermost wait takes the hot path, and keeps the general way apart so as not to pay for its frame. */
#define WRAPPER(function, way, id, manner, role, parameters, arguments, ...) \
    GENERAL(function, way, id, role, parameters, arguments, __VA_ARGS__)     \
    static __attribute__((noinline)) CUresult apart_##function parameters    \
    {                                                                        \
        return general_##function arguments;                                 \
    }                                                                        \
    CUresult function parameters                                             \
    {                                                                        \
        if (role > HT_ROLE_WAIT_EVENT)                                       \
            return general_##function arguments;                             \
        CUresult(*real) parameters = known_real(way, id);                    \
        struct ht_slot *slot = ht_self;                                      \
        if (!real || !ht_is_idle(slot))                                      \
            return apart_##function arguments;                               \
        struct ht_call *call = ht_next_call(slot);                           \
        call->aux = ht_cuda_current_gpu;                                     \
        call->arg[0] = FIRST(__VA_ARGS__, 0);                                \
        HT_ENTER(slot, call, id);                                            \
        return leave_wait(way, id, manner, real arguments);                  \
    }

#define HT_CALL(name, class, manner, role, parameters, ...)                                              \
    HT_EXPORT CUresult name parameters;                                                                  \
    static CUresult routed_##name parameters;                                                            \
    WRAPPER(name, EXPORTED, HT_CALL_##name, HT_MANNER_##manner, HT_ROLE_##role, parameters, __VA_ARGS__) \
    WRAPPER(routed_##name, ROUTED, HT_CALL_##name, HT_MANNER_##manner, HT_ROLE_##role, parameters,       \
            __VA_ARGS__)
#include "shim/api/cuda/calls.def"
#undef HT_CALL
/* NOLINTEND(bugprone-macro-parentheses) */

/* Not a table: a relocation for each row would slow every process's start. */
static void *routed_wrapper(unsigned id)
{
    switch (id) {
#define HT_CALL(name, ...) \
    case HT_CALL_##name:   \
        return routed_##name;
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    default:
        return NULL;
    }
}

/* Returns the row whose routed wrapper calls `real`, or 0. `*named` says whether any row is in question. */
static unsigned row_calling(const char *name, const void *real, bool *named)
{
    unsigned found = 0;
    size_t length = strlen(name);

    for (unsigned id = 1; id < ROW_END; id++) {
        const char *candidate = ht_call_info(id)->name;
        if (strncmp(candidate, name, length) != 0 || (candidate[length] && candidate[length] != '_'))
            continue;
        *named = true;
        /* A linker may have merged equal functions; then the name decides. */
        if (HT_LOAD(reals[ROUTED][id]) == real && (!found || !candidate[length]))
            found = id;
    }
    return found;
}

void *ht_cuda_route(const char *name, void *real)
{
    bool named = false;
    unsigned id = row_calling(name, real, &named);

    if (!id && named && !ht_is_own_code(real)) {
        bind_routed(real);
        id = row_calling(name, real, &named);
    }
    return id ? routed_wrapper(id) : real;
}
