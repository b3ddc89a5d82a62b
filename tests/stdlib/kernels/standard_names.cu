// The standard's names that a device can use. With any host compiler that has libstdc++, the same assertions hold.
#include <algorithm>
#include <array>
#include <cerrno>
#include <cfloat>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <cwchar>
#include <functional>
#include <iterator>
#include <limits>
#include <new>
#include <numeric>
#include <type_traits>
#include <utility>
#if __cplusplus >= 201703L
#include <complex>
#include <string_view>
#include <tuple>
#endif
#if __cplusplus >= 202002L
#include <compare>
#include <version>
#endif

#define CHECK(...) static_assert(__VA_ARGS__, #__VA_ARGS__)
#define SAME(...) CHECK(std::is_same<__VA_ARGS__>::value)

struct money {
    int raw;
};

namespace std
{
template <> struct numeric_limits<money> {
    static constexpr int digits = 15;
};
template <> struct is_floating_point<money> : true_type {
};
template <> struct common_type<money, int> {
    typedef money type;
};
template <> struct less<money> {
};
template <> struct hash<money> {
};
template <> struct iterator_traits<money> {
};
template <> struct tuple_size<money> : integral_constant<size_t, 1> {
};
} // namespace std

using namespace std;

// ---- The C headers ----

#if UINT64_C(5000000000) <= UINT32_MAX || INT8_C(1) + UINT32_C(1) + INTMAX_C(1) != 3 || WINT_MAX != UINT_MAX
#error "a constant is wrong in #if"
#endif
SAME(int64_t, long);
SAME(decltype(UINT64_C(1)), decltype(UINT64_MAX));
CHECK(sizeof(int_fast16_t) == 8 && sizeof(std::uint_fast32_t) == 8 && INT_FAST32_MAX == INT64_MAX);
CHECK(sizeof(max_align_t) == 32 && alignof(std::max_align_t) == 16 && sizeof(time_t) == 8 && sizeof(wint_t) == 4);
CHECK(sizeof(lldiv_t) == 16 && sizeof(imaxdiv_t) == 16 && sizeof(float_t) == 4 && sizeof(PRIxLEAST32) == 2);
CHECK(EDOM == 33 && ERANGE == 34 && EILSEQ == 84 && EINVAL == 22 && RAND_MAX == INT_MAX && MB_LEN_MAX == 16);
CHECK(FP_NAN == 0 && FP_NORMAL == 4 && SIG_ATOMIC_MAX == INT_MAX && CLOCKS_PER_SEC == 1000000 && FLT_HAS_SUBNORM);

// ---- <limits> ----

CHECK(numeric_limits<const money>::digits == 15 && !numeric_limits<int *>::is_specialized);
CHECK(numeric_limits<int>::min() == INT_MIN && numeric_limits<long long>::max() == LLONG_MAX);
CHECK(numeric_limits<unsigned long>::max() == ULONG_MAX && numeric_limits<signed char>::lowest() == -128);
CHECK(numeric_limits<bool>::max() && numeric_limits<uint64_t>::digits10 == 19 && numeric_limits<unsigned>::is_modulo);
CHECK(numeric_limits<float>::max_digits10 == 9 && numeric_limits<double>::max_digits10 == 17);
CHECK(numeric_limits<float>::infinity() > FLT_MAX && numeric_limits<double>::lowest() == -DBL_MAX);

// ---- <type_traits> ----

enum class small : unsigned char {};
struct base {
    int field;
    __device__ long method(int) const;
};
struct derived : base {
    derived(const derived &) = delete;
    __device__ derived(int) noexcept;
};
CHECK(is_arithmetic<money>::value &&is_signed<int>::value && !is_signed<unsigned>::value && is_unsigned<bool>::value);
CHECK(is_function<int(int)>::value && !is_function<int &>::value && is_pointer<int *const>::value);
CHECK(is_member_function_pointer<decltype(&base::method)>::value &&is_member_object_pointer<int base::*>::value);
CHECK(is_scalar<small>::value &&is_compound<int[2]>::value && !is_object<void>::value && is_const<const int[2]>::value);
CHECK(is_lvalue_reference<int &>::value &&is_rvalue_reference<int &&>::value && !is_lvalue_reference<int &&>::value);
CHECK(is_convertible<derived *, base *>::value && !is_convertible<small, int>::value &&
      is_convertible<void, void>::value);
