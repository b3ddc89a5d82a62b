/* Where headers are found, however the text is saved. */
#include "rigs/source/build.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TEST(a_file_finds_its_quoted_includes_beside_it)
{
    scratch_write("my sources/é/v.h", "#define VALUE 11\n");
    const char *path = scratch_write("my sources/k.cu", "#include \"é/v.h\"" KERNEL);
    assert_built(build(KILN_PROGRAM_DESC(.path = path)), 11, 1);
    path = scratch_write("my sources/computed.cu", "#define H \"é/v.h\"\n#include H" KERNEL);
    assert_built(build(KILN_PROGRAM_DESC(.path = path, .name = "other")), 11, 1);
    path = scratch_write("my sources/angled.cu", "#include <é/v.h>" KERNEL);
    assert_refused(build(KILN_PROGRAM_DESC(.path = path)), KILN_ERROR_COMPILE, "angled.cu(1)");
}

TEST(the_working_directory_is_never_searched_unasked)
{
    char before[4096];
    const char *sources[] = {"#include \"v.h\"" KERNEL, "#define H \"v.h\"\n#include H" KERNEL,
                             "#include \"literal.h\"" KERNEL, "#include \"computed.h\"" KERNEL};
    scratch_write("cwd/v.h", "#define VALUE 12\n");
    assert_non_null(getcwd(before, sizeof before));
    assert_int_equal(chdir(scratch_path("cwd")), 0);
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        kiln_program_desc desc = *KILN_PROGRAM_DESC(.name = "k.cu", .source = sources[i],
                                                    HEADERS(HEADER("literal.h", "#include \"v.h\""),
                                                            HEADER("computed.h", "#define H \"v.h\"\n#include H")));
        assert_refused(build(&desc), KILN_ERROR_COMPILE, "open source file \"v.h\"");
        desc.options = (const char *[]){"-I."};
        desc.option_count = 1;
        assert_value(build(&desc), 12);
    }
    assert_refused(build(KILN_PROGRAM_DESC(.source = KERNEL, OPTIONS("-include v.h"))), KILN_ERROR_INVALID, "v.h");
    assert_value(build(KILN_PROGRAM_DESC(.source = KERNEL, OPTIONS("-include ./v.h"))), 12);
    assert_int_equal(chdir(before), 0);
}

TEST(in_memory_headers_resolve_relative_includes_as_files_do)
{
    assert_built(build(KILN_PROGRAM_DESC(.source = "#include \"./lib/a.h\"\n#include <top.h>" KERNEL,
                                         HEADERS(HEADER("lib/a.h",
                                                        "#include \"b.h\"\n#include \"./b.h\"\n#include \"../top.h\""),
                                                 HEADER("lib/b.h", "#pragma once\nconstexpr int b = 10;"),
                                                 HEADER("b.h", "#error not me"),
                                                 HEADER("./top.h", "#pragma once\nconstexpr int VALUE = b + 3;")))),
                 13, 1);
}

TEST(a_macro_can_name_an_in_memory_header)
{
    const kiln_header headers[] = {HEADER("v.h", "#define VALUE 14"), HEADER("lib/v.h", "#define VALUE 15"),
                                   HEADER("lib/a.h", "#include H")};
    kiln_program_desc desc = *KILN_PROGRAM_DESC(.source = "#include H" KERNEL, .headers = headers, .header_count = 3,
                                                OPTIONS("-DH=\"v.h\""));
    assert_built(build(&desc), 14, 1);
    desc.source = "#include <lib/a.h>" KERNEL;
    assert_value(build(&desc), 15);
    assert_built(build(&desc), 15, 0);
    desc.options = (const char *[]){"-DH=\"../v.h\""};
    assert_value(build(&desc), 14);
}

TEST(computed_includes_of_in_memory_neighbours_take_one_compile)
{
    assert_built(
        build(KILN_PROGRAM_DESC(.source = "#include <lib/all.h>\n#define VALUE A + B" KERNEL,
                                HEADERS(HEADER("lib/all.h", "#define Q(x) #x\n#include Q(a.h)\n#include Q(b.h)"),
                                        HEADER("lib/a.h", "#define A 1"), HEADER("lib/b.h", "#define B 20")))),
        21, 1);
}

