/* Events. A stream is made to wait for one by waiting here and now, which keeps the two in order. */
#include "state.h"

struct CUevent_st {
    CUcontext context;
    CUstream recorded_on;
    bool is_pending; /* behind a kernel that is still running */
    double time;
};

CUresult cuEventCreate(CUevent *out, unsigned flags)
{
    (void)flags;
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    *out = need(calloc(1, sizeof **out));
    (*out)->context = context;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    if (stream->context != event->context)
        return CUDA_ERROR_INVALID_HANDLE;
    event->recorded_on = stream;
    event->is_pending = stream->queue != NULL;
    event->time = stream->context->device->clock;
    return context_check_fault(event->context);
}

static CUresult look_at(CUevent event)
{
    if (event->is_pending && stream_advance(event->recorded_on)) {
        event->is_pending = false;
        event->time = event->context->device->clock;
    }
    TRY(context_check_fault(event->context));
    return event->is_pending ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    ENTER();
    if (!event->recorded_on || !event->recorded_on->is_filling)
        return look_at(event);
    event->recorded_on->is_filling = false;
    return CUDA_ERROR_NOT_READY;
}

/* From CUDA 13, cuda.h gives this name to a later version. The driver has both. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    ENTER();
    if (!start->recorded_on || !end->recorded_on)
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(look_at(start));
    TRY(look_at(end));
    *milliseconds = (float)((end->time - start->time) * 1000);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream handle, CUevent event, unsigned flags)
{
    (void)flags;
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    if (stream->capture.status != CU_STREAM_CAPTURE_STATUS_NONE)
        violation("a wait for an event inside a capture is not simulated");
    return event->recorded_on ? stream_wait(event->recorded_on) : CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    ENTER();
    free(event);
    return CUDA_SUCCESS;
}
