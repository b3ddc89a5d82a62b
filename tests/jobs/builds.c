/* Single flight, background builds, and who goes first. */
#include "rigs/jobs/rig.h"

#include "cache/objects.h"
#include "support/scratch.h"

#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 8 };

static const char fill[] = "template <int N> __global__ void fill(int *p) { *p = N; }";
static const char broken[] = "__global__ void k(int *p) { *p = nonesuch; }";

static kiln_build *start(kiln_cache *cache, const char *source, const char *name, struct ending *ending)
{
    kiln_kernel *kernel = kernel_from(cache, source, name);
    kiln_build *build;
    assert_ok(kiln_build_start(kernel, ARCH, ending ? note_ending : NULL, ending, &build));
    kiln_kernel_release(kernel);
    return build;
}

static void finish(kiln_build *build, kiln_status expected)
{
    assert_status(kiln_build_wait(build, KILN_FOREVER), expected);
    kiln_build_release(build);
}

static void ask_together(struct rig *rig, const char *source, const char *name, struct caller callers[THREADS])
{
    rig_open(rig, 0);
    rig_hold(rig);
    for (int i = 0; i < THREADS; i++)
        caller_start(&callers[i], kernel_from(rig->cache, source, name));
    rig_await_waiters(rig, THREADS);
    rig_resume(rig);
}

TEST(threads_that_ask_together_share_one_compile)
{
    struct rig rig;
    struct caller callers[THREADS];
    ask_together(&rig, fill, "fill<1>", callers);
    for (int i = 0; i < THREADS; i++)
        assert_ok(caller_finish(&callers[i]));
    assert_int_equal(stats_of(rig.cache).compiles, 1);
    assert_true(stats_of(rig.cache).wait_ns > 0);
    kiln_cache_destroy(rig.cache);
}

TEST(compile_error_reaches_every_waiter_and_is_remembered)
{
    struct rig rig;
    struct caller callers[THREADS];
    ask_together(&rig, broken, "k", callers);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(caller_finish(&callers[i]), KILN_ERROR_COMPILE);
        assert_contains(callers[i].ending.message, "test.cu(1): error: identifier \"nonesuch\"");
    }
    finish(start(rig.cache, broken, "k", NULL), KILN_ERROR_COMPILE);
    assert_int_equal(stats_of(rig.cache).compiles, 1);
    kiln_cache_destroy(rig.cache);
}

TEST(built_kernel_is_served_while_another_compiles)
{
    struct rig rig;
    rig_open(&rig, 1);
    finish(start(rig.cache, fill, "fill<1>", NULL), KILN_OK);
    rig_hold(&rig);
    kiln_build *held = start(rig.cache, fill, "fill<2>", NULL);
    rig_await(&rig, 2);

    kiln_kernel *kernel = kernel_from(rig.cache, fill, "fill<1>");
    assert_ok(kiln_kernel_compile(kernel, ARCH));
    assert_status(kiln_build_wait(held, 0), KILN_PENDING);
    assert_status(kiln_build_wait(held, 1), KILN_PENDING);
    rig_resume(&rig);
    finish(held, KILN_OK);
    kiln_kernel_release(kernel);
    kiln_cache_destroy(rig.cache);
}

TEST(blocking_call_joins_a_background_build_whose_handles_were_released)
{
    struct rig rig;
    struct caller caller;
    rig_open(&rig, 0);
    rig_hold(&rig);
    kiln_kernel *kernel = kernel_from(rig.cache, fill, "fill<1>");
    assert_ok(kiln_kernel_compile_async(kernel, ARCH));
    kiln_kernel_release(kernel);
    assert_ok(kiln_cache_trim(rig.cache));

    caller_start(&caller, kernel_from(rig.cache, fill, "fill<1>"));
    rig_await_waiters(&rig, 1);
    rig_resume(&rig);
    assert_ok(caller_finish(&caller));
    assert_int_equal(stats_of(rig.cache).compiles, 1);
    kiln_cache_destroy(rig.cache);
}