TEST(many_computed_includes_take_one_compile)
{
    const char *source = "#define QUOTE(x) #x\n";
    for (int i = 0; i < 20; i++) {
        scratch_write(scratch_printf("inc/h%d.h", i), scratch_printf("#undef VALUE\n#define VALUE %d\n", i));
        source = scratch_printf("%s#include QUOTE(h%d.h)\n", source, i);
    }
    source = scratch_printf("%s" KERNEL, source);
    assert_built(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("inc")))), 19, 1);
}

TEST(header_sets_are_shared_and_searched_in_order)
{
    kiln_header_set *sets[2];
    assert_ok(kiln_header_set_create((kiln_header[]){HEADER("a.h", "#define A 1"), HEADER("b.h", "#define B 20")}, 2,
                                     &sets[0]));
    assert_ok(kiln_header_set_create((kiln_header[]){HEADER("b.h", "#define B 30"), HEADER("c.h", "#define C 400")}, 2,
                                     &sets[1]));
    const char *source = "#include <a.h>\n#include <b.h>\n#include <c.h>\n#define VALUE A + B + C" KERNEL;
    assert_value(build(KILN_PROGRAM_DESC(.source = source, .header_sets = sets, .header_set_count = 2)), 421);

    kiln_program *program;
    kiln_cache *cache = open_cache(NULL);
    assert_ok(kiln_program_create(cache,
                                  KILN_PROGRAM_DESC(.source = source, HEADERS(HEADER("a.h", "#define A 2")),
                                                    .header_sets = (kiln_header_set *[]){sets[1], sets[0]},
                                                    .header_set_count = 2),
                                  &program));
    kiln_header_set_release(sets[0]);
    kiln_header_set_release(sets[1]);
    assert_value(build_kernel(cache, program, "k", "compute_80"), 432);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
}

TEST(pragma_once_holds_through_links_cycles_and_macros)
{
    scratch_write("real/a.h", "#pragma once\n#include \"../real/b.h\"\nconstexpr int VALUE = 16;\n");
    scratch_write("real/b.h", "#ifndef B\n#define B\n#include \"../real/a.h\"\n#include \"../link/b.h\"\n#endif\n");
    assert_int_equal(symlink("real", scratch_path("link")), 0);
    const char *path = scratch_write("k.cu", "#include \"real/a.h\"\n#include \"link/a.h\"" KERNEL);
    assert_built(build(KILN_PROGRAM_DESC(.path = path)), 16, 1);
    path = scratch_write("k.cu", "#include \"real/a.h\"\n#define H \"link/a.h\"\n#include H" KERNEL);
    assert_value(build(KILN_PROGRAM_DESC(.path = path)), 16);
    assert_built(build(KILN_PROGRAM_DESC(.path = path)), 16, 0);
}

TEST(a_library_that_dispatches_through_macros_takes_one_compile)
{
    scratch_write("inc/lib/config.h", "#pragma once\nconstexpr int base = 20;\n#define BACKEND <lib/gpu.h>\n");
    scratch_write("inc/lib/gpu.h", "#pragma once\n#include <lib/config.h>\n#define VALUE base + 3\n");
    scratch_write("inc/lib/all.h", "#pragma once\n#include <lib/config.h>\n#include BACKEND\n");
    assert_built(build(KILN_PROGRAM_DESC(.source = "#include <lib/all.h>" KERNEL, OPTIONS(INCLUDE("inc")))), 23, 1);
}

TEST(include_next_goes_on_along_the_path)
{
    scratch_write("one/stdint.h", "#define A 10\n#include_next <stdint.h>\n");
    scratch_write("two/stdint.h", "#define B 7\n#include_next <stdint.h>\n");
    assert_built(build(KILN_PROGRAM_DESC(.source = "#include <stdint.h>\n#define VALUE int32_t(A + B)" KERNEL,
                                         OPTIONS("-isystem", scratch_path("two"), INCLUDE("one")))),
                 17, 1);
}

TEST(what_only_looks_like_an_include_is_left_alone)
{
    const char *source = "/*\n#include <absent.h>\n*/ // \\\n#include <absent.h>\n"
                         "constexpr char text[] = R\"x(\n#include \"v.h\"\n)\" /* )x\";\n"
                         "constexpr int n = 1'0; /* ' */\n"
                         " /**/ %: /**/ include \\\n <v.h> // \"\n#define VALUE sizeof text + n + V" KERNEL;
    assert_built(build(KILN_PROGRAM_DESC(.source = source, HEADERS(HEADER("v.h", "#define V 100")))), 133, 1);
}

