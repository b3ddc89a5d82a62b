/* The context that a call runs in, and making it current for a while. */
#pragma once

#include "context/devices.h"

struct target {
    struct devices *devices;
    cu_context context; /* NULL: whichever is current, which a loaded kernel need not ask for */
    cu_stream stream;
    cu_id id;
    bool entered, pushed;
};

/* The context that owns a target's modules: the target's own, or the primary under a green one. */
struct module_context {
    cu_context context;
    cu_id id;
    struct device *device;
    bool is_primary;
};

static inline bool stream_is_default(cu_stream stream)
{
    return (uintptr_t)stream <= DRV_STREAM_PER_THREAD;
}

static inline bool stream_can_be_captured(cu_stream stream)
{
    return (uintptr_t)stream > DRV_STREAM_LEGACY;
}

/* Makes the target current. Whoever chose it calls target_leave, on every path. */
static inline kiln_status target_push(struct target *target)
{
    TRY(DRIVER_CALL(&target->devices->driver, cuCtxPushCurrent, target->context));
    target->entered = target->pushed = true;
    return KILN_OK;
}

/* The same, unless it is current already. */
static inline kiln_status target_enter(struct target *target)
{
    cu_context current;
    if (target->entered)
        return KILN_OK;
    TRY(DRIVER_CALL(&target->devices->driver, cuCtxGetCurrent, &current));
    target->entered = current == target->context;
    return target->entered ? KILN_OK : target_push(target);
}

kiln_status target_pop(struct target *target, kiln_status status);

/* Returns the status of the work done inside, or else its own. */
static inline kiln_status target_leave(struct target *target, kiln_status status)
{
    return target->pushed ? target_pop(target, status) : status;
}

typedef kiln_status target_visitor(struct target *target, void *user);

/* Enters a context that was known earlier, and calls the visitor there. Touching a destroyed context corrupts the heap,
 * and only an active primary or the current one is sure to exist, so it does nothing for any other. */
kiln_status target_revisit(struct devices *devices, const struct module_context *context, target_visitor *visitor,
                           void *user);
/* Calls the visitor in relaxed capture mode. In any other, an unload or a wait would invalidate every thread's capture.
 */
kiln_status target_relaxed(struct target *target, target_visitor *visitor, void *user);

/* These may enter the target. */
kiln_status target_is_capturing(struct target *target, bool *out);
kiln_status target_find_device(struct target *target, struct device **device);
kiln_status target_find_module_context(struct target *target, struct module_context *module_context);
