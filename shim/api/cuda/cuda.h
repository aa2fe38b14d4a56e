/* What the CUDA hook files share: cuda.c makes the wrappers and routes to them, cuda_roles.c acts around each
 * call, and cuda_gpus.c follows contexts. Slow path unless marked. */
#ifndef HT_CUDA_H
#define HT_CUDA_H

#include "shim/api/cuda/errors.h"
#include "shim/pin/ledger.h"
#include "shim/pin/register.h"
#include "shim/watch/enter.h"

#pragma GCC visibility push(hidden)

enum {
    HT_CUDA_BEFORE_FIRST_ID = HT_FIRST_ID(0) - 1,
#define HT_CALL(name, ...) HT_CALL_##name,
#include "shim/api/cuda/calls.def"
#undef HT_CALL
};

/* What a call does, and so what its record's `arg` holds. `aux` is a GPU. */
enum ht_cuda_role {
    HT_ROLE_WAIT_CONTEXT,  /* context, or 0 for the current one */
    HT_ROLE_WAIT_STREAM,   /* stream */
    HT_ROLE_WAIT_EVENT,    /* event; the roles up to here take the hot path */
    HT_ROLE_PLAIN,         /* nothing */
    HT_ROLE_COPY,          /* to, from, length */
    HT_ROLE_COPY_ASYNC,    /* the same, on some stream */
    HT_ROLE_REGISTER,      /* address, length, flags */
    HT_ROLE_UNREGISTER,    /* address; the ledger supplies length and flags */
    HT_ROLE_FREE,          /* the same */
    HT_ROLE_FREE_HOST,     /* the same */
    HT_ROLE_MAP,           /* address, length */
    HT_ROLE_UNMAP,         /* the same */
    HT_ROLE_ALLOC,         /* where the address goes, length, flags */
    HT_ROLE_ALLOC_MANAGED, /* the same */
    HT_ROLE_ALLOC_HOST,    /* the same */
    HT_ROLE_ALLOC_PITCH,   /* where the address goes, where the pitch goes, height */
    HT_ROLE_INIT,          /* nothing */
    HT_ROLE_RETAIN,        /* where the context goes, ordinal */
    HT_ROLE_CREATE,        /* the same */
    HT_ROLE_RELEASE,       /* 0, ordinal */
    HT_ROLE_RESET,         /* the same */
    HT_ROLE_PEER,          /* the peer's context */
    HT_ROLE_SWITCH,        /* nothing; the roles from here on are not timed */
    HT_ROLE_LOOKUP,        /* name, where the function goes */
    HT_ROLE_COUNT
};

enum ht_cuda_role ht_cuda_role(unsigned id);

/* A call that is off the hot path. The wrapper fills the first three. */
struct ht_cuda_call {
    struct ht_call call;
    struct ht_scope scope;
    void *real;
    struct ht_registration pin;
    struct ht_ledger_entry taken; /* `address` is 0 if the ledger had nothing */
    bool holds_semaphore;
};

/* These two go around the real call, keep errno, and close the scope. `after` returns true to ask for the
 * call again. */
void ht_cuda_before(struct ht_cuda_call *open);
bool ht_cuda_after(struct ht_cuda_call *open, unsigned result);

/* Counts and logs the error of an open call. */
void ht_cuda_failed(struct ht_scope scope, const struct ht_call *call, const void *real, unsigned result);

/* Here a GPU is 1 + its ordinal, or 0 if unknown. Hot path: the thread's current one. */
extern __thread unsigned ht_cuda_current_gpu;

/* Hot path. Set by enabling peer access, cleared by the next synchronize that returns. */
extern bool ht_cuda_peer_untried;

/* Takes the driver's functions that the shim calls for itself from the library that defines `function`. */
void ht_cuda_use_driver(const void *function);

/* Drops them if that library has been unloaded. */
void ht_cuda_drop_driver(void);

void ht_cuda_note_context(uintptr_t context, unsigned gpu);
void ht_cuda_note_switch(void);
void ht_cuda_note_peer(uintptr_t peer_context);

/* Learns a GPU's PCI address, for a failure's record. */
void ht_cuda_note_bus(unsigned gpu);

/* The parts of the descriptor. */
void ht_cuda_describe(struct ht_text *json, const struct ht_call *call, bool open);
void ht_cuda_describe_process(struct ht_text *json);
void ht_cuda_unbind(void);

/* Returns a wrapper that calls exactly `real`, a function whose name starts with `name`, or else `real`. */
void *ht_cuda_route(const char *name, void *real);

#pragma GCC visibility pop
#endif
