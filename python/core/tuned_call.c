#include "tuned_call.h"

#include "launcher.h"

#include <structmember.h>

/* Tuner sets the members once, as it is made. */
struct dispatcher {
    PyObject_HEAD vectorcallfunc call;
    PyObject *key, *launch;
    PyObject *latest; /* a dict: for each key, the configuration, kernel, device and Fit of its latest call */
};

struct call {
    struct dispatcher *dispatcher;
    PyObject *const *objects;
    Py_ssize_t count;
    PyObject *keys; /* or NULL */
};

static PyObject **make_room(PyObject **on_stack, Py_ssize_t count)
{
    PyObject **room = RARE(count > STACK_ARGUMENTS) ? PyMem_Calloc((size_t)count, sizeof *room) : on_stack;
    return room ? room : (void *)PyErr_NoMemory();
}

static PyObject *ask_about(const struct call *call, PyObject *function, PyObject *configuration)
{
    PyObject *on_stack[STACK_ARGUMENTS], **all = make_room(on_stack, call->count + 1);
    if (RARE(!all))
        return NULL;
    all[0] = configuration;
    for (Py_ssize_t i = 0; i < call->count; i++)
        all[i + 1] = call->objects[i];
    PyObject *answer = PyObject_Vectorcall(function, all, (size_t)call->count + 1, NULL);
    if (RARE(all != on_stack))
        PyMem_Free(all);
    return answer;
}

/* -1 after an exception. */
static int fits(const struct call *call, PyObject *winner)
{
    PyObject *fit = PyTuple_GetItem(winner, 3);
    if (fit == Py_None)
        return 1;
    PyObject *answer = ask_about(call, fit, PyTuple_GetItem(winner, 0));
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

/* With the arguments that launch= gave, if it gave any. */
static PyObject *run(struct launch *launch, PyObject *kernel, const struct call *call, PyObject *given_or_null)
{
    Py_ssize_t count = given_or_null ? Py_SIZE(given_or_null) : call->count;
    PyObject *on_stack[STACK_ARGUMENTS], **given = given_or_null ? make_room(on_stack, count) : on_stack;
    if (RARE(!given))
        return NULL;
    for (Py_ssize_t i = 0; given_or_null && i < count; i++)
        given[i] = PyTuple_GetItem(given_or_null, i);
    PyObject *result = launch_run(launch, kernel, given_or_null ? given : call->objects, count);
    if (RARE(given != on_stack))
        PyMem_Free(given);
    return result;
}

static bool read_keywords(const struct call *call, struct keywords *keywords)
{
    for (Py_ssize_t i = 0; call->keys && i < Py_SIZE(call->keys); i++)
        if (RARE(!keywords_read_of_call(PyTuple_GetItem(call->keys, i), call->objects[call->count + i], keywords)))
            return false;
    return true;
}

/* Gives None, or else the device that the call is for, if that must be the winner's and is not. */
__attribute__((flatten, hot, noinline)) static PyObject *launch_winner(const struct call *call, PyObject *winner,
                                                                       bool checks_device)
{
    struct launch launch;
    keywords_start(&launch.keywords);
    launch.keywords.is_tuned = checks_device;
    launch.keywords.tuned_device = (int)PyLong_AsLong(PyTuple_GetItem(winner, 2));
    if (!read_keywords(call, &launch.keywords))
        return NULL;

    PyObject *shape = ask_about(call, call->dispatcher->launch, PyTuple_GetItem(winner, 0)), *given = NULL,
             *result = NULL;
    if (shape && keywords_read_of_tuner(shape, &launch.keywords, &given))
        result = run(&launch, PyTuple_GetItem(winner, 1), call, given);
    Py_XDECREF(given);
    Py_XDECREF(shape);
    return result;
}

/* Calls a method of Tuner with the arguments, the keywords, the key and the device. */
COLD static PyObject *ask_tuner(const struct call *call, const char *method, PyObject *key, PyObject *device)
{
    PyObject *arguments = PyTuple_New(call->count), *keywords = arguments ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; arguments && i < call->count; i++)
        PyTuple_SetItem(arguments, i, Py_NewRef(call->objects[i]));
    for (Py_ssize_t i = 0; keywords && call->keys && i < Py_SIZE(call->keys); i++)
        if (PyDict_SetItem(keywords, PyTuple_GetItem(call->keys, i), call->objects[call->count + i]) < 0)
            Py_CLEAR(keywords);
    PyObject *result =
        keywords ? PyObject_CallMethod((PyObject *)call->dispatcher, method, "OOOO", arguments, keywords, key, device)
                 : NULL;
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
    return result;
}

