/* Precompiled headers on disk. A new cache has new processes, so it stands for a new run of the application. */
#include "rigs/compiler/pch_rig.h"

#include "base/file.h"
#include "pch/pch_file.h"
#include "pch/pch_folder.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Several processes may append at once. */
static void log_to_file(void *path, int level, const char *message)
{
    (void)level;
    int file = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    char *line = string_printf("%s\n", message);
    file_write_all(file, line, strlen(line));
    free(line);
    close(file);
}

static size_t times_logged(const char *text)
{
    struct buffer log = {0};
    size_t count = 0;
    file_read(AT_FDCWD, options.log_user, SIZE_MAX, &log, NULL);
    for (const char *at = buffer_text(&log); (at = strstr(at, text)); at++)
        count++;
    buffer_free(&log);
    return count;
}

static int setup(void **state)
{
    int failed = pch_setup(state);
    options.directory = scratch_path("cache");
    options.log = log_to_file;
    options.log_user = (void *)scratch_path("log");
    options.log_level = KILN_LOG_DEBUG;
    write_value(1111);
    return failed;
}

#define KEPT_TEST(name) cmocka_unit_test_setup_teardown(name, setup, pch_teardown)

/* ThreadSanitizer owns the whole address space, so nothing can be kept under it. */
static void skip_if_nothing_can_be_kept(void)
{
#ifdef __SANITIZE_THREAD__
    skip();
#endif
}

/* Sets *first, if that is wanted, to the path of one of them. */
static size_t headers_on_disk(const char **first)
{
    glob_t found = {0};
    glob(scratch_path("cache/pch-*/*.pch"), 0, NULL, &found);
    size_t count = found.gl_pathc;
    if (first && count > 0)
        *first = scratch_printf("%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

/* An application that compiles one kernel and exits at once. */
static bool run(struct program program)
{
    bool served = build(program);
    end_cache();
    return served;
}

static void run_until_kept(struct program program)
{
    skip_if_nothing_can_be_kept();
    run(program);
    run(program);
    assert_true(run(program));
}

TEST(a_program_that_exits_at_once_has_the_header_by_its_third_run)
{
    assert_false(run((struct program){0}));
    const char *plain = code;
    skip_if_nothing_can_be_kept();
    run((struct program){0});
    size_t made = times_logged("precompiling");
    for (int i = 0; i < 2; i++) {
        assert_true(run((struct program){0}));
        assert_string_equal(code, plain);
    }
    assert_true(run((struct program){.body = "extern \"C\" " BODY}));
    assert_int_equal(first_type, KILN_TYPE_INT32 | KILN_TYPE_POINTER);
    /* This breaks the probe for types, so the header has to serve a second compile. */
    assert_true(run((struct program){.body = BODY "#define template )\n"}));
    assert_string_equal(code, plain);
    assert_int_equal(times_logged("precompiling"), made);
    assert_int_equal(headers_on_disk(NULL), 1);
}

TEST(a_process_that_goes_on_keeps_its_header_unasked)
{
    skip_if_nothing_can_be_kept();
    warm_up((struct program){0});
    await(headers_on_disk(NULL) == 1);
    end_cache();
    assert_true(run((struct program){0}));
}

TEST(a_kept_header_is_never_stale)
{
    const struct program program = {.option = scratch_printf("-isystem %s", scratch_path("later"))};
    scratch_write("include/value.h", "#include <last.h>\n#include \"ballast.h\"\n");
    scratch_write("later/last.h", "constexpr int VALUE = 1111;\n");
    run_until_kept(program);
    scratch_write("later/last.h", "constexpr int VALUE = 2222;\n");
    assert_false(run(program));
    assert_value(2222);

    scratch_write("later/last.h", "constexpr int VALUE = 1111;\n");
    const char *shadow = scratch_write("include/last.h", "constexpr int VALUE = 3333;\n");
    assert_false(run(program));
    assert_value(3333);
    assert_int_equal(unlink(shadow), 0);
    assert_true(run(program));
    assert_value(1111);
}

TEST(a_damaged_header_is_noticed_and_made_again)
{
    for (int damage = 0; damage < 4; damage++) {
        const char *path = "";
        struct stat info;
        run_until_kept((struct program){0});
        assert_int_equal(headers_on_disk(&path), 1);
        int file = open(path, O_RDWR | O_CLOEXEC);
        assert_int_equal(fstat(file, &info), 0);
        const off_t places[] = {0, info.st_size / 2, info.st_size - 100};
        char byte;
        if (damage == 3) {
            assert_int_equal(ftruncate(file, info.st_size / 2), 0);
        } else {
            assert_int_equal(pread(file, &byte, 1, places[damage]), 1);
            assert_int_equal(pwrite(file, &(char){(char)(byte ^ 1)}, 1, places[damage]), 1);
        }
        close(file);

        assert_false(run((struct program){0}));
        assert_value(1111);
        assert_int_equal(times_logged("is damaged"), damage + 1);
    }
}

TEST(a_header_that_another_user_could_have_written_is_not_used)
{
    const char *path = "";
    options.flags = KILN_CACHE_SHARED_DIRECTORY;
    run_until_kept((struct program){0});
    assert_int_equal(headers_on_disk(&path), 1);
    const char *folder = scratch_path(scratch_printf("cache/pch-%u", geteuid()));
    assert_int_equal(chmod(folder, 0770), 0);
    assert_false(run((struct program){0}));
    assert_int_equal(chmod(folder, 0700), 0);

    assert_int_equal(geteuid() == 0 ? chown(path, 1, 1) : chmod(path, 0660), 0);
    assert_false(run((struct program){0}));
    assert_true(times_logged("not this user's alone") > 0);
}

static int run_in_child(void)
{
    run((struct program){0});
    return code ? 0 : 1;
}

TEST(processes_that_start_together_make_it_once)
{
    pid_t children[16];
    skip_if_sanitized();
    /* With no core to spare, nothing is made until the compile has ended. */
    options.max_compiles = 1;
    run((struct program){0});
    size_t made = times_logged("precompiling"), kept = headers_on_disk(NULL);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        children[i] = start_child(run_in_child);
    for (size_t i = 0; i < COUNT_OF(children); i++)
        assert_int_equal(exit_status_of(children[i]), 0);
    assert_int_equal(times_logged("precompiling"), made + 1 - kept);
    assert_int_equal(headers_on_disk(NULL), 1);
}

TEST(a_process_keeps_the_header_though_another_has_just_seen_its_source)
{
    glob_t marks = {0};
    skip_if_nothing_can_be_kept();
    options.max_compiles = 1;
    run((struct program){0});
    /* As if that one ran beside the next, and ended without the claim. */
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) + 3600}};
    assert_int_equal(glob(scratch_path("cache/pch-*/*" PCH_SUFFIX_SEEN), 0, NULL, &marks), 0);
    for (size_t i = 0; i < marks.gl_pathc; i++)
        assert_int_equal(utimensat(AT_FDCWD, marks.gl_pathv[i], times, 0), 0);
    globfree(&marks);
    run((struct program){0});
    assert_int_equal(headers_on_disk(NULL), 1);
}

