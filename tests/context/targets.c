/* Which context a call runs in, and that the caller's own is left alone. */
#include "rigs/driver/rig.h"

#include <stdio.h>
#include <stdlib.h>

static kiln_status launch_with_pointer(kiln_kernel *kernel, kiln_target target, int *out)
{
    int value = 7;
    return kiln_launch(kernel, KILN_LAUNCH_CONFIG(.target = target, .grid.x = 1, .block.x = 1),
                       (kiln_arg[]){KILN_PTR(out), KILN_ARG(value)}, 2);
}

static void assert_pointer_leads_to(kiln_kernel *kernel, kiln_target target, int *out, CUcontext context)
{
    struct stack before = context_stack();
    assert_ok(launch_with_pointer(kernel, target, out));
    assert_stack_is(before);
    if (sim)
        assert_ptr_equal(sim->last_launch().context, context);
    assert_int_equal(read_cell(context, out), 107);
}

static int *pool_cell_in(CUcontext context)
{
    CUdeviceptr cell;
    CUstream stream = stream_in(context);
    CU(cuCtxPushCurrent(context));
    CU(cuMemAllocAsync(&cell, sizeof(int), stream));
    CU(cuStreamSynchronize(stream));
    CU(cuCtxPopCurrent(&context));
    return (int *)cell;
}

TEST(launch_on_bare_thread_works_on_miss_and_hit_and_leaves_no_context)
{
    struct launcher launcher = {.kernel = tagged(100, "put"), .out = cell_in(primary)};
    for (launcher.value = 1; launcher.value <= 2; launcher.value++) {
        launcher_start(&launcher);
        assert_ok(launcher_finish(&launcher));
        assert_int_equal(read_cell(primary, launcher.out), 100 + launcher.value);
    }
    assert_int_equal(stats_of(cache).module_loads, 1);
}

TEST(launch_follows_the_current_context_on_every_call)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext contexts[] = {primary, new_context(0)};
    for (int i = 0; i < 4; i++) {
        CU(cuCtxSetCurrent(contexts[i % 2]));
        assert_runs_in(kernel, 100, contexts[i % 2]);
    }
    assert_int_equal(stats_of(cache).module_loads, 2);
}

TEST(launch_follows_a_device_switch)
{
    kiln_kernel *kernel = tagged(100, "put");
    for (int i = 0; i < 4; i++) {
        CU(cuCtxSetCurrent(primary_of(i % 2)));
        assert_runs_in(kernel, 100, primary_of(i % 2));
    }
}

TEST(threads_in_their_own_contexts_share_one_compile_and_load_once_each)
{
    enum { THREADS = 9 };
    USE_COLD_CACHE();
    CUcontext contexts[] = {primary, new_context(0), new_context(0)};
    struct launcher launchers[THREADS];
    for (int i = 0; i < THREADS; i++)
        launchers[i] = (struct launcher){
            .kernel = tagged(100, "put"), .current = contexts[i % 3], .out = cell_in(contexts[i % 3]), .value = i};
    shut_compile_gate();
    for (int i = 0; i < THREADS; i++)
        launcher_start(&launchers[i]);
    await_compile_at_gate();
    open_compile_gate();
    for (int i = 0; i < THREADS; i++)
        assert_ok(launcher_finish(&launchers[i]));
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(read_cell(launchers[i].current, launchers[i].out), 100 + i);
    assert_int_equal(stats_of(cache).compiles, 1);
    assert_int_equal(stats_of(cache).module_loads, 3);
}

