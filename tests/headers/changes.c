/* No change to a header goes unseen, and no other change costs a compile. */
#include "rigs/source/build.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *define(const char *file, int value)
{
    return scratch_write(file, scratch_printf("#define VALUE %d\n", value));
}

/* Both by a later run, and by a cache that holds the program in memory. */
static void check_edits_are_seen(const kiln_program_desc *desc, const char *file)
{
    define(file, 101);
    kiln_cache *cache = open_cache(NULL);
    assert_built(build_in(cache, desc), 101, 1);
    assert_built(build(desc), 101, 0);
    define(file, 102);
    assert_built(build(desc), 102, 1);
    assert_contains(logged(), scratch_printf("%s has changed", strrchr(file, '/') + 1));
    assert_built(build_in(cache, desc), 102, 0);
    define(file, 101);
    assert_built(build(desc), 101, 0);
    assert_built(build_in(cache, desc), 101, 0);
    kiln_cache_destroy(cache);
}

/* The program gives `before` until the file appears, and again once it has gone. */
static void check_arrival_is_seen(const kiln_program_desc *desc, long before, const char *file, long after)
{
    kiln_cache *cache = open_cache(NULL);
    assert_value(build_in(cache, desc), before);
    assert_built(build(desc), before, 0);
    const char *path = define(file, 202);
    assert_value(build_in(cache, desc), after);
    assert_built(build(desc), after, 0);
    assert_int_equal(unlink(path), 0);
    assert_built(build_in(cache, desc), before, 0);
    kiln_cache_destroy(cache);
}

TEST(an_edit_to_a_direct_header_is_seen)
{
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = "#include <v.h>" KERNEL, OPTIONS(INCLUDE("inc"))), "inc/v.h");
}

TEST(an_edit_to_a_transitive_header_is_seen)
{
    scratch_write("inc/lib/a.h", "#include \"../detail/v.h\"\n");
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = "#include \"m.h\"" KERNEL, OPTIONS(INCLUDE("inc")),
                                           HEADERS(HEADER("m.h", "#include <lib/a.h>"))),
                         "inc/detail/v.h");
}

TEST(an_edit_behind_a_computed_include_is_seen)
{
    scratch_write("inc/a.h", "#define QUOTE(x) #x\n#define NAME(x) QUOTE(x.h)\n#include NAME(b)\n");
    scratch_write("inc/b.h", "#include \"sub/v.h\"\n");
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = "#include <a.h>" KERNEL, OPTIONS(INCLUDE("inc"))), "inc/sub/v.h");
}

TEST(an_edit_to_a_header_with_an_absolute_name_is_seen)
{
    const char *path = scratch_path("inc/v.h");
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = scratch_printf("#include \"%s\"" KERNEL, path)), "inc/v.h");
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = "#include H" KERNEL, OPTIONS(scratch_printf("-DH=<%s>", path))),
                         "inc/v.h");
}

TEST(an_edit_to_a_forced_include_is_seen)
{
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = KERNEL, OPTIONS("-include", scratch_path("a b/v.h"))), "a b/v.h");
    check_edits_are_seen(KILN_PROGRAM_DESC(.source = KERNEL, OPTIONS("-include v.h", INCLUDE("inc"))), "inc/v.h");
}

TEST(a_newly_shadowing_header_is_seen)
{
    define("second/lib/v.h", 201);
    check_arrival_is_seen(
        KILN_PROGRAM_DESC(.source = "#include <lib/v.h>" KERNEL, OPTIONS(INCLUDE("first"), INCLUDE("second"))), 201,
        "first/lib/v.h", 202);
    const char *path = scratch_write("src/k.cu", "#include \"lib/v.h\"" KERNEL);
    check_arrival_is_seen(KILN_PROGRAM_DESC(.path = path, OPTIONS(INCLUDE("second"))), 201, "src/lib/v.h", 202);
}

TEST(a_header_that_newly_shadows_a_computed_one_is_seen)
{
    define("second/v.h", 201);
    check_arrival_is_seen(
        KILN_PROGRAM_DESC(.source = "#define H <v.h>\n#include H" KERNEL, OPTIONS(INCLUDE("first"), INCLUDE("second"))),
        201, "first/v.h", 202);
}

#define UNLESS_DEFINED "\n#ifndef VALUE\n#define VALUE 201\n#endif"

TEST(a_header_that_newly_shadows_a_standard_or_toolkit_one_is_seen)
{
    const char *option = INCLUDE("inc");
    check_arrival_is_seen(KILN_PROGRAM_DESC(.source = "#include <stdio.h>" UNLESS_DEFINED KERNEL, OPTIONS(option)), 201,
                          "inc/stdio.h", 202);
    check_arrival_is_seen(
        KILN_PROGRAM_DESC(.source = "#include <math_constants.h>" UNLESS_DEFINED KERNEL, OPTIONS(option)), 201,
        "inc/math_constants.h", 202);
}

