/* Finding the arrays among a launch's arguments, and in the dicts and lists among those. */
#pragma once

#include "launch.h"

/* Takes a snapshot, so that nothing can change under the later steps. An array that cannot be read is marked so, to be
 * reported once its parameter is known. */
bool gather_arguments(struct launch *launch, PyObject *const *objects);
void gather_release(struct launch *launch);

/* Marks the argument as unreadable, for the exception that is set. False if that should go on instead. */
bool gather_keep_failure(struct argument *argument);

/* The argument's number, and then each key or index on the way to the value. */
PyObject *gather_path(const struct launch *launch, Py_ssize_t index);
