/* Arguments, launch shapes, shared memory, names, globals and attributes. */
#include "rigs/driver/rig.h"

#include <string.h>

enum { STATIC_SHARED = 4096 };

static const char *const features =
    "namespace ns { __device__ long long totals[3] = {1, 2, 3}; __constant__ int factor = 2;\n"
    "__global__ void scale(int *out, int value) { *out = value * factor + totals[0]; } }\n"
    "struct triple { char a, b, c; };\n"
    "extern \"C\" __global__ void mixed(int *out, char c, long long l, triple t, double d)\n"
    "{ *out = c + (l >> 32) + t.c + d; }\n"
    "extern \"C\" __global__ void staged(int *out, int last) {\n"
    "    __shared__ volatile int fixed[1024]; extern __shared__ volatile char rest[];\n"
    "    fixed[last & 1023] = 5; rest[last] = 2; *out = fixed[last & 1023] + rest[last]; }\n"
    "extern \"C\" __global__ void shape(int *out, int) {\n"
    "    unsigned cluster = 1;\n"
    "#if __CUDA_ARCH__ >= 900\n"
    "    asm(\"mov.u32 %0, %%cluster_nctarank;\" : \"=r\"(cluster));\n"
    "#endif\n"
    "    *out = ((((((cluster * 10 + gridDim.x) * 10 + gridDim.y) * 10 + gridDim.z) * 10 + blockDim.x) * 10\n"
    "           + blockDim.y) * 10 + blockDim.z); }\n";

struct triple {
    char a, b, c;
};

static bool model_scale(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = MODEL_ARG(run, 1, int) * *(int *)run->global(run, "_ZN2ns6factorE") +
                                (int)*(long long *)run->global(run, "_ZN2ns6totalsE");
    return true;
}

static bool model_mixed(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = MODEL_ARG(run, 1, char) + (int)(MODEL_ARG(run, 2, long long) >> 32) +
                                MODEL_ARG(run, 3, struct triple).c + (int)MODEL_ARG(run, 4, double);
    return true;
}

static bool model_staged(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = (unsigned)MODEL_ARG(run, 1, int) < run->launch->shared_bytes ? 7 : -1;
    return true;
}

static bool model_shape(const struct sim_run *run)
{
    const struct sim_launch *launch = run->launch;
    unsigned digits = launch->cluster[0] ? launch->cluster[0] * launch->cluster[1] * launch->cluster[2] : 1;
    for (int i = 0; i < 3; i++)
        digits = digits * 10 + launch->grid[i];
    for (int i = 0; i < 3; i++)
        digits = digits * 10 + launch->block[i];
    *MODEL_ARG(run, 0, int *) = (int)digits;
    return true;
}

static int start(void **state)
{
    int result = rig_start(state);
    if (sim) {
        sim->model("scale", model_scale);
        sim->model("mixed", model_mixed);
        sim->model("staged", model_staged);
        sim->model("shape", model_shape);
    }
    return result;
}

static kiln_kernel *feature(const char *name)
{
    return kernel_of(KILN_PROGRAM_DESC(.name = "features.cu", .source = features), name);
}

static int result_with(kiln_kernel *kernel, kiln_launch_config config, int value)
{
    int *cell = cell_in(primary);
    assert_ok(launch_put(kernel, config, cell, value));
    return read_cell(primary, cell);
}

static int attribute_of(kiln_kernel *kernel, CUcontext context, CUfunction_attribute attribute)
{
    int value;
    assert_ok(kiln_kernel_attribute(kernel, &(kiln_target){.context = context}, (int)attribute, &value));
    return value;
}

static unsigned device_attribute(CUdevice_attribute attribute)
{
    int value = 0;
    CU(cuDeviceGetAttribute(&value, attribute, 0));
    return (unsigned)value;
}

TEST(arguments_of_every_size_arrive)
{
    int *out = cell_in(primary), *raw_out = cell_in(primary);
    char c = 1;
    long long l = 20LL << 32;
    struct triple t = {.c = 100};
    double d = 3000;
    const kiln_launch_config *config = KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1);
    kiln_arg args[] = {KILN_PTR(out), KILN_ARG(c), KILN_ARG(l), KILN_ARG(t), KILN_ARG(d)};
    assert_ok(kiln_launch(feature("mixed"), config, args, 5));
    assert_ok(kiln_launch_raw(feature("mixed"), config, (void *[]){&raw_out, &c, &l, &t, &d}));
    assert_int_equal(read_cell(primary, out), 3121);
    assert_int_equal(read_cell(primary, raw_out), 3121);
}

