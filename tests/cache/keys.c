/* Finding a program by the caller's own key. */
#include "rigs/driver/faults.h"
#include "rigs/driver/rig.h"
#include "support/scratch.h"

#include <string.h>

static kiln_program *numbered(int number)
{
    kiln_program *program;
    const char *option = scratch_printf("-DTAG=%d", number);
    assert_ok(kiln_program_create(
        cache, KILN_PROGRAM_DESC(.source = tagged_source, .options = &option, .option_count = 1), &program));
    return program;
}

static kiln_program *with_key(kiln_program *program, const char *key)
{
    assert_ok(kiln_program_set_key(program, key, strlen(key)));
    return program;
}

/* Held; or NULL. */
static kiln_program *find(const char *key)
{
    kiln_program *program = (kiln_program *)&program;
    kiln_status status = kiln_program_find(cache, key, strlen(key), &program);
    assert_status(status, program ? KILN_OK : KILN_ERROR_NOT_FOUND);
    return program;
}

static void assert_finds(const char *key, const kiln_program *expected)
{
    kiln_program *program = find(key);
    kiln_program_release(program);
    assert_ptr_equal(program, expected);
}

static void assert_nothing_is_held(void)
{
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

TEST(key_finds_its_program_with_no_lock_and_no_allocation)
{
    assert_finds("a", NULL);
    kiln_program *program = with_key(numbered(100), "a");
    for (int holders = 1; holders >= 0; holders--) {
        unsigned long allocations = thread_allocations, locks = thread_locks;
        assert_finds("a", program);
        assert_int_equal(thread_allocations, allocations);
        assert_int_equal(thread_locks, locks);
        kiln_program_release(holders ? program : NULL);
    }
    assert_nothing_is_held();
}

TEST(key_is_all_of_its_bytes_and_belongs_to_one_cache)
{
    kiln_program *program = numbered(100), *found;
    kiln_cache *other;
    assert_ok(kiln_program_set_key(program, "a\0b", 3));
    assert_status(kiln_program_find(cache, "a\0c", 3, &found), KILN_ERROR_NOT_FOUND);
    assert_status(kiln_program_find(cache, "a\0b", 2, &found), KILN_ERROR_NOT_FOUND);
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &other));
    assert_status(kiln_program_find(other, "a\0b", 3, &found), KILN_ERROR_NOT_FOUND);
    kiln_cache_destroy(other);

    assert_fails(kiln_program_set_key(program, "a", 0), KILN_ERROR_INVALID, "key_size is 0");
    assert_fails(kiln_program_find(cache, "a", 0, &found), KILN_ERROR_INVALID, "key_size is 0");
    assert_fails(kiln_program_find(cache, NULL, 1, &found), KILN_ERROR_INVALID, "key is NULL");
    assert_fails(kiln_program_find(NULL, "a", 1, &found), KILN_ERROR_INVALID, "cache is NULL");
    assert_fails(kiln_program_set_key(NULL, "a", 1), KILN_ERROR_INVALID, "program is NULL");
    kiln_program_release(program);
}

TEST(key_that_is_set_again_finds_the_later_program_and_the_earlier_stays_held)
{
    kiln_program_release(with_key(with_key(numbered(100), "a"), "b"));
    kiln_program *earlier = find("a"), *later = with_key(numbered(200), "a");
    uint64_t bytes = stats_of(cache).memory_bytes;
    with_key(later, "a");
    assert_int_equal(stats_of(cache).memory_bytes, bytes);
    assert_finds("a", later);

    kiln_program_release(later);
    assert_ok(kiln_cache_trim(cache));
    assert_finds("a", NULL);
    assert_finds("b", earlier);
    kiln_kernel *kernel = kernel_in(earlier, "put");
    kiln_program_release(earlier);
    assert_runs_in(kernel, 100, primary);
    release(kernel);
    assert_nothing_is_held();
}

TEST(key_lasts_as_long_as_its_program_and_a_program_in_use_goes_last)
{
    kiln_program_release(with_key(numbered(0), "0"));
    uint64_t budget = 8 * stats_of(cache).memory_bytes;
    USE_CACHE(.max_memory_bytes = budget);
    kiln_program *used = with_key(numbered(100), "used"), *held = with_key(numbered(200), "held");
    kiln_program_release(used);
    kiln_program_release(held);
    assert_ptr_equal(find("held"), held);
    for (int i = 0; i < 50; i++) {
        kiln_program_release(with_key(numbered(i), scratch_printf("%d", i)));
        assert_finds("used", used);
    }
    assert_true(stats_of(cache).memory_bytes <= budget);
    assert_finds("0", NULL);
    assert_finds("held", held);
    kiln_program_release(held);
    assert_nothing_is_held();
    assert_finds("held", NULL);
}

TEST(held_kernel_or_link_keeps_a_programs_keys)
{
    kiln_program *program = with_key(numbered(100), "a"), *linked;
    kiln_kernel *kernel = kernel_in(program, "put");
    kiln_program_release(program);
    assert_ok(kiln_cache_trim(cache));
    assert_ptr_equal(find("a"), program);

    release(kernel);
    assert_ok(kiln_program_link(
        cache, KILN_LINK_DESC(.fragments = &(kiln_fragment){.program = program}, .fragment_count = 1), &linked));
    kiln_program_release(program);
    assert_ok(kiln_cache_trim(cache));
    assert_finds("a", program);
    kiln_program_release(linked);
    assert_nothing_is_held();
}

