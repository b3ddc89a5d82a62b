// kiln.hpp. Built by each compiler, with and without exceptions, and all must spell the names alike.
#include <kiln_jit.hpp>

#include <array>
#include <cstdint>
#include <vector>

#include "sim/sim.h"

extern "C" {
#include "device.h"
#include "support/check.h"
}

// Declares these for the host, and keeps their text for NVRTC.
#define ON_BOTH_SIDES(...) __VA_ARGS__ static const char shared_text[] = #__VA_ARGS__;
// clang-format off
ON_BOTH_SIDES(
    namespace geo {
        struct point { float x, y; };
        struct opaque;
        enum class axis : unsigned char { x, y };
        enum wide : long long { lowest = -9223372036854775807ll - 1 };
        template <typename T, int N = 4> struct vec {};
        template <axis A, bool B, long L, char C, unsigned long long U> struct mixed {};
        template <template <typename, int> class Of> struct outer { struct inner {}; };
    }
    enum colour { red, green };
    namespace { struct hidden {}; }
)
// clang-format on

namespace library
{
inline namespace THRUST_300001_SM_750_NS
{
struct plus {
};
} // namespace THRUST_300001_SM_750_NS
} // namespace library

struct holder {
    kiln::jit::cache cache;
    kiln::jit::program program;

    explicit holder(std::string source, std::vector<std::string> kernels = {})
    {
        kiln::jit::description description;
        description.source = std::move(source);
        description.options = {"-std=c++17"};
        description.kernels = std::move(kernels);
        program = {cache, description};
    }

    kiln::jit::kernel get(const std::string &name) const { return program.kernel(name); }
};

// Each case is spelled as expected, and NVRTC takes that spelling for the same thing as the case's own source text.
class spellings
{
public:
    template <typename Arg> void add(const Arg &arg, const char *source_text, const std::string &expected)
    {
        std::string spelled = kiln::name("k", arg), wanted = "k<" + expected + ">";
        assert_string_equal(spelled.c_str(), wanted.c_str());
        names_.push_back(kiln::name("same", arg, source_text));
    }

    void assert_nvrtc_agrees(const char *same) const
    {
        holder held(std::string("#include <stdint.h>\n"
                                "template <class A, class B> constexpr bool equal = false;\n"
                                "template <class A> constexpr bool equal<A, A> = true;\n"
                                "namespace library { inline namespace THRUST_300001_SM_900_NS { struct plus; } }\n") +
                        shared_text + same,
                    names_);
        assert_ok(kiln_kernel_compile(held.get(names_[0]), "sm_80"));
    }

private:
    std::vector<std::string> names_;
};

#define TYPE(expected, ...) cases.add(kiln::type<__VA_ARGS__>, #__VA_ARGS__, expected)
#define VALUE(expected, ...) cases.add(__VA_ARGS__, #__VA_ARGS__, expected)

TEST(types_mean_the_same_to_nvrtc)
{
    spellings cases;
    TYPE("float", float);
    TYPE("bool", bool);
    TYPE("char", char);
    TYPE("signed char", int8_t);
    TYPE("unsigned short", uint16_t);
    TYPE("unsigned int", uint32_t);
    TYPE("kiln::int64", int64_t);
    TYPE("kiln::size", uint64_t);
    TYPE("kiln::size", size_t);
    TYPE("unsigned long long", unsigned long long);
    TYPE("long long", long long);
    TYPE("long double", long double);
    TYPE("int const", const int);
    TYPE("double const volatile* const*", const volatile double *const *);
    TYPE("int const&", const int &);
    TYPE("int [2][3]", int[2][3]);
    TYPE("void (*)(int, geo::point)", void (*)(int, geo::point));
    TYPE("geo::opaque", geo::opaque);
    TYPE("geo::axis", geo::axis);
    TYPE("hidden", hidden);
    TYPE("library::plus", library::plus);
    TYPE("geo::vec<geo::vec<kiln::size const*, 4>, -2>", geo::vec<geo::vec<const uint64_t *>, -2>);
    TYPE("geo::vec<int, (-2147483647 - 1)>", geo::vec<int, -2147483647 - 1>);
    TYPE("geo::outer<geo::vec>::inner", geo::outer<geo::vec>::inner);
    TYPE("geo::mixed<(geo::axis)1, true, (kiln::int64)(-9223372036854775807ll - 1), (char)97, 18446744073709551615ull>",
         geo::mixed<geo::axis::y, true, -9223372036854775807 - 1, 'a', ~0ull>);
    cases.assert_nvrtc_agrees("template <class A, class B> __global__ void same() { static_assert(equal<A, B>); }");
}

