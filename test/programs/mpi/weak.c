/* Uses each newer call if a weak reference says that the MPI has it, and otherwise does the same by older
 * ones. For three ranks. What it prints does not depend on the choice. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

/* Not every header declares these calls, so they have no prototypes. */
#pragma GCC diagnostic ignored "-Wstrict-prototypes"

#define WORLD MPI_COMM_WORLD
#define WEAK(name) extern int weak_##name() __asm__("MPI_" #name) __attribute__((weak))

enum { ROOM = 12 };

static int rank, out[ROOM], in[ROOM];
static MPI_Request request = MPI_REQUEST_NULL;

static void show(const char *name, int result)
{
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    printf("%d %s %d:", rank, name, result);
    for (int i = 0; i < ROOM; i++) {
        printf(" %d", in[i]);
        out[i] = 100 * rank + i;
        in[i] = -rank;
    }
    printf("\n");
}

/* The arguments may use these names, in the types of either call. `junk` is an array that MPI must not read.
 */
#define WITH(Count, Aint, call)                                                                       \
    ({                                                                                                \
        static __attribute__((unused)) const Count two = 2, twos[] = {2, 2, 2}, counts[] = {1, 2, 3}, \
                                                   *junk = (Count *)8;                                \
        static __attribute__((unused)) const Aint offsets[] = {8, 4, 0}, bytes[] = {32, 16, 0},       \
                                                  *junk_offsets = (Aint *)8;                          \
        __attribute__((unused)) const Count mine = counts[rank];                                      \
        call;                                                                                         \
    })
