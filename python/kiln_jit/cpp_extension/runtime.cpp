/* Calls from Python into an extension, with pybind11's rules for arguments, overloads and exceptions. */
#include <Python.h>

#include "runtime.h"

#include <cstring>
#include <exception>
#include <new>
#include <stdexcept>
#include <vector>

// All that this needs of PyTorch's libraries. Their headers would take seconds to read.
#pragma GCC visibility push(default)
extern PyTypeObject THPDtypeType, THPDeviceType;

namespace c10
{
struct Error : std::exception {
    const char *what() const noexcept override;
};
} // namespace c10

namespace torch
{
void translate_exception_to_python(const std::exception_ptr &thrown);

// While one lives, PyTorch's warnings are gathered. Its end raises them in Python.
struct PyWarningHandler {
    PyWarningHandler();
    ~PyWarningHandler() noexcept(false);
    alignas(std::max_align_t) char members[256];
};
} // namespace torch
#pragma GCC visibility pop

namespace __kiln
{ // NOLINT(bugprone-reserved-identifier)

// ---- Reading arguments ----

static bool took_error()
{
    bool has_error = PyErr_Occurred() != nullptr;
    PyErr_Clear();
    return has_error;
}

template <class T>
static bool read_number(Object given, bool convert, T &out, T (*as)(Object), Object (*coerce)(Object))
{
    out = as(given);
    if (out != T(-1) || !took_error())
        return true;
    Object coerced = convert && PyNumber_Check(given) ? coerce(given) : nullptr;
    bool is_read = !took_error() && coerced && read(coerced, false, out);
    Py_XDECREF(coerced);
    return is_read;
}

static bool may_be_integer(Object given, bool convert)
{
    return PyLong_Check(given) || (!PyFloat_Check(given) && (convert || PyIndex_Check(given)));
}

bool read(Object given, bool convert, long long &out)
{
    return may_be_integer(given, convert) && read_number(given, convert, out, PyLong_AsLongLong, PyNumber_Long);
}

bool read(Object given, bool convert, unsigned long long &out)
{
    return may_be_integer(given, convert) && read_number(given, convert, out, PyLong_AsUnsignedLongLong, PyNumber_Long);
}

bool read(Object given, bool convert, double &out)
{
    bool is_exact = PyFloat_Check(given) || (KILN_PYBIND11 >= 0x030100 && PyLong_Check(given));
    return (convert || is_exact) && read_number(given, convert, out, PyFloat_AsDouble, PyNumber_Float);
}

static bool has_type(Object given, const char *name)
{
    return strcmp(Py_TYPE(given)->tp_name, name) == 0;
}

bool read(Object given, bool convert, bool &out)
{
    if (!convert && !PyBool_Check(given) && !has_type(given, "numpy.bool") && !has_type(given, "numpy.bool_"))
        return false;
    const PyNumberMethods *methods = Py_TYPE(given)->tp_as_number;
    int truth = methods && methods->nb_bool ? methods->nb_bool(given) : -1;
    out = truth == 1;
    return !took_error() && truth >= 0;
}

bool read(Object given, std::string_view &out)
{
    Py_ssize_t size = 0;
    const char *text = nullptr;
    if (PyUnicode_Check(given))
        text = PyUnicode_AsUTF8AndSize(given, &size);
    else if (PyBytes_Check(given))
        text = PyBytes_AsString(given), size = PyBytes_Size(given);
    else if (PyByteArray_Check(given))
        text = PyByteArray_AsString(given), size = PyByteArray_Size(given);
    out = text ? std::string_view(text, size) : std::string_view();
    return !took_error() && text;
}

// The C++ value is the first member of each of these objects.
static bool read_member(Object given, const PyTypeObject &type, void *out, size_t size)
{
    return Py_TYPE(given) == &type && memcpy(out, given + 1, size);
}

bool read_torch_dtype(Object given, void *out, size_t size)
{
    return read_member(given, THPDtypeType, out, size);
}

bool read_torch_device(Object given, void *out, size_t size)
{
    return read_member(given, THPDeviceType, out, size);
}

bool is_none(Object given)
{
    return given == Py_None;
}

static bool is_collection(Object given)
{
    for (const char *name : {"dict_keys", "dict_values", "dict_items", "map", "zip"})
        if (has_type(given, name))
            return true;
    return PyGen_Check(given) || PyAnySet_Check(given);
}

bool Items::read(Object given, bool as_vector, bool convert)
{
    bool fits = PySequence_Check(given) ? !as_vector || !(PyUnicode_Check(given) || PyBytes_Check(given))
                                        : KILN_PYBIND11 >= 0x030000 && as_vector && convert && is_collection(given);
    return fits && (tuple = checked(PySequence_Tuple(given)));
}

Items::~Items()
{
    Py_XDECREF(tuple);
}

size_t Items::size() const
{
    return PyTuple_GET_SIZE(tuple);
}

Object Items::operator[](size_t index) const
{
    return PyTuple_GET_ITEM(tuple, index);
}

// ---- Making results ----

Object to_python(long long value)
{
    return PyLong_FromLongLong(value);
}

Object to_python(unsigned long long value)
{
    return PyLong_FromUnsignedLongLong(value);
}

Object to_python(double value)
{
    return PyFloat_FromDouble(value);
}

Object to_python(bool value)
{
    return PyBool_FromLong(value);
}

Object to_python(std::string_view text)
{
    return PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), nullptr);
}

