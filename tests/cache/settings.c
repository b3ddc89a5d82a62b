/* Options, the environment, and structs from other releases. */
#include "cache/objects.h"
#include "cache/opening.h"
#include "rigs/jobs/rig.h"

#include <pwd.h>
#include <stdlib.h>

static const kiln_cache_options *settings_of(const kiln_cache *cache)
{
    return &cache->common.options;
}

static kiln_status create_with(const char *variable, const char *value, const kiln_cache_options *options,
                               kiln_cache **cache)
{
    setenv(variable, value, 1);
    kiln_status status = kiln_cache_create(options, cache);
    unsetenv(variable);
    return status;
}

TEST(option_wins_over_the_environment_and_that_over_the_default)
{
    const uint64_t expected[] = {5, UINT64_C(3) << 30, 64 << 20, 256 << 20};
    const char *const values[] = {"1K", "3g", "64MiB", ""};
    for (int i = 0; i < 4; i++) {
        kiln_cache *cache;
        assert_ok(create_with("KILN_MAX_MEMORY", values[i], KILN_CACHE_OPTIONS(.max_memory_bytes = i ? 0 : 5), &cache));
        assert_int_equal(settings_of(cache)->max_memory_bytes, expected[i]);
        kiln_cache_destroy(cache);
    }
}

TEST(bad_variable_is_refused_by_name)
{
    const char *const cases[][2] = {
        {"KILN_MAX_MEMORY", "lots"},       {"KILN_MAX_MEMORY", "-1"},    {"KILN_MAX_DISK", "1.5G"},
        {"KILN_MAX_DISK", "99999999999T"}, {"KILN_MAX_PCH", "1 "},       {"KILN_MAX_MODULES", "0"},
        {"KILN_MAX_COMPILES", "2K"},       {"KILN_IN_PROCESS", "maybe"}, {"KILN_LOG", "loud"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        kiln_cache *cache;
        assert_fails(create_with(cases[i][0], cases[i][1], NULL, &cache), KILN_ERROR_INVALID, cases[i][0]);
        assert_null(cache);
    }
}

TEST(directory_follows_xdg_unless_it_is_set_or_turned_off)
{
    kiln_cache_options settings = {0};
    const char *const values[] = {NULL, "/else/where", ""}, *const expected[] = {"/xdg/kiln", "/else/where", NULL};
    setenv("XDG_CACHE_HOME", "/xdg", 1);
    for (int i = 0; i < 3; i++) {
        assert_int_equal(values[i] ? setenv("KILN_CACHE_DIR", values[i], 1) : unsetenv("KILN_CACHE_DIR"), 0);
        assert_ok(settings_read(NULL, &settings));
        assert_string_equal(settings.directory ? settings.directory : "off", expected[i] ? expected[i] : "off");
        settings_free(&settings);
    }
}

TEST(struct_from_an_older_or_a_newer_header_is_accepted)
{
    struct {
        kiln_cache_options known;
        uint64_t later;
    } newer = {{.struct_size = sizeof newer, .directory = ""}, 0};
    kiln_cache_options older = {.struct_size = offsetof(kiln_cache_options, flags), .directory = "", .flags = ~0U};
    kiln_cache *cache;

    assert_ok(kiln_cache_create(&older, &cache));
    kiln_cache_destroy(cache);
    assert_ok(kiln_cache_create(&newer.known, &cache));

    kiln_stats stats = {.struct_size = offsetof(kiln_stats, links), .compiles = 7, .links = 7};
    assert_ok(kiln_cache_stats(cache, &stats));
    assert_int_equal(stats.compiles, 0);
    assert_int_equal(stats.links, 7);
    kiln_cache_destroy(cache);

    newer.later = 1;
    assert_fails(kiln_cache_create(&newer.known, &cache), KILN_ERROR_INVALID, "upgrade");
    assert_fails(kiln_cache_create(&(kiln_cache_options){0}, &cache), KILN_ERROR_INVALID, "struct_size");
}

TEST(bad_option_is_refused_by_name)
{
    kiln_cache *cache;
    kiln_store store = {.struct_size = sizeof store};
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(.default_device = 1), &cache), KILN_ERROR_INVALID, "KILN_DEVICE");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(.flags = 1 << 20), &cache), KILN_ERROR_INVALID, "flags");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(.bundle_count = 1), &cache), KILN_ERROR_INVALID, "bundles");
    assert_fails(kiln_cache_create(KILN_CACHE_OPTIONS(.store = &store), &cache), KILN_ERROR_INVALID, "get");
}

