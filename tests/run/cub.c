/* CUB's kernels give the right sums however they were built. The simulator runs no CUB, so there it checks the rest. */
#include "rigs/driver/rig.h"

#include "support/scratch.h"

enum { THREADS = 128, COUNT = 3 };

static const char source[] = "#include <cub/block/block_reduce.cuh>\n"
                             "template <int N> __global__ void sum(int *out) {\n"
                             "    using Reduce = cub::BlockReduce<int, 128>;\n"
                             "    __shared__ typename Reduce::TempStorage storage;\n"
                             "    int total = Reduce(storage).Sum(N * int(threadIdx.x));\n"
                             "    if (threadIdx.x == 0) *out = total;\n"
                             "}\n";

/* In a new cache on the test's directory, with one compiler, so that they queue for it together. */
static kiln_stats build_and_run(int first, int count)
{
    kiln_kernel *kernels[COUNT];
    USE_CACHE(.directory = scratch_path("cub"), .max_compiles = 1, .max_pch_bytes = 1);
    for (int i = 0; i < count; i++)
        kernels[i] = kernel_of(KILN_PROGRAM_DESC(.source = source), scratch_printf("sum<%d>", first + i));
    assert_ok(kiln_preload(kernels, (size_t)count, NULL));

    for (int i = 0; i < count; i++) {
        int *out = cell_in(primary);
        assert_ok(kiln_launch(kernels[i], KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = THREADS),
                              (kiln_arg[]){KILN_TYPED(out)}, 1));
        if (!sim)
            assert_int_equal(read_cell(primary, out), (first + i) * THREADS * (THREADS - 1) / 2);
    }
    return stats_of(cache);
}

TEST(sums_are_right_from_cold_from_a_batch_and_from_the_disk)
{
    assert_int_equal(build_and_run(1, 1).compiles, 1);
    uint64_t compiles = build_and_run(2, COUNT).compiles;
    assert_true(compiles < COUNT || sm_of(0) >= 100); /* from there on, BlockReduce is built singly */
    kiln_stats stats = build_and_run(1, COUNT);
    assert_int_equal(stats.compiles, 0);
    assert_int_equal(stats.disk_hits, COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(sums_are_right_from_cold_from_a_batch_and_from_the_disk)};
    return RIG_RUN(tests);
}