#define LARGE(name, ...)                                                                      \
    do {                                                                                      \
        WEAK(name##_c);                                                                       \
        show(#name, weak_##name##_c ? WITH(MPI_Count, MPI_Aint, weak_##name##_c(__VA_ARGS__)) \
                                    : WITH(int, int, MPI_##name(__VA_ARGS__)));               \
    } while (0)
#define AT_ROOT (rank == 1 ? counts : junk), (rank == 1 ? offsets : junk_offsets)

static void large_counts(int left, int right)
{
    const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Comm ring, half, between;

    LARGE(Sendrecv, out, two, MPI_INT, right, 1, in, two, MPI_INT, left, 1, WORLD, MPI_STATUS_IGNORE);
    LARGE(Bcast, in, two, MPI_INT, 2, WORLD);
    LARGE(Iallreduce, out, in, two, MPI_INT, MPI_SUM, WORLD, &request);
    LARGE(Reduce_scatter, out, in, counts, MPI_INT, MPI_SUM, WORLD);
    LARGE(Gatherv, out, mine, MPI_INT, in, AT_ROOT, MPI_INT, 1, WORLD);
    LARGE(Iscatterv, out, AT_ROOT, MPI_INT, in, mine, MPI_INT, 1, WORLD, &request);
    LARGE(Iallgatherv, out, mine, MPI_INT, in, counts, offsets, MPI_INT, WORLD, &request);
    LARGE(Alltoallv, MPI_IN_PLACE, junk, junk_offsets, MPI_INT, in, twos, offsets, MPI_INT, WORLD);
    LARGE(Ialltoallw, out, twos, bytes, ints, in, twos, bytes, ints, WORLD, &request);

    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){1}, 0, &ring);
    LARGE(Ineighbor_alltoallv, out, twos, offsets, MPI_INT, in, twos, offsets, MPI_INT, ring, &request);
    MPI_Dist_graph_create_adjacent(WORLD, rank ? 0 : 2, (int[]){1, 2}, (int[]){1, 1}, rank != 0, (int[]){0},
                                   (int[]){1}, MPI_INFO_NULL, 0, &ring);
    LARGE(Neighbor_allgatherv, out, two, MPI_INT, in, twos, offsets, MPI_INT, ring);
    MPI_Comm_split(WORLD, rank != 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &between);
    LARGE(Gatherv, out, two, MPI_INT, in, twos, offsets, MPI_INT, rank ? 0 : MPI_ROOT, between);
}

static void large_counts_elsewhere(int right)
{
    MPI_Win window;

    MPI_Win_create(in, sizeof in, sizeof *in, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    WEAK(Put_c);
    if (weak_Put_c)
        weak_Put_c(out, (MPI_Count)2, MPI_INT, right, (MPI_Aint)3, (MPI_Count)2, MPI_INT, window);
    else
        MPI_Put(out, 2, MPI_INT, right, 3, 2, MPI_INT, window);
    show("Put", MPI_Win_fence(0, window));
    MPI_Win_free(&window);
}

static void newer_calls(int left, int right)
{
    WEAK(Isendrecv_replace);
    WEAK(Comm_idup_with_info);
    WEAK(Allreduce_init);
    WEAK(Buffer_flush);
    WEAK(Buffer_detach_c);
    static char room[4096];
    static int large[1 << 16];
    MPI_Count size = -1;
    MPI_Comm copy;
    void *buffer;
    int done = 0;

    large[0xffff] = rank;
    if (weak_Isendrecv_replace)
        weak_Isendrecv_replace(large, 1 << 16, MPI_INT, right, 2, left, 2, WORLD, &request);
    else
        MPI_Sendrecv_replace(large, 1 << 16, MPI_INT, right, 2, left, 2, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    show("Isendrecv_replace", large[0xffff]);

    show("Comm_idup_with_info", weak_Comm_idup_with_info
                                    ? weak_Comm_idup_with_info(WORLD, MPI_INFO_NULL, &copy, &request)
                                    : MPI_Comm_idup(WORLD, &copy, &request));
    if (weak_Allreduce_init) {
        weak_Allreduce_init(out, in, 2, MPI_INT, MPI_MAX, copy, MPI_INFO_NULL, &request);
        show("Allreduce_init", MPI_Start(&request));
        MPI_Request_free(&request);
    } else {
        show("Allreduce_init", MPI_Allreduce(out, in, 2, MPI_INT, MPI_MAX, copy));
    }

    MPI_Buffer_attach(room, sizeof room);
    show("Buffer_flush", weak_Buffer_flush ? weak_Buffer_flush() : 0);
    if (weak_Buffer_detach_c)
        weak_Buffer_detach_c(&buffer, &size);
    else if (MPI_Buffer_detach(&buffer, &done) == MPI_SUCCESS)
        size = done;
    show("Buffer_detach", size == sizeof room && buffer == room);
}

/* The first receive never completes, the second request is null, and the others do complete. */
static void statuses(void)
{
    WEAK(Request_get_status_all);
    WEAK(Request_get_status_any);
    WEAK(Request_get_status_some);
    MPI_Request all[4] = {[1] = MPI_REQUEST_NULL};
    MPI_Status found[4];

    MPI_Irecv(NULL, 0, MPI_INT, rank, 5, WORLD, &all[0]);
    for (int i = 2; i < 4; i++) {
        MPI_Irecv(NULL, 0, MPI_INT, rank, i, WORLD, &all[i]);
        MPI_Ssend(NULL, 0, MPI_INT, rank, i, WORLD);
    }
    if (weak_Request_get_status_all) {
        weak_Request_get_status_all(4, all, &in[0], MPI_STATUSES_IGNORE);
        weak_Request_get_status_all(3, all + 1, &in[1], MPI_STATUSES_IGNORE);
        weak_Request_get_status_any(2, all, &in[2], &in[3], MPI_STATUS_IGNORE);
        weak_Request_get_status_any(3, all, &in[4], &in[5], MPI_STATUS_IGNORE);
        weak_Request_get_status_some(4, all, &in[6], &in[7], found);
        in[9] = found[1].MPI_TAG;
    } else {
        memcpy(in, (int[]){0, 1, MPI_UNDEFINED, 0, 2, 1, 2, 2, 3, 3}, 10 * sizeof(int));
    }
    MPI_Cancel(&all[0]);
    show("Request_get_status", MPI_Waitall(4, all, found));
}

/* No older call can stand in for this one. */
static void partitioned(void)
{
    WEAK(Psend_init);
    if (weak_Psend_init)
        weak_Psend_init(out, 1, (MPI_Count)1, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
}

int main(int argc, char **argv)
{
    static char lines[1 << 14];

    MPI_Init(&argc, &argv);
    setvbuf(stdout, lines, _IOFBF, sizeof lines); /* so that the ranks' lines do not mix */
    MPI_Comm_rank(WORLD, &rank);
    show("Init", 0);
    if (argc > 1) {
        partitioned();
    } else {
        large_counts((rank + 2) % 3, (rank + 1) % 3);
        newer_calls((rank + 2) % 3, (rank + 1) % 3);
        large_counts_elsewhere((rank + 1) % 3);
        statuses();
    }
    return MPI_Finalize();
}
