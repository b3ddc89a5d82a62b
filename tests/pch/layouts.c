/* However a source is arranged around a precompiled header, its code and its log are those of a compile with none. */
#include "rigs/compiler/pch_rig.h"

#define HEAVY "#include <ballast.h>\n"
#define QUOTE "#define QUOTE_(x) #x\n#define QUOTE(x) QUOTE_(x)\n"
#define JOIN "#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n"

/* In each text, ~ stands for the variant's number. */
struct variants {
    const char *leading, *header, *body, *option;
    bool shares; /* a new variant gets a header that earlier ones left */
};

static const char *numbered(const char *text, int number)
{
    const char *mark = text ? strchr(text, '~') : NULL;
    return mark ? numbered(scratch_printf("%.*s%d%s", (int)(mark - text), text, number, mark + 1), number) : text;
}

static bool build_variant(const struct variants *family, int number)
{
    scratch_write("include/own/own.h", numbered(family->header ? family->header : "", number));
    return build((struct program){
        .leading = numbered(family->leading, number),
        .body = numbered(family->body, number),
        .option = scratch_printf("-lineinfo %s", numbered(family->option ? family->option : "", number))});
}

/* A variant that comes again gets a header of its own, if it can have one at all, and so tempts the next. */
static void check(struct variants family)
{
    static int serial;
    const char *directory = scratch_path(scratch_printf("cache%d", serial++)), *codes[2], *logs[2];
    bool served = false;
    for (int with_header = 0; with_header < 2; with_header++) {
        end_cache();
        options.max_pch_bytes = !with_header;
        options.directory = with_header ? directory : "";
        for (int run = 0; with_header && run < 3; run++) {
            build_variant(&family, family.shares ? 11 + run : 11);
            end_cache();
        }
        served = build_variant(&family, 2345);
        codes[with_header] = code ? code : "";
        logs[with_header] = log_text;
    }
    assert_string_equal(logs[1], logs[0]);
    assert_string_equal(codes[1], codes[0]);
    assert_true(codes[0][0] || strstr(logs[0], "on_purpose"));
#ifndef __SANITIZE_THREAD__ /* under which no header can be kept */
    assert_int_equal(served, family.shares);
#else
    (void)served;
#endif
}

#define SHARES(...) check((struct variants){.shares = true, __VA_ARGS__})
#define NEVER_SHARES(...) check((struct variants){.shares = false, __VA_ARGS__})
#define OWN "#include <own/own.h>\n"

TEST(a_macro_that_the_headers_do_not_expand_may_vary)
{
    SHARES(.leading = HEAVY, .option = "-DVALUE=(~+1)");
    SHARES(.leading = "#ifndef VALUE\n#define VALUE 9\n#endif\n" HEAVY, .option = "-DVALUE=~");
    SHARES(.leading = scratch_printf("#include \"%s\"\n", scratch_path("include/ballast.h")), .option = "-DVALUE=~");
    SHARES(.leading = "#include <own/../ballast.h>\n", .option = "-DVALUE=~");
    SHARES(.leading = "#define BASE ~ \\\n    + 1 /* a\n comment */\n#define VALUE (BASE + __LINE__)\n" HEAVY);
    SHARES(.leading = OWN, .option = "-DGIVEN=~ -DFIXED=5",
           .header = "#ifdef GIVEN\n#define VALUE GIVEN + fixed\n#endif\nconstexpr int fixed = FIXED;\n" HEAVY);
    SHARES(.leading = "#define VALUE ~\n" HEAVY,
           .body = BODY "#if VALUE > 100\n__device__ on_purpose x = VALUE;\n#endif\n");
}

/* The header's use of GIVEN comes before its heavy include. */
static void check_use_of_macro(const char *use)
{
    const char *header = scratch_printf("%s\n" HEAVY, use);
    NEVER_SHARES(.leading = OWN, .header = header, .option = "-w -DGIVEN=~");
    NEVER_SHARES(.leading = "#define GIVEN ~\n" OWN, .header = header);
}

TEST(a_macro_that_the_headers_test_paste_or_quote_may_not)
{
    check_use_of_macro("#if GIVEN > 100\nenum { VALUE = 1 };\n#else\nenum { VALUE = 2 };\n#endif");
    check_use_of_macro(QUOTE "enum { VALUE = sizeof QUOTE((QUOTE(GIVEN))) };");
    check_use_of_macro(JOIN "enum { VALUE = JOIN(GIV, EN) };");
    check_use_of_macro(JOIN "enum { VALUE = JOIN(1, GIVEN) };");
}