TEST(a_file_program_does_not_get_the_code_of_the_same_text_without_neighbours)
{
    const char *text = "#include \"v.h\"" KERNEL;
    define("inc/v.h", 301);
    define("src/v.h", 302);
    assert_built(build(KILN_PROGRAM_DESC(.source = text, OPTIONS(INCLUDE("inc")))), 301, 1);
    assert_built(build(KILN_PROGRAM_DESC(.path = scratch_write("src/k.cu", text), OPTIONS(INCLUDE("inc")))), 302, 1);
}

TEST(a_probed_header_is_seen_to_come_and_go)
{
    const char *probes[] = {"#if __has_include(<p.h>)",
                            "#define FOUND __has_include(\"p.h\")\n#if FOUND",
                            "#define MY_HAS_INCLUDE(x) __has_include(x)\n#if MY_HAS_INCLUDE(<p.h>)",
                            ("#define MY_HAS_INCLUDE __has_include\n#define B_HAS_INCLUDE(h) MY_HAS_INCLUDE(h)\n"
                             "#if B_HAS_INCLUDE(<p.h>)"),
                            "#if defined(__has_include) && \\\n __has_include ( /**/ <p.h> )",
                            "#define H <p.h>\n#if __has_include(H)",
                            "#define HAVE(x) __has_include(<x.h>)\n#if HAVE(p)",
                            "#define NAME p\n#define HAVE __has_include(<NAME.h>)\n#if HAVE",
                            "#if __has_\\\ninclude(<p.h>)"};
    for (size_t i = 0; i < sizeof probes / sizeof *probes; i++) {
        const char *source =
            scratch_printf("%s\n#define VALUE 402\n#else\n#define VALUE 401\n#endif" KERNEL, probes[i]);
        check_arrival_is_seen(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE("inc"))), 401, "inc/p.h", 402);
    }
}

TEST(a_probe_in_ordinary_code_is_seen)
{
    check_arrival_is_seen(KILN_PROGRAM_DESC(.source = "constexpr int VALUE = 401 + __has_include(<p.h>);" KERNEL,
                                            OPTIONS(INCLUDE("inc"))),
                          401, "inc/p.h", 402);
}

TEST(an_edit_that_keeps_size_and_mtime_is_seen)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "#include <v.h>" KERNEL, OPTIONS(INCLUDE("inc")));
    struct stat info;
    const char *path = define("inc/v.h", 501);
    assert_int_equal(stat(path, &info), 0);
    /* Only a file that has been still for a second is trusted by its metadata. */
    usleep(1100000);
    kiln_cache *cache = open_cache(NULL);
    assert_built(build_in(cache, desc), 501, 1);
    define("inc/v.h", 502);
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){info.st_atim, info.st_mtim}, 0), 0);
    assert_built(build(desc), 502, 1);
    assert_built(build_in(cache, desc), 502, 0);
    kiln_cache_destroy(cache);
}

TEST(a_change_to_an_unrelated_file_costs_nothing)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(
            .source = "#include <v.h>\n#if 0 && __has_include(<probed.h>)\n#include <skipped.h>\n#include <absent.h>\n"
                      "#endif" KERNEL,
            OPTIONS(INCLUDE("inc")));
    const char *unrelated[] = {"inc/skipped.h", "inc/probed.h", "inc/absent.h", "inc/other.h"};
    define("inc/v.h", 601);
    define(unrelated[0], 0);
    define(unrelated[1], 0);
    kiln_cache *cache = open_cache(NULL);
    kiln_program *first, *second;
    assert_ok(kiln_program_create(cache, desc, &first));
    assert_built(build_in(cache, desc), 601, 1);
    for (size_t i = 0; i < sizeof unrelated / sizeof *unrelated; i++)
        define(unrelated[i], 1);
    define("inc/v.h", 601);
    assert_ok(kiln_program_create(cache, desc, &second));
    assert_ptr_equal(first, second);
    assert_built(build(desc), 601, 0);
    kiln_program_release(first);
    kiln_program_release(second);
    kiln_cache_destroy(cache);
}

