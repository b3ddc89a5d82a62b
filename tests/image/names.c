/* Finding kernels by name, in cubins and in PTX. */
#include "rigs/jobs/rig.h"

#include <string.h>

static const char source[] = "extern \"C\" __global__ void plain() {}\n"
                             "__global__ void mangled(int) { int unused; }\n"
                             "static __global__ void internal() {}\n"
                             "namespace a { namespace b { __global__ void nested(float *) {} }\n"
                             "              namespace { __global__ void hidden() {} } }\n"
                             "__global__ void twice(int) {}\n"
                             "__global__ void twice(float) {}\n"
                             "template <class T, int N> __global__ void reduce(T *) {}\n"
                             "template <char C> __global__ void letter() {}\n"
                             "__device__ __noinline__ int helper(int x) { return x; }\n";
static const char *const archs[] = {ARCH, "compute_80"};
static kiln_cache *cache;

static kiln_status look_up(const char *name, const char *arch, kiln_code *code)
{
    kiln_kernel *kernel = kernel_from(cache, source, name);
    *code = (kiln_code){.struct_size = sizeof *code};
    kiln_status status = kiln_kernel_code(kernel, arch, code);
    kiln_kernel_release(kernel); /* the cache is far below its budget, so the code stays */
    return status;
}

static void assert_symbol(const char *name, const char *part)
{
    kiln_code code;
    for (int i = 0; i < 2; i++) {
        assert_ok(look_up(name, archs[i], &code));
        assert_contains(code.symbol, part);
    }
}

static void assert_refused(const char *name, kiln_status status, const char *text)
{
    kiln_code code;
    for (int i = 0; i < 2; i++)
        assert_fails(look_up(name, archs[i], &code), status, text);
}

TEST(non_template_kernels_share_one_compile_for_each_architecture)
{
    assert_symbol("plain", "plain");
    assert_symbol("mangled", "_Z7mangledi");
    assert_symbol("_Z7mangledi", "_Z7mangledi");
    assert_symbol("internal", "8internal");
    assert_symbol("a::b::nested", "_ZN1a1b6nestedEPf");
    assert_symbol(" &::a :: b::nested\n", "_ZN1a1b6nestedEPf");
    assert_symbol("a::hidden", "6hidden");
    assert_int_equal(stats_of(cache).compiles, 2);
}

TEST(spellings_of_one_instantiation_share_a_compile)
{
    assert_symbol("reduce<unsigned int *, -1>", "_Z6reduceIPjLin1EEvPT_");
    assert_symbol("reduce< unsigned  int* ,-1 >", "_Z6reduceIPjLin1EEvPT_");
    assert_int_equal(stats_of(cache).compiles, 2);
}

TEST(spaces_that_matter_are_kept)
{
    assert_symbol("letter<' '>", "Lc32E");
    assert_symbol("reduce<int, 0xFE + 1>", "Li255E");
    assert_symbol("reduce<int, 3 - -1>", "Li4E");
}

TEST(wrong_name_lists_the_kernels_that_exist)
{
    const char *const wrong[] = {"nested",           "helper", "reduce", "reduse<int, 1>", "a::reduce<int, 1>",
                                 "z::reduce<int, 1>"};
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
        assert_refused(wrong[i], KILN_ERROR_NOT_FOUND, "reduce<...>");
        assert_contains(kiln_error_message(), " mangled");
    }
    assert_refused("nested", KILN_ERROR_NOT_FOUND, "a::b::nested");
}

TEST(wrong_template_argument_is_a_compile_error)
{
    assert_refused("reduce<nonesuch, 1>", KILN_ERROR_COMPILE, "\"nonesuch\" is undefined");
}

TEST(overloaded_kernel_is_picked_with_a_cast)
{
    assert_refused("twice", KILN_ERROR_INVALID, "cast");
    assert_symbol("(void (*)(float))twice", "_Z5twicef");
}

TEST(code_is_a_cubin_or_ptx_and_comes_with_its_warnings)
{
    kiln_code code;
    assert_ok(look_up("plain", ARCH, &code));
    assert_int_equal(code.kind, KILN_CODE_CUBIN);
    assert_memory_equal(code.data, "\177ELF", 4);
    assert_contains(code.log, "test.cu(2): warning");
    assert_ok(look_up("plain", "compute_80", &code));
    assert_int_equal(code.kind, KILN_CODE_PTX);
    assert_int_equal(strlen(code.data), code.size);
    assert_contains(code.data, ".target sm_80");
}

