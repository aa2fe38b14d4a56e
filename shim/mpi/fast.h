/* What fast_x86_64.S knows of the C structures; general.c checks it. HT_MPI_PORTABLE builds hooks.c instead.
 */
#ifndef HT_MPI_FAST_H
#define HT_MPI_FAST_H

#if defined(__x86_64__) && !defined(HT_MPI_PORTABLE)
#define HT_MPI_FAST 1
#else
#define HT_MPI_FAST 0
#endif

/* X(name, value, what it is in C) */
#define HT_MPI_LAYOUT(X)                                                     \
    X(SLOT_FRAME, 0, offsetof(struct ht_slot, anchor.frame))                 \
    X(SLOT_ID, 16, offsetof(struct ht_slot, id))                             \
    X(SLOT_DONE, 20, offsetof(struct ht_slot, done))                         \
    X(SLOT_POLLS, 24, offsetof(struct ht_slot, polls))                       \
    X(TEST_KEYS, 816, offsetof(struct ht_slot, tests.keys))                  \
    X(TEST_IDS, 944, offsetof(struct ht_slot, tests.ids))                    \
    X(TEST_USED_AT, 1072, offsetof(struct ht_slot, tests.used_at))           \
    X(TEST_DISPLACED_AT, 1200, offsetof(struct ht_slot, tests.displaced_at)) \
    X(TEST_BITS, 5, HT_TEST_BITS)                                            \
    X(DONE_STEP, 32, HT_DONE_STEP)                                           \
    X(RING_SCALE, 2, sizeof(struct ht_call) / HT_DONE_STEP)                  \
    X(CALL_CALLER, 64, offsetof(struct ht_slot, recent[0].caller))           \
    X(CALL_ID, 76, offsetof(struct ht_slot, recent[0].id))                   \
    X(CALL_ARG, 80, offsetof(struct ht_slot, recent[0].arg))                 \
    X(ARG_TAG, 0, offsetof(struct ht_mpi_arguments, tag))                    \
    X(ARG_NUMBER, 0, offsetof(struct ht_mpi_arguments, number))              \
    X(ARG_COMM, 4, offsetof(struct ht_mpi_arguments, comm))                  \
    X(ARG_PEER, 8, offsetof(struct ht_mpi_arguments, peer))                  \
    X(ARG_DATATYPE, 12, offsetof(struct ht_mpi_arguments, datatype))         \
    X(ARG_COUNT, 16, offsetof(struct ht_mpi_arguments, count))               \
    X(ARG_REQUESTS, 24, offsetof(struct ht_mpi_arguments, requests))         \
    X(ARG_SOURCE, 24, offsetof(struct ht_mpi_arguments, source))             \
    X(ARG_SOURCE_TAG, 28, offsetof(struct ht_mpi_arguments, source_tag))     \
    X(COMM_NEXT, 0, offsetof(struct ht_mpi_comm, next))                      \
    X(COMM_HANDLE, 4, offsetof(struct ht_mpi_comm, handle))                  \
    X(COMM_IDS, 8, offsetof(struct ht_mpi_comm, ids))                        \
    X(COMM_ROOTS, 40, offsetof(struct ht_mpi_comm, roots))                   \
    X(COMM_BITS, 10, HT_MPI_COMM_BITS)                                       \
    X(HISTORY, 8, HT_MPI_HISTORY)                                            \
    X(REQUEST_ID, 4, offsetof(struct ht_mpi_request, id))                    \
    X(REQUEST_ARG, 8, offsetof(struct ht_mpi_request, arguments))            \
    X(REQUEST_SIZE, 40, sizeof(struct ht_mpi_request))                       \
    X(REQUEST_BITS, 11, HT_MPI_REQUEST_BITS)                                 \
    X(MULTIPLIER, 0x9e3779b1, HT_MPI_MULTIPLIER)                             \
    X(NULL_REQUEST, 0, offsetof(struct ht_mpi_library, null_request))        \
    X(REAL_FOUND, 8, offsetof(struct ht_mpi_real, found))                    \
    X(REAL_SIZE, 16, sizeof(struct ht_mpi_real))                             \
    X(VARIANTS, 4, HT_MPI_VARIANTS)                                          \
    X(PROFILING, 1, HT_MPI_PROFILING)                                        \
    X(LARGE, 2, HT_MPI_LARGE)

#endif
