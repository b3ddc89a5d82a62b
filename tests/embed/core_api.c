/* A program written when kiln.h had only its core, which must compile and run unchanged against every later release.
 * It uses each name of that core, and structs of that time's sizes. Do not update it to newer calls. */
#include "device.h"

#include "sim/sim.h"
#include "support/check.h"

#include <string.h>

_Static_assert(KILN_OK == 0 && KILN_PENDING == 1 && KILN_ERROR_INVALID == 2 && KILN_ERROR_NO_MEMORY == 3 &&
                   KILN_ERROR_UNAVAILABLE == 4 && KILN_ERROR_COMPILE == 5 && KILN_ERROR_NOT_FOUND == 6 &&
                   KILN_ERROR_CONTEXT == 7 && KILN_ERROR_DRIVER == 8 && KILN_ERROR_CANCELLED == 9 &&
                   KILN_ERROR_LIMIT == 10 && KILN_STATUS_MAX_ == 0x7fffffff && KILN_ARG_DEVICE_POINTER == 1,
               "the numbers never change");

static const char source[] =
    "#include \"twice.h\"\n"
    "template <typename T> __global__ void put(T *out, T value) { *out = twice(value) + BIAS; }";
static const kiln_header header = {.name = "twice.h", .text = "#define twice(x) (2 * (x))", .text_size = 0};
static const char *const options[] = {"-DBIAS=1"};

static bool put_model(const struct sim_run *run)
{
    **(int **)run->args[0] = 2 * *(int *)run->args[1] + 1;
    return true;
}

static int *start_with_an_int(void)
{
    device_start();
    const struct sim *sim = sim_find();
    if (sim)
        sim->model("put", put_model);
    return device_allocate(sizeof(int));
}

static void assert_holds(const int *address, int expected)
{
    int value;
    device_read(&value, address, sizeof value);
    assert_int_equal(value, expected);
}

static kiln_program_desc *describe(kiln_program_desc *desc)
{
    desc->source = source;
    desc->source_size = strlen(source);
    desc->options = options;
    desc->option_count = 1;
    desc->headers = &header;
    desc->header_count = 1;
    return desc;
}

static kiln_kernel *get_put(kiln_cache *cache, const kiln_program_desc *desc)
{
    kiln_program *program;
    kiln_kernel *kernel;
    assert_ok(kiln_program_create(cache, desc, &program));
    assert_ok(kiln_kernel_get(program, "put<int>", &kernel));
    kiln_program_release(program);
    return kernel;
}

TEST(source_written_for_the_core_still_runs)
{
    int *out = start_with_an_int(), value = 20;
    kiln_cache *cache;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = ""), &cache));
    kiln_kernel *kernel = get_put(cache, describe(KILN_PROGRAM_DESC(.name = "put.cu")));
    assert_ok(kiln_kernel_compile_async(kernel, NULL));
    assert_ok(kiln_kernel_compile(kernel, NULL));

    kiln_target target = {.context = NULL, .stream = NULL, .device = KILN_DEVICE(0), .reserved = {0}};
    struct CUfunc_st *function = NULL;
    assert_ok(kiln_kernel_function(kernel, &target, &function));
    assert_non_null(function);

    kiln_dim3 one = {.x = 1, .y = 1, .z = 1};
    kiln_arg args[] = {KILN_PTR(out), KILN_ARG(value)};
    assert_ok(kiln_launch(kernel,
                          KILN_LAUNCH_CONFIG(.target = target, .grid = one, .block = one, .shared_bytes = 0,
                                             .flags = KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_ALLOW_EMPTY),
                          args, 2));
    assert_holds(out, 41);

    args[1] = (kiln_arg){.value = &value, .size = sizeof value, .flags = 0};
    assert_status(kiln_launch(kernel, KILN_LAUNCH_CONFIG(.grid = one, .block = one), args, 1), KILN_ERROR_INVALID);
    assert_string_not_equal(kiln_error_message(), "");
    kiln_kernel_release(kernel);
    kiln_cache_destroy(cache);
}

/* What lies past an old binary's struct is not kiln's to read or write. */
#define AS_BUILT_THEN(value, size)                                                                                     \
    (memset((char *)&(value) + (size), 0xAB, sizeof(value) - (size)), (value).struct_size = (size))

TEST(binary_built_for_the_core_still_runs)
{
    int *out = start_with_an_int(), value = 3;
    kiln_cache_options cache_options = {.directory = ""};
    kiln_program_desc desc = {.name = "put.cu"};
    kiln_launch_config config = {.grid.x = 1, .block.x = 1};
    kiln_stats stats;
    AS_BUILT_THEN(cache_options, 16);
    AS_BUILT_THEN(desc, 64);
    AS_BUILT_THEN(config, 72);
    AS_BUILT_THEN(stats, 32);

    kiln_cache *cache;
    assert_ok(kiln_cache_create(&cache_options, &cache));
    kiln_kernel *kernel = get_put(cache, describe(&desc));
    assert_ok(kiln_launch(kernel, &config, (kiln_arg[]){KILN_PTR(out), KILN_ARG(value)}, 2));
    assert_holds(out, 7);

    assert_ok(kiln_cache_stats(cache, &stats));
    assert_int_equal(stats.compiles, 1);
    assert_int_equal(stats.disk_hits, 0);
    assert_int_equal(stats.module_loads, 1);
    for (size_t i = 32; i < sizeof stats; i++)
        assert_int_equal(((unsigned char *)&stats)[i], 0xAB);
    kiln_kernel_release(kernel);
    kiln_cache_destroy(cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(source_written_for_the_core_still_runs),
        cmocka_unit_test(binary_built_for_the_core_still_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
