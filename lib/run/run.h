/* What the files of this folder ask of each other. */
#pragma once

#include "base/error.h"
#include "cache/kernel.h"

/* ---- launch.c ---- */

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

/* ---- launch_with.c ---- */

/* It clears the places that will be given the uploads' addresses. */
kiln_status launch_extras_read(const kiln_launch_extras *given, kiln_launch_extras *copy);

/* ---- fallback.c ---- */

/* Each takes a configuration of the present size that has a fallback. */

kiln_status fallback_check_config(const kiln_kernel *kernel, const kiln_launch_config *config);
/* *outcome is KILN_OK if the function is the kernel's, and else says why it is the fallback's. */
kiln_status fallback_choose(kiln_kernel *kernel, const kiln_launch_config *config, struct target *target,
                            struct function **out, kiln_status *outcome);
/* The configuration that the fallback runs with. */
kiln_launch_config fallback_config(const kiln_launch_config *config);

/* For the fast path: true unless the fallback is loaded beside the kernel's function, with other parameters. */
bool fallback_is_plainly_alike(const kiln_kernel *fallback, const struct function *function);

/* ---- capture.c ---- */

/* The target is entered, and its stream is capturing. The graph holds the kernel from now on. */
kiln_status capture_hold_kernel(kiln_kernel *kernel, struct function *function, const struct target *target);
/* Likewise. *data becomes a copy that lasts as long as the graph. */
kiln_status capture_keep_bytes(const struct target *target, const void **data, size_t size);

/* ---- inspect.c ---- */

/* All that kiln_kernel_function does. launch_fast.c comes here when it declines. */
kiln_status inspect_function(kiln_kernel *kernel, const kiln_target *named, cu_function *out);
/* Builds and loads it, and gives nothing out. */
kiln_status inspect_load(kiln_kernel *kernel, const kiln_target *named_or_null);

/* ---- warm.c ---- */

/* As kiln_cache_warm, but for the architecture of each visible device. It loads nothing, and logs what fails. */
kiln_status warm_visible_devices(kiln_cache *cache, const char *record_path);
