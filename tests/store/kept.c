/* Files that the disk cache keeps under a caller's key. */
#include "fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ON_DISK(...) KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), .log = capture_log, __VA_ARGS__)

enum { SIZE = 100000, MISS = -1, ALICE = 61001 };

static kiln_cache *open_cache(const kiln_cache_options *options)
{
    kiln_cache *cache;
    assert_ok(kiln_cache_create(options, &cache));
    return cache;
}

static void keep(kiln_cache *cache, const char *key, char filling)
{
    static char bytes[SIZE];
    memset(bytes, filling, sizeof bytes);
    const char *path = scratch_write_bytes(scratch_printf("source-%d", getpid()), bytes, sizeof bytes);
    assert_ok(kiln_cache_keep_file(cache, key, strlen(key), path));
}

static int open_kept(kiln_cache *cache, const char *key)
{
    int fd;
    uint64_t size;
    assert_ok(kiln_cache_open_file(cache, key, strlen(key), &fd, &size));
    assert_true(fd < 0 || size == SIZE);
    return fd;
}

/* What the whole file is filled with. It closes the descriptor. */
static int filling_of(int fd)
{
    static char bytes[SIZE];
    if (fd < 0)
        return MISS;
    assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
    assert_int_equal(read(fd, bytes, SIZE), SIZE);
    assert_memory_equal(bytes, bytes + 1, SIZE - 1);
    close(fd);
    return bytes[0];
}

static int find(kiln_cache *cache, const char *key)
{
    return filling_of(open_kept(cache, key));
}

static const char *only_file(void)
{
    assert_int_equal(count_matching("cache/*/*.kept"), 1);
    return files_matching("cache/*/*.kept")[0];
}

static int run_cache(const char *verb)
{
    setenv("KILN_CACHE_DIR", scratch_path("cache"), 1);
    int status = run_command((const char *[]){"cache", verb, NULL});
    unsetenv("KILN_CACHE_DIR");
    return status;
}

TEST(file_is_kept_and_replaced_and_a_descriptor_outlives_both)
{
    kiln_cache *cache = open_cache(ON_DISK());
    assert_int_equal(find(cache, "key"), MISS);
    keep(cache, "key", 'a');
    int first = open_kept(cache, "key");
    keep(cache, "key", 'b');
    int second = open_kept(cache, "key");
    assert_int_equal(find(cache, "other"), MISS);
    assert_int_equal(run_cache("verify"), 0);
    assert_int_equal(run_cache("clear"), 0);
    assert_int_equal(find(cache, "key"), MISS);
    assert_int_equal(filling_of(first), 'a');
    assert_int_equal(filling_of(second), 'b');
    kiln_cache_destroy(cache);
}

TEST(nothing_is_kept_without_a_disk_and_a_bad_source_is_an_error)
{
    kiln_cache *cache = open_cache(KILN_CACHE_OPTIONS(.directory = ""));
    keep(cache, "key", 'a');
    assert_int_equal(find(cache, "key"), MISS);
    kiln_cache_destroy(cache);
    cache = open_cache(ON_DISK());
    assert_fails(kiln_cache_keep_file(cache, "k", 1, scratch_path("absent")), KILN_ERROR_INVALID, "No such file");
    assert_fails(kiln_cache_keep_file(cache, "k", 1, scratch_path("")), KILN_ERROR_INVALID, "not a regular file");
    kiln_cache_destroy(cache);
}

TEST(damage_anywhere_is_a_miss_and_verify_removes_it)
{
    kiln_cache *cache = open_cache(ON_DISK());
    keep(cache, "key", 'a');
    const char *path = only_file();
    struct buffer whole = read_whole(path);
    for (size_t at = 0; at < whole.size; at += at < SIZE ? SIZE / 10 : 1) {
        whole.data[at] ^= 1;
        write_whole(path, whole.data, whole.size);
        assert_int_equal(find(cache, "key"), MISS);
        whole.data[at] ^= 1;
        write_whole(path, whole.data, at);
        assert_int_equal(find(cache, "key"), MISS);
    }
    assert_int_equal(run_cache("verify"), 1);
    assert_int_equal(count_matching("cache/*/*.kept"), 0);

    keep(cache, "other", 'b');
    write_whole(only_file(), whole.data, whole.size);
    assert_int_equal(find(cache, "other"), MISS);
    buffer_free(&whole);
    kiln_cache_destroy(cache);
}

TEST(files_are_bounded_and_an_open_is_a_use)
{
    kiln_cache *cache = open_cache(ON_DISK(.max_disk_bytes = SIZE * 15 / 4));
    keep(cache, "used", 'a');
    keep(cache, "idle", 'b');
    keep(cache, "idle too", 'c');
    for (const char **path = files_matching("cache/*/*.kept"); *path; path++)
        assert_int_equal(utimensat(AT_FDCWD, *path, (struct timespec[]){{1, 0}, {1, 0}}, 0), 0);
    assert_int_equal(find(cache, "used"), 'a');
    keep(cache, "new", 'd');
    assert_int_equal(count_matching("cache/*/*.kept"), 3);
    assert_int_equal(find(cache, "used"), 'a');
    assert_int_equal(find(cache, "new"), 'd');
    kiln_cache_destroy(cache);

    cache = open_cache(ON_DISK(.max_disk_bytes = SIZE));
    keep(cache, "used", 'e');
    assert_int_equal(find(cache, "used"), MISS);
    kiln_cache_destroy(cache);
}

TEST(what_others_could_have_written_is_never_opened)
{
    kiln_cache *cache = open_cache(ON_DISK());
    keep(cache, "key", 'a');
    assert_int_equal(chmod(scratch_path("cache"), 0777), 0);
    assert_int_equal(find(cache, "key"), MISS);
    assert_contains(logged(), "other users can write");
    assert_int_equal(unlink(only_file()), 0);
    kiln_cache_destroy(cache);

    cache = open_cache(ON_DISK(.flags = KILN_CACHE_SHARED_DIRECTORY));
    keep(cache, "key", 'b');
    assert_int_equal(find(cache, "key"), 'b');
    assert_int_equal(chmod(only_file(), 0664), 0);
    assert_int_equal(find(cache, "key"), MISS);
    keep(cache, "key", 'c');
    if (geteuid() == 0 && chown(only_file(), ALICE, 0) == 0)
        assert_int_equal(find(cache, "key"), MISS);
    kiln_cache_destroy(cache);
}

static void keep_and_open(int filling)
{
    kiln_cache *cache = open_cache(ON_DISK());
    for (int round = 0; round < 100; round++) {
        keep(cache, "key", (char)filling);
        assert_in_range(find(cache, "key"), 'a', 'c');
    }
    kiln_cache_destroy(cache);
}

TEST(processes_that_replace_one_file_always_find_a_whole_one)
{
    pid_t children[3];
    for (int i = 0; i < 3; i++)
        children[i] = child_start(keep_and_open, 'a' + i);
    for (int i = 0; i < 3; i++)
        assert_int_equal(child_wait(children[i]), 0);
    assert_int_equal(count_matching("cache/*/*"), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(file_is_kept_and_replaced_and_a_descriptor_outlives_both),
        SCRATCH_TEST(nothing_is_kept_without_a_disk_and_a_bad_source_is_an_error),
        SCRATCH_TEST(damage_anywhere_is_a_miss_and_verify_removes_it),
        SCRATCH_TEST(files_are_bounded_and_an_open_is_a_use),
        SCRATCH_TEST(what_others_could_have_written_is_never_opened),
        SCRATCH_TEST(processes_that_replace_one_file_always_find_a_whole_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
