/* Makes a CUDA graph hold the kernels that it captured. */
#include "run/run.h"

#include <stdlib.h>

/* Runs on a thread of the driver's, where no CUDA call is allowed. A release makes none. */
static void let_go(void *argument)
{
    kiln_kernel *kernel = argument;
    kernel->unit->owner.graphs--;
    kernel->unit->program->globals.graphs--;
    kiln_kernel_release(kernel);
}

/* The graph calls the destructor when it goes. So does a failure. */
static kiln_status give_object(const struct driver *driver, cu_graph graph, void *data, void (*destroy)(void *))
{
    cu_user_object object;
    kiln_status status =
        DRIVER_CALL(driver, cuUserObjectCreate, &object, data, destroy, 1, DRV_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    if (status != KILN_OK) {
        destroy(data);
        return status;
    }
    status = DRIVER_CALL(driver, cuGraphRetainUserObject, graph, object, 1, DRV_GRAPH_USER_OBJECT_MOVE);
    if (status != KILN_OK)
        TRY(DRIVER_CALL(driver, cuUserObjectRelease, object, 1));
    return status;
}

static kiln_status give_to_graph(kiln_kernel *kernel, const struct driver *driver, cu_graph graph)
{
    kernel->cache->was_captured = true;
    kernel->unit->owner.graphs++;
    kernel->unit->program->globals.graphs++;
    kiln_kernel_retain(kernel);
    return give_object(driver, graph, kernel, let_go);
}

kiln_status capture_keep_bytes(const struct target *target, const void **data, size_t size)
{
    const struct driver *driver = &target->devices->driver;
    int capturing;
    cu_graph graph = NULL;
    TRY(DRIVER_CALL(driver, cuStreamGetCaptureInfo, target->stream, &capturing, NULL, &graph, NULL, NULL));
    void *copy = malloc(size);
    if (!copy)
        return FAIL_NO_MEMORY();
    *data = memcpy(copy, *data, size);
    return give_object(driver, graph, copy, free);
}

kiln_status capture_hold_kernel(kiln_kernel *kernel, struct function *function, const struct target *target)
{
    const struct driver *driver = &target->devices->driver;
    int capturing;
    uint64_t capture;
    cu_graph graph;

    TRY(DRIVER_CALL(driver, cuStreamGetCaptureInfo, target->stream, &capturing, &capture, &graph, NULL, NULL));
    if (capturing != DRV_STREAM_CAPTURE_STATUS_ACTIVE || function->last_capture == capture + 1)
        return KILN_OK;
    TRY(give_to_graph(kernel, driver, graph));
    function->last_capture = capture + 1;
    return KILN_OK;
}
