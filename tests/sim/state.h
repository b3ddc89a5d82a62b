/* The simulator's insides. One lock guards all of it. A function here is called with that lock held, unless it says
 * otherwise or is a member of sim_control. */
#pragma once

#include "code.h"
#include "sim.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <uthash.h>
#include <utlist.h>

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        CUresult tried = (call);                                                                                       \
        if (tried != CUDA_SUCCESS)                                                                                     \
            return tried;                                                                                              \
    } while (0)

/* Each of these holds the lock until the function returns. ENTER starts a driver call, which a test may hold or fail.
 */
#define LOCK() __attribute__((cleanup(unlock_at_return), unused)) const int locked = lock()
#define ENTER_ANY_TIME()                                                                                               \
    pass_gate(__func__);                                                                                               \
    LOCK();                                                                                                            \
    TRY(count_call(__func__))
#define ENTER()                                                                                                        \
    ENTER_ANY_TIME();                                                                                                  \
    TRY(check_initialised())

/* ---- control.c ---- */

int lock(void);
void unlock(void);
void unlock_at_return(const int *locked);
void pass_gate(const char *call); /* without the lock */
CUresult count_call(const char *call);
__attribute__((noreturn, format(printf, 1, 2))) void violation(const char *format, ...);
void *need(void *allocation);
/* What this thread did so far comes before whatever follows see_published, in ThreadSanitizer's eyes too. */
void publish(void *address);
void see_published(void *address); /* without the lock */

/* ---- device.c ---- */

enum { MAX_DEVICES = 8, MODULE_DEVICE_BYTES = 4096 };

struct CUctx_st {
    unsigned long long id; /* 0 when it is dead */
    struct device *device;
    CUcontext owner; /* of its modules and memory: itself, or a green context's primary */
    unsigned stack_entries;
    struct CUstream_st *default_stream;
    unsigned long long faulted_id; /* equal to id once a kernel has killed it */
};

struct device {
    CUdevice ordinal;
    unsigned sm, contexts_started, primary_retains, modules;
    size_t allocated;
    double clock; /* in seconds; only models and stalls move it */
    int attributes[CU_DEVICE_ATTRIBUTE_MAX];
    struct CUctx_st primary;
};

CUresult check_initialised(void);
CUresult device_find(CUdevice ordinal, struct device **out);

/* ---- context.c ---- */

CUresult context_current(CUcontext *out);
/* Before CUDA 13, nothing promises that a context's streams, modules and functions work unless it is current. */
CUresult context_check_current_before_13(CUcontext context);
CUcontext context_of_green(CUgreenCtx green);

static inline CUresult context_check_fault(CUcontext context)
{
    return context->id && context->faulted_id == context->id ? CUDA_ERROR_ILLEGAL_ADDRESS : CUDA_SUCCESS;
}

/* ---- memory.c ---- */

void memory_drop_context(CUcontext context);

/* ---- module.c ---- */

struct function {
    const struct kernel *kernel;
    struct module *module;
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
};

struct module {
    CUmodule handle;
    CUcontext context;
    struct code code;
    struct function *functions;
    UT_hash_handle hh;
};

struct function *function_find(CUfunction handle);
unsigned function_resident_blocks(const struct function *function, unsigned block, size_t shared_bytes);
void *module_global(const struct module *module, const char *symbol);
struct placed_variable {
    CUcontext context; /* NULL if there is none */
    void *data;
    size_t size;
};
struct placed_variable modules_variable_at(const void *address);
void modules_drop_context(CUcontext context);
unsigned modules_count(CUcontext context_or_null);
void modules_limit(unsigned count);

/* ---- launch.c ---- */

/* A launch or a copy that is queued on a stream, or a node of a graph. */
struct work {
    struct work *prev, *next;
    struct sim_launch launch;
    CUfunction function; /* or else: */
    struct {
        void *to;
        const void *from;
        size_t size;
    } copy;
    size_t size;
    _Alignas(16) unsigned char params[];
};

struct work *work_copy(const struct work *work);
void work_free_all(struct work **list);
bool work_run(struct work *work);
void launch_add_model(const char *symbol_part, sim_model model);
struct sim_launch launch_last(void);
unsigned long launch_count(void);
void launch_stall(unsigned count, double seconds);

/* ---- stream.c ---- */

struct CUstream_st {
    struct CUstream_st *prev, *next;
    CUcontext context;
    unsigned long long id;
    bool blocking; /* synchronises with the legacy stream */
    bool per_thread;
    pthread_t thread; /* whose default stream it is, or who began its capture */
    struct work *queue;
    bool is_filling; /* a fill seems to go on until the host has looked once, or stalls */
    struct {
        CUstreamCaptureStatus status;
        CUstreamCaptureMode mode;
        cuuint64_t id;
        CUgraph graph;
    } capture;
};

extern CUstream streams;

bool stream_is_default(CUstream handle);
CUstream stream_new(CUcontext context, bool blocking);
CUresult stream_find(CUstream handle, CUstream *out);
/* Whether the stream is idle afterwards. */
bool stream_advance(CUstream stream);
void stream_submit(CUstream stream, struct work *work);
void streams_drop_context(CUcontext context);
/* These let go of the lock while they wait. */
CUresult stream_wait(CUstream handle);
void device_wait(const struct device *device);

/* ---- graph.c ---- */

/* For a call that a capture forbids: fails it, and invalidates those captures. */
CUresult capture_check_unsafe_call(void);
/* If this is a legacy stream, one that it would wait for and that is being captured. Otherwise NULL. */
CUstream capture_blocking(CUstream stream);
CUresult capture_add(CUstream stream, struct work *work);
void capture_abandon(CUstream stream);
void user_objects_destroy_due(void); /* without the lock */
unsigned user_objects_count(void);
