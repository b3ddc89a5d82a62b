/* What the classes of kiln_jit.hpp rest on: errors, kernels' names from types and values, and typed arguments. */
#ifndef KILN_HPP
#define KILN_HPP

#include <kiln.h>

#include <algorithm>
#include <cstdlib>
#include <cxxabi.h>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

/* From the toolkit's headers, which need not be there. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __nv_fp8_e8m0;
/* NOLINTEND(bugprone-reserved-identifier) */

namespace kiln
{

/* A struct of kiln.h with its struct_size set and all else zero: sized<kiln_program_desc>(). */
template <typename Struct> constexpr Struct sized() noexcept
{
    Struct value{};
    value.struct_size = sizeof value;
    return value;
}

/* ---- Errors ---- */

#ifdef __cpp_exceptions
class error : public std::runtime_error
{
public:
    error(kiln_status status, const char *message) : std::runtime_error(message), status_(status) {}
    kiln_status status() const noexcept { return status_; }

private:
    kiln_status status_;
};

/* Throws any error, with kiln's message. Otherwise returns the status: KILN_OK or KILN_PENDING. */
inline kiln_status check(kiln_status status)
{
    if (status != KILN_OK && status != KILN_PENDING)
        throw error(status, kiln_error_message());
    return status;
}
#endif

/* Nothing in here is public. */
namespace detail
{

struct unchecked_pointer {
    const volatile void *address;
};

template <typename T> struct pointer_to_anywhere {
    T *address;
};

template <typename T> struct type_tag {
};

template <typename T> constexpr uint32_t scalar_word()
{
    if constexpr (std::is_enum_v<T>) {
        return scalar_word<std::underlying_type_t<T>>();
    } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool> && !std::is_same_v<T, char>) {
        constexpr uint32_t doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4) + (sizeof(T) > 8);
        return uint32_t{std::is_signed_v<T> ? KILN_TYPE_INT8 : KILN_TYPE_UINT8} +
               doublings * (uint32_t{KILN_TYPE_INT16} - uint32_t{KILN_TYPE_INT8});
    } else {
        return std::is_pointer_v<T>                 ? KILN_TYPE_ADDRESS
               : std::is_void_v<T>                  ? KILN_TYPE_VOID
               : std::is_same_v<T, bool>            ? KILN_TYPE_BOOL
               : std::is_same_v<T, char>            ? KILN_TYPE_CHAR
               : std::is_same_v<T, float>           ? KILN_TYPE_FLOAT32
               : std::is_same_v<T, double>          ? KILN_TYPE_FLOAT64
               : std::is_same_v<T, ::__half>        ? KILN_TYPE_FLOAT16
               : std::is_same_v<T, ::__nv_bfloat16> ? KILN_TYPE_BFLOAT16
               : std::is_same_v<T, ::__nv_fp8_e4m3> ? KILN_TYPE_FLOAT8_E4M3
               : std::is_same_v<T, ::__nv_fp8_e5m2> ? KILN_TYPE_FLOAT8_E5M2
               : std::is_same_v<T, ::__nv_fp8_e8m0> ? KILN_TYPE_FLOAT8_E8M0
                                                    : KILN_TYPE_OTHER;
    }
}

/* A vector goes by its members, since a host may have a float4 of its own. Each overload gives the member's type. */
/* clang-format off */
template <typename T> auto member_x(int) -> type_tag<decltype(T::x)>;
template <typename T> auto member_y(int) -> type_tag<decltype(T::y)>;
template <typename T> auto member_z(int) -> type_tag<decltype(T::z)>;
template <typename T> auto member_w(int) -> type_tag<decltype(T::w)>;
template <typename T> auto complex_part(int) -> type_tag<decltype(std::declval<const T &>().imag())>;
template <typename T> type_tag<void> member_x(long);
template <typename T> type_tag<void> member_y(long);
template <typename T> type_tag<void> member_z(long);
template <typename T> type_tag<void> member_w(long);
template <typename T> type_tag<void> complex_part(long);
/* clang-format on */

/* OTHER, unless T is exactly so many of the element. */
template <typename T, uint32_t Lanes, typename Element> constexpr uint32_t lanes_word(type_tag<Element>, uint32_t marks)
{
    constexpr uint32_t element = scalar_word<Element>();
    if constexpr (Lanes > 1 && element > KILN_TYPE_VOID && element != KILN_TYPE_ADDRESS) {
        if (sizeof(T) == Lanes * sizeof(Element))
            return element | Lanes << 16 | marks;
    }
    return KILN_TYPE_OTHER;
}