TEST(thread_per_device_compiles_once_per_architecture_and_loads_once_per_context)
{
    need_devices(2);
    USE_COLD_CACHE();
    int devices = 0, architectures = 0;
    struct launcher launchers[16];
    CU(cuDeviceGetCount(&devices));
    assert_in_range(devices, 2, 16);
    for (int i = 0; i < devices; i++) {
        int first = 0;
        while (sm_of(first) != sm_of(i))
            first++;
        architectures += first == i;
        launchers[i] = (struct launcher){
            .kernel = tagged(100, "put"), .current = primary_of(i), .out = cell_in(primary_of(i)), .value = i};
        launcher_start(&launchers[i]);
    }
    for (int i = 0; i < devices; i++) {
        assert_ok(launcher_finish(&launchers[i]));
        assert_int_equal(read_cell(primary_of(i), launchers[i].out), 100 + i);
    }
    assert_int_equal(stats_of(cache).compiles, architectures);
    assert_int_equal(stats_of(cache).module_loads, devices);
}

TEST(failed_launch_is_reported_and_restores_the_stack)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    struct stack before = context_stack();
    assert_fails(launch_put(kernel, CONFIG(.target.context = other, .block.x = 2048), cell_in(other), 7),
                 KILN_ERROR_DRIVER, "CUDA_ERROR_INVALID_VALUE");
    assert_contains(kiln_error_message(), "cuLaunchKernel");
    assert_contains(kiln_error_message(), "put");
    assert_stack_is(before);
    assert_runs_in(kernel, 100, other, .target.context = other);
}

TEST(named_context_or_stream_wins_over_the_current_context)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CU(cuCtxPushCurrent(primary));
    assert_runs_in(kernel, 100, primary);
    assert_runs_in(kernel, 100, other, .target.context = other);
    assert_runs_in(kernel, 100, other, .target.stream = stream_in(other));
    assert_runs_in(kernel, 100, other, .target = {other, stream_in(other), KILN_DEVICE(0), {0}});
    assert_pointer_leads_to(kernel, (kiln_target){0}, cell_in(other), other);
}

TEST(stream_at_a_dead_streams_address_runs_in_its_own_context)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext contexts[] = {primary, new_context(0), new_context(0)};
    /* More streams than kiln remembers, so that they share its slots. */
    for (int i = 0; i < 300; i++) {
        CUstream stream;
        CU(cuCtxPushCurrent(contexts[i % 3]));
        CU(cuStreamCreate(&stream, CU_STREAM_DEFAULT));
        CU(cuCtxPopCurrent(&(CUcontext){NULL}));
        assert_runs_in(kernel, 100, contexts[i % 3], .target.stream = stream);
        assert_runs_in(kernel, 100, contexts[i % 3], .target.stream = stream);
        CU(cuStreamDestroy(stream));
    }
}

TEST(default_streams_belong_to_the_target)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CUstream streams[] = {NULL, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD};
    for (size_t i = 0; i < 3; i++) {
        assert_runs_in(kernel, 100, primary, .target.stream = streams[i]);
        assert_runs_in(kernel, 100, other, .target = {.context = other, .stream = streams[i]});
        if (sim)
            assert_ptr_equal(sim->last_launch().stream, streams[i]);
    }
}

TEST(named_device_means_the_current_context_on_it_or_else_its_primary)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CU(cuCtxSetCurrent(other));
    assert_runs_in(kernel, 100, other, .target.device = KILN_DEVICE(0));
    CU(cuCtxSetCurrent(NULL));
    assert_runs_in(kernel, 100, primary, .target.device = KILN_DEVICE(0));
}

TEST(launch_follows_data_to_another_device_and_starts_nothing_elsewhere)
{
    kiln_kernel *kernel = tagged(100, "put");
    int *cell = cell_in(primary_of(1));
    unsigned started = sim ? sim->contexts_started(0) + sim->contexts_started(2) : 0;
    assert_pointer_leads_to(kernel, (kiln_target){0}, cell, primary_of(1));
    assert_runs_in(kernel, 100, primary_of(1), .target.device = KILN_DEVICE(1));
    CU(cuCtxSetCurrent(NULL));
    assert_pointer_leads_to(kernel, (kiln_target){0}, cell_in(primary_of(1)), primary_of(1));
    if (sim)
        assert_int_equal(sim->contexts_started(0) + sim->contexts_started(2), started);
}

