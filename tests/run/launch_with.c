/* Launches that keep their order with other streams, or bring bytes along; and asking where memory is. */
#include "rigs/driver/rig.h"

#define EXTRAS(...) (&(kiln_launch_extras){.struct_size = sizeof(kiln_launch_extras), __VA_ARGS__})
#define ONE_THREAD(...) (&CONFIG(.grid.x = 1, .block.x = 1, __VA_ARGS__))

static bool copy_model(const struct sim_run *run)
{
    *MODEL_ARG(run, 0, int *) = *MODEL_ARG(run, 1, const int *);
    return true;
}

static kiln_kernel *copier(void)
{
    if (sim)
        sim->model("copy_cell", copy_model);
    return kernel_of(
        KILN_PROGRAM_DESC(.source = "__global__ void copy_cell(int *to, const int *from) { *to = *from; }"),
        "copy_cell");
}

TEST(an_upload_is_there_for_its_launch)
{
    int *out = cell_in(primary), *from = NULL, value = 7;
    kiln_arg args[] = {KILN_TYPED(out), KILN_TYPED(from)};
    kiln_upload upload = {&value, sizeof value, &from};
    assert_ok(kiln_launch_with(copier(), ONE_THREAD(), args, 2, EXTRAS(.uploads = &upload, .upload_count = 1)));
    value = 8;
    assert_int_equal(read_cell(primary, out), 7);

    from = cell_in(primary);
    kiln_copy copy = {from, out, sizeof *out};
    assert_ok(kiln_launch_with(copier(), ONE_THREAD(), args, 2, EXTRAS(.copies = &copy, .copy_count = 1)));
    assert_int_equal(read_cell(primary, from), 7);

    upload.size = 0;
    assert_fails(kiln_launch_with(copier(), ONE_THREAD(), args, 2, EXTRAS(.uploads = &upload, .upload_count = 1)),
                 KILN_ERROR_INVALID, "upload 0");
    assert_fails(kiln_launch_with(copier(), ONE_THREAD(), args, 2, EXTRAS(.stream_count = 1)), KILN_ERROR_INVALID,
                 "no list");
}

TEST(a_launch_waits_for_the_other_streams)
{
    skip_unless(!sim); /* where the wait would block this thread */
    kiln_kernel *put = tagged(100, "put");
    CUstream own = stream_in(primary), other = stream_in(primary);
    int *out = cell_in(primary), value = 1;
    kiln_arg args[] = {KILN_TYPED(out), KILN_TYPED(value)};
    assert_ok(kiln_preload(&put, 1, NULL));

    struct spin *spin = start_spinning(tagged(100, "spin"), other);
    assert_ok(
        kiln_launch_with(put, ONE_THREAD(.target.stream = own), args, 2, EXTRAS(.streams = &other, .stream_count = 1)));
    assert_int_equal(cuStreamQuery(own), CUDA_ERROR_NOT_READY);
    stop_spinning(spin, other);
    assert_int_equal(read_cell(primary, out), 101);
}

TEST(locating_tells_the_device_and_starts_nothing)
{
    kiln_location found = {.struct_size = sizeof found};
    int on_the_host = 0;
    assert_ok(kiln_cache_locate(cache, NULL, cell_in(primary), &found));
    assert_int_equal(found.device, 0);
    assert_int_equal(strtoul(found.arch + 3, NULL, 10), sm_of(0));
    assert_ok(kiln_cache_locate(cache, NULL, &on_the_host, &found));
    assert_int_equal(found.device, KILN_NO_DEVICE);

    need_devices(2);
    assert_ok(kiln_cache_locate(cache, &(kiln_target){.device = KILN_DEVICE(1)}, NULL, &found));
    assert_int_equal(found.device, 1);
    assert_false(primary_is_active(1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(an_upload_is_there_for_its_launch),
        RIG_TEST(a_launch_waits_for_the_other_streams),
        RIG_TEST(locating_tells_the_device_and_starts_nothing),
    };
    return RIG_RUN(tests);
}
