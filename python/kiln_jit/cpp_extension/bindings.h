/* The part of pybind11 that extensions use to give their functions to Python. What is not here does not compile, and
 * the extension then goes to PyTorch's builder. */
#pragma once

#include "runtime.h"

#include <ATen/core/Tensor.h>

#include <array>
#include <limits>
#include <optional>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

namespace __kiln
{

// ---- Values. A caster's load() fills `value` from an argument, and its make() gives a new reference. ----

template <class T, class = void> struct Caster;

template <class T> Object make(const T &value)
{
    return Caster<std::decay_t<const T>>::make(value);
}

template <class T>
constexpr bool is_number = std::is_integral_v<T> && !std::is_same_v<T, bool> && !std::is_same_v<T, char> &&
                           !std::is_same_v<T, wchar_t> && !std::is_same_v<T, char16_t> && !std::is_same_v<T, char32_t>;

template <class T, class Wide> struct NumberCaster {
    T value;
    bool load(Object given, bool convert)
    {
        Wide wide = 0;
        bool is_read = read(given, convert, wide);
        value = static_cast<T>(wide);
        return is_read && (std::is_floating_point_v<T> || static_cast<Wide>(value) == wide);
    }
    static Object make(T number) { return to_python(static_cast<Wide>(number)); }
    static void describe(std::string &out)
    {
        out += std::is_floating_point_v<T> ? "float" : std::is_same_v<T, bool> ? "bool" : "int";
    }
};

template <class T>
struct Caster<T, std::enable_if_t<is_number<T>>>
    : NumberCaster<T, std::conditional_t<std::is_signed_v<T>, long long, unsigned long long>> {
};
template <class T> struct Caster<T, std::enable_if_t<std::is_floating_point_v<T>>> : NumberCaster<T, double> {
};
template <> struct Caster<bool> : NumberCaster<bool, bool> {
};

template <class T> struct TextCaster {
    T value;
    bool load(Object given, bool)
    {
        std::string_view text;
        bool is_read = read(given, text);
        value = T(text);
        return is_read;
    }
    static Object make(std::string_view text) { return to_python(text); }
    static void describe(std::string &out) { out += "str"; }
};
template <> struct Caster<std::string> : TextCaster<std::string> {
};
template <> struct Caster<std::string_view> : TextCaster<std::string_view> {
};

template <> struct Caster<const char *> {
    const char *value = nullptr;
    bool load(Object given, bool convert)
    {
        std::string_view text;
        bool is_read = is_none(given) ? convert : read(given, text);
        value = text.data();
        return is_read;
    }
    static Object make(const char *text) { return text ? to_python(std::string_view(text)) : new_none(); }
    static void describe(std::string &out) { out += "str"; }
};

struct none {
};

struct NoneCaster {
    template <class T> static Object make(const T &) { return new_none(); }
    static void describe(std::string &out) { out += "None"; }
};
template <> struct Caster<void> : NoneCaster {
};
template <> struct Caster<none> : NoneCaster {
};
template <> struct Caster<std::nullopt_t> : NoneCaster {
};
template <> struct Caster<std::nullptr_t> : NoneCaster {
};

// ---- PyTorch's values. libtorch_python exports its own casters, whose members these repeat in order. ----

#define KILN_TORCH_CASTER(Type, text, mangled, Passed, passed)                                                         \
    bool load(Object, bool) asm("_ZN8pybind116detail11type_casterIN" mangled "EvE4loadENS_6handleEb");                 \
    static Object cast(Passed, unsigned char policy, Object parent) asm(                                               \
        "_ZN8pybind116detail11type_casterIN" mangled "EvE4castE" passed "NS_19return_value_policyENS_6handleE");       \
    static Object make(const Type &made)                                                                               \
    {                                                                                                                  \
        return cast(made, 0, nullptr);                                                                                 \
    }                                                                                                                  \
    static void describe(std::string &out)                                                                             \
    {                                                                                                                  \
        out += text;                                                                                                   \
    }

#pragma GCC visibility push(default)
template <> struct Caster<at::Tensor> {
    at::Tensor value;
    KILN_TORCH_CASTER(at::Tensor, "torch.Tensor", "2at6Tensor", const at::Tensor &, "RKS3_")
};

template <> struct Caster<at::Scalar> {
    at::Scalar value;
    KILN_TORCH_CASTER(at::Scalar, "Number", "3c106Scalar", const at::Scalar &, "RKS3_")
};

template <> struct Caster<at::IntArrayRef> {
    at::IntArrayRef value;
    std::vector<int64_t> storage;
    KILN_TORCH_CASTER(at::IntArrayRef, "tuple[int, ...]", "3c108ArrayRefIlE", at::IntArrayRef, "S4_")
};

Object borrow_dtype(at::ScalarType) asm("_ZN5torch11getTHPDtypeEN3c1010ScalarTypeE");
Object new_device(const at::Device &) asm("_Z13THPDevice_NewRKN3c106DeviceE");
#pragma GCC visibility pop
#undef KILN_TORCH_CASTER

template <> struct Caster<at::ScalarType> {
    at::ScalarType value;
    bool load(Object given, bool) { return read_torch_dtype(given, &value, sizeof value); }
    static Object make(at::ScalarType type) { return new_reference(borrow_dtype(type)); }
    static void describe(std::string &out) { out += "torch.dtype"; }
};

template <> struct Caster<at::Device> {
    at::Device value = at::kCPU;
    bool load(Object given, bool) { return read_torch_device(given, &value, sizeof value); }
    static Object make(const at::Device &device) { return new_device(device); }
    static void describe(std::string &out) { out += "torch.device"; }
};

// ---- Containers ----

template <class T> struct Caster<std::optional<T>> {
    std::optional<T> value;
    Caster<T> inner;
    bool load(Object given, bool convert)
    {
        return is_none(given) || (inner.load(given, convert) && (value.emplace(std::move(inner.value)), true));
    }
    static Object make(const std::optional<T> &maybe) { return maybe ? __kiln::make(*maybe) : new_none(); }
    static void describe(std::string &out) { Caster<T>::describe(out), out += " | None"; }
};

template <class T> struct Caster<std::vector<T>> {
    std::vector<T> value;
    Items items;
    bool load(Object given, bool convert)
    {
        if (!items.read(given, true, convert))
            return false;
        value.reserve(items.size());
        for (size_t i = 0; i < items.size(); i++) {
            Caster<T> item;
            if (!item.load(items[i], convert))
                return false;
            value.push_back(std::move(item.value));
        }
        return true;
    }
    static Object make(const std::vector<T> &all)
    {
        Object list = new_list();
        for (size_t i = 0; list && i < all.size(); i++)
            list = append(list, Caster<T>::make(all[i]));
        return list;
    }
    static void describe(std::string &out) { out += "list[", Caster<T>::describe(out), out += "]"; }
};

// Several casters side by side. This costs the compiler much less than a std::tuple of them.
template <size_t I, class T> struct Slot {
    Caster<std::decay_t<T>> caster;
};
template <class Indices, class... T> struct Row;
template <size_t... I, class... T> struct Row<std::index_sequence<I...>, T...> : Slot<I, T>... {
    template <class Given> bool load(const Given &given, uint64_t converts)
    {
        return (Slot<I, T>::caster.load(given[I], converts >> I % MAX_PARAMETERS & 1) && ...);
    }
    template <class Guard, class F> decltype(auto) call(F &function)
    {
        [[maybe_unused]] Guard guard;
        return function(static_cast<T &&>(Slot<I, T>::caster.value)...);
    }
};

template <class Whole, class... T> struct TupleCaster {
    Whole value;
    Items items;
    Row<std::index_sequence_for<T...>, T...> row;
    bool load(Object given, bool convert)
    {
        auto gather = [](T &&...parts) { return Whole(std::move(parts)...); };
        bool is_read = items.read(given, false, convert) && items.size() == sizeof...(T) &&
                       row.load(items, convert ? UINT64_MAX : 0);
        if (is_read)
            value = row.template call<none>(gather);
        return is_read;
    }
    static Object make(const Whole &whole)
    {
        Object list = new_list();
        std::apply([&](const auto &...part) { ((list = list ? append(list, __kiln::make(part)) : list), ...); }, whole);
        return to_tuple(list);
    }
    static void describe(std::string &out)
    {
        const char *comma = "";
        out += "tuple[";
        ((out += comma, comma = ", ", Caster<std::decay_t<T>>::describe(out)), ...);
        out += "]";
    }
};
template <class... T> struct Caster<std::tuple<T...>> : TupleCaster<std::tuple<T...>, T...> {
};
template <class A, class B> struct Caster<std::pair<A, B>> : TupleCaster<std::pair<A, B>, A, B> {
};

// ---- What may follow the function in m.def() ----

struct arg {
    const char *name;
    Object fallback = nullptr;
    bool converts = true, takes_none = true;

