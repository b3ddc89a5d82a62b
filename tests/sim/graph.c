/* Stream capture, graphs and user objects. */
#include "state.h"

struct CUuserObject_st {
    CUuserObject next_due;
    unsigned references;
    CUhostFn destroy;
    void *data;
};

struct reference {
    struct reference *next;
    CUuserObject object;
    unsigned count;
};

/* An executable is a copy of its graph. */
struct CUgraph_st {
    struct work *nodes;
    struct reference *references;
};

static unsigned user_objects;
static cuuint64_t last_capture_id;
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static _Thread_local CUuserObject due;

/* ---- User objects ---- */

static void release_object(CUuserObject object, unsigned count)
{
    if (object->references < count)
        violation("a user object was released more often than retained");
    publish(object);
    object->references -= count;
    if (object->references)
        return;
    user_objects--;
    object->next_due = due;
    due = object;
}

void user_objects_destroy_due(void)
{
    while (due) {
        CUuserObject object = due;
        see_published(object);
        due = object->next_due;
        pass_gate("destructor");
        object->destroy(object->data);
        free(object);
    }
}

unsigned user_objects_count(void)
{
    LOCK();
    return user_objects;
}

CUresult cuUserObjectCreate(CUuserObject *out, void *data, CUhostFn destroy, unsigned references, unsigned flags)
{
    ENTER();
    if (!references || flags != CU_USER_OBJECT_NO_DESTRUCTOR_SYNC)
        return CUDA_ERROR_INVALID_VALUE;
    *out = need(malloc(sizeof **out));
    **out = (struct CUuserObject_st){.references = references, .destroy = destroy, .data = data};
    user_objects++;
    publish(*out);
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    ENTER();
    release_object(object, count);
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

static void add_reference(CUgraph graph, CUuserObject object, unsigned count)
{
    struct reference *reference = need(malloc(sizeof *reference));
    *reference = (struct reference){.object = object, .count = count};
    LL_PREPEND(graph->references, reference);
}

static CUgraph graph_copy(CUgraph graph)
{
    CUgraph copy = need(calloc(1, sizeof *copy));
    for (const struct work *node = graph->nodes; node; node = node->next) {
        if (node->function)
            function_find(node->function);
        struct work *twin = work_copy(node);
        DL_APPEND(copy->nodes, twin);
    }
    for (const struct reference *reference = graph->references; reference; reference = reference->next) {
        reference->object->references += reference->count;
        add_reference(copy, reference->object, reference->count);
    }
    return copy;
}

static void graph_free(CUgraph graph)
{
    struct reference *reference, *next;
    LL_FOREACH_SAFE (graph->references, reference, next) {
        release_object(reference->object, reference->count);
        free(reference);
    }
    work_free_all(&graph->nodes);
    free(graph);
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    ENTER();
    if (!graph || !count)
        return CUDA_ERROR_INVALID_VALUE;
    if (!(flags & CU_GRAPH_USER_OBJECT_MOVE))
        object->references += count;
    add_reference(graph, object, count);
    return CUDA_SUCCESS;
}

CUresult cuGraphClone(CUgraph *out, CUgraph graph)
{
    ENTER();
    *out = graph_copy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph graph, unsigned long long flags)
{
    (void)flags;
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    *out = (CUgraphExec)graph_copy(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    for (const struct work *node = ((CUgraph)executable)->nodes; node; node = node->next)
        stream_submit(stream, work_copy(node));
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    ENTER();
    graph_free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    return cuGraphDestroy((CUgraph)executable);
}

/* ---- Capture ---- */

static bool forbids_unsafe_calls(CUstream stream)
{
    if (stream->capture.status == CU_STREAM_CAPTURE_STATUS_NONE || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return false;
    if (pthread_equal(stream->thread, pthread_self()))
        return stream->capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return stream->capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    CUresult result = CUDA_SUCCESS;
    for (CUstream stream = streams; stream; stream = stream->next) {
        if (forbids_unsafe_calls(stream)) {
            stream->capture.status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
            result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
        }
    }
    return result;
}

CUresult capture_add(CUstream stream, struct work *work)
{
    DL_APPEND(stream->capture.graph->nodes, work);
    return stream->capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? CUDA_SUCCESS
                                                                     : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

void capture_abandon(CUstream stream)
{
    if (stream->capture.graph)
        graph_free(stream->capture.graph);
    memset(&stream->capture, 0, sizeof stream->capture);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    ENTER();
    CUstreamCaptureMode before = thread_mode;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    if (stream == stream->context->default_stream)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (stream->capture.graph)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->thread = pthread_self();
    stream->capture.status = CU_STREAM_CAPTURE_STATUS_ACTIVE;
    stream->capture.mode = mode;
    stream->capture.id = ++last_capture_id;
    stream->capture.graph = need(calloc(1, sizeof(struct CUgraph_st)));
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *out)
{
    ENTER();
    CUstream stream;
    TRY(stream_find(handle, &stream));
    if (!stream->capture.graph)
        return CUDA_ERROR_ILLEGAL_STATE;
    *out = NULL;
    if (stream->capture.status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
        *out = stream->capture.graph;
        stream->capture.graph = NULL;
    }
    capture_abandon(stream);
    return *out ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUstream capture_blocking(CUstream stream)
{
    for (CUstream other = streams; other && stream == stream->context->default_stream; other = other->next)
        if (other->context->owner == stream->context->owner && other->blocking && other->capture.graph)
            return other;
    return NULL;
}

static CUresult find_for_query(CUstream handle, CUstream *out)
{
    TRY(stream_find(handle, out));
    return capture_blocking(*out) ? CUDA_ERROR_STREAM_CAPTURE_IMPLICIT : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status)
{
    ENTER();
    CUstream stream;
    TRY(find_for_query(handle, &stream));
    *status = stream->capture.status;
    return CUDA_SUCCESS;
}

/* CUDA 13's header no longer declares it, but the driver still has it. */
CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *dependency_count);

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id, CUgraph *graph,
                                   const CUgraphNode **dependencies, size_t *dependency_count)
{
    ENTER();
    CUstream stream;
    TRY(find_for_query(handle, &stream));
    if (dependencies || dependency_count)
        violation("a capture's dependencies are not simulated");
    *status = stream->capture.status;
    if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *id = stream->capture.id;
    if (graph && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *graph = stream->capture.graph;
    return CUDA_SUCCESS;
}
