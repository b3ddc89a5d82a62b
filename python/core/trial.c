#include "trial.h"

#include "gather.h"
#include "launcher.h"
#include "placement.h"

struct trial {
    struct launch launch;
    struct launch_room room;
    kiln_launch_extras uploads;
    PyObject *kernel, *arguments; /* owned */
};

static void drop(struct trial *trial)
{
    launch_end(&trial->launch, PyErr_Occurred());
    Py_DECREF(trial->arguments);
    Py_DECREF(trial->kernel);
    PyMem_Free(trial);
}

static void drop_capsule(PyObject *capsule)
{
    drop(PyCapsule_GetPointer(capsule, "kiln_trial"));
}

static bool read_keywords(struct trial *trial, PyObject *of_call, PyObject *shape_or_null)
{
    struct keywords *keywords = &trial->launch.keywords;
    PyObject *key, *value;
    keywords_start(keywords);
    for (Py_ssize_t at = 0; PyDict_Next(of_call, &at, &key, &value);)
        if (!keywords_read_of_call(key, value, keywords))
            return false;
    PyObject *given = NULL;
    bool read = !shape_or_null || keywords_read_of_tuner(shape_or_null, keywords, &given);
    if (given) {
        Py_DECREF(trial->arguments);
        trial->arguments = given;
    }
    return read;
}

static bool gather_and_place(struct trial *trial)
{
    Py_ssize_t count = Py_SIZE(trial->arguments);
    PyObject **objects = PyMem_Calloc((size_t)count, sizeof *objects);
    for (Py_ssize_t i = 0; objects && i < count; i++)
        objects[i] = PyTuple_GetItem(trial->arguments, i);
    bool placed = (objects || PyErr_NoMemory()) && launch_begin(&trial->launch, trial->kernel, count, &trial->room) &&
                  gather_arguments(&trial->launch, objects) && placement_choose(&trial->launch);
    PyMem_Free(objects);
    return placed;
}

/* From a kernel, the arguments, the call's keywords, and perhaps what the tuner's launch= gave. *out is the capsule's.
 */
static PyObject *create(PyObject *args, struct trial **out)
{
    PyObject *kernel, *arguments, *of_call, *shape = NULL;
    if (!PyArg_ParseTuple(args, "O!O!O!|O", launcher_type, &kernel, &PyTuple_Type, &arguments, &PyDict_Type, &of_call,
                          &shape))
        return NULL;
    struct trial *trial = PyMem_Calloc(1, sizeof *trial);
    if (!trial)
        return PyErr_NoMemory();
    trial->kernel = Py_NewRef(kernel);
    trial->arguments = Py_NewRef(arguments);
    bool is_ready = read_keywords(trial, of_call, shape) && gather_and_place(trial);
    PyObject *capsule = is_ready ? PyCapsule_New(trial, "kiln_trial", drop_capsule) : NULL;
    if (!capsule)
        drop(trial);
    *out = capsule ? trial : NULL;
    return capsule;
}

/* ---- What the arguments hold, as _buffers.py takes it ---- */

