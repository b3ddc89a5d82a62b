#include "keywords.h"

#include "arrays.h"
#include "numbers.h"
#include "signature.h"

static bool read_size(PyObject *key, PyObject *value, uint32_t *out)
{
    enum conversion result = number_convert(value, KILN_TYPE_UINT32, out);
    if (RARE(result == WRONG_TYPE))
        PyErr_Format(PyExc_TypeError, "%U= wants whole numbers, but got %R", key, value);
    if (RARE(result == OUT_OF_RANGE))
        PyErr_Format(PyExc_OverflowError, "%U= wants numbers from 0 to %u, but got %R", key, UINT32_MAX, value);
    return result == CONVERTED;
}

__attribute__((noinline)) static bool read_sizes(PyObject *key, PyObject *sequence, kiln_dim3 *out)
{
    uint32_t *sizes[] = {&out->x, &out->y, &out->z};
    Py_ssize_t count = PySequence_Size(sequence);
    if (count < 1 || count > 3) {
        PyErr_Format(PyExc_ValueError, "%U= wants one, two or three sizes, but got %R", key, sequence);
        return false;
    }
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PySequence_GetItem(sequence, i);
        bool read = item && read_size(key, item, sizes[i]);
        Py_XDECREF(item);
        if (!read)
            return false;
    }
    return true;
}

static bool read_shape(PyObject *key, PyObject *value, kiln_dim3 *out)
{
    *out = (kiln_dim3){1, 1, 1};
    bool is_sequence = !PyLong_CheckExact(value) && (PyTuple_Check(value) || PyList_Check(value));
    if (RARE(!(is_sequence ? read_sizes(key, value, out) : read_size(key, value, &out->x))))
        return false;
    if (!RARE(!out->x || !out->y || !out->z))
        return true;

    /* The library reads a zero in y or z as one. Here any zero is an empty grid, as for an empty array. */
    *out = (kiln_dim3){0, 1, 1};
    bool is_grid = key == names.grid || key == names.fallback_grid;
    if (!is_grid)
        PyErr_Format(PyExc_ValueError, "%U= wants sizes of at least 1, but got %R", key, value);
    return is_grid;
}

static bool read_flag(PyObject *value, uint32_t flag, uint32_t *flags)
{
    int set = PyObject_IsTrue(value);
    *flags |= set > 0 ? flag : 0;
    return set >= 0;
}

static bool read_stream(PyObject *value, struct keywords *keywords)
{
    keywords->has_stream = true;
    return take_integer(PyLong_CheckExact(value) ? Py_NewRef(value) : call_with(hooks.stream_handle, value),
                        &keywords->stream);
}

COLD static bool read_device(PyObject *value, struct keywords *keywords)
{
    uint64_t ordinal;
    if (!take_integer(call_with(hooks.device_ordinal, value), &ordinal))
        return false;
    keywords->device = (int)ordinal;
    return true;
}

COLD static bool read_fallback(PyObject *value, struct keywords *keywords)
{
    if (!PyObject_TypeCheck(value, (PyTypeObject *)launcher_type)) {
        PyErr_Format(PyExc_TypeError, "fallback= wants a Kernel, but got %R", value);
        return false;
    }
    keywords->fallback = value;
    return true;
}

static bool read_keyword(PyObject *key, PyObject *value, struct keywords *keywords);

/* A key that was put together at run time is not the interned string. */
COLD static bool read_uninterned(PyObject *key, PyObject *value, struct keywords *keywords)
{
    PyObject *known[] = {names.grid,
                         names.block,
                         names.shared_bytes,
                         names.stream,
                         names.device,
                         names.strided,
                         names.fallback,
                         names.cluster,
                         names.cooperative,
                         names.programmatic,
                         names.fallback_grid,
                         names.fallback_block,
                         names.fallback_shared_bytes};
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (PyUnicode_Compare(key, known[i]) == 0)
            return read_keyword(known[i], value, keywords);
    PyErr_Format(PyExc_TypeError,
                 "a launch has no keyword %R. The kernel's own arguments go by position, and the keywords are grid, "
                 "block, shared_bytes, stream, device, strided, fallback, fallback_grid, fallback_block, "
                 "fallback_shared_bytes, cluster, cooperative and programmatic",
                 key);
    return false;
}

__attribute__((noinline)) static bool read_other_keyword(PyObject *key, PyObject *value, struct keywords *keywords)
{
    kiln_launch_config *config = &keywords->config;
    if (key == names.shared_bytes)
        return read_size(key, value, &config->shared_bytes);
    if (key == names.stream)
        return value == Py_None || read_stream(value, keywords);
    if (key == names.device)
        return value == Py_None || read_device(value, keywords);
    if (key == names.fallback)
        return value == Py_None || read_fallback(value, keywords);
    if (key == names.cluster)
        return value == Py_None || read_shape(key, value, &config->cluster);
    if (key == names.cooperative)
        return read_flag(value, KILN_LAUNCH_COOPERATIVE, &config->flags);
    if (key == names.programmatic)
        return read_flag(value, KILN_LAUNCH_PROGRAMMATIC, &config->flags);
    if (key == names._plan)
        return keywords->wants_plan = true;
    if (key == names.strided) {
        int strided = PyObject_IsTrue(value);
        keywords->strided = strided > 0;
        return strided >= 0;
    }
    PyObject **for_fallback = key == names.fallback_grid           ? &keywords->fallback_grid
                              : key == names.fallback_block        ? &keywords->fallback_block
                              : key == names.fallback_shared_bytes ? &keywords->fallback_shared_bytes
                                                                   : NULL;
    if (for_fallback) {
        *for_fallback = value == Py_None ? NULL : value;
        return true;
    }
    return read_uninterned(key, value, keywords);
}

