/* Device addresses that no type shows: in integers, tables and variables. What lies behind them must be a buffer. */
#include "rigs/driver/rig.h"

#include <string.h>

enum { ENTRIES = (1 << 20) + 9 /* more than come to the host at once */, COUNT = 64 };

/* The model ignores what the bodies do, but the tuner reads them. */
static const char source[] =
    "struct Record { int n; float *to; };\n"
    "struct Wrapped { long address; };\n"
    "__constant__ float *targets[2];\n"
    "__global__ void led_by_integer(float *x, long to) { ++*x, ++*(float *)to; }\n"
    "__global__ void led_by_field(float *x, Wrapped to) { ++*x, ++*(float *)to.address; }\n"
    "__global__ void led_by_table(float *x, const long *table) { ++*x, ++*(float *)table[threadIdx.x]; }\n"
    "__global__ void led_by_records(float *x, const Record *all) { ++*x, ++*all[threadIdx.x].to; }\n"
    "__global__ void led_by_bytes(float *x, const char *all) { ++*x, ++**(float *const *)(all + threadIdx.x); }\n"
    "__device__ __noinline__ void add_to_first(const char *all) { ++**(float *const *)all; }\n"
    "__global__ void led_by_passed_bytes(float *x, const char *all) { ++*x, add_to_first(all); }\n"
    "__global__ void led_by_variable(float *x, const long *) { ++*x, ++*targets[threadIdx.x]; }\n"
    "__device__ __noinline__ void add_to_target() { ++*targets[threadIdx.x]; }\n"
    "__global__ void led_by_function(float *x, const long *) { ++*x, add_to_target(); }\n"
    "__device__ const float weights[2] = {1, 2};\n"
    "__device__ const float *chosen = &weights[1];\n"
    "__device__ __noinline__ float weight() { return *chosen; }\n"
    "__global__ void led_to_variable(float *x, const long *) { *x += weight(); }\n"
    "__global__ void led_to_inputs(float *x, const long *table) { *x += *(const float *)table[threadIdx.x]; }\n"
    "__global__ void led_by_offsets(char *x, const long *table) { ++x[table[threadIdx.x]]; }\n"
    "__global__ void led_nowhere(float *x, long *table) { ++*x, table[threadIdx.x] = 0; }\n";

static struct memory {
    float x[COUNT], hidden[COUNT], input[COUNT];
    uint64_t table[ENTRIES];
} * memory;

static struct job {
    const char *kernel;
    void *second; /* argument */
    int launches, references;
    kiln_buffer buffers[4];
    kiln_tune_desc desc;
} job;

static bool led_model(const struct sim_run *run)
{
    ++*MODEL_ARG(run, 0, float *);
    job.launches++;
    run->take(run, 1e-4);
    return true;
}

static int choose(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    (void)user, (void)choice;
    kiln_kernel_retain(*kernel = kernel_of(KILN_PROGRAM_DESC(.source = source), job.kernel));
    return KILN_TUNE_GO;
}

static int prepare(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    static const kiln_arg args[] = {KILN_PTR(memory), KILN_ARG(job.second)};
    (void)user, (void)choice, (void)kernel;
    *trial = (kiln_trial){.shape = {.grid.x = 1, .block.x = 1}, .args = args, .arg_count = sizeof args / sizeof *args};
    return KILN_TUNE_GO;
}

static int reference(void *user)
{
    (void)user;
    job.references++;
    memory->x[0]++;
    return KILN_TUNE_GO;
}

static void list(const char *name, void *address, size_t size, uint32_t type, uint32_t flags)
{
    job.buffers[job.desc.buffer_count++] = (kiln_buffer){address, size, type, flags, .name = name};
}

#define LIST(field, type, flags) list(#field, memory->field, sizeof memory->field, type, flags)

static void begin(const char *kernel)
{
    static const char *const values[] = {"0", "1"};
    static const kiln_axis axis = {"n", values, sizeof values / sizeof *values};
    memset(memory, 0, sizeof *memory);
    job = (struct job){.kernel = kernel,
                       .second = memory->table,
                       .desc = *KILN_TUNE_DESC(.axes = &axis, .axis_count = 1, .choose = choose, .prepare = prepare,
                                               .buffers = job.buffers, .flags = KILN_TUNE_AFRESH)};
    LIST(x, KILN_TYPE_FLOAT32, 0);
}

static int setup(void **state)
{
    static bool has_model;
    rig_setup(state);
    if (!has_model)
        sim->model("led_", led_model);
    has_model = true;
    CU(cuMemAlloc((CUdeviceptr *)&memory, sizeof *memory));
    return 0;
}

#define JOB_TEST(name) cmocka_unit_test_setup_teardown(name, setup, rig_teardown)

static kiln_status tune(void)
{
    kiln_tuning tuning = {.struct_size = sizeof tuning};
    job.launches = job.references = 0;
    kiln_status status = kiln_tune(cache, &job.desc, &tuning);
    kiln_tuning_free(&tuning);
    return status;
}

static void assert_tunes(void)
{
    assert_ok(tune());
    assert_true(job.launches > 0 && memory->x[0] == 0);
}

static void assert_refused(const char *holder)
{
    assert_fails(tune(), KILN_ERROR_INVALID, "holds a device address");
    assert_contains(kiln_error_message(), holder);
    assert_int_equal(job.launches + job.references, 0);
}

static void assert_hidden_must_be_listed(const char *holder)
{
    assert_refused(holder);
    LIST(hidden, KILN_TYPE_FLOAT32, 0);
    assert_tunes();
}

