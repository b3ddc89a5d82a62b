/* Programs of ready-made code. The caches that run them have no NVRTC. */
#include "rigs/driver/rig.h"

#include "rigs/driver/nvcc.h"
#include "support/scratch.h"

#include <stdlib.h>
#include <string.h>

#define NO_NVRTC .nvrtc_path = "/nonexistent"
#define CODE(bytes) KILN_PROGRAM_DESC(.code = (bytes).data, .code_size = (bytes).size)

static const char *tagged_with(int tag)
{
    return scratch_printf("#define TAG %d\n%s\ntemplate __global__ void add<1>(int *, int);"
                          "template __global__ void add<2>(int *, int);",
                          tag, tagged_source);
}

static const char *arch_of(const char *prefix)
{
    return scratch_printf("%s_%u", prefix, sm_of(0));
}

static kiln_code code_of(kiln_kernel *kernel, const char *arch)
{
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_kernel_code(kernel, arch, &code));
    return code;
}

/* The module of a source that has a kernel `put`. It leaves a cache with no NVRTC. */
static struct bytes compiled(const char *source, const char *arch)
{
    USE_CACHE();
    kiln_code code = code_of(kernel_of(KILN_PROGRAM_DESC(.source = source), "put"), arch);
    char *copy = (char *)scratch_printf("%*s", (int)code.size, "");
    struct bytes bytes = {memcpy(copy, code.data, code.size), code.size};
    USE_CACHE(NO_NVRTC);
    return bytes;
}

static struct bytes text(const char *ptx)
{
    return (struct bytes){ptx, strlen(ptx)};
}

static void assert_refused(struct bytes bytes, const char *message)
{
    kiln_program *program;
    assert_fails(kiln_program_create(cache, CODE(bytes), &program), KILN_ERROR_INVALID, message);
}

static void assert_all_kernels_run(const kiln_program_desc *desc, int tag)
{
    assert_runs_in(kernel_of(desc, "put"), tag, primary);
    assert_runs_in(kernel_of(desc, "add<1>"), tag + 1, primary);
    assert_runs_in(kernel_of(desc, "add< 0x2 >"), tag + 2, primary);
    assert_int_equal(runs_in(kernel_of(desc, "put"), primary), 2);
}

/* ---- Running ---- */

TEST(cubin_runs_with_no_compiler_in_every_context)
{
    struct bytes cubin = compiled(tagged_with(100), arch_of("sm"));
    assert_all_kernels_run(CODE(cubin), 100);
    assert_int_equal(stats_of(cache).module_loads, 1);
    CUcontext other = new_context(0);
    assert_runs_in(kernel_of(CODE(cubin), "add<2>"), 102, other, .target.stream = stream_in(other));
    assert_int_equal(stats_of(cache).module_loads, 2);
}

TEST(ptx_runs_in_a_sealed_cache)
{
    struct bytes ptx = compiled(tagged_with(100), arch_of("compute"));
    assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    assert_all_kernels_run(CODE(ptx), 100);
    assert_int_equal(stats_of(cache).sealed_misses, 0);
}

TEST(arguments_are_checked_by_what_the_symbol_tells)
{
    struct bytes cubin = compiled(tagged_with(100), arch_of("sm"));
    kiln_kernel *kernel = kernel_of(CODE(cubin), "add<1>");
    int *out = cell_in(primary);
    float value = 1;
    kiln_code code = code_of(kernel, NULL);
    assert_int_equal(code.parameter_count, 2);
    assert_string_equal(code.parameters[0].spelling, "int *");
    assert_fails(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1),
                             (kiln_arg[]){KILN_TYPED(out), KILN_TYPED(value)}, 2),
                 KILN_ERROR_INVALID, "float");
}

TEST(file_of_code_is_known_by_its_ending)
{
    struct bytes cubin = compiled(tagged_with(100), arch_of("sm"));
    kiln_program *program;
    assert_all_kernels_run(KILN_PROGRAM_DESC(.path = scratch_write_bytes("k.cubin", cubin.data, cubin.size)), 100);
    assert_fails(kiln_program_create(cache, KILN_PROGRAM_DESC(.path = scratch_path("absent.ptx")), &program),
                 KILN_ERROR_INVALID, "absent.ptx: No such file");
    assert_fails(kiln_program_create(cache, KILN_PROGRAM_DESC(.path = scratch_write("empty.fatbin", "")), &program),
                 KILN_ERROR_INVALID, "is empty");
}

