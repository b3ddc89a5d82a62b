/* Precompiled headers within one cache. */
#include "rigs/compiler/pch_rig.h"

#include "base/thread.h"
#include "pch/pch_table.h"

#include <signal.h>
#include <sys/stat.h>

/* 0 if the process has no precompiled header open. */
static size_t pch_size(pid_t process)
{
    for (int fd = 0; fd < 32; fd++) {
        const char *path = scratch_printf("/proc/%d/fd/%d", process, fd);
        char target[64] = "";
        struct stat info;
        if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "kiln-pch") && stat(path, &info) == 0)
            return (size_t)info.st_size;
    }
    return 0;
}

static pid_t first_pch_server(void)
{
    struct family family = descendants_of(getpid());
    for (size_t i = 0; i < family.count; i++) {
        if (pch_size(family.members[i]) > 0)
            return family.members[i];
    }
    return 0;
}

TEST(a_header_changes_nothing_but_the_time)
{
    write_value(1111);
    assert_false(build((struct program){0}));
    const char *plain = code;
    warm_up((struct program){0});
    assert_string_equal(code, plain);
    assert_string_equal(log_text, "");
}

TEST(programs_share_a_header_whatever_their_names_and_whatever_follows_it)
{
    write_value(1111);
    warm_up((struct program){0});
    assert_true(build((struct program){.name = "/else/where/other.cu",
                                       .generated = "#define MORE 1000\n",
                                       .body = "#include <./inner.h>\n"
                                               "__global__ void k(int *p) { *p = VALUE + MORE + __LINE__; }\n"}));
    assert_value(2115);
}

TEST(an_include_that_a_macro_names_is_precompiled)
{
    write_value(1111);
    warm_up((struct program){.leading = "#define HEADER(name) <name.h>\n#include HEADER(value)\n"});
    assert_value(1111);
}

TEST(a_forced_include_is_precompiled)
{
    write_value(1111);
    warm_up((struct program){.leading = "int typedef first;\n", .option = "-include value.h"});
    assert_value(1111);
}

TEST(a_prefix_that_never_repeats_gives_way_to_the_shared_one)
{
    write_value(1111);
    for (int unique = 0; !build((struct program){.generated = scratch_printf("/*%100000d*/\n", unique)}); unique++)
        assert_in_range(unique, 0, 200);
    assert_value(1111);
}

TEST(errors_keep_their_lines_and_hidden_warnings_are_repeated)
{
    write_heavy("#define VALUE 1\n__device__ inline void f() { int idle; }\n");
    warm_up((struct program){0});
    assert_contains(log_text, scratch_path("include/value.h(3)"));
    assert_true(build((struct program){.name = "other.cu", .body = "\n__device__ nonsense;"}));
    assert_null(code);
    assert_contains(log_text, "\nother.cu(4): error");
    assert_null(strstr(log_text, "/dev/null"));
}

static void assert_header_sees_later_text(const char *header, const char *later)
{
    write_heavy(header);
    warm_up((struct program){.body = later});
    assert_value(2222);
    assert_null(strstr(code, " 1111;"));
    assert_string_equal(log_text, "");
}

#define HOOKED_KERNEL                                                                                                  \
    "struct tag {};\n"                                                                                                 \
    "template <class T> __device__ int hook(T) { return 1111; }\n"                                                     \
    "template <class T> __device__ int call(T x) { return hook(x); }\n"                                                \
    "__global__ void k(int *p) { *p = call(tag()); }\n"

TEST(a_headers_templates_see_a_later_overload)
{
    assert_header_sees_later_text(HOOKED_KERNEL, "__device__ int hook(tag) { return 2222; }\n");
}

TEST(a_headers_templates_see_a_later_specialisation)
{
    assert_header_sees_later_text(HOOKED_KERNEL, "template <> __device__ int hook(tag) { return 2222; }\n");
}

TEST(a_header_may_need_what_follows_it)
{
    assert_header_sees_later_text("struct row;\n"
                                  "template <class T> __device__ int size() { return sizeof(T); }\n"
                                  "__global__ void k(int *p) { *p = size<row>(); }\n",
                                  "struct row { char bytes[2222]; };\n");
}

