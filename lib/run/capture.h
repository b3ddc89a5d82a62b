/* Makes a CUDA graph hold the kernels that it captured. */
#pragma once

#include "cache/kernel.h"

/* The target is entered, and its stream is capturing. The graph holds the kernel from now on. */
kiln_status capture_hold_kernel(kiln_kernel *kernel, struct function *function, const struct target *target);
/* Likewise. *data becomes a copy that lasts as long as the graph. */
kiln_status capture_keep_bytes(const struct target *target, const void **data, size_t size);
