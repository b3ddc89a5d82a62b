/* The size of the pool, under control groups. */
#include "workers/capacity.h"
#include "support/check.h"
#include "support/scratch.h"

#include <sched.h>

static unsigned capacity_in(const char *membership)
{
    struct resources resources = {.cores = 32, .memory = UINT64_C(256) << 30};
    resources_apply_cgroups(&resources, membership, scratch_path("cgroup"));
    return resources_capacity(resources);
}

TEST(without_limits_every_core_is_used)
{
    scratch_write("cgroup/job/cpu.max", "max 100000\n");
    scratch_write("cgroup/job/memory.max", "max\n");
    scratch_write("cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(capacity_in("1:cpu:/\n0::/job\n"), 32);
    assert_int_equal(capacity_in("nonsense\n:\n"), 32);
}

TEST(an_ancestors_quota_counts_and_is_rounded_up)
{
    scratch_write("cgroup/pod/cpu.max", "250000 100000\n");
    scratch_write("cgroup/pod/job/cpu.max", "800000 100000\n");
    assert_int_equal(capacity_in("0::/pod/job\n"), 3);
}

TEST(a_container_finds_its_limits_at_the_root)
{
    scratch_write("cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    scratch_write("cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    assert_int_equal(capacity_in("3:cpu,cpuacct:/docker/1234\n"), 4);
}

TEST(memory_limits_the_pool_but_never_to_nothing)
{
    scratch_write("cgroup/memory/job/memory.limit_in_bytes", "5368709120\n");
    scratch_write("cgroup/job/memory.max", "1000000\n");
    assert_int_equal(capacity_in("4:memory:/job\n"), 5);
    assert_int_equal(capacity_in("0::/job"), 1);
}

TEST(affinity_limits_the_pool)
{
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(machine_capacity(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(without_limits_every_core_is_used),
        SCRATCH_TEST(an_ancestors_quota_counts_and_is_rounded_up),
        SCRATCH_TEST(a_container_finds_its_limits_at_the_root),
        SCRATCH_TEST(memory_limits_the_pool_but_never_to_nothing),
        SCRATCH_TEST(affinity_limits_the_pool),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
