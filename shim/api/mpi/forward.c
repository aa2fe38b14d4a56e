#include "shim/api/mpi/forward.h"

#include "shim/api/mpi/binding.h"
#include "shim/api/mpi/library.h"
#include "shim/api/mpi/wrappers.h"
#include "shim/base/system.h"
#include "shim/elf/real.h"
#include "shim/elf/symbols.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_ARGUMENTS = 13, MPI4PY_UNAVAILABLE = -0x55555556 };

/* Memory that MPI uses until a request is complete, or for as long as a persistent one exists. */
struct buffer {
    struct buffer *next;
    uint32_t request;
    int words[];
};

struct forwarding {
    unsigned symbol;
    const void *caller;
    const struct ht_mpi_row *row;
    const struct ht_mpi_abi *abi; /* NULL unless the MPI is Open MPI or MPICH */
    uintptr_t a[1 + MOST_ARGUMENTS];
};

/* A function with fewer parameters ignores the rest. */
static int call(void *function, const uintptr_t a[1 + MOST_ARGUMENTS])
{
    return ((__typeof__(ht_mpi_forward) *)function)(a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9],
                                                    a[10], a[11], a[12], a[13]);
}

#define WORD(pointer) ((uintptr_t)(pointer))
#define PMPI(name, ...) call(ht_mpi_function("PMPI_" #name), (uintptr_t[1 + MOST_ARGUMENTS]){0, __VA_ARGS__})

static int fail(const struct forwarding *it, int error)
{
    if (it->abi && ht_mpi_id_of(it->symbol) != HT_CALL_MPI_Session_init) /* that may come before MPI_Init */
        PMPI(Comm_call_errhandler, ht_mpi_predefined(it->abi->self), error);
    return error;
}

/* Nothing tells when a request is gone but that MPI gives out its handle again. */
static void keep_for_request(struct buffer *buffer, uintptr_t request_at)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct buffer *buffers[256];

    buffer->request = *(const uint32_t *)request_at;
    struct buffer **link = &buffers[ht_mpi_hash(buffer->request, 8)];
    pthread_mutex_lock(&lock);
    while (*link && (*link)->request != buffer->request)
        link = &(*link)->next;
    buffer->next = *link ? (*link)->next : NULL;
    free(*link);
    *link = buffer;
    pthread_mutex_unlock(&lock);
}

/* The message goes from a copy, so that the one request can be the receive's. */
static int isendrecv(const struct forwarding *it, bool replace)
{
    const uintptr_t *a = it->a, *in = replace ? a + 1 : a + 6, comm = a[it->row->comm];
    uintptr_t send = 0;
    int size = 0, used = 0, error = PMPI(Pack_size, a[2], a[3], comm, WORD(&size));
    struct buffer *copy = error ? NULL : malloc(sizeof *copy + (unsigned)size);

    if (!copy)
        return error ? error : fail(it, HT_MPI_ERROR_OTHER);
    if ((error = PMPI(Pack, a[1], a[2], a[3], WORD(copy->words), size, WORD(&used), comm)) ||
        (error = PMPI(Isend, WORD(copy->words), used, ht_mpi_predefined(it->abi->packed), a[4], a[5], comm,
                      WORD(&send)))) {
        free(copy);
        return error;
    }
    keep_for_request(copy, WORD(&send));
    PMPI(Request_free, WORD(&send));
    return PMPI(Irecv, in[0], in[1], in[2], a[it->row->comm - 2], a[it->row->comm - 1], comm,
                a[it->row->request]);
}

static int flush_buffer(void)
{
    uintptr_t buffer = 0;
    int size = 0, error = PMPI(Buffer_detach, WORD(&buffer), WORD(&size));
    return error || !size ? error : PMPI(Buffer_attach, buffer, size);
}