CHECK(!is_copy_constructible<derived>::value && is_nothrow_constructible<derived, int>::value);
CHECK(is_trivially_copy_assignable<base>::value && !is_assignable<int, int>::value && is_destructible<base>::value);
CHECK(rank<int[2][3]>::value == 2 && extent<int[2][3], 1>::value == 3 && extent<int[]>::value == 0);
SAME(make_unsigned<const long long>::type, const unsigned long long);
SAME(make_signed<small>::type, signed char);
SAME(underlying_type<small>::type, unsigned char);
SAME(decay<const int (&)[2]>::type, const int *);
SAME(decay<int(int)>::type, int (*)(int));
SAME(add_pointer<int &>::type, int *);
SAME(add_lvalue_reference<void>::type, void);
SAME(remove_all_extents<int[][2]>::type, int);
SAME(common_type<char, const short &, float>::type, float);
SAME(common_type<const money &, int>::type, money);
SAME(tuple_element<1, pair<int, float>>::type, float);
SAME(iterator_traits<const int *>::value_type, int);
CHECK(tuple_size<array<int, 3>>::value == 3 && tuple_size<const money>::value == 1);

#if __cplusplus >= 201402L
SAME(make_index_sequence<5>, index_sequence<0, 1, 2, 3, 4>);
SAME(common_type_t<int, long>, conditional_t<true, long, void>);
#else
// A program in an old dialect may supply the later names itself.
namespace std
{
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <size_t...> struct index_sequence {
};
} // namespace std
#endif

#if __cplusplus >= 201703L
SAME(invoke_result_t<decltype(&base::method), derived *, char>, long);
SAME(invoke_result_t<int base::*, const base &>, const int &);
CHECK(is_invocable_r_v<void, plus<>, int, int> && !is_invocable_v<int> && conjunction_v<> && is_aggregate_v<base>);
CHECK(invoke(minus<>(), 5, 3) == 2 && gcd(-12, 18u) == 6 && lcm(4, -6) == 12 && tuple_size_v<tuple<int>> == 1);
CHECK("kiln fires"sv.find("fi") == 5 && "abab"sv.rfind('a') == 2 && "ab"sv < "b" && "abc"sv.substr(1) == "bc");
CHECK("  a "sv.find_first_not_of(' ') == 2 && "ab"sv.find_last_of("xy") == string_view::npos);

__global__ void unqualified(float *x, double *y)
{
    complex<float> z(x[0], x[1]);
    x[0] = sqrt(x[2]) + abs(x[3]) + pow(x[4], 2) + min(x[5], x[6]) + abs(sqrt(z) * std::exp(z)) + real(pow(z, 2.f));
    y[0] = sqrt(y[1]) + isnan(y[2]) + isunordered(y[3], x[0]) + max(y[4], y[5]) + fabs(move(y[6])) + exp(1);
    auto [first, second] = make_tuple(x[0], make_pair(y[0], 1));
    y[1] = first + get<0>(second) + sizeof(byte) + *launder(x);
}
#endif

// ---- <compare>, <algorithm> and <numeric> ----

#if __cplusplus >= 202002L
struct version {
    int major;
    float minor;
    auto operator<=>(const version &) const = default;
};
CHECK(version{1, 2}<version{1, 3} && is_gt(2 <=> 1) && (1 <=> 1) == strong_ordering::equal && 0>(1 <=> 2));
SAME(compare_three_way_result_t<version>, partial_ordering);
CHECK(midpoint(INT_MAX, INT_MAX - 3) == INT_MAX - 1 && lerp(1.0, 3.0, 0.5) == 2);

