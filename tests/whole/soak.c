/* Usage: soak [SECONDS [KERNELS [STEPS THAT A CONTEXT LIVES]]].
 * Run it alone on its GPU, since the device's free memory is what it watches. */
#include "rigs/driver/heap.h"
#include "rigs/driver/rig.h"
#include "workload.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ROUNDS = 10, WARM_ROUNDS = 3, LEAST_STEPS = 50, KERNELS_PER_PROGRAM = 64, MAX_MODULES = 32, MIB = 1 << 20 };

/* What driver 580 keeps of each launched executable that had a user object, with or without kiln. */
enum { DRIVER_BYTES_PER_GRAPH = 208 };

static double seconds = 180;
static int kernel_count = 4096, context_life = 20000;

struct usage {
    size_t heap, host, device; /* host: the heap, less what the driver keeps of graphs */
};

static struct usage usage_now(void)
{
    size_t free_bytes = 0, total = 0;
    CU(cuCtxSetCurrent(primary));
    CU(cuMemGetInfo(&free_bytes, &total));
    CU(cuCtxSetCurrent(NULL));
    size_t heap = heap_bytes();
    return (struct usage){heap, sim ? heap : heap - workload_graphs() * DRIVER_BYTES_PER_GRAPH, total - free_bytes};
}

TEST(soak_checks_every_result_with_host_and_device_memory_flat)
{
    struct usage warm = {0}, last = {0};
    USE_CACHE(.max_modules = MAX_MODULES, .max_memory_bytes = (uint64_t)kernel_count * 2048);
    workload_open(&(struct workload){.seed = 1,
                                     .threads = 16,
                                     .programs = (kernel_count + KERNELS_PER_PROGRAM - 1) / KERNELS_PER_PROGRAM,
                                     .instantiations = KERNELS_PER_PROGRAM - 1,
                                     .context_life = context_life});
    print_message("round  launches     loads  modules  heap MiB  less graphs  device MiB\n");
    for (int round = 1; round <= ROUNDS; round++) {
        uint64_t launches = workload_run(LEAST_STEPS, seconds / ROUNDS);
        kiln_stats stats = stats_of(cache);
        last = usage_now();
        print_message("%5d %9" PRIu64 " %9" PRIu64 " %8" PRIu64 " %9.1f %12.1f %11.1f\n", round, launches,
                      stats.module_loads, stats.modules, (double)last.heap / MIB, (double)last.host / MIB,
                      (double)last.device / MIB);
        if (round <= WARM_ROUNDS) {
            warm.host = last.host > warm.host ? last.host : warm.host;
            warm.device = last.device > warm.device ? last.device : warm.device;
        }
    }
    assert_true(stats_of(cache).module_evictions > 0 && stats_of(cache).memory_evictions > 0);
    workload_close();
    assert_in_range(last.host, 0, warm.host + 4 * MIB);
    assert_in_range(last.device, 0, warm.device + 16 * MIB);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(soak_checks_every_result_with_host_and_device_memory_flat),
    };
    seconds = argc > 1 ? strtod(argv[1], NULL) : seconds;
    kernel_count = argc > 2 ? (int)strtol(argv[2], NULL, 10) : kernel_count;
    context_life = argc > 3 ? (int)strtol(argv[3], NULL, 10) : context_life;
    return RIG_RUN(tests);
}