/* Serves the three calls that ask about an array of requests and leave them as they are. */
static int get_statuses(const struct forwarding *it, unsigned id)
{
    const uintptr_t *a = it->a, statuses = a[it->row->arity];
    bool all = id == HT_CALL_MPI_Request_get_status_all, some = id == HT_CALL_MPI_Request_get_status_some;
    bool wanted = statuses > 1; /* MPI_STATUSES_IGNORE is 0 or 1 */
    int count = (int)a[1], active = 0, done = 0, *indices = (int *)a[some ? 4 : 3];

    if (count > 0 && !a[2])
        return fail(it, it->abi->bad_argument);
    for (int i = 0; i < count && (all || some || !done); i++) {
        uintptr_t request = 0, offset = (size_t)(all ? i : done) * it->abi->status_size;
        int flag = 0;
        memcpy(&request, (const char *)a[2] + (size_t)i * it->abi->handle_size, it->abi->handle_size);
        if (!all && request == ht_mpi_predefined(it->abi->null_request))
            continue;
        int error = PMPI(Request_get_status, request, WORD(&flag), statuses + (wanted ? offset : 0));
        if (error)
            return error;
        if (flag && !all)
            indices[done] = i;
        done += flag != 0;
        active++;
    }
    if (!all && !some && !done)
        *indices = HT_MPI_UNDEFINED;
    *(int *)a[it->row->out] = all ? done == count : some ? active ? done : HT_MPI_UNDEFINED : done || !active;
    return HT_MPI_SUCCESS;
}

/* A profiler that is loaded before the shim would have seen the older call. */
static void *older_function(unsigned symbol, const void *caller)
{
    char name[HT_MPI_NAME_MAX];
    void *function = ht_mpi_target(symbol, caller).function, *earlier;

    ht_mpi_symbol_name(symbol, name);
    for (const struct link_map *map = ht_own_map()->l_prev; function && map; map = map->l_prev)
        if ((earlier = ht_symbol_address(ht_object_of(map), name, NULL)))
            function = earlier;
    return function;
}

/* Makes the call in its form with counts of type int. */
static int call_older(const struct forwarding *it)
{
    unsigned id = ht_mpi_id_of(it->symbol);
    const uintptr_t *a = it->a;
    char name[HT_MPI_NAME_MAX];
    void *function = older_function(it->symbol & ~HT_MPI_LARGE, it->caller);

    if (function)
        return call(function, a);
    if (it->abi && id == HT_CALL_MPI_Comm_idup_with_info)
        return PMPI(Comm_idup, a[1], a[3], a[4]); /* an MPI may ignore hints */

    /* mpi4py has a result of its own for a call that is missing, which it raises as NotImplementedError. */
    const struct link_map *user = ht_map_at(it->caller);
    if (user && ht_symbol_find(ht_object_of(user), "PyInit_MPI", NULL))
        return MPI4PY_UNAVAILABLE;

    if (it->abi && (id == HT_CALL_MPI_Isendrecv || id == HT_CALL_MPI_Isendrecv_replace))
        return isendrecv(it, id == HT_CALL_MPI_Isendrecv_replace);
    if (it->abi && id == HT_CALL_MPI_Buffer_flush)
        return flush_buffer();
    if (it->abi && it->row->kind == HT_MPI_WAIT)
        return get_statuses(it, id);
    /* Open MPI 4 has the persistent collectives as an extension. */
    if (it->abi &&
        (function = ht_mpi_function(HT_FORMAT(name, "PMPIX_%s", ht_call_info(id)->name + strlen("MPI_")))))
        return call(function, a);

    static bool said;
    if (!HT_SWAP(said, true))
        dprintf(STDERR_FILENO,
                "hangtrap: %s was called, but no library that is loaded defines it; link the program with an "
                "MPI that has it\n",
                ht_mpi_symbol_name(it->symbol, name));
    return fail(it, it->abi ? it->abi->unsupported : HT_MPI_ERROR_OTHER);
}

/* Which arguments are wider in a large-count call, by the first row that is part of its name. `n` is a
 * number. The others are arrays, with an element for each peer (`p`; `r` if only the root gives it; `i` if
 * MPI_IN_PLACE does without), member of the caller's own group (`m`), source (`s`) or destination (`d`). */
static const char *wide_arguments(unsigned id)
{
    static const char families[][2][21] = {
        {"neighbor_allgatherv", ".n..ss"},
        {"neighbor_alltoallv", ".dd..ss"},
        {"neighbor_alltoallw", ".d...s"},
        {"allgatherv", ".n..pp"},
        {"gatherv", ".n..rr"},
        {"scatterv", ".rr..n"},
        {"alltoallv", ".ii..pp"},
        {"alltoallw", ".ii..pp"},
        {"reduce_scatter_block", "..n"},
        {"reduce_scatter", "..m"},
        {"reduce", "..n"},
        {"scan", "..n"},
        {"gather", ".n..n"},
        {"scatter", ".n..n"},
        {"alltoall", ".n..n"},
        {"sendrecv_replace", ".n"},
        {"sendrecv", ".n....n"},
        {"get_accumulate", ".n..n...n"},
        {"accumulate", ".n...n"},
        {"get", ".n...n"},
        {"put", ".n...n"},
        {"win_create", "..n"},
        {"buffer_detach", ""},
        {"_at", "...n"},
        {"file", "..n"},
        {"", ".n"},
    };
    size_t i = 0;
    while (!strcasestr(ht_call_info(id)->name, families[i][0]))
        i++;
    return families[i][1];
}