Object new_reference(Object object)
{
    return Py_NewRef(object);
}

Object new_none()
{
    return Py_NewRef(Py_None);
}

Object new_list()
{
    return PyList_New(0);
}

Object append(Object list, Object item_or_null)
{
    if (!item_or_null || PyList_Append(list, item_or_null) != 0)
        Py_CLEAR(list);
    Py_XDECREF(item_or_null);
    return list;
}

Object to_tuple(Object list_or_null)
{
    Object tuple = list_or_null ? PyList_AsTuple(list_or_null) : nullptr;
    Py_XDECREF(list_or_null);
    return tuple;
}

gil_scoped_release::gil_scoped_release() : state(PyEval_SaveThread())
{
}

gil_scoped_release::~gil_scoped_release()
{
    PyEval_RestoreThread(state);
}

// ---- Exceptions ----

struct AlreadyRaised {
};

Object checked(Object object)
{
    if (!object)
        throw AlreadyRaised();
    return object;
}

static void raise_standard(const std::exception &error)
{
    const std::exception *any = &error;
    bool is_of_value = dynamic_cast<const std::domain_error *>(any) || dynamic_cast<const std::length_error *>(any) ||
                       dynamic_cast<const std::invalid_argument *>(any) || dynamic_cast<const std::range_error *>(any);
    Object kind = is_of_value                                      ? PyExc_ValueError
                  : dynamic_cast<const std::out_of_range *>(any)   ? PyExc_IndexError
                  : dynamic_cast<const std::overflow_error *>(any) ? PyExc_OverflowError
                  : dynamic_cast<const std::bad_alloc *>(any)      ? PyExc_MemoryError
                                                                   : PyExc_RuntimeError;
    PyErr_SetString(kind, error.what());
}

// PyTorch's own exceptions are those whose type has its name, or derives from its Error.
static bool is_pytorchs(const std::exception &error)
{
    const char *type = typeid(error).name();
    return dynamic_cast<const c10::Error *>(&error) || strstr(type, "5torch") || strstr(type, "12python_error") ||
           strstr(type, "8pybind11");
}

static void raise_thrown(const std::exception_ptr &thrown, bool is_wrapped)
{
    try {
        std::rethrow_exception(thrown);
    } catch (const AlreadyRaised &) {
        return;
    } catch (const std::exception &error) {
        if (is_wrapped || is_pytorchs(error))
            torch::translate_exception_to_python(thrown);
        else
            raise_standard(error);
    } catch (...) {
        PyErr_SetString(PyExc_RuntimeError, "Caught an unknown exception!");
    }
}

// ---- Calls ----