TEST(callback_fires_once_for_success_error_and_a_finished_build)
{
    struct rig rig;
    struct ending good = {0}, again = {0}, bad = {0}, missing = {0};
    rig_open(&rig, 0);
    finish(start(rig.cache, fill, "fill<1>", &good), KILN_OK);
    finish(start(rig.cache, broken, "k", &bad), KILN_ERROR_COMPILE);
    finish(start(rig.cache, fill, "absent", &missing), KILN_ERROR_NOT_FOUND);
    kiln_build *late = start(rig.cache, fill, "fill<1>", &again);
    assert_int_equal(again.calls, 1);
    kiln_build_cancel(late);
    finish(late, KILN_OK);
    kiln_cache_destroy(rig.cache);

    assert_int_equal(good.calls + again.calls + bad.calls + missing.calls, 4);
    assert_string_equal(good.message, "");
    assert_int_equal(bad.status, KILN_ERROR_COMPILE);
    assert_contains(bad.message, "nonesuch");
    assert_int_equal(missing.status, KILN_ERROR_NOT_FOUND);
}

TEST(cancelled_build_ends_at_once_and_can_be_started_again)
{
    struct rig rig;
    struct ending running_end = {0}, queued_end = {0};
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_build *running = start(rig.cache, fill, "fill<1>", &running_end);
    rig_await(&rig, 1);
    kiln_build *queued = start(rig.cache, fill, "fill<2>", &queued_end);
    rig_await_queued(&rig, 1);

    kiln_build_cancel(queued);
    kiln_build_cancel(running);
    kiln_build_cancel(running);
    finish(queued, KILN_ERROR_CANCELLED);
    finish(running, KILN_ERROR_CANCELLED);
    rig_resume(&rig);
    finish(start(rig.cache, fill, "fill<1>", NULL), KILN_OK);
    assert_int_equal(stats_of(rig.cache).compiles, 1);
    kiln_cache_destroy(rig.cache);
    assert_int_equal(running_end.calls, 1);
    assert_int_equal(queued_end.calls, 1);
}

TEST(cancelling_leaves_the_build_to_those_who_still_wait)
{
    struct rig rig;
    struct caller caller;
    rig_open(&rig, 0);
    rig_hold(&rig);
    kiln_build *leaving = start(rig.cache, fill, "fill<1>", NULL);
    caller_start(&caller, kernel_from(rig.cache, fill, "fill<1>"));
    rig_await_waiters(&rig, 2);
    kiln_build_cancel(leaving);
    finish(leaving, KILN_ERROR_CANCELLED);
    rig_resume(&rig);
    assert_ok(caller_finish(&caller));
    kiln_cache_destroy(rig.cache);
}

static void resume_on_ending(void *rig, kiln_status status, const char *message)
{
    (void)status, (void)message;
    rig_resume(rig);
}

TEST(destroying_the_cache_ends_its_builds_and_leaves_handles_releasable)
{
    struct rig rig;
    struct ending ending = {0};
    kiln_build *running;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_kernel *kernel = kernel_from(rig.cache, fill, "fill<1>");
    assert_ok(kiln_build_start(kernel, ARCH, resume_on_ending, &rig, &running));
    rig_await(&rig, 1);
    kiln_build *queued = start(rig.cache, fill, "fill<2>", &ending);

    kiln_cache_destroy(rig.cache);
    assert_int_equal(ending.calls, 1);
    assert_fails(kiln_kernel_compile(kernel, ARCH), KILN_ERROR_INVALID, "destroyed");
    kiln_kernel_release(kernel);
    kiln_build_cancel(queued);
    finish(queued, KILN_ERROR_CANCELLED);
    finish(running, KILN_ERROR_CANCELLED);
}

TEST(blocked_caller_goes_ahead_of_background_work)
{
    struct rig rig;
    struct caller caller;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_build *running = start(rig.cache, fill, "fill<1>", NULL);
    rig_await(&rig, 1);
    kiln_build *background = start(rig.cache, fill, "fill<2>", NULL);
    rig_await_queued(&rig, 1);
    caller_start(&caller, kernel_from(rig.cache, "template <int> __global__ void urgent() {}", "urgent<3>"));
    rig_await_queued(&rig, 2);

    rig_resume(&rig);
    assert_ok(caller_finish(&caller));
    finish(background, KILN_OK);
    finish(running, KILN_OK);
    assert_contains(strstr(rig.started, "urgent<3>"), "fill<2>");
    kiln_cache_destroy(rig.cache);
}

