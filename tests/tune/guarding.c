/* The caller's data during a tuning, and how outputs are checked. */
#include "script.h"

#include "support/scratch.h"

#include <string.h>

TEST(each_launch_finds_the_data_as_the_caller_left_it)
{
    script.steps[2].kernel = "add_and_spoil<1>";
    assert_ok(tune());
    assert_int_equal(script.dirty_runs, 0);
    assert_data_is_as_it_was();
    assert_contains(result_for(2)->reason, "element 0 of buffer 1 is -1, but the first that ran gave 1");
}

static unsigned long allocations_of_a_tuning(void)
{
    unsigned long before = sim->calls("cuMemAllocAsync"), freed = sim->calls("cuMemFreeAsync");
    script.desc.flags = KILN_TUNE_AFRESH | KILN_TUNE_ALL_LISTED;
    assert_ok(tune());
    assert_int_equal(sim->calls("cuMemFreeAsync") - freed, sim->calls("cuMemAllocAsync") - before);
    return sim->calls("cuMemAllocAsync") - before;
}

TEST(only_what_may_be_written_is_copied)
{
    int *unmentioned = cell_in(primary);
    assert_int_equal(allocations_of_a_tuning(), 3); /* the output, its stand-in, and what empties the L2 cache */
    script.buffers[script.desc.buffer_count++] = (kiln_buffer){unmentioned, .size = sizeof *unmentioned};
    script.buffers[2].flags = KILN_BUFFER_READ_ONLY;
    assert_int_equal(allocations_of_a_tuning(), 3);
    script.buffers[2].flags = 0;
    assert_int_equal(allocations_of_a_tuning(), 3); /* two copies, and no stand-in */
}

TEST(buffers_may_overlap)
{
    script.buffers[script.desc.buffer_count++] = (kiln_buffer){script.out + 1, 40, .type = KILN_TYPE_FLOAT32};
    assert_ok(tune());
    assert_int_equal(script.dirty_runs, 0);
    assert_data_is_as_it_was();
}

TEST(a_written_pointer_outside_the_buffers_is_refused)
{
    script.desc.buffers = script.buffers + 1;
    script.desc.buffer_count = 1;
    assert_fails(tune(), KILN_ERROR_INVALID, "may write through argument 0");
    assert_int_equal(script.runs, 0);
}

TEST(the_programs_variables_are_restored)
{
    kiln_program *program = program_of(&script.program);
    int calls = 7;
    assert_ok(kiln_program_write(program, NULL, "calls", &calls, sizeof calls, 0));
    script.steps[1].kernel = "add_and_count<1>";
    script.steps[2].kernel = "add_and_count<2>";
    assert_ok(tune());
    assert_true(script.steps[1].runs > 0 && script.steps[2].runs > 0);
    assert_ok(kiln_program_read(program, NULL, "calls", &calls, sizeof calls, 0));
    assert_int_equal(calls, 7);
}

static bool count_model(const struct sim_run *run)
{
    unsigned n = MODEL_ARG(run, 2, unsigned);
    *(int *)run->global(run, "calls") += n == 1 ? 2 : 1;
    run->take(run, script.steps[n].microseconds / 1e6);
    return true;
}

TEST(a_variable_is_an_output_unless_it_is_named_as_scratch)
{
    sim->model("tally", count_model);
    script.program.source =
        "__device__ int calls;\n"
        "template <int> __global__ void tally(float *, const float *, unsigned n, unsigned) { calls += n; }\n"
        "template <int> __global__ void none(float *, const float *, unsigned, unsigned) {}";
    SET_TIMES(100, 10, 50, 1);
    for (int i = 0; i < 4; i++)
        script.steps[i].kernel = scratch_printf("%s<%d>", i < 3 ? "tally" : "none", i);
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_contains(result_for(1)->reason, "element 0 of the variable calls is 2, but the first that ran gave 1");
    assert_contains(result_for(3)->reason, "it does not write the variable calls");
    script.count = 3;
    script.desc.scratch_variables = (const char *[]){"calls"};
    script.desc.scratch_variable_count = 1;
    assert_ok(tune());
    assert_int_equal(winner(), 1);
}