TEST(bad_fragment_is_refused_by_index)
{
    kiln_cache *cache, *other;
    kiln_program *foreign, *linked;
    assert_ok(kiln_cache_create(NULL, &cache));
    assert_ok(kiln_cache_create(NULL, &other));
    assert_ok(kiln_program_create(other, KILN_PROGRAM_DESC(.source = "int x;"), &foreign));
    const kiln_fragment bad[] = {{0}, {.program = foreign}, {.data = "x", .size = 1}, {.data = "x", .kind = 1}};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &bad[i], .fragment_count = 1), &linked),
                     KILN_ERROR_INVALID, "fragment 0");
    assert_fails(kiln_program_link(cache, KILN_LINK_DESC(.name = "none"), &linked), KILN_ERROR_INVALID, "fragment");
    kiln_program_release(foreign);
    kiln_cache_destroy(other);
    kiln_cache_destroy(cache);
}

TEST(link_option_that_reads_an_untracked_file_is_refused)
{
    kiln_cache *cache;
    kiln_program *linked;
    const kiln_fragment fragment = {.data = "x", .size = 1, .kind = KILN_CODE_PTX};
    const char *const options[] = {"-Xptxas=-optf=flags", "-Xptxas=--options-file=flags"};
    assert_ok(kiln_cache_create(NULL, &cache));
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_fails(kiln_program_link(cache,
                                       KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1,
                                                      .options = &options[i], .option_count = 1),
                                       &linked),
                     KILN_ERROR_INVALID, options[i]);
    kiln_cache_destroy(cache);
}

static struct passwd *account;

/* Takes the C library's place in this program. */
int getpwuid_r(uid_t uid, struct passwd *entry, char *strings, size_t size, struct passwd **found)
{
    (void)uid, (void)entry, (void)strings, (void)size;
    *found = account;
    return 0;
}

static void keep_line(void *lines, int level, const char *message)
{
    buffer_printf(lines, "%d %s\n", level, message);
}

TEST(with_no_home_the_account_has_the_cache_or_the_log_says_that_it_is_off)
{
    struct passwd *const accounts[] = {&(struct passwd){.pw_dir = "/usr"}, &(struct passwd){.pw_dir = "/nonexistent"},
                                       NULL};
    unsetenv("HOME");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("KILN_CACHE_DIR");
    for (size_t i = 0; i < COUNT_OF(accounts); i++) {
        struct buffer lines = {0};
        kiln_cache_options settings = {0};
        account = accounts[i];
        assert_ok(settings_read(KILN_CACHE_OPTIONS(.log = keep_line, .log_user = &lines), &settings));
        assert_string_equal(settings.directory ? settings.directory : "off", i == 0 ? "/usr/.cache/kiln" : "off");
        assert_int_equal(string_starts_with(buffer_text(&lines), "1 the disk cache is off"), i > 0);
        settings_free(&settings);
        buffer_free(&lines);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(option_wins_over_the_environment_and_that_over_the_default),
        cmocka_unit_test(bad_variable_is_refused_by_name),
        cmocka_unit_test(directory_follows_xdg_unless_it_is_set_or_turned_off),
        cmocka_unit_test(struct_from_an_older_or_a_newer_header_is_accepted),
        cmocka_unit_test(bad_option_is_refused_by_name),
        cmocka_unit_test(bad_fragment_is_refused_by_index),
        cmocka_unit_test(link_option_that_reads_an_untracked_file_is_refused),
        cmocka_unit_test(with_no_home_the_account_has_the_cache_or_the_log_says_that_it_is_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
