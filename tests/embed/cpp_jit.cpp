// kiln_jit.hpp. Built by each compiler, with and without exceptions.
#include <kiln_jit.hpp>

#include <array>
#include <atomic>
#include <complex>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <functional>
#include <map>

#include "sim/sim.h"

extern "C" {
#include "device.h"
#include "support/check.h"
#include "support/scratch.h"
}

namespace jit = kiln::jit;

// Gives the failure, whether it is thrown or returned.
static kiln_status status_of(const std::function<kiln_status()> &call)
{
#ifdef __cpp_exceptions
    kiln_status status = KILN_OK;
    try {
        status = call();
    } catch (const kiln::error &error) {
        assert_string_equal(error.what(), kiln_error_message());
        return error.status();
    }
    assert_in_range(status, KILN_OK, KILN_PENDING);
    return status;
#else
    return call();
#endif
}

#define assert_refused(call, status, text) assert_fails(status_of([&] { return call; }), status, text)

static const char source[] = "#include \"offset.h\"\n"
                             "template <class T, int N> __global__ void put(T *out, const T *in, T value)\n"
                             "{ *out = (in ? *in : 0) + value + N + OFFSET + MORE; }\n"
                             "__global__ void nothing() {}\n";

static jit::program program_of(const jit::cache &cache)
{
    return {cache, source, {"-DMORE=1000", "-std=c++17"}, {{"offset.h", "#define OFFSET 100"}}};
}

static bool put_model(const sim_run *run)
{
    const float *in = *static_cast<float **>(run->args[1]);
    **static_cast<float **>(run->args[0]) = (in ? *in : 0) + *static_cast<float *>(run->args[2]) + 1110;
    return true;
}

static int value_at(const float *address)
{
    float value;
    device_read(&value, address, sizeof value);
    return static_cast<int>(value);
}

TEST(a_kernel_is_named_by_types_and_values_and_called_with_checked_arguments)
{
    device_start();
    if (const sim *simulator = sim_find())
        simulator->model("_Z3putIfLi10E", put_model);
    jit::cache cache;
    auto put = program_of(cache).kernel<float>("put", 10);
    auto *out = static_cast<float *>(device_allocate(sizeof(float)));
    const float *in = out;

    assert_ok(put({1, 1}, out, nullptr, 1.0f));
    assert_int_equal(value_at(out), 1111);
    assert_ok(put(kiln::launch_config(1, 1), kiln::anywhere(out), out, 1.0f));
    assert_int_equal(value_at(out), 2222);
    assert_ok(put({1, 1}, kiln::unchecked(in), in, 1.0f));
    assert_int_equal(value_at(out), 3333);

    assert_refused(put({1, 1}, out, in, 1), KILN_ERROR_INVALID, "argument 2 has the type int, but");
    assert_refused(put({1, 1}, out, in, 1.0), KILN_ERROR_INVALID, "the type double");
    assert_refused(put({1, 1}, in, in, 1.0f), KILN_ERROR_INVALID, "the type const float *");
    assert_refused(put({1, 1}, out, reinterpret_cast<__half *>(out), 1.0f), KILN_ERROR_INVALID, "the type __half *");
    assert_refused(put({1, 1}, out), KILN_ERROR_INVALID, "takes 3 arguments");

    jit::config elsewhere(1, 1);
    elsewhere.target.context = device_create_context();
    assert_refused(put(elsewhere, out, nullptr, 1.0f), KILN_ERROR_CONTEXT, "");
    assert_refused(put(elsewhere, kiln::anywhere(in), nullptr, 1.0f), KILN_ERROR_INVALID, "the type const float *");
}

enum class mode : short { on };
struct pair {
    int x;
    float y;
};
struct opaque;

template <typename T> static void assert_same_word(const jit::program &program, const char *spelling)
{
    auto code = kiln::sized<kiln_code>();
    auto kernel = program.kernel("k", spelling);
    assert_ok(kiln_kernel_code(kernel, "compute_80", &code));
    assert_int_equal(kiln::detail::type_word<T>(), code.parameters[0].type);
}