TEST(wrong_argument_count_or_size_is_refused_before_the_launch)
{
    kiln_kernel *kernel = tagged(100, "put");
    const kiln_launch_config *config = KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1);
    int *out = cell_in(primary), value = 1;
    long wide = 1;
    kiln_arg args[] = {KILN_ARG(out), KILN_ARG(value), KILN_ARG(value)};
    assert_fails(kiln_launch(kernel, config, args, 1), KILN_ERROR_INVALID, "2 argument");
    assert_fails(kiln_launch(kernel, config, args, 3), KILN_ERROR_INVALID, "2 argument");
    assert_fails(kiln_launch(kernel, config, args + 1, 2), KILN_ERROR_INVALID, "argument 0");
    assert_fails(kiln_launch(kernel, config, (kiln_arg[]){KILN_ARG(out), KILN_ARG(wide)}, 2), KILN_ERROR_INVALID,
                 "argument 1");
    assert_int_equal(read_cell(primary, out), 0);
}

static void check_malformed_launches(kiln_kernel *kernel)
{
    const kiln_launch_config *config = KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1);
    int *out = cell_in(primary), value = 1;
    kiln_arg bad[] = {{NULL, 4, 0}, {&value, 4, 1u << 20}, KILN_PTR(value), {NULL, 8, KILN_ARG_DEVICE_POINTER}};
    for (size_t i = 0; i < 4; i++)
        assert_status(kiln_launch(kernel, config, (kiln_arg[]){KILN_ARG(out), bad[i]}, 2), KILN_ERROR_INVALID);
    assert_status(kiln_launch(kernel, config, NULL, 2), KILN_ERROR_INVALID);
    assert_status(kiln_launch(kernel, NULL, NULL, 0), KILN_ERROR_INVALID);
    assert_status(launch_put(NULL, CONFIG(), out, 1), KILN_ERROR_INVALID);
    assert_status(launch_put(kernel, (kiln_launch_config){0}, out, 1), KILN_ERROR_INVALID);
    assert_status(launch_put(kernel, CONFIG(.flags = 1u << 30), out, 1), KILN_ERROR_INVALID);
    assert_status(launch_put(kernel, CONFIG(.reserved = 1), out, 1), KILN_ERROR_INVALID);
    assert_int_not_equal(kiln_launch_raw(kernel, config, NULL), KILN_OK);
    assert_int_equal(read_cell(primary, out), 0);
}

TEST(malformed_launch_is_refused_on_a_miss_and_on_a_hit)
{
    kiln_kernel *kernel = tagged(100, "put");
    check_malformed_launches(kernel);
    assert_runs_in(kernel, 100, primary);
    check_malformed_launches(kernel);
}

TEST(launch_takes_as_many_arguments_as_the_kernel_has)
{
    enum { COUNT = 100 };
    char source[2048] = "extern \"C\" __global__ void many(int *out";
    int *out = cell_in(primary), values[COUNT];
    kiln_arg args[COUNT] = {KILN_PTR(out)};
    char *end = strchr(source, '\0');
    for (int i = 1; i < COUNT; i++) {
        end = stpcpy(end, i < COUNT - 1 ? ", int" : ", int last) { *out = last; }");
        values[i] = i;
        args[i] = (kiln_arg)KILN_ARG(values[i]);
    }
    kiln_kernel *kernel = kernel_of(KILN_PROGRAM_DESC(.source = source), "many");
    assert_ok(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), args, COUNT));
    if (sim)
        assert_memory_equal(sim->last_launch().params + sizeof out, values + 1, 60 * sizeof(int));
    else
        assert_int_equal(read_cell(primary, out), COUNT - 1);
}

TEST(zero_in_y_or_z_means_one)
{
    assert_int_equal(result_with(feature("shape"), CONFIG(.grid.x = 2, .block.x = 3), 0), 1211311);
    assert_int_equal(result_with(feature("shape"), CONFIG(.grid = {2, 3, 4}, .block = {5, 6, 7}), 0), 1234567);
}

TEST(empty_grid_is_refused_unless_allowed)
{
    kiln_kernel *kernel = tagged(100, "touch");
    assert_fails(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.block.x = 1), NULL, 0), KILN_ERROR_INVALID,
                 "KILN_LAUNCH_ALLOW_EMPTY");
    assert_ok(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.block.x = 1, .flags = KILN_LAUNCH_ALLOW_EMPTY), NULL, 0));
    assert_int_equal(runs_in(kernel, primary), 0);
}

static void assert_shared_fits(unsigned bytes)
{
    assert_int_equal(result_with(feature("staged"), CONFIG(.shared_bytes = bytes), (int)bytes - 1), 7);
}

TEST(shared_memory_limit_is_raised_counting_static_use)
{
    unsigned most = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - STATIC_SHARED;
    assert_shared_fits(48 * 1024 - STATIC_SHARED);
    assert_shared_fits(48 * 1024 - STATIC_SHARED + 1);
    assert_shared_fits(most);
    assert_fails(launch_put(feature("staged"), CONFIG(.shared_bytes = most + 1), NULL, 0), KILN_ERROR_INVALID,
                 "shared memory");
    assert_status(launch_put(feature("staged"), CONFIG(.shared_bytes = UINT32_MAX), NULL, 0), KILN_ERROR_INVALID);
}

