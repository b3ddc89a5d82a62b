/* The headers that NVRTC carries. These tests need an NVRTC of 13.3 or later with no toolkit beside it. */
#include "rigs/source/build.h"

#include "cuda/carried_headers.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Its own uint64_t would clash with nvcc's, so the headers must come in NVRTC's dialect too. */
static const char needy[] = "#include <cuda_fp16.h>\ntypedef unsigned long long uint64_t;\n"
                            "#define VALUE sizeof(__half2)" KERNEL;

static size_t count_of(const char *pattern)
{
    glob_t found = {0};
    glob(scratch_path(pattern), 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void need_lone_nvrtc(void)
{
    struct toolkit *toolkit;
    assert_ok(toolkit_find(&(struct common){.options.nvrtc_path = getenv("KILN_NVRTC")}, &toolkit));
    bool is_lone = carried_headers_can_serve(toolkit);
    toolkit_free(toolkit);
    if (!is_lone)
        skip();
}

TEST(a_source_that_compiles_without_them_never_sees_them)
{
    need_lone_nvrtc();
    const char *source = "#include <stdint.h>\n#define VALUE 5 + __has_include(<cuda_fp16.h>)" KERNEL;
    assert_built(build(KILN_PROGRAM_DESC(.source = source)), 5, 1);
    assert_int_equal(count_of("cache/nvrtc-headers-*"), 0);
    assert_value(build(KILN_PROGRAM_DESC(.source = needy)), 4);
    assert_built(build(KILN_PROGRAM_DESC(.source = source)), 5, 0);
    assert_built(build(KILN_PROGRAM_DESC(.source = scratch_printf("%s\n", source))), 5, 1);
}

TEST(a_manifest_covers_them)
{
    need_lone_nvrtc();
    assert_built(build(KILN_PROGRAM_DESC(.source = needy)), 4, 2);
    assert_built(build(KILN_PROGRAM_DESC(.source = needy)), 4, 0);

    glob_t found;
    assert_int_equal(glob(scratch_path("cache/nvrtc-headers-*/cuda_fp16.h"), 0, NULL, &found), 0);
    scratch_write(strstr(found.gl_pathv[0], "cache/nvrtc-headers-"), "struct __half2 { char bytes[7]; };\n");
    globfree(&found);
    assert_value(build(KILN_PROGRAM_DESC(.source = needy)), 7);
}

TEST(only_a_programs_first_build_finds_out)
{
    need_lone_nvrtc();
    kiln_cache *cache = open_cache(NULL);
    kiln_program *program;
    const char *source = "#include <array>\ntemplate <int N> __global__ void k(int *out) "
                         "{ *out = std::array<int, N>().size(); }";
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source), &program));
    assert_built(build_kernel(cache, program, "k<2>", "compute_80"), 2, 2);
    assert_built(build_kernel(cache, program, "k<3>", "compute_80"), 3, 1);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
}

TEST(several_processes_leave_one_copy)
{
    enum { PROCESSES = 3 };
    need_lone_nvrtc();
    for (int i = 0; i < PROCESSES; i++)
        if (fork() == 0)
            _exit(build(KILN_PROGRAM_DESC(.source = scratch_printf("%s// %d", needy, i))).value != 4);
    for (int i = 0, status; i < PROCESSES; i++) {
        assert_true(wait(&status) > 0);
        assert_int_equal(status, 0);
    }
    assert_int_equal(count_of("cache/nvrtc-headers-*"), 1);
}

TEST(without_a_cache_directory_they_last_as_long_as_the_cache)
{
    need_lone_nvrtc();
    scratch_write("cache", "a file, which not even root can write into");
    setenv("TMPDIR", scratch_path("temporary"), 1);
    assert_refused(build(KILN_PROGRAM_DESC(.source = needy)), KILN_ERROR_UNAVAILABLE, "KILN_CACHE_DIR or TMPDIR");

    assert_int_equal(mkdir(scratch_path("temporary"), 0700), 0);
    kiln_cache *cache = open_cache(NULL);
    unsetenv("TMPDIR");
    assert_value(build_in(cache, KILN_PROGRAM_DESC(.source = needy)), 4);
    assert_int_equal(count_of("temporary/kiln-headers-*"), 1);
    kiln_cache_destroy(cache);
    assert_int_equal(count_of("temporary/kiln-headers-*"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_source_that_compiles_without_them_never_sees_them),
        SCRATCH_TEST(a_manifest_covers_them),
        SCRATCH_TEST(only_a_programs_first_build_finds_out),
        SCRATCH_TEST(several_processes_leave_one_copy),
        SCRATCH_TEST(without_a_cache_directory_they_last_as_long_as_the_cache),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
