/* A CUDA graph holds the kernels that it captured, through a user object that the driver ends with the graph. */
#pragma once

#include "cache/kernel.h"

/* If the target's stream is capturing, makes the graph a holder of the kernel. */
kiln_status capture_hold_kernel(kiln_kernel *kernel, struct function *function, const struct target *target);

/* The target may be left entered. */
kiln_status capture_is_active(struct target *target, bool *out);
