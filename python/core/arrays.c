#include "arrays.h"

#include "events.h"

#include <stdatomic.h>
#include <stdlib.h>

/* ---- Readers ---- */

static int as_exchange(PyObject *capsule, const struct dlpack_exchange **out)
{
    const struct dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (!exchange)
        return false;
    while (exchange && exchange->major != DLPACK_MAJOR)
        exchange = exchange->older;
    *out = exchange;
    return true;
}

PyObject *speaks_exchange(PyObject *module, PyObject *capsule)
{
    (void)module;
    const struct dlpack_exchange *exchange = NULL;
    bool is_table = PyCapsule_IsValid(capsule, "dlpack_exchange_api");
    return !is_table || as_exchange(capsule, &exchange) ? PyBool_FromLong(exchange != NULL) : NULL;
}

static int as_torch_calls(PyObject *addresses, struct torch_calls *out)
{
    return PyArg_ParseTuple(addresses, "KKKK", &out->is_negated, &out->is_conjugate, &out->version_counter,
                            &out->bump_version);
}

static int as_attribute(PyObject *descriptor, struct attribute *out)
{
    *out = (struct attribute){descriptor, (descrgetfunc)PyType_GetSlot(Py_TYPE(descriptor), Py_tp_descr_get)};
    if (!out->get)
        PyErr_Format(PyExc_TypeError, "%R is no descriptor", descriptor);
    return out->get != NULL;
}

static int as_cupy_attributes(PyObject *tuple, struct cupy_attributes *out)
{
    return PyArg_ParseTuple(tuple, "OO&O&O&O&O&", &out->current_stream, as_attribute, &out->data, as_attribute,
                            &out->dtype, as_attribute, &out->contiguous, as_attribute, &out->address, as_attribute,
                            &out->device);
}

static void drop_reader(PyObject *capsule)
{
    free(PyCapsule_GetPointer(capsule, NULL));
    Py_DecRef(PyCapsule_GetContext(capsule));
}

PyObject *create_reader(PyObject *module, PyObject *args, PyObject *keywords)
{
    (void)module;
    static char *fields[] = {"exchange", "cupy",      "describe", "export", "mark_written",
                             "torch",    "immutable", "open",     "unwrap", NULL};
    struct reader given = {0};
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "|$O&O&OOOO&pOO", fields, as_exchange, &given.exchange,
                                     as_cupy_attributes, &given.cupy, &given.describe, &given.export,
                                     &given.mark_written, as_torch_calls, &given.torch, &given.immutable, &given.open,
                                     &given.unwrap))
        return NULL;
    struct reader *reader = malloc(sizeof *reader);
    if (!reader)
        return PyErr_NoMemory();
    PyObject *capsule = PyCapsule_New(reader, NULL, drop_reader);
    if (!capsule) {
        free(reader);
        return NULL;
    }
    *reader = given;
    PyCapsule_SetContext(capsule, Py_XNewRef(keywords)); /* which holds the functions */
    return capsule;
}

/* The function adds what the dictionary lacks, from an example. An entry stays for as long as the example lives. */
__attribute__((noinline)) static PyObject *look_up(PyObject *dict, PyObject *key, PyObject *learn, PyObject *example)
{
    PyObject *value = PyDict_GetItemWithError(dict, key);
    if (!RARE(!value))
        return Py_NewRef(value);
    return PyErr_Occurred() ? NULL : call_with(learn, example);
}

/* By the type's address, so that the dictionary does not keep the type alive. */
__attribute__((noinline)) static const struct reader *find_reader(PyObject *object)
{
    PyObject *key = PyLong_FromVoidPtr(Py_TYPE(object));
    PyObject *capsule = key ? look_up(hooks.readers, key, hooks.learn_reader, object) : NULL;
    const struct reader *reader = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    Py_XDECREF(capsule);
    Py_XDECREF(key);
    return reader;
}

