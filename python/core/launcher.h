/* Launcher, the base class of Kernel: calling one is the launch. */
#pragma once

#include "launch.h"

PyObject *launcher_type_create(void);
/* Returns what it was for this thread. */
PyObject *set_tracer(PyObject *module, PyObject *function);
bool launcher_is_traced(void);

/* A whole launch, whose keywords have been read. A tuned one on another device runs nothing, and gives that device. */
PyObject *launch_run(struct launch *launch, PyObject *launcher, PyObject *const *objects, Py_ssize_t count);

/* ---- Its steps, for a launch that the library's tuner makes ---- */

struct launch_room {
    struct argument arguments[STACK_ARGUMENTS];
    kiln_arg converted[STACK_ARGUMENTS];
};

/* End it even if this fails. */
bool launch_begin(struct launch *launch, PyObject *launcher, Py_ssize_t count, struct launch_room *room);
/* Once its arguments are gathered and its device is chosen. */
bool launch_convert(struct launch *launch, bool *with_fallback);
void launch_end(struct launch *launch, bool failed);
