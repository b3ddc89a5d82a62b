/* Counters and NVTX ranges. */
#include "rigs/driver/beside.h"
#include "rigs/driver/rig.h"

#include <stdlib.h>

static void *profiler;

static void link_and_run(void)
{
    const char *source = "__device__ int tag = 100;\n"
                         "extern \"C\" __global__ void put(int *out, int value) { *out = value + tag; }\n";
    kiln_fragment fragment = {0};
    kiln_program *linked;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "part.cu", .source = source), &fragment.program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.name = "whole", .fragments = &fragment, .fragment_count = 1),
                                &linked));
    assert_runs_in(kernel_in(linked, "put"), 100, primary);
    kiln_program_release(linked);
    kiln_program_release(fragment.program);
}

TEST(counters_follow_a_kernel_through_each_tier)
{
    use_once(700);
    kiln_stats stats = stats_of(cache);
    assert_true(stats.compiles == 1 && stats.memory_misses == 1 && stats.disk_misses == 1 && stats.disk_hits == 0);
    assert_true(stats.module_loads == 1 && stats.modules == 1 && stats.module_bytes > 0);
    assert_true(stats.memory_bytes > stats.module_bytes && stats.disk_bytes > 0);

    assert_ok(kiln_kernel_function(tagged(700, "touch"), NULL, &(CUfunction){NULL}));
    assert_true(stats_of(cache).module_hits == 1 && stats_of(cache).memory_hits == 1);

    USE_CACHE();
    use_once(700);
    assert_ok(kiln_cache_trim(cache));
    stats = stats_of(cache);
    assert_true(stats.compiles == 0 && stats.disk_hits == 1 && stats.disk_misses == 0 && stats.disk_bytes > 0);
    assert_true(stats.module_evictions == 1 && stats.memory_evictions > 0);
    assert_true(stats.modules == 0 && stats.module_bytes == 0 && stats.memory_bytes == 0);
}

TEST(time_is_counted_for_compiling_linking_waiting_and_loading)
{
    USE_COLD_CACHE();
    link_and_run();
    kiln_stats stats = stats_of(cache);
    assert_true(stats.compile_ns > 0 && stats.link_ns > 0 && stats.load_ns > 0);
    assert_true(stats.wait_ns > 0);
    assert_int_equal(stats.links, 1);
}

TEST(hit_touches_no_counter)
{
    kiln_kernel *kernel = tagged(100, "put");
    assert_runs_in(kernel, 100, primary);
    kiln_stats before = stats_of(cache);
    assert_runs_in(kernel, 100, primary);
    kiln_stats after = stats_of(cache);
    assert_memory_equal(&before, &after, sizeof before);
}

static char *fresh_ranges(void)
{
    if (!profiler)
        skip();
    char *ranges = dlsym(profiler, "profiler_ranges");
    ranges[0] = '\0';
    return ranges;
}

TEST(profiler_sees_compiles_links_waits_and_loads)
{
    char *ranges = fresh_ranges();
    USE_COLD_CACHE();
    link_and_run();
    destroy_cache();
    assert_contains(ranges, "kiln compile part.cu\n");
    assert_contains(ranges, "kiln link whole\n");
    assert_contains(ranges, "kiln wait whole\n");
    assert_contains(ranges, "kiln load whole\n");
    assert_int_equal(*(int *)dlsym(profiler, "profiler_open_ranges"), 0);
}

TEST(hit_opens_no_range)
{
    use_once(100);
    char *ranges = fresh_ranges();
    use_once(100);
    assert_string_equal(ranges, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(counters_follow_a_kernel_through_each_tier),
        RIG_TEST(time_is_counted_for_compiling_linking_waiting_and_loading),
        RIG_TEST(hit_touches_no_counter),
        RIG_TEST(profiler_sees_compiles_links_waits_and_loads),
        RIG_TEST(hit_opens_no_range),
    };
    /* It is built only when kiln has NVTX. */
    struct path path = beside_program("libprofiler.so");
    profiler = dlopen(path.text, RTLD_NOW);
    if (profiler)
        setenv("NVTX_INJECTION64_PATH", path.text, 1);
    return RIG_RUN(tests);
}
