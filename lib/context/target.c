#include "context/target.h"

#include "base/table.h"

kiln_status target_pop(struct target *target, kiln_status status)
{
    ASSERT(target->pushed);
    const struct driver *driver = &target->devices->driver;
    cu_context popped;

    target->entered = target->pushed = false;
    /* Leaving the caller in the wrong context is the worst outcome, so a failure gets a second try. */
    if (driver->cuCtxPopCurrent(&popped) == 0)
        return status;
    TRY(DRIVER_CALL(driver, cuCtxPopCurrent, &popped));
    return status;
}

/* `alive` is a retained primary, the current context or NULL. */
static kiln_status visit_if_same(struct devices *devices, cu_context alive, const struct module_context *context,
                                 target_visitor *visitor, void *user)
{
    struct target target = {.devices = devices, .context = alive};
    /* Another thread may have destroyed the current context, and the driver says so safely when given no handle. */
    cu_context asked = context->is_primary ? alive : NULL;
    kiln_status status = alive ? DRIVER_CALL(&devices->driver, cuCtxGetId, asked, &target.id) : KILN_ERROR_CONTEXT;
    if (status == KILN_ERROR_CONTEXT || (status == KILN_OK && target.id != context->id))
        return KILN_OK;
    TRY(status);
    TRY(target_enter(&target));
    return target_leave(&target, visitor(&target, user));
}

kiln_status target_revisit(struct devices *devices, const struct module_context *context, target_visitor *visitor,
                           void *user)
{
    cu_context alive;
    ASSERT_NO_LOCKS();
    if (!context->is_primary) {
        TRY(DRIVER_CALL(&devices->driver, cuCtxGetCurrent, &alive));
        return visit_if_same(devices, alive == context->context ? alive : NULL, context, visitor, user);
    }
    TRY(device_borrow(devices, context->device, &alive));
    kiln_status status = visit_if_same(devices, alive, context, visitor, user);
    TRY(device_return(devices, context->device, alive));
    return status;
}

kiln_status target_relaxed(struct target *target, target_visitor *visitor, void *user)
{
    const struct driver *driver = &target->devices->driver;
    int mode = DRV_STREAM_CAPTURE_MODE_RELAXED;
    TRY(DRIVER_CALL(driver, cuThreadExchangeStreamCaptureMode, &mode));
    kiln_status status = visitor(target, user);
    /* The mode is the caller's state, so a failure to put it back gets a second try. */
    if (driver->cuThreadExchangeStreamCaptureMode(&mode) != 0)
        TRY(DRIVER_CALL(driver, cuThreadExchangeStreamCaptureMode, &mode));
    return status;
}

kiln_status target_is_capturing(struct target *target, bool *out)
{
    int capturing = 0;
    if (stream_can_be_captured(target->stream)) {
        TRY(target_enter(target));
        TRY(DRIVER_CALL(&target->devices->driver, cuStreamIsCapturing, target->stream, &capturing));
    }
    *out = capturing == DRV_STREAM_CAPTURE_STATUS_ACTIVE;
    return KILN_OK;
}

kiln_status target_find_device(struct target *target, struct device **device)
{
    TRY(target_enter(target));
    return device_of_current_context(target->devices, device);
}

/* Only a stream can tell, and neither default one will do: asking of the legacy stream invalidates any blocking
 * stream's capture, and a green context has no per-thread stream. */
static kiln_status current_is_green(struct devices *devices, bool *is_green)
{
    const struct driver *driver = &devices->driver;
    cu_id id;
    TRY(DRIVER_CALL(driver, cuCtxGetId, NULL, &id));
    _Atomic uint64_t *slot = &devices->greenness[id % COUNT_OF(devices->greenness)];
    uint64_t known = *slot;
    if (known >> 1 != id + 1) {
        cu_stream stream;
        cu_context context;
        void *green = NULL;
        TRY(DRIVER_CALL(driver, cuStreamCreate, &stream, DRV_STREAM_NON_BLOCKING));
        kiln_status status = DRIVER_CALL(driver, cuStreamGetCtx_v2, stream, &context, &green);
        TRY(DRIVER_CALL(driver, cuStreamDestroy, stream));
        TRY(status);
        *slot = known = (id + 1) << 1 | (green != NULL);
    }
    *is_green = known & 1;
    return KILN_OK;
}

static kiln_status look_under_green(const struct target *target, cu_context primary, cu_context *context)
{
    const struct driver *driver = &target->devices->driver;
    void *green;
    bool is_green;
    /* A green context keeps its primary active. */
    if (!driver->cuStreamGetCtx_v2 || !primary)
        return KILN_OK;
    if (!stream_is_default(target->stream))
        return DRIVER_CALL(driver, cuStreamGetCtx_v2, target->stream, context, &green);
    TRY(current_is_green(target->devices, &is_green));
    if (is_green)
        *context = primary;
    return KILN_OK;
}

kiln_status target_find_module_context(struct target *target, struct module_context *module_context)
{
    const struct driver *driver = &target->devices->driver;
    cu_context primary;

    TRY(target_find_device(target, &module_context->device));
    if (!target->context)
        TRY(DRIVER_CALL(driver, cuCtxGetCurrent, &target->context));
    TRY(device_borrow(target->devices, module_context->device, &primary));
    TRY(device_return(target->devices, module_context->device, primary));

    module_context->context = target->context;
    if (module_context->context != primary)
        TRY(look_under_green(target, primary, &module_context->context));
    module_context->is_primary = module_context->context == primary;
    return DRIVER_CALL(driver, cuCtxGetId, module_context->context, &module_context->id);
}