TEST(a_macro_that_the_headers_change_keeps_their_value)
{
    NEVER_SHARES(.leading = OWN, .option = "-DVALUE=~", .header = "#undef VALUE\nenum { VALUE = 7 };\n" HEAVY);
    NEVER_SHARES(.leading = OWN, .option = "-DVALUE=~", .header = "#undef VALUE\n#define VALUE 7\n" HEAVY);
    NEVER_SHARES(.leading = "#define VALUE ~\n#undef VALUE\n#define VALUE 1~\n" HEAVY);
}

TEST(declarations_before_an_include_go_into_the_header)
{
    SHARES(.leading =
               "typedef int row;\nnamespace a {\n__device__ int line() { int idle; return __LINE__; }\n}\n" HEAVY,
           .body = "__global__ void k(row *p) { *p = a::line() + __LINE__ + __INCLUDE_LEVEL__ + ~; }\n");
    NEVER_SHARES(.leading = "constexpr int VALUE = ~;\n" HEAVY);
    NEVER_SHARES(.leading = "constexpr int VALUE = __INCLUDE_LEVEL__;\n" HEAVY);
    NEVER_SHARES(.leading = OWN, .header = "constexpr int VALUE = sizeof __BASE_FILE__;\n" HEAVY);
    SHARES(.leading = HEAVY, .body = "__global__ void k(int *p) { *p = sizeof __BASE_FILE__ + ~; }\n");
    NEVER_SHARES(.leading = "constexpr int VALUE =\n" HEAVY "~;\n");
}

TEST(a_header_may_end_within_a_file_of_the_users)
{
    scratch_write("include/own/near.h", "#define NEAR 100\n");
    scratch_write("include/near.h", "#error the wrong neighbour\n");
    scratch_write("include/outer.h", "#pragma once\n#include \"own/own.h\"\nconstexpr int outer = __LINE__;\n");
    const char *rest =
        "#include \"near.h\"\n__device__ int f() { int idle; return NEAR + __LINE__ + __INCLUDE_LEVEL__ + ~; }\n"
        "#define VALUE f()\n";
    const char *again = OWN "#include <own/../own/own.h>\n" BODY;
    SHARES(.leading = OWN, .header = scratch_printf("#pragma once\n" HEAVY "%s", rest), .body = again);
    SHARES(.leading = "#include <outer.h>\n", .body = again,
           .header = scratch_printf("#ifndef OWN_H\n#define OWN_H\n" HEAVY "%s#else\nstruct again;\n#endif\n", rest));
    SHARES(.leading = OWN,
           .header = HEAVY "#ifdef VALUE\n#undef VALUE\n#define VALUE 1~\n#else\n#define VALUE ~\n#endif\n",
           .body = OWN BODY);
}

TEST(a_file_that_would_be_skipped_is_not_entered)
{
    scratch_write("include/first.h", "#if 1\n" OWN "#endif\n");
    NEVER_SHARES(.leading = "#include <first.h>\n#define LATE\n" OWN,
                 .header = "#pragma once\n#ifdef LATE\n#define VALUE 1\n#else\n#define VALUE ~\n#endif\n" HEAVY);
    NEVER_SHARES(.leading = "#define OWN_H\n" OWN "constexpr int VALUE = ~;\n" HEAVY,
                 .header = "#ifndef OWN_H\n#define OWN_H\n" HEAVY "#define VALUE 1\n#endif\n");
}

TEST(a_file_that_is_included_again_does_not_keep_a_header_from_serving)
{
    scratch_write("include/first.h", "#if 1\n" OWN "#endif\n");
    SHARES(.leading = "#include <first.h>\n" OWN, .header = "#pragma once\n" HEAVY, .option = "-DVALUE=~");
    SHARES(.leading = "#include <cuda/std/limits>\n" HEAVY "#pragma nv_hdrstop\n" OWN,
           .header = "#include <cuda/std/cstdint>\n#define VALUE (int64_t)~\n");
}

TEST(what_varies_after_the_heavy_includes_stays_out)
{
    const char *generated = scratch_printf("/*%100000s*/\n#define VALUE ~\n", "");
    SHARES(.leading = HEAVY OWN, .header = generated);
    SHARES(.leading = HEAVY "#pragma nv_hdrstop\n" OWN, .header = generated);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PCH_TEST(a_macro_that_the_headers_do_not_expand_may_vary),
        PCH_TEST(a_macro_that_the_headers_test_paste_or_quote_may_not),
        PCH_TEST(a_macro_that_the_headers_change_keeps_their_value),
        PCH_TEST(declarations_before_an_include_go_into_the_header),
        PCH_TEST(a_header_may_end_within_a_file_of_the_users),
        PCH_TEST(a_file_that_would_be_skipped_is_not_entered),
        PCH_TEST(a_file_that_is_included_again_does_not_keep_a_header_from_serving),
        PCH_TEST(what_varies_after_the_heavy_includes_stays_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
