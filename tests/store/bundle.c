/* What a run records, `kiln bundle` builds, and a host with no compiler then runs. */
#include "fixture.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NO_COMPILER .directory = "", .nvrtc_path = scratch_path("no-toolkit")
#define BUNDLED .bundles = &(kiln_bundle){.path = scratch_path("app.bundle")}, .bundle_count = 1
#define RECORDED .directory = "", .record_path = scratch_path("run.record")

static void bundle_record(const char *arch, const char *second_arch_or_null)
{
    assert_int_equal(
        run_command((const char *[]){"bundle", "--record", scratch_path("run.record"), "-o", scratch_path("app.bundle"),
                                     "--arch", arch, second_arch_or_null, NULL}),
        0);
}

static const kiln_program_desc *program_in(const char *tree, const char *statement)
{
    static kiln_program_desc desc;
    static const char *include;
    include = scratch_printf("-I%s", scratch_path(tree));
    const char *source = scratch_printf("#include <stdint.h>\n#include <cuda_fp16.h>\n#include <value.h>\n"
                                        "template <class T> __global__ void k(T *p) { %s; }\n",
                                        statement);
    desc = *KILN_PROGRAM_DESC(.name = "app.cu", .source = source, .options = &include, .option_count = 1);
    return &desc;
}

static void bundle_program_with_headers(void)
{
    scratch_write("built/value.h", "#define VALUE 1111\n");
    assert_ok(run_program(KILN_CACHE_OPTIONS(RECORDED), program_in("built", "*p = VALUE"), "k<int>", "sm_75").status);
    bundle_record("compute_80", "sm_90");
    assert_int_equal(rename(scratch_path("built"), scratch_path("shipped")), 0);
}

TEST(bundled_program_runs_with_no_nvrtc_and_no_toolkit_headers)
{
    bundle_program_with_headers();
    const kiln_program_desc *desc = program_in("shipped", "*p = VALUE");
    struct run run = run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "k<int>", "compute_80");
    assert_contains(run.text, ", 1111;");
    assert_int_equal(run.stats.bundle_hits, 1);
    assert_int_equal(run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "k<int>", "sm_90").kind,
                     KILN_CODE_CUBIN);

    run = run_program(KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), BUNDLED), desc, "k<int>", "sm_90");
    assert_int_equal(run.stats.bundle_hits, 1);
    assert_int_equal(run.stats.compiles, 0);
    assert_int_equal(count_matching("cache"), 0);
}

TEST(parameter_types_that_no_symbol_tells_come_from_a_bundle)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "extern \"C\" __global__ void k(double) {}");
    assert_ok(run_program(KILN_CACHE_OPTIONS(RECORDED), desc, "k", "sm_80").status);
    bundle_record("sm_80", NULL);
    assert_int_equal(run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "k", "sm_80").first_type,
                     KILN_TYPE_FLOAT64);
}

static void expect_miss(const kiln_program_desc *desc, const char *name, const char *arch, const char *absent)
{
    struct run run = run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, name, arch);
    assert_int_equal(run.status, KILN_ERROR_UNAVAILABLE);
    assert_int_equal(run.stats.bundle_misses, 1);
    assert_contains(run.text, "app.bundle");
    assert_contains(run.text, absent);
}

TEST(changed_source_or_header_never_gets_bundled_code_and_the_miss_says_why)
{
    bundle_program_with_headers();
    expect_miss(program_in("shipped", "*p = VALUE + 1"), "k<int>", "sm_90", "this source and these options");
    expect_miss(program_in("shipped", "*p = VALUE"), "k<char>", "sm_90", "but not k<char>");
    expect_miss(program_in("shipped", "*p = VALUE"), "k<int>", "sm_75", "no sm_75 code");
    expect_miss(program_in("nowhere", "*p = VALUE"), "k<int>", "sm_90", "value.h");

    const char *shadow = scratch_write("shipped/cuda_fp16.h", "");
    expect_miss(program_in("shipped", "*p = VALUE"), "k<int>", "sm_90", "cuda_fp16.h");
    assert_int_equal(unlink(shadow), 0);

    scratch_write("shipped/value.h", "#define VALUE 2222\n");
    expect_miss(program_in("shipped", "*p = VALUE"), "k<int>", "sm_90", "value.h");
    struct run run = run_program(KILN_CACHE_OPTIONS(.directory = "", BUNDLED), program_in("shipped", "*p = VALUE"),
                                 "k<int>", "compute_80");
    assert_contains(run.text, ", 2222;");
}

