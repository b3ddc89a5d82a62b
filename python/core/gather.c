#include "gather.h"

#include <string.h>

enum { MAX_GATHERED = 1 << 20 }; /* which also ends a list that holds itself */

COLD bool gather_keep_failure(struct argument *argument)
{
    if (!PyErr_ExceptionMatches(PyExc_Exception))
        return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    Py_XDECREF(argument->array.keep);
    argument->array.keep = value;
    argument->reading = READ_FAILED;
    return true;
}

COLD static bool grow(struct launch *launch)
{
    if (launch->capacity >= MAX_GATHERED) {
        PyErr_Format(PyExc_ValueError, "a launch's arguments hold more than %d values", MAX_GATHERED);
        return false;
    }
    Py_ssize_t capacity = 2 * launch->capacity < MAX_GATHERED ? 2 * launch->capacity : MAX_GATHERED;
    struct argument *larger = PyMem_Malloc((size_t)capacity * sizeof *larger);
    if (!larger)
        return PyErr_NoMemory() != NULL;
    memcpy(larger, launch->arguments, (size_t)launch->total * sizeof *larger);
    if (launch->capacity > STACK_ARGUMENTS)
        PyMem_Free(launch->arguments);
    launch->arguments = larger;
    launch->capacity = capacity;
    return true;
}

/* The arguments may move. */
static bool add(struct launch *launch, Py_ssize_t parent, PyObject *key, PyObject *object)
{
    if (RARE(launch->total == launch->capacity) && !grow(launch))
        return false;
    struct argument *argument = &launch->arguments[launch->total++];
    argument->owns_object = parent >= 0;
    argument->object = parent >= 0 ? Py_NewRef(object) : object;
    argument->key = Py_XNewRef(key);
    argument->parameter = NULL;
    argument->reading = READ_NO_ARRAY;
    argument->is_only_read = parent >= 0 && launch->arguments[parent].is_only_read;
    argument->written = false;
    argument->parent = parent;
    argument->array.address = 0;
    argument->array.keep = argument->bytes = NULL;
    return true;
}

static bool add_entries(struct launch *launch, Py_ssize_t index, PyObject *dict)
{
    PyObject *key, *value;
    bool added = true;
#ifdef Py_GIL_DISABLED
    Py_BEGIN_CRITICAL_SECTION(dict);
#endif
    for (Py_ssize_t at = 0; added && PyDict_Next(dict, &at, &key, &value);)
        added = add(launch, index, key, value);
#ifdef Py_GIL_DISABLED
    Py_END_CRITICAL_SECTION();
#endif
    return added;
}

static bool add_items(struct launch *launch, Py_ssize_t index, PyObject *sequence)
{
    PyObject *items = PySequence_Tuple(sequence);
    bool added = items != NULL;
    for (Py_ssize_t i = 0; added && i < Py_SIZE(items); i++)
        added = add(launch, index, NULL, PyTuple_GetItem(items, i));
    Py_XDECREF(items);
    return added;
}

__attribute__((noinline)) static bool open_container(struct launch *launch, Py_ssize_t index, PyObject *container)
{
    Py_ssize_t first = launch->total;
    bool is_dict = PyDict_CheckExact(container);
    if (!(is_dict ? add_entries : add_items)(launch, index, container))
        return false;
    struct argument *argument = &launch->arguments[index];
    argument->reading = is_dict ? READ_DICT : READ_LIST;
    argument->first = first;
    argument->count = launch->total - first;
    return true;
}

static bool read_one(struct launch *launch, Py_ssize_t index);

COLD static bool read_within(struct launch *launch, Py_ssize_t index, const struct reader *reader)
{
    struct argument *argument = &launch->arguments[index];
    PyObject *within = call_with(reader->open ? reader->open : reader->unwrap, argument->object);
    if (!within)
        return false;
    if (reader->open) {
        bool opened = open_container(launch, index, within);
        Py_DECREF(within);
        return opened;
    }
    if (argument->owns_object)
        Py_DECREF(argument->object);
    argument->object = within;
    argument->owns_object = argument->is_only_read = true;
    return read_one(launch, index);
}

COLD static bool ask_for_device(const struct launch *launch, struct array *array)
{
    kiln_cache *cache = launch_cache(launch);
    return cache && device_of(cache, array->address, &array->device);
}

static bool read_one(struct launch *launch, Py_ssize_t index)
{
    struct argument *argument = &launch->arguments[index];
    PyObject *object = argument->object;
    if (PyLong_CheckExact(object) || PyFloat_CheckExact(object) || PyBool_Check(object) || object == Py_None)
        return true;
    if (RARE(PyDict_CheckExact(object) || PyList_CheckExact(object) || PyTuple_CheckExact(object)))
        return open_container(launch, index, object);
    const struct reader *reader = reader_for(object);
    if (RARE(!reader || reader->open || reader->unwrap))
        return reader && read_within(launch, index, reader);
    argument->reading = array_read(reader, object, &argument->array);
    if (RARE(argument->reading != READ_ARRAY))
        return argument->reading != READ_FAILED || gather_keep_failure(argument);
    return !RARE(argument->array.device == ASK_DRIVER) || ask_for_device(launch, &argument->array);
}

bool gather_arguments(struct launch *launch, PyObject *const *objects)
{
    for (Py_ssize_t i = 0; i < launch->count; i++)
        if (RARE(!add(launch, -1, NULL, objects[i])))
            return false;
    for (Py_ssize_t i = 0; i < launch->total; i++)
        if (RARE(!read_one(launch, i)))
            return false;
    return true;
}

COLD PyObject *gather_path(const struct launch *launch, Py_ssize_t index)
{
    PyObject *path = PyList_New(0);
    for (; path && index >= 0; index = launch->arguments[index].parent) {
        const struct argument *at = &launch->arguments[index];
        Py_ssize_t first = at->parent < 0 ? 0 : launch->arguments[at->parent].first;
        PyObject *step = at->key ? Py_NewRef(at->key) : PyLong_FromSsize_t(index - first);
        if (!step || PyList_Insert(path, 0, step) < 0)
            Py_CLEAR(path);
        Py_XDECREF(step);
    }
    return path;
}

void gather_release(struct launch *launch)
{
    for (struct argument *argument = launch->arguments; argument < launch->arguments + launch->total; argument++) {
        Py_XDECREF(argument->array.keep);
        Py_XDECREF(argument->bytes);
        if (RARE(argument->owns_object)) {
            Py_XDECREF(argument->key);
            Py_DECREF(argument->object);
        }
    }
    if (RARE(launch->capacity > STACK_ARGUMENTS))
        PyMem_Free(launch->arguments);
}