TEST(a_warning_from_a_headers_template_is_given_once)
{
    write_heavy("#define VALUE f<int>()\n"
                "template <class T> __device__ int f() { return 1 / (T)0; }\n"
                "__device__ inline int g() { return VALUE; }\n");
    assert_false(build((struct program){0}));
    const char *plain = log_text;
    assert_contains(plain, "division by zero");
    warm_up((struct program){0});
    assert_string_equal(log_text, plain);
}

TEST(a_header_serves_only_while_its_files_are_as_they_were)
{
    const char *value = "#include <inner.h>\n#include \"ballast.h\"\n";
    scratch_write("include/value.h", value);
    scratch_write("include/inner.h", "constexpr int VALUE = 1111;\n");
    warm_up((struct program){0});
    scratch_write("include/inner.h", "constexpr int VALUE = 2222;\n");
    assert_false(build((struct program){0}));
    assert_value(2222);
    warm_up((struct program){0});
    assert_value(2222);
    scratch_write("include/inner.h", "constexpr int VALUE = 1111;\n");
    assert_true(build((struct program){0}));
    assert_value(1111);
}

TEST(a_file_that_a_header_covers_is_read_as_often_as_without_it_whatever_its_path)
{
    const char *body = "#define AFTER\nconstexpr int sum = 1000\n#include <other/../other/link.h>\n;\n"
                       "__global__ void k(int *p) { *p = sum; }\n";
    scratch_write("include/near.h", "+ 1\n");
    scratch_write("include/other/near.h", "+ 2\n");
    assert_int_equal(symlink("../twice.h", scratch_path("include/other/link.h")), 0);
    write_heavy("#include <twice.h>\n#define VALUE 1\n");

    scratch_write("include/twice.h", "#pragma once\n#ifdef AFTER\n#include \"near.h\"\n#endif\n");
    warm_up((struct program){.body = body});
    assert_value(1000);

    scratch_write("include/twice.h", "#undef NOTHING\n#ifdef AFTER\n#include \"near.h\"\n#endif\n");
    warm_up((struct program){0});
    build((struct program){.body = body});
    assert_value(1002);
}

TEST(a_pragma_once_that_comes_to_hold_later_holds_for_every_path)
{
    const char *body =
        "#define COUNTS\n#define LATE\nconstexpr int sum = 1000\n#include <twice.h>\n#include <link.h>\n;\n"
        "__global__ void k(int *p) { *p = sum; }\n";
    scratch_write("include/twice.h", "#ifdef LATE\n#pragma once\n#endif\n#ifdef COUNTS\n+ 1\n#endif\n");
    assert_int_equal(symlink("twice.h", scratch_path("include/link.h")), 0);
    const char *headers[] = {"#include <twice.h>\n#define VALUE 1\n",
                             "#include <twice.h>\n#define LATE\n#include <link.h>\n#define VALUE 1\n"};
    for (int i = 0; i < 2; i++) {
        write_heavy(headers[i]);
        warm_up((struct program){0});
        build((struct program){.body = body});
        assert_value(1001 - i);
    }
}

TEST(a_header_covers_the_in_memory_headers_within_it)
{
    const char *leading = "#include <generated.h>\n#include <value.h>\n";
    write_heavy("constexpr int VALUE = GIVEN;\n");
    warm_up((struct program){.leading = leading, .generated = "#define GIVEN 1111\n"});
    assert_false(build((struct program){.leading = leading, .generated = "#define GIVEN 2222\n"}));
    assert_value(2222);
}

TEST(other_options_or_another_architecture_get_another_header)
{
    write_value(1111);
    warm_up((struct program){0});
    assert_false(build((struct program){.option = "-DOTHER"}));
    assert_false(build((struct program){.arch = "compute_86"}));
    assert_true(build((struct program){0}));
}

