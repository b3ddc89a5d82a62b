#include "script.h"

#include <stdio.h>
#include <string.h>

struct script script;

/* The golden files are of this text. */
static const char source[] = "__device__ int calls;\n"
                             "#define BODY { out[threadIdx.x] += in[n + m]; }\n"
                             "__global__ void add(float *out, const float *in, unsigned n, unsigned m) BODY\n"
                             "template <int N> __global__ void add_as(float *out, const float *in, unsigned n,\n"
                             "    unsigned m) { static_assert(N != 13, \"unlucky\"); BODY }\n"
                             "template <int N> __global__ void add_and_count(float *out, const float *in, unsigned n,\n"
                             "    unsigned m) { calls += N; BODY }\n"
                             "template <int N> __global__ void add_and_spoil(float *out, float *in, unsigned n,\n"
                             "    unsigned m) { in[0] = N; BODY }\n";

static float first_value(int i)
{
    return (float)(script.overwrites ? 2 * (i + 1) : 1000 - i);
}

static bool add_model(const struct sim_run *run)
{
    float *out = MODEL_ARG(run, 0, float *), *in = MODEL_ARG(run, 1, float *);
    unsigned n = MODEL_ARG(run, 2, unsigned), m = MODEL_ARG(run, 3, unsigned);
    struct step *step = &script.steps[n];
    if (step->hangs)
        return false;
    step->runs++;
    script.runs++;
    script.dirty_runs += out[1] != first_value(1) || in[0] != 1;
    for (int i = 0; i < COUNT - step->left_out && !step->is_idle; i++)
        out[i] = (script.overwrites && !step->accumulates ? in[i] : out[i]) + in[i];
    out[COUNT - 1] += step->error;
    if (strstr(run->launch->symbol, "spoil"))
        in[0] = -1;
    if (strstr(run->launch->symbol, "count"))
        ++*(int *)run->global(run, "calls");
    double microseconds = script.landscape ? script.landscape(n, m) : step->microseconds ? step->microseconds : 100;
    run->take(run, (microseconds + (script.noise ? script.noise(n) : 0)) / 1e6);
    if (step->kills)
        run->fault(run);
    return true;
}

static int choose(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    const struct step *step = &script.steps[script.first + choice[0]];
    kiln_program *program;
    (void)user;
    if (step->is_excluded)
        return KILN_TUNE_EXCLUDE;
    if (kiln_program_create(cache, &script.program, &program) != KILN_OK)
        return KILN_TUNE_STOP;
    kiln_status status = kiln_kernel_get(program, step->kernel ? step->kernel : "add", kernel);
    kiln_program_release(program);
    return status == KILN_OK ? KILN_TUNE_GO : KILN_TUNE_STOP;
}

static int prepare(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    static unsigned n, m;
    static kiln_arg args[] = {KILN_PTR(script.out), KILN_PTR(script.in), KILN_ARG(n), KILN_ARG(m)};
    (void)user, (void)kernel;
    n = script.first + choice[0];
    m = script.second_count ? choice[1] : 0;
    const struct step *step = &script.steps[n];
    *trial = (kiln_trial){.shape = {.grid.x = 1, .block.x = step->threads ? step->threads : 32},
                          .args = args,
                          .arg_count = 4,
                          .reason = "not aligned"};
    return step->prepare_answer;
}

static int progress(void *user, size_t done, size_t total, const kiln_result *result)
{
    (void)user;
    assert_int_equal(done, ++script.reports);
    assert_true(result->state != 0);
    script.last_total = total;
    return done == script.stop_after ? KILN_TUNE_STOP : KILN_TUNE_GO;
}

void script_allocate(void)
{
    CU(cuMemAlloc((CUdeviceptr *)&script.in, sizeof(float[COUNT])));
    CU(cuMemAlloc((CUdeviceptr *)&script.out, sizeof(float[COUNT])));
    for (int i = 0; i < COUNT; i++) {
        script.in[i] = (float)(i + 1);
        script.out[i] = first_value(i);
    }
    script.buffers[0] = (kiln_buffer){script.out, sizeof(float[COUNT]), KILN_TYPE_FLOAT32, .name = "out"};
    script.buffers[1] = (kiln_buffer){script.in, sizeof(float[COUNT]), .type = KILN_TYPE_FLOAT32};
}

int script_setup(void **state)
{
    static unsigned key;
    rig_setup(state);
    if (key++ == 0)
        sim->model("add", add_model);
    script = (struct script){.count = 4,
                             .program = *KILN_PROGRAM_DESC(.source = source),
                             .desc = *KILN_TUNE_DESC(.name = "adding", .key = &key, .key_size = sizeof key,
                                                     .choose = choose, .prepare = prepare, .progress = progress,
                                                     .buffers = script.buffers, .buffer_count = 2),
                             .tuning.struct_size = sizeof(kiln_tuning)};
    script_allocate();
    return 0;
}

int script_teardown(void **state)
{
    kiln_tuning_free(&script.tuning);
    sim->stall_launches(0, 0);
    return rig_teardown(state);
}

void set_times(const double *microseconds, size_t count)
{
    script.count = (unsigned)count;
    for (size_t i = 0; i < count; i++)
        script.steps[i].microseconds = microseconds[i];
}

kiln_status tune(void)
{
    static char texts[MOST_STEPS][4];
    static const char *values[MOST_STEPS];
    for (unsigned i = 0; i < MOST_STEPS; i++) {
        snprintf(texts[i], sizeof texts[i], "%u", i);
        values[i] = texts[i];
        script.steps[i].runs = 0;
    }
    const kiln_axis axes[] = {{"n", values + script.first, script.count}, {"m", values, script.second_count}};
    kiln_tune_desc desc = script.desc;
    desc.axes = desc.axes ? desc.axes : axes;
    desc.axis_count = desc.axis_count ? desc.axis_count : script.second_count ? 2 : 1;
    script.runs = script.dirty_runs = 0;
    script.reports = 0;
    kiln_tuning_free(&script.tuning);
    return kiln_tune(cache, &desc, &script.tuning);
}

unsigned winner(void)
{
    assert_non_null(script.tuning.winner);
    assert_non_null(script.tuning.kernel);
    return script.first + script.tuning.winner->choice[0];
}

const kiln_result *result_for(unsigned n)
{
    for (size_t i = 0; i < script.tuning.result_count; i++)
        if (script.first + script.tuning.results[i].choice[0] == n)
            return &script.tuning.results[i];
    return NULL;
}

void assert_data_is_as_it_was(void)
{
    for (int i = 0; i < COUNT; i++)
        assert_true(script.in[i] == (float)(i + 1) && script.out[i] == first_value(i));
}