#define SAME_WORD(T) assert_same_word<T>(program, #T)

TEST(the_host_and_the_device_give_a_type_the_same_word)
{
    jit::cache cache;
    jit::program program(cache, "enum class mode : short { on }; struct pair { int x; float y; }; struct opaque;\n"
                                "struct __half { short bits; }; struct __half2 { int bits; };\n"
                                "struct __nv_bfloat16; struct __nv_fp8_e5m2;\n"
                                "namespace std { template <class T> struct complex { T parts[2]; }; }\n"
                                "template <class T> __global__ void k(T) {}");
    SAME_WORD(bool);
    SAME_WORD(char);
    SAME_WORD(signed char);
    SAME_WORD(unsigned long);
    SAME_WORD(mode);
    SAME_WORD(double);
    SAME_WORD(__half);
    SAME_WORD(__half2);
    SAME_WORD(const __nv_bfloat16 *);
    SAME_WORD(__nv_fp8_e5m2 *);
    SAME_WORD(uint3);
    SAME_WORD(char2);
    SAME_WORD(const float4 *);
    SAME_WORD(std::complex<double>);
    SAME_WORD(pair);
    SAME_WORD(opaque *);
    SAME_WORD(const void *);
    SAME_WORD(float *const *);
}

TEST(sizes_are_any_integers_and_none_wraps_around)
{
    size_t count = 1000;
    int rows = 0;
    jit::config config({count, 2}, dim3(8, 4, 2), 64, CU_STREAM_PER_THREAD);
    assert_true(config.grid.x == 1000 && config.grid.y == 2 && config.grid.z == 1 && config.block.z == 2);
    assert_true(config.shared_bytes == 64 && config.target.stream == CU_STREAM_PER_THREAD);

    device_start();
    jit::cache cache;
    auto nothing = program_of(cache).kernel("nothing");
    assert_ok(nothing({(count + 255) / 256, 256}));
    assert_ok(nothing({{2, 2}, {4, 4}, 0, nullptr}));
    assert_refused(nothing({{1, rows}, 1}), KILN_ERROR_INVALID, "grid.x is 0");
    assert_refused(nothing({(1ll << 32) + 1, 1}), KILN_ERROR_DRIVER, "4294967295");
    assert_refused(nothing({-1, 1}), KILN_ERROR_DRIVER, "4294967295");
}

TEST(a_launch_that_is_pending_is_no_exception)
{
    device_start();
    jit::cache cache;
    jit::config config(1, 1);
    config.flags = KILN_LAUNCH_NO_LOAD;
    assert_status(program_of(cache).kernel("nothing")(config), KILN_PENDING);
}

TEST(a_program_comes_from_a_file_a_description_or_a_key)
{
    jit::cache cache;
    std::map<int, jit::kernel> kernels;
    kernels[0] = jit::program::from_file(cache, scratch_write("k.cu", "__global__ void K() {}"), {"-DK=k"}).kernel("k");
    assert_ok(kiln_kernel_compile(kernels[0], "sm_80"));

    auto desc = kiln::sized<kiln_program_desc>();
    desc.source = "__global__ void k() {}";
    int made = 0;
    auto make = [&] { return made++, jit::program(cache, desc); };
    jit::program first = jit::program::find(cache, "key", make);
    assert_ptr_equal(jit::program::find(cache, "key", make).get(), first.get());
    assert_int_equal(made, 1);
    assert_ptr_equal(jit::program(cache, std::string_view("__global__ void k() {} and more", 22)).get(), first.get());

    assert_ok(cache.seal());
    assert_fails(kiln_kernel_compile(first.kernel("k"), "sm_90"), KILN_ERROR_UNAVAILABLE, "seal");
}

