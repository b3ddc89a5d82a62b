// What the text that a reading writes rests on, and what nvcc has and NVRTC lacks. preamble.c picks the parts.
// Every name is a reserved one, out of the way of the program's macros.
// clang-format off
#pragma once

#ifdef __KILN_WITH_HOST_CODE
// Before a host function that has lost its body. wording.c knows the message, and the two undefined functions.
#define __kiln_host __device__ __attribute__((deprecated("it is a host function")))
// First in the body of one that needs it for its return type.
extern "C" __device__ void __kiln_calls_host_function();
#define __kiln_host_body __kiln_calls_host_function();
// First in the body of one that is constexpr.
#if __cplusplus >= 201402L
extern "C" __device__ void __kiln_needs_relaxed_constexpr();
#define __kiln_constexpr if (!__builtin_is_constant_evaluated()) __kiln_needs_relaxed_constexpr();
#else
#define __kiln_constexpr
#endif
// For a type of the host's, and for a default argument.
template <unsigned> struct __kiln_host_type;
#define __kiln_absent(number) __kiln_host_type<number##u>
struct __kiln_any { template <class _T> __device__ operator _T &() const; };
#define __kiln_default __kiln_any()
// A pragma may be for the host's compiler, and unused and undefined is what a host function now is.
#pragma nv_diag_suppress 161, 177, 550, 821
namespace std {
namespace placeholders {}
namespace this_thread {}
inline namespace literals { inline namespace chrono_literals {} inline namespace string_literals {} }
}
#endif

#ifdef __KILN_WITH_RUNTIME
#if __has_include(<cuda_runtime.h>) && __has_include(<crt/host_defines.h>)
#include <cuda_runtime.h>
#define __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#include <cuda_device_runtime_api.h>
#undef __CUDA_INCLUDE_COMPILER_INTERNAL_HEADERS__
#endif
#ifndef CUDART_CB
#define CUDART_CB
#endif
#endif

#ifdef __KILN_WITH_ASSERT_FAIL
extern "C" __host__ __device__ void __assert_fail(const char *, const char *, unsigned, const char *) noexcept __attribute__((noreturn));
#endif

#ifdef __KILN_WITH_NULL
#undef NULL
#define NULL 0L
#endif

#ifdef __KILN_WITH_PRAGMAS
#define __kiln_quoted_pragma(...) _Pragma(#__VA_ARGS__)
#define __kiln_pragma(...) __kiln_quoted_pragma(__VA_ARGS__)
#endif

#ifdef __KILN_WITH_GNU_HELPERS
#include <__kiln/__special_values>
namespace __kiln {
template <class _T> struct __plain { typedef _T __type; };
template <class _T> struct __plain<_T &> { typedef _T __type; };
// nvcc has these only for constants.
__device__ constexpr int __leading_zeros(unsigned long long __x, int __bits) { return __x ? __leading_zeros(__x >> 1, __bits - 1) : __bits; }
__device__ constexpr int __trailing_zeros(unsigned long long __x) { return __x & 1 || !__x ? 0 : 1 + __trailing_zeros(__x >> 1); }
__device__ constexpr int __ones(unsigned long long __x) { return __x ? 1 + __ones(__x & (__x - 1)) : 0; }
}
#endif

// ---- Layouts: see members.c ----

