/* A blocked caller goes ahead of background work, at each stage and with all that it waits for. */
#include "rigs/jobs/rig.h"

#include "jobs/batching.h"

#include <stdio.h>
#include <string.h>

/* A store that holds up every lookup made while it is closed. */
static void slow_get(void *user, const char *key, void (*deliver)(void *, const void *, size_t), void *sink)
{
    struct rig *rig = user;
    (void)key, (void)deliver, (void)sink;
    pthread_mutex_lock(&rig->lock);
    bool held = ++rig->arrivals <= MAX_BACKGROUND_LOOKUPS;
    pthread_cond_broadcast(&rig->changed);
    while (held && rig->closed)
        pthread_cond_wait(&rig->changed, &rig->lock);
    pthread_mutex_unlock(&rig->lock);
}

static void start_background(kiln_cache *cache, int number)
{
    char text[64];
    snprintf(text, sizeof text, "template <int> __global__ void later() {} // %d", number);
    kiln_kernel *kernel = kernel_from(cache, text, "later<0>");
    assert_ok(kiln_kernel_compile_async(kernel, ARCH));
    kiln_kernel_release(kernel);
}

TEST(blocked_caller_is_not_stuck_behind_slow_background_lookups)
{
    struct rig rig = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .closed = true};
    kiln_store store = {.struct_size = sizeof store, .user = &rig, .get = slow_get};
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = "", .store = &store), &rig.cache));
    for (int i = 0; i < 2 * MAX_LOOKUPS; i++)
        start_background(rig.cache, i);
    rig_await(&rig, MAX_BACKGROUND_LOOKUPS);

    kiln_kernel *kernel = kernel_from(rig.cache, "__global__ void now() {}", "now");
    assert_ok(kiln_kernel_compile(kernel, ARCH));
    assert_int_equal(stats_of(rig.cache).compiles, 1);
    kiln_kernel_release(kernel);
    rig_resume(&rig);
    kiln_cache_destroy(rig.cache);
}

static void *preload_two(void *kernels)
{
    return kiln_preload(kernels, 2, &(kiln_target){.device = KILN_DEVICE(0)}) == KILN_OK ? kernels : NULL;
}

TEST(every_kernel_of_a_preload_goes_ahead_of_background_work)
{
    struct rig rig;
    pthread_t thread;
    void *preloaded;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_kernel *blocker = kernel_from(rig.cache, "__global__ void k() {}", "k");
    kiln_kernel *kernels[] = {kernel_from(rig.cache, "template <int> __global__ void first() {}", "first<0>"),
                              kernel_from(rig.cache, "template <int> __global__ void second() {}", "second<0>")};
    assert_ok(kiln_kernel_compile_async(blocker, ARCH));
    rig_await(&rig, 1);
    start_background(rig.cache, 0);
    rig_await_queued(&rig, 1);
    assert_int_equal(pthread_create(&thread, NULL, preload_two, kernels), 0);
    rig_await_queued(&rig, 3);

    rig_resume(&rig);
    pthread_join(thread, &preloaded);
    assert_non_null(preloaded);
    rig_await(&rig, 4);
    assert_contains(strstr(rig.started, "second<0>"), "later<0>");
    kiln_cache_destroy(rig.cache);
    kiln_kernel_release(blocker);
    kiln_kernel_release(kernels[0]);
    kiln_kernel_release(kernels[1]);
}

/* Queues early<0> and then a link of late<0> behind a held compile, and waits for the link until the time is up. */
static void assert_order_after_timed_wait(bool another_caller_blocks, const char *first, const char *second)
{
    struct rig rig;
    struct caller caller;
    kiln_fragment fragment = {0};
    kiln_program *linked;
    kiln_kernel *late;
    kiln_build *build;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_kernel *blocker = kernel_from(rig.cache, "__global__ void k() {}", "k");
    kiln_kernel *early = kernel_from(rig.cache, "template <int> __global__ void early() {}", "early<0>");
    assert_ok(kiln_program_create(rig.cache, KILN_PROGRAM_DESC(.source = "template <int> __global__ void late() {}"),
                                  &fragment.program));
    assert_ok(kiln_program_link(rig.cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &linked));
    assert_ok(kiln_kernel_get(linked, "late<0>", &late));
    assert_ok(kiln_kernel_compile_async(blocker, ARCH));
    rig_await(&rig, 1);
    assert_ok(kiln_kernel_compile_async(early, ARCH));
    rig_await_queued(&rig, 1);
    assert_ok(kiln_build_start(late, ARCH, NULL, NULL, &build));
    rig_await_queued(&rig, 2);
    start_background(rig.cache, 0);
    rig_await_queued(&rig, 3);
    if (another_caller_blocks) {
        caller_start(&caller, late);
        rig_await_urgent(&rig);
    }

    assert_status(kiln_build_wait(build, 1), KILN_PENDING);
    rig_resume(&rig);
    rig_await(&rig, 4);
    assert_non_null(strstr(rig.started, first));
    assert_contains(strstr(rig.started, first), second);
    assert_contains(strstr(rig.started, second), "later<0>");

    if (another_caller_blocks)
        assert_ok(caller_finish(&caller));
    else
        kiln_kernel_release(late);
    kiln_cache_destroy(rig.cache);
    kiln_build_release(build);
    kiln_kernel_release(blocker);
    kiln_kernel_release(early);
    kiln_program_release(linked);
    kiln_program_release(fragment.program);
}

TEST(wait_that_timed_out_leaves_its_build_where_it_was)
{
    assert_order_after_timed_wait(false, "early<0>", "late<0>");
}

TEST(wait_that_timed_out_does_not_hold_back_another_caller)
{
    assert_order_after_timed_wait(true, "late<0>", "early<0>");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocked_caller_is_not_stuck_behind_slow_background_lookups),
        cmocka_unit_test(every_kernel_of_a_preload_goes_ahead_of_background_work),
        cmocka_unit_test(wait_that_timed_out_leaves_its_build_where_it_was),
        cmocka_unit_test(wait_that_timed_out_does_not_hold_back_another_caller),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