TEST(shared_memory_limit_is_never_lowered)
{
    CUfunction_attribute limit = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    assert_shared_fits(60000);
    assert_shared_fits(50000);
    assert_ok(kiln_kernel_set_attribute(feature("staged"), NULL, (int)limit, 100));
    assert_true(attribute_of(feature("staged"), primary, limit) >= 60000);
    assert_shared_fits(60000);
}

TEST(thread_that_needs_less_shared_memory_cannot_undo_another)
{
    need_simulator();
    struct launcher modest = {
        .kernel = feature("staged"), .current = primary, .config.shared_bytes = 50000, .out = cell_in(primary)};
    struct launcher greedy = modest;
    greedy.config.shared_bytes = 60000;
    sim->hold("cuFuncSetAttribute");
    launcher_start(&modest);
    sim->await_held();
    launcher_start(&greedy);
    assert_ok(launcher_finish(&greedy));
    sim->resume();
    assert_ok(launcher_finish(&modest));
    assert_shared_fits(60000);
}

TEST(cluster_launch_forms_clusters)
{
    need_no_compute_sanitizer();
    need_sm(90);
    assert_int_equal(result_with(feature("shape"), CONFIG(.grid = {4, 2, 1}, .cluster = {2, 2, 0}), 0), 4421111);
    assert_fails(launch_put(feature("shape"), CONFIG(.grid.x = 3, .cluster.x = 2), NULL, 0), KILN_ERROR_DRIVER,
                 "CUDA_ERROR_INVALID_CLUSTER_SIZE");
}

TEST(cooperative_launch_fits_the_occupancy_grid_and_no_more)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "put");
    kiln_launch_config config = CONFIG(.flags = KILN_LAUNCH_COOPERATIVE);
    assert_ok(kiln_kernel_occupancy(kernel, &config));
    assert_int_equal(result_with(kernel, config, 7), 107);
    config.grid.x++;
    assert_fails(launch_put(kernel, config, NULL, 0), KILN_ERROR_DRIVER, "COOPERATIVE_LAUNCH_TOO_LARGE");
}

TEST(programmatic_launch_runs)
{
    need_sm(90);
    assert_runs_in(tagged(100, "put"), 100, primary, .target.stream = stream_in(primary),
                   .flags = KILN_LAUNCH_PROGRAMMATIC);
    if (sim)
        assert_true(sim->last_launch().programmatic && !sim->last_launch().cooperative);
}

TEST(occupancy_honours_the_block_limit_and_shared_memory)
{
    unsigned processors = device_attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    kiln_launch_config config = CONFIG(.block.x = 128);
    assert_ok(kiln_kernel_occupancy(feature("staged"), &config));
    assert_in_range(config.block.x, 32, 128);
    assert_true(config.grid.x > processors);

    config =
        CONFIG(.shared_bytes = device_attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - STATIC_SHARED);
    assert_ok(kiln_kernel_occupancy(feature("staged"), &config));
    assert_int_equal(config.grid.x, processors);
    assert_int_equal(result_with(feature("staged"), config, 0), 7);
}

TEST(kernels_run_by_plain_namespaced_and_template_name)
{
    assert_runs_in(tagged(100, "put"), 100, primary);
    assert_runs_in(tagged(100, "add<2 + 3>"), 105, primary);
    assert_int_equal(result_with(feature("ns::scale"), CONFIG(), 10), 21);
    assert_fails(launch_put(feature("scales"), CONFIG(), NULL, 0), KILN_ERROR_NOT_FOUND, "ns::scale");
    assert_contains(kiln_error_message(), "staged");
}

TEST(function_can_be_launched_by_the_caller)
{
    CUfunction function, again;
    kiln_kernel *kernel = tagged(100, "put");
    int *out = cell_in(primary), value = 7;
    assert_ok(kiln_kernel_function(kernel, NULL, &function));
    assert_ok(kiln_kernel_function(kernel, &(kiln_target){.context = primary}, &again));
    assert_ptr_equal(function, again);
    CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out, &value}, NULL));
    assert_int_equal(read_cell(primary, out), 107);
    assert_status(kiln_kernel_function(tagged(100, "absent"), NULL, &function), KILN_ERROR_NOT_FOUND);
    assert_null(function);
}

