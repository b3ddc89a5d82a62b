/* The hit table's rules. A hit is stopped between its two halves, while the lock's owner does its worst. */
#include "cache/hit_table.h"
#include "support/check.h"
#include "support/rounds.h"

enum { OBJECTS = 200, THREADS = 4, BUSY_OBJECTS = 3 };

/* What an owner keeps. Only the entry is read without the lock, and only by a holder. */
static struct object {
    struct hit_entry *entry;
    size_t holders;
    atomic_int users;
} objects[OBJECTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct hit_table table;

/* Few first slots, at the end of the array, so that probes are long and wrap round. */
static struct hash key_of(size_t number)
{
    return (struct hash){UINT64_MAX - number % 7, number};
}

static struct hit_entry *add(size_t number)
{
    struct hit_entry *entry = objects[number].entry = hit_table_add(&table, key_of(number), &objects[number]);
    if (entry)
        hit_entry_open(entry);
    return entry;
}

/* Returns whether it went. */
static bool evict(size_t number)
{
    struct object *object = &objects[number];
    object->holders += hit_entry_close(object->entry);
    if (object->holders > 0) {
        hit_entry_open(object->entry);
        return false;
    }
    hit_table_remove(&table, object->entry);
    object->entry = NULL;
    return true;
}

static int setup(void **state)
{
    (void)state;
    table = (struct hit_table){.lock = &lock};
    mutex_lock(&lock);
    return 0;
}

static int teardown(void **state)
{
    (void)state;
    for (size_t i = 0; i < OBJECTS; i++)
        assert_true(!objects[i].entry || evict(i));
    mutex_unlock(&lock);
    hit_table_finish(&table);
    return 0;
}

TEST(each_key_finds_its_own_object_as_others_come_and_go)
{
    assert_null(hit_table_get(&table, key_of(0)));
    for (size_t i = 0; i < OBJECTS; i++)
        assert_non_null(add(i));
    for (size_t gone = 0; gone < OBJECTS; gone++) {
        assert_true(evict(gone * 37 % OBJECTS));
        for (size_t i = 0; i < OBJECTS; i++) {
            assert_ptr_equal(hit_table_get(&table, key_of(i)), objects[i].entry ? &objects[i] : NULL);
            assert_true(!objects[i].entry || hit_entry_release(objects[i].entry));
        }
    }
}

TEST(hit_that_ends_before_a_close_is_counted_and_one_that_ends_after_is_refused)
{
    struct hit_entry *entry = add(0);
    struct hit early = hit_find(&table, key_of(0)), late = early;
    assert_ptr_equal(hit_take(early), &objects[0]);
    assert_int_equal(hit_entry_close(entry), 1);
    assert_null(hit_take(late));
    assert_null(hit_table_get(&table, key_of(0)));
    assert_false(hit_entry_release(entry));
}

TEST(hit_is_refused_if_its_entry_went_to_another_key_meanwhile)
{
    struct hit_entry *entry = add(0);
    struct hit hit = hit_find(&table, key_of(0));
    assert_true(evict(0));
    assert_ptr_equal(add(1), entry);
    assert_null(hit_take(hit));
}

TEST(hit_through_an_alias_is_refused_if_either_entry_was_reused_meanwhile)
{
    struct hit_table aliases = {.lock = &lock};
    struct hit_entry *entry = add(0), *alias = hit_table_add_alias(&aliases, key_of(10), NULL, entry);
    assert_ptr_equal(hit_table_get_target(&aliases, key_of(10)), &objects[0]);
    assert_true(hit_entry_release(entry));
    struct hit found = hit_find(&aliases, key_of(10)), followed = hit_follow(found);

    hit_entry_close(alias);
    hit_table_remove(&aliases, alias);
    assert_true(evict(0));
    assert_ptr_equal(add(1), entry);
    assert_ptr_equal(hit_table_add_alias(&aliases, key_of(11), NULL, entry), alias);
    assert_null(hit_take(hit_follow(found)));
    assert_null(hit_take(followed));

    hit_entry_close(alias);
    hit_table_remove(&aliases, alias);
    hit_table_finish(&aliases);
}

TEST(hit_is_counted_if_the_table_grew_and_others_hit_meanwhile)
{
    struct hit_entry *entry = add(0);
    struct hit hit = hit_find(&table, key_of(0));
    for (size_t i = 1; i < OBJECTS; i++)
        add(i);
    assert_non_null(hit_table_get(&table, key_of(0)));
    assert_ptr_equal(hit_take(hit), &objects[0]);
    assert_ptr_not_equal(hit_find(&table, key_of(0)).word, hit.word);
    assert_int_equal(hit_entry_close(entry), 2);
}

TEST(holds_that_are_never_released_do_not_wrap_round)
{
    struct hit_entry *entry = add(0);
    *hit_find(&table, key_of(0)).word += HIT_HOLDS;
    assert_null(hit_table_get(&table, key_of(0)));
    assert_int_equal(hit_entry_close(entry), HIT_HOLDS);
}

TEST(use_is_reported_once)
{
    struct hit_entry *entry = add(0);
    assert_false(hit_entry_take_used(entry));
    assert_non_null(hit_table_get(&table, key_of(0)));
    assert_true(hit_entry_take_used(entry));
    assert_false(hit_entry_take_used(entry));
    assert_true(hit_entry_release(entry));
}

static void *find_word(void *unused)
{
    (void)unused;
    return (void *)hit_find(&table, key_of(0)).word;
}

TEST(threads_write_to_different_cache_lines)
{
    void *words[HIT_STRIPES];
    add(0);
    for (size_t i = 0; i < HIT_STRIPES; i++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, find_word, NULL), 0);
        assert_int_equal(pthread_join(thread, &words[i]), 0);
        for (size_t earlier = 0; earlier < i; earlier++)
            assert_int_not_equal((uintptr_t)words[i] / 128, (uintptr_t)words[earlier] / 128);
    }
}

