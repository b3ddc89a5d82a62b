/* kiln_program_write, kiln_program_read and kiln_program_variable. */
#include "rigs/driver/rig.h"

#include "rigs/driver/tables.h"

#include <string.h>

enum { ALL = KILN_WRITE_ALL_CONTEXTS };

static kiln_program *tables(void)
{
    return program_of(KILN_PROGRAM_DESC(.source = tables_source));
}

static kiln_status set(kiln_program *program, CUcontext context_or_null, enum table which, int value)
{
    return kiln_program_write(program, context_or_null ? &(kiln_target){.context = context_or_null} : NULL,
                              table_names[which], &value, sizeof value, context_or_null ? 0 : ALL);
}

static int get(kiln_program *program, CUcontext context, enum table which)
{
    int value;
    assert_ok(
        kiln_program_read(program, &(kiln_target){.context = context}, table_names[which], &value, sizeof value, 0));
    return value;
}

TEST(write_waits_for_no_compile_and_reaches_a_kernel_and_its_fallback)
{
    USE_COLD_CACHE();
    kiln_program *program = tables();
    kiln_kernel *generic = kernel_in(program, "look<1>"), *special = kernel_in(program, "look<2>");
    int *cell = cell_in(primary);
    kiln_status outcome;
    kiln_launch_config config = CONFIG(.fallback = generic, .outcome = &outcome);

    shut_compile_gate();
    assert_ok(set(program, primary, TABLE_CONSTANT, 1));
    assert_ok(set(program, NULL, TABLE_DEVICE, 2));
    assert_ok(set(program, primary, TABLE_TEMPLATE, 3));
    open_compile_gate();
    assert_int_equal(result_in(primary, generic, TABLE_TEMPLATE), 3);

    shut_compile_gate();
    assert_ok(launch_put(special, config, cell, TABLE_CONSTANT));
    assert_int_equal(outcome, KILN_PENDING);
    assert_int_equal(read_cell(primary, cell), 1);
    await_compile_at_gate();
    assert_ok(set(program, primary, TABLE_CONSTANT, 4));
    open_compile_gate();
    assert_int_equal(result_in(primary, special, TABLE_CONSTANT), 4);
    assert_int_equal(result_in(primary, special, TABLE_DEVICE), 2);
}

TEST(write_reaches_every_kind_of_variable_in_modules_old_and_new)
{
    kiln_program *program = tables();
    kiln_kernel *early[] = {kernel_in(program, "look<1>"), kernel_in(program, "look<2>")};
    assert_ok(kiln_preload(early, 2, NULL));
    for (int which = 0; which < TABLE_COUNT; which++)
        assert_ok(set(program, primary, which, 50 + which));
    for (int which = 0; which < TABLE_COUNT; which++) {
        assert_int_equal(result_in(primary, early[0], which), 50 + which);
        assert_int_equal(result_in(primary, early[1], which), 50 + which);
        assert_int_equal(result_of(program, "look<3>", which), 50 + which);
        assert_int_equal(get(program, primary, which), 50 + which);
    }
}

TEST(write_for_all_reaches_contexts_that_are_current_elsewhere_and_yet_to_come)
{
    kiln_program *program = tables();
    kiln_kernel *look = kernel_in(program, "look<1>");
    CUcontext other = new_context(0);
    result_in(primary, look, 0);
    result_in(other, look, 0);
    struct stack before = context_stack();
    assert_ok(set(program, NULL, TABLE_CONSTANT, 7));
    assert_ok(set(program, NULL, TABLE_DEVICE, 8));
    assert_stack_is(before);
    CUcontext contexts[] = {primary, other, new_context(0)};
    for (int i = 0; i < 3; i++) {
        assert_int_equal(result_in(contexts[i], look, TABLE_CONSTANT), 7);
        assert_int_equal(result_in(contexts[i], look, TABLE_DEVICE), 8);
    }
}

