/* Configurations that write outside the tuning's buffers. */
#include "rigs/driver/rig.h"

#include <string.h>

enum { ROOM = 1 << 18, START = 1 << 17, COUNT = 1000, CONFIGURATIONS = 3, MANY = 200 };

/* The models ignore what the bodies do, but the tuner reads them. */
static const char source[] =
    "struct Range { float *begin, *end; };\n"
    "__global__ void touch(float *x, const float *other, int at) { x[at] = 2 * x[at] + *other; }\n"
    "__global__ void touch_pair(Range r, int at) { r.begin[at] *= *r.end; }\n"
    "__global__ void touch_unread(float *x, float *other, int at) { x[at] = *other; }\n"
    "__global__ void touch_both(float *x, float *other, int at) { x[at] = 1, other[at] = 2; }\n"
    "__global__ void touch_range(Range r, int at) { for (float *p = r.begin + at; p < r.end; p++) *p *= 2; }\n"
    "__global__ void touch_bounds(float *x, float *end, int at) { for (x += at; x < end; x++) *x *= 2; }\n"
    "__global__ void touch_backwards(float *x, float *end, int at) { for (end -= at; end != x;) *--end *= 2; }\n"
    "struct TensorMap { unsigned long long words[1]; };\n"
    "__global__ void touch_mapped(float *x, const __grid_constant__ TensorMap map, int at)\n"
    "{ x[at] = 1; asm volatile(\"prefetch.global.L2 [%0];\" :: \"l\"(&map)); }\n"
    "__global__ void touch_list(float **list, const float *other, int at) { list[at][at] *= *other; }\n"
    "__global__ void touch_lists(float ***lists, const float *other, int at) { lists[0][at][at] *= *other; }\n"
    "__global__ void touch_checked(float *x, const float *other, int at) { if (isnan(x[at])) __trap(); x[0]++; }\n"
    "__global__ void touch_counts(int *x, const float *other, int at) { x[at] += *other; }\n"
    "__global__ void touch_reversed(float *end, float *x, int at) { for (x += at; x < end; x++) *x *= 2; }\n"
    "__constant__ float *limit;\n"
    "__global__ void touch_limited(float *x, const float *other, int at) { for (x += at; x < limit; x++) *x *= 2; }\n"
    "__global__ void touch_list_ends(float **list, const float *other, int at)\n"
    "{ for (float *p = list[at]; p < list[at + 1]; p++) *p *= 2; }\n"
    "__global__ void touch_listed(float *const *table, const float *other, int at) { table[at][at] *= *other; }\n"
    "__global__ void touch_table(float *x, float **table, int at) { *x = *table[at], table[0] = x; }\n"
    "__global__ void touch_integers(int *x, const float *other, int at) { x[at] = other[x[at]]; }\n";

/* Configuration n works on the COUNT elements at x, and on one more at strays[n], unless that is 0. */
static struct job {
    const char *kernel;
    float *memory, *x, *other;
    int strays[CONFIGURATIONS];
    void (*work)(float *element);
    float *first_x, *first_other; /* as the first launch got them */
    ptrdiff_t distance;           /* from x to the other, in the present launch */
    float *list[MANY];            /* of which the model takes the first */
    kiln_buffer buffers[MANY];
    kiln_tune_desc desc;
    kiln_tuning tuning;
} job;

static void twice(float *element)
{
    *element *= 2;
}

static bool touch_model(const struct sim_run *run)
{
    float *pointers[2];
    int n;
    memcpy(pointers, run->launch->params, sizeof pointers);
    memcpy(&n, run->launch->params + sizeof pointers, sizeof n);
    if (strstr(job.kernel, "reversed"))
        memcpy((void *)pointers, (const void *)(float *[]){pointers[1], pointers[0]}, sizeof pointers);
    if (strstr(job.kernel, "lists"))
        pointers[0] = *(float **)pointers[0];
    if (strstr(job.kernel, "list"))
        pointers[0] = *(float **)pointers[0];
    job.first_other = job.first_x ? job.first_other : pointers[1];
    job.first_x = job.first_x ? job.first_x : pointers[0];
    job.distance = pointers[1] - pointers[0];
    for (int i = 0; i < COUNT; i++)
        job.work(pointers[0] + i);
    if (job.strays[n])
        job.work(pointers[0] + job.strays[n]);
    run->take(run, (double[]){1e-4, 1e-5, 5e-5}[n]);
    return true;
}