TEST(compatible_code_stands_in_only_where_there_is_no_compiler)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.name = "k.cu", .source = KERNELS);
    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    bundle_record("sm_80", "compute_89");
    const struct {
        const char *arch;
        uint32_t kind;
    } cases[] = {{"sm_86", KILN_CODE_CUBIN},
                 {"sm_89", KILN_CODE_CUBIN},
                 {"sm_90", KILN_CODE_PTX},
                 {"compute_120", KILN_CODE_PTX},
                 {"sm_87", 0},
                 {"sm_75", 0},
                 {"compute_86", 0},
                 {"sm_90a", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run run = run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "plain", cases[i].arch);
        assert_int_equal(run.status == KILN_OK ? run.kind : 0, cases[i].kind);
    }
    assert_int_equal(run_program(KILN_CACHE_OPTIONS(.directory = "", BUNDLED), desc, "plain", "sm_86").stats.compiles,
                     1);
}

TEST(tegra_cubin_never_stands_in_on_another_device)
{
    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    bundle_record("sm_87", "compute_80");
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = KERNELS);
    assert_int_equal(run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "plain", "sm_89").kind, KILN_CODE_PTX);
}

TEST(bundle_is_taken_from_bytes_at_any_alignment)
{
    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    bundle_record("compute_80", NULL);
    struct buffer bytes = read_whole(scratch_path("app.bundle")), padded = {0};
    buffer_append(&padded, "", 1);
    buffer_append(&padded, bytes.data, bytes.size + 1);
    kiln_bundle bundle = {.data = padded.data + 1, .size = padded.size - 1};
    assert_int_equal(run_plain(KILN_CACHE_OPTIONS(NO_COMPILER, .bundles = &bundle, .bundle_count = 1)).bundle_hits, 1);
    buffer_free(&bytes);
    buffer_free(&padded);
}

TEST(bad_bundle_is_refused_at_once_and_damaged_code_is_compiled_again)
{
    kiln_cache *cache;
    const char *path = scratch_path("app.bundle");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(BUNDLED), &cache), KILN_ERROR_INVALID, "No such file");
    scratch_write("app.bundle", "some other file");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(BUNDLED), &cache), KILN_ERROR_INVALID, "not made by");

    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    bundle_record("compute_80", NULL);
    struct buffer bytes = read_whole(path);
    write_whole(path, bytes.data, bytes.size - 1);
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(BUNDLED), &cache), KILN_ERROR_INVALID, "cut short");
    *(char *)memmem(bytes.data, bytes.size, ".entry", 6) = '!';
    write_whole(path, bytes.data, bytes.size);
    assert_int_equal(run_plain(KILN_CACHE_OPTIONS(.directory = "", BUNDLED)).compiles, 1);
    assert_contains(logged(), "checksum is wrong");
    bytes.data[8]++;
    write_whole(path, bytes.data, bytes.size);
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(BUNDLED), &cache), KILN_ERROR_INVALID, "has version 3");
    buffer_free(&bytes);
}

