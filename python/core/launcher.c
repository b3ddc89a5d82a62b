#include "launcher.h"

#include "arguments.h"
#include "events.h"
#include "gather.h"
#include "placement.h"
#include "xla.h"

#include <structmember.h>

/* While PyTorch traces an operator for its outputs' shapes, that thread's launches go to a function instead. */
static atomic_int tracing_threads;
static _Thread_local PyObject *tracer;

PyObject *set_tracer(PyObject *module, PyObject *function)
{
    (void)module;
    PyObject *previous = tracer;
    tracer = function == Py_None ? NULL : Py_NewRef(function);
    tracing_threads += (tracer != NULL) - (previous != NULL);
    return previous ? previous : Py_NewRef(Py_None);
}

bool launcher_is_traced(void)
{
    return RARE(atomic_load_explicit(&tracing_threads, memory_order_relaxed)) && tracer;
}

COLD static PyObject *trace(PyObject *launcher, PyObject *const *objects, Py_ssize_t count)
{
    PyObject *arguments = PyTuple_New(count);
    for (Py_ssize_t i = 0; arguments && i < count; i++)
        PyTuple_SetItem(arguments, i, Py_NewRef(objects[i]));
    return PyObject_CallFunction(tracer, "ON", launcher, arguments);
}

/* ---- The launch ---- */

static bool mark_written(const struct launch *launch)
{
    for (Py_ssize_t i = 0; i < launch->total; i++) {
        const struct argument *argument = &launch->arguments[i];
        if (argument->written && RARE(!array_mark_written(&argument->array, argument->object)))
            return false;
    }
    return true;
}

/* *failure is set to the reason, if the fallback ran because the kernel's own build failed. */
static bool submit(struct launch *launch, kiln_kernel *kernel, PyObject **failure)
{
    kiln_launch_config *config = &launch->keywords.config;
    kiln_status status;
    config->target.stream = (struct CUstream_st *)launch->stream;
    config->target.device = launch->device == ANY_DEVICE ? 0 : KILN_DEVICE(launch->device);

    const kiln_launch_extras *extras = &launch->extras;
    size_t count = (size_t)launch->count;
    /* Even a loaded kernel waits when the stream's queue is full, perhaps for a callback that needs the GIL. */
    if (RARE(extras->stream_count | extras->upload_count | extras->flags))
        WITHOUT_GIL(status = kiln_launch_with(kernel, config, launch->converted, count, extras));
    else
        WITHOUT_GIL(status = kiln_launch(kernel, config, launch->converted, count));
    if (RARE(failure) && status == KILN_OK && *config->outcome > KILN_PENDING && !PyErr_Occurred())
        *failure = text_from(kiln_error_message());
    return !RARE(!succeeded(status)) && (!config->grid.x || mark_written(launch));
}

/* The kernel's own parameters are not known until it is built, so the arguments were converted for the fallback. */
COLD static PyObject *submit_with_fallback(struct launch *launch, struct launcher *launcher)
{
    kiln_status outcome = KILN_OK;
    PyObject *failure = NULL;
    kiln_launch_shape shape;
    const struct signature *own =
        keywords_read_fallback_shape(&launch->keywords, &shape) ? signature_for(launcher, HANDLE_ONLY) : NULL;
    launch->keywords.config.fallback_shape = &shape;
    launch->keywords.config.fallback = launch->signature->kernel;
    launch->keywords.config.outcome = &outcome;
    bool launched = own && submit(launch, own->kernel, &failure);
    launch->keywords.config.outcome = NULL;
    launch->keywords.config.fallback_shape = NULL;
    if (launched && failure)
        launched = discard(PyObject_CallMethod((PyObject *)launcher, "_warn_of_fallback", "O", failure));
    Py_XDECREF(failure);
    return launched ? PyBool_FromLong(outcome == KILN_OK) : NULL;
}

/* Learning the fallback's parameters may take a compile, and a store may have the kernel. -1 after an exception. */
COLD static int needs_fallback(const struct launch *launch, struct launcher *launcher, struct launcher *fallback)
{
    if (signature_find(fallback, launch->device) || signature_find(launcher, launch->device))
        return signature_find(fallback, launch->device) != NULL;
    PyObject *is_stored = PyObject_CallMethod((PyObject *)launcher, "_is_stored", "i", launch->device);
    int result = is_stored ? is_stored != Py_True : -1;
    Py_XDECREF(is_stored);
    return result;
}

static bool convert_for_device(struct launch *launch, bool *with_fallback)
{
    struct launcher *fallback = (struct launcher *)launch->keywords.fallback;
    int is_needed = RARE(fallback) ? needs_fallback(launch, launch->launcher, fallback) : 0;
    *with_fallback = is_needed > 0;
    launch->signature =
        RARE(is_needed < 0) ? NULL : signature_for(is_needed ? fallback : launch->launcher, launch->device);
    return launch->signature && arguments_convert(launch);
}