template <typename T> constexpr uint32_t element_word()
{
    if constexpr (!std::is_class_v<T> || scalar_word<T>() != KILN_TYPE_OTHER) {
        return scalar_word<T>();
    } else if constexpr (!std::is_same_v<decltype(complex_part<T>(0)), type_tag<void>>) {
        return lanes_word<T, 2>(decltype(complex_part<T>(0)){}, KILN_TYPE_COMPLEX);
    } else {
        using x = decltype(member_x<T>(0));
        constexpr uint32_t lanes = !std::is_same_v<x, decltype(member_y<T>(0))>   ? 1
                                   : !std::is_same_v<x, decltype(member_z<T>(0))> ? 2
                                   : !std::is_same_v<x, decltype(member_w<T>(0))> ? 3
                                                                                  : 4;
        return lanes_word<T, lanes>(x{}, 0);
    }
}

template <typename T> constexpr uint32_t type_word()
{
    using pointee = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T>)
        return element_word<std::remove_cv_t<pointee>>() | KILN_TYPE_POINTER |
               (std::is_const_v<pointee> ? uint32_t{KILN_TYPE_CONST} : 0);
    else if constexpr (std::is_same_v<T, unchecked_pointer>)
        return KILN_TYPE_POINTER;
    else
        return element_word<T>();
}

template <typename T> kiln_arg argument(const T &value) noexcept
{
    static_assert(!std::is_array_v<T> && std::is_trivially_destructible_v<T>,
                  "a kernel gets a copy of its argument's bytes: pass a device pointer, not an array or a container");
    constexpr bool points_to_data = std::is_pointer_v<T> && !std::is_function_v<std::remove_pointer_t<T>>;
    constexpr uint32_t word = type_word<std::remove_cv_t<T>>();
    return {std::addressof(value), sizeof value, word | (points_to_data ? uint32_t{KILN_ARG_DEVICE_POINTER} : 0)};
}

template <typename T> kiln_arg argument(const pointer_to_anywhere<T> &pointer) noexcept
{
    return {&pointer.address, sizeof pointer.address, type_word<T *>()};
}

/* The bytes of a nullptr_t need not be zero. */
inline kiln_arg argument(const std::nullptr_t &) noexcept
{
    static constexpr const void *null = nullptr;
    return {&null, sizeof null, KILN_TYPE_POINTER};
}

inline bool skip(std::string_view &text, std::string_view prefix)
{
    bool found = text.substr(0, prefix.size()) == prefix;
    text.remove_prefix(found ? prefix.size() : 0);
    return found;
}

inline bool starts_with_digit(std::string_view text)
{
    return text.find_first_of("0123456789") == 0;
}

/* Libraries name an inline namespace after their version and target, so NVRTC's is not the host's. */
inline bool is_versioned_namespace(std::string_view word)
{
    for (std::string_view prefix : {"__cxx", "__", "_V_", "THRUST_", "CUB_"})
        if (skip(word, prefix))
            return starts_with_digit(word);
    return false;
}

/* No literal spells a signed type's minimum, and the host's long is not every program's. */
inline std::string number_for_nvrtc(std::string_view word)
{
    std::string number(word.substr(0, word.find('l')));
    const char *length = number.size() < word.size() ? "ll" : "";
    std::string cast = word.size() - number.size() != 1 ? "" : number.back() == 'u' ? "(kiln::size)" : "(kiln::int64)";
    if (number != "-2147483648" && number != "-9223372036854775808")
        return cast + number + length;
    number.back() = '7';
    return cast + "(" + number + length + " - 1)";
}

/* Rewrites a demangler's text. The library knows which of the program's types the host's long stands for. */
inline std::string for_nvrtc(std::string_view text)
{
    std::string out;
    while (!text.empty()) {
        if (skip(text, "(anonymous namespace)::"))
            continue;
        std::string_view word = text.substr(0, std::max<size_t>(text.find_first_of(" <>()[],:*&"), 1));
        text.remove_prefix(word.size());
        if (word[0] == '-' || starts_with_digit(word))
            out += number_for_nvrtc(word);
        else if (word == "unsigned" && skip(text, " long"))
            out += skip(text, " long") ? "unsigned long long" : "kiln::size";
        else if (word == "long")
            out += skip(text, " long") ? "long long" : skip(text, " double") ? "long double" : "kiln::int64";
        else if (!is_versioned_namespace(word) || !skip(text, "::"))
            out += word;
    }
    return out;
}