TEST(the_least_recently_used_header_makes_room)
{
    const struct program first = {.option = "-DFIRST"}, second = {.option = "-DSECOND"}, third = {.option = "-DTHIRD"};
    const char *path = "";
    struct stat info;
    run_until_kept(first);
    assert_int_equal(headers_on_disk(&path), 1);
    assert_int_equal(stat(path, &info), 0);
    options.max_pch_bytes = (uint64_t)info.st_size * 5 / 2;
    run_until_kept(second);
    assert_true(run(first));
    run_until_kept(third);
    assert_int_equal(headers_on_disk(NULL), 2);
    assert_true(run(first));
    assert_false(run(second));
}

static void assert_soon_make_no_header(struct program (*variant)(int number))
{
    for (int i = 0; i < 5; i++) {
        if (i == 2)
            unlink(options.log_user);
        assert_false(run(variant(i)));
    }
    assert_int_equal(times_logged("precompiling"), 0);
}

static struct program with_own_typedef(int number)
{
    return (struct program){.leading = scratch_printf("typedef int t%d;\n#include <value.h>\n", number)};
}

static struct program with_own_macro(int number)
{
    return (struct program){.option = scratch_printf("-DFLAG%d", number)};
}

TEST(variants_that_cannot_share_a_header_soon_make_none)
{
    assert_soon_make_no_header(with_own_typedef);
}

TEST(variants_that_each_define_another_macro_soon_make_no_header)
{
    assert_soon_make_no_header(with_own_macro);
}

TEST(programs_that_take_turns_keep_as_many_headers_as_fit)
{
    const struct program programs[] = {{.option = "-DA"}, {.option = "-DB"}, {.option = "-DC"}, {.option = "-DD"}};
    const char *path = "";
    struct stat info;
    size_t hits = 0;
    run_until_kept(programs[0]);
    headers_on_disk(&path);
    assert_int_equal(stat(path, &info), 0);
    options.max_pch_bytes = (uint64_t)info.st_size * 5 / 2;
    for (size_t i = 0; i < 4 * COUNT_OF(programs); i++) {
        if (i == 3 * COUNT_OF(programs))
            unlink(options.log_user);
        hits += run(programs[i % COUNT_OF(programs)]) && i >= 3 * COUNT_OF(programs);
    }
    assert_int_equal(hits, 2);
    assert_int_equal(times_logged("precompiling"), 0);
}

TEST(a_light_header_is_precompiled_once_it_recurs)
{
    scratch_write("include/ballast.h", scratch_printf("/*%200000s*/\n", ""));
    for (int i = 0; i < 3; i++)
        assert_false(build((struct program){0}));
    assert_int_equal(times_logged("precompiling"), 0);
    warm_up((struct program){0});
}