TEST(a_macro_that_only_looks_like_a_probe_keeps_its_argument)
{
    const char *source = "template <int N> constexpr __device__ int RULE_HAS_INCLUDE(const char (&)[N]) { return N; }\n"
                         "#define VALUE RULE_HAS_INCLUDE(\"abc\")" KERNEL;
    assert_built(build(KILN_PROGRAM_DESC(.source = source)), 4, 1);
}

TEST(a_header_in_a_skipped_branch_need_not_be_text)
{
    scratch_write_bytes("inc/binary.h", "abc\0def", 7);
    const char *source =
        "#if __has_include(<binary.h>) && defined(READ)\n#include <binary.h>\n#endif\n#define VALUE 5" KERNEL;
    assert_built(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("inc")))), 5, 1);
    assert_refused(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("inc"), "-DREAD"))), KILN_ERROR_INVALID,
                   "binary.h(1): a NUL");
}

TEST(an_in_memory_header_wins_over_a_neighbour_but_not_over_a_longer_name)
{
    scratch_write("inc/lib/config.h", "#pragma once\n+ 10\n");
    scratch_write("inc/lib/a.h", "#include <lib/config.h>\n#include \"config.h\"\n");
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = "constexpr int VALUE = 100\n#include <lib/a.h>\n;" KERNEL,
                          HEADERS(HEADER("config.h", "+ 1\n")), OPTIONS(INCLUDE("inc")));
    assert_value(build(desc), 111);
    assert_built(build(desc), 111, 0);
}

TEST(an_in_memory_header_can_wrap_one_on_disk)
{
    const char *sources[] = {"#include <v.h>\n#include <v.h>" KERNEL, "#include \"v.h\"" KERNEL};
    scratch_write("inc/v.h", "#define INNER 30\n");
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++)
        assert_built(
            build(KILN_PROGRAM_DESC(.source = sources[i], OPTIONS(INCLUDE("inc")),
                                    HEADERS(HEADER("v.h",
                                                   "#pragma once\n#include_next <v.h>\n#define VALUE INNER + 4\n")))),
            34, 1);
}

TEST(an_in_memory_header_finds_the_programs_neighbours_by_quoted_names_only)
{
    scratch_write("src/v.h", "#define VALUE 41\n");
    const char *path = scratch_write("src/k.cu", "#include <m.h>" KERNEL);
    assert_built(build(KILN_PROGRAM_DESC(.path = path, HEADERS(HEADER("m.h", "#include \"v.h\"")))), 41, 1);
    assert_refused(build(KILN_PROGRAM_DESC(.path = path, HEADERS(HEADER("m.h", "#include <v.h>")))), KILN_ERROR_COMPILE,
                   "m.h(1)");
}

TEST(a_header_may_have_the_programs_name)
{
    scratch_write("inc/k.cu", "#define VALUE 42\n");
    assert_built(
        build(KILN_PROGRAM_DESC(.name = "k.cu", .source = "#include \"k.cu\"" KERNEL, OPTIONS(INCLUDE("inc")))), 42, 1);
    const char *path = scratch_write(
        "src/k.cu", "#ifdef AGAIN\n#define VALUE 43\n#else\n#define AGAIN\n#include \"k.cu\"" KERNEL "#endif\n");
    assert_built(build(KILN_PROGRAM_DESC(.path = path)), 43, 1);
}

enum { UTF8, UTF8_BOM, LATIN1, UTF16_LE, UTF16_BE, UTF32_LE, CRLF, CR, FORM_COUNT, UTF16_BARE };

/* Takes Latin-1. */
static kiln_header saved_as(int form, const char *text)
{
    const char *marks[UTF16_BARE + 1] = {
        [UTF8_BOM] = "\xef\xbb\xbf", [UTF16_LE] = "\xff\xfe", [UTF16_BE] = "\xfe\xff", [UTF32_LE] = "\xff\xfe"};
    int zeros = form == UTF32_LE ? 3 : form == UTF16_LE || form == UTF16_BARE;
    char *start = (char *)scratch_printf("%*s", (int)(4 * strlen(text) + 4), ""), *out = start;
    out = stpcpy(out, marks[form] ? marks[form] : "");
    out = mempcpy(out, "\0", form == UTF32_LE ? 2 : 0);
    for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
        bool two_bytes = *in > 0x7f && (form <= UTF8_BOM || form == CRLF || form == CR);
        if (form == UTF16_BE || two_bytes || (form == CRLF && *in == '\n'))
            *out++ = (char)(two_bytes ? 0xc0 | *in >> 6 : form == CRLF ? '\r' : 0);
        *out++ = (char)(two_bytes ? *in & 0xbf : form == CR && *in == '\n' ? '\r' : *in);
        out = mempcpy(out, "\0\0", (size_t)zeros);
    }
    return (kiln_header){.text = start, .text_size = (size_t)(out - start)};
}

