/* A launch that is read and converted, but left to the library's tuner to make. Each is a capsule. */
#pragma once

#include "core.h"

extern PyMethodDef trial_calls[];

/* What *trial points to lasts as long as the capsule. */
bool trial_describe(PyObject *capsule, kiln_trial *trial);
