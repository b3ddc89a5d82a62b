/* A CUDA 12.0 driver, which cannot describe parameters, knows no green contexts and rejects newer PTX. */
#include "rig.h"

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

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(old_driver_runs_a_newer_toolkits_kernels),
        RIG_TEST(old_driver_still_has_its_targets_checked),
    };
    return RIG_RUN(tests);
}
