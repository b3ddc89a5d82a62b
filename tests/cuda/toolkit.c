/* Finding NVRTC in each layout. The libraries are ELF headers with a build id, since finding loads nothing. */
#include "rigs/compiler/rig.h"

#include "cuda/nvrtc.h"
#include "cuda/toolkit_search.h"

#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

#define SITE "venv/lib/python3.12/site-packages/"

static const char *const variables[] = {"CONDA_PREFIX", "CUDA_HOME",   "CUDA_PATH",
                                        "PYTHONPATH",   "VIRTUAL_ENV", "LD_LIBRARY_PATH"};
static struct toolkit *found, *real;

static int teardown(void **state)
{
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    toolkit_free(found);
    found = NULL;
    return scratch_teardown(state);
}

static const char *write_library(const char *relative, uint32_t build_id)
{
    struct library {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        Elf64_Nhdr note;
        char owner[4];
        uint32_t id;
    } library = {
        .header = {.e_ident = ELFMAG "\2", .e_type = ET_DYN, .e_phoff = sizeof(Elf64_Ehdr), .e_phnum = 1},
        .segment = {.p_type = PT_NOTE, .p_offset = offsetof(struct library, note), .p_filesz = sizeof(Elf64_Nhdr) + 8},
        .note = {4, 4, NT_GNU_BUILD_ID},
        .owner = "GNU",
        .id = build_id};
    return scratch_write_bytes(relative, &library, sizeof library);
}

/* As a wheel has it. No such minor version exists, so no headers of this machine can match. */
static void write_nvrtc(const char *directory, int major)
{
    write_library(scratch_printf("%s/libnvrtc.so.%d", directory, major), 1);
    write_library(scratch_printf("%s/libnvrtc-builtins.so.%d.19", directory, major), 2);
}

static void write_headers(const char *directory, int version)
{
    scratch_write(scratch_printf("%s/cuda_runtime_api.h", directory),
                  scratch_printf("#define CUDART_VERSION  %d\n", version));
}

static kiln_status find(const char *override)
{
    toolkit_free(found);
    return toolkit_find(&(struct common){.options.nvrtc_path = override}, &found);
}

static void assert_path(const char *actual, const char *relative)
{
    char wanted[PATH_MAX], got[PATH_MAX];
    assert_non_null(realpath(scratch_path(relative), wanted));
    assert_non_null(realpath(actual, got));
    assert_string_equal(got, wanted);
}

TEST(a_toolkit_is_named_by_its_root_its_directory_or_its_library)
{
    const char *const names[] = {"cuda", "cuda/lib64", "cuda/lib64/libnvrtc.so.13"};
    write_library("cuda/lib64/libnvrtc.so.13.19.7", 1);
    assert_int_equal(symlink("libnvrtc.so.13.19.7", scratch_path("cuda/lib64/libnvrtc.so.13")), 0);
    write_library("cuda/lib64/libnvJitLink.so.13", 3);
    write_headers("cuda/include", 13190);
    scratch_write("cuda/include/cccl/cub", "");
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_ok(find(scratch_path(names[i])));
        assert_int_equal(found->version, 13190);
        assert_path(found->linker_path, "cuda/lib64/libnvJitLink.so.13");
        assert_int_equal(found->include_directory_count, 2);
        assert_path(found->include_directories[1], "cuda/include/cccl");
        assert_null(found->header_note);
    }
}

TEST(conda_keeps_its_headers_under_targets)
{
    write_nvrtc("conda/lib", 12);
    write_headers("conda/" TOOLKIT_TARGET "/include", 12190);
    setenv("CONDA_PREFIX", scratch_path("conda"), 1);
    assert_ok(find(NULL));
    assert_path(found->include_directories[0], "conda/" TOOLKIT_TARGET "/include");
    assert_null(found->linker_path);
}

TEST(debian_keeps_its_libraries_under_the_architecture)
{
    write_nvrtc("usr/lib/" MULTIARCH, 12);
    write_headers("usr/include", 12190);
    assert_ok(find(scratch_path("usr")));
    assert_path(found->include_directories[0], "usr/include");
}

TEST(the_wheels_of_cuda_12_are_gathered)
{
    write_nvrtc(SITE "nvidia/cuda_nvrtc/lib", 12);
    write_library(SITE "nvidia/nvjitlink/lib/libnvJitLink.so.12", 3);
    write_headers(SITE "nvidia/cuda_runtime/include", 12190);
    scratch_write(SITE "nvidia/cuda_cccl/include/cub", "");
    scratch_write(SITE "nvidia/cuda_nvcc/include/crt", "");
    scratch_write(SITE "nvidia_cuda_cccl_cu12-12.19.1.dist-info/RECORD", "");
    setenv("VIRTUAL_ENV", scratch_path("venv"), 1);
    assert_ok(find(NULL));
    assert_int_equal(found->version, 12190);
    assert_path(found->builtins_path, SITE "nvidia/cuda_nvrtc/lib/libnvrtc-builtins.so.12.19");
    assert_path(found->linker_path, SITE "nvidia/nvjitlink/lib/libnvJitLink.so.12");
    assert_int_equal(found->include_directory_count, 3);
    assert_path(found->include_directories[1], SITE "nvidia/cuda_cccl/include");
}