TEST(a_compile_error_is_remembered_until_a_header_changes)
{
    const char *sources[] = {"#include <v.h>" KERNEL, "#define H <v.h>\n#include H" KERNEL};
    for (size_t i = 0; i < sizeof sources / sizeof *sources; i++) {
        const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = sources[i], OPTIONS(INCLUDE("inc")));
        kiln_cache *cache = open_cache(NULL);
        assert_refused(build_in(cache, desc), KILN_ERROR_COMPILE, "open source file \"v.h\"");
        assert_int_equal(build_in(cache, desc).compiles, 0);
        scratch_write("inc/v.h", "\n#error broken\n");
        assert_refused(build_in(cache, desc), KILN_ERROR_COMPILE, "v.h(2)");
        const char *path = define("inc/v.h", 701);
        assert_value(build_in(cache, desc), 701);
        kiln_cache_destroy(cache);
        assert_int_equal(unlink(path), 0);
    }
}

TEST(one_program_never_mixes_two_versions_of_a_header)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = "#include <v.h>" KERNEL, OPTIONS(INCLUDE("inc")));
    kiln_program *compiled, *loaded;
    kiln_cache *first = open_cache(NULL), *second = open_cache(NULL);
    define("inc/v.h", 801);
    assert_ok(kiln_program_create(first, desc, &compiled));
    assert_ok(kiln_program_create(second, desc, &loaded));
    assert_built(build_kernel(first, compiled, "k", "compute_80"), 801, 1);
    assert_built(build_kernel(second, loaded, "k", "compute_80"), 801, 0);
    define("inc/v.h", 802);
    assert_built(build_kernel(first, compiled, "k", "compute_86"), 801, 1);
    assert_refused(build_kernel(second, loaded, "k", "compute_89"), KILN_ERROR_INVALID, "create the program again");
    kiln_program_release(compiled);
    kiln_program_release(loaded);
    kiln_cache_destroy(first);
    kiln_cache_destroy(second);
}

TEST(a_fixed_directory_is_checked_once)
{
    const char *fixed = scratch_path("inc");
    const kiln_program_desc *plain = KILN_PROGRAM_DESC(.source = "#include <v.h>" KERNEL, OPTIONS(INCLUDE("inc")));
    kiln_program_desc declared = *plain;
    declared.fixed_directories = &fixed;
    declared.fixed_directory_count = 1;
    define("inc/v.h", 901);
    kiln_cache *cache = open_cache(NULL);
    assert_built(build_in(cache, &declared), 901, 1);
    define("inc/v.h", 902);
    assert_built(build_in(cache, &declared), 901, 0);
    assert_built(build_in(cache, plain), 902, 1);
    assert_built(build(&declared), 902, 0);
    kiln_cache_destroy(cache);
}

TEST(the_same_sources_in_another_place_hit)
{
    const char *places[] = {"one", "t w ö"};
    for (long i = 0; i < 2; i++) {
        define(scratch_printf("%s/inc/v.h", places[i]), 1001);
        scratch_write(scratch_printf("%s/src/a.h", places[i]), "#define H <v.h>\n#include H\n");
        const char *forced = scratch_write(scratch_printf("%s/forced.h", places[i]), "");
        const char *path = scratch_write(scratch_printf("%s/src/k.cu", places[i]), "#include \"a.h\"" KERNEL);
        const char *option = INCLUDE(scratch_printf("%s/inc", places[i]));
        assert_built(build(KILN_PROGRAM_DESC(.path = path, OPTIONS(option, "-include", forced))), 1001, 1 - i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(an_edit_to_a_direct_header_is_seen),
        SCRATCH_TEST(an_edit_to_a_transitive_header_is_seen),
        SCRATCH_TEST(an_edit_behind_a_computed_include_is_seen),
        SCRATCH_TEST(an_edit_to_a_header_with_an_absolute_name_is_seen),
        SCRATCH_TEST(an_edit_to_a_forced_include_is_seen),
        SCRATCH_TEST(a_newly_shadowing_header_is_seen),
        SCRATCH_TEST(a_header_that_newly_shadows_a_computed_one_is_seen),
        SCRATCH_TEST(a_header_that_newly_shadows_a_standard_or_toolkit_one_is_seen),
        SCRATCH_TEST(a_file_program_does_not_get_the_code_of_the_same_text_without_neighbours),
        SCRATCH_TEST(a_probed_header_is_seen_to_come_and_go),
        SCRATCH_TEST(a_probe_in_ordinary_code_is_seen),
        SCRATCH_TEST(an_edit_that_keeps_size_and_mtime_is_seen),
        SCRATCH_TEST(a_change_to_an_unrelated_file_costs_nothing),
        SCRATCH_TEST(a_compile_error_is_remembered_until_a_header_changes),
        SCRATCH_TEST(one_program_never_mixes_two_versions_of_a_header),
        SCRATCH_TEST(a_fixed_directory_is_checked_once),
        SCRATCH_TEST(the_same_sources_in_another_place_hit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