struct Parameter {
    Object name = nullptr, fallback = nullptr;
    bool takes_none = true;
    std::string type;
};

struct Overload {
    void *function;
    Invoker invoke;
    bool is_wrapped;
    std::vector<Parameter> parameters;
    size_t positional, named = 0;
    uint64_t converts = UINT64_MAX;
    std::string result{}, doc{}, signature{};
    Overload *next = nullptr;
};

// It lives as long as the process, as its code does.
struct Function {
    PyMethodDef method;
    std::string name, doc;
    Overload *overloads;
};

struct Call {
    const Object *arguments;
    size_t count;
    Object keywords; // their values follow the arguments

    size_t keyword_count() const { return keywords ? PyTuple_GET_SIZE(keywords) : 0; }
    Object value_of(Object name) const
    {
        for (size_t i = 0; name && i < keyword_count(); i++)
            if (PyUnicode_Compare(PyTuple_GET_ITEM(keywords, i), name) == 0)
                return arguments[count + i];
        return nullptr;
    }
};

static bool arrange(const Overload &overload, const Call &call, Object *out)
{
    size_t keywords_used = 0;
    if (call.count > overload.positional)
        return false;
    for (size_t i = 0; i < overload.parameters.size(); i++) {
        const Parameter &parameter = overload.parameters[i];
        Object by_name = i < call.count ? nullptr : call.value_of(parameter.name);
        keywords_used += by_name != nullptr;
        out[i] = i < call.count ? call.arguments[i] : by_name ? by_name : parameter.fallback;
        if (!out[i] || (out[i] == Py_None && !parameter.takes_none))
            return false;
    }
    return keywords_used == call.keyword_count();
}

static bool try_overload(const Overload &overload, const Object *given, uint64_t converts, Object &out)
{
    std::exception_ptr thrown;
    bool fits = true;
    auto invoke = [&] {
        try {
            fits = overload.invoke(overload.function, given, converts, out);
        } catch (const std::exception &) {
            thrown = std::current_exception();
        } catch (...) {
            if (!(thrown = std::current_exception())) // Python is ending this thread
                throw;
        }
    };
    try {
        if (overload.is_wrapped)
            torch::PyWarningHandler(), invoke();
        else
            invoke();
    } catch (const std::exception &) { // a warning that Python's filters make an error
        Py_CLEAR(out);
        thrown = thrown ? thrown : std::current_exception();
    }
    if (thrown)
        raise_thrown(thrown, overload.is_wrapped);
    return fits;
}

static std::string shown(Object object, Object (*show)(Object) = PyObject_Repr)
{
    std::string_view text;
    Object made = show(object);
    std::string copy(!took_error() && read(made, text) ? text : "<repr raised Error>");
    Py_XDECREF(made);
    return copy;
}

static Object refuse(const Function &function, const Call &call)
{
    std::string message = function.name + "(): incompatible function arguments. ";
    message += "The following argument types are supported:\n";
    int number = 0;
    for (const Overload *each = function.overloads; each; each = each->next)
        message += "    " + std::to_string(++number) + ". " + each->signature + "\n";
    message += "\nInvoked with: ";
    for (size_t i = 0; i < call.count; i++)
        message += (i > 0 ? ", " : "") + shown(call.arguments[i]);
    for (size_t i = 0; i < call.keyword_count(); i++) {
        message += i > 0 ? ", " : call.count > 0 ? "; kwargs: " : "kwargs: ";
        message +=
            shown(PyTuple_GET_ITEM(call.keywords, i), PyObject_Str) + "=" + shown(call.arguments[call.count + i]);
    }
    PyErr_SetString(PyExc_TypeError, message.c_str());
    return nullptr;
}

// Of several overloads, one that needs no conversion wins.
static Object enter(Object self, const Object *arguments, Py_ssize_t count, Object keywords)
{
    const Function &function = *static_cast<Function *>(PyCapsule_GetPointer(self, nullptr));
    Call call{arguments, static_cast<size_t>(count), keywords};
    Object given[MAX_PARAMETERS], result = nullptr;
    for (int may_convert = !function.overloads->next; may_convert < 2; may_convert++)
        for (const Overload *each = function.overloads; each; each = each->next)
            if (arrange(*each, call, given) && try_overload(*each, given, may_convert ? each->converts : 0, result))
                return result;
    return refuse(function, call);
}

