/* Which dialect a program has, and what that costs. against_nvcc.py checks what it then means. */
#include "rigs/source/build.h"

#include <glob.h>
#include <limits.h>
#include <string.h>

#define HOST "#include <vector>\nint main() { std::vector<int> v(1); }\n"
#define FILL "template <int N> __global__ void fill(int *out) { *out = N; }\n"
/* 1 for NVRTC, and 2 for nvcc. */
#define READING "#ifdef __GNUC__\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n"
#define FOR_NVRTC "#ifdef __CUDACC_RTC__\n#endif\n"

static struct built build_named(const kiln_program_desc *desc, const char *name, const char *arch)
{
    kiln_cache *cache = open_cache(NULL);
    kiln_program *program;
    assert_ok(kiln_program_create(cache, desc, &program));
    struct built built = build_kernel(cache, program, name, arch);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return built;
}

TEST(a_source_is_nvccs_unless_it_shows_otherwise_and_takes_one_compile)
{
    const char *for_nvcc[] = {
        "",
        HOST,
        (FOR_NVRTC HOST),
        "#include <cstdint>\n",
        ("#if !defined(CUDA_VERSION)\n#include <cuda.h>\n#endif\n" FOR_NVRTC),
        "typedef unsigned long uint64_t;\n",
        "__device__ void set(long long *to) {}\n__global__ void g(int64_t *p) { set((long long *)p); }\n",
        "__device__ void f(long long *) {}\n__device__ void f(long *) {}\n__global__ void g(int64_t *p) { f(p); }\n"};
    const char *for_nvrtc[] = {
        FOR_NVRTC, "typedef long long int64_t;\n", "typedef char int8_t;\n",
        "__device__ void set(int, long long *to) {}\n__global__ void g(int64_t *p) { set(1, p + 2); }\n",
        "__global__ void g(uint64_t *p) { unsigned long long *q = &p[1]; *q = 1; }\n"};
    for (size_t i = 0; i < sizeof for_nvcc / sizeof *for_nvcc; i++)
        assert_built(build(KILN_PROGRAM_DESC(.source = scratch_printf("%s" READING KERNEL, for_nvcc[i]))), 2, 1);
    for (size_t i = 0; i < sizeof for_nvrtc / sizeof *for_nvrtc; i++)
        assert_built(build(KILN_PROGRAM_DESC(.source = scratch_printf("%s" READING KERNEL, for_nvrtc[i]))), 1, 1);
    assert_contains(logged(), "has NVRTC's dialect, since");
    assert_built(
        build(KILN_PROGRAM_DESC(.source = "int one() { return 1; }\n" READING KERNEL, OPTIONS("-default-device"))), 1,
        1);
    if (toolkit_has("curand_kernel.h"))
        assert_built(build(KILN_PROGRAM_DESC(.source = "#include <curand_kernel.h>\n" READING KERNEL)), 2, 1);
    assert_built(build(KILN_PROGRAM_DESC(.source = "#define VALUE uint32_t(M_PI) + CHAR_BIT" KERNEL)), 11, 1);
}

TEST(the_flags_force_a_dialect)
{
    assert_built(build(KILN_PROGRAM_DESC(.source = FOR_NVRTC READING KERNEL, .flags = KILN_PROGRAM_AS_NVCC)), 2, 1);
    assert_built(build(KILN_PROGRAM_DESC(.source = READING KERNEL, .flags = KILN_PROGRAM_AS_NVRTC)), 1, 1);
    assert_refused(build(KILN_PROGRAM_DESC(.source = READING KERNEL HOST, .flags = KILN_PROGRAM_AS_NVRTC)),
                   KILN_ERROR_COMPILE, "vector");
    assert_refused(build(KILN_PROGRAM_DESC(.source = "", .flags = KILN_PROGRAM_AS_NVCC | KILN_PROGRAM_AS_NVRTC)),
                   KILN_ERROR_INVALID, "exclude each other");
}

TEST(the_dialect_is_the_same_for_every_architecture_and_instantiation)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = READING FILL "#if __CUDA_ARCH__ >= 860\n" HOST "#endif\n");
    assert_built(build_named(desc, "fill<VALUE>", "compute_80"), 2, 1);
    assert_built(build_named(desc, "fill<VALUE>", "compute_86"), 2, 1);
    assert_built(build_named(desc, "fill<VALUE + CHAR_BIT>", "compute_80"), 10, 1);
}

TEST(a_header_that_decides_the_dialect_is_part_of_the_key)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "#ifndef __GNUC__\n#include <sign.h>\n#endif\n" READING KERNEL,
                          OPTIONS(INCLUDE("include")));
    scratch_write("include/sign.h", "\n");
    assert_built(build(desc), 2, 1);
    scratch_write("include/sign.h", FOR_NVRTC);
    assert_built(build(desc), 1, 1);
}