TEST(record_warms_the_program_that_the_application_makes)
{
    struct bytes ptx = compiled(tagged_with(100), arch_of("compute"));
    const char *record = scratch_path("ready.record");
    USE_CACHE(NO_NVRTC, .record_path = record);
    code_of(kernel_of(CODE(ptx), "add<1>"), NULL);
    USE_CACHE(NO_NVRTC);
    assert_ok(kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = record)));
    assert_runs_in(kernel_of(CODE(ptx), "add<1>"), 101, primary, .flags = KILN_LAUNCH_NO_LOAD);
}

TEST(code_is_charged_once_and_evicted)
{
    struct bytes cubin = compiled(tagged_with(100), arch_of("sm"));
    kiln_kernel *kernel = kernel_of(CODE(cubin), "put");
    uint64_t before = stats_of(cache).memory_bytes;
    assert_true(before > cubin.size);
    assert_runs_in(kernel, 100, primary);
    assert_true(stats_of(cache).memory_bytes < before + cubin.size);
    release(kernel);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

/* ---- Architectures ---- */

static void assert_serves(const char *built, const char *served, const char *refused)
{
    struct bytes bytes = compiled("extern \"C\" __global__ void put() {}", built);
    kiln_kernel *kernel = kernel_of(CODE(bytes), "put");
    assert_int_equal(code_of(kernel, served).size, bytes.size);
    assert_fails(kiln_kernel_compile(kernel, refused), KILN_ERROR_UNAVAILABLE,
                 scratch_printf("has code for %s, which does not serve %s", built, refused));
}

TEST(code_serves_only_the_architectures_that_run_it)
{
    assert_serves("sm_80", "sm_86", "sm_90");
    assert_serves("sm_80", "sm_80", "compute_80");
    assert_serves("sm_90a", "sm_90", "sm_100");
    assert_serves("compute_80", "sm_120", "sm_75");
    assert_serves("compute_90a", "sm_90", "sm_100");
}

TEST(fatbin_of_nvcc_gives_its_best_code_however_it_is_compressed)
{
    /* Before 12.8, nvcc has one way to compress and no option for it. */
    bool has_modes = system("nvcc --help 2>&1 | grep -q compress-mode") == 0; /* NOLINT(cert-env33-c) */
    const char *modes[] = {"--no-compress", "-Xfatbin -compress-all", "-Xfatbin -compress-all --compress-mode speed"};
    for (size_t i = 0; i < 2u + has_modes; i++) {
        struct bytes fatbin = nvcc(tagged_with(100),
                                   scratch_printf("-fatbin -gencode arch=compute_75,code=compute_75 -gencode "
                                                  "arch=compute_@,code=sm_@ %s",
                                                  modes[i]),
                                   "k.fatbin");
        USE_CACHE(NO_NVRTC);
        assert_all_kernels_run(CODE(fatbin), 100);
        kiln_kernel *kernel = kernel_of(CODE(fatbin), "add<1>");
        assert_int_equal(code_of(kernel, NULL).kind, KILN_CODE_CUBIN);
        kiln_code ptx = code_of(kernel, "sm_200");
        assert_int_equal(ptx.kind, KILN_CODE_PTX);
        assert_int_equal(strlen(ptx.data), ptx.size);
        assert_fails(kiln_kernel_compile(kernel, "sm_70"), KILN_ERROR_UNAVAILABLE, "compute_75");

        fatbin.size--;
        assert_refused(fatbin, "fatbin is cut short");
    }
}

TEST(cubin_of_nvcc_runs_and_a_link_says_why_it_is_left_out)
{
    struct bytes cubin = nvcc(tagged_with(100), "-cubin -arch=sm_@", "k.cubin");
    assert_all_kernels_run(CODE(cubin), 100);

    kiln_fragment fragment = {.data = cubin.data, .size = cubin.size, .kind = KILN_CODE_CUBIN};
    kiln_program *linked;
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &linked));
    kiln_kernel *kernel = kernel_in(linked, "put");
    kiln_program_release(linked);
    assert_int_not_equal(kiln_kernel_compile(kernel, arch_of("sm")), KILN_OK);
    assert_contains(kiln_error_message(), "kiln_program_desc.code");
}

