/* Dispatcher, the base class of Tuner: calling one finds the winner for the key, and launches it. */
#pragma once

#include "core.h"

PyObject *dispatcher_type_create(void);
