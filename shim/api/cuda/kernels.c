#include "shim/api/cuda/kernels.h"

#include "shim/api/cuda/abi.h"
#include "shim/base/peek.h"
#include "shim/elf/bindings.h"
#include "shim/log/log.h"

enum { KERNEL_BITS = 10, BUSY = 1, GRAPHS = 256, GRAPH_KERNELS = 8, GRAPH_NODES = 256, LONGEST_NAME = 1500 };

static struct kernel {
    uintptr_t handle;
    const char *name;
} kernels[1 << KERNEL_BITS];

/* The newest, each with the first kernels that differ. */
static struct graph {
    uintptr_t executable;
    const char *names[GRAPH_KERNELS];
    bool more;
} graphs[GRAPHS];
static unsigned graphs_noted;

/* A launch takes a CUkernel or a CUfunction, and nothing tells which. Most programs keep to one kind, so
 * asking first as last time spares the errors that a checking tool would report. */
static const char *ask_for_name(const void *driver, uintptr_t kernel)
{
    static const char *const getters[] = {"cuKernelGetName", "cuFuncGetName"};
    static struct ht_real reals[2];
    static unsigned usual;

    for (unsigned tries = 0, kind = HT_LOAD(usual); tries < 2; tries++, kind = !kind) {
        unsigned (*get)(const char **, uintptr_t) = ht_bound_function(&reals[kind], getters[kind], driver);
        const char *name = NULL;
        if (get && get(&name, kernel) == 0) {
            HT_STORE(usual, kind);
            return name;
        }
    }
    return NULL;
}

const char *ht_kernel_name(const void *driver, uintptr_t kernel)
{
    struct kernel *known = &kernels[ht_spread(kernel, KERNEL_BITS)];
    uintptr_t before = HT_LOAD(known->handle);
    const char *name = HT_LOAD(known->name);

    if (before == kernel && HT_LOAD(known->handle) == kernel)
        return name;
    name = ask_for_name(driver, kernel);
    if (before != BUSY && HT_CAS(known->handle, before, BUSY)) {
        HT_STORE(known->name, name);
        HT_STORE(known->handle, kernel);
    }
    return name;
}

void ht_kernels_forget(void)
{
    for (struct kernel *known = kernels; known < kernels + HT_COUNT(kernels); known++) {
        uintptr_t handle = HT_LOAD(known->handle);
        if (handle > BUSY)
            HT_CAS(known->handle, handle, 0);
    }
}

static void add_name(struct graph *graph, const char *name)
{
    for (size_t i = 0; i < GRAPH_KERNELS; i++) {
        if (!graph->names[i] || graph->names[i] == name) {
            graph->names[i] = name;
            return;
        }
    }
    graph->more = true;
}

void ht_graph_note(const void *driver, uintptr_t executable, uintptr_t graph)
{
    static struct ht_real reals[3];
    unsigned (*list)(uintptr_t, uintptr_t *, size_t *) =
        ht_bound_function(&reals[0], "cuGraphGetNodes", driver);
    unsigned (*get_type)(uintptr_t, unsigned *) = ht_bound_function(&reals[1], "cuGraphNodeGetType", driver);
    unsigned (*get_kernel)(uintptr_t, struct ht_cuda_kernel_node *) =
        ht_bound_function(&reals[2], "cuGraphKernelNodeGetParams_v2", driver);
    uintptr_t nodes[GRAPH_NODES];
    size_t count = GRAPH_NODES;

    if (!list || !get_type || !get_kernel || list(graph, nodes, &count) != 0)
        count = 0;
    struct graph found = {executable, .more = count >= GRAPH_NODES};
    for (size_t i = 0; i < count && i < GRAPH_NODES; i++) {
        struct ht_cuda_kernel_node node = {0};
        unsigned type = HT_CUDA_NODE_GRAPH;
        if (get_type(nodes[i], &type) == 0 && type == HT_CUDA_NODE_KERNEL && get_kernel(nodes[i], &node) == 0)
            add_name(&found, ht_kernel_name(driver, node.function ? node.function : node.kernel));
        found.more |= type == HT_CUDA_NODE_GRAPH || type == HT_CUDA_NODE_CONDITIONAL;
    }
    graphs[(HT_ADD(graphs_noted, 1) - 1) % GRAPHS] = found;
}

static void write_name(struct ht_text *json, const char *name)
{
    char copy[LONGEST_NAME], buffer[LONGEST_NAME + 128];
    struct ht_text definition = HT_TEXT(buffer);

    if (!name || !ht_peek_string(NULL, (uintptr_t)name, copy, sizeof copy))
        return;
    ht_log_begin_definition(&definition, "kernel");
    ht_json_string(&definition, "name", copy);
    ht_json_hex(json, NULL, ht_log_define(&definition));
}

void ht_json_kernel(struct ht_text *json, const char *name)
{
    ht_json_array(json, "kernels");
    write_name(json, name);
    ht_json_end_array(json);
}

void ht_json_graph(struct ht_text *json, uintptr_t executable)
{
    struct graph graph = {.more = true};
    unsigned noted = HT_LOAD(graphs_noted);

    for (unsigned age = 1; age <= noted && age <= GRAPHS && !graph.executable; age++)
        if (graphs[(noted - age) % GRAPHS].executable == executable)
            graph = graphs[(noted - age) % GRAPHS];
    ht_json_bool(json, "graph", true);
    ht_json_array(json, "kernels");
    for (size_t i = 0; i < GRAPH_KERNELS; i++)
        write_name(json, graph.names[i]);
    ht_json_end_array(json);
    if (graph.more)
        ht_json_bool(json, "more", true);
}
