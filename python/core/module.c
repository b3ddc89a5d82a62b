/* The module kiln_jit._core. */
#include "arrays.h"
#include "calls.h"
#include "events.h"
#include "launcher.h"
#include "trial.h"
#include "tuned_call.h"
#include "xla.h"

#include <pthread.h>

struct hooks hooks;
struct names names;
unsigned generation;

static void enter_child(void)
{
    generation++;
    events_forget();
}

static PyObject *refuse_second_import(void)
{
    return PyErr_Format(PyExc_ImportError, "kiln_jit is already imported in this process, and cannot be again");
}

static PyObject *get_generation(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromUnsignedLong(generation);
}

/* The library calls back into one copy of the package, so a second would take the errors of the first for its own. */
static PyObject *set_hooks(PyObject *module, PyObject *dict)
{
    (void)module;
    if (hooks.error_for && hooks.error_for != PyDict_GetItemString(dict, "error_for"))
        return refuse_second_import();
#define SET_HOOK(name)                                                                                                 \
    if (!(hooks.name = PyMapping_GetItemString(dict, #name)))                                                          \
        return NULL;
    FOR_EACH_HOOK(SET_HOOK)
    return Py_NewRef(Py_None);
}

static bool intern_names(void)
{
#define INTERN(name)                                                                                                   \
    if (!(names.name = PyUnicode_InternFromString(#name)))                                                             \
        return false;
    FOR_EACH_NAME(INTERN)
    return true;
}

static bool fill(PyObject *module)
{
#ifdef Py_GIL_DISABLED
    PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    events_init();
    if (pthread_atfork(NULL, NULL, enter_child) != 0)
        return PyErr_NoMemory() != NULL;
    return intern_names() && PyModule_AddFunctions(module, cache_calls) == 0 &&
           PyModule_AddFunctions(module, program_calls) == 0 && PyModule_AddFunctions(module, kernel_calls) == 0 &&
           PyModule_AddFunctions(module, variable_calls) == 0 && PyModule_AddFunctions(module, xla_calls) == 0 &&
           PyModule_AddFunctions(module, tuning_calls) == 0 && PyModule_AddFunctions(module, trial_calls) == 0 &&
           PyModule_AddObjectRef(module, "Dispatcher", dispatcher_type_create()) == 0 &&
           PyModule_AddStringConstant(module, "version", kiln_version()) == 0 &&
           PyModule_AddObjectRef(module, "Launcher", launcher_type_create()) == 0;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void)
{
    static PyMethodDef functions[] = {
        {"set_hooks", set_hooks, METH_O, NULL},
        {"set_tracer", set_tracer, METH_O, NULL},
        {"speaks_exchange", speaks_exchange, METH_O, NULL},
        {"generation", get_generation, METH_NOARGS, NULL},
        {"finished_builds", finished_builds, METH_NOARGS, NULL},
        {"create_reader", (PyCFunction)(void (*)(void))create_reader, METH_VARARGS | METH_KEYWORDS, NULL},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "kiln_jit._core", .m_size = -1,
                                     .m_methods = functions};
    if (names.grid)
        return refuse_second_import();
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module))
        Py_CLEAR(module);
    return module;
}
