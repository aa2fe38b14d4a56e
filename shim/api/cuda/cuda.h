/* What CUDA's files share, from the top down: hooks.c makes the wrappers, roles.c acts around each call,
 * gpus.c follows contexts, and calls.c has the table. Queued work has headers of its own. Slow path. */
#ifndef HT_CUDA_H
#define HT_CUDA_H

#include "shim/api/cuda/errors.h"
#include "shim/watch/wrapper.h"

#pragma GCC visibility push(hidden)

enum {
    HT_CUDA_BEFORE_FIRST_ID = HT_FIRST_ID(0) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/cuda/calls.def"
#undef HT_CALL
    HT_CUDA_END_ID,
    HT_CUDA_ROWS = HT_CUDA_END_ID - HT_CUDA_BEFORE_FIRST_ID - 1
};

extern const struct ht_call_info ht_cuda_calls[HT_CUDA_ROWS];

/* What a call does, and so what its record's `arg` holds. `aux` is a GPU. */
enum ht_cuda_role {
    HT_ROLE_WAIT_CONTEXT,      /* context, or 0 for the current one */
    HT_ROLE_WAIT_STREAM,       /* stream */
    HT_ROLE_WAIT_EVENT,        /* event */
    HT_ROLE_LAUNCH,            /* stream, kernel */
    HT_ROLE_LAUNCH_CONFIGURED, /* the same, once the stream has been taken from the configuration */
    HT_ROLE_LAUNCH_GRAPH,      /* stream, executable graph */
    HT_ROLE_CAPTURE,           /* nothing */
    HT_ROLE_INSTANTIATE,       /* where the executable graph goes, graph */
    HT_ROLE_UNLOAD,            /* nothing */
    HT_ROLE_PLAIN,             /* nothing */
    HT_ROLE_COPY,              /* to, from, length */
    HT_ROLE_COPY_ASYNC,        /* the same, on some stream */
    HT_ROLE_REGISTER,          /* address, length, flags */
    HT_ROLE_UNREGISTER,        /* address; the ledger supplies length and flags */
    HT_ROLE_FREE,              /* the same */
    HT_ROLE_FREE_HOST,         /* the same */
    HT_ROLE_MAP,               /* address, length */
    HT_ROLE_UNMAP,             /* the same */
    HT_ROLE_ALLOC,             /* where the address goes, length, flags */
    HT_ROLE_ALLOC_MANAGED,     /* the same */
    HT_ROLE_ALLOC_HOST,        /* the same */
    HT_ROLE_ALLOC_PITCH,       /* where the address goes, where the pitch goes, height */
    HT_ROLE_INIT,              /* nothing */
    HT_ROLE_RETAIN,            /* where the context goes, ordinal */
    HT_ROLE_CREATE,            /* the same */
    HT_ROLE_RELEASE,           /* 0, ordinal */
    HT_ROLE_RESET,             /* the same */
    HT_ROLE_PEER,              /* the peer's context */
    HT_ROLE_SWITCH,            /* nothing; the roles from here on are not timed */
    HT_ROLE_LOOKUP,            /* name, where the function goes */
    HT_ROLE_COUNT
};

enum ht_cuda_role ht_cuda_role(unsigned id);

/* Returns the stream that a call means by a handle: 0 is the thread's own to the variants that end in _ptsz.
 */
uintptr_t ht_cuda_stream(unsigned id, uintptr_t handle);

/* These make the real call, and return its result with its errno. */
uintptr_t ht_cuda_register(const struct ht_wrapped *wrapped, struct ht_call *call);
uintptr_t ht_cuda_time(const struct ht_wrapped *wrapped, struct ht_call *call, enum ht_cuda_role role);

/* Counts and logs the error of an open call. */
void ht_cuda_failed(struct ht_scope scope, const struct ht_call *call, const void *real, unsigned result);

/* Here a GPU is 1 + its ordinal, or 0 if unknown. This is the thread's current one. */
extern __thread unsigned ht_cuda_current_gpu;

/* Set by enabling peer access, cleared by the next synchronize that returns. */
extern bool ht_cuda_peer_untried;

/* `driver` is any function of the driver that was just called. */
void ht_cuda_note_context(const void *driver, uintptr_t context, unsigned gpu);
void ht_cuda_note_switch(const void *driver);
void ht_cuda_note_peer(uintptr_t peer_context);

/* Returns a context's GPU; 0 means the current context. */
unsigned ht_cuda_gpu_of(uintptr_t context);

/* Learns a GPU's PCI address, for a failure's record. */
void ht_cuda_note_bus(const void *driver, unsigned gpu);

/* The parts of the descriptor. */
void ht_cuda_describe(struct ht_text *json, const struct ht_call *call, bool open);
void ht_cuda_describe_process(struct ht_text *json);

#pragma GCC visibility pop
#endif
