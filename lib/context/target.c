#include "context/target.h"

kiln_status target_enter(struct target *target)
{
    const struct driver *driver = &target->devices->driver;
    cu_context current;

    if (target->entered)
        return KILN_OK;
    TRY(DRIVER_CALL(driver, cuCtxGetCurrent, &current));
    if (current != target->context) {
        TRY(DRIVER_CALL(driver, cuCtxPushCurrent, target->context));
        target->pushed = true;
    }
    target->entered = true;
    return KILN_OK;
}

kiln_status target_pop(struct target *target, kiln_status status)
{
    const struct driver *driver = &target->devices->driver;
    cu_context popped;

    target->entered = target->pushed = false;
    /* Leaving the caller in the wrong context is the worst outcome, so a failure gets a second try. */
    if (driver->cuCtxPopCurrent(&popped) == 0)
        return status;
    TRY(DRIVER_CALL(driver, cuCtxPopCurrent, &popped));
    return status;
}

kiln_status target_find_home(struct target *target, struct home *home)
{
    const struct driver *driver = &target->devices->driver;
    void *green;

    TRY(target_enter(target));
    if (!target->context)
        TRY(DRIVER_CALL(driver, cuCtxGetCurrent, &target->context));
    TRY(device_of_current_context(target->devices, &home->device));
    home->context = target->context;
    if (driver->cuStreamGetCtx_v2)
        TRY(DRIVER_CALL(driver, cuStreamGetCtx_v2, target->stream, &home->context, &green));
    return DRIVER_CALL(driver, cuCtxGetId, home->context, &home->id);
}
