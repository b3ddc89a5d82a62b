/* Each device gets code that it can run. The simulator's devices here are sm_90, sm_80, sm_86 and one from the future.
 */
#include "rigs/driver/rig.h"

#include <stdlib.h>

enum { FUTURE = 3 };

static kiln_kernel *described(kiln_program_desc desc)
{
    const char *source = "#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(__CUDA_ARCH_SPECIFIC__)\n"
                         "#define SPECIFIC 1\n#else\n#define SPECIFIC 0\n#endif\n"
                         "#ifndef EXTRA\n#define EXTRA 0\n#endif\n"
                         "__device__ int tag = __CUDA_ARCH__ + SPECIFIC + EXTRA;\n"
                         "extern \"C\" __global__ void put(int *out, int value) { *out = value + tag; }\n";
    desc.struct_size = sizeof desc;
    desc.source = source;
    return kernel_of(&desc, "put");
}

static kiln_kernel *with_option(const char *option)
{
    return described((kiln_program_desc){.options = &option, .option_count = 1});
}

static void assert_runs_on(kiln_kernel *kernel, unsigned tag, CUdevice device)
{
    assert_runs_in(kernel, (int)tag, primary_of(device), .target.device = KILN_DEVICE(device));
}

TEST(device_gets_a_cubin_of_its_own_architecture)
{
    kiln_kernel *kernel = described((kiln_program_desc){0});
    kiln_code code = {.struct_size = sizeof code};
    assert_runs_on(kernel, 10 * sm_of(0), 0);
    assert_ok(kiln_kernel_code(kernel, NULL, &code));
    assert_int_equal(code.kind, KILN_CODE_CUBIN);
    if (sim)
        assert_false(sim->last_launch().ptx);
}

TEST(first_devices_architecture_is_not_assumed_for_the_rest)
{
    kiln_kernel *kernel = described((kiln_program_desc){0});
    for (CUdevice device = 0; device < (sim ? FUTURE : 2); device++) {
        need_devices(device + 1);
        assert_runs_on(kernel, 10 * sm_of(device), device);
    }
}

TEST(device_newer_than_nvrtc_gets_ptx)
{
    need_simulator();
    assert_runs_on(tagged(100, "put"), 100, FUTURE);
    assert_true(sim->last_launch().ptx);
}

TEST(device_newer_than_nvrtc_gets_no_suffix)
{
    need_simulator();
    kiln_kernel *kernel = described((kiln_program_desc){.flags = KILN_PROGRAM_ARCH_SPECIFIC});
    assert_ok(launch_put(kernel, CONFIG(.target.device = KILN_DEVICE(FUTURE)), cell_in(primary_of(FUTURE)), 0));
    assert_true(sim->last_launch().ptx && !sim->last_launch().specific);
}

TEST(suffix_is_used_only_where_the_device_has_one)
{
    need_sm(90);
    kiln_kernel *kernel = described((kiln_program_desc){.flags = KILN_PROGRAM_ARCH_SPECIFIC});
    assert_runs_on(kernel, 10 * sm_of(0) + 1, 0);
    if (sim) {
        assert_true(sim->last_launch().specific);
        assert_runs_on(kernel, 800, 1);
    }
}

TEST(requested_suffix_is_never_sent_to_a_device_that_cannot_run_it)
{
    need_simulator();
    kiln_kernel *kernel = with_option("-arch=sm_90a");
    assert_runs_on(kernel, 901, 0);
    for (CUdevice device = 1; device <= FUTURE; device++) {
        unsigned long loads = sim->calls("cuModuleLoadData");
        kiln_status status =
            launch_put(kernel, CONFIG(.target.device = KILN_DEVICE(device)), cell_in(primary_of(device)), 0);
        if (status == KILN_OK)
            assert_false(sim->last_launch().specific);
        else
            assert_int_equal(sim->calls("cuModuleLoadData"), loads);
    }
}

TEST(code_built_for_a_named_suffix_is_not_used_for_a_launch_elsewhere)
{
    need_simulator();
    kiln_kernel *kernel = described((kiln_program_desc){0});
    assert_ok(kiln_kernel_compile(kernel, "sm_90a"));
    assert_runs_on(kernel, 800, 1);
    assert_runs_on(kernel, 900, 0);
}

TEST(option_applies_only_from_its_architecture_up)
{
    kiln_arch_option options[] = {{"sm_86", "-DEXTRA=5"}};
    kiln_kernel *kernel = described((kiln_program_desc){.arch_options = options, .arch_option_count = 1});
    for (CUdevice device = 0; device < (sim ? FUTURE : 1); device++)
        assert_runs_on(kernel, 10 * sm_of(device) + (sm_of(device) >= 86 ? 5 : 0), device);
}

TEST(compile_with_no_architecture_covers_every_device_and_starts_no_context)
{
    need_simulator();
    USE_COLD_CACHE();
    kiln_kernel *kernel = tagged(100, "put");
    assert_ok(kiln_kernel_compile(kernel, NULL));
    assert_int_equal(stats_of(cache).compiles, FUTURE + 1);
    for (CUdevice device = 1; device <= FUTURE; device++) {
        assert_false(primary_is_active(device));
        assert_runs_on(kernel, 100, device);
    }
    assert_int_equal(stats_of(cache).compiles, FUTURE + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(device_gets_a_cubin_of_its_own_architecture),
        RIG_TEST(first_devices_architecture_is_not_assumed_for_the_rest),
        RIG_TEST(device_newer_than_nvrtc_gets_ptx),
        RIG_TEST(device_newer_than_nvrtc_gets_no_suffix),
        RIG_TEST(suffix_is_used_only_where_the_device_has_one),
        RIG_TEST(requested_suffix_is_never_sent_to_a_device_that_cannot_run_it),
        RIG_TEST(code_built_for_a_named_suffix_is_not_used_for_a_launch_elsewhere),
        RIG_TEST(option_applies_only_from_its_architecture_up),
        RIG_TEST(compile_with_no_architecture_covers_every_device_and_starts_no_context),
    };
    setenv("KILN_SIM_DEVICES", "90,80,86,200", 1);
    return RIG_RUN(tests);
}