/* Types can differ between devices, and an address among the arguments may choose one. */
bool launch_convert(struct launch *launch, bool *with_fallback)
{
    for (bool is_settled = false; !is_settled;) {
        int device = launch->device;
        if (RARE(!convert_for_device(launch, with_fallback)))
            return false;
        is_settled = device == launch->device;
    }
    return true;
}

static PyObject *run(struct launch *launch, PyObject *const *objects)
{
    bool with_fallback;
    if (RARE(!gather_arguments(launch, objects) || !placement_choose(launch)))
        return NULL;
    if (RARE(launch->keywords.is_tuned && launch->keywords.tuned_device != launch->device))
        return PyLong_FromLong(launch->device);
    if (RARE(!launch_convert(launch, &with_fallback)))
        return NULL;
    if (RARE(launch->keywords.wants_plan))
        return mark_written(launch) ? xla_plan(launch) : NULL;
    if (RARE(placement_lacks_streams(launch)) && !placement_add_current_streams(launch))
        return NULL;
    if (RARE(with_fallback))
        return submit_with_fallback(launch, launch->launcher);
    return submit(launch, launch->signature->kernel, NULL)
               ? Py_NewRef(RARE(launch->keywords.fallback) ? Py_True : Py_None)
               : NULL;
}

bool launch_begin(struct launch *launch, PyObject *launcher, Py_ssize_t count, struct launch_room *room)
{
    launch->launcher = (struct launcher *)launcher;
    launch->count = count;
    launch->arguments = room->arguments;
    launch->total = 0;
    launch->capacity = STACK_ARGUMENTS;
    launch->has_addresses = false;
    launch->extras = (kiln_launch_extras){.struct_size = sizeof launch->extras};
    launch->converted = RARE(count > STACK_ARGUMENTS) ? PyMem_Calloc((size_t)count, sizeof(kiln_arg)) : room->converted;
    return launch->converted || PyErr_NoMemory();
}

/* A DLPack deleter may run Python code, which must not meet the launch's exception. */
void launch_end(struct launch *launch, bool failed)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (RARE(failed))
        PyErr_Fetch(&type, &value, &traceback);
    gather_release(launch);
    if (RARE(failed))
        PyErr_Restore(type, value, traceback);
    if (RARE(launch->extras.streams || launch->extras.uploads)) {
        PyMem_Free((void *)launch->extras.streams);
        PyMem_Free((void *)launch->extras.uploads);
    }
    if (RARE(launch->count > STACK_ARGUMENTS))
        PyMem_Free(launch->converted);
}

PyObject *launch_run(struct launch *launch, PyObject *launcher, PyObject *const *objects, Py_ssize_t count)
{
    struct launch_room room;
    PyObject *result = launch_begin(launch, launcher, count, &room) ? run(launch, objects) : NULL;
    launch_end(launch, !result);
    return result;
}

/* The driver's launch runs so much code that this is cold again by the next one, and each cache line counts. So all
 * that a usual launch needs is flattened into one run of code, and the rest is marked to stay out of it. */
__attribute__((flatten, hot)) static PyObject *call(PyObject *launcher, PyObject *const *objects, size_t flagged_count,
                                                    PyObject *keys)
{
    struct launch launch;
    Py_ssize_t count = (Py_ssize_t)(flagged_count & ~PY_VECTORCALL_ARGUMENTS_OFFSET);
    if (launcher_is_traced())
        return trace(launcher, objects, count);
    if (RARE(!keywords_read(keys, objects + count, &launch.keywords)))
        return NULL;
    return launch_run(&launch, launcher, objects, count);
}

/* ---- The type ---- */

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct launcher *launcher = (struct launcher *)PyType_GenericNew(type, args, keywords);
    if (launcher)
        launcher->call = call;
    inherit_vectorcall(type);
    return (PyObject *)launcher;
}

static void destroy(PyObject *launcher)
{
    PyTypeObject *type = Py_TYPE(launcher);
    signatures_free((struct launcher *)launcher);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(launcher);
    Py_DECREF(type);
}

PyObject *launcher_type_create(void)
{
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(struct launcher, call), READONLY, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, create}, {Py_tp_dealloc, destroy}, {Py_tp_call, PyVectorcall_Call}, {Py_tp_members, members}, {0},
    };
    static PyType_Spec spec = {
        .name = "kiln_jit._core.Launcher",
        .basicsize = sizeof(struct launcher),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL,
        .slots = slots,
    };
    launcher_type = PyType_FromSpec(&spec);
    return launcher_type;
}