    explicit arg(const char *name = nullptr) : name(name) {}
    template <class T> arg operator=(const T &value) const // NOLINT(misc-unconventional-assign-operator): pybind11's
    {
        arg with_default(*this);
        with_default.fallback = checked(make(value));
        return with_default;
    }
    arg &noconvert(bool refuses = true) { return converts = !refuses, *this; }
    arg &none(bool takes = true) { return takes_none = takes, *this; }
};

struct kw_only {
};
template <class Guard> struct call_guard {
};

inline void apply(Overload *overload, const char *doc)
{
    set_doc(overload, doc);
}
inline void apply(Overload *overload, const arg &parameter)
{
    name_parameter(overload, parameter.name, parameter.fallback, parameter.converts, parameter.takes_none);
}
inline void apply(Overload *overload, kw_only)
{
    end_positional(overload);
}
template <class Guard> void apply(Overload *, call_guard<Guard>)
{
}

template <class... Extra> struct GuardIn {
    using type = none;
};
template <class First, class... Rest> struct GuardIn<First, Rest...> : GuardIn<Rest...> {
};
template <class Guard, class... Rest> struct GuardIn<call_guard<Guard>, Rest...> {
    using type = Guard;
};

// ---- Functions ----

template <class F> struct Signature : Signature<decltype(&F::operator())> {
};
template <class R, class... A, bool E> struct Signature<R (*)(A...) noexcept(E)> {
    template <class F, class Guard>
    static bool invoke(void *function, const Object *given, uint64_t converts, Object &out)
    {
        Row<std::index_sequence_for<A...>, A...> row;
        if (!row.load(given, converts))
            return false;
        if constexpr (std::is_void_v<R>)
            row.template call<Guard>(*static_cast<F *>(function)), out = new_none();
        else
            out = make(row.template call<Guard>(*static_cast<F *>(function)));
        return true;
    }
    template <class Guard, class F> static Overload *overload_of(F function, bool is_wrapped)
    {
        static_assert(sizeof...(A) <= MAX_PARAMETERS, "__kiln binds at most 64 parameters");
        const Describer types[] = {Caster<std::decay_t<A>>::describe..., Caster<std::decay_t<R>>::describe};
        return new_overload(new F(std::move(function)), invoke<F, Guard>, types, sizeof...(A), is_wrapped);
    }
};
template <class C, class R, class... A, bool E>
struct Signature<R (C::*)(A...) const noexcept(E)> : Signature<R (*)(A...)> {
};

// From torch::wrap_pybind_function(): PyTorch translates all of its exceptions, and its warnings.
template <class F, class Guard> struct Wrapped {
    F function;
};

class module_
{
public:
    struct Attribute {
        Object module;
        const char *name;
        template <class T> void operator=(const T &value) // NOLINT(misc-unconventional-assign-operator): pybind11's
        {
            set_attribute(module, name, make(value));
        }
    };