TEST(either_dialect_has_the_hosts_layout)
{
    const char *types[] = {"struct S { char c; int i; } __attribute__((packed));",
                           "struct [[gnu::packed]] S { char c; int i; };",
                           "struct S { char c; [[gnu::packed]] int i; };"};
    for (size_t i = 0; i < 2 * sizeof types / sizeof *types; i++)
        assert_value(build(KILN_PROGRAM_DESC(.source = scratch_printf("%s%s\n#define VALUE sizeof(S)" KERNEL,
                                                                      i % 2 ? FOR_NVRTC : "", types[i / 2]))),
                     5);
    assert_refused(build(KILN_PROGRAM_DESC(.source = FOR_NVRTC
                                           "struct __align__(2) S { int i; };\n#define VALUE alignof(S)" KERNEL)),
                   KILN_ERROR_COMPILE, "alignment");
}

TEST(an_attribute_for_gcc_alone_is_an_error_in_nvrtcs_dialect)
{
    const char *format =
        FOR_NVRTC "#ifdef __GNUC__\n#define PACKED __attribute__((packed))\n#else\n#define PACKED %s\n#endif\n"
                  "struct %s S { char c; int i; };\n#define VALUE sizeof(S)" KERNEL;
    assert_refused(build(KILN_PROGRAM_DESC(.source = scratch_printf(format, "", "PACKED"))), KILN_ERROR_COMPILE,
                   "(3): error");
    assert_value(build(KILN_PROGRAM_DESC(.source = scratch_printf(format, "", ""))), 8);
    assert_value(build(KILN_PROGRAM_DESC(.source = scratch_printf(format, "[[gnu::packed]]", "PACKED"))), 5);
}

TEST(a_source_for_nvrtc_keeps_its_atomics_on_uint64_t)
{
    const char *kernel = "#include <stdint.h>\n__global__ void k(int *out, uint64_t *p) { *out = 3; atomicAdd(p, 1); }";
    assert_value(build(KILN_PROGRAM_DESC(.source = kernel)), 3);
    assert_value(build(KILN_PROGRAM_DESC(.source = scratch_printf(FOR_NVRTC "%s", kernel))), 3);
}

static struct built link_of(const char *first, const char *second)
{
    return build_lto_link(KILN_PROGRAM_DESC(.source = first), KILN_PROGRAM_DESC(.source = second), NULL);
}

TEST(fragments_that_could_disagree_are_not_linked)
{
    assert_refused(link_of(READING KERNEL, FOR_NVRTC READING "__device__ int f() { return VALUE; }"),
                   KILN_ERROR_INVALID, "different dialects");
    assert_value(link_of("__device__ int f();\n#define VALUE f()" KERNEL, FOR_NVRTC "__device__ int f() { return 6; }"),
                 6);
}

TEST(a_types_spellings_are_one_kernel)
{
    const char *names[] = {"size<kiln::int64>", "size<int64_t>", "size< std::int64_t >", "size<long int>",
                           "size<signed long>"};
    kiln_cache *cache = open_cache(NULL);
    kiln_program *program;
    assert_ok(kiln_program_create(
        cache,
        KILN_PROGRAM_DESC(.source = "template <class T> __global__ void size(int *out) { *out = sizeof(T); }\n"
                                    "template <> __global__ void size<int64_t>(int *out) { *out = 64; }"),
        &program));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        kiln_kernel *kernel;
        assert_value(build_kernel(cache, program, names[i], "compute_80"), 64);
        assert_ok(kiln_kernel_get(program, names[i], &kernel));
        assert_string_equal(kiln_kernel_spelling(kernel), "size<long>");
        kiln_kernel_release(kernel);
    }
    assert_int_equal(stats_of(cache).compiles, 1);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
}