TEST(what_is_written_through_a_pointer_to_const_is_restored)
{
    script.program.source = "__global__ void add_and_spoil(float *out, const float *in, unsigned n, unsigned m)\n"
                            "{ *out += in[n]; ((float *)in)[m] = 1; }";
    for (int i = 0; i < 4; i++)
        script.steps[i].kernel = "add_and_spoil";
    assert_ok(tune());
    assert_int_equal(script.dirty_runs, 1); /* that which tries whether it may be cleared */
    assert_data_is_as_it_was();
    script.desc.buffer_count = 1;
    script.desc.flags = KILN_TUNE_AFRESH;
    assert_fails(tune(), KILN_ERROR_INVALID, "may write through argument 1");
}

TEST(a_full_device_has_its_copies_kept_on_the_host)
{
    sim->fail_calls("cuMemAllocAsync", 1, 100, CUDA_ERROR_OUT_OF_MEMORY);
    script.desc.flags = KILN_TUNE_ALL_LISTED;
    assert_ok(tune());
    assert_int_equal(script.dirty_runs, 0);
    assert_data_is_as_it_was();
}

TEST(rounding_is_forgiven_and_the_caller_can_say_how_much)
{
    SET_TIMES(100, 90, 80);
    script.steps[1].error = 0.01F;
    script.steps[2].error = 1;
    assert_ok(tune());
    assert_int_equal(winner(), 1);
    script.buffers[0].flags = KILN_BUFFER_TOLERANCE;
    assert_ok(tune());
    assert_int_equal(winner(), 0);
    script.buffers[0].absolute = 2;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    script.buffers[0] = (kiln_buffer){script.out, sizeof(float[COUNT]), .flags = KILN_BUFFER_SCRATCH};
    script.steps[2].error = 1000;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_data_is_as_it_was();
}

static int references;

static int add_in_place(void *user)
{
    (void)user;
    references++;
    for (int i = 0; i < COUNT; i++)
        script.out[i] += script.in[i];
    return script.stop_after ? KILN_TUNE_STOP : KILN_TUNE_GO;
}

static void assert_the_reference_overrules_the_first(void)
{
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_contains(result_for(0)->reason, "but the reference has 1001");
    assert_int_equal(script.dirty_runs, 0);
    assert_data_is_as_it_was();
}

TEST(a_reference_overrules_the_first_and_what_was_stored_without_it)
{
    static float right[COUNT];
    SET_TIMES(10, 100, 90);
    script.steps[0].error = 5;
    assert_ok(tune());
    assert_int_equal(winner(), 0);
    for (int i = 0; i < COUNT; i++)
        right[i] = 1001;
    script.buffers[0].reference = right;
    assert_the_reference_overrules_the_first();
}

TEST(a_reference_can_work_in_place_and_only_when_it_is_needed)
{
    SET_TIMES(10, 100, 90);
    script.steps[0].error = 5;
    script.desc.reference = add_in_place;
    script.stop_after = 1;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_data_is_as_it_was();
    script.stop_after = 0;
    references = 0;
    assert_the_reference_overrules_the_first();
    assert_the_reference_overrules_the_first();
    assert_int_equal(references, 1);
}

static void assert_the_idle_one_is_dropped(void)
{
    script.overwrites = true;
    script_allocate();
    SET_TIMES(100, 1, 90);
    script.steps[1].is_idle = true;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_int_equal(result_for(1)->state, KILN_RESULT_WRONG);
    assert_data_is_as_it_was();
}

TEST(an_output_that_holds_the_answer_does_not_pass_a_kernel_that_writes_nothing)
{
    assert_the_idle_one_is_dropped();
}

