/* Precompiled headers as an application meets them: through the public API, on CUB. */
#include "rigs/compiler/rig.h"

#include "cuda/nvrtc.h"

#define SOURCE                                                                                                         \
    "#include <cub/block/block_reduce.cuh>\n"                                                                          \
    "#include \"generated.h\"\n"                                                                                       \
    "template <int N> __global__ void k(int *p) {\n"                                                                   \
    "    __shared__ cub::BlockReduce<int, 64>::TempStorage storage;\n"                                                 \
    "    p[0] = cub::BlockReduce<int, 64>(storage).Sum(p[threadIdx.x] + N);\n"                                         \
    "    p[1] = VALUE;\n"                                                                                              \
    "}\n"

static void assert_builds_with_value(kiln_cache *cache, const char *source, const char *generated, int value)
{
    kiln_program *program;
    kiln_kernel *kernel;
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_program_create(
        cache,
        KILN_PROGRAM_DESC(.source = source, .headers = &(kiln_header){"generated.h", generated, 0}, .header_count = 1,
                          .options = (const char *[]){scratch_printf("-I%s", scratch_path(""))}, .option_count = 1),
        &program));
    assert_ok(kiln_kernel_get(program, "k<1>", &kernel));
    assert_ok(kiln_kernel_code(kernel, "compute_80", &code));
    assert_contains(code.data, scratch_printf(" %d;", value));
    kiln_kernel_release(kernel);
    kiln_program_release(program);
}

static void skip_without_pch(void)
{
    if (rig.toolkit->version < NVRTC_WITH_PCH || rig.toolkit->header_note)
        skip();
}

TEST(programs_with_different_generated_headers_share_cub)
{
    skip_without_pch();
    kiln_cache *cache = new_cache();
    for (int value = 7000; stats_of(cache).pch_hits < 2; value++) {
        assert_in_range(value, 7000, 7010);
        assert_builds_with_value(cache, SOURCE, scratch_printf("#define VALUE %d\n", value), value);
    }
    kiln_cache_destroy(cache);
}

TEST(a_header_hidden_in_a_precompiled_one_still_reaches_the_key)
{
    const char *source = "#include <wrapper.h>\ntemplate <int N> __global__ void k(int *p) { *p = VALUE; }\n";
    const char *variant = source;
    skip_without_pch();
    scratch_write("wrapper.h", "#include <cuda/std/tuple>\n#include \"value.h\"\n");
    scratch_write("value.h", "#define VALUE 1111\n");
    kiln_cache *cache = new_cache();
    for (int i = 0; stats_of(cache).pch_hits == 0; i++) {
        assert_in_range(i, 0, 10);
        variant = scratch_printf("%s__device__ int unused_%d;\n", source, i);
        assert_builds_with_value(cache, variant, "\n", 1111);
    }
    scratch_write("value.h", "#define VALUE 2222\n");
    assert_builds_with_value(cache, variant, "\n", 2222);
    kiln_cache_destroy(cache);
}

TEST(cancelling_a_build_stops_the_header_being_made_for_it)
{
    kiln_build *build;
    skip_without_pch();
    const char *header = scratch_write("endless.h", slow_source(ENDLESS));
    kiln_cache *cache = new_cache();
    kiln_kernel *kernel = new_kernel(cache, scratch_printf("#include \"%s\"\n", header), "k");
    assert_ok(kiln_build_start(kernel, "sm_80", NULL, NULL, &build));
    await(descendants_of(getpid()).count == 4); /* the compile, the header's maker, and a server for each */
    kiln_build_cancel(build);
    await(descendants_of(getpid()).count == 1);
    kiln_build_release(build);
    kiln_kernel_release(kernel);
    kiln_cache_destroy(cache);
}

TEST(cancelling_a_burst_stops_the_header_that_it_waits_for)
{
    kiln_cache *cache;
    kiln_kernel *kernels[8];
    kiln_build *builds[8];
    skip_without_pch();
    const char *source = scratch_printf("#include \"%s\"\n#include <cuda/std/tuple>\n"
                                        "template <int N> __global__ void each() { printf(\"%%d\", N); }\n",
                                        scratch_write("endless.h", slow_source(ENDLESS)));
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = "", .max_compiles = 3), &cache));
    for (int i = 0; i < 8; i++)
        kernels[i] = new_kernel(cache, source, scratch_printf("each<%d>", i));
    for (int i = 0; i < 8; i++)
        assert_ok(kiln_build_start(kernels[i], "sm_80", NULL, NULL, &builds[i]));
    await(descendants_of(getpid()).count >= 4); /* a compile, the header's maker, and a server for each */
    for (int i = 0; i < 8; i++)
        kiln_build_cancel(builds[i]);
    await(descendants_of(getpid()).count == 1);
    for (int i = 0; i < 8; i++) {
        kiln_build_release(builds[i]);
        kiln_kernel_release(kernels[i]);
    }
    kiln_cache_destroy(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(programs_with_different_generated_headers_share_cub),
        RIG_TEST(a_header_hidden_in_a_precompiled_one_still_reaches_the_key),
        RIG_TEST(cancelling_a_build_stops_the_header_being_made_for_it),
        RIG_TEST(cancelling_a_burst_stops_the_header_that_it_waits_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
