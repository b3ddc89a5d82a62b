/* The library's calls, other than the launch, as functions of the module. _core.pyi gives their arguments.
 *
 * Python checks the input and passes tuples of bytes, which cannot change while the GIL is released. */
#pragma once

#include "core.h"

extern PyMethodDef cache_calls[], program_calls[], kernel_calls[], variable_calls[], tuning_calls[];