TEST(write_for_all_is_applied_once_and_in_its_order)
{
    kiln_program *program = tables();
    CUcontext second = new_context(0), third = new_context(0);
    assert_ok(set(program, second, TABLE_DEVICE, 1));
    assert_ok(set(program, NULL, TABLE_DEVICE, 2));
    assert_ok(set(program, third, TABLE_DEVICE, 3));
    result_of(program, "raise_all<1>", 40);
    assert_int_equal(result_of(program, "look<1>", TABLE_DEVICE), 42);
    assert_int_equal(get(program, primary, TABLE_DEVICE), 42);
    assert_int_equal(get(program, second, TABLE_DEVICE), 2);
    assert_int_equal(get(program, third, TABLE_DEVICE), 3);
}

TEST(write_for_all_does_not_touch_a_context_that_was_destroyed)
{
    kiln_program *program = tables();
    CUcontext doomed = new_context(0);
    result_in(doomed, kernel_in(program, "look<1>"), 0);
    destroy_context(doomed);
    assert_ok(set(program, NULL, TABLE_DEVICE, 8));
    assert_int_equal(result_in(new_context(0), kernel_in(program, "look<1>"), TABLE_DEVICE), 8);
}

TEST(write_reaches_a_graph_and_a_function_that_kiln_does_not_launch)
{
    kiln_program *program = tables();
    CUstream stream = stream_in(primary);
    int *cell = cell_in(primary), which = TABLE_CONSTANT;
    CUfunction function;
    CUgraphExec graph = graph_of(kernel_in(program, "look<1>"), stream, cell, which);
    assert_ok(kiln_kernel_function(kernel_in(program, "look<2>"), NULL, &function));
    for (int value = 1; value < 3; value++) {
        assert_ok(set(program, value == 1 ? primary : NULL, TABLE_CONSTANT, value));
        CU(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, stream, (void *[]){&cell, &which}, NULL));
        assert_int_equal(read_cell(primary, cell), value);
        CU(cuMemsetD32Async((CUdeviceptr)cell, 0, 1, stream));
        CU(cuGraphLaunch(graph, stream));
        assert_int_equal(read_cell(primary, cell), value);
    }
    CU(cuGraphExecDestroy(graph));
}

TEST(write_for_all_is_refused_if_a_graph_in_a_context_out_of_reach_would_miss_it)
{
    kiln_program *program = tables();
    CUcontext other = new_context(0);
    CUgraphExec graph = graph_of(kernel_in(program, "look<1>"), stream_in(other), cell_in(other), 0);
    assert_fails(set(program, NULL, TABLE_DEVICE, 8), KILN_ERROR_CONTEXT, "write in each context");
    assert_int_equal(get(program, primary, TABLE_DEVICE), table_first_value(TABLE_DEVICE));
    CU(cuCtxPushCurrent(other));
    assert_ok(set(program, NULL, TABLE_DEVICE, 8));
    CU(cuGraphExecDestroy(graph));
}