/* Most programs have one type of array, or a few. The first types seen are kept for good. */
const struct reader *reader_for(PyObject *object)
{
    static struct known_type {
        PyObject *_Atomic type;
        const struct reader *reader;
    } known[6];
    static atomic_size_t claimed;
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!RARE(atomic_load_explicit(&known[i].type, memory_order_acquire) != (PyObject *)Py_TYPE(object)))
            return known[i].reader;
    const struct reader *reader = find_reader(object);
    size_t slot = reader && claimed < COUNT_OF(known) ? claimed++ : COUNT_OF(known);
    if (slot < COUNT_OF(known)) {
        known[slot].reader = reader;
        known[slot].type = Py_NewRef((PyObject *)Py_TYPE(object));
    }
    return reader;
}

COLD bool device_of(kiln_cache *cache, uint64_t address, int *out)
{
    kiln_location location = {.struct_size = sizeof location, .device = ANY_DEVICE};
    kiln_status status = address ? kiln_cache_locate(cache, NULL, (void *)(uintptr_t)address, &location) : KILN_OK;
    *out = location.device;
    return succeeded(status);
}

/* ---- DLPack ---- */

static void read_tensor(const struct dlpack_tensor *tensor, struct array *array)
{
    int64_t elements = 1;
    bool strided = false;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        strided |= tensor->strides && tensor->shape[i] > 1 && tensor->strides[i] != elements;
        elements *= tensor->shape[i];
    }
    array->strided = strided && elements > 0;
    array->unallocated = !tensor->data && elements > 0;
    array->address = (uintptr_t)tensor->data + tensor->byte_offset;
    array->dtype = tensor->dtype;
    /* The number that comes with managed memory is always 0. */
    bool is_anywhere = tensor->device_kind == DLPACK_CUDA_PINNED || tensor->device_kind == DLPACK_CUDA_MANAGED;
    array->device = tensor->device_kind == DLPACK_CUDA ? tensor->device : is_anywhere ? ANY_DEVICE : ON_HOST;
}

static bool read_versioned(const struct dlpack_versioned *versioned, struct array *array)
{
    if (versioned->major != DLPACK_MAJOR) {
        PyErr_Format(PyExc_BufferError, "it speaks DLPack %u, and kiln speaks %d", versioned->major, DLPACK_MAJOR);
        return false;
    }
    array->read_only |= versioned->flags & DLPACK_READ_ONLY;
    array->is_copy |= versioned->flags & DLPACK_IS_COPIED;
    array->tensor = &versioned->tensor;
    read_tensor(array->tensor, array);
    return true;
}

static void drop_versioned(PyObject *capsule)
{
    struct dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, NULL);
    if (versioned->deleter)
        versioned->deleter(versioned);
}

/* DLPack's quick view cannot say that an array is read-only, but no tensor of PyTorch's is. */
static bool read_torch(const struct reader *reader, PyObject *object, struct array *array)
{
    struct dlpack_tensor tensor;
    if (RARE(reader->exchange->view(object, &tensor)))
        return false;
    read_tensor(&tensor, array);
    array->negated = reader->torch.is_negated(torch_tensor(object));
    array->conjugate =
        RARE(DTYPE_KIND(tensor.dtype) == DTYPE_COMPLEX) && reader->torch.is_conjugate(torch_tensor(object));
    return true;
}

COLD static bool read_by_exchange(const struct dlpack_exchange *exchange, PyObject *object, struct array *array)
{
    struct dlpack_versioned *versioned;
    if (exchange->export_managed(object, &versioned))
        return false;
    array->keep = PyCapsule_New(versioned, NULL, drop_versioned);
    return array->keep && read_versioned(versioned, array);
}

/* The capsule keeps its name, so that its own destructor frees the tensor. */
COLD bool array_export(PyObject *object, uint64_t stream, struct array *array)
{
    PyObject *capsule;
    int is_copy;
    array->stream_source = STREAM_HIDDEN;
    array->keep = PyObject_CallFunction(array->reader->export, "OK", object, stream);
    if (!array->keep || !PyArg_ParseTuple(array->keep, "Op", &capsule, &is_copy))
        return false;
    array->is_copy = is_copy;
    if (!PyCapsule_IsValid(capsule, "dltensor")) {
        const struct dlpack_versioned *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        return versioned && read_versioned(versioned, array);
    }
    array->tensor = PyCapsule_GetPointer(capsule, "dltensor");
    read_tensor(array->tensor, array);
    return true;
}

/* ---- The other ways ---- */