TEST(a_dtype_names_the_programs_type_and_is_declared_if_need_be)
{
#define TRAIT                                                                                                          \
    "template <class T> struct trait { enum { value = 1 }; };\ntemplate <class T> __global__ void k(int *out) { *out " \
    "= trait<T>::value * sizeof(T); }\n"
    const char *own_integer =
        "typedef long long int64_t;\n" TRAIT "template <> struct trait<int64_t> { enum { value = 2 }; };";
    assert_value(build_named(KILN_PROGRAM_DESC(.source = own_integer), "k<kiln::int64>", "compute_80"), 16);
    assert_value(build_named(KILN_PROGRAM_DESC(.source = TRAIT), "k<kiln::bfloat16>", "compute_80"), 2);
    assert_value(build_named(KILN_PROGRAM_DESC(.source = FOR_NVRTC TRAIT), "k<kiln::complex64>", "compute_80"), 8);
#define SPECIAL(type) TRAIT "template <> struct trait<" type "> { enum { value = 3 }; };"
    assert_value(build_named(KILN_PROGRAM_DESC(.source = "struct half { short bits; };\n" SPECIAL("half")),
                             "k<kiln::float16>", "compute_80"),
                 6);
    assert_value(build_named(KILN_PROGRAM_DESC(.source = SPECIAL("char")), "k<kiln::int8>", "compute_80"),
                 CHAR_MIN < 0 ? 3 : 1);

    kiln_cache *cache = open_cache(NULL);
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = SPECIAL("float2")), &program));
    assert_fails(kiln_kernel_get(program, "k<kiln::complex64>", &kernel), KILN_ERROR_INVALID, "float2");
    kiln_program_release(program);
    kiln_cache_destroy(cache);
#undef SPECIAL
#undef TRAIT
}

TEST(every_kind_of_header_loses_its_host_code)
{
    scratch_write("include/named.h", "void c() { throw 1; }\nconst int C = 100;\n");
    const char *forced = scratch_write("forced.h", "void d() { throw 1; }\nconst int D = 1000;\n");
    assert_value(build(KILN_PROGRAM_DESC(.source = "#include \"lib/a.h\"\n#include NAMED\n"
                                                   "#define VALUE A + B + C + D" KERNEL,
                                         OPTIONS(INCLUDE("include"), "-DNAMED=<named.h>", "-include", forced),
                                         HEADERS(HEADER("lib/a.h", "#include \"b.h\"\nint a; const int A = 1;"),
                                                 HEADER("lib/b.h", "void b() {} const int B = 10;")))),
                 1111);
}

TEST(a_torch_extension_builds_whether_torch_is_there_or_not)
{
    const char *source = "#include <torch/extension.h>\n#include <thrust/device_vector.h>\n#include <cublas_v2.h>\n"
                         "__device__ int add(int a, int b) { return a + b; }\n#define VALUE add(3, 4)" KERNEL
                         "torch::Tensor add(torch::Tensor a) { k<<<1, 1>>>(a.data_ptr<int>()); return a; }\n"
                         "PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def(\"add\", &add); }\n";
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 7);
    scratch_write("include/c10/core/TensorImpl.h", "#error not for NVRTC\n");
    scratch_write("include/torch/extension.h", "#include <torch/all.h>\n#error not for NVRTC\n");
    assert_value(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("include")))), 7);
}

TEST(a_specialised_function_has_its_types_complete)
{
    const char *source =
        HOST "struct In { int n; };\nstruct Out { int n; };\n"
             "template <class T, class U> __device__ U copy(T *from);\n"
             "template <> __device__ Out copy<In, Out>(In *from) { return {from->n}; }\n#define VALUE 3" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 3);
}

/* A made-up PyTorch. tests/python/frameworks has real ones. */
static void write_torch(int bits)
{
    scratch_write("torch/c10/core/TensorImpl.h", "#error for the host\n");
    scratch_write("torch/c10/util/Exception.h", "#error for the host\n");
    scratch_write("torch/c10/macros/Macros.h", "#pragma once\n#define C10_HOST_DEVICE __host__ __device__\n");
    scratch_write("torch/c10/core/ScalarType.h",
                  scratch_printf("#pragma once\n#include <c10/macros/Macros.h>\n#include <c10/util/Exception.h>\n"
                                 "namespace c10 {\nstruct Half { C10_HOST_DEVICE int bits() const { return %d; } };\n"
                                 "C10_HOST_DEVICE inline int unused() { return undeclared; }\n}\n",
                                 bits));
}

TEST(torchs_types_come_from_its_headers_as_they_are_now)
{
    const char *source = "#include <torch/extension.h>\n#define VALUE at::Half().bits()" KERNEL;
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("torch")));
    write_torch(16);
    assert_built(build(desc), 16, 1);
    assert_built(build(desc), 16, 0);
    write_torch(116);
    assert_built(build(desc), 116, 1);
}

TEST(without_torchs_headers_a_use_of_its_types_names_the_cause)
{
    /* It keeps kiln from any PyTorch that is installed. */
    scratch_write("torch/c10/core/TensorImpl.h", "\n");
    const char *uses_type = "#include <ATen/ATen.h>\n#define VALUE sizeof(at::Half)" KERNEL;
    const char *uses_space = "#include <ATen/cuda/Atomic.cuh>\nusing namespace at;\n"
                             "C10_HOST_DEVICE int five() { return 5; }\n#define VALUE five()" KERNEL;
    assert_refused(build(KILN_PROGRAM_DESC(.source = uses_type, OPTIONS(INCLUDE("torch")))), KILN_ERROR_COMPILE,
                   "PyTorch's headers");
    assert_value(build(KILN_PROGRAM_DESC(.source = uses_space, OPTIONS(INCLUDE("torch")))), 5);
}

