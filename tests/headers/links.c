/* One file that is reached in several ways. */
#include "rigs/source/build.h"

#include <unistd.h>

static void point(const char *link, const char *target)
{
    unlink(scratch_path(link));
    assert_int_equal(symlink(target, scratch_path(link)), 0);
}

static void write_version(const char *directory, const char *header, int value)
{
    scratch_write(scratch_printf("%s/x.h", directory), header);
    scratch_write(scratch_printf("%s/n.h", directory), scratch_printf("#undef VALUE\n#define VALUE %d\n", value));
}

/* Both by a later run, and by a cache that holds the program in memory. */
static void check_repointing_is_seen(const char *source, const char *link, const char *first, const char *second)
{
    const kiln_program_desc *desc = KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE(".")));
    kiln_cache *cache = open_cache(NULL);
    point(link, first);
    assert_built(build_in(cache, desc), 1, 1);
    assert_built(build(desc), 1, 0);
    point(link, second);
    assert_built(build(desc), 2, 1);
    assert_built(build_in(cache, desc), 2, 0);
    point(link, first);
    assert_built(build(desc), 1, 0);
    assert_built(build_in(cache, desc), 1, 0);
    kiln_cache_destroy(cache);
}

TEST(a_directory_repointed_to_an_equal_header_with_other_neighbours_is_seen)
{
    write_version("v1", "#include \"n.h\"\n", 1);
    write_version("v2", "#include \"n.h\"\n", 2);
    check_repointing_is_seen("#ifdef OLD\n#include <v1/x.h>\n#else\n#include <current/x.h>\n#endif" KERNEL, "current",
                             "v1", "v2");
}

TEST(pragma_once_follows_a_link_to_a_copy_and_back)
{
    const char *counts = "#ifdef VALUE\n#undef VALUE\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    const char *spellings[] = {"#pragma once", "_Pragma(\"once\")"};
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        const char *text = scratch_printf("%s\n%s", spellings[i], counts);
        scratch_write("x.h", text);
        scratch_write("copy.h", text);
        check_repointing_is_seen("#include <x.h>\n#include <link.h>" KERNEL, "link.h", "x.h", "copy.h");
    }
}

TEST(a_linked_header_has_the_neighbours_of_the_name_that_reads_it_first)
{
    write_version("a", "#pragma once\nstruct only_once {};\n#include \"n.h\" // no line end", 1);
    write_version("b", "", 2);
    point("b/x.h", "../a/x.h");
    const char *source = "#if 0\n#include <a/x.h>\n#endif\n#include <b/x.h>\n#include <a/x.h>" KERNEL;
    assert_built(build(KILN_PROGRAM_DESC(.source = source, OPTIONS(INCLUDE(".")))), 2, 1);
}

TEST(a_copy_of_a_tree_that_spells_a_header_in_two_ways_hits)
{
    for (int i = 0; i < 2; i++) {
        write_version(scratch_printf("%d/inc", i), "#pragma once\n#include \"n.h\"\n", 3);
        const char *path =
            scratch_write(scratch_printf("%d/src/k.cu", i), "#include \"../inc/x.h\"\n#include <x.h>" KERNEL);
        assert_built(build(KILN_PROGRAM_DESC(.path = path, OPTIONS(INCLUDE(scratch_printf("%d/inc", i))))), 3, 1 - i);
    }
}

TEST(include_next_never_finds_the_file_that_it_is_in)
{
    const char *wrapper = scratch_write("a/x.h", "#ifndef WRAPPED\n#define WRAPPED\n#include_next <x.h>\n#endif\n");
    const char *path = scratch_write("k.cu", "#include \"a/x.h\"" KERNEL), *a = INCLUDE("a"), *b = INCLUDE("b");
    const kiln_program_desc *ways[] = {KILN_PROGRAM_DESC(.source = "#include <x.h>" KERNEL, OPTIONS(a, a, b)),
                                       KILN_PROGRAM_DESC(.source = KERNEL, OPTIONS(a, b, "-include", wrapper)),
                                       KILN_PROGRAM_DESC(.path = path, OPTIONS(a, b))};
    scratch_write("b/x.h", "#define VALUE 4\n");
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        assert_value(build(ways[i]), 4);
        assert_built(build(ways[i]), 4, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_directory_repointed_to_an_equal_header_with_other_neighbours_is_seen),
        SCRATCH_TEST(pragma_once_follows_a_link_to_a_copy_and_back),
        SCRATCH_TEST(a_linked_header_has_the_neighbours_of_the_name_that_reads_it_first),
        SCRATCH_TEST(a_copy_of_a_tree_that_spells_a_header_in_two_ways_hits),
        SCRATCH_TEST(include_next_never_finds_the_file_that_it_is_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