TEST(globals_are_found_by_name_and_belong_to_one_context)
{
    kiln_kernel *kernel = feature("ns::scale");
    kiln_target other = {.context = new_context(0)};
    void *address;
    size_t size;
    assert_ok(kiln_kernel_global(kernel, NULL, "ns::totals", NULL, &size));
    assert_int_equal(size, 3 * sizeof(long long));
    assert_ok(kiln_kernel_global(kernel, NULL, "ns::factor", &address, &size));
    assert_int_equal(size, sizeof(int));
    CU(cuMemcpyHtoD((CUdeviceptr)address, &(int){5}, size));
    assert_int_equal(result_with(kernel, CONFIG(), 10), 51);
    assert_ok(kiln_kernel_global(kernel, &other, "ns::factor", &address, NULL));
    assert_int_equal(read_cell(other.context, address), 2);
    assert_fails(kiln_kernel_global(kernel, NULL, "ns::absent", &address, NULL), KILN_ERROR_NOT_FOUND, "ns::absent");
}

TEST(plain_and_listed_kernels_share_their_globals)
{
    const kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.source = tagged_source, .options = (const char *[]){"-DTAG=100"}, .option_count = 1,
                          .kernels = (const char *[]){"add<1>", "add<2>"}, .kernel_count = 2);
    assert_runs_in(kernel_of(desc, "add<1>"), 101, primary);
    assert_runs_in(kernel_of(desc, "add<2>"), 102, primary);
    assert_ok(kiln_launch(kernel_of(desc, "touch"), KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1), NULL, 0));
    assert_int_equal(runs_in(kernel_of(desc, "put"), primary), 3);
    assert_int_equal(stats_of(cache).module_loads, 1);
}

TEST(instantiations_from_one_batch_share_them_too)
{
    USE_COLD_CACHE(.max_compiles = 1);
    kiln_kernel *kernels[] = {tagged(100, "put"), tagged(100, "add<1>"), tagged(100, "add<2>")};
    assert_ok(kiln_preload(kernels, 3, NULL));
    assert_true(stats_of(cache).compiles < 3);
    assert_runs_in(kernels[1], 101, primary);
    assert_runs_in(kernels[2], 102, primary);
    assert_runs_in(kernels[2], 102, primary);
    for (int i = 0; i < 3; i++)
        assert_int_equal(runs_in(kernels[i], primary), 3);
}

TEST(listed_variable_template_is_found)
{
    const char *source = "template <class T> __device__ T table[5];\n"
                         "extern \"C\" __global__ void fill(int i) { table<short>[i] = 1; }\n";
    const char *listed[] = {"&table<short>"};
    size_t size;
    kiln_kernel *kernel = kernel_of(KILN_PROGRAM_DESC(.source = source, .kernels = listed, .kernel_count = 1), "fill");
    assert_ok(kiln_kernel_global(kernel, NULL, "table<short>", NULL, &size));
    assert_int_equal(size, 5 * sizeof(short));
}

TEST(attribute_is_set_in_one_context_only)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = feature("staged");
    CUfunction_attribute carveout = CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT;
    assert_int_equal(attribute_of(kernel, primary, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES), STATIC_SHARED);
    assert_ok(kiln_kernel_set_attribute(kernel, NULL, (int)carveout, 50));
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(attribute_of(kernel, primary, carveout), 50);
    assert_int_equal(attribute_of(kernel, new_context(0), carveout), -1);
    assert_int_not_equal(kiln_kernel_attribute(kernel, NULL, 9999, &(int){0}), KILN_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(arguments_of_every_size_arrive),
        RIG_TEST(wrong_argument_count_or_size_is_refused_before_the_launch),
        RIG_TEST(malformed_launch_is_refused_on_a_miss_and_on_a_hit),
        RIG_TEST(launch_takes_as_many_arguments_as_the_kernel_has),
        RIG_TEST(zero_in_y_or_z_means_one),
        RIG_TEST(empty_grid_is_refused_unless_allowed),
        RIG_TEST(shared_memory_limit_is_raised_counting_static_use),
        RIG_TEST(shared_memory_limit_is_never_lowered),
        RIG_TEST(thread_that_needs_less_shared_memory_cannot_undo_another),
        RIG_TEST(cluster_launch_forms_clusters),
        RIG_TEST(cooperative_launch_fits_the_occupancy_grid_and_no_more),
        RIG_TEST(programmatic_launch_runs),
        RIG_TEST(occupancy_honours_the_block_limit_and_shared_memory),
        RIG_TEST(kernels_run_by_plain_namespaced_and_template_name),
        RIG_TEST(function_can_be_launched_by_the_caller),
        RIG_TEST(globals_are_found_by_name_and_belong_to_one_context),
        RIG_TEST(plain_and_listed_kernels_share_their_globals),
        RIG_TEST(instantiations_from_one_batch_share_them_too),
        RIG_TEST(listed_variable_template_is_found),
        RIG_TEST(attribute_is_set_in_one_context_only),
    };
    return cmocka_run_group_tests(tests, start, rig_stop);
}
