#include "tune/stopwatch.h"

#include <stdlib.h>

#define SPIN_TIME (2 * MILLISECOND)
#define ASKING_PERIOD (20 * MILLISECOND)

kiln_status stopwatch_open(struct stopwatch *watch, const struct target *target, const struct device *device)
{
    const struct driver *driver = &target->devices->driver;
    int cache_size;
    *watch = (struct stopwatch){.target = target, .interruption = interruption_of(&target->devices->common->options)};
    TRY(DRIVER_CALL(driver, cuEventCreate, &watch->start, 0));
    TRY(DRIVER_CALL(driver, cuEventCreate, &watch->stop, 0));
    TRY(DRIVER_CALL(driver, cuEventCreate, &watch->idle, DRV_EVENT_DISABLE_TIMING));
    TRY(DRIVER_CALL(driver, cuDeviceGetAttribute, &cache_size, DRV_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, device->handle));
    watch->filler_size = 2 * (size_t)cache_size;
    return DRIVER_CALL(driver, cuMemAllocAsync, &watch->filler, watch->filler_size, target->stream);
}

void stopwatch_close(struct stopwatch *watch)
{
    const cu_event events[] = {watch->start, watch->stop, watch->idle};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++)
        /* Nothing else would free it, so a failure gets a second try. */
        if (events[i] && watch->target->devices->driver.cuEventDestroy(events[i]) != 0)
            watch->target->devices->driver.cuEventDestroy(events[i]);
    if (watch->filler)
        watch->target->devices->driver.cuMemFreeAsync(watch->filler, watch->target->stream);
    *watch = (struct stopwatch){0};
}

kiln_status stopwatch_start(const struct stopwatch *watch, unsigned fills)
{
    const struct driver *driver = &watch->target->devices->driver;
    for (unsigned i = 0; i < fills; i++)
        TRY(DRIVER_CALL(driver, cuMemsetD8Async, watch->filler, 0, watch->filler_size, watch->target->stream));
    return DRIVER_CALL(driver, cuEventRecord, watch->start, watch->target->stream);
}

static kiln_status has_passed(const struct driver *driver, cu_event event, bool *out)
{
    int result = driver->cuEventQuery(event);
    *out = result == 0;
    return result == DRV_ERROR_NOT_READY ? KILN_OK : driver_check(driver, "cuEventQuery", result);
}

kiln_status stopwatch_stop(const struct stopwatch *watch, bool *is_late)
{
    const struct driver *driver = &watch->target->devices->driver;
    TRY(DRIVER_CALL(driver, cuEventRecord, watch->stop, watch->target->stream));
    return has_passed(driver, watch->start, is_late);
}

kiln_status stopwatch_pause(const struct stopwatch *watch, uint64_t since, uint64_t *last_asked)
{
    uint64_t now = clock_now();
    if (now - since > SPIN_TIME)
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND / 10}, NULL);
    if (now - *last_asked < ASKING_PERIOD)
        return KILN_OK;
    *last_asked = now;
    return wait_check_interrupted(watch->interruption);
}

static kiln_status await(const struct stopwatch *watch, cu_stream stream, uint64_t patience)
{
    const struct driver *driver = &watch->target->devices->driver;
    TRY(DRIVER_CALL(driver, cuEventRecord, watch->idle, stream));
    for (uint64_t since = clock_now(), last_asked = since;;) {
        bool is_idle;
        TRY(has_passed(driver, watch->idle, &is_idle));
        if (is_idle)
            return KILN_OK;
        if (clock_now() - since > patience)
            return KILN_PENDING;
        TRY(stopwatch_pause(watch, since, &last_asked));
    }
}

kiln_status stopwatch_wait_for(const struct stopwatch *watch, cu_stream stream)
{
    return await(watch, stream, NEVER);
}

kiln_status stopwatch_wait_at_most(const struct stopwatch *watch, uint64_t patience)
{
    return await(watch, watch->target->stream, patience);
}

kiln_status stopwatch_wait(const struct stopwatch *watch)
{
    return stopwatch_wait_for(watch, watch->target->stream);
}

kiln_status stopwatch_read(const struct stopwatch *watch, double *seconds)
{
    float milliseconds;
    TRY(DRIVER_CALL(&watch->target->devices->driver, cuEventElapsedTime, &milliseconds, watch->start, watch->stop));
    *seconds = milliseconds / 1e3;
    return KILN_OK;
}

static int compare_samples(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double samples_estimate(double *samples, size_t count)
{
    const double outlying = 1.2; /* of the least */
    size_t taken = 0;
    double sum = 0;
    qsort(samples, count, sizeof *samples, compare_samples);
    do
        sum += samples[taken++];
    while (taken < (count + 1) / 2 && samples[taken] <= outlying * samples[0]);
    return sum / (double)taken;
}