static int count_neighbours(const struct forwarding *it, uintptr_t comm, bool sources)
{
    int topology = 0, number = 0, in = 0, out = 0;

    PMPI(Topo_test, comm, WORD(&topology));
    if (topology == it->abi->cartesian) {
        PMPI(Cartdim_get, comm, WORD(&number));
        in = out = 2 * number;
    } else if (topology == it->abi->graph) {
        PMPI(Comm_rank, comm, WORD(&number));
        PMPI(Graph_neighbors_count, comm, number, WORD(&in));
        out = in;
    } else if (topology == HT_MPI_DISTRIBUTED_GRAPH) {
        PMPI(Dist_graph_neighbors_count, comm, WORD(&in), WORD(&out), WORD(&number));
    }
    return sources ? in : out;
}

/* Returns 0 for an array that MPI will not read, whose address may be anything. */
static int length_of(const struct forwarding *it, char letter)
{
    enum { ROOT_POSITION = 8 };
    uintptr_t comm = it->a[it->row->comm];
    int inter = 0, rank = 0, size = 0;

    if (!it->abi || letter == '.' || letter == 'n' || PMPI(Comm_test_inter, comm, WORD(&inter)))
        return 0;
    if (letter == 's' || letter == 'd')
        return count_neighbours(it, comm, letter == 's');
    PMPI(Comm_rank, comm, WORD(&rank));
    if ((letter == 'r' && (int)it->a[ROOT_POSITION] != (inter ? it->abi->root : rank)) ||
        (letter == 'i' && it->a[1] == it->abi->in_place))
        return 0;
    if (inter && letter != 'm')
        PMPI(Comm_remote_size, comm, WORD(&size));
    else
        PMPI(Comm_size, comm, WORD(&size));
    return size;
}

static bool fits(int64_t number)
{
    return number == (int)number;
}

static int call_narrowed(struct forwarding *it)
{
    const char *letters = wide_arguments(ht_mpi_id_of(it->symbol));
    int lengths[MOST_ARGUMENTS] = {0};
    size_t total = 0;
    bool fit = true;

    for (size_t i = 0; letters[i]; i++) {
        fit &= letters[i] == 'n' ? fits((int64_t)it->a[1 + i]) : letters[i] == '.' || it->abi;
        total += (size_t)(lengths[i] = it->a[1 + i] ? length_of(it, letters[i]) : 0);
    }
    struct buffer *arrays = total ? malloc(sizeof *arrays + total * sizeof(int)) : NULL;
    if (total && !arrays)
        return fail(it, HT_MPI_ERROR_OTHER);
    for (size_t i = 0, used = 0; arrays && letters[i]; i++) {
        const int64_t *wide = (const int64_t *)it->a[1 + i];
        if (lengths[i])
            it->a[1 + i] = WORD(&arrays->words[used]);
        for (int k = 0; k < lengths[i]; k++) {
            fit &= fits(wide[k]);
            arrays->words[used++] = (int)wide[k];
        }
    }

    /* Little-endian, so an int that is stored over a zero is that number. */
    if (ht_mpi_id_of(it->symbol) == HT_CALL_MPI_Buffer_detach && it->a[2])
        *(int64_t *)it->a[2] = 0;
    int result = fit ? call_older(it) : fail(it, it->abi ? it->abi->bad_argument : HT_MPI_ERROR_OTHER);
    if (arrays && it->row->request && result == HT_MPI_SUCCESS)
        keep_for_request(arrays, it->a[it->row->request]);
    else
        free(arrays);
    return result;
}

int ht_mpi_forward(HT_MPI_PARAMETERS(13))
{
    struct forwarding it = {ht_mpi_next.symbol,
                            ht_mpi_next.caller,
                            ht_mpi_row_of(ht_mpi_id_of(ht_mpi_next.symbol)),
                            NULL,
                            {0, HT_MPI_ARGUMENTS(13)}};

    if (ht_mpi_target(it.symbol, it.caller).owner == HT_MPI_KNOWN)
        it.abi = ht_mpi_abi();
    return it.symbol & HT_MPI_LARGE ? call_narrowed(&it) : call_older(&it);
}