TEST(such_an_output_is_told_from_an_input_that_is_not_const)
{
    script.program.source = "__global__ void add(float *out, float *in, unsigned n, unsigned m) { *out = in[n + m]; }";
    assert_the_idle_one_is_dropped();
}

static void use_integers(const char *body)
{
    script.program.source =
        scratch_printf("__global__ void add(int *out, int *in, unsigned n, unsigned m) { %s }", body);
    script.overwrites = true;
    script_allocate();
    script.buffers[0].type = script.buffers[1].type = KILN_TYPE_INT32;
    script.desc.flags = KILN_TUNE_AFRESH;
}

static int leave_the_answer(void *user)
{
    (void)user;
    return KILN_TUNE_GO;
}

TEST(integers_that_hold_the_answer_hide_no_missing_write)
{
    const char *bodies[] = {"out[n] = in[m];", "atomicMax(out + n, in[m]);"};
    SET_TIMES(100, 1, 90);
    for (int i = 0; i < 4; i++) {
        use_integers(bodies[i % 2]);
        script.steps[0].is_idle = i >= 2;
        script.steps[0].microseconds = i >= 2 ? 2 : 100;
        script.steps[1].is_idle = true;
        script.desc.reference = i >= 2 ? leave_the_answer : NULL;
        assert_ok(tune());
        assert_int_equal(winner(), 2);
        assert_int_equal(result_for(1)->state, KILN_RESULT_WRONG);
        assert_data_is_as_it_was();
    }
}

static void assert_the_one_that_leaves_three_out_loses(void)
{
    SET_TIMES(100, 1, 90);
    script.steps[1].left_out = 3;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
}

TEST(a_part_of_the_answer_hides_no_missing_write)
{
    use_integers("out[n] = in[m];");
    script.out[5] = 0;
    assert_the_one_that_leaves_three_out_loses();
    assert_contains(result_for(1)->reason, "element 997 of out is 0");
}

TEST(zeros_that_are_the_answer_hide_no_missing_write)
{
    use_integers("out[n] = in[m];");
    memset(script.out, 0, sizeof(float[COUNT]));
    memset(script.in + COUNT - 3, 0, sizeof(float[3]));
    assert_the_one_that_leaves_three_out_loses();
    assert_contains(result_for(1)->reason, "it writes 3 fewer elements of out");
}

TEST(an_output_that_is_read_and_holds_most_of_the_answer_hides_no_missing_write)
{
    script.overwrites = true;
    script_allocate();
    script.out[5] = 0;
    assert_the_one_that_leaves_three_out_loses();
    assert_contains(result_for(1)->reason, "element 997 of out is 0");
}

TEST(an_update_below_the_tolerance_may_not_be_left_out)
{
    for (int i = 0; i < COUNT; i++)
        script.in[i] = 0.05F;
    assert_the_one_that_leaves_three_out_loses();
    assert_contains(result_for(1)->reason, "element 997 of out is left at 3, but the first that ran gave 3.05");
}

TEST(an_update_that_a_cleared_input_takes_away_is_not_missed)
{
    script.program.source =
        "__global__ void add(float *out, float *in, unsigned n, unsigned m) { *out += in[n]; in[m] = 1; }";
    for (int i = 0; i < COUNT; i++)
        script.in[i] = 0.05F;
    assert_ok(tune());
    for (unsigned n = 0; n < script.count; n++)
        assert_int_equal(result_for(n)->state, KILN_RESULT_TIMED);
}

TEST(tuning_on_zeros_hides_no_missing_write)
{
    script.overwrites = true;
    memset(script.in, 0, sizeof(float[COUNT]));
    memset(script.out, 0, sizeof(float[COUNT]));
    assert_the_one_that_leaves_three_out_loses();
    assert_memory_equal(script.out, script.in, sizeof(float[COUNT]));
}

