#include "launcher.h"

#include "events.h"
#include "placement.h"

#include <structmember.h>

enum { STACK_ARGUMENTS = 16 };

/* ---- The launch ---- */

static bool mark_written(const struct launch *launch)
{
    for (Py_ssize_t i = 0; i < launch->count; i++) {
        const struct argument *argument = &launch->arguments[i];
        if (argument->written && RARE(!array_mark_written(&argument->array, launch->objects[i])))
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

    if (RARE(launch->needs_ordering) && !placement_order(launch, hooks.before_launch))
        return false;
    /* Even a loaded kernel waits when the stream's queue is full, perhaps for a callback that needs the GIL. */
    WITHOUT_GIL(status = kiln_launch(kernel, config, launch->converted, (size_t)launch->count));
    if (RARE(failure) && status == KILN_OK && *config->outcome > KILN_PENDING && !PyErr_Occurred())
        *failure = text_from(kiln_error_message());
    if (RARE(!succeeded(status)) || (config->grid.x && RARE(!mark_written(launch))))
        return false;
    return !RARE(launch->needs_ordering) || placement_order(launch, hooks.after_launch);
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

static PyObject *run(struct launch *launch, struct launcher *launcher)
{
    struct launcher *fallback = (struct launcher *)launch->keywords.fallback;
    if (RARE(!placement_choose(launch)))
        return NULL;
    int with_fallback = RARE(fallback) ? needs_fallback(launch, launcher, fallback) : 0;
    if (RARE(with_fallback < 0))
        return NULL;
    launch->signature = signature_for(with_fallback ? fallback : launcher, launch->device);
    if (RARE(!launch->signature || !arguments_convert(launch)))
        return NULL;
    if (RARE(with_fallback))
        return submit_with_fallback(launch, launcher);
    return submit(launch, launch->signature->kernel, NULL) ? Py_NewRef(RARE(fallback) ? Py_True : Py_None) : NULL;
}

static PyObject *run_and_clean_up(struct launch *launch, PyObject *launcher)
{
    for (Py_ssize_t i = 0; i < launch->count; i++) {
        struct argument *argument = &launch->arguments[i];
        argument->reading = READ_NO_ARRAY;
        argument->written = false;
        argument->array.keep = NULL;
        argument->array.stream_source = STREAM_CURRENT;
    }
    PyObject *result = run(launch, (struct launcher *)launcher);

    /* A DLPack deleter may run Python code, which must not meet the launch's exception. */
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (RARE(!result))
        PyErr_Fetch(&type, &value, &traceback);
    for (Py_ssize_t i = 0; i < launch->count; i++)
        Py_XDECREF(launch->arguments[i].array.keep);
    if (RARE(!result))
        PyErr_Restore(type, value, traceback);
    return result;
}

/* The driver's launch runs so much code that this is cold again by the next one, and each cache line counts. So all
 * that a usual launch needs is flattened into one run of code, and the rest is marked to stay out of it. */
__attribute__((flatten, hot)) static PyObject *call(PyObject *launcher, PyObject *const *objects, size_t flagged_count,
                                                    PyObject *keys)
{
    struct argument arguments[STACK_ARGUMENTS];
    kiln_arg converted[STACK_ARGUMENTS];
    struct launch launch;
    launch.objects = objects;
    launch.count = (Py_ssize_t)(flagged_count & ~PY_VECTORCALL_ARGUMENTS_OFFSET);
    if (RARE(!keywords_read(keys, objects + launch.count, &launch.keywords)))
        return NULL;

    bool on_heap = RARE(launch.count > STACK_ARGUMENTS);
    launch.arguments = on_heap ? PyMem_Calloc((size_t)launch.count, sizeof *arguments) : arguments;
    launch.converted = on_heap ? PyMem_Calloc((size_t)launch.count, sizeof *converted) : converted;
    PyObject *result = launch.arguments && launch.converted ? run_and_clean_up(&launch, launcher) : PyErr_NoMemory();
    if (on_heap) {
        PyMem_Free(launch.arguments);
        PyMem_Free(launch.converted);
    }
    return result;
}

/* ---- The type ---- */

static PyObject *launcher_type;

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct launcher *launcher = (struct launcher *)PyType_GenericNew(type, args, keywords);
    if (launcher)
        launcher->call = call;
#if PY_VERSION_HEX < 0x030C0000
    /* Before 3.12, a subclass that is written in Python does not inherit vectorcall. */
    if (type->tp_call == PyVectorcall_Call)
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
#endif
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

bool is_launcher(PyObject *object)
{
    return PyObject_TypeCheck(object, (PyTypeObject *)launcher_type);
}
