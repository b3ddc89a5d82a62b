/* Launcher, the base class of Kernel: calling one is the launch. */
#pragma once

#include "core.h"

PyObject *launcher_type_create(void);
/* Returns what it was for this thread. */
PyObject *set_tracer(PyObject *module, PyObject *function);