static void compile_each(kiln_program *program, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        kiln_kernel *kernel;
        assert_ok(kiln_kernel_get(program, names[i], &kernel));
        assert_ok(kiln_kernel_compile(kernel, ARCH));
        kiln_kernel_release(kernel);
    }
}

TEST(listed_instantiations_share_the_programs_image)
{
    const char *const listed[] = {"reduce<int, 1>", "reduce<float,2>"};
    const char *const asked[] = {"reduce<int,1>", "reduce<float, 2>", "plain"};
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source, .kernels = listed, .kernel_count = 2),
                                  &program));
    compile_each(program, asked, 3);
    assert_int_equal(stats_of(cache).compiles, 1);
    kiln_program_release(program);
}

TEST(names_may_be_listed_by_address_as_nvrtc_takes_them)
{
    const char *const listed[] = {"&table", "&k<1>", "k<2>"};
    const char *const asked[] = {"k<1>", "&k<1>", "&k<2>"};
    kiln_program *program;
    assert_ok(
        kiln_program_create(cache,
                            KILN_PROGRAM_DESC(.source = "__device__ int table; template <int> __global__ void k() {}",
                                              .kernels = listed, .kernel_count = 3),
                            &program));
    compile_each(program, asked, 3);
    assert_int_equal(stats_of(cache).compiles, 1);
    kiln_program_release(program);
}

TEST(other_names_for_a_kernel_work_once_listed_and_the_error_says_so)
{
    static const char text[] = "namespace n { inline namespace v1 { __global__ void versioned() {} }\n"
                               "              extern \"C\" __global__ void unmangled() {} }\n"
                               "using n::versioned;\n"
                               "#define MACRO n::unmangled\n";
    const char *const names[] = {"n::versioned", "n::unmangled", "versioned", "MACRO"};
    kiln_program *program;
    kiln_kernel *unlisted = kernel_from(cache, text, names[0]);
    assert_fails(kiln_kernel_compile(unlisted, ARCH), KILN_ERROR_NOT_FOUND, "kiln_program_desc.kernels");
    kiln_kernel_release(unlisted);
    assert_ok(
        kiln_program_create(cache, KILN_PROGRAM_DESC(.source = text, .kernels = names, .kernel_count = 4), &program));
    compile_each(program, names, 4);
    kiln_program_release(program);
}

TEST(malformed_names_and_architectures_are_refused)
{
    const char *const wrong[] = {"", "90", "sm_9", "sm_90x", "sm_80a", "sm_90f", "sm_090", "native"};
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = source), &program));
    assert_fails(kiln_kernel_get(program, " ", &kernel), KILN_ERROR_INVALID, "empty");
    assert_fails(kiln_kernel_get(program, "k<\1>", &kernel), KILN_ERROR_INVALID, "control character");
    assert_fails(kiln_kernel_get(program, NULL, &kernel), KILN_ERROR_INVALID, "name is NULL");
    assert_null(kernel);
    for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++)
        assert_fails(look_up("plain", wrong[i], &(kiln_code){0}), KILN_ERROR_INVALID, wrong[i]);
    kiln_program_release(program);
}

static int open_cache(void **state)
{
    (void)state;
    return kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache);
}

static int close_cache(void **state)
{
    (void)state;
    kiln_cache_destroy(cache);
    return 0;
}

#define CACHE_TEST(name) cmocka_unit_test_setup_teardown(name, open_cache, close_cache)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CACHE_TEST(non_template_kernels_share_one_compile_for_each_architecture),
        CACHE_TEST(spellings_of_one_instantiation_share_a_compile),
        CACHE_TEST(spaces_that_matter_are_kept),
        CACHE_TEST(wrong_name_lists_the_kernels_that_exist),
        CACHE_TEST(wrong_template_argument_is_a_compile_error),
        CACHE_TEST(overloaded_kernel_is_picked_with_a_cast),
        CACHE_TEST(code_is_a_cubin_or_ptx_and_comes_with_its_warnings),
        CACHE_TEST(listed_instantiations_share_the_programs_image),
        CACHE_TEST(names_may_be_listed_by_address_as_nvrtc_takes_them),
        CACHE_TEST(other_names_for_a_kernel_work_once_listed_and_the_error_says_so),
        CACHE_TEST(malformed_names_and_architectures_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
