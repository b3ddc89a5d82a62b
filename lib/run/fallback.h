/* Which of a kernel and its fallback a launch runs. */
#pragma once

#include "cache/kernel.h"

/* Each takes a configuration of the present size that has a fallback. */

kiln_status fallback_check_config(const kiln_kernel *kernel, const kiln_launch_config *config);
/* *outcome is KILN_OK if the function is the kernel's, and else says why it is the fallback's. */
kiln_status fallback_choose(kiln_kernel *kernel, const kiln_launch_config *config, struct target *target,
                            struct function **out, kiln_status *outcome);
/* The configuration that the fallback runs with. */
kiln_launch_config fallback_config(const kiln_launch_config *config);

/* For the fast path: true unless the fallback is loaded beside the kernel's function, with other parameters. */
bool fallback_is_plainly_alike(const kiln_kernel *fallback, const struct function *function);
