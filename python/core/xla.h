/* Launching from within a computation of XLA's, through its foreign function interface.
 *
 * While JAX traces, a launch is converted with stand-ins for the arrays. _jax.py makes a *plan* of the result, which
 * goes into the computation as text. XLA calls the handler with that and the buffers, on a thread that never enters
 * Python. */
#pragma once

#include "launch.h"

/* Gives (the config's eleven numbers, each argument's bytes, each table's bytes and place). */
PyObject *xla_plan(const struct launch *launch);

extern PyMethodDef xla_calls[];
