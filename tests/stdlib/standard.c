/* The C headers, which need nothing of libcu++. */
#include "rigs/source/build.h"

#include <string.h>

static const char c_headers[] =
    "#include <assert.h>\n#include <float.h>\n#include <inttypes.h>\n#include <limits.h>\n#include <math.h>\n"
    "#include <stdarg.h>\n#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n"
    "#include <stdlib.h>\n#include <string.h>\n#include <time.h>\n#include <cassert>\n#include <cfloat>\n"
    "#include <cinttypes>\n#include <climits>\n#include <cmath>\n#include <cstddef>\n#include <cstdint>\n"
    "#include <cstdio>\n#include <cstdlib>\n#include <cstring>\n#include <ctime>\n#include <new>\n"
    "#include <initializer_list>\n#include <cctype>\n#include <ciso646>\n";

TEST(the_c_headers_work_in_device_code_without_a_warning)
{
    const char *source = scratch_printf(
        "%s"
        "struct pair { char a; std::int64_t b; };\n"
        "static_assert(offsetof(pair, b) == 8 && sizeof(uint_least16_t) == 2 && sizeof(std::uintptr_t) == 8, \"\");\n"
        "static_assert(INT32_MIN + INT_MAX == -1 && UINT64_C(1) << 63 == SIZE_MAX / 2 + 1 && FLT_MAX > 3e38, \"\");\n"
        "static_assert(sizeof(std::sqrt(1.f)) == 4 && sizeof(std::sqrt(1)) == 8 && sizeof(pow(1.f, 2.0)) == 8, \"\");\n"
        "__global__ void other(float *x, char *text) {\n"
        "    using namespace std;\n"
        "    assert(isfinite(*x));\n"
        "    std::printf(\"%%\" PRIu64, uint64_t(std::strlen(text)));\n"
        "    std::memmove(text, text + 1, size_t(memcmp(text, \"ab\", 2)));\n"
        "    *x = std::isnormal(*x) ? std::fmax(*x, 1.0) * M_PI + abs(*x) : std::isnan(*x) ? NAN : -INFINITY;\n"
        "}\n"
        "#define VALUE std::strcmp(\"a\", \"a\")" KERNEL,
        c_headers);
    const char *standards[] = {"-std=c++11", "-std=c++17", "-std=c++20"};
    for (size_t i = 0; i < sizeof standards / sizeof *standards; i++) {
        struct built built = build(KILN_PROGRAM_DESC(.source = source, OPTIONS(standards[i])));
        assert_string_equal(built.message, "");
        assert_ok(built.status);
    }
}

TEST(the_c_headers_compute_the_right_values)
{
    const char *source =
        scratch_printf("%s#define VALUE std::abs(-3) + 10 * (HUGE_VAL > DBL_MAX) + 100 * (NAN != NAN) + "
                       "1000 * (std::memcmp(\"a\", \"b\", 1) < 0)" KERNEL,
                       c_headers);
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 1113);
}

TEST(math_takes_integers_and_mixed_types)
{
    const char *source =
        "#include <cmath>\n"
        "static_assert(sizeof(std::fma(1.f, 1.f, 1.f)) == 4 && sizeof(std::ldexp(1.f, 1)) == 4, \"\");\n"
        "__device__ long other(int n) { return std::lround(n) + std::ldexp(1, n) + std::ilogb(n); }\n"
        "#define VALUE sizeof(std::fma(2.f, 3.0, 1))" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 8);
}

TEST(characters_are_classed_as_in_the_c_locale)
{
    const char *source = "#include <cctype>\n"
                         "constexpr __device__ int count(int (*is)(int)) {\n"
                         "    int n = 0;\n"
                         "    for (int c = -1; c < 256; c++) n += is(c);\n"
                         "    return n;\n"
                         "}\n"
                         "static_assert(count(isalnum) == 62 && count(isxdigit) == 22 && count(isspace) == 6 &&\n"
                         "              count(ispunct) == 32 && count(iscntrl) == 33 && count(isprint) == 95, \"\");\n"
                         "#define VALUE std::toupper('a') + std::tolower('1')" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 'A' + '1');
}

TEST(the_c_headers_read_nothing_of_libcudacxx)
{
    const char *source =
        scratch_printf("%s#ifndef _LIBCUDACXX_CUDA_API_VERSION\n#define VALUE 1\n#endif" KERNEL, c_headers);
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 1);
}

TEST(ndebug_in_the_text_turns_assert_off)
{
    const char *source = "#define NDEBUG\n#include <cassert>\n#define VALUE (assert(*out), 2)" KERNEL;
    assert_null(strstr(build(KILN_PROGRAM_DESC(.source = source)).ptx, "__assertfail"));
    assert_contains(build(KILN_PROGRAM_DESC(.source = strchr(source, '\n'))).ptx, "__assertfail");
}

TEST(each_inclusion_of_assert_h_looks_at_ndebug_again)
{
    const char *use = "#define FIRST out[0]\n#define VALUE (assert(FIRST), 2)" KERNEL;
    const char *on = scratch_printf("#undef NDEBUG\n#include <assert.h>\n%s", use);
    const char *again = scratch_printf("#define NDEBUG\n#include <cassert>\n%s", on);
    assert_contains(build(KILN_PROGRAM_DESC(.source = again)).ptx, "__assertfail");
    assert_string_equal(build(KILN_PROGRAM_DESC(.source = on, OPTIONS("-DNDEBUG"))).ptx,
                        build(KILN_PROGRAM_DESC(.source = scratch_printf("\n\n%s", use))).ptx);
}

TEST(a_standard_header_is_found_as_on_the_host)
{
    const char *source = "#define VALUE __has_include(<source_location>) + 10 * __has_include(<no_such_header>)" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source)), 1);
}

TEST(the_users_own_header_of_a_standard_name_wins)
{
    scratch_write("inc/math.h", "#define M 30\n");
    assert_value(build(KILN_PROGRAM_DESC(.source = "#include <stdint.h>\n#include <math.h>\n#include <cmath>\n"
                                                   "#define VALUE S + M + std::abs(-100)" KERNEL,
                                         HEADERS(HEADER("stdint.h", "#define S 4")), OPTIONS(INCLUDE("inc")))),
                 134);
}

TEST(an_in_memory_header_does_not_replace_a_toolkit_headers_neighbour)
{
    assert_built(
        build(KILN_PROGRAM_DESC(.source = "#include <cuda_fp16.h>\n#include <cmath>\n#include <cuda_fp16.hpp>" KERNEL,
                                HEADERS(HEADER("cuda_fp16.hpp", "#define VALUE 3 + sizeof(__half2)")))),
        7, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_c_headers_work_in_device_code_without_a_warning),
        SCRATCH_TEST(the_c_headers_compute_the_right_values),
        SCRATCH_TEST(math_takes_integers_and_mixed_types),
        SCRATCH_TEST(characters_are_classed_as_in_the_c_locale),
        SCRATCH_TEST(the_c_headers_read_nothing_of_libcudacxx),
        SCRATCH_TEST(ndebug_in_the_text_turns_assert_off),
        SCRATCH_TEST(each_inclusion_of_assert_h_looks_at_ndebug_again),
        SCRATCH_TEST(a_standard_header_is_found_as_on_the_host),
        SCRATCH_TEST(the_users_own_header_of_a_standard_name_wins),
        SCRATCH_TEST(an_in_memory_header_does_not_replace_a_toolkit_headers_neighbour),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
