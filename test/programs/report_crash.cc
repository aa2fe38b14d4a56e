/* Crashes in a lambda, in a member of a class template, in a namespace. */
namespace mesh
{
static volatile int *volatile nowhere;

template <typename Cell> struct Grid {
    __attribute__((noinline)) void refine(Cell depth)
    {
        auto split = [](Cell cell) __attribute__((noinline))
        {
            *nowhere = cell; /* stores */
        };
        split(depth); /* splits */
        *nowhere = 0;
    }
};
} // namespace mesh

int main(int argc, char **)
{
    mesh::Grid<int>().refine(argc);
    return 0;
}