TEST(build_that_nobody_holds_goes_last)
{
    struct rig rig;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_build *running = start(rig.cache, fill, "fill<1>", NULL);
    rig_await(&rig, 1);
    kiln_kernel *dropped = kernel_from(rig.cache, "template <int> __global__ void dropped() {}", "dropped<2>");
    assert_ok(kiln_kernel_compile_async(dropped, ARCH));
    kiln_kernel_release(dropped);
    rig_await_queued(&rig, 1);
    kiln_build *live = start(rig.cache, "template <int> __global__ void live() {}", "live<3>", NULL);
    rig_await_queued(&rig, 2);

    rig_resume(&rig);
    finish(live, KILN_OK);
    finish(running, KILN_OK);
    rig_await(&rig, 3);
    assert_contains(strstr(rig.started, "live<3>"), "dropped<2>");
    kiln_cache_destroy(rig.cache);
}

TEST(blocked_caller_gets_a_compiler_when_background_work_has_them_all)
{
    struct rig rig;
    struct caller caller;
    kiln_compiler_info info = {.struct_size = sizeof info};
    rig_open(&rig, 0);
    assert_ok(kiln_cache_compiler(rig.cache, &info));
    if (info.workers == 0) {
        kiln_cache_destroy(rig.cache);
        skip();
    }
    rig_hold(&rig);
    for (int i = 0; i <= (int)info.workers; i++) {
        char source[64];
        snprintf(source, sizeof source, "__global__ void k(int *p) { *p = %d; }", i);
        kiln_build_release(start(rig.cache, source, "k", NULL));
    }
    rig_await(&rig, (int)info.workers);
    caller_start(&caller, kernel_from(rig.cache, fill, "fill<1>"));
    rig_await(&rig, (int)info.workers + 1);
    assert_contains(rig.started, "fill<1>");
    rig_resume(&rig);
    assert_ok(caller_finish(&caller));
    kiln_cache_destroy(rig.cache);
}

TEST(inherited_cache_gives_an_error_in_the_child)
{
    struct rig rig;
    int status;
    rig_open(&rig, 0);
    rig_hold(&rig);
    kiln_kernel *kernel = kernel_from(rig.cache, fill, "fill<1>");
    kiln_build *build = start(rig.cache, fill, "fill<1>", NULL);
    rig_await(&rig, 1);

    pid_t child = fork();
    if (child == 0) {
        bool refused = kiln_kernel_compile(kernel, ARCH) == KILN_ERROR_INVALID &&
                       strstr(kiln_error_message(), "fork") &&
                       kiln_build_wait(build, KILN_FOREVER) == KILN_ERROR_INVALID;
        kiln_build_release(build);
        kiln_kernel_release(kernel);
        kiln_cache_destroy(rig.cache);
        _exit(!refused);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    rig_resume(&rig);
    finish(build, KILN_OK);
    kiln_kernel_release(kernel);
    kiln_cache_destroy(rig.cache);
}

static kiln_build *start_link(kiln_cache *cache, const char *function)
{
    static const char heavy[] = "__device__ int f(int); template <int N> __global__ void k(int *p) { *p = f(N); }";
    kiln_fragment fragments[2] = {0};
    kiln_program *linked;
    kiln_kernel *kernel;
    kiln_build *build;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = heavy), &fragments[0].program));
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = function), &fragments[1].program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2), &linked));
    assert_ok(kiln_kernel_get(linked, "k<1>", &kernel));
    assert_ok(kiln_build_start(kernel, ARCH, NULL, NULL, &build));
    kiln_kernel_release(kernel);
    kiln_program_release(linked);
    kiln_program_release(fragments[0].program);
    kiln_program_release(fragments[1].program);
    return build;
}

TEST(links_share_fragments_and_report_a_fragment_that_fails)
{
    struct rig rig;
    rig_open(&rig, 1);
    finish(start_link(rig.cache, "__device__ int f(int x) { return x + 1; }"), KILN_OK);
    finish(start_link(rig.cache, "__device__ int f(int x) { return x + 2; }"), KILN_OK);
    for (int attempt = 0; attempt < 2; attempt++) {
        finish(start_link(rig.cache, "__device__ int f(int x) { return nonesuch; }"), KILN_ERROR_COMPILE);
        assert_contains(kiln_error_message(), "nonesuch");
    }
    assert_int_equal(stats_of(rig.cache).compiles, 4);
    assert_int_equal(stats_of(rig.cache).links, 2);
    assert_ok(kiln_cache_trim(rig.cache));
    kiln_cache_destroy(rig.cache);
}