static PyObject *tuple_of(const int64_t *numbers_or_null, int count)
{
    PyObject *tuple = numbers_or_null ? PyTuple_New(count) : Py_NewRef(Py_None);
    for (int i = 0; tuple && numbers_or_null && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers_or_null[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *layout_of(const struct dlpack_tensor *tensor)
{
    if (!tensor)
        return Py_NewRef(Py_None);
    return Py_BuildValue("NN", tensor->rank ? tuple_of(tensor->shape, tensor->rank) : PyTuple_New(0),
                         tuple_of(tensor->strides, tensor->rank));
}

static PyObject *describe_value(const struct launch *launch, Py_ssize_t index)
{
    const struct argument *argument = &launch->arguments[index];
    const struct array *array = &argument->array;
    bool is_array = argument->reading == READ_ARRAY;
    int device = is_array ? array->device : ON_HOST;
    /* PyTorch says that a pinned tensor is on the host. */
    if (is_array && device == ON_HOST && array->address) {
        kiln_cache *cache = launch_cache(launch);
        if (!cache || !device_of(cache, array->address, &device))
            return NULL;
    }
    bool is_reached = is_array && device != ON_HOST && !array->unallocated;
    PyObject *parameter = argument->parameter ? argument->parameter->source : NULL;
    return Py_BuildValue("ONOKNNIN", argument->object, gather_path(launch, index), parameter ? parameter : Py_None,
                         is_array && !is_reached ? 0 : array->address, PyBool_FromLong(is_reached),
                         PyBool_FromLong(argument->is_only_read || (is_array && array->read_only)),
                         is_array ? array->dtype : 0, layout_of(is_array ? array->tensor : NULL));
}

static PyObject *describe_values(const struct launch *launch)
{
    PyObject *list = PyList_New(0);
    for (Py_ssize_t i = 0; list && i < launch->total; i++) {
        enum reading reading = launch->arguments[i].reading;
        if (reading != READ_ARRAY && reading != READ_NO_ARRAY)
            continue;
        PyObject *value = describe_value(launch, i);
        if (!value || PyList_Append(list, value) < 0)
            Py_CLEAR(list);
        Py_XDECREF(value);
    }
    return list;
}

/* The launch's own comes first. */
static PyObject *describe_streams(const struct launch *launch)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)launch->extras.stream_count + 1);
    for (size_t i = 0; tuple && i <= launch->extras.stream_count; i++) {
        PyObject *stream = PyLong_FromUnsignedLongLong(i ? (uintptr_t)launch->extras.streams[i - 1] : launch->stream);
        if (!stream || PyTuple_SetItem(tuple, (Py_ssize_t)i, stream) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* ---- The calls ---- */

/* Needs no parameters, and so builds nothing. The capsule keeps the arrays' memory alive. A reference may work on any
 * library's current stream, so those are among the streams. */
static PyObject *survey(PyObject *module, PyObject *args)
{
    (void)module;
    struct trial *trial = NULL;
    PyObject *capsule = create(args, &trial);
    if (!trial)
        return NULL;
    struct launch *launch = &trial->launch;
    PyObject *values = placement_add_current_streams(launch) ? describe_values(launch) : NULL;
    PyObject *result = values ? Py_BuildValue("OOiN", capsule, values, launch->device, describe_streams(launch)) : NULL;
    Py_XDECREF(values);
    Py_DECREF(capsule);
    return result;
}

static PyObject *prepare_trial(PyObject *module, PyObject *args)
{
    (void)module;
    struct trial *trial = NULL;
    bool with_fallback;
    PyObject *capsule = create(args, &trial);
    PyObject *result = trial && launch_convert(&trial->launch, &with_fallback)
                           ? Py_BuildValue("ON", capsule, describe_values(&trial->launch))
                           : NULL;
    Py_XDECREF(capsule);
    return result;
}

bool trial_describe(PyObject *capsule, kiln_trial *out)
{
    struct trial *trial = PyCapsule_GetPointer(capsule, "kiln_trial");
    if (!trial)
        return false;
    const struct launch *launch = &trial->launch;
    const kiln_launch_config *config = &launch->keywords.config;
    /* The tuning as a whole keeps its order with the other streams, and waits. */
    trial->uploads = (kiln_launch_extras){.struct_size = sizeof trial->uploads,
                                          .uploads = launch->extras.uploads,
                                          .upload_count = launch->extras.upload_count};
    out->shape = (kiln_launch_shape){config->grid, config->block, config->cluster, config->shared_bytes};
    out->flags = config->flags;
    out->args = launch->converted;
    out->arg_count = (size_t)launch->count;
    out->extras = trial->uploads.upload_count ? &trial->uploads : NULL;
    return true;
}

PyMethodDef trial_calls[] = {
    {"survey", survey, METH_VARARGS, NULL},
    {"prepare_trial", prepare_trial, METH_VARARGS, NULL},
    {0},
};