#ifdef __KILN_WITH_LAYOUT_CHECKS
namespace __kiln {
template <class _T> struct __element { typedef _T __type; };
template <class _T, size_t _N> struct __element<_T[_N]> : __element<_T> {};
template <class _T> struct __is_hollow { static constexpr bool __value = false; };
template <template <class, size_t> class _A, class _T> struct __is_hollow<_A<_T, 0>> { static constexpr bool __value = sizeof(_A<_T, 0>) > 1; };
// A derived class puts its members in its base's padding, unless the base is plain old data.
template <class _T> struct __padded { _T __first; int __second; char __third; };
template <class _T> struct __derived : __padded<_T> { char __fourth; };
template <class _T> struct __member {
    static constexpr bool __is_plain = sizeof(__derived<_T>) > sizeof(__padded<_T>);
    static constexpr size_t __when_packed = __is_plain ? 1 : alignof(_T);
    // nvcc packs one that has only base classes or default values, though the host does not.
    static constexpr bool __is_disputed = __when_packed > 1 && __is_aggregate(typename __element<_T>::__type);
};
template <class _T> __device__ constexpr bool __bits_stay(size_t __pack, bool __starts_aligned, size_t __before, size_t __width)
{
    return __width > 0 && __width + (__starts_aligned ? __before % (8 * (__pack < sizeof(_T) ? __pack : sizeof(_T)))
                                                      : 8 * (__pack < sizeof(_T) ? __pack : sizeof(_T)) - 8 + __before % 8) <= 8 * sizeof(_T);
}
}
#define __kiln_host_layout(condition, what) static_assert(condition, "kiln cannot give this the host's layout: " what);
#define __kiln_unless_plain(...) __attribute__((aligned((::__kiln::__member<__VA_ARGS__>::__when_packed))))
#define __kiln_packed_member(name) \
    __kiln_host_layout((__alignof__(name) >= ::__kiln::__member<decltype(name)>::__when_packed && \
                        !::__kiln::__member<decltype(name)>::__is_disputed), \
                       "the host does not pack " #name ", which is not plain old data; give that member the attribute packed")
#define __kiln_has_items(name) \
    __kiln_host_layout(!::__kiln::__is_hollow<typename ::__kiln::__element<decltype(name)>::__type>::__value, \
                       #name " is a std::array of no items; give it one, or leave it out")
#define __kiln_packed_twice(name) \
    __kiln_host_layout(::__kiln::__member<decltype(name)>::__when_packed == 1, \
                       #name " is not plain old data; use #pragma pack or the attribute packed, and not both")
#define __kiln_packed_base(...) \
    __kiln_host_layout((alignof(__VA_ARGS__) == 1), "the host does not pack a base class; make it a member, or pack it too")
#define __kiln_aligned_enough(name) \
    __kiln_host_layout(__alignof__(name) >= alignof(decltype(name)), "the host ignores an alignment that is too small for " #name)
#define __kiln_aligned_at_most(pack, name, asked) \
    __kiln_host_layout(__alignof__(name) <= pack && asked <= pack && (asked == 0 || asked >= alignof(decltype(name))), "#pragma pack overrides the alignment of " #name)
#define __kiln_packed_bits(pack, starts_aligned, before, width, ...) \
    __kiln_host_layout((::__kiln::__bits_stay<__VA_ARGS__>(pack, starts_aligned, before, width)), \
                       "under #pragma pack, NVRTC would move a bit-field; use the attribute packed instead")
#if __has_cpp_attribute(no_unique_address) && __cplusplus >= 202002L
#define __kiln_overlapping(name)
#else
#define __kiln_overlapping(name) \
    __kiln_host_layout((!__is_empty(decltype(name)) && ::__kiln::__member<decltype(name)>::__is_plain), \
                       "NVRTC heeds [[no_unique_address]], as on " #name ", only from -std=c++20 on")
#endif
#endif

// An enum with no fixed type and no negative value has an unsigned one. A bit-field of it shows which values it has.
#ifdef __KILN_WITH_UNDERLYING_TYPE
namespace __kiln {
template <class _E> struct __two_bits { _E __bits : 2; };
template <class _E> __device__ constexpr auto __is_scoped(int) -> decltype(+_E(), true) { return false; }
template <class _E> __device__ constexpr bool __is_scoped(long) { return true; }
template <class _E> __device__ constexpr auto __is_fixed(int) -> decltype(_E{0}, true) { return true; }
template <class _E> __device__ constexpr bool __is_fixed(long) { return __is_scoped<_E>(0); }
template <class _T, bool> struct __unsigned_if { typedef _T __type; };
template <> struct __unsigned_if<signed char, true> { typedef unsigned char __type; };
template <> struct __unsigned_if<char, true> { typedef unsigned char __type; };
template <> struct __unsigned_if<short, true> { typedef unsigned short __type; };
template <> struct __unsigned_if<int, true> { typedef unsigned __type; };
template <> struct __unsigned_if<long, true> { typedef unsigned long __type; };
template <class _E, bool = __is_fixed<_E>(0)> struct __underlying { typedef __underlying_type(_E) __type; };
template <class _E> struct __underlying<_E, false>
    : __unsigned_if<__underlying_type(_E), (long long)__two_bits<_E>{(_E)-1}.__bits == 3> {
#if __cplusplus < 201703L && defined(__KILN_WITH_FIXED_ENUMS)
    static_assert(sizeof(_E) == 0, "before C++17, kiln cannot tell this enum's underlying type");
#endif
};
}
#define __underlying_type(...) typename ::__kiln::__underlying<__VA_ARGS__>::__type
#endif

// ---- Functions with other overloads than nvcc's ----
// NVRTC's own cannot be hidden, so the name becomes a macro, for the program and for every header alike.

#ifdef __KILN_WITH_pow
__device__ __forceinline__ float __kiln_pow(float __x, float __y) { return ::powf(__x, __y); }
__device__ __forceinline__ double __kiln_pow(double __x, double __y) { return ::pow(__x, __y); }
template <class _T, class _U, class... _None>
__device__ __forceinline__ __kiln::__if_number<_T, __kiln::__if_number<_U, double>> __kiln_pow(_T __x, _U __y, _None...)
{ return ::pow(double(__x), double(__y)); }
namespace std { using ::__kiln_pow; }
#define pow __kiln_pow
#endif

#define __KILN_AS_BOOL(name) \
    __device__ __forceinline__ bool __kiln_##name(float __x) { return ::name(__x) != 0; } \
    __device__ __forceinline__ bool __kiln_##name(double __x) { return ::name(__x) != 0; } \
    template <class _T, class... _None> __device__ __forceinline__ __kiln::__if_number<_T, bool> __kiln_##name(_T __x, _None...) \
    { return ::name(double(__x)) != 0; } \
    namespace std { using ::__kiln_##name; }
#ifdef __KILN_WITH_isnan
__KILN_AS_BOOL(isnan)
#define isnan __kiln_isnan
#endif
#ifdef __KILN_WITH_isinf
__KILN_AS_BOOL(isinf)
#define isinf __kiln_isinf
#endif
#ifdef __KILN_WITH_isfinite
__KILN_AS_BOOL(isfinite)
#define isfinite __kiln_isfinite
#endif
#ifdef __KILN_WITH_signbit
__KILN_AS_BOOL(signbit)
#define signbit __kiln_signbit
#endif

// ---- What NVRTC takes because its int64_t is a long long, and nvcc refuses ----

#ifdef __KILN_WITH_LONG_ATOMICS
namespace __kiln {
// It takes a conversion, so any overload of the program's own is a better match.
template <class _Long, class _Wide> struct __address {
    _Wide *__wide;
    __device__ __forceinline__ __address(_Long *__p) : __wide((_Wide *)__p) {}
};
}
#define __KILN_ATOMIC(name, sign) \
    template <class... _None> __device__ __forceinline__ sign long name(__kiln::__address<sign long, sign long long> __p, sign long __x, _None... __none) \
    { return name(__p.__wide, (sign long long)__x, __none...); }
#define __KILN_SCOPES(X, name, sign) X(name, sign) X(name##_block, sign) X(name##_system, sign)
#define __KILN_COMPARE_AND_SWAP(name, sign) \
    template <class... _None> __device__ __forceinline__ sign long name(__kiln::__address<sign long, sign long long> __p, sign long __old, sign long __x, _None... __none) \
    { return name(__p.__wide, (sign long long)__old, (sign long long)__x, __none...); }
__KILN_SCOPES(__KILN_ATOMIC, atomicAdd, unsigned) __KILN_SCOPES(__KILN_ATOMIC, atomicExch, unsigned)
__KILN_SCOPES(__KILN_COMPARE_AND_SWAP, atomicCAS, unsigned)
#define __KILN_BOTH_SIGNS(name) __KILN_SCOPES(__KILN_ATOMIC, name, signed) __KILN_SCOPES(__KILN_ATOMIC, name, unsigned)
__KILN_BOTH_SIGNS(atomicMin) __KILN_BOTH_SIGNS(atomicMax) __KILN_BOTH_SIGNS(atomicAnd) __KILN_BOTH_SIGNS(atomicOr)
__KILN_BOTH_SIGNS(atomicXor)
#undef __KILN_BOTH_SIGNS
#undef __KILN_COMPARE_AND_SWAP
#undef __KILN_SCOPES
#undef __KILN_ATOMIC
#endif

#ifdef __KILN_WITH_LONG_MIN_MAX
#define __KILN_MIXED(name, sign) \
    template <int = 0> __device__ __forceinline__ sign long name(sign long __a, sign long long __b) { return name((sign long long)__a, __b); } \
    template <int = 0> __device__ __forceinline__ sign long name(sign long long __a, sign long __b) { return name(__a, (sign long long)__b); }
__KILN_MIXED(min, signed) __KILN_MIXED(min, unsigned) __KILN_MIXED(max, signed) __KILN_MIXED(max, unsigned)
#undef __KILN_MIXED
#endif