TEST(many_buffers_take_no_more_launches_than_a_few)
{
    static kiln_buffer buffers[100];
    unsigned runs[2];
    memcpy(buffers, script.buffers, sizeof(kiln_buffer[2]));
    for (int i = 2; i < 100; i++) {
        buffers[i] = (kiln_buffer){script.out + i, sizeof(float), .type = KILN_TYPE_FLOAT32};
        script.in[i] = 0.05F; /* so that it nearly holds its answer */
    }
    script.desc.buffers = buffers;
    script.desc.flags = KILN_TUNE_AFRESH;
    for (int i = 0; i < 2; i++) {
        script.desc.buffer_count = i ? 100 : 70;
        assert_ok(tune());
        runs[i] = script.runs;
    }
    assert_int_equal(runs[0], runs[1]);
}

TEST(an_input_that_cannot_be_followed_is_never_cleared)
{
    script.program.source =
        "__device__ __noinline__ float at(const float *p, unsigned i) { return p[i]; }\n"
        "__global__ void add(float *out, const float *in, unsigned n, unsigned m) { *out += at(in, n + m); }";
    assert_ok(tune());
    assert_int_equal(script.dirty_runs, 0);
}

TEST(where_the_data_shows_nothing_the_first_that_runs_wins)
{
    memset(script.in, 0, sizeof(float[COUNT]));
    memset(script.out, 0, sizeof(float[COUNT]));
    SET_TIMES(1, 100, 1, 90);
    script.steps[0].threads = 2048;
    script.steps[2].is_idle = true;
    for (int i = 0; i < 2; i++) {
        assert_ok(tune());
        assert_int_equal(winner(), 1);
    }
    assert_int_equal(script.runs, 0);
}

TEST(an_update_as_small_as_rounding_shows_nothing)
{
    for (int i = 0; i < COUNT; i++)
        script.in[i] = 0.001F;
    SET_TIMES(100, 1, 90);
    script.steps[1].left_out = 3;
    assert_ok(tune());
    assert_int_equal(winner(), 0);
}

TEST(scratch_excuses_no_other_output_from_being_checked)
{
    int *workspace = cell_in(primary);
    script.buffers[script.desc.buffer_count++] =
        (kiln_buffer){workspace, sizeof *workspace, .flags = KILN_BUFFER_SCRATCH};
    script.desc.flags = KILN_TUNE_ALL_LISTED;
    where_the_data_shows_nothing_the_first_that_runs_wins(state);
}

TEST(the_fastest_wins_if_all_that_is_written_is_scratch)
{
    script.program.source = "__global__ void add(float *out, float *in, unsigned n, unsigned m) { *out = in[n + m]; }";
    script.buffers[0].flags = KILN_BUFFER_SCRATCH;
    SET_TIMES(100, 10, 90);
    assert_ok(tune());
    assert_int_equal(winner(), 1);
}

static bool own_model(const struct sim_run *run)
{
    unsigned n = MODEL_ARG(run, 2, unsigned);
    *(int *)run->global(run, "_Z5totalIfE") += n == 1 ? 2 : 1;
    *(int *)run->global(run, (const char *[]){"_Z3ownILi0EE", "_Z3ownILi1EE", "_Z3ownILi2EE"}[n]) += 1 + (int)n;
    run->take(run, script.steps[n].microseconds / 1e6);
    return true;
}

TEST(a_variable_template_is_compared_where_configurations_share_it)
{
    sim->model("gauge", own_model);
    script.program.source = "template <class> __device__ int total; template <int> __device__ int own;\n"
                            "template <int N> __global__ void gauge(float *, const float *, unsigned n, unsigned) { "
                            "total<float> += n, own<N>++; }";
    SET_TIMES(100, 10, 50);
    for (int i = 0; i < 3; i++)
        script.steps[i].kernel = scratch_printf("gauge<%d>", i);
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_contains(result_for(1)->reason, "the variable total<float> is 2");
}