/* ---- Names ---- */

static const char templates[] =
    "extern \"C\" __global__ void put() {}\n"
    "struct __half; template <class T> struct box; enum class mode { a, b };\n"
    "namespace lib { inline namespace v2 { struct tag; __global__ void fill() {} } }\n"
    "template <class... T> __global__ void t() {}\n"
    "template <unsigned N, bool B, mode M, char C, long L> __global__ void v() {}\n"
    "template <class T> __device__ T table[4];\n"
    "template <class T> __global__ void both(T) {} template <class T> __global__ void both(T, T) {}\n"
    "template __global__ void both<int>(int); template __global__ void both<int>(int, int);\n"
    "__global__ void twice(int) {} __global__ void twice(float) {}\n";

static const char *const instances[] = {"t<const box<const int> *>",
                                        "t<box<const int> *>",
                                        "t<long>",
                                        "t<long long>",
                                        "t<unsigned long long, int>",
                                        "t<signed char>",
                                        "t<char>",
                                        "t<lib::tag>",
                                        "t<__half>",
                                        "v<256, true, mode::b, 'a', -3>",
                                        "&table<int>"};

TEST(instantiations_are_found_however_they_are_spelled)
{
    static const char *const names[][2] = {
        {"t<const box<const int>*>", "_Z1tIJPK3boxIKiEEEvv"},
        {"::t<box<int const> const *>", "_Z1tIJPK3boxIKiEEEvv"},
        {"&t<box<const signed>*>", "_Z1tIJP3boxIKiEEEvv"},
        {"t<long int>", "_Z1tIJlEEvv"},
        {"t<std::int64_t>", "_Z1tIJlEEvv"},
        {"t<signed long long>", "_Z1tIJxEEvv"},
        {"t<uint64_t, int32_t>", "_Z1tIJyiEEvv"},
        {"t<int8_t>", "_Z1tIJaEEvv"},
        {"t<char>", "_Z1tIJcEEvv"},
        {"t<half>", "_Z1tIJ6__halfEEvv"},
        {"t<lib::tag>", "_Z1tIJN3lib2v23tagEEEvv"},
        {"t<lib::v2::tag>", "_Z1tIJN3lib2v23tagEEEvv"},
        {"lib::fill", "_ZN3lib2v24fillEv"},
        {"v<256, true, 1, 'a', -3>", "_Z1vILj256ELb1EL4mode1ELc97ELln3EEvv"},
        {"v<0x100u, 1, (mode)1, 97, -3L>", "_Z1vILj256ELb1EL4mode1ELc97ELln3EEvv"},
        {"_Z5twicef", "_Z5twicef"},
    };
    static const char *const wrong[] = {"t<box<int>*>",  "t<box<const int>* const>", "t<unsigned char>", "t<int>",
                                        "lib::v1::fill", "v<255, true, 1, 'a', -3>", "v<256>",           "t"};
    kiln_code code = code_of(kernel_of(KILN_PROGRAM_DESC(.source = templates, .kernels = instances,
                                                         .kernel_count = sizeof instances / sizeof *instances),
                                       "put"),
                             NULL);
    kiln_program *program;
    assert_ok(kiln_program_create(cache, CODE(code), &program));
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        kiln_kernel *kernel = kernel_in(program, names[i][0]);
        assert_string_equal(code_of(kernel, NULL).symbol, names[i][1]);
        release(kernel);
    }
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(kiln_kernel_compile(kernel_in(program, wrong[i]), arch_of("sm")), KILN_ERROR_NOT_FOUND,
                     "t<long long>");
    assert_fails(kiln_kernel_compile(kernel_in(program, "twice"), arch_of("sm")), KILN_ERROR_INVALID,
                 "_Z5twicef: twice(float)");

    size_t size, count;
    assert_ok(kiln_kernel_global(kernel_in(program, "put"), NULL, "table<int32_t>", NULL, &size));
    assert_int_equal(size, 16);

    const kiln_kernel_name *listed;
    assert_ok(kiln_program_kernels(program, NULL, &listed, &count));
    assert_int_equal(count, 16);
    for (size_t i = 0; i < count; i++) {
        kiln_kernel *kernel = kernel_in(program, listed[i].name);
        assert_ok(kiln_kernel_compile(kernel, arch_of("sm")));
        release(kernel);
    }
    kiln_program_release(program);
}