TEST(a_light_header_is_precompiled_once_it_recurs_in_short_processes)
{
    skip_if_nothing_can_be_kept();
    scratch_write("include/ballast.h", scratch_printf("/*%200000s*/\n", ""));
    for (int i = 0; i < 4; i++) {
        assert_int_equal(headers_on_disk(NULL), 0);
        assert_false(run((struct program){0}));
    }
    assert_true(run((struct program){0}));
    assert_value(1111);
}

/* A GEMM of CuTe's instantiates gigabytes into it, and takes a minute to find that it is too small. */
TEST(a_header_has_a_heap_with_room_for_all_that_follows_it)
{
    const size_t room = (size_t)16 << 30;
    const char *path = NULL;
    struct pch_label label = {0};
    int file;
    void *trial = mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (trial == MAP_FAILED)
        skip();
    munmap(trial, room);
    run_until_kept((struct program){0});
    assert_int_equal(headers_on_disk(&path), 1);
    assert_int_equal(pch_file_open(AT_FDCWD, path, &file, &label), 0);
    close(file);
    buffer_free(&label.manifest);
    buffer_free(&label.log);
    assert_true(label.heap_size >= room);
}

/* A run may start a header, but none waits for it. */
static void assert_nothing_is_kept(const char *reason)
{
    warm_up((struct program){0});
    await(times_logged(reason) > 0);
    end_cache();
    assert_false(run((struct program){0}));
    assert_value(1111);
    assert_int_equal(headers_on_disk(NULL), 0);
}

TEST(with_no_room_on_disk_the_header_serves_its_own_process)
{
    skip_if_nothing_can_be_kept();
    options.max_disk_bytes = 8 << 20;
    assert_nothing_is_kept("a quarter of max_disk_bytes");
    assert_nothing_is_kept("failed less than a day ago");
}

TEST(with_no_folder_the_header_serves_its_own_process)
{
    scratch_write(scratch_printf("cache/pch-%u", geteuid()), "a file in its place");
    assert_nothing_is_kept("cannot be kept for other processes");
}

static int run_with_little_address_space(void)
{
    setrlimit(RLIMIT_AS, &(struct rlimit){(rlim_t)8 << 30, (rlim_t)8 << 30});
    assert_nothing_is_kept("cannot choose its addresses");
    return 0;
}

static int run_with_an_unlimited_stack(void)
{
    if (setrlimit(RLIMIT_STACK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) != 0)
        print_message("the stack's limit cannot be lifted here\n");
    run_until_kept((struct program){0});
    return 0;
}

TEST(the_limits_that_clusters_set_are_coped_with)
{
    skip_if_sanitized();
    build((struct program){.leading = "#define VALUE 1\n"}); /* skips here, if it must, and not in a child */
    end_cache();
    assert_int_equal(exit_status_of(start_child(run_with_little_address_space)), 0);
    assert_int_equal(exit_status_of(start_child(run_with_an_unlimited_stack)), 0);
}

TEST(the_log_says_why_a_heavy_source_gets_no_header)
{
    run((struct program){.leading = "#define VALUE 1\n"});
    assert_int_equal(times_logged("gets no precompiled header"), 0);
    run((struct program){.leading = "#pragma nv_hdrstop\n#include <value.h>\n"});
    assert_int_equal(times_logged("within a conditional"), 1);
    for (int i = 0; i < 2; i++)
        run((struct program){.leading =
                                 scratch_printf("#include <stdint.h>\n\ntypedef int t%d;\n#include <ballast.h>\n", i),
                             .option = "-DVALUE=1"});
    assert_int_equal(times_logged("lines 2 to 4 of k.cu"), 1);
    options.max_pch_bytes = 1;
    run((struct program){0});
    assert_int_equal(times_logged("leaves no room"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        KEPT_TEST(a_program_that_exits_at_once_has_the_header_by_its_third_run),
        KEPT_TEST(a_process_that_goes_on_keeps_its_header_unasked),
        KEPT_TEST(a_kept_header_is_never_stale),
        KEPT_TEST(a_damaged_header_is_noticed_and_made_again),
        KEPT_TEST(a_header_that_another_user_could_have_written_is_not_used),
        KEPT_TEST(processes_that_start_together_make_it_once),
        KEPT_TEST(a_process_keeps_the_header_though_another_has_just_seen_its_source),
        KEPT_TEST(the_least_recently_used_header_makes_room),
        KEPT_TEST(variants_that_cannot_share_a_header_soon_make_none),
        KEPT_TEST(variants_that_each_define_another_macro_soon_make_no_header),
        KEPT_TEST(programs_that_take_turns_keep_as_many_headers_as_fit),
        KEPT_TEST(a_light_header_is_precompiled_once_it_recurs),
        KEPT_TEST(a_light_header_is_precompiled_once_it_recurs_in_short_processes),
        KEPT_TEST(a_header_has_a_heap_with_room_for_all_that_follows_it),
        KEPT_TEST(with_no_room_on_disk_the_header_serves_its_own_process),
        KEPT_TEST(with_no_folder_the_header_serves_its_own_process),
        KEPT_TEST(the_limits_that_clusters_set_are_coped_with),
        KEPT_TEST(the_log_says_why_a_heavy_source_gets_no_header),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