TEST(what_could_send_a_kernel_astray_is_never_cleared)
{
    const char *bodies[] = {"while (atomicCAS(out + n, -1, in[m]) != -1) n++;",
                            "if (!out[n]) __trap(); out[m] = in[m];"};
    script.desc.flags = KILN_TUNE_AFRESH;
    for (int i = 0; i < 2; i++) {
        use_integers(bodies[i]);
        assert_ok(tune());
        assert_int_equal(script.dirty_runs, 0);
    }
}

static double differ_each_time(unsigned n)
{
    script.steps[n].error++;
    return 0;
}

TEST(a_kernel_that_differs_from_run_to_run_is_said_to)
{
    script.count = 1;
    script.noise = differ_each_time;
    assert_fails(tune(), KILN_ERROR_INVALID, "differs from run to run");
}

TEST(clearing_does_not_pass_a_kernel_that_adds_to_what_the_output_held)
{
    script.overwrites = true;
    script_allocate();
    SET_TIMES(100, 1, 90);
    script.steps[1].accumulates = true;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
}

static double go_wrong_later(unsigned n)
{
    script.steps[1].error = script.steps[1].error || n == 2 ? 1 : 0;
    return 0;
}

TEST(a_finalist_is_checked_again)
{
    SET_TIMES(100, 10, 90);
    script.noise = go_wrong_later;
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_int_equal(result_for(1)->state, KILN_RESULT_WRONG);
}

TEST(a_driver_call_that_fails_leaves_the_data_and_the_context_stack)
{
    SET_TIMES(100, 200);
    script.desc.flags = KILN_TUNE_AFRESH;
    assert_ok(tune());
    struct stack before = context_stack();
    for (unsigned skip = 0;; skip++) {
        sim->fail_calls(NULL, skip, 1, CUDA_ERROR_UNKNOWN);
        kiln_status status = tune();
        const char *failed = sim->failed_call();
        sim->fail_calls(NULL, 0, 0, CUDA_SUCCESS);
        assert_int_equal(script.dirty_runs, 0);
        assert_data_is_as_it_was();
        assert_stack_is(before);
        assert_int_equal(status == KILN_OK, script.tuning.winner != NULL);
        if (!failed)
            break;
    }
}

static unsigned asked, interrupt_at;

static int interrupted(void *user)
{
    (void)user;
    if (++asked != interrupt_at)
        return 0;
    script.steps[1].hangs = false;
    return 1;
}

TEST(an_interrupt_at_any_time_leaves_the_data)
{
    SET_TIMES(100, 200);
    USE_CACHE(.interrupted = interrupted);
    script.desc.flags = KILN_TUNE_AFRESH;
    assert_ok(tune());
    for (interrupt_at = 1;; interrupt_at++) {
        asked = 0;
        kiln_status status = tune();
        assert_data_is_as_it_was();
        if (asked < interrupt_at)
            break;
        assert_fails(status, KILN_ERROR_CANCELLED, "it was stopped");
    }
    assert_true(interrupt_at > 10);
    interrupt_at = 0;
}

static int interrupt_a_hang(void *user)
{
    (void)user;
    bool is_hanging = script.steps[1].hangs && sim->last_launch().params[2 * sizeof(void *)] == 1;
    script.steps[1].hangs &= !is_hanging;
    return is_hanging;
}

TEST(a_kernel_that_goes_on_and_on_can_be_interrupted)
{
    USE_CACHE(.interrupted = interrupt_a_hang);
    script.count = 1;
    assert_ok(tune());
    script.count = 2;
    script.steps[1].hangs = true;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    CU(cuCtxSynchronize());
    assert_int_equal(script.steps[1].runs, 1);
    assert_data_is_as_it_was();
}

/* The simulator frees nothing while a kernel runs. */
static void *end_the_hang_at_a_free(void *user)
{
    sim->await_held();
    script.steps[1].hangs = false;
    sim->resume();
    return user;
}