TEST(first_launch_in_a_capture_gets_the_earlier_writes_and_the_capture_refuses_a_new_one)
{
    kiln_program *program = tables();
    CUstream stream = stream_in(primary);
    int *cell = cell_in(primary);
    CUgraph empty;
    assert_ok(set(program, NULL, TABLE_CONSTANT, 7));
    for (int i = 0; i < 2; i++) {
        CU(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
        assert_fails(kiln_program_write(program, &(kiln_target){.stream = stream}, "scale", &i, sizeof i, 0),
                     KILN_ERROR_INVALID, "cannot be done in a capture");
        CU(cuStreamEndCapture(stream, &empty));
        CU(cuGraphDestroy(empty));

        CUgraphExec graph = graph_of(kernel_in(program, i ? "look<1>" : "look<2>"), stream, cell, TABLE_CONSTANT);
        CU(cuGraphLaunch(graph, stream));
        assert_int_equal(read_cell(primary, cell), 7);
        CU(cuGraphExecDestroy(graph));
    }
}

TEST(write_that_names_a_stream_waits_for_no_other)
{
    kiln_program *program = tables();
    kiln_kernel *kernels[] = {kernel_in(program, "look<1>"), tagged(0, "spin")};
    CUstream busy = stream_in(primary), own = stream_in(primary);
    assert_ok(kiln_preload(kernels, 2, NULL));
    struct spin *spin = start_spinning(kernels[1], busy);
    assert_ok(kiln_program_write(program, &(kiln_target){.stream = own}, "ns::table", &(int){7}, sizeof(int), 0));
    stop_spinning(spin, busy);
    assert_int_equal(result_in(primary, kernels[0], TABLE_DEVICE), 7);
}

TEST(write_and_read_take_device_memory)
{
    kiln_program *program = tables();
    int *cell = cell_in(primary);
    for (int value = 1; value < 5; value++) {
        CU(cuMemsetD32((CUdeviceptr)cell, value, 1));
        assert_ok(kiln_program_write(program, NULL, "scale", cell, sizeof(int), value % 2 ? ALL : 0));
        CU(cuMemsetD32((CUdeviceptr)cell, 0, 1));
        if (value > 1)
            assert_int_equal(result_of(program, "look<1>", TABLE_CONSTANT), value);
    }
    assert_ok(kiln_program_read(program, NULL, "scale", cell, sizeof(int), 0));
    assert_int_equal(read_cell(primary, cell), 4);
    assert_int_equal(get(program, new_context(0), TABLE_CONSTANT), 3);
}

TEST(written_value_outlasts_every_eviction_and_repeated_writes_do_not_pile_up)
{
    USE_CACHE(.max_modules = 1, .max_memory_bytes = 1);
    kiln_program *program = tables();
    result_of(program, "look<1>", 0);
    assert_ok(set(program, primary, TABLE_CONSTANT, 7));
    assert_ok(set(program, NULL, TABLE_DEVICE, 0));
    uint64_t bytes = stats_of(cache).memory_bytes;
    for (int value = 1; value <= 100; value++)
        assert_ok(set(program, NULL, TABLE_DEVICE, value));
    assert_int_equal(stats_of(cache).memory_bytes, bytes);
    use_once(1);
    assert_ok(kiln_cache_trim(cache));
    assert_int_equal(result_of(program, "look<2>", TABLE_CONSTANT), 7);
    assert_int_equal(result_of(program, "look<2>", TABLE_DEVICE), 100);
}

/* ---- Checks ---- */

static const char *const typed_source =
    "#include \"tables.h\"\n"
    "#include <stdint.h>\n"
    "#define ROWS 2\n"
    "#define TABLE(name) __constant__ double name[3];\n"
    "typedef float real;\n"
    "enum class Mode : short { A };\n"
    "struct Pair { int a; float b; };\n"
    "__constant__ __align__(16) float grid[ROWS][3];\n"
    "static __device__ uint8_t flags = 1, *cursor;\n"
    "__device__ real hidden_type[sizeof(int)];\n"
    "__constant__ const int fixed = 3;\n"
    "__managed__ Mode mode;\n"
    "namespace a { namespace { __device__ Pair pairs[5]; } }\n"
    "TABLE(from_macro)\n"
    "__constant__ struct Inline { char c; } records[3];\n"
    "__device__ float (*rows)[4];\n"
    "__device__ long direct(5);\n"
    "#if __CUDA_ARCH__ < 800\n__device__ int left_out;\n#endif\n"
    "__global__ void k(float *out, int i) { *out = hidden_type[i] + grid[1][i]; }\n";

static kiln_program *typed(void)
{
    static const kiln_header header = {.name = "tables.h", .text = "namespace in { __device__ float4 header[2]; }"};
    return program_of(KILN_PROGRAM_DESC(.source = typed_source, .headers = &header, .header_count = 1));
}

static void assert_variable(kiln_program *program, const char *name, size_t size, uint32_t type, size_t first,
                            size_t second)
{
    kiln_variable variable = {.struct_size = sizeof variable};
    assert_ok(kiln_program_variable(program, name, &variable));
    assert_int_equal(variable.size, size);
    assert_int_equal(variable.type, type);
    assert_int_equal(variable.rank, (first > 0) + (second > 0));
    assert_int_equal(variable.extents[0], first);
    assert_int_equal(variable.extents[1], second);
}

TEST(one_compile_tells_each_variables_type_wherever_it_is_declared)
{
    kiln_program *program = typed();
    assert_variable(program, "grid", 24, KILN_TYPE_FLOAT32, 2, 3);
    assert_variable(program, "flags", 1, KILN_TYPE_UINT8, 0, 0);
    assert_variable(program, "cursor", 8, KILN_TYPE_ADDRESS, 0, 0);
    assert_variable(program, "hidden_type", 16, KILN_TYPE_FLOAT32, 4, 0);
    assert_variable(program, "fixed", 4, KILN_TYPE_INT32 | KILN_TYPE_CONST, 0, 0);
    assert_variable(program, "mode", 2, KILN_TYPE_INT16, 0, 0);
    assert_variable(program, "a::pairs", 40, KILN_TYPE_OTHER, 5, 0);
    assert_variable(program, "from_macro", 24, KILN_TYPE_FLOAT64, 3, 0);
    assert_variable(program, "records", 3, KILN_TYPE_OTHER, 3, 0);
    assert_variable(program, "direct", 8, KILN_TYPE_INT64, 0, 0);
    assert_variable(program, "in::header", 32, KILN_TYPE_FLOAT32 | KILN_TYPE_X4, 2, 0);
    assert_int_equal(stats_of(cache).modules, 0);
}

static void check_refusals(kiln_program *program, uint32_t scope)
{
    static const char data[64];
    assert_fails(kiln_program_write(program, NULL, "grid", data, 24, scope | KILN_TYPE_INT32), KILN_ERROR_INVALID,
                 "grid holds float, but was given int");
    assert_fails(kiln_program_write(program, NULL, "flags", data, 1, scope | KILN_TYPE_INT8), KILN_ERROR_INVALID,
                 "flags holds unsigned char");
    assert_fails(kiln_program_write(program, NULL, "in::header", data, 36, scope), KILN_ERROR_INVALID,
                 "has 32 bytes, but was given 36");
    assert_fails(kiln_program_write(program, NULL, "from_macro", data, 8, scope | KILN_WRITE_WHOLE), KILN_ERROR_INVALID,
                 "has 24 bytes, but was given 8");
    assert_fails(kiln_program_write(program, NULL, "fixed", data, 4, scope), KILN_ERROR_INVALID, "fixed is const");
    assert_ok(kiln_program_write(program, NULL, "rows", data, 8, scope));
    assert_ok(kiln_program_write(program, NULL, "records", data, 3, scope));
    assert_ok(kiln_program_write(program, NULL, "cursor", data, 8, scope | KILN_TYPE_UINT64));
}

TEST(write_that_does_not_fit_is_refused_by_the_text_and_by_the_code)
{
    USE_COLD_CACHE();
    kiln_program *program = typed();
    check_refusals(program, 0);
    check_refusals(program, ALL);
    assert_ok(kiln_program_write(program, NULL, "left_out", &(int){1}, sizeof(int), ALL));
    assert_int_equal(stats_of(cache).compiles, 0);
    assert_fails(kiln_program_write(program, NULL, "grit", "", 1, 0), KILN_ERROR_NOT_FOUND, " grid");
    result_of(program, "k", 0);
    check_refusals(program, 0);
    check_refusals(program, ALL);
    assert_fails(kiln_program_write(program, NULL, "grit", "", 1, ALL), KILN_ERROR_NOT_FOUND, " grid");
    assert_fails(kiln_program_write(program, &(kiln_target){0}, "grid", "", 1, ALL), KILN_ERROR_INVALID, "no target");
    assert_fails(kiln_program_write(program, NULL, "grid", "", 1, 4), KILN_ERROR_INVALID, "unknown flags");
    assert_fails(kiln_program_read(program, NULL, "flags", (char[2]){0}, 2, 0), KILN_ERROR_INVALID, "has 1 bytes");
}

TEST(write_that_only_the_code_can_refuse_fails_each_launch_until_it_is_redone)
{
    kiln_program *program = typed();
    kiln_kernel *kernel = kernel_in(program, "k");
    assert_ok(kiln_program_write(program, NULL, "hidden_type", (int[4]){1}, 16, ALL | KILN_TYPE_INT32));
    for (int i = 0; i < 2; i++)
        assert_fails(launch_put(kernel, CONFIG(), cell_in(primary), 0), KILN_ERROR_INVALID,
                     "an earlier write cannot be carried out: hidden_type holds float, but was given int");
    assert_ok(kiln_program_write(program, NULL, "hidden_type", &(float){1}, sizeof(float), KILN_TYPE_FLOAT32));
    result_in(primary, kernel, 0);
}

TEST(write_to_what_proves_const_fails_each_launch_until_the_caller_has_been_told)
{
    kiln_program *program =
        program_of(KILN_PROGRAM_DESC(.source = "typedef const int fixed; __constant__ fixed x = 4;\n"
                                               "__global__ void k(int *out, int) { *out = x; }"));
    assert_ok(kiln_program_write(program, NULL, "x", &(int){9}, sizeof(int), ALL));
    assert_fails(launch_put(kernel_in(program, "k"), CONFIG(), cell_in(primary), 0), KILN_ERROR_INVALID, "x is const");
    assert_fails(kiln_program_write(program, NULL, "x", &(int){9}, sizeof(int), ALL), KILN_ERROR_INVALID, "x is const");
    result_of(program, "k", 0);
}

TEST(instantiation_that_no_kernel_has_used_yet_is_checked_and_read)
{
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = "template <class T> __device__ T x[2];"));
    float seen[2];
    for (int round = 0; round < 2; round++) {
        assert_fails(kiln_program_write(program, NULL, "x<float>", (int[2]){0}, 8, KILN_TYPE_INT32), KILN_ERROR_INVALID,
                     "holds float");
        assert_ok(kiln_program_write(program, NULL, "x<float>", (float[]){1, 2}, 8, KILN_TYPE_FLOAT32));
        assert_ok(kiln_program_read(program, NULL, "x<float>", seen, sizeof seen, 0));
        assert_memory_equal(seen, ((float[]){1, 2}), sizeof seen);
    }
    assert_variable(program, "x<float>", 8, KILN_TYPE_FLOAT32, 2, 0);
}

