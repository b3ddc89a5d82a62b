/* The calls on a program's variables. */
#include "arrays.h"
#include "calls.h"
#include "events.h"
#include "handles.h"

/* The data is a buffer, or else an address and a size. */
static PyObject *write_variable(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    kiln_target target;
    const char *name;
    PyObject *data;
    unsigned long long address = 0;
    Py_ssize_t size = 0;
    uint32_t flags;
    Py_buffer view = {0};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&sOI", as_program, &program, as_target, &target, &name, &data, &flags))
        return NULL;
    if (PyTuple_Check(data) ? !PyArg_ParseTuple(data, "Kn", &address, &size)
                            : PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    WITHOUT_GIL(status = kiln_program_write(program, flags & KILN_WRITE_ALL_CONTEXTS ? NULL : &target, name,
                                            view.obj ? view.buf : (void *)(uintptr_t)address,
                                            (size_t)(view.obj ? view.len : size), flags));
    PyBuffer_Release(&view);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

/* With a kernel, a function's address comes as that kernel has it. */
static PyObject *read_variable(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    kiln_kernel *kernel = NULL;
    kiln_target target;
    const char *name;
    Py_buffer view;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&sw*|O&", as_program, &program, as_target, &target, &name, &view, as_kernel,
                          &kernel))
        return NULL;
    WITHOUT_GIL(status = kernel ? kiln_kernel_read(kernel, &target, name, view.buf, (size_t)view.len, 0)
                                : kiln_program_read(program, &target, name, view.buf, (size_t)view.len, 0));
    PyBuffer_Release(&view);
    return succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

/* Whether the driver knows this memory of the host's, so that queued work may yet write it. */
static PyObject *is_pinned(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    unsigned long long address;
    int device = ON_HOST;
    if (!PyArg_ParseTuple(args, "O&K", as_cache, &cache, &address) || (address && !device_of(cache, address, &device)))
        return NULL;
    return PyBool_FromLong(device != ON_HOST);
}

static PyObject *describe_variable(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    const char *name;
    kiln_variable variable = {.struct_size = sizeof variable};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&s", as_program, &program, &name))
        return NULL;
    WITHOUT_GIL(status = kiln_program_variable(program, name, &variable));
    PyObject *extents = succeeded(status) ? PyTuple_New(variable.rank) : NULL;
    for (uint32_t i = 0; extents && i < variable.rank; i++) {
        PyObject *extent = PyLong_FromSize_t(variable.extents[i]);
        if (!extent || PyTuple_SetItem(extents, i, extent) < 0)
            Py_CLEAR(extents);
    }
    return extents ? Py_BuildValue("nIN", (Py_ssize_t)variable.size, variable.type, extents) : NULL;
}

/* None for what is no array, or is on the host. An array that has to be exported is made ready on the legacy stream. */
static PyObject *describe_device_array(PyObject *module, PyObject *object)
{
    (void)module;
    struct array array = {0};
    const struct reader *reader = reader_for(object);
    enum reading reading = reader ? array_read(reader, object, &array) : READ_FAILED;
    if (reading == READ_NEEDS_EXPORT)
        reading = array_export(object, 1, &array) ? READ_ARRAY : READ_FAILED;
    PyObject *result = NULL;
    if (reading == READ_ARRAY && array.device != ON_HOST && array.dtype != DTYPE_NONE)
        result = Py_BuildValue("KINO", array.address, array.dtype,
                               PyBool_FromLong(array.strided || array.negated || array.conjugate || array.unallocated),
                               array.keep ? array.keep : Py_None);
    else if (reading != READ_FAILED)
        result = Py_NewRef(Py_None);
    Py_XDECREF(array.keep);
    return result;
}

PyMethodDef variable_calls[] = {
    {"write_variable", write_variable, METH_VARARGS, NULL},
    {"read_variable", read_variable, METH_VARARGS, NULL},
    {"is_pinned", is_pinned, METH_VARARGS, NULL},
    {"describe_variable", describe_variable, METH_VARARGS, NULL},
    {"describe_device_array", describe_device_array, METH_O, NULL},
    {0},
};