/* NULL, with no exception, if there is none. Tuner words the error of a key that cannot be hashed. */
static PyObject *find_latest(PyObject *latest, PyObject *key)
{
    PyObject *winner;
#ifdef Py_GIL_DISABLED
    PyDict_GetItemRef(latest, key, &winner);
#else
    winner = Py_XNewRef(PyDict_GetItemWithError(latest, key));
#endif
    if (RARE(!winner) && PyErr_ExceptionMatches(PyExc_TypeError))
        PyErr_Clear();
    return winner;
}

static PyObject *launch_for_key(const struct call *call, PyObject *key)
{
    PyObject *winner = find_latest(call->dispatcher->latest, key);
    if (winner && RARE(fits(call, winner) != 1))
        Py_CLEAR(winner);
    if (RARE(!winner) && PyErr_Occurred())
        return NULL;
    PyObject *outcome = winner ? launch_winner(call, winner, true) : Py_NewRef(Py_None);
    if (!RARE(!winner || (outcome && outcome != Py_None))) {
        Py_DECREF(winner);
        return outcome;
    }
    Py_XDECREF(winner);
    winner = ask_tuner(call, "_winner", key, outcome);
    Py_DECREF(outcome);
    outcome = winner && winner != Py_None ? launch_winner(call, winner, false) : Py_XNewRef(winner);
    Py_XDECREF(winner);
    return outcome;
}

/* An argument that was given by keyword is missing to key=, whose error would not name the cause. */
COLD static void blame_keywords(const struct call *call)
{
    struct keywords keywords;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    keywords_start(&keywords);
    if (read_keywords(call, &keywords)) {
        PyErr_Restore(type, value, traceback);
        return;
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
}

__attribute__((hot)) static PyObject *dispatch(PyObject *self, PyObject *const *objects, size_t flagged_count,
                                               PyObject *keys)
{
    struct dispatcher *dispatcher = (struct dispatcher *)self;
    struct call call = {dispatcher, objects, (Py_ssize_t)(flagged_count & ~PY_VECTORCALL_ARGUMENTS_OFFSET), keys};
    if (RARE(!dispatcher->key || !dispatcher->launch || !dispatcher->latest))
        return PyErr_Format(PyExc_TypeError, "this Tuner was not initialised");
    if (launcher_is_traced())
        return ask_tuner(&call, "_trace", Py_None, Py_None);
    PyObject *key = PyObject_Vectorcall(dispatcher->key, objects, flagged_count, NULL);
    PyObject *result = key ? launch_for_key(&call, key) : NULL;
    if (RARE(!key) && keys && PyErr_ExceptionMatches(PyExc_TypeError))
        blame_keywords(&call);
    Py_XDECREF(key);
    return result;
}

/* ---- The type ---- */

static PyObject *create(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    struct dispatcher *dispatcher = (struct dispatcher *)PyType_GenericNew(type, args, keywords);
    if (dispatcher)
        dispatcher->call = dispatch;
    inherit_vectorcall(type);
    return (PyObject *)dispatcher;
}

static int traverse(PyObject *self, visitproc visit, void *arg)
{
    const struct dispatcher *dispatcher = (struct dispatcher *)self;
    Py_VISIT(Py_TYPE(self));
    Py_VISIT(dispatcher->key);
    Py_VISIT(dispatcher->launch);
    Py_VISIT(dispatcher->latest);
    return 0;
}

static int clear(PyObject *self)
{
    struct dispatcher *dispatcher = (struct dispatcher *)self;
    Py_CLEAR(dispatcher->key);
    Py_CLEAR(dispatcher->launch);
    Py_CLEAR(dispatcher->latest);
    return 0;
}

static void destroy(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    PyObject_GC_UnTrack(self);
    clear(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF(type);
}

PyObject *dispatcher_type_create(void)
{
    static PyMemberDef members[] = {
        {"__vectorcalloffset__", T_PYSSIZET, offsetof(struct dispatcher, call), READONLY, NULL},
        {"_key", T_OBJECT_EX, offsetof(struct dispatcher, key), 0, NULL},
        {"_launch", T_OBJECT_EX, offsetof(struct dispatcher, launch), 0, NULL},
        {"_latest", T_OBJECT_EX, offsetof(struct dispatcher, latest), 0, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_new, create},
        {Py_tp_dealloc, destroy},
        {Py_tp_traverse, traverse},
        {Py_tp_clear, clear},
        {Py_tp_call, PyVectorcall_Call},
        {Py_tp_members, members},
        {0},
    };
    static PyType_Spec spec = {
        .name = "kiln_jit._core.Dispatcher",
        .basicsize = sizeof(struct dispatcher),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_HAVE_VECTORCALL |
                 Py_TPFLAGS_HAVE_GC,
        .slots = slots,
    };
    return PyType_FromSpec(&spec);
}