TEST(short_write_sets_the_first_bytes_and_keeps_the_rest)
{
    kiln_program *program = typed();
    float seen[6];
    assert_ok(kiln_program_write(program, NULL, "grid", (float[]){1, 2, 3, 4}, 4 * sizeof(float), ALL));
    assert_ok(kiln_program_write(program, NULL, "grid", (float[]){5, 6}, 2 * sizeof(float), ALL));
    assert_ok(kiln_program_write(program, NULL, "grid", (float[]){7}, sizeof(float), 0));
    assert_ok(kiln_program_read(program, NULL, "grid", seen, sizeof seen, 0));
    assert_memory_equal(seen, ((float[]){7, 6, 3, 4, 0, 0}), sizeof seen);
}

TEST(ready_made_code_keeps_what_was_written)
{
    kiln_code code = {.struct_size = sizeof code};
    const char *archs[] = {NULL, "compute_80"};
    for (size_t i = 0; i < 2; i++) {
        const char *listed = "look<1>";
        kiln_program *whole =
            program_of(KILN_PROGRAM_DESC(.source = tables_source, .kernels = &listed, .kernel_count = 1));
        assert_ok(kiln_kernel_code(kernel_in(whole, listed), archs[i], &code));
        kiln_program *program = program_of(KILN_PROGRAM_DESC(.code = code.data, .code_size = code.size));
        assert_ok(set(program, NULL, TABLE_CONSTANT, 7));
        result_of(program, "fill", 8);
        assert_ok(kiln_cache_trim(cache));
        assert_int_equal(result_of(program, "look<1>", TABLE_CONSTANT), 7);
        assert_int_equal(result_of(program, "look<1>", TABLE_DEVICE), 8);
    }
}