static void assert_pair_is_refused(int *first, int *second)
{
    const char *source = "extern \"C\" __global__ void copy(int *to, int *from) { *to = *from; }";
    struct stack before = context_stack();
    assert_fails(kiln_launch(kernel_of(KILN_PROGRAM_DESC(.source = source), "copy"),
                             KILN_LAUNCH_CONFIG(.grid.x = 1, .block.x = 1),
                             (kiln_arg[]){KILN_PTR(first), KILN_PTR(second)}, 2),
                 KILN_ERROR_CONTEXT, "argument 0");
    assert_contains(kiln_error_message(), "argument 1");
    assert_stack_is(before);
}

TEST(arguments_on_two_devices_are_refused)
{
    assert_pair_is_refused(cell_in(primary), cell_in(primary_of(1)));
    assert_pair_is_refused(pool_cell_in(primary_of(1)), cell_in(primary));
    assert_pair_is_refused(pool_cell_in(primary), pool_cell_in(primary_of(1)));
}

TEST(named_contexts_that_differ_are_refused_by_name)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    assert_pair_is_refused(cell_in(primary), cell_in(other));
    assert_fails(launch_with_pointer(kernel, (kiln_target){.context = primary, .stream = stream_in(other)}, NULL),
                 KILN_ERROR_CONTEXT, "stream");
    assert_contains(kiln_error_message(), "context");
    assert_fails(launch_with_pointer(kernel, (kiln_target){.stream = stream_in(other)}, cell_in(primary)),
                 KILN_ERROR_CONTEXT, "argument 0");
    assert_contains(kiln_error_message(), "stream");
    assert_int_equal(stats_of(cache).module_loads, 0);
}

TEST(named_device_must_agree_with_the_rest)
{
    kiln_kernel *kernel = tagged(100, "put");
    need_devices(2);
    kiln_target targets[] = {{.context = primary}, {.stream = stream_in(primary)}, {0}};
    for (size_t i = 0; i < 3; i++) {
        targets[i].device = KILN_DEVICE(1);
        assert_fails(launch_with_pointer(kernel, targets[i], i == 2 ? cell_in(primary) : NULL), KILN_ERROR_CONTEXT,
                     "device");
    }
    assert_false(primary_is_active(1));
}

TEST(null_managed_and_pinned_pointers_name_nothing)
{
    kiln_kernel *kernel = tagged(100, "put");
    const char *source = "extern \"C\" __global__ void ignore(int *, int) {}";
    CUdeviceptr managed;
    int *pinned;
    CU(cuMemAllocManaged(&managed, sizeof(int), CU_MEM_ATTACH_GLOBAL));
    CU(cuMemAllocHost((void **)&pinned, sizeof(int)));
    CUcontext other = new_context(0);
    CU(cuCtxSetCurrent(other));
    assert_pointer_leads_to(kernel, (kiln_target){0}, pinned, other);
    kiln_kernel *ignore = kernel_of(KILN_PROGRAM_DESC(.source = source), "ignore");
    assert_ok(launch_with_pointer(ignore, (kiln_target){.context = other}, (int *)managed));
    assert_ok(launch_with_pointer(ignore, (kiln_target){.context = other}, NULL));
    assert_int_equal(stats_of(cache).module_loads, 2);
}

TEST(pool_memory_names_only_a_device)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CU(cuCtxSetCurrent(other));
    assert_pointer_leads_to(kernel, (kiln_target){0}, pool_cell_in(other), other);
    CU(cuCtxSetCurrent(NULL));
    assert_pointer_leads_to(kernel, (kiln_target){0}, pool_cell_in(primary), primary);
}

TEST(pool_memory_on_another_device_leads_to_its_primary)
{
    assert_pointer_leads_to(tagged(100, "put"), (kiln_target){0}, pool_cell_in(primary_of(1)), primary_of(1));
}