// ---- Defining ----

Overload *new_overload(void *function, Invoker invoke, const Describer *types, size_t count, bool is_wrapped)
{
    auto *overload = new Overload{function, invoke, is_wrapped, std::vector<Parameter>(count), count};
    for (size_t i = 0; i <= count; i++)
        types[i](i < count ? overload->parameters[i].type : overload->result);
    return overload;
}

void set_doc(Overload *overload, const char *doc)
{
    overload->doc = doc;
}

void name_parameter(Overload *overload, const char *name, Object fallback, bool converts, bool takes_none)
{
    if (overload->named == overload->parameters.size())
        throw std::logic_error("m.def() names more arguments than its function has");
    overload->converts &= ~(uint64_t(!converts) << overload->named);
    Parameter &parameter = overload->parameters[overload->named++];
    parameter.name = name ? checked(PyUnicode_InternFromString(name)) : nullptr;
    parameter.fallback = fallback;
    parameter.takes_none = takes_none;
}

void end_positional(Overload *overload)
{
    overload->positional = overload->named;
}

static std::string signature_of(const Overload &overload)
{
    std::string text = "(";
    for (size_t i = 0; i < overload.parameters.size(); i++) {
        const Parameter &parameter = overload.parameters[i];
        text += i > 0 ? ", " : "";
        text += i == overload.positional ? "*, " : "";
        text += parameter.name ? shown(parameter.name, PyObject_Str) : "arg" + std::to_string(i);
        text += ": " + parameter.type + (parameter.fallback ? " = " + shown(parameter.fallback) : "");
    }
    return text + ") -> " + overload.result;
}

static void write_doc(Function &function)
{
    bool has_several = function.overloads->next != nullptr;
    int number = 0;
    function.doc = has_several ? function.name + "(*args, **kwargs)\nOverloaded function.\n" : "";
    for (const Overload *each = function.overloads; each; each = each->next) {
        function.doc += has_several ? "\n" + std::to_string(++number) + ". " : "";
        function.doc += function.name + each->signature + "\n" + (each->doc.empty() ? "" : "\n" + each->doc + "\n");
    }
    function.method.ml_doc = function.doc.c_str();
}

void set_attribute(Object module, const char *name, Object value_or_null)
{
    int status = PyObject_SetAttrString(module, name, checked(value_or_null));
    Py_DECREF(value_or_null);
    checked(status == 0 ? module : nullptr);
}

void define(Object module, const char *name, Overload *overload)
{
    auto entry = reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter));
    Object earlier = PyDict_GetItemString(PyModule_GetDict(module), name);
    Function *function;
    if (earlier && PyCFunction_Check(earlier) && PyCFunction_GetFunction(earlier) == entry) {
        function = static_cast<Function *>(PyCapsule_GetPointer(PyCFunction_GetSelf(earlier), nullptr));
    } else {
        function = new Function{{nullptr, entry, METH_FASTCALL | METH_KEYWORDS, nullptr}, name, "", nullptr};
        function->method.ml_name = function->name.c_str();
        Object self = checked(PyCapsule_New(function, nullptr, nullptr));
        Object module_name = checked(PyModule_GetNameObject(module));
        set_attribute(module, name, PyCFunction_NewEx(&function->method, self, module_name));
        Py_DECREF(module_name);
        Py_DECREF(self);
    }
    Overload **last = &function->overloads;
    while (*last)
        last = &(*last)->next;
    *last = overload;
    overload->signature = signature_of(*overload);
    write_doc(*function);
}

bool fill(Object module, void (*body)(Object))
{
    try {
        body(module);
    } catch (const AlreadyRaised &) {
        return false;
    } catch (const std::exception &error) {
        PyErr_SetString(PyExc_ImportError, error.what());
    }
    return !PyErr_Occurred();
}

} // namespace __kiln
