/* The public calls that load a kernel into a target, and ask about it there. */
#pragma once

#include "cache/kernel.h"

/* All that kiln_kernel_function does. launch_fast.c comes here when it declines. */
kiln_status inspect_function(kiln_kernel *kernel, const kiln_target *named, cu_function *out);
/* Builds and loads it, and gives nothing out. */
kiln_status inspect_load(kiln_kernel *kernel, const kiln_target *named_or_null);
