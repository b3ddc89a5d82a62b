/* Which configuration wins: times, noise, constraints, failures and budgets. */
#include "script.h"

#include <math.h>

static void assert_takes(unsigned n, double microseconds)
{
    assert_true(fabs(result_for(n)->seconds * 1e6 - microseconds) < 0.01);
}

TEST(the_fastest_wins_and_the_slow_leave_early)
{
    SET_TIMES(300, 101, 100, 900, 110);
    assert_ok(tune());
    assert_int_equal(winner(), 2);
    assert_int_equal(script.tuning.result_count, 5);
    assert_int_equal(script.tuning.trials, script.runs);
    assert_int_equal(script.reports, 5);
    assert_int_equal(script.last_total, 5);
    assert_takes(2, 100);
    assert_takes(3, 900);
    assert_int_equal(result_for(3)->flags, 0);
    assert_int_equal(result_for(4)->flags, KILN_RESULT_FINALIST);
    assert_true(script.steps[3].runs <= 5);
    assert_true(result_for(4)->samples < result_for(1)->samples);
    assert_string_equal(kiln_kernel_spelling(script.tuning.kernel), "add");
}

static uint64_t seed;

static double uniform(void)
{
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (double)(seed >> 40) / (1 << 24);
}

static double jitter_and_spikes(unsigned n)
{
    (void)n;
    return 4 * uniform() + (uniform() < 0.15 ? 500 * uniform() : 0);
}

TEST(jitter_and_spikes_do_not_choose)
{
    SET_TIMES(103, 102.5, 104, 150, 100, 102.5, 106, 103);
    script.noise = jitter_and_spikes;
    script.desc.flags = KILN_TUNE_AFRESH;
    for (uint64_t round = 1; round <= 40; round++) {
        seed = round;
        assert_ok(tune());
        assert_int_equal(winner(), 4);
    }
}

static unsigned began, burst_length;

static double burst(unsigned n)
{
    if (n == 2 && !began)
        began = script.runs;
    return began && script.runs < began + burst_length ? 1000 : 0;
}

TEST(a_burst_of_other_work_does_not_drop_the_fastest)
{
    SET_TIMES(120, 130, 100, 140);
    script.noise = burst;
    script.desc.flags = KILN_TUNE_AFRESH;
    for (burst_length = 1; burst_length <= 14; burst_length++) {
        began = 0;
        assert_ok(tune());
        assert_int_equal(winner(), 2);
    }
}

static double warming(unsigned n)
{
    (void)n;
    return 0.1 * script.runs;
}

TEST(a_device_that_slows_does_not_favour_the_early)
{
    SET_TIMES(102, 103, 103, 103, 103, 103, 103, 100);
    script.noise = warming;
    assert_ok(tune());
    assert_int_equal(winner(), 7);
}

static int (*plain_prepare)(void *, const uint32_t *, kiln_kernel *, kiln_trial *);

static int prepare_and_stall(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    sim->stall_launches(choice[0] == 1 ? 2 : 0, 0.005);
    return plain_prepare(user, choice, kernel, trial);
}

TEST(a_host_that_is_late_is_not_timed)
{
    SET_TIMES(105, 100);
    plain_prepare = script.desc.prepare;
    script.desc.prepare = prepare_and_stall;
    assert_ok(tune());
    assert_int_equal(winner(), 1);
    assert_takes(1, 100);
}

TEST(what_does_not_build_launch_or_agree_is_dropped_with_its_reason)
{
    SET_TIMES(1, 100, 2, 3, 4, 90, 5);
    script.steps[0].kernel = "add_as<13>";
    script.steps[2].threads = 2048;
    script.steps[3].error = 1;
    script.steps[4].kernel = "absent";
    script.steps[5].kernel = "add_as<5>";
    script.steps[6].prepare_answer = KILN_TUNE_DROP;
    assert_ok(tune());
    assert_int_equal(winner(), 5);
    const uint32_t states[] = {KILN_RESULT_NO_BUILD, KILN_RESULT_TIMED, KILN_RESULT_NO_LAUNCH, KILN_RESULT_WRONG,
                               KILN_RESULT_NO_BUILD, KILN_RESULT_TIMED, KILN_RESULT_NO_LAUNCH};
    const char *reasons[] = {
        "unlucky", "", "2048",       "element 999 of out is 1002, but the first that ran gave 1001",
        "absent",  "", "not aligned"};
    for (unsigned n = 0; n < script.count; n++) {
        assert_int_equal(result_for(n)->state, states[n]);
        assert_contains(result_for(n)->reason, reasons[n]);
    }
    assert_data_is_as_it_was();
}

TEST(if_all_fail_so_does_the_call_and_nothing_is_held_against_them)
{
    for (int n = 0; n < 4; n++)
        script.steps[n].threads = 2048;
    assert_fails(tune(), KILN_ERROR_INVALID, "cannot tune adding: all 4 configurations failed:\nn=0: ");
    assert_null(script.tuning.winner);
    assert_null(script.tuning.kernel);
    assert_int_equal(script.tuning.result_count, 4);
    for (int n = 0; n < 4; n++)
        script.steps[n] = (struct step){.microseconds = 100 - n * 10};
    assert_ok(tune());
    assert_int_equal(winner(), 3);

    script.count = 1;
    script.steps[0].kernel = "add_as<13>";
    assert_fails(tune(), KILN_ERROR_COMPILE, "unlucky");
}