TEST(driver_failure_at_any_step_of_a_load_loses_no_write)
{
    need_simulator();
    int *cell = cell_in(primary);
    for (unsigned skip = 0;; skip++) {
        USE_CACHE();
        kiln_program *program = tables();
        kiln_kernel *first = kernel_in(program, "look<1>"), *second = kernel_in(program, "look<2>");
        assert_ok(set(program, NULL, TABLE_CONSTANT, 7));
        sim->fail_calls(NULL, skip, 1, CUDA_ERROR_UNKNOWN);
        (void)launch_put(first, CONFIG(), cell, 0);
        (void)launch_put(second, CONFIG(), cell, 0);
        bool failed = sim->failed_call() != NULL;
        bool leaked = failed && strstr(sim->failed_call(), "PrimaryCtxRelease");
        sim->fail_calls(NULL, 0, 0, CUDA_SUCCESS);
        if (leaked)
            CU(cuDevicePrimaryCtxRelease(0));
        assert_int_equal(result_in(primary, first, TABLE_CONSTANT), 7);
        assert_int_equal(result_in(primary, second, TABLE_CONSTANT), 7);
        release_all_kernels();
        release_program(program);
        if (!failed)
            return;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(write_waits_for_no_compile_and_reaches_a_kernel_and_its_fallback),
        RIG_TEST(write_reaches_every_kind_of_variable_in_modules_old_and_new),
        RIG_TEST(write_for_all_reaches_contexts_that_are_current_elsewhere_and_yet_to_come),
        RIG_TEST(write_for_all_is_applied_once_and_in_its_order),
        RIG_TEST(write_for_all_does_not_touch_a_context_that_was_destroyed),
        RIG_TEST(write_reaches_a_graph_and_a_function_that_kiln_does_not_launch),
        RIG_TEST(write_for_all_is_refused_if_a_graph_in_a_context_out_of_reach_would_miss_it),
        RIG_TEST(first_launch_in_a_capture_gets_the_earlier_writes_and_the_capture_refuses_a_new_one),
        RIG_TEST(write_that_names_a_stream_waits_for_no_other),
        RIG_TEST(write_and_read_take_device_memory),
        RIG_TEST(written_value_outlasts_every_eviction_and_repeated_writes_do_not_pile_up),
        RIG_TEST(one_compile_tells_each_variables_type_wherever_it_is_declared),
        RIG_TEST(write_that_does_not_fit_is_refused_by_the_text_and_by_the_code),
        RIG_TEST(write_that_only_the_code_can_refuse_fails_each_launch_until_it_is_redone),
        RIG_TEST(write_to_what_proves_const_fails_each_launch_until_the_caller_has_been_told),
        RIG_TEST(instantiation_that_no_kernel_has_used_yet_is_checked_and_read),
        RIG_TEST(short_write_sets_the_first_bytes_and_keeps_the_rest),
        RIG_TEST(ready_made_code_keeps_what_was_written),
        RIG_TEST(driver_failure_at_any_step_of_a_load_loses_no_write),
    };
    return RIG_RUN(tests);
}