// A digest of what a call returns and writes, over inputs of several sizes. s and t are sorted.
#define DIGEST(expected, ...)                                                                                          \
    static_assert(                                                                                                     \
        [] {                                                                                                           \
            unsigned digest = 0, seed = 1;                                                                             \
            for (int n : {0, 1, 2, 7, 12}) {                                                                           \
                int a[12] = {}, b[12] = {}, s[12] = {}, t[12] = {}, o[24] = {}, *e = a + n, h = n / 2;                 \
                for (int i = 0; i < n; i++) {                                                                          \
                    seed = seed * 1103515245 + 12345;                                                                  \
                    a[i] = seed >> 16 & 3, b[i] = i < h ? a[i] : seed >> 20 & 3;                                       \
                    s[i] = (i ? s[i - 1] : 0) + (seed >> 24 & 1), t[i] = (i ? t[i - 1] : 0) + (seed >> 26 & 1);        \
                }                                                                                                      \
                auto odd = [](int x) { return x % 2 == 1; };                                                           \
                digest = digest * 31 + unsigned((__VA_ARGS__)) + odd(*(e - n));                                        \
                for (int i = 0; i < 24; i++)                                                                           \
                    digest = digest * 31 + a[i / 2] + 4 * b[i / 2] + 16 * o[i];                                        \
            }                                                                                                          \
            return digest % 10000;                                                                                     \
        }() == expected,                                                                                               \
        #__VA_ARGS__)

__device__ void algorithms()
{
    DIGEST(6047, find_if_not(a, e, odd) - a);
    DIGEST(6357, for_each_n(a, h, [](int &x) { x++; }) - a);
    DIGEST(3330, mismatch(a, e, b).second - b + 16 * (mismatch(a, e, b, b + h).first - a));
    DIGEST(5494, equal(a, e, b, less_equal<>()) + 2 * equal(a, a + h, b, b + h) + 4 * equal(a, e, b, b + h));
    DIGEST(4657, search(a, e, a + h, a + h + h / 2) - a);
    DIGEST(2323, find_end(a, e, a, a + h / 3) - a);
    DIGEST(7766, search_n(s, s + n, 2, 1) - s);
    DIGEST(7279, find_first_of(a, e, b + h, b + h + h / 2) - a);
    DIGEST(5619, adjacent_find(a, e) - a);
    DIGEST(4147, reverse_copy(a, e, o), is_permutation(a, e, o) + 2 * is_permutation(a, e, b));
    DIGEST(5361, partition_point(s, s + n, [](int x) { return x < 2; }) - s);
    DIGEST(3136, equal_range(s, s + n, 2).second - equal_range(s, s + n, 1).first);
    DIGEST(9967, lexicographical_compare(a, e, b, b + n) + 2 * lexicographical_compare(a, a + h, b, b + n));
    DIGEST(4131, minmax_element(a, e).second - a + 16 * (minmax_element(a, e).first - a));
    DIGEST(892, minmax({a[0], a[1], a[2]}).second + 4 * minmax(a[0], a[1]).first + 16 * max({a[0], a[2]}, greater<>()));
    DIGEST(6919, move(a, e, o) - copy_if(b, b + n, o + 12, odd));
    DIGEST(3265, remove_copy_if(a, e, o, odd) - remove_copy(a, e, o + 12, 2));
    DIGEST(5236, replace_copy_if(a, e, o, odd, 9) - replace_copy(a, e, o + 12, 2, 9));
    DIGEST(3483, transform(a, e, b, o, minus<>()) - o + (swap_ranges(a, e, s) - s));
    DIGEST(5288, copy_n(a, h, o) - fill_n(o + 12, h, 5) + (generate_n(b, h, [&] { return seed++ % 4; }) - b));
    DIGEST(500, copy_backward(a, e, o + 12) - move_backward(b, b + n, o + 24));
    DIGEST(5061, rotate_copy(a, a + h, e, o) - o + 16 * (rotate(a, a + h / 2, e) - a));
    DIGEST(8128, replace_if(a, e, odd, 7), replace(b, b + n, 2, 7), 0);
    DIGEST(1136, copy(a, remove_if(a, e, odd), o) - copy(b, remove(b, b + n, 2), o + 12));
    DIGEST(4492, unique_copy(b, b + n, o + 12) - copy(a, unique(a, e), o));
    DIGEST(5860, shift_left(a, e, 2) - a + 16 * (shift_right(b, b + n, 2) - b));
    DIGEST(6766, partition_copy(a, e, o, o + 12, odd).second - o + 32 * is_partitioned(a, e, odd));
    DIGEST(2453, h = partition(a, e, odd) - a, h += 16 * is_partitioned(a, e, odd), sort(a, e), h);
    DIGEST(5048, make_heap(a, e), h = is_heap(a, e), sort_heap(a, e), h + 2 * (is_heap_until(b, b + n) - b));
    DIGEST(4529, n ? (make_heap(a, e - 1), push_heap(a, e), pop_heap(a, e), sort_heap(a, e - 1), 1) : 0);
    DIGEST(223, is_sorted_until(a, e) - a + 16 * is_sorted(s, s + n));
    DIGEST(6755, next_permutation(a, e) + 2 * prev_permutation(b, b + n) + 4 * prev_permutation(s, s + n));
    DIGEST(1888, nth_element(a, a + h, e), h = a[h], partial_sort(a, e, e), h);
    DIGEST(2516, partial_sort_copy(a, e, o, o + h) - o);
    DIGEST(695, set_union(s, s + n, t, t + h, o) - o);
    DIGEST(7886, set_intersection(s, s + n, t, t + n, o) - set_difference(s, s + n, t, t + n, o + 12));
    DIGEST(1686, set_symmetric_difference(s, s + h, t, t + n, o) - o);
    DIGEST(1354, merge(s, s + n, t, t + h, o) - o + 32 * includes(s, s + n, t, t + h / 2));
    DIGEST(9925, accumulate(a, e, 1, minus<>()) + reduce(a, e) + inner_product(a, e, b, 0) +
                     transform_reduce(a, e, 0, plus<>(), odd));
    DIGEST(2420, iota(b, b + n, 3), partial_sum(a, e, o) - adjacent_difference(a, e, o + 12));
    DIGEST(2196, inclusive_scan(a, e, o, plus<>(), 5) - exclusive_scan(a, e, o + 12, 5));
    DIGEST(2964, transform_inclusive_scan(a, e, o, plus<>(), negate<>()) -
                     transform_exclusive_scan(a, e, o + 12, 5, plus<>(), odd));
}
#endif

#if __cplusplus >= 201402L
// Sizes that take each path of the merge. The low digits tell whether equal keys kept their order.
__device__ constexpr bool sorts(int size)
{
    struct by_thousands {
        __device__ constexpr bool operator()(int a, int b) const { return a / 1000 < b / 1000; }
    };
    int items[100] = {}, sum = 0;
    for (int i = 0; i < size; i++)
        sum += items[i] = (i * i * 37 + i * size) % 11 * 1000 + i;
    stable_sort(items, items + size, by_thousands());
    return is_sorted(items, items + size) && accumulate(items, items + size, 0) == sum;
}
#ifdef __CUDACC_RTC__
CHECK(sorts(0) && sorts(16) && sorts(17) && sorts(33) && sorts(64) && sorts(77) && sorts(100));
#endif
#endif

__global__ void k(int *out)
{
    array<int, 3> digits = {{3, 1, 2}};
    sort(begin(digits), end(digits), greater<int>());
    pair<int, int> ends = make_pair(digits.front(), digits.back());
    swap(ends.first, ends.second);
    *out = 10 * ends.first + get<1>(ends);
}