    explicit module_(Object module) : module(module) {}
    Attribute attr(const char *name) const { return {module, name}; }
    Attribute doc() const { return attr("__doc__"); }

    template <class F, class... Extra> module_ &def(const char *name, F function, const Extra &...extra)
    {
        using Guard = typename GuardIn<Extra...>::type;
        return add(name, Signature<F>::template overload_of<Guard>(std::move(function), false), extra...);
    }

    template <class F, class Own, class... Extra>
    module_ &def(const char *name, Wrapped<F, Own> wrapped, const Extra &...extra)
    {
        using Guard = typename GuardIn<Extra..., call_guard<Own>>::type;
        return add(name, Signature<F>::template overload_of<Guard>(std::move(wrapped.function), true), extra...);
    }

private:
    template <class... Extra> module_ &add(const char *name, Overload *overload, const Extra &...extra)
    {
        (__kiln::apply(overload, extra), ...);
        define(module, name, overload);
        return *this;
    }

    Object module;
};

} // namespace __kiln

namespace pybind11
{
using __kiln::arg;
using __kiln::call_guard;
using __kiln::gil_scoped_release;
using __kiln::kw_only;
using __kiln::module_;
using __kiln::none;
using module = module_;

inline namespace literals
{
inline arg operator""_a(const char *name, size_t)
{
    return arg(name);
}
} // namespace literals
} // namespace pybind11
namespace py = pybind11;

namespace torch
{
template <class F> __kiln::Wrapped<F, __kiln::none> wrap_pybind_function(F function)
{
    return {function};
}
template <class F> __kiln::Wrapped<F, __kiln::gil_scoped_release> wrap_pybind_function_no_gil(F function)
{
    return {function};
}
} // namespace torch

// The name is left out, so that extensions which differ only in theirs share their host code.
#define PYBIND11_MODULE(name, variable, ...)                                                                           \
    static void __kiln_define(::pybind11::module_ &);                                                                  \
    extern "C" __attribute__((visibility("default"))) bool __kiln_fill(::__kiln::Object given)                         \
    {                                                                                                                  \
        return ::__kiln::fill(given, [](::__kiln::Object filled) {                                                     \
            ::pybind11::module_ handle(filled);                                                                        \
            __kiln_define(handle);                                                                                     \
        });                                                                                                            \
    }                                                                                                                  \
    static void __kiln_define(::pybind11::module_ &variable)
