/* Checking each argument of a launch against its parameter, and converting it. */
#pragma once

#include "launch.h"

/* Fills in launch->converted, and the uploads. An address may choose the device, if nothing has. */
bool arguments_convert(struct launch *launch);
