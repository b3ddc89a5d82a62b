/* The general launch, which handles every case and makes every message. launch_fast.c comes here when it declines. */
#pragma once

#include "cache/kernel.h"

enum {
    KNOWN_LAUNCH_FLAGS = KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_ALLOW_EMPTY | KILN_LAUNCH_NO_LOAD | KILN_LAUNCH_COOPERATIVE |
                         KILN_LAUNCH_PROGRAMMATIC,
};

kiln_status launch_config_read(const kiln_launch_config *given, kiln_launch_config *copy);
/* Of what can be wrong with any kernel's arguments. */
kiln_status launch_check_args(const kiln_arg *args, size_t count);

/* All that kiln_launch and kiln_launch_raw do. */
kiln_status launch_with_args(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args,
                             size_t arg_count);
kiln_status launch_with_params(kiln_kernel *kernel, const kiln_launch_config *config, void **params);
