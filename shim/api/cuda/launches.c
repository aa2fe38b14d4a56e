#include "shim/api/cuda/launches.h"

#include "shim/api/cuda/abi.h"
#include "shim/api/cuda/kernels.h"
#include "shim/stack/python.h"
#include "shim/stack/site.h"

#include <string.h>

enum { STREAMS = 32, RING = 32, MOST_BYTES = 4096, ENTRY_BYTES = 320 };

/* Launches of one kernel from one place share an entry, so that a loop does not push the rest out. */
struct launch {
    uintptr_t work; /* a kernel's name, or a graph */
    const struct ht_site *site;
    uint64_t python;
    uint64_t last; /* the number of its latest launch */
    uint32_t times;
    bool graph;
};

/* Written with plain stores. Threads that launch on one stream at once can spoil an entry, and no more. */
static struct stream {
    uintptr_t key, handle;
    unsigned gpu, added;
    uint64_t last, finished, lost; /* numbers of launches: the latest, and the latest that were so */
    struct launch ring[RING];
} streams[STREAMS];
static unsigned streams_used;
static uint64_t lost_with_stream;
static bool capture_has_begun;

uint64_t ht_launch_count;

/* A default stream's handle means another stream on each GPU, and one of them on each thread too. */
static uintptr_t key_of(unsigned gpu, uintptr_t handle)
{
    static __thread char own;

    if (handle > HT_CUDA_STREAM_PER_THREAD)
        return handle;
    return (handle == HT_CUDA_STREAM_PER_THREAD ? (uintptr_t)&own << 8 : 0) + 2 * (uintptr_t)gpu + 1;
}

static struct stream *find_stream(uintptr_t key)
{
    for (struct stream *stream = streams; stream < streams + HT_LOAD(streams_used); stream++)
        if (stream->key == key)
            return stream;
    return NULL;
}

static bool is_pending(const struct stream *stream)
{
    return stream->last > stream->finished;
}

/* Takes the room of an idle stream, or else of the one that was used longest ago. */
static struct stream *add_stream(uintptr_t key, unsigned gpu, uintptr_t handle)
{
    unsigned used = HT_LOAD(streams_used);
    struct stream *chosen = &streams[0];

    if (used < STREAMS && HT_CAS(streams_used, used, used + 1))
        chosen = &streams[used];
    else
        for (struct stream *stream = streams; stream < streams + used; stream++)
            if (is_pending(stream) == is_pending(chosen) ? stream->last < chosen->last : is_pending(chosen))
                chosen = stream;
    if (is_pending(chosen))
        lost_with_stream = chosen->last;
    chosen->finished = chosen->last;
    chosen->handle = handle;
    chosen->gpu = gpu;
    chosen->key = key;
    return chosen;
}

static bool is_captured(const void *driver, uintptr_t handle)
{
    static struct ht_real real;
    unsigned (*ask)(uintptr_t, unsigned *) = ht_bound_function(&real, "cuStreamIsCapturing", driver);
    unsigned status = 0;

    return ask && ask(handle, &status) == 0 && status != 0;
}

static struct launch *entry_for(struct stream *stream, const struct launch *launch)
{
    for (unsigned age = 1; age <= RING && is_pending(stream); age++) {
        struct launch *entry = &stream->ring[(stream->added - age) % RING];
        if (entry->last > stream->finished && entry->work == launch->work && entry->site == launch->site &&
            entry->python == launch->python)
            return entry;
    }
    struct launch *entry = &stream->ring[stream->added++ % RING];
    if (entry->last > stream->lost)
        stream->lost = entry->last;
    *entry = *launch;
    return entry;
}

void ht_launch_note(const struct ht_wrapped *wrapped, unsigned gpu, uintptr_t handle, uintptr_t work,
                    bool graph)
{
    if (capture_has_begun && handle > HT_CUDA_STREAM_LEGACY && is_captured(wrapped->function, handle))
        return;

    uintptr_t key = key_of(gpu, handle);
    struct stream *stream = find_stream(key);
    struct launch launch = {graph ? work : (uintptr_t)ht_kernel_name(wrapped->function, work),
                            .python = ht_python_site(), .graph = graph};
    if (!launch.python)
        launch.site = ht_site_here(wrapped->anchor.frame, work);
    if (!stream)
        stream = add_stream(key, gpu, handle);

    struct launch *entry = entry_for(stream, &launch);
    entry->times++;
    entry->last = stream->last = ++ht_launch_count;
}

void ht_launches_may_be_captured(void)
{
    capture_has_begun = true;
}

void ht_stream_finished(unsigned gpu, uintptr_t handle, uint64_t count)
{
    struct stream *stream = find_stream(key_of(gpu, handle));
    if (stream && count > stream->finished)
        stream->finished = count;
}

void ht_gpu_finished(unsigned gpu, uint64_t count)
{
    for (struct stream *stream = streams; stream < streams + HT_LOAD(streams_used); stream++)
        if (stream->gpu == gpu && count > stream->finished)
            stream->finished = count;
    if (count >= lost_with_stream)
        lost_with_stream = 0;
}

bool ht_launches_are_pending(void)
{
    for (const struct stream *stream = streams; stream < streams + HT_LOAD(streams_used); stream++)
        if (is_pending(stream))
            return true;
    return false;
}

static void write_launch(struct ht_text *json, const struct stream *stream, struct launch launch)
{
    ht_json_object(json, NULL);
    if (launch.graph)
        ht_json_graph(json, launch.work);
    else
        ht_json_kernel(json, (const char *)launch.work);
    ht_json_hex(json, "stream", stream->handle);
    if (stream->gpu)
        ht_json_int(json, "gpu", stream->gpu - 1);
    ht_json_int(json, "times", launch.times);
    ht_json_int(json, "age", (int64_t)(ht_launch_count - launch.last));
    if (launch.python)
        ht_json_hex(json, "python", launch.python);
    else if (launch.site)
        ht_json_site(json, "stack", launch.site);
    ht_json_end_object(json);
}

/* The streams take turns, newest entries first, so that each gets its share of the room. */
void ht_json_launches(struct ht_text *json)
{
    size_t end = json->length + MOST_BYTES - ENTRY_BYTES;
    bool lost = lost_with_stream;

    if (!ht_launches_are_pending())
        return;
    ht_json_array(json, "launches");
    for (unsigned age = 1; age <= RING; age++) {
        for (const struct stream *stream = streams; stream < streams + HT_LOAD(streams_used); stream++) {
            struct launch launch = stream->ring[(stream->added - age) % RING];
            bool pending = launch.last > stream->finished;
            lost |= stream->lost > stream->finished || (pending && json->length > end);
            if (pending && json->length <= end)
                write_launch(json, stream, launch);
        }
    }
    ht_json_end_array(json);
    if (lost)
        ht_json_bool(json, "launches_lost", true);
}

void ht_launches_forget(void)
{
    memset(streams, 0, streams_used * sizeof *streams);
    streams_used = 0;
    lost_with_stream = 0;
}
