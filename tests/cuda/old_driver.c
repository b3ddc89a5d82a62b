/* A CUDA 12.0 driver, which cannot describe parameters, knows no green contexts and rejects newer PTX. */
#include "rigs/driver/rig.h"

#include <stdlib.h>

TEST(old_driver_runs_a_newer_toolkits_kernels)
{
    int version = 0;
    CU(cuDriverGetVersion(&version));
    assert_int_equal(version, 12000);
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(1);
    assert_runs_in(kernel, 100, primary);
    assert_runs_in(kernel, 100, other, .target.stream = stream_in(other));
    assert_false(sim->last_launch().ptx);
    assert_ok(kiln_cache_forget_context(cache, other));
}

TEST(old_driver_still_has_its_targets_checked)
{
    kiln_launch_config config = CONFIG(.target = {.context = primary, .stream = stream_in(new_context(0))});
    assert_status(launch_put(tagged(100, "put"), config, NULL, 0), KILN_ERROR_CONTEXT);
}

TEST(old_driver_still_has_its_arguments_types_checked)
{
    int *out = NULL;
    float value = 1;
    kiln_arg args[] = {KILN_TYPED(out), KILN_TYPED(value)};
    assert_fails(kiln_launch(tagged(100, "put"), &CONFIG(.grid.x = 1, .block.x = 1), args, 2), KILN_ERROR_INVALID,
                 "argument 1 has the type float");
}

TEST(ptx_too_new_for_the_driver_says_so_with_the_drivers_log)
{
    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(cache, &info));
    skip_unless(info.nvrtc_version > 12000);
    assert_fails(launch_put(tagged(100, "put"), CONFIG(.target.device = KILN_DEVICE(3)), NULL, 0), KILN_ERROR_DRIVER,
                 "too new for this driver, of CUDA 12.0; upgrade the driver, or build with NVRTC 12.0");
    assert_contains(kiln_error_message(), "ptxas fatal: unsupported .version");
}

TEST(cubin_too_new_for_the_driver_says_so)
{
    kiln_compiler_info info = {.struct_size = sizeof info};
    assert_ok(kiln_cache_compiler(cache, &info));
    skip_unless(info.nvrtc_version >= 13000);
    sim->fail_calls("cuModuleLoadData", 0, 1, CUDA_ERROR_INVALID_IMAGE);
    assert_fails(launch_put(tagged(100, "put"), CONFIG(), NULL, 0), KILN_ERROR_DRIVER, "too new for this driver");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(old_driver_runs_a_newer_toolkits_kernels),
        RIG_TEST(old_driver_still_has_its_targets_checked),
        RIG_TEST(old_driver_still_has_its_arguments_types_checked),
        RIG_TEST(ptx_too_new_for_the_driver_says_so_with_the_drivers_log),
        RIG_TEST(cubin_too_new_for_the_driver_says_so),
    };
    setenv("KILN_SIM_DEVICES", "90,80,90,200", 1);
    return RIG_RUN(tests);
}