TEST(copies_share_a_handle_and_a_kernel_is_built_ahead_or_in_the_background)
{
    jit::options settings;
    settings.directory = "";
    settings.record_path = scratch_path("record");
    jit::cache cache(settings), copy = cache;
    cache.reset();
    std::vector<jit::kernel> kernels(2, program_of(copy).kernel<float>("put", 1));
    assert_ptr_equal(kernels[0].get(), kernels[1].get());

    std::atomic<int> ended{-1};
    auto build = kernels[0].compile_async("sm_80", [&](kiln_status status, const char *) { ended = status; });
    assert_ok(build.wait());
    assert_true(ended == KILN_OK && build.wait_for(std::chrono::seconds(0)) == KILN_OK);
    assert_ok(kernels[1].compile("sm_80"));
    assert_int_equal(kernels[1].code("sm_80").parameter_count, 3);
    assert_int_equal(copy.stats().compiles, 1);
    assert_int_equal(program_of(copy).constant("OFFSET + MORE", "sm_80").integer, 1100);
    assert_string_equal(program_of(copy).kernels("sm_80").at(0).name, "nothing");

    size_t warmed = 0;
    assert_ok(
        copy.warm(settings.record_path, "sm_80", [&](size_t done, size_t, auto...) { return (warmed = done) > 0; }));
    assert_int_equal(warmed, 2);
}

TEST(programs_are_made_of_header_sets_and_links)
{
    jit::cache cache;
    jit::description fixed;
    fixed.source = "#include <f.h>\n__global__ void k(int *p) { *p = f(); }";
    fixed.header_sets = {jit::header_set({{"f.h", "__device__ int f();"}})};
    jit::program heavy(cache, fixed);
    auto linked = jit::program::link(
        cache, {heavy.code(KILN_CODE_LTO_IR, "sm_90"), jit::program(cache, "__device__ int f() { return 1; }")},
        KILN_LINK_LTO, {"-arch=sm_90"});
    assert_ok(linked.kernel("k").compile("sm_90"));
    assert_refused(jit::program::link(cache, {heavy}, 0, {"-arch", "sm_90"}).status(), KILN_ERROR_INVALID,
                   "in one string");
    assert_refused(jit::program::link(cache, {heavy, jit::program::from_file(cache, "absent.cu")}).status(),
                   KILN_ERROR_INVALID, "absent.cu");
}

TEST(a_result_and_a_config_hold_what_they_point_to)
{
    device_start();
    jit::cache cache({}, {});
    auto code = jit::program(cache, "__device__ int f() { return 1; }").code(KILN_CODE_PTX, "sm_80");
    jit::config first(1, 1);
    first.fallback = jit::program(cache, "__global__ void generic() {}").kernel("generic");
    const jit::config copy = first;
    first.fallback = nullptr;
    assert_ok(cache.trim());
    assert_int_equal(cache.stats().memory_evictions, 1); // the fragment's kernel, whose code its program keeps
    assert_contains(static_cast<const char *>(code.data), "_Z1fv");
    assert_ok(jit::program(cache, "__global__ void k() { wrong; }").kernel("k")(copy));
#ifndef __cpp_exceptions
    first.fallback = jit::program::from_file(cache, "absent.cu").kernel("k");
    assert_status(program_of(cache).kernel("nothing")(first), KILN_ERROR_INVALID);
#endif
}

TEST(globals_and_occupancy_need_no_c)
{
    device_start();
    jit::cache cache;
    jit::program program(cache, "__constant__ float table[3]; __device__ int count;\n"
                                "__global__ void k(float *p) { *p = table[count]; }");
    auto kernel = program.kernel("k");
    assert_ok(program.write("table", std::vector<float>{1, 2, 3}, jit::all_contexts));
    assert_ok(program.write("count", 2));
    assert_ok(cache.load({kernel}, jit::target::on_device(0)));
    assert_refused(program.write("table", std::array<int, 3>{}), KILN_ERROR_INVALID, "float");

    std::array<float, 3> table{};
    int count = 0;
    assert_ok(program.read("table", table));
    assert_ok(program.read("count", &count, 1));
    assert_refused(program.read("table", count), KILN_ERROR_INVALID, "holds float");
    assert_true(table[2] == 3 && count == 2 && kernel.global("count").size == sizeof count);

    auto best = kernel.occupancy({0, 128});
    assert_true(best.grid.x > 0 && best.block.x > 0 && best.block.x <= 128);
    assert_ok(kernel(best, static_cast<float *>(device_allocate(sizeof(float)))));
    assert_true(kernel.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) >= 128);
}