TEST(keys_are_dropped_once_creating_the_program_again_finds_a_changed_header)
{
    scratch_write("keyed/tag.h", "#define TAG 100\n");
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.path = scratch_write("keyed/k.cu", scratch_printf("#include \"tag.h\"\n%s", tagged_source)));
    kiln_program *before, *after, *linked, *bystander = with_key(numbered(1), "bystander");
    assert_ok(kiln_program_create(cache, desc, &before));
    assert_ok(kiln_program_link(
        cache, KILN_LINK_DESC(.fragments = &(kiln_fragment){.program = before}, .fragment_count = 1), &linked));
    with_key(linked, "linked");
    assert_runs_in(kernel_in(with_key(before, "a"), "put"), 100, primary);

    scratch_write("keyed/tag.h", "#define TAG 200\n");
    assert_finds("a", before);
    assert_ok(kiln_program_create(cache, desc, &after));
    assert_finds("a", NULL);
    assert_finds("linked", NULL);
    assert_finds("bystander", bystander);
    /* As a thread would that was slower than the edit. */
    with_key(before, "a");
    with_key(linked, "linked");
    assert_finds("a", NULL);
    assert_finds("linked", NULL);

    assert_runs_in(kernel_in(with_key(after, "a"), "put"), 200, primary);
    assert_finds("a", after);
    kiln_program_release(bystander);
    kiln_program_release(linked);
    kiln_program_release(after);
    kiln_program_release(before);
}

static kiln_program *inherited;

static void use_inherited_key(void)
{
    kiln_program *found;
    assert_fails(kiln_program_find(cache, "a", 1, &found), KILN_ERROR_INVALID, "fork");
    assert_fails(kiln_program_set_key(inherited, "b", 1), KILN_ERROR_INVALID, "fork");
    kiln_program_release(inherited);
}

TEST(found_program_is_refused_after_a_fork_or_a_destroy_and_can_be_released)
{
    kiln_program_release(with_key(numbered(100), "a"));
    inherited = find("a");
    assert_int_equal(status_of_child(use_inherited_key), 0);
    destroy_cache();
    assert_fails(kiln_program_set_key(inherited, "b", 1), KILN_ERROR_INVALID, "destroyed");
    kiln_program_release(inherited);
}

TEST(key_that_cannot_be_allocated_is_an_error_and_leaves_nothing)
{
    kiln_status status = KILN_ERROR_NO_MEMORY;
    long failures = 0;
    for (; status != KILN_OK; failures++) {
        USE_CACHE();
        kiln_program *program = numbered(100);
        faults_plan(FAULT_MEMORY, failures);
        faults_on();
        status = kiln_program_set_key(program, "a", 1);
        faults_off();
        assert_status(status, faults_fired() ? KILN_ERROR_NO_MEMORY : KILN_OK);
        assert_finds("a", status == KILN_OK ? program : NULL);
        kiln_program_release(program);
        assert_nothing_is_held();
    }
    assert_true(failures > 1);
}

enum { RACERS = 4, RACED_KEYS = 3, RACES = 2000 };

/* Each key is for one source, so a found program has to be the one that creating it gives. */
static void *race(void *wrong)
{
    static const char *const sources[RACED_KEYS] = {"// 0", "// 1", "// 2"};
    for (int i = 0; i < RACES; i++) {
        int key = i % RACED_KEYS;
        kiln_program *found, *created;
        kiln_status status = kiln_program_find(cache, &key, sizeof key, &found);
        if (kiln_program_create(cache, KILN_PROGRAM_DESC(.source = sources[key]), &created) != KILN_OK ||
            (status == KILN_OK ? found != created : kiln_program_set_key(created, &key, sizeof key) != KILN_OK))
            ++*(atomic_int *)wrong;
        kiln_program_release(created);
        kiln_program_release(found);
    }
    return NULL;
}

TEST(key_never_finds_another_program_while_threads_set_and_evict)
{
    pthread_t threads[RACERS];
    atomic_int wrong = 0;
    USE_CACHE(.max_memory_bytes = 1);
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, race, &wrong), 0);
    for (int i = 0; i < RACERS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    assert_int_equal(wrong, 0);
    assert_nothing_is_held();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(key_finds_its_program_with_no_lock_and_no_allocation),
        RIG_TEST(key_is_all_of_its_bytes_and_belongs_to_one_cache),
        RIG_TEST(key_that_is_set_again_finds_the_later_program_and_the_earlier_stays_held),
        RIG_TEST(key_lasts_as_long_as_its_program_and_a_program_in_use_goes_last),
        RIG_TEST(held_kernel_or_link_keeps_a_programs_keys),
        RIG_TEST(keys_are_dropped_once_creating_the_program_again_finds_a_changed_header),
        RIG_TEST(found_program_is_refused_after_a_fork_or_a_destroy_and_can_be_released),
        RIG_TEST(key_that_cannot_be_allocated_is_an_error_and_leaves_nothing),
        RIG_TEST(key_never_finds_another_program_while_threads_set_and_evict),
    };
    return RIG_RUN(tests);
}