TEST(only_an_older_cccl_wheel_is_left_out)
{
    write_nvrtc(SITE "nvidia/cu13/lib", 13);
    write_headers(SITE "nvidia/cu13/include", 13190);
    scratch_write(SITE "nvidia/cu13/include/cccl/cub", "");
    scratch_write(SITE "nvidia_cuda_cccl-13.20.4.dist-info/RECORD", "");
    setenv("PYTHONPATH", scratch_printf("relative::%s", scratch_path(SITE)), 1);
    assert_ok(find(NULL));
    assert_int_equal(found->include_directory_count, 2);

    scratch_write(SITE "nvidia_cuda_cccl-13.1.4.dist-info/RECORD", "");
    assert_ok(find(NULL));
    assert_int_equal(found->include_directory_count, 1);
    assert_contains(found->header_note, "nvidia-cuda-cccl");
}

TEST(a_cccl_wheel_with_its_own_version_is_used)
{
    write_nvrtc(SITE "nvidia/cu13/lib", 13);
    write_headers(SITE "nvidia/cu13/include", 13190);
    scratch_write(SITE "nvidia/cu13/include/cccl/cub", "");
    scratch_write(SITE "nvidia_cuda_cccl-13.3.5.0.6.dist-info/RECORD", "");
    assert_ok(find(scratch_path(SITE)));
    assert_int_equal(found->include_directory_count, 2);
}

TEST(wheels_without_cccl_give_way_to_a_whole_toolkit)
{
    write_nvrtc(SITE "nvidia/cu13/lib", 13);
    write_headers(SITE "nvidia/cu13/include", 13190);
    assert_ok(find(scratch_path(SITE)));
    assert_path(found->include_directories[0], SITE "nvidia/cu13/include");

    write_nvrtc("cuda/lib", 13);
    write_headers("cuda/include", 13190);
    setenv("CUDA_HOME", scratch_path("cuda"), 1);
    assert_ok(find(scratch_path(SITE)));
    assert_path(found->nvrtc_path, SITE "nvidia/cu13/lib/libnvrtc.so.13");
    assert_path(found->include_directories[0], "cuda/include");
}

TEST(headers_of_another_version_are_never_used)
{
    write_nvrtc("cuda/lib", 13);
    write_headers("cuda/include", 13180);
    assert_ok(find(scratch_path("cuda")));
    assert_int_equal(found->include_directory_count, 0);
    assert_contains(found->header_note, "no headers of CUDA 13.19");
    assert_contains(found->header_note, "include: of CUDA 13.18");
}

TEST(matching_headers_are_borrowed_from_another_toolkit)
{
    write_nvrtc("bare", 13);
    write_nvrtc("cuda/lib", 13);
    write_headers("cuda/include", 13190);
    setenv("CUDA_HOME", scratch_path("cuda"), 1);
    assert_ok(find(scratch_path("bare")));
    assert_path(found->nvrtc_path, "bare/libnvrtc.so.13");
    assert_path(found->include_directories[0], "cuda/include");
}

TEST(places_are_tried_in_order)
{
    const char *const libraries[] = {
        "0/lib", "1/lib64", "2/lib", "3/nvidia/cu13/lib", "4/lib/python3.9/site-packages/nvidia/cu13/lib", "5"};
    for (size_t i = COUNT_OF(variables); i-- > 0;) {
        write_nvrtc(libraries[i], 13);
        setenv(variables[i], scratch_path(scratch_printf("%zu", i)), 1);
        assert_ok(find(NULL));
        assert_path(found->nvrtc_path, scratch_printf("%s/libnvrtc.so.13", libraries[i]));
    }
}

TEST(an_unusable_library_is_passed_over)
{
    scratch_write("conda/lib/libnvrtc.so.13", "truncated");
    write_nvrtc("cuda/lib", 12);
    setenv("CONDA_PREFIX", scratch_path("conda"), 1);
    setenv("CUDA_HOME", scratch_path("cuda"), 1);
    assert_ok(find(NULL));
    assert_int_equal(found->version, 12190);
}

