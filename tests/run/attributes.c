/* Launch attributes, function attributes that a kernel keeps, and occupancy with clusters. */
#include "rigs/driver/rig.h"

#include <string.h>

enum { CARVEOUT = CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT };

static const CUlaunchAttribute pairs = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {2, 1, 1}};

#define ATTRIBUTES(...)                                                                                                \
    .attributes = (CUlaunchAttribute[]){__VA_ARGS__},                                                                  \
    .attribute_count = sizeof((CUlaunchAttribute[]){__VA_ARGS__}) / sizeof(CUlaunchAttribute)

/* ---- Launch attributes ---- */

/* The driver shows a launch's priority only in a graph's node. */
static int priority_of(kiln_kernel *kernel, kiln_launch_config config)
{
    int *out = cell_in(primary);
    config.target.stream = stream_in(primary);
    assert_ok(launch_put(kernel, config, out, 7));
    assert_int_equal(read_cell(primary, out), 107);
    if (sim)
        return sim->last_launch().priority;

    int (*get_nodes)(CUgraph, CUgraphNode *, size_t *), (*get_attribute)(CUgraphNode, int, CUlaunchAttributeValue *);
    get_nodes = dlsym(RTLD_DEFAULT, "cuGraphGetNodes");
    get_attribute = dlsym(RTLD_DEFAULT, "cuGraphKernelNodeGetAttribute");
    CUgraph graph;
    CUgraphNode node;
    CUlaunchAttributeValue value;
    CU(cuStreamBeginCapture(config.target.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    assert_ok(launch_put(kernel, config, out, 7));
    CU(cuStreamEndCapture(config.target.stream, &graph));
    CU(get_nodes(graph, &node, &(size_t){1}));
    CU(get_attribute(node, CU_LAUNCH_ATTRIBUTE_PRIORITY, &value));
    CU(cuGraphDestroy(graph));
    return value.priority;
}

TEST(attributes_reach_the_driver_on_a_miss_and_on_a_hit)
{
    CUlaunchAttribute urgent = {.id = CU_LAUNCH_ATTRIBUTE_PRIORITY, .value.priority = -1};
    kiln_kernel *kernel = tagged(100, "put");
    assert_int_equal(priority_of(kernel, CONFIG(ATTRIBUTES(urgent))), -1);
    assert_int_equal(priority_of(kernel, CONFIG(ATTRIBUTES(urgent))), -1);
    assert_int_equal(priority_of(kernel, CONFIG()), 0);
    assert_int_equal(priority_of(kernel, CONFIG(ATTRIBUTES(urgent), .flags = KILN_LAUNCH_COOPERATIVE)), -1);
    assert_true(!sim || sim->last_launch().cooperative);
}

TEST(launch_with_attributes_is_checked_and_raises_shared_memory)
{
    need_sm(80);
    kiln_kernel *kernel = tagged(100, "put");
    CUlaunchAttribute window = {.id = CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
                                .value.accessPolicyWindow = {.base_ptr = cell_in(primary),
                                                             .num_bytes = sizeof(int),
                                                             .hitRatio = 1,
                                                             .hitProp = CU_ACCESS_PROPERTY_PERSISTING}};
    assert_runs_in(kernel, 100, primary, ATTRIBUTES(window), .shared_bytes = 60000);
    assert_fails(kiln_launch(kernel, &CONFIG(.grid.x = 1, .block.x = 1, ATTRIBUTES(window)), NULL, 0),
                 KILN_ERROR_INVALID, "takes 2 arguments");
}

TEST(attribute_may_repeat_the_config_but_not_contradict_it)
{
    need_sm(90);
    kiln_kernel *kernel = tagged(100, "put");
    CUlaunchAttribute alone = {.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE};
    CUlaunchAttribute serial = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    for (int is_loaded = 0; is_loaded < 2; is_loaded++) {
        assert_fails(launch_put(kernel, CONFIG(.grid.x = 4, .cluster.x = 4, ATTRIBUTES(alone, pairs)), NULL, 0),
                     KILN_ERROR_INVALID, "attribute 1 contradicts the config's cluster");
        assert_fails(launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_COOPERATIVE, ATTRIBUTES(alone)), NULL, 0),
                     KILN_ERROR_INVALID, "KILN_LAUNCH_COOPERATIVE");
        assert_fails(launch_put(kernel, CONFIG(.flags = KILN_LAUNCH_PROGRAMMATIC, ATTRIBUTES(serial)), NULL, 0),
                     KILN_ERROR_INVALID, "KILN_LAUNCH_PROGRAMMATIC");
        assert_fails(launch_put(kernel, CONFIG(.attribute_count = 1), NULL, 0), KILN_ERROR_INVALID, "is NULL");
        assert_fails(launch_put(kernel, CONFIG(.attributes = &pairs, .attribute_count = 65), NULL, 0), KILN_ERROR_LIMIT,
                     "at most 64");
        assert_runs_in(kernel, 100, primary, .grid.x = 2, .cluster.x = 2, ATTRIBUTES(pairs));
    }
}