static bool read_keyword(PyObject *key, PyObject *value, struct keywords *keywords)
{
    if (RARE(key != names.grid && key != names.block))
        return read_other_keyword(key, value, keywords);
    return read_shape(key, value, key == names.grid ? &keywords->config.grid : &keywords->config.block);
}

void keywords_start(struct keywords *keywords)
{
    *keywords = (struct keywords){.config = {.struct_size = sizeof keywords->config, .flags = KILN_LAUNCH_ALLOW_EMPTY},
                                  .device = ANY_DEVICE};
}

static bool has_shape(const struct keywords *keywords)
{
    return keywords->config.block.x && keywords->config.grid.y;
}

bool keywords_read(PyObject *keys_or_null, PyObject *const *values, struct keywords *keywords)
{
    keywords_start(keywords);
    Py_ssize_t count = keys_or_null ? Py_SIZE(keys_or_null) : 0;
    for (Py_ssize_t i = 0; i < count; i++)
        if (RARE(!read_keyword(PyTuple_GetItem(keys_or_null, i), values[i], keywords)))
            return false;

    if (RARE(!has_shape(keywords))) {
        PyErr_SetString(PyExc_TypeError, "a launch needs grid= and block=, as in kernel(x, n, grid=4, block=256)");
        return false;
    }
    return true;
}

COLD bool keywords_read_fallback_shape(const struct keywords *keywords, kiln_launch_shape *out)
{
    const kiln_launch_config *config = &keywords->config;
    *out = (kiln_launch_shape){config->grid, config->block, config->cluster, config->shared_bytes};
    return (!keywords->fallback_grid || read_shape(names.fallback_grid, keywords->fallback_grid, &out->grid)) &&
           (!keywords->fallback_block || read_shape(names.fallback_block, keywords->fallback_block, &out->block)) &&
           (!keywords->fallback_shared_bytes ||
            read_size(names.fallback_shared_bytes, keywords->fallback_shared_bytes, &out->shared_bytes));
}

/* ---- A tuned launch ---- */

/* The interned one of the names that equals the key, or NULL. */
static PyObject *among(PyObject *key, PyObject *const *known, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (key == known[i])
            return key;
    for (size_t i = 0; i < count && PyUnicode_Check(key); i++)
        if (PyUnicode_Compare(key, known[i]) == 0)
            return known[i];
    return NULL;
}

bool keywords_read_of_call(PyObject *key, PyObject *value, struct keywords *keywords)
{
    PyObject *known[] = {names.stream, names.device, names.strided}, *name = among(key, known, COUNT_OF(known));
    if (RARE(!name))
        PyErr_Format(
            PyExc_TypeError,
            "a tuned call has no keyword %R. Its arguments go by position, and its keywords are stream, device "
            "and strided",
            key);
    return name && read_keyword(name, value, keywords);
}

static bool read_entry(PyObject *key, PyObject *value, struct keywords *keywords, PyObject **arguments)
{
    PyObject *known[] = {names.grid,        names.block,        names.shared_bytes, names.cluster,
                         names.cooperative, names.programmatic, names.strided,      names.arguments};
    PyObject *name = among(key, known, COUNT_OF(known));
    if (RARE(!name)) {
        PyErr_Format(PyExc_TypeError,
                     "a tuner's launch= gave %R. It may give grid, block, shared_bytes, cluster, cooperative, "
                     "programmatic, strided and arguments; stream= and device= go to the tuned call",
                     key);
        return false;
    }
    if (name != names.arguments)
        return read_keyword(name, value, keywords);
    if (RARE(!PyTuple_Check(value) && !PyList_Check(value))) {
        PyErr_Format(PyExc_TypeError, "a tuner's launch= must give arguments as a tuple, but gave %R", Py_TYPE(value));
        return false;
    }
    Py_XDECREF(*arguments);
    *arguments = PySequence_Tuple(value);
    return *arguments != NULL;
}

bool keywords_read_of_tuner(PyObject *dict, struct keywords *keywords, PyObject **arguments)
{
    bool read = true;
    if (!RARE(!PyDict_Check(dict))) {
        PyObject *key, *value;
#ifdef Py_GIL_DISABLED
        Py_BEGIN_CRITICAL_SECTION(dict);
#endif
        for (Py_ssize_t at = 0; read && PyDict_Next(dict, &at, &key, &value);) {
            Py_INCREF(key); /* reading a value can run code that changes the dict */
            Py_INCREF(value);
            read = read_entry(key, value, keywords, arguments);
            Py_DECREF(key);
            Py_DECREF(value);
        }
#ifdef Py_GIL_DISABLED
        Py_END_CRITICAL_SECTION();
#endif
    }
    if (RARE(read && !has_shape(keywords)))
        PyErr_Format(PyExc_TypeError, "a tuner's launch= must give a dict with a grid and a block, but gave %R", dict);
    return read && has_shape(keywords);
}