static void check_host_pointer(void)
{
    static int on_host;
    int readable = 0;
    CU(cuDeviceGetAttribute(&readable, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0));
    kiln_status status = launch_with_pointer(tagged(100, "put"), (kiln_target){0}, &on_host);
    assert_fails(status, readable ? KILN_OK : KILN_ERROR_INVALID, readable ? "" : "argument 0");
    CU(cuCtxSynchronize());
    assert_int_equal(on_host, readable ? 107 : 0);
}

TEST(host_pointer_is_refused_unless_the_device_can_read_it)
{
    check_host_pointer();
    if (!sim)
        return;
    sim->set_attribute(0, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1);
    USE_CACHE();
    check_host_pointer();
    sim->set_attribute(0, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0);
}

TEST(malformed_target_is_refused)
{
    kiln_kernel *kernel = tagged(100, "put");
    assert_fails(launch_put(kernel, CONFIG(.target.device = 1), NULL, 0), KILN_ERROR_INVALID, "KILN_DEVICE");
    assert_fails(launch_put(kernel, CONFIG(.target.reserved[2] = 1), NULL, 0), KILN_ERROR_INVALID, "reserved");
    assert_int_not_equal(launch_put(kernel, CONFIG(.target.device = KILN_DEVICE(99)), NULL, 0), KILN_OK);
    assert_contains(kiln_error_message(), "99");
}

TEST(bare_thread_does_not_guess_between_active_primaries)
{
    kiln_kernel *kernel = tagged(100, "put");
    CU(cuCtxSetCurrent(NULL));
    assert_runs_in(kernel, 100, primary);
    primary_of(1);
    assert_fails(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_CONTEXT, "target");
    assert_null(current());
}

TEST(bare_thread_does_not_guess_once_another_kind_of_context_was_served)
{
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CU(cuCtxSetCurrent(NULL));
    assert_runs_in(kernel, 100, primary);
    assert_runs_in(kernel, 100, other, .target.context = other);
    assert_fails(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_CONTEXT, "target");
    assert_null(current());
}

TEST(default_device_serves_only_a_bare_thread)
{
    USE_CACHE(.default_device = KILN_DEVICE(0));
    kiln_kernel *kernel = tagged(100, "put");
    CUcontext other = new_context(0);
    CU(cuCtxSetCurrent(other));
    assert_runs_in(kernel, 100, other);
    CU(cuCtxSetCurrent(NULL));
    assert_runs_in(kernel, 100, primary);
}

TEST(default_device_settles_a_choice_between_primaries)
{
    USE_CACHE(.default_device = KILN_DEVICE(1));
    CU(cuCtxSetCurrent(NULL));
    assert_runs_in(tagged(100, "put"), 100, primary_of(1));
}

TEST(every_call_with_a_target_restores_the_stack)
{
    need_no_compute_sanitizer();
    kiln_kernel *kernel = tagged(100, "put");
    kiln_target target = {.context = new_context(0)};
    CUfunction function;
    int value;
    for (int depth = 0; depth < 2; depth++) {
        struct stack before = context_stack();
        assert_ok(kiln_preload(&kernel, 1, &target));
        assert_ok(kiln_kernel_function(kernel, &target, &function));
        assert_ok(kiln_kernel_occupancy(kernel, KILN_LAUNCH_CONFIG(.target = target)));
        assert_ok(kiln_kernel_global(kernel, &target, "runs", NULL, NULL));
        assert_status(kiln_kernel_global(kernel, &target, "absent", NULL, NULL), KILN_ERROR_NOT_FOUND);
        assert_ok(kiln_kernel_attribute(kernel, &target, CU_FUNC_ATTRIBUTE_NUM_REGS, &value));
        assert_int_not_equal(kiln_kernel_set_attribute(kernel, &target, CU_FUNC_ATTRIBUTE_NUM_REGS, 1), KILN_OK);
        assert_status(kiln_kernel_function(tagged(100, "absent"), &target, &function), KILN_ERROR_NOT_FOUND);
        assert_ok(kiln_cache_forget_context(cache, target.context));
        assert_ok(kiln_cache_trim(cache));
        assert_stack_is(before);
        CU(cuCtxSetCurrent(NULL));
    }
}