static int choose(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    (void)user, (void)choice;
    kiln_kernel_retain(*kernel = kernel_of(KILN_PROGRAM_DESC(.source = source), job.kernel));
    return KILN_TUNE_GO;
}

static void pass_list(kiln_trial *trial)
{
    static void *outer, *argument;
    static kiln_arg args[3];
    static kiln_upload uploads[2];
    static kiln_launch_extras extras = {.struct_size = sizeof extras, .uploads = uploads};
    bool is_nested = strstr(job.kernel, "lists");
    memcpy(args, trial->args, sizeof args);
    args[0].value = (const void *)&argument;
    uploads[0] = (kiln_upload){(const void *)job.list, sizeof job.list, (void *)(is_nested ? &outer : &argument)};
    uploads[1] = (kiln_upload){(const void *)&outer, sizeof outer, (void *)&argument};
    extras.upload_count = is_nested ? 2 : 1;
    trial->args = args;
    trial->extras = &extras;
}

static int prepare(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    static int n;
    static const kiln_arg apart[] = {KILN_PTR(job.x), KILN_ARG(job.other), KILN_ARG(n)},
                          reversed[] = {KILN_ARG(job.other), KILN_PTR(job.x), KILN_ARG(n)},
                          together[] = {{&job.x, sizeof(float *[2]), 0}, KILN_ARG(n)};
    bool is_struct = strstr(job.kernel, "range") || strstr(job.kernel, "pair");
    (void)user, (void)kernel;
    n = (int)*choice;
    *trial = (kiln_trial){
        .shape = {.grid.x = 1, .block.x = 1}, .args = is_struct ? together : apart, .arg_count = is_struct ? 2 : 3};
    if (strstr(job.kernel, "reversed"))
        trial->args = reversed;
    if (strstr(job.kernel, "list") && !strstr(job.kernel, "listed"))
        pass_list(trial);
    return KILN_TUNE_GO;
}

static void add_buffer(float *address, size_t count, uint32_t flags)
{
    const char *name = job.desc.buffer_count ? "the other" : "x";
    job.buffers[job.desc.buffer_count++] =
        (kiln_buffer){address, count * sizeof(float), KILN_TYPE_FLOAT32, flags, .name = name};
}

static int setup(void **state)
{
    static const char *const values[] = {"0", "1", "2"};
    static const kiln_axis axis = {"n", values, CONFIGURATIONS};
    static bool has_model;
    rig_setup(state);
    if (!has_model)
        sim->model("touch", touch_model);
    has_model = true;
    job = (struct job){.kernel = "touch",
                       .work = twice,
                       .desc = *KILN_TUNE_DESC(.axes = &axis, .axis_count = 1, .choose = choose, .prepare = prepare,
                                               .buffers = job.buffers, .flags = KILN_TUNE_AFRESH),
                       .tuning.struct_size = sizeof(kiln_tuning)};
    CU(cuMemAlloc((CUdeviceptr *)&job.memory, sizeof(float[ROOM])));
    for (int i = 0; i < ROOM; i++)
        job.memory[i] = -1;
    job.x = job.memory + START + 1;
    job.other = job.memory;
    add_buffer(job.x, COUNT, 0);
    return 0;
}

static int teardown(void **state)
{
    kiln_tuning_free(&job.tuning);
    return rig_teardown(state);
}

#define JOB_TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

static kiln_status tune(void)
{
    static float before[ROOM];
    kiln_tuning_free(&job.tuning);
    job.first_x = NULL;
    memcpy(before, job.memory, sizeof before);
    kiln_status status = kiln_tune(cache, &job.desc, &job.tuning);
    assert_memory_equal(job.memory, before, sizeof before);
    return status;
}

