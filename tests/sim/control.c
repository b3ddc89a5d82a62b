/* The lock, and what tests do to the simulator: counting, failing and holding calls. */
#include "state.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

/* A lock that every driver call takes would order nearly everything in ThreadSanitizer's eyes, and so hide the caller's
 * races. It is told to see neither the lock nor what the lock guards. These exist only in a process that it watches. */
#define WEAK __attribute__((weak))
WEAK void AnnotateIgnoreSyncBegin(const char *file, int line);
WEAK void AnnotateIgnoreSyncEnd(const char *file, int line);
WEAK void AnnotateIgnoreWritesBegin(const char *file, int line);
WEAK void AnnotateIgnoreWritesEnd(const char *file, int line);
WEAK void AnnotateHappensBefore(const char *file, int line, void *address);
WEAK void AnnotateHappensAfter(const char *file, int line, void *address);
#define ANNOTATE(what, ...) (Annotate##what ? Annotate##what(__FILE__, __LINE__, ##__VA_ARGS__) : (void)0)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool is_locked;

int lock(void)
{
    if (is_locked)
        violation("a model or a user object's destructor called the driver");
    ANNOTATE(IgnoreSyncBegin);
    ANNOTATE(IgnoreWritesBegin); /* and reads */
    pthread_mutex_lock(&mutex);
    is_locked = true;
    return 0;
}

void unlock(void)
{
    is_locked = false;
    pthread_mutex_unlock(&mutex);
    ANNOTATE(IgnoreWritesEnd);
    ANNOTATE(IgnoreSyncEnd);
}

void unlock_at_return(const int *locked)
{
    (void)locked;
    unlock();
    is_locked = true; /* so that a destructor which calls the driver is caught */
    user_objects_destroy_due();
    is_locked = false;
}

void publish(void *address)
{
    ANNOTATE(IgnoreSyncEnd);
    ANNOTATE(HappensBefore, address);
    ANNOTATE(IgnoreSyncBegin);
}

void see_published(void *address)
{
    ANNOTATE(HappensAfter, address);
}

void violation(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    fputs("simulated driver: ", stderr);
    vfprintf(stderr, format, args);
    fputs("\n", stderr);
    va_end(args);
    abort();
}

void *need(void *allocation)
{
    if (!allocation)
        violation("out of memory");
    return allocation;
}

static bool is_named(const char *call, const char *name_or_null)
{
    size_t length = strcspn(call, "_");
    return !name_or_null || (strncmp(call, name_or_null, length) == 0 && name_or_null[length] == '\0');
}

/* ---- Counting and failing ---- */

static struct tally {
    const char *call;
    unsigned long count;
} tallies[256];

static struct plan {
    const char *call, *failed;
    unsigned skip, count;
    CUresult result;
} plan;

CUresult count_call(const char *call)
{
    size_t slot = (uintptr_t)call / 8 % 256;
    while (tallies[slot].call && tallies[slot].call != call)
        slot = (slot + 1) % 256;
    tallies[slot].call = call;
    tallies[slot].count++;

    if (!plan.count || !is_named(call, plan.call))
        return CUDA_SUCCESS;
    if (plan.skip) {
        plan.skip--;
        return CUDA_SUCCESS;
    }
    plan.count--;
    plan.failed = call;
    return plan.result;
}

static unsigned long calls(const char *call)
{
    LOCK();
    unsigned long total = 0;
    for (size_t i = 0; i < 256; i++)
        if (tallies[i].call && is_named(tallies[i].call, call))
            total += tallies[i].count;
    return total;
}

static void fail_calls(const char *call, unsigned skip, unsigned count, CUresult result)
{
    LOCK();
    plan = (struct plan){.call = call, .skip = skip, .count = count, .result = result};
}

static const char *failed_call(void)
{
    LOCK();
    return plan.failed;
}

/* ---- Holding ---- */

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    atomic_bool armed;
    bool holding;
    const char *call;
} gate = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

void pass_gate(const char *call)
{
    if (!atomic_load_explicit(&gate.armed, memory_order_relaxed))
        return;
    pthread_mutex_lock(&gate.mutex);
    if (gate.armed && is_named(call, gate.call)) {
        gate.armed = false;
        gate.holding = true;
        pthread_cond_broadcast(&gate.changed);
        while (gate.holding)
            pthread_cond_wait(&gate.changed, &gate.mutex);
    }
    pthread_mutex_unlock(&gate.mutex);
}

static void hold(const char *call)
{
    pthread_mutex_lock(&gate.mutex);
    gate.call = call;
    gate.armed = true;
    pthread_mutex_unlock(&gate.mutex);
}

static void await_held(void)
{
    pthread_mutex_lock(&gate.mutex);
    while (!gate.holding)
        pthread_cond_wait(&gate.changed, &gate.mutex);
    pthread_mutex_unlock(&gate.mutex);
}

static void resume(void)
{
    pthread_mutex_lock(&gate.mutex);
    gate.armed = false;
    gate.holding = false;
    pthread_cond_broadcast(&gate.changed);
    pthread_mutex_unlock(&gate.mutex);
}

/* ---- Looking inside ---- */

static bool initialised(void)
{
    LOCK();
    return check_initialised() == CUDA_SUCCESS;
}

static struct device *device_at(CUdevice ordinal)
{
    struct device *device;
    if (device_find(ordinal, &device) != CUDA_SUCCESS)
        violation("the test asked about device %d, which does not exist, or not before cuInit", ordinal);
    return device;
}

static unsigned contexts_started(CUdevice device)
{
    LOCK();
    return device_at(device)->contexts_started;
}

static unsigned primary_retains(CUdevice device)
{
    LOCK();
    return device_at(device)->primary_retains;
}

static void set_attribute(CUdevice device, CUdevice_attribute attribute, int value)
{
    LOCK();
    device_at(device)->attributes[attribute] = value;
}

const struct sim sim_control = {
    .model = launch_add_model,
    .last_launch = launch_last,
    .launches = launch_count,
    .calls = calls,
    .fail_calls = fail_calls,
    .failed_call = failed_call,
    .hold = hold,
    .await_held = await_held,
    .resume = resume,
    .stall_launches = launch_stall,
    .initialised = initialised,
    .modules = modules_count,
    .user_objects = user_objects_count,
    .contexts_started = contexts_started,
    .primary_retains = primary_retains,
    .limit_modules = modules_limit,
    .set_attribute = set_attribute,
};