TEST(every_field_of_a_description_survives_the_record)
{
    kiln_header_set *set;
    assert_ok(kiln_header_set_create(&(kiln_header){"set/a.h", "#define A 1000\n", 0}, 1, &set));
    scratch_write("fixed/c.h", "#define C 10\n");
    const char *options[] = {"-DD=1", scratch_printf("-I%s", scratch_path("fixed"))};
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.path = scratch_write(
                              "k.cu", "#include <set/a.h>\n#include <b.h>\n#include <c.h>\n"
                                      "template <int N> __global__ void k(int *p) { *p = A + B + C + D + E + N; }"),
                          .options = options, .option_count = 2,
                          .headers = &(kiln_header){"b.h", "#define B 100\nignored", 14}, .header_count = 1,
                          .arch_options = &(kiln_arch_option){"sm_80", "-DE=20000"}, .arch_option_count = 1,
                          .header_sets = &set, .header_set_count = 1,
                          .fixed_directories = (const char *[]){scratch_path("fixed")}, .fixed_directory_count = 1,
                          .kernels = (const char *[]){"k<0>"}, .kernel_count = 1, .flags = KILN_PROGRAM_ARCH_SPECIFIC);
    assert_ok(run_program(KILN_CACHE_OPTIONS(RECORDED), desc, "k<0>", "sm_80").status);
    bundle_record("compute_90", NULL);
    struct run run = run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "k<0>", "compute_90");
    assert_contains(run.text, ", 21111;");
    assert_contains(run.text, ".target sm_90a");
    kiln_header_set_release(set);
}

static kiln_stats run_linked(kiln_cache_options *options, uint64_t flags)
{
    static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                              ".visible .func (.param .b32 r) seven() { st.param.b32 [r], 7; ret; }\n";
    const char *source = "extern \"C\" __device__ int seven();\n"
                         "template <class T> __global__ void k(T *p) { *p = seven(); }";
    kiln_fragment fragments[] = {{0}, {.data = ptx, .size = sizeof ptx - 1, .kind = KILN_CODE_PTX}};
    kiln_cache *cache;
    kiln_program *linked;
    kiln_kernel *kernel;
    assert_ok(kiln_cache_create(options, &cache));
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source), &fragments[0].program));
    assert_ok(
        kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = flags), &linked));
    assert_ok(kiln_kernel_get(linked, "k<int>", &kernel));
    assert_ok(kiln_kernel_compile(kernel, "sm_80"));
    kiln_stats stats = stats_of(cache);
    kiln_kernel_release(kernel);
    kiln_program_release(linked);
    kiln_program_release(fragments[0].program);
    kiln_cache_destroy(cache);
    return stats;
}

TEST(linked_programs_are_recorded_and_bundled_with_their_fragments)
{
    assert_int_equal(run_linked(KILN_CACHE_OPTIONS(RECORDED), 0).links, 1);
    assert_int_equal(run_linked(KILN_CACHE_OPTIONS(RECORDED), KILN_LINK_LTO).links, 1);
    bundle_record("sm_80", NULL);
    assert_int_equal(run_linked(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), 0).bundle_hits, 2);
    assert_int_equal(run_linked(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), KILN_LINK_LTO).bundle_hits, 2);
}

static kiln_stats get_fragments(kiln_cache_options *options, const char *warm_from_or_null)
{
    kiln_cache *cache;
    kiln_program *program;
    kiln_stats stats = {.struct_size = sizeof stats};
    assert_ok(kiln_cache_create(options, &cache));
    if (warm_from_or_null) {
        assert_ok(kiln_cache_warm(cache, KILN_WARM_DESC(.record_path = warm_from_or_null, .arch = "sm_80")));
        assert_ok(kiln_cache_seal(cache, KILN_SEAL_REFUSE));
    }
    assert_ok(kiln_program_create(
        cache, KILN_PROGRAM_DESC(.source = "__device__ int f();\n__global__ void k(int *p) { *p = f(); }"), &program));
    for (uint32_t kind = KILN_CODE_CUBIN; kind <= KILN_CODE_LTO_IR; kind++) {
        kiln_code code = {.struct_size = sizeof code};
        assert_ok(kiln_program_code(program, "sm_80", kind, &code));
        assert_int_equal(code.kind, kind);
    }
    assert_ok(kiln_cache_stats(cache, &stats));
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return stats;
}

