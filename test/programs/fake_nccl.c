/* A stand-in for libnccl.so.2, for machines with no GPU. It moves no data, but waits as NCCL does: joining or
 * splitting a communicator blocks until all members have come; other calls only queue, and a thread that
 * stands for the GPU finishes one batch after another, each when its peers have reached the same. Small sends
 * finish alone. Ranks meet through files in the working directory. The test driver's waits last while work is
 * pending. */
#include "test/programs/nccl_api.h"

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_RANKS 16
#define SMALL 4096

struct ncclComm {
    char name[64];
    int size, rank, collectives, sent[MAX_RANKS], received[MAX_RANKS];
};

/* Each member makes a link called MEETING.MEMBER to what it brings, and waits for those from `first` to
 * `last`. */
static struct part {
    char meeting[96], brings[64];
    int member, first, last;
    bool ends_batch;
} parts[4096];
static int queued, issued, finished, depth;

static void bring(const struct part *part)
{
    char path[128];
    snprintf(path, sizeof path, "%s.%d", part->meeting, part->member);
    if (symlink(part->brings, path) != 0)
        abort();
}

static void await(const char *meeting, int member, char brought[64])
{
    char path[128];
    ssize_t length;
    snprintf(path, sizeof path, "%s.%d", meeting, member);
    while ((length = readlink(path, brought, 63)) < 0)
        usleep(2000);
    brought[length] = '\0';
}

static void *run_gpu(void *unused)
{
    for (int end = 0;; __atomic_store_n(&finished, end, __ATOMIC_RELEASE)) {
        while (__atomic_load_n(&issued, __ATOMIC_ACQUIRE) == end)
            usleep(2000);
        do
            bring(&parts[end]);
        while (!parts[end++].ends_batch);
        for (const struct part *part = parts + finished; part < parts + end; part++) {
            for (int member = part->first; member <= part->last; member++) {
                char brought[64];
                await(part->meeting, member, brought);
                while (strcmp(brought, part->brings) != 0 || getenv("FAKE_NCCL_LINK_DOWN"))
                    pause();
            }
        }
    }
    return unused;
}

bool fake_cuda_work_is_pending(void);
bool fake_cuda_work_is_pending(void)
{
    return __atomic_load_n(&finished, __ATOMIC_ACQUIRE) != __atomic_load_n(&issued, __ATOMIC_ACQUIRE);
}

static ncclResult_t issue(void)
{
    static pthread_t gpu;
    if (depth || queued == issued)
        return 0;
    parts[queued - 1].ends_batch = true;
    __atomic_store_n(&issued, queued, __ATOMIC_RELEASE);
    return gpu || pthread_create(&gpu, NULL, run_gpu, NULL) == 0 ? 0 : 2;
}

static ncclResult_t collective(const char *name, size_t count, int root, ncclComm_t comm)
{
    if (root >= comm->size)
        return 4;
    struct part *part = &parts[queued++];
    *part = (struct part){.member = comm->rank, .last = comm->size - 1};
    snprintf(part->meeting, sizeof part->meeting, "%s-c%d", comm->name, ++comm->collectives);
    snprintf(part->brings, sizeof part->brings, "%s %zu %d", name, count, root);
    return issue();
}

static ncclResult_t message(bool sends, size_t count, int peer, ncclComm_t comm)
{
    struct part *part = &parts[queued++];
    *part = (struct part){.brings = "message", .member = sends, .last = sends && count <= SMALL ? -1 : 1};
    snprintf(part->meeting, sizeof part->meeting, "%s-m%d-%d-%d", comm->name, sends ? comm->rank : peer,
             sends ? peer : comm->rank, ++(sends ? comm->sent : comm->received)[peer]);
    return issue();
}

/* Meets all members of a communicator on the host, and returns the one made of those with this colour. */
static ncclComm_t join(const struct ncclComm *among, int color)
{
    struct part part = {.member = among->rank};
    ncclComm_t comm = calloc(1, sizeof *comm);

    snprintf(part.meeting, sizeof part.meeting, "%s-j%d", among->name, among->collectives);
    snprintf(part.brings, sizeof part.brings, "%d", color);
    snprintf(comm->name, sizeof comm->name, "%.40s-%d", part.meeting, color);
    bring(&part);
    for (int member = 0; member < among->size; member++) {
        char brought[64];
        await(part.meeting, member, brought);
        comm->rank += member < among->rank && strcmp(brought, part.brings) == 0;
        comm->size += strcmp(brought, part.brings) == 0;
    }
    return comm;
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    static int made;
    memset(id, 0, sizeof *id);
    snprintf(id->internal, sizeof id->internal, ".nccl%d-%d", getpid(), made++);
    return 0;
}

ncclResult_t ncclCommInitRank(ncclComm_t *out, int size, ncclUniqueId id, int rank)
{
    struct ncclComm all = {.size = size, .rank = rank};
    memcpy(all.name, id.internal, sizeof all.name);
    *out = join(&all, 0);
    return 0;
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *out, ncclConfig_t *config)
{
    comm->collectives++;
    *out = join(comm, color);
    return 0;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int *size)
{
    *size = comm->size;
    return 0;
}

ncclResult_t ncclCommUserRank(ncclComm_t comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    free(comm);
    return 0;
}

ncclResult_t ncclCommAbort(ncclComm_t comm)
{
    __atomic_store_n(&issued, finished, __ATOMIC_RELEASE);
    return 0;
}

ncclResult_t ncclAllReduce(const void *in, void *out, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream)
{
    return collective(__func__, count, -1, comm);
}

ncclResult_t ncclBroadcast(const void *in, void *out, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream)
{
    return collective(__func__, count, root, comm);
}

/* Through the shim again, as in the real one. */
ncclResult_t ncclBcast(void *data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream)
{
    return ncclBroadcast(data, data, count, type, root, comm, stream);
}

ncclResult_t ncclSend(const void *in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return message(true, count, peer, comm);
}

ncclResult_t ncclRecv(void *out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream)
{
    return message(false, count, peer, comm);
}

/* NOLINTEND(misc-unused-parameters) */

ncclResult_t ncclGroupStart(void)
{
    depth++;
    return 0;
}

ncclResult_t ncclGroupEnd(void)
{
    depth--;
    return issue();
}