TEST(what_a_constraint_excludes_has_no_row)
{
    SET_TIMES(1, 100, 2, 90);
    script.steps[0].is_excluded = true;
    script.steps[2].prepare_answer = KILN_TUNE_EXCLUDE;
    for (int call = 0; call < 2; call++) {
        assert_ok(tune());
        assert_int_equal(winner(), 3);
        assert_int_equal(script.tuning.result_count, 2);
        assert_int_equal(script.runs > 0, call == 0);
    }
    for (int n = 0; n < 4; n++)
        script.steps[n].is_excluded = true;
    assert_fails(tune(), KILN_ERROR_INVALID, "exclude all 4");
}

static double valley(unsigned n, unsigned m)
{
    return 100 + 3 * fabs((double)n - 171) + 3 * fabs((double)m - 38);
}

TEST(a_large_space_is_searched_and_an_interrupted_search_resumes)
{
    USE_CACHE(.max_compiles = 2);
    script.count = script.second_count = MOST_STEPS;
    script.landscape = valley;
    script.stop_after = 600;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_int_equal(script.last_total, 0);
    bool has_found = false;
    for (size_t i = 0; i < script.tuning.result_count; i++)
        has_found |= script.tuning.results[i].choice[0] == 171 && script.tuning.results[i].choice[1] == 38;
    assert_true(has_found);

    script.stop_after = 8;
    assert_status(tune(), KILN_ERROR_CANCELLED);
    assert_int_equal(script.runs, 0);
}

TEST(a_budget_ends_the_search_and_only_a_larger_one_goes_on)
{
    script.count = script.second_count = MOST_STEPS;
    script.landscape = valley;
    script.desc.budget_ms = 1;
    assert_ok(tune());
    assert_in_range(script.tuning.result_count, 1, 1000);
    assert_ok(tune());
    assert_int_equal(script.runs, 0);
    script.desc.budget_ms = 100;
    assert_ok(tune());
    assert_true(script.runs > 0);
    script.desc.budget_ms = 50;
    assert_ok(tune());
    assert_int_equal(script.runs, 0);
}

TEST(a_budget_that_is_ample_tries_all)
{
    script.first = 165;
    script.count = 12;
    script.second_count = 40;
    script.landscape = valley;
    script.desc.budget_ms = 500000;
    assert_ok(tune());
    assert_int_equal(script.tuning.result_count, 480);
    assert_int_equal(winner(), 171);
    script.desc.budget_ms = 0;
    assert_ok(tune());
    assert_int_equal(script.runs, 0);
}

TEST(a_bad_description_is_refused)
{
    const kiln_tune_desc good = script.desc;
    static const char *const values[] = {"1", "2", "1"};
    static kiln_axis axes[64] = {{"a", values, 3}};
    script.desc.axes = axes;
    script.desc.axis_count = 1;
    assert_fails(tune(), KILN_ERROR_INVALID, "a has the value 1 twice");
    axes[0].value_count = 0;
    assert_fails(tune(), KILN_ERROR_INVALID, "no values");
    for (int i = 0; i < 64; i++)
        axes[i] = (kiln_axis){"a", values, 2};
    script.desc.axis_count = 2;
    assert_fails(tune(), KILN_ERROR_INVALID, "the axis a twice");
    script.desc.axis_count = 64;
    assert_fails(tune(), KILN_ERROR_LIMIT, "2^63");
    script.desc = good;
    script.desc.key_size = 0;
    assert_fails(tune(), KILN_ERROR_INVALID, "key_size is 0");
    script.desc = good;
    script.desc.prepare = NULL;
    assert_fails(tune(), KILN_ERROR_INVALID, "choose and prepare");
    script.desc = good;
    script.buffers[1].reserved[1] = 1;
    assert_fails(tune(), KILN_ERROR_INVALID, "buffer 1 has a reserved field");
    script.buffers[1].reserved[1] = 0;
    script.buffers[1].relative = 0.1;
    assert_fails(tune(), KILN_ERROR_INVALID, "buffer 1 has a tolerance, but not KILN_BUFFER_TOLERANCE");
    assert_fails(kiln_tune(cache, &good, &(kiln_tuning){0}), KILN_ERROR_INVALID, "struct_size");
    assert_fails(kiln_tune(NULL, &good, &script.tuning), KILN_ERROR_INVALID, "NULL");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT_TEST(the_fastest_wins_and_the_slow_leave_early),
        SCRIPT_TEST(jitter_and_spikes_do_not_choose),
        SCRIPT_TEST(a_burst_of_other_work_does_not_drop_the_fastest),
        SCRIPT_TEST(a_device_that_slows_does_not_favour_the_early),
        SCRIPT_TEST(a_host_that_is_late_is_not_timed),
        SCRIPT_TEST(what_does_not_build_launch_or_agree_is_dropped_with_its_reason),
        SCRIPT_TEST(if_all_fail_so_does_the_call_and_nothing_is_held_against_them),
        SCRIPT_TEST(what_a_constraint_excludes_has_no_row),
        SCRIPT_TEST(a_large_space_is_searched_and_an_interrupted_search_resumes),
        SCRIPT_TEST(a_budget_ends_the_search_and_only_a_larger_one_goes_on),
        SCRIPT_TEST(a_budget_that_is_ample_tries_all),
        SCRIPT_TEST(a_bad_description_is_refused),
    };
    return RIG_RUN(tests);
}
