/* Usage: model [SECONDS [FIRST_SEED]]. With a time, it goes on through new seeds until that is up.
 * A seed fixes each thread's choices, but not how the threads interleave. */
#include "rigs/driver/rig.h"
#include "workload.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

enum { QUICK_SEEDS = 4, STEPS = 1000 };

static long seconds;
static uint64_t first_seed = 1;

static void run_seed(uint64_t seed)
{
    static const uint64_t memory_budgets[] = {1, 30000, 100000, 0};
    USE_CACHE(.max_modules = 1 + (uint32_t)(seed % 3), .max_memory_bytes = memory_budgets[seed % 4]);
    workload_open(&(struct workload){
        .seed = seed, .threads = 8, .programs = 4, .instantiations = 3, .context_life = 200, .trims = true});
    uint64_t launches = workload_run(STEPS, 0);
    assert_ok(kiln_cache_trim(cache));
    kiln_stats stats = stats_of(cache);
    print_message("seed %" PRIu64 ": %" PRIu64 " launches, %" PRIu64 " loads, %" PRIu64 " evictions\n", seed, launches,
                  stats.module_loads, stats.module_evictions);
    assert_true(launches > STEPS && stats.module_evictions > 0);
    assert_int_equal(stats.modules, 0);
    destroy_cache();
    if (sim)
        assert_int_equal(sim->modules(primary), 0);
    workload_close();
}

TEST(every_random_launch_runs_the_right_code_in_the_right_context)
{
    time_t end = time(NULL) + seconds;
    for (uint64_t i = 0; i < QUICK_SEEDS || time(NULL) < end; i++)
        run_seed(first_seed + i);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_random_launch_runs_the_right_code_in_the_right_context),
    };
    seconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : first_seed;
    return RIG_RUN(tests);
}
