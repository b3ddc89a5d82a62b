/* Ten times the work takes no more memory. */
#include "rigs/driver/heap.h"
#include "rigs/driver/rig.h"

#include <stdio.h>

/* What glibc's per-thread caches and a hash table's buckets can account for. */
enum { SLACK = 96 * 1024 };

static int *cell;

static void assert_flat(void (*step)(int number), int count)
{
    size_t start = heap_bytes();
    for (int i = 0; i < count / 10; i++)
        step(i);
    size_t early = heap_bytes();
    for (int i = count / 10; i < count; i++)
        step(i);
    size_t late = heap_bytes();
    print_message("heap: %zu KiB at first, %zu after %d, %zu after %d\n", start >> 10, early >> 10, count / 10,
                  late >> 10, count);
    assert_in_range(late, 0, early + early / 100 + SLACK);
}

static void make_program(int number)
{
    release(tagged(1000000 + number, number % 2 ? "put" : "add<1>"));
}

TEST(half_a_million_programs_take_no_more_memory_than_fifty_thousand)
{
    assert_flat(make_program, 500000);
}

TEST(memory_budget_is_true_to_the_heap)
{
    enum { BUDGET = 4 << 20 };
    USE_CACHE(.max_memory_bytes = BUDGET);
    size_t before = heap_bytes();
    for (int i = 0; i < 20000; i++)
        make_program(i);
    assert_in_range(heap_bytes() - before, 0, BUDGET * 3 / 2);
}

static void make_name(int number)
{
    char name[32];
    snprintf(name, sizeof name, number % 2 ? "add<%d>" : "wrong%d", number);
    release(tagged(100, name));
}

TEST(names_do_not_pile_up_under_a_held_program)
{
    USE_CACHE(.max_memory_bytes = 256 << 10);
    tagged(100, "put");
    assert_flat(make_name, 50000);
}

static void load_and_evict(int number)
{
    kiln_kernel *kernel = tagged(100 + number % 2 * 100, "put");
    assert_ok(launch_put(kernel, CONFIG(), cell, 0));
    release(kernel);
}

TEST(kernels_that_come_and_go_leave_nothing)
{
    USE_CACHE(.max_memory_bytes = 1);
    cell = cell_in(primary);
    assert_flat(load_and_evict, 10000);
    assert_int_equal(stats_of(cache).module_loads, 10000);
}

static void use_a_thread(int number)
{
    struct launcher launcher = {.kernel = tagged(100, "put"), .config.block.x = number % 2 ? 2048 : 1, .out = cell};
    launcher_start(&launcher);
    assert_int_equal(launcher_finish(&launcher), number % 2 ? KILN_ERROR_DRIVER : KILN_OK);
    release(launcher.kernel);
}

TEST(dead_threads_leave_no_records)
{
    cell = cell_in(primary);
    assert_flat(use_a_thread, 10000);
}

static void *get_put(void *unused)
{
    kiln_kernel *kernel;
    (void)unused;
    return tagged_kernel(cache, 100, "put", &kernel) == KILN_OK ? kernel : NULL;
}

static void get_on_a_thread(int number)
{
    pthread_t thread;
    void *kernel;
    (void)number;
    assert_int_equal(pthread_create(&thread, NULL, get_put, NULL), 0);
    assert_int_equal(pthread_join(thread, &kernel), 0);
    assert_non_null(kernel);
    kiln_kernel_release(kernel);
}

TEST(holds_outlive_the_threads_that_took_them_and_leave_nothing)
{
    use_once(100);
    assert_flat(get_on_a_thread, 5000);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(stats_of(cache).memory_bytes, 0);
}

static void use_a_context(int number)
{
    CUcontext context = new_context(0);
    CU(cuCtxPushCurrent(context));
    use_once(100);
    use_once(200);
    if (number % 3 == 0)
        assert_ok(kiln_cache_forget_context(cache, context));
    destroy_context(context);
}

static void reset_the_device(int number)
{
    (void)number;
    use_once(100);
    use_once(200);
    CU(cuDevicePrimaryCtxReset(0));
    revive_primary(0);
}

TEST(dead_contexts_whose_addresses_never_return_leave_few_records)
{
    enum { COUNT = 200, MOST_KEPT = 65 };
    CUcontext contexts[COUNT];
    USE_CACHE(.max_memory_bytes = 1);
    /* All exist at once, so that none has another's address. */
    for (int i = 0; i < COUNT; i++)
        contexts[i] = new_context(0);
    for (int i = 0; i < COUNT; i++) {
        CU(cuCtxPushCurrent(contexts[i]));
        use_once(100);
        destroy_context(contexts[i]);
    }
    assert_int_equal(stats_of(cache).module_loads, COUNT);
    assert_in_range(stats_of(cache).modules, 0, MOST_KEPT);
}

TEST(dead_contexts_leave_no_records)
{
    tagged(100, "put");
    assert_flat(use_a_context, 10000);
    assert_flat(reset_the_device, 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(half_a_million_programs_take_no_more_memory_than_fifty_thousand),
        RIG_TEST(memory_budget_is_true_to_the_heap),
        RIG_TEST(names_do_not_pile_up_under_a_held_program),
        RIG_TEST(kernels_that_come_and_go_leave_nothing),
        RIG_TEST(dead_threads_leave_no_records),
        RIG_TEST(holds_outlive_the_threads_that_took_them_and_leave_nothing),
        RIG_TEST(dead_contexts_whose_addresses_never_return_leave_few_records),
        RIG_TEST(dead_contexts_leave_no_records),
    };
    return RIG_RUN(tests);
}