TEST(green_context_keeps_the_launch_and_shares_its_primarys_module)
{
    kiln_kernel *kernel = tagged(100, "add<1>");
    struct green green = new_green();
    assert_runs_in(kernel, 101, green.context, .target.stream = green.stream);
    assert_runs_in(kernel, 101, green.context, .target.context = green.context);
    assert_runs_in(kernel, 101, primary);
    CU(cuCtxPushCurrent(green.context));
    assert_runs_in(kernel, 101, green.context);
    assert_runs_in(kernel, 101, green.context, .target.device = KILN_DEVICE(0));
    CU(cuCtxPopCurrent(&green.context));
    destroy_green(green);
    assert_int_equal(runs_in(kernel, primary), 5);
    assert_int_equal(stats_of(cache).module_loads, 1);
}

TEST(green_context_agrees_with_its_primary_and_its_memory)
{
    kiln_kernel *kernel = tagged(100, "put");
    struct green green = new_green();
    assert_pointer_leads_to(kernel, (kiln_target){.stream = green.stream}, cell_in(primary), green.context);
    assert_pointer_leads_to(kernel, (kiln_target){.context = green.context}, cell_in(primary), green.context);
    assert_runs_in(kernel, 100, green.context, .target = {.context = primary, .stream = green.stream});
    assert_status(launch_with_pointer(kernel, (kiln_target){.stream = green.stream}, cell_in(new_context(0))),
                  KILN_ERROR_CONTEXT);
    CU(cuCtxPushCurrent(green.context));
    assert_pointer_leads_to(kernel, (kiln_target){0}, cell_in(primary), green.context);
    CU(cuCtxPopCurrent(&green.context));
    CU(cuCtxSetCurrent(NULL));
    assert_status(launch_put(kernel, CONFIG(), NULL, 0), KILN_ERROR_CONTEXT);
    destroy_green(green);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(launch_on_bare_thread_works_on_miss_and_hit_and_leaves_no_context),
        RIG_TEST(launch_follows_the_current_context_on_every_call),
        RIG_TEST(launch_follows_a_device_switch),
        RIG_TEST(threads_in_their_own_contexts_share_one_compile_and_load_once_each),
        RIG_TEST(thread_per_device_compiles_once_per_architecture_and_loads_once_per_context),
        RIG_TEST(failed_launch_is_reported_and_restores_the_stack),
        RIG_TEST(named_context_or_stream_wins_over_the_current_context),
        RIG_TEST(stream_at_a_dead_streams_address_runs_in_its_own_context),
        RIG_TEST(default_streams_belong_to_the_target),
        RIG_TEST(named_device_means_the_current_context_on_it_or_else_its_primary),
        RIG_TEST(launch_follows_data_to_another_device_and_starts_nothing_elsewhere),
        RIG_TEST(arguments_on_two_devices_are_refused),
        RIG_TEST(named_contexts_that_differ_are_refused_by_name),
        RIG_TEST(named_device_must_agree_with_the_rest),
        RIG_TEST(null_managed_and_pinned_pointers_name_nothing),
        RIG_TEST(pool_memory_names_only_a_device),
        RIG_TEST(pool_memory_on_another_device_leads_to_its_primary),
        RIG_TEST(host_pointer_is_refused_unless_the_device_can_read_it),
        RIG_TEST(malformed_target_is_refused),
        RIG_TEST(bare_thread_does_not_guess_between_active_primaries),
        RIG_TEST(bare_thread_does_not_guess_once_another_kind_of_context_was_served),
        RIG_TEST(default_device_serves_only_a_bare_thread),
        RIG_TEST(default_device_settles_a_choice_between_primaries),
        RIG_TEST(every_call_with_a_target_restores_the_stack),
        RIG_TEST(green_context_keeps_the_launch_and_shares_its_primarys_module),
        RIG_TEST(green_context_agrees_with_its_primary_and_its_memory),
    };
    return RIG_RUN(tests);
}
