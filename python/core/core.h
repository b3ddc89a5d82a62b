/* What the files of the extension share. It keeps to the stable ABI of Python 3.12, the first with vectorcall.
 *
 * Nothing here relies on the GIL: shared state is either set once at import, or published atomically.
 * A function that returns false or NULL has set a Python exception. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <kiln.h>
#include <stdbool.h>

#define RARE(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold, noinline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define WITHOUT_GIL(statement)                                                                                         \
    do {                                                                                                               \
        PyThreadState *saved_thread = PyEval_SaveThread();                                                             \
        statement;                                                                                                     \
        PyEval_RestoreThread(saved_thread);                                                                            \
    } while (0)

/* clang-format off */
/* All that is rare, or already slow, is written in Python. kiln_jit/__init__.py says where each of these is. */
#define FOR_EACH_HOOK(X) \
    X(error_for) X(log) X(readers) X(learn_reader) X(dtypes) X(learn_dtype) X(plain_value) X(stream_handle) \
    X(device_ordinal) X(current_streams)

/* The keywords of a launch, one that asks for its plan instead, one that only a tuner's launch has, and the attribute
 * that holds a CuPy stream's handle. */
#define FOR_EACH_NAME(X) \
    X(grid) X(block) X(shared_bytes) X(stream) X(device) X(strided) X(fallback) X(cluster) X(cooperative) \
    X(programmatic) X(fallback_grid) X(fallback_block) X(fallback_shared_bytes) X(_plan) X(arguments) X(ptr)
/* clang-format on */

#define DECLARE_OBJECT(name) PyObject *name;
extern struct hooks {
    FOR_EACH_HOOK(DECLARE_OBJECT)
} hooks;
extern struct names {
    FOR_EACH_NAME(DECLARE_OBJECT)
} names;

/* How many forks lie behind this process. A handle of an earlier generation is of no use. */
extern unsigned generation;

static inline PyObject *call_with(PyObject *function, PyObject *argument)
{
    return PyObject_Vectorcall(function, &argument, 1, NULL);
}

/* Before 3.12, a subclass that is written in Python does not. */
static inline void inherit_vectorcall(PyTypeObject *type)
{
#if PY_VERSION_HEX < 0x030C0000
    if (type->tp_call == PyVectorcall_Call)
        type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
#endif
    (void)type;
}

/* For a call whose result is of no interest. */
static inline bool discard(PyObject *result)
{
    if (!result)
        return false;
    Py_DECREF(result);
    return true;
}

/* Takes over the reference, which may be NULL after an error. */
static inline bool take_integer(PyObject *integer, uint64_t *out)
{
    if (RARE(!integer))
        return false;
    *out = PyLong_AsUnsignedLong(integer);
    Py_DECREF(integer);
    return *out != UINT64_MAX || !PyErr_Occurred();
}

/* Raises an exception that a hook made, and takes over the reference. */
static inline bool raise_object(PyObject *exception)
{
    if (exception) {
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
        Py_DECREF(exception);
    }
    return false;
}
