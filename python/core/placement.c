#include "placement.h"

#include "gather.h"

enum { LEGACY_STREAM = 1 }; /* the default stream, which is also 0 */

static void note_device(struct launch *launch, Py_ssize_t index)
{
    int device = launch->arguments[index].array.device;
    if (launch->device == ANY_DEVICE && device >= 0) {
        launch->device = device;
        launch->device_by = index;
    }
}

/* Where libraries differ, one that has left the default stream wins. The library lets a capturing one win over that. */
COLD static bool note_other_stream(struct launch *launch, uint64_t stream)
{
    kiln_launch_extras *extras = &launch->extras;
    if (!launch->stream && !launch->keywords.has_stream) {
        launch->stream = stream;
        stream = 0;
    }
    for (size_t i = 0; i < extras->stream_count; i++)
        if ((uintptr_t)extras->streams[i] == stream)
            return true;
    struct CUstream_st **streams = PyMem_Realloc((void *)extras->streams, (extras->stream_count + 1) * sizeof *streams);
    if (!streams)
        return PyErr_NoMemory() != NULL;
    streams[extras->stream_count++] = (struct CUstream_st *)stream;
    extras->streams = streams;
    return true;
}

static bool note_stream(struct launch *launch, uint64_t stream)
{
    stream = stream == LEGACY_STREAM ? 0 : stream;
    if (!launch->has_stream)
        launch->stream = stream;
    launch->has_stream = true;
    return !RARE(stream != launch->stream) || note_other_stream(launch, stream);
}

/* Whether the launch must keep its place in the stream of this array. */
static bool has_stream(const struct launch *launch, const struct array *array)
{
    if (array->stream_source == STREAM_HIDDEN || array->device == ON_HOST)
        return false;
    if (launch->keywords.has_stream)
        return array->stream_source == STREAM_NAMED;
    return array->stream_source != STREAM_CURRENT || array->device >= 0;
}

static bool choose_by_arrays(struct launch *launch, bool *needs_export)
{
    const struct reader *asked = NULL;
    for (Py_ssize_t i = 0; i < launch->total; i++) {
        struct array *array = &launch->arguments[i].array;
        *needs_export |= launch->arguments[i].reading == READ_NEEDS_EXPORT;
        if (launch->arguments[i].reading != READ_ARRAY)
            continue;
        note_device(launch, i);
        bool is_current = array->stream_source == STREAM_CURRENT;
        if (!has_stream(launch, array) || (is_current && asked == array->reader) ||
            RARE(array->device != launch->device && array->device != ANY_DEVICE))
            continue;
        if (is_current && RARE(!array_current_stream(array, &array->stream)))
            return false;
        asked = is_current ? array->reader : asked;
        launch->has_library_stream |= array->stream_source != STREAM_ASSUMED;
        if (RARE(!note_stream(launch, array->stream)))
            return false;
    }
    return true;
}

/* __dlpack__ makes the stream that it is given wait for the array, so these come last. Their library could free or
 * reuse the memory at any time, so the caller waits for the kernel. */
COLD static bool export_arrays(struct launch *launch)
{
    for (Py_ssize_t i = 0; i < launch->total; i++) {
        struct argument *argument = &launch->arguments[i];
        if (argument->reading != READ_NEEDS_EXPORT)
            continue;
        argument->reading = READ_ARRAY;
        if (array_export(argument->object, launch->stream ? launch->stream : LEGACY_STREAM, &argument->array))
            note_device(launch, i);
        else if (!gather_keep_failure(argument))
            return false;
        bool is_on_device = argument->reading == READ_ARRAY && argument->array.device != ON_HOST;
        launch->has_stream |= is_on_device;
        launch->extras.flags |= is_on_device && !launch->keywords.has_stream ? KILN_THEN_WAIT : 0;
    }
    return true;
}

bool placement_choose(struct launch *launch)
{
    bool needs_export = false;
    launch->device = launch->keywords.device;
    launch->device_by = -1;
    launch->stream = launch->keywords.stream == LEGACY_STREAM ? 0 : launch->keywords.stream;
    launch->has_stream = launch->keywords.has_stream;
    launch->has_library_stream = false;
    return choose_by_arrays(launch, &needs_export) && (!RARE(needs_export) || export_arrays(launch));
}

COLD bool placement_add_current_streams(struct launch *launch)
{
    PyObject *streams = PyObject_CallFunction(hooks.current_streams, "i", launch->device);
    bool noted = streams != NULL;
    for (Py_ssize_t i = 0; noted && i < PyList_Size(streams); i++) {
        uint64_t stream;
        noted = take_integer(PySequence_GetItem(streams, i), &stream) && note_stream(launch, stream);
    }
    Py_XDECREF(streams);
    return noted;
}