TEST(a_wrong_override_fails_and_says_why)
{
    write_nvrtc("cuda/lib", 13);
    setenv("CUDA_HOME", scratch_path("cuda"), 1);
    assert_fails(find(scratch_path("nowhere")), KILN_ERROR_UNAVAILABLE, scratch_path("nowhere"));
    assert_fails(find(scratch_write("libnvrtc.so.12", "text")), KILN_ERROR_UNAVAILABLE, "not a readable");
    assert_fails(find(write_library("libother.so.13.0", 1)), KILN_ERROR_UNAVAILABLE, "not NVRTC");
    assert_fails(find(write_library("libnvrtc.so.11.8.89", 1)), KILN_ERROR_UNAVAILABLE, "older than CUDA 12.0");
    assert_fails(find(write_library("libnvrtc.so.13", 1)), KILN_ERROR_UNAVAILABLE, "libnvrtc-builtins");
}

TEST(the_identity_follows_the_build_and_not_the_place)
{
    assert_ok(find(write_library("a/libnvrtc.so.13.19.1", 1)));
    struct hash first = found->compiler_id;
    assert_ok(find(write_library("b/libnvrtc.so.13.19.1", 1)));
    assert_true(hash_equal(found->compiler_id, first));
    assert_ok(find(write_library("a/libnvrtc.so.13.19.1", 2)));
    assert_false(hash_equal(found->compiler_id, first));
}

TEST(libraries_without_a_build_id_are_still_told_apart)
{
    struct {
        Elf64_Ehdr header;
        char code[64];
    } library = {.header = {.e_ident = ELFMAG "\2", .e_type = ET_DYN}};
    assert_ok(find(scratch_write_bytes("libnvrtc.so.13.19.1", &library, sizeof library)));
    struct hash first = found->compiler_id;
    library.code[63] = 1;
    assert_ok(find(scratch_write_bytes("libnvrtc.so.13.19.1", &library, sizeof library)));
    assert_false(hash_equal(found->compiler_id, first));
}

TEST(a_library_replaced_after_it_was_found_is_not_loaded)
{
    struct nvrtc nvrtc;
    assert_ok(find(write_library("libnvrtc.so.13.19.1", 1)));
    write_library("libnvrtc.so.13.19.1", 2);
    assert_fails(nvrtc_load(found, NULL, &nvrtc), KILN_ERROR_UNAVAILABLE, "was replaced");
}

/* Only these variables are seen. The drivers are the simulator's. */
static uint32_t major_for(const char *driver, unsigned sm, const char *override)
{
    struct common common = {.options.nvrtc_path = override,
                            .environment =
                                (const char *[]){scratch_printf("PYTHONPATH=%s", scratch_path(SITE)),
                                                 scratch_printf("KILN_DRIVER=%s", built_file(driver)), NULL}};
    toolkit_require_sm(&common, sm);
    toolkit_free(found);
    assert_ok(toolkit_find(&common, &found));
    return found->version / 1000;
}

TEST(the_nvrtc_that_suits_the_driver_and_the_device_is_chosen)
{
    const char *old = "tests/sim/old/libcuda.so.1";
    int (*count_devices)(int *), count;
    write_nvrtc(SITE "nvidia/cu13/lib", 13);
    write_nvrtc(SITE "nvidia/cuda_nvrtc/lib", 12);
    assert_int_equal(major_for("no-driver", 90, NULL), 13);
    assert_int_equal(major_for("no-driver", 70, NULL), 12);
    assert_int_equal(major_for(old, 90, NULL), 12);
    assert_int_equal(major_for(old, 90, scratch_path(SITE)), 12);
    assert_int_equal(major_for(old, 70, scratch_path(SITE "nvidia/cu13/lib/libnvrtc.so.13")), 13);

    count_devices = dlsym(dlopen(built_file(old), RTLD_NOW | RTLD_NOLOAD), "cuDeviceGetCount");
    assert_int_equal(count_devices(&count), 3 /* CUDA_ERROR_NOT_INITIALIZED */);
}

static void write_toolkit(const char *root, int version, bool has_headers)
{
    write_library(scratch_printf("%s/lib64/libnvrtc.so.%d", root, version / 1000), 1);
    write_library(scratch_printf("%s/lib64/libnvrtc-builtins.so.%d.%d", root, version / 1000, version % 1000 / 10), 2);
    if (has_headers)
        write_headers(scratch_printf("%s/include", root), version);
}

static uint32_t version_for(const char *first, const char *driver, unsigned sm)
{
    struct common common = {.environment =
                                (const char *[]){scratch_printf("CONDA_PREFIX=%s", scratch_path(first)),
                                                 scratch_printf("CUDA_HOME=%s", scratch_path("newer")),
                                                 scratch_printf("KILN_DRIVER=%s", built_file(driver)), NULL}};
    toolkit_require_sm(&common, sm);
    toolkit_free(found);
    assert_ok(toolkit_find(&common, &found));
    return found->version;
}