TEST(a_header_of_the_users_in_a_folder_like_torchs_is_read)
{
    const char *source = "#include <torch/extension.h>\n#include <c10/util/Mine.h>\n"
                         "#ifndef MINE\n#define MINE 1\n#endif\n#define VALUE MINE" KERNEL;
    scratch_write("include/other.h", "\n");
    assert_value(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("include")))), 1);
    scratch_write("include/c10/util/Mine.h", "#define MINE 2\n");
    assert_value(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("include")))), 2);
}

TEST(relaxed_constexpr_is_needed_whatever_is_stored)
{
    const char *source = "constexpr int twice(int n) { return 2 * n; }\n#define VALUE twice(4)" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source, OPTIONS("--expt-relaxed-constexpr"))), 8);
    assert_refused(build(KILN_PROGRAM_DESC(.source = source)), KILN_ERROR_COMPILE, "--expt-relaxed-constexpr");
}

TEST(a_typo_is_reported_once_at_its_line)
{
    const char *sources[] = {HOST "__global__ void k(int *out) { *out = tpyo; }\n",
                             "#include <math.h>\ntypedef char uint;\n__global__ void k(int *out) { *out = tpyo; }\n"};
    for (size_t i = 0; i < 2; i++) {
        struct built built = build(KILN_PROGRAM_DESC(.name = "k.cu", .source = sources[i]));
        assert_refused(built, KILN_ERROR_COMPILE, "k.cu(3): error: identifier \"tpyo\" is undefined");
        assert_contains(built.message, "1 error detected");
    }
}

TEST(a_call_of_a_host_function_is_an_error_in_any_kind_of_code)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.name = "k.cu", .source = "int seed() { return 4; }\n#define VALUE seed()" KERNEL);
    const char *message = "k.cu(3): error: function \"seed\" is a host function";
    assert_refused(build_named(desc, "k", "sm_80"), KILN_ERROR_COMPILE, message);
    assert_refused(build_named(desc, "k", "compute_80"), KILN_ERROR_COMPILE, message);
}

TEST(the_log_and_the_dump_show_what_was_left_out)
{
    kiln_cache *cache = open_cache(scratch_path("dump"));
    assert_value(
        build_in(cache, KILN_PROGRAM_DESC(.name = "k.cu", .source = "#define VALUE 1" KERNEL "int main()\n{\n}\n")), 1);
    kiln_cache_destroy(cache);
    assert_contains(logged(), "left out as host code: k.cu, lines 3-5");
    glob_t found;
    assert_int_equal(glob(scratch_path("dump/*/k.cu.device"), 0, NULL, &found), 0);
    globfree(&found);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_source_is_nvccs_unless_it_shows_otherwise_and_takes_one_compile),
        SCRATCH_TEST(the_flags_force_a_dialect),
        SCRATCH_TEST(the_dialect_is_the_same_for_every_architecture_and_instantiation),
        SCRATCH_TEST(a_header_that_decides_the_dialect_is_part_of_the_key),
        SCRATCH_TEST(either_dialect_has_the_hosts_layout),
        SCRATCH_TEST(an_attribute_for_gcc_alone_is_an_error_in_nvrtcs_dialect),
        SCRATCH_TEST(a_source_for_nvrtc_keeps_its_atomics_on_uint64_t),
        SCRATCH_TEST(fragments_that_could_disagree_are_not_linked),
        SCRATCH_TEST(a_types_spellings_are_one_kernel),
        SCRATCH_TEST(a_dtype_names_the_programs_type_and_is_declared_if_need_be),
        SCRATCH_TEST(every_kind_of_header_loses_its_host_code),
        SCRATCH_TEST(a_torch_extension_builds_whether_torch_is_there_or_not),
        SCRATCH_TEST(a_specialised_function_has_its_types_complete),
        SCRATCH_TEST(torchs_types_come_from_its_headers_as_they_are_now),
        SCRATCH_TEST(without_torchs_headers_a_use_of_its_types_names_the_cause),
        SCRATCH_TEST(a_header_of_the_users_in_a_folder_like_torchs_is_read),
        SCRATCH_TEST(relaxed_constexpr_is_needed_whatever_is_stored),
        SCRATCH_TEST(a_typo_is_reported_once_at_its_line),
        SCRATCH_TEST(a_call_of_a_host_function_is_an_error_in_any_kind_of_code),
        SCRATCH_TEST(the_log_and_the_dump_show_what_was_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