TEST(a_killed_pch_server_fails_nothing_and_is_replaced)
{
    write_value(1111);
    warm_up((struct program){0});
    pid_t pch_server = first_pch_server();
    assert_true(pch_server > 0);
    kill(pch_server, SIGKILL);
    await(!is_running(pch_server));
    build((struct program){0});
    assert_value(1111);
    warm_up((struct program){0});
}

TEST(the_oldest_header_makes_room_for_a_new_one)
{
    write_value(1111);
    warm_up((struct program){0});
    options.max_pch_bytes = pch_size(first_pch_server()) * 3 / 2;
    end_cache();

    warm_up((struct program){0});
    pid_t pch_server = first_pch_server();
    warm_up((struct program){.option = "-DOTHER"});
    await(!is_running(pch_server));
    assert_false(build((struct program){0}));
}

TEST(keys_that_fall_on_one_place_each_keep_their_note)
{
    static struct pch_note notes[PCH_NOTE_COUNT];
    struct pch_table table = {.lock = PTHREAD_MUTEX_INITIALIZER, .notes = notes};
    mutex_lock(&table.lock);
    for (unsigned round = 0; round < 3; round++)
        for (uint64_t high = 1; high <= 4; high++)
            assert_int_equal(pch_table_note(&table, (struct hash){7, high})->times_seen++, round);
    mutex_unlock(&table.lock);
}

TEST(a_header_over_the_budget_is_not_kept)
{
    write_value(1111);
    options.max_pch_bytes = 2 << 20;
    for (int i = 0; i < 6; i++) {
        assert_false(build((struct program){0}));
        assert_value(1111);
    }
    await(first_pch_server() == 0);
}

TEST(a_header_needs_no_temporary_directory)
{
    const char *usual = getenv("TMPDIR") ? scratch_printf("%s", getenv("TMPDIR")) : "/tmp";
    write_value(1111);
    build((struct program){.leading = "#define VALUE 1\n"}); /* or the test is skipped with $TMPDIR set */
    end_cache();
    setenv("TMPDIR", scratch_path("missing"), 1);
    warm_up((struct program){0});
    setenv("TMPDIR", usual, 1);
    assert_value(1111);
}

TEST(destroy_ends_pch_servers_and_their_workers)
{
    write_value(1111);
    warm_up((struct program){0});
    struct family family = descendants_of(getpid());
    end_cache();
    for (size_t i = 0; i < family.count; i++)
        assert_int_equal(kill(family.members[i], 0), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        PCH_TEST(a_header_changes_nothing_but_the_time),
        PCH_TEST(programs_share_a_header_whatever_their_names_and_whatever_follows_it),
        PCH_TEST(an_include_that_a_macro_names_is_precompiled),
        PCH_TEST(a_forced_include_is_precompiled),
        PCH_TEST(a_prefix_that_never_repeats_gives_way_to_the_shared_one),
        PCH_TEST(errors_keep_their_lines_and_hidden_warnings_are_repeated),
        PCH_TEST(a_headers_templates_see_a_later_overload),
        PCH_TEST(a_headers_templates_see_a_later_specialisation),
        PCH_TEST(a_header_may_need_what_follows_it),
        PCH_TEST(a_warning_from_a_headers_template_is_given_once),
        PCH_TEST(a_header_serves_only_while_its_files_are_as_they_were),
        PCH_TEST(a_header_covers_the_in_memory_headers_within_it),
        PCH_TEST(other_options_or_another_architecture_get_another_header),
        PCH_TEST(a_pragma_once_that_comes_to_hold_later_holds_for_every_path),
        PCH_TEST(a_killed_pch_server_fails_nothing_and_is_replaced),
        PCH_TEST(the_oldest_header_makes_room_for_a_new_one),
        cmocka_unit_test(keys_that_fall_on_one_place_each_keep_their_note),
        PCH_TEST(a_header_over_the_budget_is_not_kept),
        PCH_TEST(a_header_needs_no_temporary_directory),
        PCH_TEST(destroy_ends_pch_servers_and_their_workers),
        PCH_TEST(a_file_that_a_header_covers_is_read_as_often_as_without_it_whatever_its_path),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