TEST(a_kernel_that_never_ends_is_named_and_then_skipped)
{
    pthread_t thread;
    sim->hold("cuMemFreeAsync");
    assert_int_equal(pthread_create(&thread, NULL, end_the_hang_at_a_free, NULL), 0);
    SET_TIMES(100, 10, 90);
    script.steps[1].hangs = true;
    assert_fails(tune(), KILN_ERROR_DRIVER, "n=1 hangs: it had not ended after 10 s");
    pthread_join(thread, NULL);
    CU(cuCtxSynchronize());
    assert_data_is_as_it_was();
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_int_equal(result_for(1)->state, KILN_RESULT_FATAL);
}

static int interrupt_always(void *user)
{
    (void)user;
    return ++asked > 20;
}

TEST(a_wait_for_the_compiler_can_be_interrupted)
{
    asked = 0;
    USE_COLD_CACHE(.interrupted = interrupt_always);
    shut_compile_gate();
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_int_equal(script.runs, 0);
}

TEST(trials_run_on_the_targets_stream_and_where_the_buffers_are)
{
    CUcontext other = new_context(0);
    CU(cuCtxPushCurrent(other));
    script_allocate();
    CU(cuCtxPopCurrent(&other));
    assert_ok(tune());
    assert_ptr_equal(sim->last_launch().context, other);
    assert_ptr_equal(current(), primary);

    static CUstream beside;
    beside = stream_in(other);
    script.desc.target.stream = stream_in(other);
    script.desc.streams = &beside;
    script.desc.stream_count = 1;
    script.desc.flags = KILN_TUNE_AFRESH;
    assert_ok(tune());
    assert_ptr_equal(sim->last_launch().stream, script.desc.target.stream);
}

struct rival {
    pthread_t thread;
    kiln_kernel *kernel;
    int *cell;
    CUstream stream;
    kiln_arg args[1];
    kiln_status status;
    double seconds;
};

static bool put_slowly(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = 1;
    run->take(run, 1e-4);
    return true;
}

static int choose_rivals(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    (void)choice;
    *kernel = ((struct rival *)user)->kernel;
    kiln_kernel_retain(*kernel);
    return KILN_TUNE_GO;
}

static int prepare_rivals(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    (void)choice, (void)kernel;
    *trial = (kiln_trial){.shape = {.grid.x = 1, .block.x = 1}, .args = ((struct rival *)user)->args, .arg_count = 1};
    return KILN_TUNE_GO;
}

static void *tune_as_rival(void *user)
{
    struct rival *rival = user;
    const kiln_axis axis = {"a", (const char *[]){"1", "2", "3", "4"}, 4};
    kiln_tuning tuning = {.struct_size = sizeof tuning};
    rival->args[0] = (kiln_arg)KILN_PTR(rival->cell);
    rival->status = kiln_tune(cache,
                              KILN_TUNE_DESC(.axes = &axis, .axis_count = 1, .choose = choose_rivals,
                                             .prepare = prepare_rivals, .user = rival, .target.stream = rival->stream,
                                             .buffers = &(kiln_buffer){rival->cell, .size = sizeof(int)},
                                             .buffer_count = 1, .flags = KILN_TUNE_AFRESH),
                              &tuning);
    for (size_t i = 0; i < tuning.result_count; i++)
        rival->seconds += tuning.results[i].seconds;
    kiln_tuning_free(&tuning);
    return NULL;
}