/* Compilers print types each in their own way, but all mangle them alike. The tag keeps const and references. */
template <typename T> std::string spell(type_tag<T>)
{
#ifdef __cpp_rtti
    std::unique_ptr<char, void (*)(void *)> demangled(
        abi::__cxa_demangle(typeid(type_tag<T>).name(), nullptr, nullptr, nullptr), std::free);
    if (!demangled)
        return "kiln_could_not_spell_this_type";
    std::string_view text = demangled.get();
    text = text.substr(0, text.find_last_not_of(' ', text.size() - 2) + 1);
    return for_nvrtc(text.substr(text.find('<') + 1));
#else
    static_assert(sizeof(T *) == 0, "without RTTI, give kiln::name types, enums, chars and shorts as strings");
    return {};
#endif
}

template <typename Integer> std::string literal(Integer value)
{
    static_assert(sizeof value <= sizeof(long long), "give kiln::name an integer of over 64 bits as a string");
    constexpr bool is_long = std::is_same_v<std::make_signed_t<Integer>, long>;
    return number_for_nvrtc(std::to_string(value) + (std::is_signed_v<Integer> ? "" : "u") +
                            (is_long                      ? "l"
                             : sizeof value > sizeof(int) ? "ll"
                                                          : ""));
}

/* A value keeps its type, which matters to a `template <auto>`. */
template <typename T> std::string spell(const T &value)
{
    if constexpr (std::is_same_v<T, bool>) {
        return value ? "true" : "false";
    } else if constexpr (std::is_enum_v<T>) {
        return "(" + spell(type_tag<T>{}) + ")" + literal(+static_cast<std::underlying_type_t<T>>(value));
    } else if constexpr (std::is_integral_v<T>) {
        if constexpr (std::is_same_v<T, decltype(+value)>)
            return literal(value);
        else
            return "(" + spell(type_tag<T>{}) + ")" + literal(+value);
    } else {
        static_assert(std::is_convertible_v<const T &, std::string_view> && !std::is_null_pointer_v<T>,
                      "kiln::name takes kiln::type<T>, integers, bools, enums and strings");
        return std::string(std::string_view(value));
    }
}

} // namespace detail

/* ---- Kernel names ---- */

template <typename T> inline constexpr detail::type_tag<T> type{};

/* name("reduce", type<float>, 256) is "reduce<float, 256>". Values may be known only at run time, and a string is
 * taken as it stands. The program must declare a struct or an enum under the name that it has here.
 * The host's int64_t and size_t become the program's own. */
template <typename... Args> std::string name(std::string_view template_name, const Args &...args)
{
    std::string text = std::string(template_name) + "<";
    [[maybe_unused]] const char *separator = "";
    (text.append(std::exchange(separator, ", ")).append(detail::spell(args)), ...);
    return text + ">";
}

/* ---- Launching ---- */

/* A launch in one dimension. Set the result's fields for anything more. */
constexpr kiln_launch_config launch_config(uint32_t blocks, uint32_t threads, CUstream_st *stream = nullptr) noexcept
{
    auto config = sized<kiln_launch_config>();
    config.grid.x = blocks;
    config.block.x = threads;
    config.target.stream = stream;
    return config;
}

/* A pointer whose type is checked, but which says nothing of where to launch, such as one to a peer's memory. */
template <typename T> constexpr detail::pointer_to_anywhere<T> anywhere(T *pointer) noexcept
{
    return {pointer};
}

/* The same, and it fits any pointer. */
constexpr detail::unchecked_pointer unchecked(const volatile void *pointer) noexcept
{
    return {pointer};
}

/* What calling a jit::kernel does. Each argument's type is checked, none is converted, and pointers choose the target.
 */
template <typename... Args>
[[nodiscard]] kiln_status launch(kiln_kernel *launched, const kiln_launch_config &config, const Args &...args) noexcept
{
    const kiln_arg list[] = {detail::argument(args)..., {} /* an array cannot be empty */};
    return kiln_launch(launched, &config, list, sizeof...(args));
}

} // namespace kiln

#endif