TEST(drivers_answer_in_an_attribute_reaches_the_caller)
{
    need_simulator();
    for (uint32_t flags = 0; flags <= KILN_LAUNCH_COOPERATIVE; flags += KILN_LAUNCH_COOPERATIVE) {
        CUlaunchAttribute node = {.id = 13, .value.cooperative = 1}; /* headers before 12.4 lack its names */
        assert_runs_in(tagged(100, "put"), 100, primary, .flags = flags, .attributes = &node, .attribute_count = 1);
        assert_int_equal(node.value.pad[sizeof(void *)], 1);
    }
}

TEST(config_of_the_first_release_has_no_attributes)
{
    kiln_kernel *kernel = tagged(100, "put");
    kiln_launch_config config = CONFIG(.attribute_count = 1);
    config.struct_size = offsetof(kiln_launch_config, attributes);
    int *out = cell_in(primary);
    for (int value = 0; value < 2; value++) {
        assert_ok(launch_put(kernel, config, out, value));
        assert_int_equal(read_cell(primary, out), 100 + value);
    }
    assert_ok(kiln_kernel_occupancy(kernel, &config));
}

/* ---- Function attributes ---- */

static int carveout_of(kiln_kernel *kernel, CUcontext context)
{
    CUfunction function;
    int value;
    CU(cuCtxPushCurrent(context));
    assert_ok(kiln_kernel_function(kernel, NULL, &function));
    CU(cuFuncGetAttribute(&value, (CUfunction_attribute)CARVEOUT, function));
    CU(cuCtxPopCurrent(&context));
    return value;
}

TEST(configured_attribute_holds_in_old_and_new_contexts_and_for_each_spelling)
{
    kiln_kernel *kernel = tagged(100, "add<1>"), *spaced = tagged(100, "add< 1 >");
    CUcontext old = new_context(0);
    assert_int_equal(carveout_of(kernel, primary), -1);
    assert_int_equal(carveout_of(spaced, old), -1);
    assert_ok(kiln_kernel_configure(kernel, CARVEOUT, 50));
    assert_int_equal(carveout_of(spaced, old), 50);
    assert_int_equal(carveout_of(kernel, primary), 50);
    assert_int_equal(carveout_of(kernel, new_context(0)), 50);
    assert_int_equal(carveout_of(tagged(100, "add<2>"), primary), -1);
    assert_int_equal(carveout_of(tagged(200, "add<1>"), primary), -1);

    CUfunction function;
    int value;
    assert_ok(kiln_kernel_function(kernel, NULL, &function));
    assert_ok(kiln_kernel_configure(kernel, CARVEOUT, 100));
    assert_runs_in(kernel, 101, primary);
    CU(cuFuncGetAttribute(&value, (CUfunction_attribute)CARVEOUT, function));
    assert_int_equal(value, 100);
}

static kiln_kernel *linked_kernel(void)
{
    kiln_fragment fragment = {0};
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = "__global__ void k() {}"), &fragment.program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &program));
    kiln_kernel *kernel = kernel_in(program, "k");
    kiln_program_release(program);
    kiln_program_release(fragment.program);
    return kernel;
}

TEST(configured_attribute_outlasts_the_eviction_of_its_kernel_and_program)
{
    for (int round = 0; round < 2; round++) {
        kiln_kernel *kernels[] = {tagged(100, "put"), linked_kernel()};
        for (size_t i = 0; i < 2; i++) {
            if (round == 0)
                assert_ok(kiln_kernel_configure(kernels[i], CARVEOUT, 50));
            assert_int_equal(carveout_of(kernels[i], primary), 50);
            release(kernels[i]);
        }
        assert_ok(kiln_cache_trim(cache));
        assert_int_equal(stats_of(cache).modules, 0);
    }
}

TEST(setting_made_while_another_is_applied_wins)
{
    need_simulator();
    struct launcher first = {
        .kernel = tagged(100, "put"), .current = primary, .config = CONFIG(), .out = cell_in(primary)};
    struct launcher second = first;
    assert_ok(kiln_kernel_configure(first.kernel, CARVEOUT, 50));
    sim->hold("cuFuncSetAttribute");
    launcher_start(&first);
    sim->await_held();
    launcher_start(&second);
    sim->resume();
    assert_ok(kiln_kernel_configure(first.kernel, CARVEOUT, 100));
    assert_ok(launcher_finish(&first));
    assert_ok(launcher_finish(&second));
    assert_int_equal(carveout_of(first.kernel, primary), 100);
}