static const char *write_as(int form, const char *file, const char *text)
{
    kiln_header saved = saved_as(form, text);
    return scratch_write_bytes(file, saved.text, saved.text_size);
}

TEST(every_encoding_gives_the_clean_result)
{
    for (int form = 0; form < FORM_COUNT; form++) {
        kiln_header memory = saved_as(form, "// \xff\n#define M 3 /* \xe9 */\n");
        kiln_header source = saved_as(form, "// \xff\n#include <m.h>\n#include <f.h>\n#define VALUE M + F" KERNEL);
        write_as(form, "inc/f.h", "// \xff\n#define F \\\n50 // \"\xe9\xe9\"\n");
        memory.name = "m.h";
        assert_built(build(KILN_PROGRAM_DESC(.source = source.text, .source_size = source.text_size, HEADERS(memory),
                                             OPTIONS(INCLUDE("inc")))),
                     53, form == 0);
    }
}

TEST(wide_text_with_no_mark_or_cut_short_is_refused_by_name)
{
    assert_refused(build(KILN_PROGRAM_DESC(.path = write_as(UTF16_BARE, "bare.cu", KERNEL))), KILN_ERROR_INVALID,
                   "UTF-16 or UTF-32 with no byte order mark");
    kiln_header cut = saved_as(UTF16_LE, KERNEL);
    assert_refused(build(KILN_PROGRAM_DESC(.source = cut.text, .source_size = cut.text_size - 1)), KILN_ERROR_INVALID,
                   "begins as UTF-16");
}

TEST(every_encoding_gives_true_line_numbers)
{
    for (int form = 0; form < FORM_COUNT; form++) {
        kiln_header memory = saved_as(form, "// \xff\n\n\n__device__ in_memory x;\n");
        memory.name = "m.h";
        write_as(form, "f.h", "// \xff\n#include <m.h>\n__device__ on_disk y;\n");
        const char *path = write_as(form, "k.cu", "// \xff\n#include \"f.h\"\n\n\n__device__ in_main z;\n");
        struct built built = build(KILN_PROGRAM_DESC(.path = path, HEADERS(memory)));
        assert_refused(built, KILN_ERROR_COMPILE, "\nm.h(4)");
        assert_contains(built.message, scratch_path("f.h(3)"));
        assert_contains(built.message, scratch_path("k.cu(5)"));
    }
}

TEST(a_header_that_a_macro_names_may_have_any_encoding)
{
    for (int form = UTF8_BOM; form <= UTF16_LE; form++) {
        write_as(form, "inc/f.h", scratch_printf("// \xff\n#define VALUE %d\n", 20 + form));
        const kiln_program_desc *desc =
            KILN_PROGRAM_DESC(.source = "#include H" KERNEL, OPTIONS("-DH=<f.h>", INCLUDE("inc")));
        assert_built(build(desc), 20 + form, 1);
        assert_built(build(desc), 20 + form, 0);
    }
}

TEST(a_size_may_count_the_terminator_but_text_holds_no_nul)
{
    static const char text[] = "#define VALUE 18" KERNEL, binary[] = "// one\n// two\0 three";
    assert_value(build(KILN_PROGRAM_DESC(.source = text, .source_size = sizeof text)), 18);
    assert_refused(build(KILN_PROGRAM_DESC(.name = "b.cu", .source = binary, .source_size = sizeof binary)),
                   KILN_ERROR_INVALID, "b.cu(2)");
}

