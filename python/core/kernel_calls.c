/* The calls on a kernel and on its builds. */
#include "calls.h"
#include "events.h"
#include "handles.h"

static PyObject *get_kernel(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_program *program;
    const char *name;
    kiln_kernel *kernel;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&s", as_program, &program, &name))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_get(program, name, &kernel));
    return keep_if_succeeded(kernel ? wrap_kernel(kernel, PyTuple_GetItem(args, 0)) : NULL, status);
}

static PyObject *kernel_spelling(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    return PyArg_ParseTuple(args, "O&", as_kernel, &kernel) ? PyUnicode_FromString(kiln_kernel_spelling(kernel)) : NULL;
}

static PyObject *kernel_is_stored(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    const char *arch;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&z", as_kernel, &kernel, &arch))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_look_up(kernel, arch));
    /* The launch meets any other failure again, and runs the fallback. */
    return keep_if_succeeded(PyBool_FromLong(status == KILN_OK), status == KILN_ERROR_CANCELLED ? status : KILN_OK);
}

static PyObject *compile_for_devices(PyObject *module, PyObject *capsule)
{
    (void)module;
    kiln_kernel *kernel;
    kiln_status status;
    if (!as_kernel(capsule, &kernel))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_compile(kernel, NULL));
    return keep_if_succeeded(Py_NewRef(Py_None), status);
}

static bool get_code(PyObject *args, kiln_code *code)
{
    kiln_kernel *kernel;
    const char *arch;
    kiln_status status;
    *code = (kiln_code){.struct_size = sizeof *code};
    if (!PyArg_ParseTuple(args, "O&z", as_kernel, &kernel, &arch))
        return false;
    WITHOUT_GIL(status = kiln_kernel_code(kernel, arch, code));
    return succeeded(status);
}

static PyObject *kernel_code(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_code code;
    if (!get_code(args, &code))
        return NULL;
    return Py_BuildValue("y#NNKKK", code.data, (Py_ssize_t)code.size, text_from(code.symbol), text_from(code.log),
                         code.registers, code.local_bytes, code.shared_bytes);
}

/* With no copy of the code, which thousands of kernels may share. */
static PyObject *kernel_place(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_code code;
    if (!get_code(args, &code))
        return NULL;
    return Py_BuildValue("NN", PyLong_FromVoidPtr((void *)code.data), text_from(code.symbol));
}

static PyObject *kernel_stands_alone(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    const char *arch;
    int stands_alone = 0;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&z", as_kernel, &kernel, &arch))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_stands_alone(kernel, arch, &stands_alone));
    return keep_if_succeeded(PyBool_FromLong(stands_alone), status);
}

static PyObject *describe_fields(const kiln_field *fields, const kiln_parameter *parameters, size_t count)
{
    count = fields || parameters ? count : 0;
    PyObject *list = PyList_New((Py_ssize_t)count);
    for (size_t i = 0; list && i < count; i++) {
        kiln_field from = fields ? fields[i] : (kiln_field){.value = parameters[i], .count = 1};
        const kiln_parameter *value = &from.value;
        from.flags |= !fields && value->type == KILN_TYPE_OTHER ? KILN_FIELD_PARTIAL : 0;
        PyObject *item = Py_BuildValue("NNIIIIIIIN", text_from(value->name), text_from(value->spelling), value->type,
                                       value->size, value->pointee_size, value->pointee_alignment, from.offset,
                                       from.count, from.flags, describe_fields(from.fields, NULL, from.field_count));
        if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

static PyObject *kernel_parameters(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_code code;
    if (!get_code(args, &code))
        return NULL;
    PyObject *rows =
        code.parameters ? describe_fields(code.fields, code.parameters, code.parameter_count) : Py_NewRef(Py_None);
    return Py_BuildValue("NNN", rows, describe_fields(code.variables, NULL, code.variable_count), text_from(code.log));
}

static PyObject *load_kernel(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    kiln_target target;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&", as_kernel, &kernel, as_target, &target))
        return NULL;
    WITHOUT_GIL(status = kiln_preload(&kernel, 1, &target));
    return keep_if_succeeded(Py_NewRef(Py_None), status);
}

static PyObject *kernel_global(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    kiln_target target;
    const char *name;
    void *address;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&s", as_kernel, &kernel, as_target, &target, &name))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_global(kernel, &target, name, &address, NULL));
    return succeeded(status) ? PyLong_FromVoidPtr(address) : NULL;
}

static PyObject *kernel_occupancy(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    kiln_launch_config config = {.struct_size = sizeof config};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&II", as_kernel, &kernel, as_target, &config.target, &config.block.x,
                          &config.shared_bytes))
        return NULL;
    WITHOUT_GIL(status = kiln_kernel_occupancy(kernel, &config));
    return succeeded(status) ? Py_BuildValue("II", config.grid.x, config.block.x) : NULL;
}

static PyObject *start_build(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_kernel *kernel;
    const char *arch;
    Py_ssize_t number;
    kiln_build *build;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&zn", as_kernel, &kernel, &arch, &number))
        return NULL;
    WITHOUT_GIL(status = kiln_build_start(kernel, arch, queue_finished_build, (void *)number, &build));
    return keep_if_succeeded(build ? wrap_build(build, PyTuple_GetItem(args, 0)) : NULL, status);
}

static PyObject *cancel_build(PyObject *module, PyObject *capsule)
{
    (void)module;
    kiln_build *build;
    if (!as_build(capsule, &build))
        return NULL;
    WITHOUT_GIL(kiln_build_cancel(build));
    return Py_NewRef(Py_None);
}

PyMethodDef kernel_calls[] = {
    {"get_kernel", get_kernel, METH_VARARGS, NULL},
    {"kernel_is_stored", kernel_is_stored, METH_VARARGS, NULL},
    {"kernel_spelling", kernel_spelling, METH_VARARGS, NULL},
    {"compile_for_devices", compile_for_devices, METH_O, NULL},
    {"kernel_place", kernel_place, METH_VARARGS, NULL},
    {"kernel_stands_alone", kernel_stands_alone, METH_VARARGS, NULL},
    {"kernel_code", kernel_code, METH_VARARGS, NULL},
    {"kernel_parameters", kernel_parameters, METH_VARARGS, NULL},
    {"load_kernel", load_kernel, METH_VARARGS, NULL},
    {"kernel_global", kernel_global, METH_VARARGS, NULL},
    {"kernel_occupancy", kernel_occupancy, METH_VARARGS, NULL},
    {"start_build", start_build, METH_VARARGS, NULL},
    {"cancel_build", cancel_build, METH_O, NULL},
    {0},
};