TEST(code_for_a_later_link_is_recorded_bundled_and_warmed)
{
    assert_int_equal(get_fragments(KILN_CACHE_OPTIONS(RECORDED), NULL).compiles, 3);
    bundle_record("sm_80", NULL);
    assert_int_equal(get_fragments(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), NULL).bundle_hits, 3);
    assert_int_equal(get_fragments(KILN_CACHE_OPTIONS(.directory = ""), scratch_path("run.record")).compiles, 3);
}

TEST(record_grows_only_by_new_kernels_and_survives_a_torn_write)
{
    const char *path = scratch_path("run.record");
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.name = "k.cu", .source = KERNELS);
    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    struct buffer first = read_whole(path);
    run_plain(KILN_CACHE_OPTIONS(RECORDED));
    struct buffer second = read_whole(path);
    assert_int_equal(second.size, first.size);

    buffer_append(&second, first.data, 50);
    write_whole(path, second.data, second.size);
    run_program(KILN_CACHE_OPTIONS(RECORDED), desc, "fill<1>", "sm_80");
    bundle_record("compute_80", NULL);
    run_plain(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED));
    assert_ok(run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "fill<1>", "compute_80").status);
    buffer_free(&first);
    buffer_free(&second);
}

TEST(record_is_never_appended_to_another_kind_of_file)
{
    kiln_cache *cache;
    scratch_write("run.record", KERNELS);
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(RECORDED), &cache), KILN_ERROR_INVALID, "is not a record");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(.record_path = scratch_path("no/such")), &cache),
                 KILN_ERROR_INVALID, "No such file");
}

TEST(family_code_serves_its_family_and_no_other)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.name = "k.cu", .source = KERNELS);
    struct run newest = run_program(KILN_CACHE_OPTIONS(RECORDED), desc, "plain", "sm_121f");
    if (newest.kind != KILN_CODE_CUBIN)
        skip();
    bundle_record("sm_100f", "compute_120f");
    const struct {
        const char *arch;
        uint32_t kind;
    } cases[] = {{"sm_103f", KILN_CODE_CUBIN},
                 {"sm_103", KILN_CODE_CUBIN},
                 {"sm_100", KILN_CODE_CUBIN},
                 {"sm_121f", KILN_CODE_PTX},
                 {"sm_121", KILN_CODE_PTX},
                 {"sm_101f", 0},
                 {"sm_110", 0},
                 {"sm_103a", 0},
                 {"sm_130f", 0},
                 {"compute_103f", 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct run run = run_program(KILN_CACHE_OPTIONS(NO_COMPILER, BUNDLED), desc, "plain", cases[i].arch);
        assert_int_equal(run.status == KILN_OK ? run.kind : 0, cases[i].kind);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(bundled_program_runs_with_no_nvrtc_and_no_toolkit_headers),
        SCRATCH_TEST(changed_source_or_header_never_gets_bundled_code_and_the_miss_says_why),
        SCRATCH_TEST(compatible_code_stands_in_only_where_there_is_no_compiler),
        SCRATCH_TEST(tegra_cubin_never_stands_in_on_another_device),
        SCRATCH_TEST(bundle_is_taken_from_bytes_at_any_alignment),
        SCRATCH_TEST(bad_bundle_is_refused_at_once_and_damaged_code_is_compiled_again),
        SCRATCH_TEST(every_field_of_a_description_survives_the_record),
        SCRATCH_TEST(linked_programs_are_recorded_and_bundled_with_their_fragments),
        SCRATCH_TEST(code_for_a_later_link_is_recorded_bundled_and_warmed),
        SCRATCH_TEST(record_grows_only_by_new_kernels_and_survives_a_torn_write),
        SCRATCH_TEST(record_is_never_appended_to_another_kind_of_file),
        SCRATCH_TEST(parameter_types_that_no_symbol_tells_come_from_a_bundle),
        SCRATCH_TEST(family_code_serves_its_family_and_no_other),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
