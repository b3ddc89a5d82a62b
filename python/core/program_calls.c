/* The calls that make a program, and ask about it. */
#include "calls.h"
#include "events.h"
#include "handles.h"

#include <stdlib.h>

/* A C array made from a tuple. The caller frees the items, on every path. */
struct list {
    void *items;
    size_t count;
};

static bool read_list(PyObject *tuple, size_t item_size, int (*read)(PyObject *, void *), struct list *list)
{
    list->count = (size_t)PyTuple_Size(tuple);
    list->items = PyMem_Calloc(list->count, item_size);
    if (!list->items)
        return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < list->count; i++)
        if (!read(PyTuple_GetItem(tuple, (Py_ssize_t)i), (char *)list->items + i * item_size))
            return false;
    return true;
}

static int read_string(PyObject *bytes, void *out)
{
    return PyArg_Parse(bytes, "y", (const char **)out);
}

static int read_header(PyObject *pair, void *out)
{
    kiln_header *header = out;
    Py_ssize_t size = 0;
    int read = PyArg_ParseTuple(pair, "yy#", &header->name, &header->text, &size);
    header->text_size = (size_t)size;
    return read;
}

static int read_fragment(PyObject *program, void *out)
{
    return as_program(program, &((kiln_fragment *)out)->program);
}

static PyObject *create_program(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    kiln_program_desc desc = {.struct_size = sizeof desc};
    Py_ssize_t source_size, code_size;
    const char *code;
    PyObject *given_options, *given_headers, *given_kernels;
    if (!PyArg_ParseTuple(args, "O&zz#z#O&O!O!O!K", as_cache, &cache, &desc.name, &desc.source, &source_size, &code,
                          &code_size, as_path, &desc.path, &PyTuple_Type, &given_options, &PyTuple_Type, &given_headers,
                          &PyTuple_Type, &given_kernels, &desc.flags))
        return NULL;

    struct list options = {0}, headers = {0}, kernels = {0};
    kiln_program *program = NULL;
    kiln_status status = KILN_OK;
    if (read_list(given_options, sizeof(char *), read_string, &options) &&
        read_list(given_headers, sizeof(kiln_header), read_header, &headers) &&
        read_list(given_kernels, sizeof(char *), read_string, &kernels)) {
        desc.source_size = (size_t)source_size;
        desc.code = code, desc.code_size = (size_t)code_size;
        desc.options = options.items, desc.option_count = options.count;
        desc.headers = headers.items, desc.header_count = headers.count;
        desc.kernels = kernels.items, desc.kernel_count = kernels.count;
        WITHOUT_GIL(status = kiln_program_create(cache, &desc, &program));
    }
    PyMem_Free(options.items);
    PyMem_Free(headers.items);
    PyMem_Free(kernels.items);
    return keep_if_succeeded(program ? wrap_program(program, PyTuple_GetItem(args, 0)) : NULL, status);
}

static PyObject *link_program(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    kiln_link_desc desc = {.struct_size = sizeof desc};
    PyObject *given_fragments, *given_options;
    if (!PyArg_ParseTuple(args, "O&zO!O!K", as_cache, &cache, &desc.name, &PyTuple_Type, &given_fragments,
                          &PyTuple_Type, &given_options, &desc.flags))
        return NULL;

    struct list fragments = {0}, options = {0};
    kiln_program *program = NULL;
    kiln_status status = KILN_OK;
    if (read_list(given_fragments, sizeof(kiln_fragment), read_fragment, &fragments) &&
        read_list(given_options, sizeof(char *), read_string, &options)) {
        desc.fragments = fragments.items, desc.fragment_count = fragments.count;
        desc.options = options.items, desc.option_count = options.count;
        WITHOUT_GIL(status = kiln_program_link(cache, &desc, &program));
    }
    PyMem_Free(fragments.items);
    PyMem_Free(options.items);
    return keep_if_succeeded(program ? wrap_program(program, PyTuple_GetItem(args, 0)) : NULL, status);
}

static PyObject *program_kernels(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    const char *arch;
    const kiln_kernel_name *kernels;
    size_t count;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&z", as_program, &program, &arch))
        return NULL;
    WITHOUT_GIL(status = kiln_program_kernels(program, arch, &kernels, &count));
    if (!succeeded(status))
        return NULL;

    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *row =
            Py_BuildValue("NN", text_from(kernels[i].name), PyBool_FromLong(kernels[i].flags & KILN_KERNEL_TEMPLATE));
        if (!row || PyList_SetItem(list, (Py_ssize_t)i, row) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *program_code(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    const char *arch;
    uint32_t kind;
    kiln_code code = {.struct_size = sizeof code};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&zI", as_program, &program, &arch, &kind))
        return NULL;
    WITHOUT_GIL(status = kiln_program_code(program, arch, kind, &code));
    return succeeded(status) ? PyBytes_FromStringAndSize(code.data, (Py_ssize_t)code.size) : NULL;
}

static PyObject *program_origin(PyObject *module, PyObject *capsule)
{
    (void)module;
    kiln_program *program;
    kiln_origin origin = {.struct_size = sizeof origin};
    kiln_status status;
    if (!as_program(capsule, &program))
        return NULL;
    WITHOUT_GIL(status = kiln_program_origin(program, &origin));
    PyObject *options = succeeded(status) ? PyTuple_New((Py_ssize_t)origin.option_count) : NULL;
    for (size_t i = 0; options && i < origin.option_count; i++) {
        PyObject *option = PyBytes_FromString(origin.options[i]);
        if (!option || PyTuple_SetItem(options, (Py_ssize_t)i, option) < 0)
            Py_CLEAR(options);
    }
    return options ? Py_BuildValue("y#N", origin.digest, (Py_ssize_t)sizeof origin.digest, options) : NULL;
}

static PyObject *program_constant(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    const char *arch, *expression;
    kiln_constant constant = {.struct_size = sizeof constant};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&zs", as_program, &program, &arch, &expression))
        return NULL;
    WITHOUT_GIL(status = kiln_program_constant(program, arch, expression, &constant));
    if (!succeeded(status))
        return NULL;
    if (constant.type == KILN_TYPE_FLOAT64)
        return PyFloat_FromDouble(constant.real);
    if (constant.type == KILN_TYPE_UINT64)
        return PyLong_FromUnsignedLongLong((uint64_t)constant.integer);
    return constant.type == KILN_TYPE_BOOL ? PyBool_FromLong(constant.integer) : PyLong_FromLongLong(constant.integer);
}

static PyObject *host_half(PyObject *module, PyObject *bytes)
{
    (void)module;
    char *text, *half;
    Py_ssize_t size;
    kiln_status status;
    if (PyBytes_AsStringAndSize(bytes, &text, &size) < 0)
        return NULL;
    WITHOUT_GIL(status = kiln_host_half(text, (size_t)size, &half));
    PyObject *result = half ? PyBytes_FromString(half) : NULL;
    free(half);
    return keep_if_succeeded(result, status);
}

PyMethodDef program_calls[] = {
    {"host_half", host_half, METH_O, NULL},
    {"program_constant", program_constant, METH_VARARGS, NULL},
    {"program_origin", program_origin, METH_O, NULL},
    {"create_program", create_program, METH_VARARGS, NULL},
    {"link_program", link_program, METH_VARARGS, NULL},
    {"program_kernels", program_kernels, METH_VARARGS, NULL},
    {"program_code", program_code, METH_VARARGS, NULL},
    {0},
};