TEST(an_nvrtc_that_makes_better_code_is_preferred_where_it_suits)
{
    const char *driver = "tests/sim/libcuda.so.1";
    write_toolkit("twelve", 12190, true);
    write_toolkit("thirteen", 13000, true);
    write_toolkit("newer", 13020, false);
    if (real->version != 13020)
        assert_int_equal(version_for("thirteen", driver, 90), 13000);
    write_toolkit("newer", 13020, true);
    assert_int_equal(version_for("thirteen", driver, 90), 13020);
    assert_int_equal(version_for("thirteen", "no-driver", 90), 13020);
    assert_int_equal(version_for("twelve", driver, 90), 13020);
    assert_int_equal(version_for("twelve", driver, 70), 12190);
    assert_int_equal(version_for("twelve", "tests/sim/old/libcuda.so.1", 90), 12190);
    assert_int_equal(version_for("twelve", "no-driver", 90), 12190);
}

static bool is_in_venv(void *unused, const char *place)
{
    (void)unused;
    return strstr(place, scratch_path("venv/"));
}

TEST(a_virtual_environment_is_found_through_path_alone)
{
    const char *environment[] = {scratch_printf("PATH=/usr/bin/nowhere:%s:/usr/bin", scratch_path("venv/bin")), NULL};
    write_nvrtc(SITE "nvidia/cuda_nvrtc/lib", 12);
    assert_int_equal(chmod(scratch_write("venv/bin/python", ""), 0755), 0);
    assert_false(toolkit_search(environment, is_in_venv, NULL));
    scratch_write("venv/pyvenv.cfg", "");
    assert_true(toolkit_search(environment, is_in_venv, NULL));

    /* For its own interpreter, it comes before the system's toolkits. */
    char *name = program_invocation_name, *short_name = program_invocation_short_name;
    program_invocation_name = program_invocation_short_name = "python";
    kiln_status status = toolkit_find(&(struct common){.environment = environment}, &found);
    program_invocation_name = name;
    program_invocation_short_name = short_name;
    assert_ok(status);
    assert_int_equal(found->version, 12190);
}

/* Last, because NVRTC stays loaded. */
TEST(finding_loads_nothing_and_prefers_what_is_loaded)
{
    assert_false(has_mapped(getpid(), "libnvrtc"));
    write_nvrtc("conda/lib", 13);
    setenv("CONDA_PREFIX", scratch_path("conda"), 1);
    assert_non_null(dlopen(real->nvrtc_path, RTLD_LAZY));
    assert_ok(find(NULL));
    assert_string_equal(found->nvrtc_path, real->nvrtc_path);
    assert_ok(find(scratch_path("conda")));
    assert_int_equal(found->version, 13190);
}

static int find_real(void **state)
{
    assert_ok(toolkit_find(&(struct common){.options.nvrtc_path = getenv("KILN_NVRTC")}, &real));
    return scratch_setup(state) || teardown(state);
}

#define TOOLKIT_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TOOLKIT_TEST(a_toolkit_is_named_by_its_root_its_directory_or_its_library),
        TOOLKIT_TEST(conda_keeps_its_headers_under_targets),
        TOOLKIT_TEST(debian_keeps_its_libraries_under_the_architecture),
        TOOLKIT_TEST(the_wheels_of_cuda_12_are_gathered),
        TOOLKIT_TEST(only_an_older_cccl_wheel_is_left_out),
        TOOLKIT_TEST(a_cccl_wheel_with_its_own_version_is_used),
        TOOLKIT_TEST(wheels_without_cccl_give_way_to_a_whole_toolkit),
        TOOLKIT_TEST(headers_of_another_version_are_never_used),
        TOOLKIT_TEST(matching_headers_are_borrowed_from_another_toolkit),
        TOOLKIT_TEST(places_are_tried_in_order),
        TOOLKIT_TEST(an_unusable_library_is_passed_over),
        TOOLKIT_TEST(a_wrong_override_fails_and_says_why),
        TOOLKIT_TEST(the_identity_follows_the_build_and_not_the_place),
        TOOLKIT_TEST(libraries_without_a_build_id_are_still_told_apart),
        TOOLKIT_TEST(a_library_replaced_after_it_was_found_is_not_loaded),
        TOOLKIT_TEST(the_nvrtc_that_suits_the_driver_and_the_device_is_chosen),
        TOOLKIT_TEST(an_nvrtc_that_makes_better_code_is_preferred_where_it_suits),
        TOOLKIT_TEST(a_virtual_environment_is_found_through_path_alone),
        TOOLKIT_TEST(finding_loads_nothing_and_prefers_what_is_loaded),
    };
    int failed = cmocka_run_group_tests(tests, find_real, NULL);
    toolkit_free(real);
    return failed;
}
