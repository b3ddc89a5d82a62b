/* What bindings.h needs of Python. It is compiled once, in runtime.cpp, so that no extension has to read Python.h. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

struct _object; // NOLINT(bugprone-reserved-identifier): Python's
struct _ts;     // NOLINT(bugprone-reserved-identifier): Python's

// An extension may use any name that is not reserved.
namespace __kiln
{ // NOLINT(bugprone-reserved-identifier)

using Object = _object *;

// These follow pybind11's rules, and leave no Python error set. With `convert`, an object may be of another type.
bool read(Object given, bool convert, long long &out);
bool read(Object given, bool convert, unsigned long long &out);
bool read(Object given, bool convert, double &out);
bool read(Object given, bool convert, bool &out);
bool read(Object given, std::string_view &out);
bool read_torch_dtype(Object given, void *out, size_t size);
bool read_torch_device(Object given, void *out, size_t size);
bool is_none(Object given);

// Holds the items of a sequence.
class Items
{
public:
    Items() = default;
    Items(const Items &) = delete;
    Items &operator=(const Items &) = delete;
    ~Items();
    bool read(Object given, bool as_vector, bool convert);
    size_t size() const;
    Object operator[](size_t index) const;

private:
    Object tuple = nullptr;
};

// Each gives a new reference, or null with an error set. They take over the references of lists and items.
Object to_python(long long value);
Object to_python(unsigned long long value);
Object to_python(double value);
Object to_python(bool value);
Object to_python(std::string_view text);
Object new_none();
Object new_reference(Object object);
Object new_list();
Object append(Object list, Object item_or_null);
Object to_tuple(Object list_or_null);

// Throws if it is null.
Object checked(Object object);
void set_attribute(Object module, const char *name, Object value_or_null);

class gil_scoped_release
{
public:
    gil_scoped_release();
    gil_scoped_release(const gil_scoped_release &) = delete;
    gil_scoped_release &operator=(const gil_scoped_release &) = delete;
    ~gil_scoped_release();

private:
    _ts *state;
};

constexpr size_t MAX_PARAMETERS = 64;

struct Overload;
using Describer = void (*)(std::string &out);
// False if the arguments do not fit. `converts` has a bit for each.
using Invoker = bool (*)(void *function, const Object *given, uint64_t converts, Object &out);

// The result's type follows those of the parameters.
Overload *new_overload(void *function, Invoker invoke, const Describer *types, size_t count, bool is_wrapped);
void set_doc(Overload *overload, const char *doc);
void name_parameter(Overload *overload, const char *name, Object fallback, bool converts, bool takes_none);
void end_positional(Overload *overload);
void define(Object module, const char *name, Overload *overload);

// False with an error set, if `body` throws.
bool fill(Object module, void (*body)(Object));

} // namespace __kiln