TEST(cancelling_a_link_stops_the_fragments_that_only_it_needs)
{
    struct rig rig;
    rig_open(&rig, 1);
    rig_hold(&rig);
    kiln_build *dropped = start_link(rig.cache, "__device__ int f(int x) { return x + 1; }");
    kiln_build *kept = start_link(rig.cache, "__device__ int f(int x) { return x + 2; }");
    rig_await_queued(&rig, 2);
    rig_await(&rig, 1);
    kiln_build_cancel(dropped);
    finish(dropped, KILN_ERROR_CANCELLED);
    rig_resume(&rig);
    finish(kept, KILN_OK);
    assert_int_equal(stats_of(rig.cache).compiles, 2);
    kiln_cache_destroy(rig.cache);
}

static void assert_alias_links_to(const char *type, const char *symbol)
{
    const char *text = scratch_printf("template <class T> __global__ void k(T *p) { *p = 1; }\n"
                                      "template __global__ void k(int *);\n"
                                      "template __global__ void k(float *);\n"
                                      "using value = %s;\n",
                                      type);
    kiln_cache *cache;
    kiln_fragment fragment = {0};
    kiln_program *linked;
    kiln_kernel *kernel;
    kiln_code code = {.struct_size = sizeof code};
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = scratch_path("cache")), &cache));
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = text), &fragment.program));
    assert_ok(kiln_program_link(cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1), &linked));
    assert_ok(kiln_kernel_get(linked, "k<value>", &kernel));
    assert_ok(kiln_kernel_code(kernel, ARCH, &code));
    assert_string_equal(code.symbol, symbol);
    kiln_kernel_release(kernel);
    kiln_program_release(linked);
    kiln_program_release(fragment.program);
    kiln_cache_destroy(cache);
}

TEST(stored_link_of_equal_code_does_not_lend_its_meaning_of_a_name)
{
    assert_alias_links_to("int", "_Z1kIiEvPT_");
    assert_alias_links_to("float", "_Z1kIfEvPT_");
}

TEST(queued_builds_do_not_keep_the_rest_from_being_evicted)
{
    enum { QUEUED = 100, PROGRAMS = 2000 };
    struct rig rig;
    char text[96];

    rig_open(&rig, 1);
    rig.cache->common.options.max_memory_bytes = 1;
    rig_hold(&rig);
    for (int i = 0; i < QUEUED + PROGRAMS; i++) {
        snprintf(text, sizeof text, "__global__ void k(int *p) { *p = %d; }", i);
        kiln_kernel *kernel = kernel_from(rig.cache, text, "k");
        if (i < QUEUED)
            assert_ok(kiln_kernel_compile_async(kernel, ARCH));
        kiln_kernel_release(kernel);
    }
    assert_in_range(rig.cache->program_count, QUEUED, 2 * QUEUED);
    assert_ok(kiln_cache_trim(rig.cache));
    assert_int_equal(rig.cache->program_count, QUEUED);
    rig_resume(&rig);
    kiln_cache_destroy(rig.cache);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_that_ask_together_share_one_compile),
        cmocka_unit_test(compile_error_reaches_every_waiter_and_is_remembered),
        cmocka_unit_test(built_kernel_is_served_while_another_compiles),
        cmocka_unit_test(blocking_call_joins_a_background_build_whose_handles_were_released),
        cmocka_unit_test(callback_fires_once_for_success_error_and_a_finished_build),
        cmocka_unit_test(cancelled_build_ends_at_once_and_can_be_started_again),
        cmocka_unit_test(cancelling_leaves_the_build_to_those_who_still_wait),
        cmocka_unit_test(destroying_the_cache_ends_its_builds_and_leaves_handles_releasable),
        cmocka_unit_test(blocked_caller_goes_ahead_of_background_work),
        cmocka_unit_test(build_that_nobody_holds_goes_last),
        cmocka_unit_test(blocked_caller_gets_a_compiler_when_background_work_has_them_all),
        cmocka_unit_test(inherited_cache_gives_an_error_in_the_child),
        cmocka_unit_test(links_share_fragments_and_report_a_fragment_that_fails),
        cmocka_unit_test(cancelling_a_link_stops_the_fragments_that_only_it_needs),
        SCRATCH_TEST(stored_link_of_equal_code_does_not_lend_its_meaning_of_a_name),
        cmocka_unit_test(queued_builds_do_not_keep_the_rest_from_being_evicted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
