/* The call that tunes one key. The library's callbacks go to the methods of a Search, in _search.py. */
#include "calls.h"
#include "events.h"
#include "handles.h"
#include "trial.h"

struct search {
    PyObject *object;
    PyObject *trial; /* owned, or NULL: what prepare last gave, which the library still reads */
    kiln_tune_desc desc;
};

static PyObject *choice_from(const struct search *search, const uint32_t *choice)
{
    PyObject *tuple = PyTuple_New((Py_ssize_t)search->desc.axis_count);
    for (size_t i = 0; tuple && i < search->desc.axis_count; i++) {
        PyObject *index = PyLong_FromUnsignedLong(choice[i]);
        if (!index || PyTuple_SetItem(tuple, (Py_ssize_t)i, index) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *result_from(const struct search *search, const kiln_result *result)
{
    if (!result)
        return Py_NewRef(Py_None);
    return Py_BuildValue("NNdIII", choice_from(search, result->choice), text_from(result->reason), result->seconds,
                         result->state, result->flags, result->samples);
}

/* ---- The callbacks. An exception stays set until the library returns. ---- */

static int choose_with_gil(struct search *search, const uint32_t *choice, kiln_kernel **kernel)
{
    PyObject *found = PyObject_CallMethod(search->object, "choose", "(N)", choice_from(search, choice));
    int verdict = found == Py_None ? KILN_TUNE_EXCLUDE : KILN_TUNE_STOP;
    if (found && found != Py_None && as_kernel(found, kernel)) {
        WITHOUT_GIL(kiln_kernel_retain(*kernel));
        verdict = KILN_TUNE_GO;
    }
    Py_XDECREF(found);
    return verdict;
}

static int choose(void *user, const uint32_t *choice, kiln_kernel **kernel)
{
    PyGILState_STATE state = PyGILState_Ensure();
    int verdict = PyErr_Occurred() ? KILN_TUNE_STOP : choose_with_gil(user, choice, kernel);
    PyGILState_Release(state);
    return verdict;
}

/* Search gives a trial, or why there is none. */
static int prepare_with_gil(struct search *search, const uint32_t *choice, kiln_trial *trial)
{
    Py_CLEAR(search->trial);
    search->trial = PyObject_CallMethod(search->object, "prepare", "(N)", choice_from(search, choice));
    if (!search->trial || !PyBytes_Check(search->trial))
        return search->trial && trial_describe(search->trial, trial) ? KILN_TUNE_GO : KILN_TUNE_STOP;
    trial->reason = PyBytes_AsString(search->trial);
    return KILN_TUNE_DROP;
}

static int prepare(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial)
{
    (void)kernel;
    PyGILState_STATE state = PyGILState_Ensure();
    int verdict = PyErr_Occurred() ? KILN_TUNE_STOP : prepare_with_gil(user, choice, trial);
    PyGILState_Release(state);
    return verdict;
}

static int reference(void *user)
{
    const struct search *search = user;
    PyGILState_STATE state = PyGILState_Ensure();
    bool goes_on = !PyErr_Occurred() && discard(PyObject_CallMethod(search->object, "reference", NULL));
    PyGILState_Release(state);
    return goes_on ? KILN_TUNE_GO : KILN_TUNE_STOP;
}

static int progress(void *user, size_t done, size_t total, const kiln_result *result)
{
    const struct search *search = user;
    PyGILState_STATE state = PyGILState_Ensure();
    bool goes_on = !PyErr_Occurred() && discard(PyObject_CallMethod(search->object, "progress", "nnN", (Py_ssize_t)done,
                                                                    (Py_ssize_t)total, result_from(search, result)));
    PyGILState_Release(state);
    return goes_on ? KILN_TUNE_GO : KILN_TUNE_STOP;
}

/* ---- The description. Its lists are on the heap, and its text is the tuples'. ---- */

static void *list_for(PyObject *tuple, size_t item_size, size_t *count)
{
    void *list = PyMem_Calloc((size_t)Py_SIZE(tuple), item_size);
    *count = list ? (size_t)Py_SIZE(tuple) : 0;
    return list ? list : PyErr_NoMemory();
}

static bool read_texts(PyObject *given, const char *const **out, size_t *count)
{
    const char **texts = list_for(given, sizeof *texts, count);
    *out = texts;
    for (size_t i = 0; i < *count; i++)
        if (!PyArg_Parse(PyTuple_GetItem(given, (Py_ssize_t)i), "s", &texts[i]))
            return false;
    return texts != NULL;
}

static bool read_axis(PyObject *row, kiln_axis *axis)
{
    PyObject *given;
    return PyArg_ParseTuple(row, "sO!", &axis->name, &PyTuple_Type, &given) &&
           read_texts(given, &axis->values, &axis->value_count);
}

static bool read_axes(PyObject *rows, kiln_tune_desc *desc)
{
    kiln_axis *axes = list_for(rows, sizeof *axes, &desc->axis_count);
    desc->axes = axes;
    for (size_t i = 0; i < desc->axis_count; i++)
        if (!read_axis(PyTuple_GetItem(rows, (Py_ssize_t)i), &axes[i]))
            return false;
    return axes != NULL;
}

static bool read_buffers(PyObject *rows, kiln_tune_desc *desc)
{
    kiln_buffer *buffers = list_for(rows, sizeof *buffers, &desc->buffer_count);
    desc->buffers = buffers;
    for (size_t i = 0; i < desc->buffer_count; i++) {
        kiln_buffer *to = &buffers[i];
        unsigned long long address, size, gap;
        if (!PyArg_ParseTuple(PyTuple_GetItem(rows, (Py_ssize_t)i), "KKIIddsK", &address, &size, &to->type, &to->flags,
                              &to->relative, &to->absolute, &to->name, &gap))
            return false;
        to->address = (void *)(uintptr_t)address;
        to->size = size;
        to->gap = gap;
    }
    return buffers != NULL;
}

static bool read_streams(PyObject *handles, kiln_tune_desc *desc)
{
    struct CUstream_st **streams = list_for(handles, sizeof *streams, &desc->stream_count);
    desc->streams = streams;
    for (size_t i = 0; i < desc->stream_count; i++) {
        uint64_t handle;
        if (!take_integer(PySequence_GetItem(handles, (Py_ssize_t)i), &handle))
            return false;
        streams[i] = (struct CUstream_st *)handle;
    }
    return streams != NULL;
}

static void free_lists(const kiln_tune_desc *desc)
{
    for (size_t i = 0; i < desc->axis_count; i++)
        PyMem_Free((void *)desc->axes[i].values);
    PyMem_Free((void *)desc->axes);
    PyMem_Free((void *)desc->buffers);
    PyMem_Free((void *)desc->scratch_variables);
    PyMem_Free((void *)desc->streams);
}

/* ---- The call ---- */

static bool hand_over(const struct search *search, const kiln_tuning *tuning)
{
    PyObject *results = PyList_New((Py_ssize_t)tuning->result_count);
    for (size_t i = 0; results && i < tuning->result_count; i++) {
        PyObject *result = result_from(search, &tuning->results[i]);
        if (!result || PyList_SetItem(results, (Py_ssize_t)i, result) < 0)
            Py_CLEAR(results);
    }
    Py_ssize_t winner = tuning->winner ? tuning->winner - tuning->results : -1;
    return results && discard(PyObject_CallMethod(search->object, "finish", "NnK", results, winner, tuning->trials));
}

/* Search gets the results even if the call failed. */
static bool run(kiln_cache *cache, struct search *search)
{
    kiln_tuning tuning = {.struct_size = sizeof tuning};
    kiln_status status;
    PyObject *type, *value, *traceback;
    WITHOUT_GIL(status = kiln_tune(cache, &search->desc, &tuning));
    bool has_winner = succeeded(status) && !PyErr_Occurred();

    PyErr_Fetch(&type, &value, &traceback);
    Py_CLEAR(search->trial);
    bool handed_over = hand_over(search, &tuning);
    WITHOUT_GIL(kiln_tuning_free(&tuning));
    if (!has_winner)
        PyErr_Restore(type, value, traceback);
    return has_winner && handed_over;
}

static PyObject *tune(PyObject *module, PyObject *args)
{
    (void)module;
    struct search search = {
        .desc = {.struct_size = sizeof search.desc, .choose = choose, .prepare = prepare, .progress = progress}};
    kiln_tune_desc *desc = &search.desc;
    kiln_cache *cache;
    PyObject *axes, *buffers, *variables, *streams;
    Py_ssize_t key_size;
    unsigned long long stream;
    int has_reference;
    if (!PyArg_ParseTuple(args, "O&Osy#O!O!O!O&KO!pII", as_cache, &cache, &search.object, &desc->name, &desc->key,
                          &key_size, &PyTuple_Type, &axes, &PyTuple_Type, &buffers, &PyTuple_Type, &variables,
                          as_target, &desc->target, &stream, &PyTuple_Type, &streams, &has_reference, &desc->budget_ms,
                          &desc->flags))
        return NULL;
    desc->key_size = (size_t)key_size;
    desc->target.stream = (struct CUstream_st *)(uintptr_t)stream;
    desc->reference = has_reference ? reference : NULL;
    desc->user = &search;
    bool tuned = read_axes(axes, desc) && read_buffers(buffers, desc) &&
                 read_texts(variables, &desc->scratch_variables, &desc->scratch_variable_count) &&
                 read_streams(streams, desc) && run(cache, &search);
    free_lists(desc);
    return tuned ? Py_NewRef(Py_None) : NULL;
}

PyMethodDef tuning_calls[] = {
    {"tune", tune, METH_VARARGS, NULL},
    {0},
};
