/* Calls each wrapper with made-up words, and prints what does not come through. Built with -DLIBRARY, this is
 * the MPI behind them. Both halves keep frame pointers. */
#include "shim/api/mpi/calls.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum { WORDS = 13, BEFORE = 1234, AFTER = 4321 };

typedef uintptr_t word;
#define PARAMETERS \
    word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k, word l, word m

extern int (*behind)(const char *name, const word *words, const word *frame);

#ifdef LIBRARY
int (*behind)(const char *name, const word *words, const word *frame);

#define DEFINE(name)                                                             \
    int name(PARAMETERS)                                                         \
    {                                                                            \
        return behind(#name, (word[]){0, a, b, c, d, e, f, g, h, i, j, k, l, m}, \
                      __builtin_frame_address(0));                               \
    }
#define LARGE_0(name)
#define LARGE_1(name) DEFINE(name##_c) DEFINE(P##name##_c)
#define HT_CALL(name, class, manner, kind, arity, large, ...) DEFINE(name) DEFINE(P##name) LARGE_##large(name)
#include "shim/api/mpi/calls.def"

/* With these it passes for an MPI with the standard ABI, in which the shim itself calls nothing. */
DEFINE(PMPI_Comm_group)
DEFINE(PMPI_Get_library_version)
DEFINE(PMPI_Abi_get_version)
#else
static const struct row {
    const char *name;
    bool large;
    struct ht_mpi_row columns;
} rows[] = {
#define HT_CALL(name, class, manner, kind, arity, large, ...) \
    {#name, large, HT_MPI_ROW(kind, arity, large, __VA_ARGS__)},
#include "shim/api/mpi/calls.def"
};

enum mode { FIRST, AGAIN, FAILS, IN_VAIN, NESTED, MODES };

static struct {
    const struct row *row;
    char name[HT_MPI_NAME_MAX];
    enum mode mode;
    word words[1 + WORDS], frame;
    uint32_t request, out;
    int reached;
} now;

#define CHECK(condition) \
    (void)((condition) || printf("%s, mode %d: not %s\n", now.name, now.mode, #condition))

static int answer(const char *name, const word *words, const word *frame)
{
    now.reached++;
    CHECK(errno == BEFORE);
    CHECK(strcmp(name, now.name) == 0);
    CHECK(memcmp(words + 1, now.words + 1, now.row->columns.arity * sizeof(word)) == 0);
    CHECK((word)frame % 16 == 0);
    for (const word *next; (word)frame < now.frame && (next = (const word *)*frame) > frame;)
        frame = next;
    CHECK((word)frame == now.frame);
    now.out = now.mode != IN_VAIN;
    errno = AFTER;
    return now.mode == FAILS ? -77 : 0;
}

static __attribute__((noinline)) void call(void)
{
    int (*wrapper)(PARAMETERS) = dlsym(RTLD_DEFAULT, now.name);
    const word *w = now.words;

    behind = answer;
    now.frame = (word)__builtin_frame_address(0);
    errno = BEFORE;
    int result = wrapper(w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13]);
    CHECK(errno == AFTER);
    CHECK(result == (now.mode == FAILS ? -77 : 0));
}

static int call_from_inside(const char *name, const word *words, const word *frame)
{
    call();
    return !(name && words && frame);
}

static void try_once(void)
{
    static word seed = 1;
    int (*outer)(word) = dlsym(RTLD_DEFAULT, "MPI_Win_wait");

    for (int i = 1; i <= WORDS; i++)
        now.words[i] = seed = seed * 6364136223846793005 + 1442695040888963407;
    now.words[now.row->columns.request] = (word)&now.request;
    now.words[now.row->columns.out] = (word)&now.out;
    now.request += now.mode == FIRST;
    now.reached = 0;
    behind = call_from_inside;
    if (now.mode == NESTED)
        outer(0);
    else
        call();
    CHECK(now.reached == 1);
}

int main(void)
{
    int symbols = 0;

    for (now.row = rows; now.row < rows + sizeof rows / sizeof *rows; now.row++) {
        for (int variant = 0; variant < (now.row->large ? 4 : 2); variant++, symbols++) {
            snprintf(now.name, sizeof now.name, "%s%s%s", variant & 1 ? "P" : "", now.row->name,
                     variant & 2 ? "_c" : "");
            for (now.mode = 0; now.mode < MODES; now.mode++)
                try_once();
        }
    }
    printf("%d symbols\n", symbols);
    return 0;
}
#endif