TEST(values_keep_their_value_and_type_in_nvrtc)
{
    spellings cases;
    VALUE("256", 256);
    VALUE("-1", -1);
    VALUE("true", true);
    VALUE("false", false);
    VALUE("4294967295u", ~0u);
    VALUE("(-2147483647 - 1)", -2147483647 - 1);
    VALUE("(kiln::int64)-21474836480ll", int64_t{-21474836480});
    VALUE("(kiln::int64)(-9223372036854775807ll - 1)", int64_t{-9223372036854775807 - 1});
    VALUE("(kiln::size)18446744073709551615ull", ~uint64_t{0});
    VALUE("1099511627776ll", 1ll << 40);
    VALUE("(char)39", '\'');
    VALUE("(signed char)-128", int8_t{-128});
    VALUE("(unsigned short)65535", uint16_t{65535});
    VALUE("(geo::axis)1", geo::axis::y);
    VALUE("(geo::wide)(-9223372036854775807ll - 1)", geo::lowest);
    VALUE("(colour)1u", green);
    cases.assert_nvrtc_agrees("template <auto A, auto B> __global__ void same()"
                              "{ static_assert(equal<decltype(A), decltype(B)> && A == B); }");
}

TEST(strings_and_run_time_values_join_a_name)
{
    std::string column = "double";
    int block = 128;
    assert_true(kiln::name("ns::k", column, "long", std::string_view("int"), block) == "ns::k<double, long, int, 128>");
    assert_true(kiln::name("k") == "k<>");
    assert_true(kiln::name("k", kiln::type<std::array<int, 3>>) == "k<std::array<int, (kiln::size)3ull>>");
}

static const char mix_source[] = "struct point { float x, y; };\n"
                                 "template <class T> __global__ void mix(T *out, char c, point p, long l, int *null)\n"
                                 "{ *out = null ? -1 : c + T(p.x) + T(p.y) + l; }\n"
                                 "__global__ void nothing() {}\n"
                                 "__global__ void ignore(const int *) {}\n";

static bool mix_model(const sim_run *run)
{
    auto p = *static_cast<geo::point *>(run->args[2]);
    long sum = *static_cast<char *>(run->args[1]) + long(p.x) + long(p.y) + *static_cast<long *>(run->args[3]);
    **static_cast<long **>(run->args[0]) = *static_cast<int **>(run->args[4]) ? -1 : sum;
    return true;
}

static constexpr kiln_launch_config one_thread = kiln::launch_config(1, 1);

TEST(launch_passes_each_argument_as_its_type_says)
{
    device_start();
    if (const sim *simulator = sim_find())
        simulator->model("mix", mix_model);
    holder held(mix_source);
    auto mix = held.get(kiln::name("mix", kiln::type<int64_t>));
    auto *out = static_cast<long *>(device_allocate(sizeof(long)));

    assert_ok(kiln::launch(mix, one_thread, out, char{1}, geo::point{20, 300}, 1l << 40, nullptr));
    long sum;
    device_read(&sum, out, sizeof sum);
    assert_int_equal(sum, (1l << 40) + 321);

    assert_status(kiln::launch(mix, one_thread, out, char{1}, geo::point{}, 1, nullptr), KILN_ERROR_INVALID);
    assert_status(kiln::launch(mix, one_thread, out), KILN_ERROR_INVALID);
    assert_ok(kiln::launch(held.get("nothing"), one_thread));
}

TEST(pointer_must_agree_with_the_target_unless_unchecked)
{
    device_start();
    holder held(mix_source);
    auto ignore = held.get("ignore");
    const auto *pointer = static_cast<const int *>(device_allocate(sizeof(int)));

    auto elsewhere = one_thread;
    elsewhere.target.context = device_create_context();
    assert_status(kiln::launch(ignore, elsewhere, pointer), KILN_ERROR_CONTEXT);
    assert_ok(kiln::launch(ignore, elsewhere, kiln::unchecked(pointer)));
}

TEST(handles_may_outlive_their_cache)
{
    holder held(mix_source);
    auto kernel = held.get("nothing");
    auto build = kernel.compile_async("sm_80");
    assert_ok(build.wait());
    held.cache.reset();
    assert_null(held.cache.get());
}

#ifdef __cpp_exceptions
TEST(check_throws_errors_with_their_message)
{
    assert_int_equal(kiln::check(KILN_OK), KILN_OK);
    assert_int_equal(kiln::check(KILN_PENDING), KILN_PENDING);
    holder held("__global__ void k() { misspelt(); }");
    kiln_status thrown = KILN_OK;
    try {
        kiln::check(kiln_kernel_compile(held.get("k"), "sm_80"));
    } catch (const kiln::error &error) {
        assert_contains(error.what(), "misspelt");
        thrown = error.status();
    }
    assert_int_equal(thrown, KILN_ERROR_COMPILE);
}
#endif

int main()
{
    const CMUnitTest tests[] = {
        cmocka_unit_test(types_mean_the_same_to_nvrtc),
        cmocka_unit_test(values_keep_their_value_and_type_in_nvrtc),
        cmocka_unit_test(strings_and_run_time_values_join_a_name),
        cmocka_unit_test(launch_passes_each_argument_as_its_type_says),
        cmocka_unit_test(pointer_must_agree_with_the_target_unless_unchecked),
        cmocka_unit_test(handles_may_outlive_their_cache),
#ifdef __cpp_exceptions
        cmocka_unit_test(check_throws_errors_with_their_message),
#endif
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