static const char *file_named_in(const char *ptx, const char *base)
{
    const char *end = strstr(ptx, scratch_printf("/%s\"", base)), *start = end;
    assert_non_null(end);
    while (start[-1] != '"')
        start--;
    char text[256] = "";
    FILE *file = fopen(scratch_printf("%.*s/%s", (int)(end - start), start, base), "r");
    assert_non_null(file);
    assert_true(fread(text, 1, sizeof text - 1, file) > 0);
    fclose(file);
    return scratch_printf("%s", text);
}

TEST(line_information_leads_to_the_dumped_files)
{
    const char *header = "__device__ int twice(int x) { return 2 * x; }\n";
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.name = "query.cu", HEADERS(HEADER("lib/op.h", header)),
                          .source = "#include <lib/op.h>\n#define VALUE twice(*out)" KERNEL);
    assert_ok(build(desc).status);
    for (uint64_t run = 0; run < 2; run++) {
        kiln_cache *cache = open_cache(scratch_path("dump"));
        struct built built = build_in(cache, desc);
        kiln_cache_destroy(cache);
        assert_int_equal(built.compiles, 1 - run);
        assert_string_equal(file_named_in(built.ptx, "query.cu"), desc->source);
        assert_string_equal(file_named_in(built.ptx, "op.h"), header);
        assert_int_equal(rename(scratch_path("dump"), scratch_path(run ? "gone again" : "gone")), 0);
    }
}

TEST(a_dump_that_fails_is_only_a_warning)
{
    kiln_cache *cache = open_cache(scratch_write("not a directory", ""));
    assert_value(build_in(cache, KILN_PROGRAM_DESC(.source = "#define VALUE 19" KERNEL)), 19);
    assert_contains(logged(), "cannot dump");
    kiln_cache_destroy(cache);
}

TEST(messages_and_file_names_give_a_path_whatever_bytes_it_holds)
{
    const char *header = scratch_write("\xff é/v.h", "#define VALUE sizeof_header + sizeof __FILE__\n"
                                                     "constexpr int sizeof_header = sizeof __FILE__;\n#warning here\n");
    const char *path = scratch_write("\xff é/k.cu", "#include \"v.h\"" KERNEL);
    struct built built = build(KILN_PROGRAM_DESC(.path = path));
    assert_built(built, (long)(strlen(header) + strlen(path) + 2), 1);
    assert_contains(built.message, scratch_printf("%s(3)", header));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_file_finds_its_quoted_includes_beside_it),
        SCRATCH_TEST(the_working_directory_is_never_searched_unasked),
        SCRATCH_TEST(in_memory_headers_resolve_relative_includes_as_files_do),
        SCRATCH_TEST(a_macro_can_name_an_in_memory_header),
        SCRATCH_TEST(computed_includes_of_in_memory_neighbours_take_one_compile),
        SCRATCH_TEST(many_computed_includes_take_one_compile),
        SCRATCH_TEST(header_sets_are_shared_and_searched_in_order),
        SCRATCH_TEST(pragma_once_holds_through_links_cycles_and_macros),
        SCRATCH_TEST(a_library_that_dispatches_through_macros_takes_one_compile),
        SCRATCH_TEST(include_next_goes_on_along_the_path),
        SCRATCH_TEST(what_only_looks_like_an_include_is_left_alone),
        SCRATCH_TEST(a_macro_that_only_looks_like_a_probe_keeps_its_argument),
        SCRATCH_TEST(a_header_in_a_skipped_branch_need_not_be_text),
        SCRATCH_TEST(an_in_memory_header_wins_over_a_neighbour_but_not_over_a_longer_name),
        SCRATCH_TEST(an_in_memory_header_can_wrap_one_on_disk),
        SCRATCH_TEST(an_in_memory_header_finds_the_programs_neighbours_by_quoted_names_only),
        SCRATCH_TEST(a_header_may_have_the_programs_name),
        SCRATCH_TEST(every_encoding_gives_the_clean_result),
        SCRATCH_TEST(every_encoding_gives_true_line_numbers),
        SCRATCH_TEST(wide_text_with_no_mark_or_cut_short_is_refused_by_name),
        SCRATCH_TEST(a_header_that_a_macro_names_may_have_any_encoding),
        SCRATCH_TEST(a_size_may_count_the_terminator_but_text_holds_no_nul),
        SCRATCH_TEST(line_information_leads_to_the_dumped_files),
        SCRATCH_TEST(a_dump_that_fails_is_only_a_warning),
        SCRATCH_TEST(messages_and_file_names_give_a_path_whatever_bytes_it_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
