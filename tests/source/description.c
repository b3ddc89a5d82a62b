/* The fields of a description, and the limits. */
#include "rigs/source/build.h"

#include "source/source.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define assert_invalid(text, ...) assert_refused(build(KILN_PROGRAM_DESC(__VA_ARGS__)), KILN_ERROR_INVALID, text)
#define assert_past_limit(text, ...) assert_refused(build(KILN_PROGRAM_DESC(__VA_ARGS__)), KILN_ERROR_LIMIT, text)

#define ARCH_OPTION(...) .source = "", .arch_options = &(kiln_arch_option){__VA_ARGS__}, .arch_option_count = 1

TEST(each_bad_field_is_named)
{
    assert_invalid("neither", .name = "k.cu");
    assert_invalid("both", .source = "", .path = "k.cu");
    assert_invalid("source_size", .path = "k.cu", .source_size = 1);
    assert_invalid("absent.cu: No such file", .path = scratch_path("absent.cu"));
    assert_invalid("Is a directory", .path = scratch_path(""));
    assert_invalid("name", .source = "", .name = "two\nlines");
    assert_invalid("flags", .source = "", .flags = 1u << 31);
    assert_invalid("options is NULL", .source = "", .option_count = 1);
    assert_invalid("options[1]", .source = "", OPTIONS("-O3", NULL));
    assert_invalid("headers is NULL", .source = "", .header_count = 1);
    assert_invalid("headers[0] has no name", .source = "", HEADERS(HEADER("", "")));
    assert_invalid("<a.h>", .source = "", HEADERS(HEADER("<a.h>", "")));
    assert_invalid("a.h is NULL", .source = "", HEADERS(HEADER("a.h", NULL)));
    assert_invalid("two different headers", .source = "", HEADERS(HEADER("a.h", "1"), HEADER("./a.h", "2")));
    assert_invalid("header_sets[0]", .source = "", .header_sets = (kiln_header_set *[]){NULL}, .header_set_count = 1);
    assert_invalid("fixed_directories[0]", .source = "", .fixed_directories = (const char *[]){""},
                   .fixed_directory_count = 1);
    assert_invalid("kernels[0]", .source = "", .kernels = (const char *[]){NULL}, .kernel_count = 1);
    assert_invalid("arch_options[0]", ARCH_OPTION(NULL, "-DX"));
    assert_invalid("min_arch", ARCH_OPTION("80", "-DX"));
    assert_invalid("-I", ARCH_OPTION("sm_80", "-I/x"));
    assert_invalid("-arch", ARCH_OPTION("sm_80", "-arch=sm_90a"));
    assert_fails(kiln_header_set_create(NULL, 0, NULL), KILN_ERROR_INVALID, "out is NULL");
}

TEST(past_a_limit_of_size_or_count_nothing_is_read)
{
    enum { TOO_LARGE = (64 << 20) + 1 };
    const char *large = scratch_write("inc/large.h", "");
    assert_int_equal(truncate(large, TOO_LARGE), 0);
    assert_past_limit("64 MiB", .source = "", .source_size = TOO_LARGE);
    assert_past_limit("64 MiB", .path = large);
    assert_past_limit("a.h is larger", .source = "", HEADERS({"a.h", "", TOO_LARGE}));
    assert_past_limit("large.h is larger", .source = "#include <large.h>" KERNEL, OPTIONS(INCLUDE("inc")));
    assert_past_limit("65536", .source = "", .headers = &HEADER("a.h", ""), .header_count = 65537);
}

TEST(includes_nest_as_deep_as_nvrtc_lets_them)
{
    for (int i = 0; i <= 300; i++)
        scratch_write(scratch_printf("inc/%d.h", i),
                      i ? scratch_printf("1 +\n#include \"%d.h\"\n + 1\n", i - 1) : "0\n");
    assert_built(build(KILN_PROGRAM_DESC(.source = "constexpr int VALUE =\n#include <300.h>\n;" KERNEL,
                                         OPTIONS(INCLUDE("inc")))),
                 600, 1);
    assert_refused(build(KILN_PROGRAM_DESC(.source = "#include <a.h>", HEADERS(HEADER("a.h", "#include <a.h>")))),
                   KILN_ERROR_COMPILE, "includes itself");
}

TEST(kernels_are_listed_from_the_text)
{
    struct common common = {0};
    struct source *source;
    struct buffer all = {0}, templates = {0};
    const char *text =
        "template <class T> struct box { T x; };\n"
        "extern \"C\" __global__ void fill(int *);\n// __global__ void commented();\n"
        "template <class T, int N = (1 > 0)>\n__global__ void __launch_bounds__(256, (2))\nreduce(T *) {}\n"
        "template __global__ void reduce<int>(int *);\n__global__ void fill(int *) {} __global__ void fil() {}";
    assert_ok(source_create(&common, NULL, KILN_PROGRAM_DESC(.source = text), &source));
    source_list_kernels(source, false, &all);
    source_list_kernels(source, true, &templates);
    assert_string_equal(all.data, " fill reduce<...> fil");
    assert_string_equal(templates.data, " reduce<...>");
    buffer_free(&all);
    buffer_free(&templates);
    source_release(source);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_bad_field_is_named),
        SCRATCH_TEST(past_a_limit_of_size_or_count_nothing_is_read),
        SCRATCH_TEST(includes_nest_as_deep_as_nvrtc_lets_them),
        SCRATCH_TEST(kernels_are_listed_from_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
