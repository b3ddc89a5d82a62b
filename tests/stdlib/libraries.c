/* The C++ headers, and all of them beside the toolkit's libraries. Each of these compiles takes seconds. */
#include "rigs/source/build.h"

static const char standard[] = "#include <stdint.h>\n#include <limits.h>\n#include <float.h>\n#include <math.h>\n"
                               "#include <cstddef>\n#include <cstdio>\n#include <cstdlib>\n#include <cstring>\n"
                               "#include <cassert>\n#include <algorithm>\n#include <array>\n#include <complex>\n"
                               "#include <functional>\n#include <iterator>\n#include <limits>\n#include <tuple>\n"
                               "#include <type_traits>\n#include <utility>\n#include <cctype>\n";

static const char uses[] =
    "static_assert(std::is_same<std::int64_t, cuda::std::int64_t>::value && std::is_integral_v<std::size_t>);\n"
    "static_assert(std::numeric_limits<int>::max() == INT_MAX && std::clamp(7, 1, 5) == std::max({1, 5, 2}));\n"
    "static_assert(std::tuple_size<std::array<int, 3>>::value == 3 && std::to_integer<int>(std::byte{3} << 1) == 6);\n"
    "__global__ void other(float *x) {\n"
    "    std::complex<float> z(x[0], x[1]);\n"
    "    x[0] = std::abs(std::exp(z) * std::conj(z)) + std::abs(x[1]) + std::real(std::pow(z, 2.f)) + abs(z);\n"
    "    x[1] = std::sqrt(2) + sqrt(x[1]) + cuda::std::sqrt(x[2]) + std::pow(x[3], 2) + std::min<float>(x[4], "
    "INFINITY);\n"
    "    std::sort(x, x + 100);\n"
    "    std::move(x, std::lower_bound(x, x + 100, 1.f), x + 200);\n"
    "}\n"
    "__device__ int value() {\n"
    "    std::array<int, 3> digits{3, 1, 2};\n"
    "    std::sort(digits.begin(), digits.end());\n"
    "    auto both = std::make_tuple(digits[0], std::make_pair(digits[1], digits[2]));\n"
    "    std::swap(std::get<0>(both), std::get<1>(both).first);\n"
    "    return 100 * std::get<0>(both) + 10 * std::get<1>(both).first + std::move(std::get<1>(both).second);\n"
    "}\n";

static void check_together(const char *first, const char *second)
{
    const char *source =
        scratch_printf("%s%s#define VALUE value()\n__device__ int value();" KERNEL "%s", first, second, uses);
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("empty")));
    struct built built = build(desc);
    assert_built(built, 213, 1);
    assert_string_equal(built.message, "");
    assert_built(build(desc), 213, 0);
}

/* Before CUDA 12.4 or so, these do not compile with NVRTC at all. */
static const char *libraries(void)
{
    bool recent = toolkit_has("cuda/std/numeric");
    return scratch_printf("#include <cuda_fp16.h>\n#include <cooperative_groups.h>\n%s%s",
                          toolkit_has("curand_kernel.h") ? "#include <curand_kernel.h>\n" : "",
                          recent ? "#include <cub/block/block_reduce.cuh>\n#include <thrust/tuple.h>\n"
                                   "#include <thrust/iterator/counting_iterator.h>\n"
                                 : "");
}

TEST(standard_headers_work_before_the_toolkits_libraries)
{
    check_together(standard, libraries());
}

TEST(standard_headers_work_after_the_toolkits_libraries)
{
    check_together(libraries(), standard);
}

TEST(the_standard_names_are_there_in_each_dialect)
{
    /* -default-device keeps the assertions, which no kernel reaches. */
    const char *dialects[] = {"-std=c++11", "-std=c++14", "-std=c++17", "-std=c++20"};
    for (size_t i = 0; i < 4; i++)
        assert_value(build(KILN_PROGRAM_DESC(.path = KERNEL_FOLDER "/standard_names.cu",
                                             OPTIONS(dialects[i], "-default-device"), .flags = KILN_PROGRAM_AS_NVCC)),
                     13);
}

TEST(cub_and_thrust_give_what_runs_in_a_kernel)
{
    if (!toolkit_has("cuda/std/numeric"))
        skip();
    assert_value(build(KILN_PROGRAM_DESC(.path = KERNEL_FOLDER "/cub.cu")), 6);
    assert_value(build(KILN_PROGRAM_DESC(.path = KERNEL_FOLDER "/thrust.cu")), 16910);
}

TEST(what_cannot_run_in_a_kernel_names_its_replacement)
{
    assert_refused(build(KILN_PROGRAM_DESC(.source = "#include <thrust/reduce.h>\n"
                                                     "#define VALUE thrust::reduce(out, out + 4)" KERNEL)),
                   KILN_ERROR_COMPILE, "Pass thrust::seq first");
    assert_refused(build(KILN_PROGRAM_DESC(.source = "#include <cub/cub.cuh>\n"
                                                     "#define VALUE cub::DeviceReduce::Sum(out)" KERNEL)),
                   KILN_ERROR_COMPILE, "use CUB's Block and Warp classes");
}

static const char *heavy_source(int number)
{
    return scratch_printf("#include <a.h>\n#include <tuple>\n#include <generated.h>\n#define VALUE A + G + %d" KERNEL,
                          number);
}

TEST(a_precompiled_header_hides_no_change)
{
    kiln_cache *cache = open_cache(NULL);
    scratch_write("second/a.h", "#define A 100\n");
    kiln_program_desc desc = *KILN_PROGRAM_DESC(OPTIONS(INCLUDE("first"), INCLUDE("second")), .header_count = 1);
    for (int i = 1; i <= 6; i++) {
        if (i >= 5)
            scratch_write(i == 5 ? "second/a.h" : "first/a.h", scratch_printf("#define A %d00\n", i));
        desc.name = scratch_printf("query%d.cu", i);
        desc.source = heavy_source(i);
        desc.headers = &HEADER("generated.h", scratch_printf("#define G %d0\n", i));
        assert_built(build_in(cache, &desc), (i >= 5 ? 100 * i : 100) + 11 * i, 1);
    }
    desc.source = heavy_source(4);
    desc.headers = &HEADER("generated.h", "#define G 40\n");
    assert_built(build(&desc), 644, 1);

    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(cache, &info));
    assert_true(stats_of(cache).pch_hits > 0 || info.nvrtc_version < 12080 || info.workers == 0);
    kiln_cache_destroy(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(standard_headers_work_before_the_toolkits_libraries),
        SCRATCH_TEST(standard_headers_work_after_the_toolkits_libraries),
        SCRATCH_TEST(the_standard_names_are_there_in_each_dialect),
        SCRATCH_TEST(cub_and_thrust_give_what_runs_in_a_kernel),
        SCRATCH_TEST(what_cannot_run_in_a_kernel_names_its_replacement),
        SCRATCH_TEST(a_precompiled_header_hides_no_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