static void assert_the_stray_loses(int at, const char *reason)
{
    job.strays[1] = at;
    assert_ok(tune());
    assert_int_equal(*job.tuning.winner->choice, 2);
    assert_int_equal(job.tuning.results[1].state, KILN_RESULT_WRONG);
    assert_contains(job.tuning.results[1].reason, reason);
}

static void assert_the_fastest_wins(void)
{
    assert_ok(tune());
    assert_int_equal(*job.tuning.winner->choice, 1);
}

TEST(one_that_writes_outside_a_buffer_loses_and_harms_nothing)
{
    assert_the_stray_loses(COUNT, "it writes past the end of x");
    assert_the_stray_loses(COUNT + 16000, "it writes past the end of x");
    assert_the_stray_loses(-1, "it writes before the start of x");
    assert_int_equal((uintptr_t)job.first_x % 4096, (uintptr_t)job.x % 4096);
}

TEST(the_first_is_not_trusted_to_do_so)
{
    job.strays[0] = job.strays[1] = job.strays[2] = COUNT;
    assert_fails(tune(), KILN_ERROR_INVALID, "name the whole array");
    add_buffer(job.memory, ROOM, 0);
    assert_the_fastest_wins();
}

static void rectify(float *element)
{
    *element = *element < 0 ? 0 : *element;
}

TEST(zeros_beside_a_buffer_hide_no_write)
{
    memset(job.x + COUNT, 0, sizeof(float[100]));
    assert_the_stray_loses(COUNT, "past the end");
    job.work = rectify;
    assert_the_stray_loses(COUNT, "past the end");
}

static void add_nothing(float *element)
{
    static volatile float nothing;
    *element += nothing;
}

TEST(a_write_that_adds_nothing_shows)
{
    job.work = add_nothing;
    job.strays[1] = COUNT + 1;
    assert_ok(tune());
    assert_contains(job.tuning.results[1].reason, "past the end of x");
}

TEST(the_row_after_a_strided_view_is_watched_however_far)
{
    job.buffers[0].gap = sizeof(float[100000]);
    assert_the_stray_loses(COUNT + 100000, "past the end of x");
    assert_the_stray_loses(-100001, "before the start of x");
}

static void copy_other(float *element)
{
    *element = element[job.distance] + 0;
}

TEST(an_input_that_is_not_const_stays_where_it_is)
{
    job.kernel = "touch_unread";
    job.work = copy_other;
    job.other = job.x + COUNT;
    job.x[0] = 5;
    add_buffer(job.other, COUNT, 0);
    assert_the_stray_loses(COUNT, "past the end of x");
    assert_ptr_equal(job.first_other, job.other);
}

TEST(a_copy_from_the_margin_of_another_stand_in_shows)
{
    job.kernel = "touch_both";
    job.work = copy_other;
    job.x[0] = 5;
    add_buffer(job.other, COUNT, 0);
    assert_the_stray_loses(COUNT, "past the end of x");
}

TEST(scratch_that_follows_at_once_hides_no_write)
{
    job.kernel = "touch_both";
    job.other = job.x + COUNT;
    add_buffer(job.other, COUNT, KILN_BUFFER_SCRATCH);
    assert_the_stray_loses(COUNT, "past the end of x");
}

static void look_around(float *element)
{
    assert_true(element[-COUNT - 7] == -1 && element[COUNT + 7] == 0);
    *element = 3;
}

TEST(indices_have_their_real_neighbours)
{
    job.kernel = "touch_integers";
    job.buffers[0].type = KILN_TYPE_INT32;
    job.work = look_around;
    memset(job.x + COUNT, 0, sizeof(float[2 * COUNT]));
    assert_the_stray_loses(COUNT, "past the end");
}

TEST(so_do_floats_that_steer_the_kernel)
{
    job.kernel = "touch_checked";
    job.work = look_around;
    memset(job.x + COUNT, 0, sizeof(float[2 * COUNT]));
    assert_the_stray_loses(COUNT, "past the end");
}

TEST(zeros_beside_integers_that_steer_nothing_hide_no_write)
{
    job.kernel = "touch_counts";
    job.buffers[0].type = KILN_TYPE_INT32;
    memset(job.x + COUNT, 0, sizeof(float[100]));
    assert_the_stray_loses(COUNT, "past the end");
}