TEST(threads_that_tune_together_do_not_time_each_others_kernels)
{
    struct rival rivals[4];
    kiln_kernel *kernel = kernel_of(KILN_PROGRAM_DESC(.source = "__global__ void rival(int *p) { *p = 1; }"), "rival");
    sim->model("rival", put_slowly);
    for (int i = 0; i < 4; i++)
        rivals[i] = (struct rival){.kernel = kernel, .cell = cell_in(primary), .stream = stream_in(primary)};
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&rivals[i].thread, NULL, tune_as_rival, &rivals[i]), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(rivals[i].thread, NULL);
    for (int i = 0; i < 4; i++) {
        assert_ok(rivals[i].status);
        assert_in_range(rivals[i].seconds * 1e6 + 0.5, 400, 400);
        assert_int_equal(read_cell(primary, rivals[i].cell), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT_TEST(each_launch_finds_the_data_as_the_caller_left_it),
        SCRIPT_TEST(only_what_may_be_written_is_copied),
        SCRIPT_TEST(buffers_may_overlap),
        SCRIPT_TEST(a_written_pointer_outside_the_buffers_is_refused),
        SCRIPT_TEST(the_programs_variables_are_restored),
        SCRIPT_TEST(a_variable_is_an_output_unless_it_is_named_as_scratch),
        SCRIPT_TEST(what_is_written_through_a_pointer_to_const_is_restored),
        SCRIPT_TEST(a_full_device_has_its_copies_kept_on_the_host),
        SCRIPT_TEST(rounding_is_forgiven_and_the_caller_can_say_how_much),
        SCRIPT_TEST(a_reference_overrules_the_first_and_what_was_stored_without_it),
        SCRIPT_TEST(a_reference_can_work_in_place_and_only_when_it_is_needed),
        SCRIPT_TEST(an_output_that_holds_the_answer_does_not_pass_a_kernel_that_writes_nothing),
        SCRIPT_TEST(such_an_output_is_told_from_an_input_that_is_not_const),
        SCRIPT_TEST(integers_that_hold_the_answer_hide_no_missing_write),
        SCRIPT_TEST(a_part_of_the_answer_hides_no_missing_write),
        SCRIPT_TEST(zeros_that_are_the_answer_hide_no_missing_write),
        SCRIPT_TEST(an_output_that_is_read_and_holds_most_of_the_answer_hides_no_missing_write),
        SCRIPT_TEST(an_update_below_the_tolerance_may_not_be_left_out),
        SCRIPT_TEST(an_update_that_a_cleared_input_takes_away_is_not_missed),
        SCRIPT_TEST(tuning_on_zeros_hides_no_missing_write),
        SCRIPT_TEST(many_buffers_take_no_more_launches_than_a_few),
        SCRIPT_TEST(an_input_that_cannot_be_followed_is_never_cleared),
        SCRIPT_TEST(where_the_data_shows_nothing_the_first_that_runs_wins),
        SCRIPT_TEST(an_update_as_small_as_rounding_shows_nothing),
        SCRIPT_TEST(scratch_excuses_no_other_output_from_being_checked),
        SCRIPT_TEST(the_fastest_wins_if_all_that_is_written_is_scratch),
        SCRIPT_TEST(a_variable_template_is_compared_where_configurations_share_it),
        SCRIPT_TEST(what_could_send_a_kernel_astray_is_never_cleared),
        SCRIPT_TEST(a_kernel_that_differs_from_run_to_run_is_said_to),
        SCRIPT_TEST(clearing_does_not_pass_a_kernel_that_adds_to_what_the_output_held),
        SCRIPT_TEST(a_finalist_is_checked_again),
        SCRIPT_TEST(a_driver_call_that_fails_leaves_the_data_and_the_context_stack),
        SCRIPT_TEST(an_interrupt_at_any_time_leaves_the_data),
        SCRIPT_TEST(a_kernel_that_goes_on_and_on_can_be_interrupted),
        SCRIPT_TEST(a_kernel_that_never_ends_is_named_and_then_skipped),
        SCRIPT_TEST(a_wait_for_the_compiler_can_be_interrupted),
        SCRIPT_TEST(threads_that_tune_together_do_not_time_each_others_kernels),
        SCRIPT_TEST(trials_run_on_the_targets_stream_and_where_the_buffers_are),
    };
    return RIG_RUN(tests);
}