/* ---- Many threads ---- */

static struct object *_Atomic handed_over;
static atomic_int wrong;

static struct object *get(size_t number)
{
    struct object *object = hit_table_get(&table, key_of(number));
    if (!object) {
        object = &objects[number];
        mutex_lock(&lock);
        wrong += !object->entry && !add(number);
        object->holders++;
        mutex_unlock(&lock);
    }
    wrong += object != &objects[number];
    object->users++;
    return object;
}

static void release(struct object *object)
{
    object->users--;
    if (hit_entry_release(object->entry))
        return;
    mutex_lock(&lock);
    if (object->holders == 0) {
        object->holders = hit_entry_close(object->entry);
        hit_entry_open(object->entry);
    }
    wrong += object->holders-- == 0;
    mutex_unlock(&lock);
}

static void *get_swap_and_evict(void *argument)
{
    uint64_t random = (uintptr_t)argument;
    for (long i = 0, rounds = (long)test_rounds(100000, 2000000); i < rounds; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        size_t number = (random >> 33) % BUSY_OBJECTS;
        if (random >> 61 == 0) {
            mutex_lock(&lock);
            wrong += objects[number].entry && evict(number) && objects[number].users > 0;
            mutex_unlock(&lock);
        } else {
            struct object *object = random >> 63 ? atomic_exchange(&handed_over, get(number)) : get(number);
            if (object)
                release(object);
        }
    }
    return NULL;
}

TEST(no_hold_is_lost_or_left_among_threads_that_swap_them_and_evict)
{
    pthread_t threads[THREADS];
    mutex_unlock(&lock);
    for (uintptr_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, get_swap_and_evict, (void *)i), 0);
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    release(handed_over);
    mutex_lock(&lock);
    assert_int_equal(wrong, 0);
}

#define TABLE_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TABLE_TEST(each_key_finds_its_own_object_as_others_come_and_go),
        TABLE_TEST(hit_that_ends_before_a_close_is_counted_and_one_that_ends_after_is_refused),
        TABLE_TEST(hit_is_refused_if_its_entry_went_to_another_key_meanwhile),
        TABLE_TEST(hit_through_an_alias_is_refused_if_either_entry_was_reused_meanwhile),
        TABLE_TEST(hit_is_counted_if_the_table_grew_and_others_hit_meanwhile),
        TABLE_TEST(holds_that_are_never_released_do_not_wrap_round),
        TABLE_TEST(use_is_reported_once),
        TABLE_TEST(threads_write_to_different_cache_lines),
        TABLE_TEST(no_hold_is_lost_or_left_among_threads_that_swap_them_and_evict),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