TEST(an_integer_that_is_written_through_must_lead_to_a_buffer)
{
    static const char *const kernels[] = {"led_by_integer", "led_by_field"};
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        begin(kernels[i]);
        job.second = memory->hidden; /* which is also just past x */
        assert_hidden_must_be_listed("argument 1");
    }
}

TEST(so_must_each_entry_of_a_table_whatever_its_type)
{
    static const struct {
        const char *kernel;
        uint32_t type, flags;
    } cases[] = {{"led_by_table", KILN_TYPE_INT64, 0},
                 {"led_by_table", KILN_TYPE_INT64, KILN_BUFFER_READ_ONLY},
                 {"led_by_records", KILN_TYPE_UNKNOWN, 0},
                 {"led_by_bytes", KILN_TYPE_UINT8, 0}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        begin(cases[i].kernel);
        LIST(table, cases[i].type, cases[i].flags);
        LIST(input, KILN_TYPE_FLOAT32, 0);
        memory->table[1] = (uintptr_t)memory->input;
        memory->table[ENTRIES - 1] = (uintptr_t)memory->hidden;
        assert_hidden_must_be_listed("argument 1");
    }
}

TEST(a_table_must_itself_be_a_buffer)
{
    begin("led_by_table");
    memory->table[ENTRIES - 1] = (uintptr_t)&memory->hidden[5];
    assert_refused("argument 1");
    LIST(table, KILN_TYPE_INT64, KILN_BUFFER_READ_ONLY);
    assert_hidden_must_be_listed("argument 1");
}

TEST(bytes_that_are_passed_to_a_function_may_be_a_table)
{
    begin("led_by_passed_bytes");
    LIST(table, KILN_TYPE_UINT8, 0);
    memory->table[ENTRIES - 1] = (uintptr_t)memory->hidden;
    assert_hidden_must_be_listed("table");
}

TEST(random_bytes_that_might_hide_an_address_are_refused)
{
    begin("led_by_passed_bytes");
    LIST(table, KILN_TYPE_UINT8, 0);
    memset(memory->table, 0xa5, sizeof memory->table);
    memory->table[ENTRIES - 1] = (uintptr_t)memory->hidden;
    assert_fails(tune(), KILN_ERROR_INVALID, "table may hold a device address");
    memory->table[1000] = (uintptr_t)memory->input;
    LIST(input, KILN_TYPE_FLOAT32, KILN_BUFFER_READ_ONLY);
    assert_hidden_must_be_listed("table");
}

TEST(a_variable_may_be_the_table)
{
    static const char *const kernels[] = {"led_by_variable", "led_by_function"};
    const float *targets[] = {NULL, memory->hidden};
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = source));
    assert_ok(kiln_program_write(program, NULL, "targets", targets, sizeof targets, 0));
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        begin(kernels[i]);
        assert_hidden_must_be_listed("the variable targets");
    }
}

TEST(a_variable_may_lead_to_another)
{
    begin("led_to_variable");
    void *weights;
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = source));
    assert_ok(kiln_kernel_global(kernel_in(program, job.kernel), NULL, "weights", &weights, NULL));
    assert_ok(kiln_program_write(program, NULL, "chosen", (const void *)&weights, sizeof weights, 0));
    assert_tunes();
}

TEST(the_reference_does_not_run_before_a_refusal)
{
    begin("led_by_table");
    LIST(table, KILN_TYPE_INT64, KILN_BUFFER_READ_ONLY);
    job.desc.reference = reference;
    memory->table[0] = (uintptr_t)memory->hidden;
    assert_hidden_must_be_listed("argument 1");
    assert_int_equal(job.references, 1);
}

TEST(the_caller_may_vouch_for_the_buffers)
{
    begin("led_by_table");
    memory->table[0] = (uintptr_t)memory->input;
    assert_refused("argument 1");
    job.desc.flags |= KILN_TUNE_ALL_LISTED;
    assert_tunes();
}

TEST(a_table_of_integers_that_is_seen_only_to_be_read_through_needs_a_mark)
{
    begin("led_to_inputs");
    LIST(table, KILN_TYPE_INT64, 0);
    memory->table[0] = (uintptr_t)memory->input;
    assert_refused("table");
    job.buffers[1].flags = KILN_BUFFER_READ_ONLY;
    assert_tunes();
}

TEST(large_numbers_and_what_an_output_held_before_are_no_addresses)
{
    begin("led_by_offsets");
    LIST(table, KILN_TYPE_INT64, 0);
    memcpy(memory->table, (long[]){0, 1L << 40, -5, 7}, sizeof(long[4]));
    assert_tunes();

    begin("led_nowhere");
    LIST(table, KILN_TYPE_INT64, KILN_BUFFER_SCRATCH);
    memory->table[0] = (uintptr_t)memory->hidden;
    assert_tunes();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOB_TEST(an_integer_that_is_written_through_must_lead_to_a_buffer),
        JOB_TEST(so_must_each_entry_of_a_table_whatever_its_type),
        JOB_TEST(a_table_must_itself_be_a_buffer),
        JOB_TEST(bytes_that_are_passed_to_a_function_may_be_a_table),
        JOB_TEST(random_bytes_that_might_hide_an_address_are_refused),
        JOB_TEST(a_variable_may_be_the_table),
        JOB_TEST(a_variable_may_lead_to_another),
        JOB_TEST(the_reference_does_not_run_before_a_refusal),
        JOB_TEST(the_caller_may_vouch_for_the_buffers),
        JOB_TEST(a_table_of_integers_that_is_seen_only_to_be_read_through_needs_a_mark),
        JOB_TEST(large_numbers_and_what_an_output_held_before_are_no_addresses),
    };
    return RIG_RUN(tests);
}