static PyObject *attribute_of(PyObject *object, const struct attribute *attribute)
{
    return attribute->get(attribute->descriptor, object, (PyObject *)Py_TYPE(object));
}

/* The first dtypes seen are kept for good, and found by their address: hashing one costs more than the rest. */
static bool read_numpy_dtype(PyObject *dtype, uint32_t *out)
{
    static struct known_dtype {
        PyObject *_Atomic dtype;
        uint32_t word;
    } known[16];
    static atomic_size_t claimed;
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (atomic_load_explicit(&known[i].dtype, memory_order_acquire) == dtype) {
            *out = known[i].word;
            return true;
        }
    }
    uint64_t word;
    if (!take_integer(look_up(hooks.dtypes, dtype, hooks.learn_dtype, dtype), &word))
        return false;
    *out = (uint32_t)word;
    size_t slot = claimed++;
    if (slot < COUNT_OF(known)) {
        known[slot].word = *out;
        known[slot].dtype = Py_NewRef(dtype);
    }
    return true;
}

__attribute__((noinline, flatten, hot)) static bool read_cupy(const struct cupy_attributes *cupy, PyObject *object,
                                                              struct array *array)
{
    uint64_t device;
    PyObject *memory = attribute_of(object, &cupy->data);
    bool found = memory && take_integer(attribute_of(memory, &cupy->address), &array->address) &&
                 take_integer(attribute_of(memory, &cupy->device), &device);
    Py_XDECREF(memory);
    if (RARE(!found))
        return false;

    PyObject *dtype = attribute_of(object, &cupy->dtype);
    found = dtype && read_numpy_dtype(dtype, &array->dtype);
    Py_XDECREF(dtype);
    if (RARE(!found))
        return false;

    PyObject *contiguous = attribute_of(object, &cupy->contiguous);
    array->strided = contiguous != Py_True;
    array->device = (int)device;
    return discard(contiguous);
}

COLD static enum reading read_description(PyObject *description, struct array *array)
{
    int strided, read_only, named, negated = 0, conjugate = 0, unallocated = 0;
    if (!PyArg_ParseTuple(description, "KiIppKp|ppp", &array->address, &array->device, &array->dtype, &strided,
                          &read_only, &array->stream, &named, &negated, &conjugate, &unallocated))
        return READ_FAILED;
    array->strided = strided;
    array->read_only |= read_only;
    array->negated = negated;
    array->conjugate = conjugate;
    array->unallocated = unallocated;
    array->stream_source = named ? STREAM_NAMED : STREAM_ASSUMED;
    return READ_ARRAY;
}

enum reading array_read(const struct reader *reader, PyObject *object, struct array *array)
{
    *array = (struct array){.reader = reader, .device = ON_HOST, .read_only = reader->immutable};
    if (!RARE(!reader->torch.is_negated || !reader->exchange || !reader->exchange->view))
        return read_torch(reader, object, array) ? READ_ARRAY : READ_FAILED;
    if (reader->exchange)
        return read_by_exchange(reader->exchange, object, array) ? READ_ARRAY : READ_FAILED;
    if (reader->cupy.current_stream)
        return read_cupy(&reader->cupy, object, array) ? READ_ARRAY : READ_FAILED;
    if (reader->describe) {
        array->keep = call_with(reader->describe, object);
        if (!array->keep || PyTuple_Check(array->keep))
            return array->keep ? read_description(array->keep, array) : READ_FAILED;
        array->read_only |= array->keep == Py_True;
        Py_CLEAR(array->keep);
    }
    return reader->export ? READ_NEEDS_EXPORT : READ_NO_ARRAY;
}

bool array_current_stream(const struct array *array, uint64_t *stream)
{
    const struct reader *reader = array->reader;
    if (!RARE(!reader->exchange)) {
        void *handle;
        if (RARE(reader->exchange->current_stream(DLPACK_CUDA, array->device, &handle)))
            return false;
        *stream = (uintptr_t)handle;
        return true;
    }
    PyObject *device = PyLong_FromLong(array->device);
    PyObject *current = device ? call_with(reader->cupy.current_stream, device) : NULL;
    bool found = current && take_integer(PyObject_GetAttr(current, names.ptr), stream);
    Py_XDECREF(current);
    Py_XDECREF(device);
    return found;
}
