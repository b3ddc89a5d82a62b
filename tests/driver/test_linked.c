/* Kernels linked from fragments. The user's function lives in one fragment with `tag`, which the model reads too. */
#include "rig.h"

#include <stdio.h>

static const char *const engine =
    "__device__ int user(int value);\n"
    "extern \"C\" __global__ void put(int *out, int value) { *out = user(value); }\n"
    "template <int N> __global__ void put_again(int *out, int value) { *out = user(value); }\n";

static kiln_kernel *linked(int tag, uint64_t flags, const char *name)
{
    char user[128];
    snprintf(user, sizeof user, "__device__ int tag = %d; __device__ int user(int value) { return value + tag; }", tag);
    kiln_fragment fragments[2] = {0};
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = engine), &fragments[0].program));
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = user), &fragments[1].program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = flags),
                                &program));
    kiln_kernel *kernel = kernel_in(program, name);
    kiln_program_release(program);
    kiln_program_release(fragments[0].program);
    kiln_program_release(fragments[1].program);
    return kernel;
}

static void check_each_user_function_runs(uint64_t flags)
{
    assert_runs_in(linked(100, flags, "put"), 100, primary);
    assert_runs_in(linked(200, flags, "put"), 200, primary);
    assert_int_equal(stats_of(cache).compiles, 3);
    assert_int_equal(stats_of(cache).links, 2);
    assert_runs_in(linked(200, flags, "put_again<1>"), 200, primary);
}

TEST(linked_kernel_computes_with_each_user_function)
{
    check_each_user_function_runs(0);
}

TEST(kernel_linked_with_lto_computes_with_each_user_function)
{
    check_each_user_function_runs(KILN_LINK_LTO);
}

TEST(linked_kernel_gives_the_globals_of_every_fragment)
{
    uint64_t modes[] = {0, KILN_LINK_LTO};
    for (size_t i = 0; i < 2; i++) {
        kiln_kernel *kernel = linked(100, modes[i], "put");
        void *tag;
        assert_ok(kiln_kernel_global(kernel, NULL, "tag", &tag, NULL));
        CU(cuMemcpyHtoD((CUdeviceptr)tag, &(int){500}, sizeof(int)));
        assert_runs_in(kernel, 500, primary);
    }
}

TEST(linked_kernel_follows_the_target_to_another_device)
{
    kiln_kernel *kernel = linked(100, 0, "put");
    assert_runs_in(kernel, 100, primary);
    assert_runs_in(kernel, 100, primary_of(1), .target.device = KILN_DEVICE(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(linked_kernel_computes_with_each_user_function),
        RIG_TEST(kernel_linked_with_lto_computes_with_each_user_function),
        RIG_TEST(linked_kernel_gives_the_globals_of_every_fragment),
        RIG_TEST(linked_kernel_follows_the_target_to_another_device),
    };
    return RIG_RUN(tests);
}