TEST(ptx_is_read_as_people_write_and_save_it)
{
    static const char ptx[] = "\xef\xbb\xbf/* .entry old() { */\r\n"
                              "  .version 7.0\r\n  .target sm_75, debug // (\r\n  .address_size 64\r\n"
                              "  .file 1 \"a{.cu\"\r\n"
                              "  .visible .entry\r\n\tput\r\n(.param .u64 .ptr .global p)\r\n{ ret; }"
                              ".entry second { ret; }";
    const kiln_kernel_name *names;
    kiln_program *program;
    size_t count;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.code = ptx, .code_size = sizeof ptx), &program));
    assert_ok(kiln_program_kernels(program, NULL, &names, &count));
    assert_int_equal(count, 2);
    assert_string_equal(names[0].name, "put");
    assert_string_equal(names[1].name, "second");
    kiln_code code = code_of(kernel_in(program, "put"), NULL);
    assert_string_equal(code.data, ptx + 3);
    assert_int_equal(code.size, strlen(ptx + 3));
    kiln_program_release(program);
}

/* ---- Bad input ---- */

TEST(code_that_is_cut_short_never_reaches_the_driver)
{
    struct bytes cubin = compiled(tagged_with(100), arch_of("sm"));
    for (size_t size = cubin.size - 1; size > 8; size -= 7)
        assert_refused((struct bytes){cubin.data, size}, "cubin is cut short");
    struct bytes ptx = compiled(tagged_with(100), arch_of("compute"));
    ptx.size = (size_t)(strrchr(ptx.data, '}') - (const char *)ptx.data);
    assert_refused(ptx, "PTX is cut short");
}

TEST(what_is_not_code_is_named)
{
    kiln_program *program;
    assert_refused(text("__global__ void k() {}"), "give CUDA C++ as source");
    assert_refused(text("\xff\xfe."), "UTF-16");
    assert_refused(text(".version 7.0\n"), "no .target");
    assert_refused(text("!<thin>\n"), "thin archive");
    assert_refused(text("\x50\xed\x55\xba"), "fatbin is cut short");
    assert_refused((struct bytes){".version", 0}, "pass its length");
    assert_refused((struct bytes){NULL, 8}, "both code and code_size");

    Dl_info self;
    assert_true(dladdr(tagged_source, &self));
    assert_refused((struct bytes){self.dli_fbase, 256}, "for the host");
    assert_fails(kiln_program_create(cache, KILN_PROGRAM_DESC(.code = "x", .code_size = 1, .source = ""), &program),
                 KILN_ERROR_INVALID, "only one of");
    assert_fails(kiln_program_create(cache,
                                     KILN_PROGRAM_DESC(.code = "x", .code_size = 1, .options = (const char *[]){"-O3"},
                                                       .option_count = 1),
                                     &program),
                 KILN_ERROR_INVALID, "takes no options");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(cubin_runs_with_no_compiler_in_every_context),
        RIG_TEST(ptx_runs_in_a_sealed_cache),
        RIG_TEST(arguments_are_checked_by_what_the_symbol_tells),
        RIG_TEST(file_of_code_is_known_by_its_ending),
        RIG_TEST(record_warms_the_program_that_the_application_makes),
        RIG_TEST(code_is_charged_once_and_evicted),
        RIG_TEST(code_serves_only_the_architectures_that_run_it),
        RIG_TEST(fatbin_of_nvcc_gives_its_best_code_however_it_is_compressed),
        RIG_TEST(cubin_of_nvcc_runs_and_a_link_says_why_it_is_left_out),
        RIG_TEST(instantiations_are_found_however_they_are_spelled),
        RIG_TEST(ptx_is_read_as_people_write_and_save_it),
        RIG_TEST(code_that_is_cut_short_never_reaches_the_driver),
        RIG_TEST(what_is_not_code_is_named),
    };
    return RIG_RUN(tests);
}