TEST(the_first_failure_reaches_the_launch)
{
    auto options = kiln::sized<kiln_cache_options>();
    options.default_device = 1;
    assert_refused(jit::program(jit::cache(options), "").kernel("k")({1, 1}), KILN_ERROR_INVALID, "KILN_DEVICE");

    jit::cache cache;
    auto absent = [&] { return jit::program::from_file(cache, "absent.cu"); };
    assert_refused(jit::program::find(cache, "key", absent).kernel("k")({1, 1}), KILN_ERROR_INVALID, "absent.cu");
#ifndef __cpp_exceptions
    jit::kernel kernel = absent().kernel("k");
    assert_status(kiln_cache_seal(nullptr, 0), KILN_ERROR_INVALID);
    assert_contains(kernel.message(), "absent.cu");
#endif
    device_start();
    assert_refused(jit::program(cache, "__global__ void k() { oops; }").kernel("k")({1, 1}), KILN_ERROR_COMPILE,
                   "oops");
}

static bool bump_model(const sim_run *run)
{
    **static_cast<float **>(run->args[0]) += 1;
    run->take(run, *static_cast<int *>(run->args[1]) * 1e-9);
    return true;
}

TEST(a_tuning_gives_its_winner_and_leaves_the_data)
{
    device_start();
    if (const sim *simulator = sim_find())
        simulator->model("bump", bump_model);
    jit::cache cache;
    jit::program program(cache, "template <int N> __global__ void bump(float *x, int cycles)\n"
                                "{ for (long long start = clock64(); clock64() - start < cycles;) {} *x += 1; }");
    auto *x = static_cast<float *>(device_allocate(sizeof(float)));
    const jit::search search = {{{"n", {3, 1, 2}}, {"more", {0, 5}}}, "key", {jit::buffer(x, 1)}};
    auto choose = [&](const jit::choice &c) {
        return c.at("n") == 1 ? jit::kernel() : program.kernel("bump", c.at("n"));
    };
    auto launch = [&](const jit::choice &c, auto &run) { return run({1, 1}, x, (c.at("n") + c.at("more")) * 50000); };

    jit::tuning tuning(cache, search, choose, launch);
    assert_ok(tuning.status());
    assert_true((tuning.best() == jit::choice{{"n", 2}, {"more", 0}}));
    assert_int_equal(tuning.end() - tuning.begin(), 4);
    assert_int_equal(value_at(x), 0);
    assert_ok(launch(tuning.best(), tuning.kernel()));
    assert_int_equal(value_at(x), 1);

    auto absent = [&](const jit::choice &) { return jit::program::from_file(cache, "absent.cu").kernel("k"); };
#ifdef __cpp_exceptions
    try {
        jit::tuning(cache, search, absent, launch).best();
        fail();
    } catch (const kiln::error &error) {
        assert_contains(error.what(), "absent.cu");
    }
#else
    assert_contains(jit::tuning(cache, search, absent, launch).message(), "absent.cu");
#endif
}

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(a_kernel_is_named_by_types_and_values_and_called_with_checked_arguments),
        cmocka_unit_test(the_host_and_the_device_give_a_type_the_same_word),
        cmocka_unit_test(sizes_are_any_integers_and_none_wraps_around),
        cmocka_unit_test(a_launch_that_is_pending_is_no_exception),
        SCRATCH_TEST(a_program_comes_from_a_file_a_description_or_a_key),
        SCRATCH_TEST(copies_share_a_handle_and_a_kernel_is_built_ahead_or_in_the_background),
        cmocka_unit_test(programs_are_made_of_header_sets_and_links),
        cmocka_unit_test(a_result_and_a_config_hold_what_they_point_to),
        cmocka_unit_test(globals_and_occupancy_need_no_c),
        cmocka_unit_test(a_tuning_gives_its_winner_and_leaves_the_data),
        cmocka_unit_test(the_first_failure_reaches_the_launch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
