/* Streams. Work runs when it is submitted, unless a kernel before it is still running. */
#include "state.h"

#include <unistd.h>

CUstream streams;

bool stream_is_default(CUstream handle)
{
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

CUstream stream_new(CUcontext context, bool blocking)
{
    static unsigned long long last_id;
    CUstream stream = need(malloc(sizeof *stream));
    *stream = (struct CUstream_st){.context = context, .id = ++last_id, .blocking = blocking};
    DL_PREPEND(streams, stream);
    return stream;
}

static void stream_drop(CUstream stream)
{
    capture_abandon(stream);
    work_free_all(&stream->queue);
    DL_DELETE(streams, stream);
    free(stream);
}

void streams_drop_context(CUcontext context)
{
    CUstream stream, next;
    DL_FOREACH_SAFE (streams, stream, next)
        if (stream->context == context)
            stream_drop(stream);
}

static CUstream per_thread_stream(CUcontext context)
{
    CUstream stream;
    DL_FOREACH (streams, stream)
        if (stream->per_thread && stream->context == context && pthread_equal(stream->thread, pthread_self()))
            return stream;
    stream = stream_new(context, true);
    stream->per_thread = true;
    stream->thread = pthread_self();
    return stream;
}

CUresult stream_find(CUstream handle, CUstream *out)
{
    if (stream_is_default(handle)) {
        CUcontext context;
        TRY(context_current(&context));
        if (handle == CU_STREAM_PER_THREAD && context->owner != context)
            return CUDA_ERROR_INVALID_HANDLE;
        *out = handle == CU_STREAM_PER_THREAD ? per_thread_stream(context) : context->default_stream;
        return CUDA_SUCCESS;
    }
    DL_FOREACH (streams, *out)
        if (*out == handle)
            return CUDA_SUCCESS;
    violation("stream %p was used after it, or its context, was destroyed", (void *)handle);
}

bool stream_advance(CUstream stream)
{
    while (stream->queue && work_run(stream->queue)) {
        struct work *done = stream->queue;
        DL_DELETE(stream->queue, done);
        free(done);
    }
    return !stream->queue;
}

void stream_submit(CUstream stream, struct work *work)
{
    DL_APPEND(stream->queue, work);
    stream_advance(stream);
}

static void let_time_pass(void)
{
    unlock();
    usleep(500);
    lock();
}

/* For a call that a capturing stream refuses, at the cost of its capture. */
static CUresult find_uncaptured(CUstream handle, CUstream *out)
{
    TRY(stream_find(handle, out));
    if ((*out)->capture.status == CU_STREAM_CAPTURE_STATUS_NONE)
        return CUDA_SUCCESS;
    (*out)->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

CUresult stream_wait(CUstream handle)
{
    for (CUstream stream;; let_time_pass()) {
        TRY(find_uncaptured(handle, &stream));
        stream->is_filling = false;
        if (stream_advance(stream))
            return context_check_fault(stream->context);
    }
}

void device_wait(const struct device *device)
{
    for (;; let_time_pass()) {
        CUstream stream;
        DL_FOREACH (streams, stream)
            if (stream->context->device == device && !stream_advance(stream))
                break;
        if (!stream)
            return;
    }
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id)
{
    ENTER();
    CUstream stream;
    TRY(find_uncaptured(handle, &stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *out, unsigned flags)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    *out = stream_new(context, !(flags & CU_STREAM_NON_BLOCKING));
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream *out, CUgreenCtx green, unsigned flags, int priority)
{
    (void)flags, (void)priority;
    ENTER();
    *out = stream_new(context_of_green(green), false);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream handle)
{
    ENTER();
    if (stream_is_default(handle))
        return CUDA_ERROR_INVALID_HANDLE;
    TRY(stream_wait(handle));
    stream_drop(handle);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream handle)
{
    ENTER();
    return stream_wait(handle);
}

CUresult cuStreamQuery(CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    return stream_advance(stream) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *out)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    *out = stream->context;
    return CUDA_SUCCESS;
}

#if SIM_VERSION >= 12050
CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *out, CUgreenCtx *green)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    CUstream captured = capture_blocking(stream);
    if (captured) {
        captured->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
    *out = stream->context->owner;
    *green = stream->context == *out ? NULL : (CUgreenCtx)stream->context;
    return CUDA_SUCCESS;
}
#endif