static void add_far_neighbours(float *element)
{
    assert_true(element[-START] == -1 && element[ROOM - START - COUNT - 1] == -1);
    *element += 1;
}

TEST(a_kernel_may_read_anywhere_in_its_allocation)
{
    job.work = add_far_neighbours;
    assert_the_fastest_wins();
    assert_ptr_not_equal(job.first_x, job.x);
}

TEST(the_parts_of_an_array_move_as_one)
{
    job.buffers[0].size = sizeof(float[10]);
    add_buffer(job.x + 20, COUNT - 20, 0);
    add_buffer(job.x + 10, 10, KILN_BUFFER_SCRATCH);
    job.other = job.x + 3;
    assert_the_stray_loses(COUNT, "past the end of the other");
    assert_ptr_equal(job.first_other, job.first_x + 3);
}

TEST(pointers_in_a_struct_move_too)
{
    job.kernel = "touch_pair";
    job.other = job.x + 5;
    assert_the_stray_loses(COUNT, "past the end of x");
    assert_ptr_equal(job.first_other, job.first_x + 5);
}

TEST(a_large_pool_hides_no_write)
{
    CUdeviceptr pool;
#ifdef __SANITIZE_THREAD__
    skip(); /* its shadow of the pool would take gigabytes */
#endif
    CU(cuMemAlloc(&pool, (1U << 30) + (1U << 20)));
    job.buffers[0].address = job.x = (float *)pool;
    job.x[0] = 1;
    assert_the_stray_loses(COUNT, "past the end of x");
    assert_true(job.x[0] == 1 && job.x[COUNT] == 0);
    CU(cuMemFree(pool));
}

TEST(the_arrays_of_a_list_move_however_many_and_deep)
{
    static const char *const kernels[] = {"touch_list", "touch_lists"};
    job.list[0] = job.x;
    for (size_t i = 1; i < MANY; i++)
        add_buffer(job.list[i] = job.x + COUNT + 8 * (i - 1), 8, 0);
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        job.kernel = kernels[i];
        assert_the_stray_loses(COUNT, "past the end of x");
        assert_the_stray_loses(-1, "before the start of x");
        assert_ptr_equal(job.list[0], job.x);
    }
}

TEST(so_do_those_of_a_table_in_device_memory)
{
    float **table = (float **)job.memory;
    table[1] = NULL;
    table[0] = job.x;
    job.x = job.memory; /* the first argument */
    job.other = job.memory + 100;
    job.kernel = "touch_listed";
    job.buffers[job.desc.buffer_count++] = (kiln_buffer){(void *)table, sizeof(float *[2]), .type = KILN_TYPE_INT64};
    assert_the_stray_loses(COUNT, "past the end of x");
}

TEST(what_a_tensor_map_leads_to_stays_and_the_rest_moves)
{
    job.kernel = "touch_mapped";
    job.desc.flags |= KILN_TUNE_ALL_LISTED;
    add_buffer(job.other, COUNT, 0);
    assert_the_stray_loses(COUNT, "past the end of x");
    assert_ptr_equal(job.first_other, job.other);
}

static void assert_nothing_moves(void)
{
    job.desc.flags &= ~(uint32_t)KILN_TUNE_ALL_LISTED;
    assert_fails(tune(), KILN_ERROR_INVALID, "set KILN_TUNE_ALL_LISTED");
    assert_null(job.first_x);
    job.desc.flags |= KILN_TUNE_ALL_LISTED;
    assert_the_fastest_wins();
    assert_ptr_equal(job.first_x, job.x);
    assert_ptr_equal(job.first_other, job.other);
}

TEST(a_range_moves_with_its_end)
{
    static const char *const kernels[] = {"touch_range", "touch_bounds", "touch_reversed"};
    job.other = job.x + COUNT;
    for (int has_neighbour = 0; has_neighbour < 2; has_neighbour++) {
        for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
            job.kernel = kernels[i];
            assert_the_stray_loses(COUNT, "past the end of x");
            assert_ptr_equal(job.first_other, job.first_x + COUNT);
        }
        add_buffer(job.other, COUNT, 0);
    }
}

