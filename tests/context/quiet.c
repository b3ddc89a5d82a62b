/* compute-sanitizer reports each driver call that fails, so a correct program must cause none. */
#include "cache/objects.h"
#include "image/resources.h"

/* No function has more parameters than this, and each of them fits a word. */
#define WORDS                                                                                                          \
    uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e, uintptr_t f, uintptr_t g, uintptr_t h,            \
        uintptr_t i, uintptr_t j, uintptr_t k
#define ALL_FUNCTIONS(X) DRIVER_FUNCTIONS(X) X(cuStreamGetId, , ) X(cuFuncGetParamInfo, , ) X(cuStreamGetCtx_v2, , )

static struct driver real;
static const char *failed;

#define SPY(name, suffix, parameters)                                                                                  \
    static int spy_##name(WORDS)                                                                                       \
    {                                                                                                                  \
        int result = ((int (*)(WORDS))(void *)real.name)(a, b, c, d, e, f, g, h, i, j, k);                             \
        failed = result ? #name : failed;                                                                              \
        return result;                                                                                                 \
    }
ALL_FUNCTIONS(SPY)

static void install_spies(struct driver *driver)
{
    real = *driver;
    failed = "none";
#define INSTALL(name, suffix, parameters) driver->name = real.name ? (void *)spy_##name : NULL;
    ALL_FUNCTIONS(INSTALL)
}

/* Only now, since cuda.h makes macros of those names. */
#include "rigs/driver/rig.h"

static int setup(void **state)
{
    rig_setup(state);
    assert_ok(devices_start(&cache->devices));
    install_spies(&cache->devices.driver);
    return 0;
}

TEST(launches_from_a_thread_with_no_context_make_no_failing_call)
{
    const kiln_launch_config configs[] = {CONFIG(), CONFIG(.target.stream = CU_STREAM_PER_THREAD),
                                          CONFIG(.target.device = KILN_DEVICE(0)), CONFIG(.target.context = primary),
                                          CONFIG(.target.stream = stream_in(primary))};
    for (size_t i = 0; i < 2 * COUNT_OF(configs); i++) {
        struct launcher launcher = {.kernel = tagged(100, "put"), .config = configs[i / 2], .out = cell_in(primary)};
        launcher_start(&launcher);
        assert_ok(launcher_finish(&launcher));
    }
    assert_string_equal(failed, "none");
}

TEST(launches_in_green_and_created_contexts_make_no_failing_call)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext created = new_context(0);
    struct green green = new_green();
    for (int i = 0; i < 2; i++) {
        assert_runs_in(kernel, 100, created, .target.context = created);
        assert_runs_in(kernel, 100, green.context, .target.context = green.context);
    }
    assert_int_equal(stats_of(cache).module_loads, 2);
    assert_ok(kiln_cache_forget_context(cache, created));
    destroy_green(green);
    assert_string_equal(failed, "none");
}

TEST(parameters_are_counted_in_cubins_and_in_ptx)
{
    const char *source = "struct big { char bytes[4000]; };\n"
                         "extern \"C\" __global__ void k() {}\n"
                         "extern \"C\" __global__ void k1(big) {}\n"
                         "extern \"C\" __global__ void k12(char, double *p, short) { *p = 1; }\n";
    const char *const names[] = {"k", "k1", "k12"}, *const archs[] = {"sm_75", "sm_90", "sm_120", "compute_80"};
    const size_t counts[] = {0, 1, 3};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        kiln_kernel *kernel = kernel_of(KILN_PROGRAM_DESC(.source = source), names[i]);
        for (size_t j = 0; j < COUNT_OF(archs); j++) {
            kiln_code code = {.struct_size = sizeof code};
            struct buffer list = {0};
            assert_ok(kiln_kernel_code(kernel, archs[j], &code));
            struct image *image;
            assert_ok(
                image_create(&(struct image){.kind = code.kind, .code = code.data, .code_size = code.size}, &image));
            assert_true(resources_list_parameters(image, code.symbol, &list));
            image_release(image);
            assert_int_equal(list.size / sizeof(kiln_parameter), counts[i]);
            buffer_free(&list);
        }
        assert_ok(kiln_preload(&kernel, 1, NULL));
    }
    assert_string_equal(failed, "none");
}

#define QUIET_TEST(name) cmocka_unit_test_setup_teardown(name, setup, rig_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        QUIET_TEST(launches_from_a_thread_with_no_context_make_no_failing_call),
        QUIET_TEST(launches_in_green_and_created_contexts_make_no_failing_call),
        QUIET_TEST(parameters_are_counted_in_cubins_and_in_ptx),
    };
    return RIG_RUN(tests);
}
