/* Crashes in an inlined function, under a static one that stripping leaves nameless. */
#ifndef OUTER
#define OUTER outer
#endif

static volatile int *volatile nowhere;

static inline __attribute__((always_inline)) void inner(int value)
{
    *nowhere = value; /* stores */
}

/* Exported, and placed just before: the name that a careless symbolizer would give. */
__attribute__((noinline)) int bystander(int value)
{
    return value + 1;
}

static __attribute__((noinline)) void OUTER(int value)
{
    inner(value); /* inlines */
    *nowhere = 0;
}

int main(int argc, char **argv)
{
    OUTER(bystander(argc)); /* calls */
    return !argv;
}