TEST(a_range_is_never_torn_from_an_end_that_might_be_something_else)
{
    job.kernel = "touch_range";
    job.other = job.x + COUNT + 5;
    assert_nothing_moves();

    job.kernel = "touch_limited";
    assert_nothing_moves();

    job.kernel = "touch_list_ends";
    job.list[0] = job.x;
    job.list[1] = job.x + COUNT / 2;
    assert_nothing_moves();

    job.kernel = "touch_backwards";
    job.other = job.x + COUNT;
    assert_nothing_moves();
    add_buffer(job.other, COUNT, 0);
    assert_nothing_moves();

    job.kernel = "touch_list";
    job.other = job.memory;
    memcpy((void *)job.list, (const void *)(float *[]){job.x, job.x + COUNT, job.x + COUNT}, sizeof(float *[3]));
    assert_nothing_moves();
}

TEST(nothing_moves_that_the_kernel_could_find_another_way)
{
    add_buffer(job.memory, 8, 0);
    job.kernel = "touch_table";
    assert_nothing_moves();

    job.kernel = "touch";
    job.buffers[1].address = job.memory + 8; /* by its distance from x */
    assert_nothing_moves();

    job.buffers[1] = (kiln_buffer){job.memory, sizeof(float[ROOM]), .flags = KILN_BUFFER_READ_ONLY};
    assert_nothing_moves();

    job.buffers[1] = (kiln_buffer){job.memory, sizeof(float *[4]), .type = KILN_TYPE_INT64};
    ((float **)job.memory)[3] = job.x + 9;
    assert_nothing_moves();
}

TEST(a_device_with_no_room_for_stand_ins_tunes_only_if_the_caller_vouches)
{
    sim->fail_calls("cuMemAllocAsync", 2, 100, CUDA_ERROR_OUT_OF_MEMORY);
    assert_fails(tune(), KILN_ERROR_INVALID, "the device has no room");
    sim->fail_calls("cuMemAllocAsync", 2, 100, CUDA_ERROR_OUT_OF_MEMORY);
    job.desc.flags |= KILN_TUNE_ALL_LISTED;
    assert_the_fastest_wins();
    assert_ptr_equal(job.first_x, job.x);
    assert_ptr_equal(job.first_other, job.other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        JOB_TEST(one_that_writes_outside_a_buffer_loses_and_harms_nothing),
        JOB_TEST(the_first_is_not_trusted_to_do_so),
        JOB_TEST(zeros_beside_a_buffer_hide_no_write),
        JOB_TEST(a_write_that_adds_nothing_shows),
        JOB_TEST(the_row_after_a_strided_view_is_watched_however_far),
        JOB_TEST(an_input_that_is_not_const_stays_where_it_is),
        JOB_TEST(a_copy_from_the_margin_of_another_stand_in_shows),
        JOB_TEST(scratch_that_follows_at_once_hides_no_write),
        JOB_TEST(indices_have_their_real_neighbours),
        JOB_TEST(so_do_floats_that_steer_the_kernel),
        JOB_TEST(zeros_beside_integers_that_steer_nothing_hide_no_write),
        JOB_TEST(a_kernel_may_read_anywhere_in_its_allocation),
        JOB_TEST(the_parts_of_an_array_move_as_one),
        JOB_TEST(pointers_in_a_struct_move_too),
        JOB_TEST(a_large_pool_hides_no_write),
        JOB_TEST(the_arrays_of_a_list_move_however_many_and_deep),
        JOB_TEST(so_do_those_of_a_table_in_device_memory),
        JOB_TEST(what_a_tensor_map_leads_to_stays_and_the_rest_moves),
        JOB_TEST(a_range_moves_with_its_end),
        JOB_TEST(a_range_is_never_torn_from_an_end_that_might_be_something_else),
        JOB_TEST(nothing_moves_that_the_kernel_could_find_another_way),
        JOB_TEST(a_device_with_no_room_for_stand_ins_tunes_only_if_the_caller_vouches),
    };
    return RIG_RUN(tests);
}
