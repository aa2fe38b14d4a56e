/* An OpenMP program whose first target region makes the runtime take a context on the GPU. */
static __attribute__((noinline)) int offload(void)
{
    int answer = 0;
#pragma omp target map(answer) /* TARGET */
    answer = 42;
    return answer;
}

int main(void)
{
    return offload() != 42;
}