TEST(bad_setting_is_named_and_can_be_undone)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "put");
    assert_fails(kiln_kernel_configure(kernel, CU_FUNC_ATTRIBUTE_NUM_REGS, 8), KILN_ERROR_INVALID, "can be set");
    assert_fails(kiln_kernel_configure(kernel, CARVEOUT, 101), KILN_ERROR_INVALID, "cannot be 101");
    assert_fails(kiln_kernel_configure(NULL, CARVEOUT, 1), KILN_ERROR_INVALID, "NULL");
    assert_int_equal(stats_of(cache).memory_misses, 0);

    assert_ok(kiln_kernel_configure(kernel, 31, 1));
    for (int i = 0; i < 2; i++)
        assert_fails(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_DRIVER,
                     "put of tagged.cu: cannot set attribute 31 to 1");
    assert_ok(kiln_kernel_configure(kernel, 31, 0));
    assert_runs_in(kernel, 100, primary);
}

/* ---- Occupancy ---- */

static void assert_grid_launches(kiln_kernel *kernel, kiln_launch_config config, kiln_dim3 cluster)
{
    int *out = cell_in(primary);
    assert_ok(kiln_kernel_occupancy(kernel, &config));
    assert_true(config.grid.x > cluster.x && config.grid.x % cluster.x == 0);
    assert_int_equal(config.grid.y, cluster.y);
    assert_int_equal(config.grid.z, cluster.z);
    assert_ok(launch_put(kernel, config, out, 7));
    assert_int_equal(read_cell(primary, out), 107);
}

TEST(occupancy_gives_a_grid_of_whole_clusters)
{
    need_sm(90);
    kiln_kernel *kernel = tagged(100, "put");
    for (uint32_t size = 2; size <= 8; size++)
        assert_grid_launches(kernel, CONFIG(.cluster.x = size), (kiln_dim3){size, 1, 1});
    assert_grid_launches(kernel, CONFIG(.cluster = {2, 2, 2}, .shared_bytes = 60000), (kiln_dim3){2, 2, 2});
    assert_grid_launches(kernel, CONFIG(.cluster.x = 8, .flags = KILN_LAUNCH_COOPERATIVE), (kiln_dim3){8, 1, 1});
    CUlaunchAttribute column = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, .value.clusterDim = {1, 4, 1}};
    assert_grid_launches(kernel, CONFIG(ATTRIBUTES(column)), (kiln_dim3){1, 4, 1});
    assert_fails(kiln_kernel_occupancy(kernel, &CONFIG(.cluster.y = 2)), KILN_ERROR_INVALID, "cluster.x is 0");
}

TEST(occupancy_honours_the_cluster_that_the_kernel_requires)
{
    need_sm(90);
    kiln_kernel *kernel = tagged(100, "put");
    assert_ok(kiln_kernel_configure(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, 2));
    assert_ok(kiln_kernel_configure(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, 2));
    assert_ok(kiln_kernel_configure(kernel, CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, 1));
    assert_grid_launches(kernel, CONFIG(), (kiln_dim3){2, 2, 1});
}

TEST(large_cluster_needs_the_kernels_consent)
{
    need_no_compute_sanitizer();
    need_sm(90);
    kiln_kernel *kernel = tagged(100, "put");
    assert_int_not_equal(kiln_kernel_occupancy(kernel, &CONFIG(.cluster.x = 16)), KILN_OK);
    assert_ok(kiln_kernel_configure(kernel, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1));
    assert_grid_launches(kernel, CONFIG(.cluster.x = 16), (kiln_dim3){16, 1, 1});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(attributes_reach_the_driver_on_a_miss_and_on_a_hit),
        RIG_TEST(launch_with_attributes_is_checked_and_raises_shared_memory),
        RIG_TEST(attribute_may_repeat_the_config_but_not_contradict_it),
        RIG_TEST(drivers_answer_in_an_attribute_reaches_the_caller),
        RIG_TEST(config_of_the_first_release_has_no_attributes),
        RIG_TEST(configured_attribute_holds_in_old_and_new_contexts_and_for_each_spelling),
        RIG_TEST(configured_attribute_outlasts_the_eviction_of_its_kernel_and_program),
        RIG_TEST(setting_made_while_another_is_applied_wins),
        RIG_TEST(bad_setting_is_named_and_can_be_undone),
        RIG_TEST(occupancy_gives_a_grid_of_whole_clusters),
        RIG_TEST(occupancy_honours_the_cluster_that_the_kernel_requires),
        RIG_TEST(large_cluster_needs_the_kernels_consent),
    };
    return RIG_RUN(tests);
}
