#include "context/transfer.h"

struct transfers {
    const struct memory_move *first;
    size_t count;
};

static kiln_status run_on_own_stream(struct target *target, void *user)
{
    const struct driver *driver = &target->devices->driver;
    const struct transfers *list = user;
    cu_stream stream;
    kiln_status status = KILN_OK;
    TRY(DRIVER_CALL(driver, cuStreamCreate, &stream, DRV_STREAM_NON_BLOCKING));
    for (const struct memory_move *each = list->first; each < list->first + list->count && status == KILN_OK; each++)
        status = DRIVER_CALL(driver, cuMemcpyAsync, each->to, each->from, each->size, stream);
    kiln_status waited = DRIVER_CALL(driver, cuStreamSynchronize, stream);
    TRY(DRIVER_CALL(driver, cuStreamDestroy, stream));
    return status == KILN_OK ? waited : status;
}

kiln_status transfers_run(struct target *target, const struct memory_move *transfers, size_t count)
{
    ASSERT_NO_LOCKS();
    ASSERT(target->entered);
    return count > 0 ? target_relaxed(target, run_on_own_stream, &(struct transfers){transfers, count}) : KILN_OK;
}

static kiln_status wait_for_stream(struct target *target, void *unused)
{
    (void)unused;
    return DRIVER_CALL(&target->devices->driver, cuStreamSynchronize, target->stream);
}

kiln_status transfers_wait(struct target *target, bool for_whole_context)
{
    const struct driver *driver = &target->devices->driver;
    bool is_capturing;
    ASSERT_NO_LOCKS();
    TRY(target_is_capturing(target, &is_capturing));
    if (!is_capturing && !for_whole_context)
        return target_relaxed(target, wait_for_stream, NULL);
    /* Nothing tells beforehand that another stream of the context is capturing. */
    int result = is_capturing ? DRV_ERROR_STREAM_CAPTURE_UNSUPPORTED : driver->cuCtxSynchronize();
    if (result == DRV_ERROR_STREAM_CAPTURE_UNSUPPORTED)
        return FAIL(KILN_ERROR_INVALID, "a variable's value has to wait for the device, which cannot be done in a "
                                        "capture; to write in a graph, copy to the address of the variable");
    return driver_check(driver, "cuCtxSynchronize", result);
}
