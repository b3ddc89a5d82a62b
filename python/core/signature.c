#include "signature.h"

#include "handles.h"

#include <stdlib.h>
#include <string.h>

PyObject *launcher_type;

static void free_parameters(struct parameter *parameters, Py_ssize_t count)
{
    for (Py_ssize_t i = 0; parameters && i < count; i++)
        free_parameters(parameters[i].fields, parameters[i].field_count);
    free(parameters);
}

/* The caller frees *out, on every path. */
static bool read_parameters(PyObject *rows, struct parameter **out)
{
    Py_ssize_t count = PyTuple_Size(rows);
    if (count > 0 && !(*out = calloc((size_t)count, sizeof **out)))
        return PyErr_NoMemory() != NULL;
    for (Py_ssize_t i = 0; i < count; i++) {
        struct parameter *to = &(*out)[i];
        PyObject *fields;
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, i), "OUIIIIIIIIIO!", &to->source, &to->name, &to->type, &to->size,
                              &to->pointee_size, &to->pointee_alignment, &to->dtypes[0], &to->dtypes[1], &to->offset,
                              &to->count, &to->flags, &PyTuple_Type, &fields))
            return false;
        to->field_count = (uint32_t)PyTuple_Size(fields);
        if (!read_parameters(fields, &to->fields))
            return false;
    }
    return true;
}

static struct signature *read_layout(PyObject *layout)
{
    struct signature read = {.generation = generation};
    PyObject *rows;
    if (!PyArg_ParseTuple(layout, "O&O&O", as_cache, &read.cache, as_kernel, &read.kernel, &rows))
        return NULL;
    read.count = PyTuple_Check(rows) ? PyTuple_Size(rows) : -1;
    bool was_read = read.count < 0 || read_parameters(rows, &read.parameters);
    struct signature *signature = was_read ? malloc(sizeof *signature) : NULL;
    if (signature)
        return memcpy(signature, &read, sizeof read);
    free_parameters(read.parameters, read.count);
    return was_read ? (void *)PyErr_NoMemory() : NULL;
}

/* Threads that race here each add their own, and they are equal. */
COLD const struct signature *signature_add(struct launcher *launcher, int device)
{
    PyObject *source = PyObject_CallMethod((PyObject *)launcher, "_signature", "i", device);
    PyObject *layout = source ? PyObject_CallMethod(source, "layout", NULL) : NULL;
    struct signature *signature = layout ? read_layout(layout) : NULL;
    Py_XDECREF(layout);
    if (!signature) {
        Py_XDECREF(source);
        return NULL;
    }
    signature->source = source;
    signature->device = device;
    signature->next = launcher->signatures;
    while (!atomic_compare_exchange_weak(&launcher->signatures, &signature->next, signature))
        continue;
    return signature;
}

void signatures_free(struct launcher *launcher)
{
    for (struct signature *signature = launcher->signatures, *next; signature; signature = next) {
        next = signature->next;
        Py_DECREF(signature->source);
        free_parameters(signature->parameters, signature->count);
        free(signature);
    }
}
