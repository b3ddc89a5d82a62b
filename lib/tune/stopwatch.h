/* Timing one launch on the device, and waiting for a stream in a way that can be interrupted.
 *
 * A fill of twice the L2 cache's size comes before the first event. It empties that cache, and keeps the device busy
 * while the host queues the launch, so that the host's time is no part of the result. The target is entered. */
#pragma once

#include "base/wait.h"
#include "context/target.h"

struct stopwatch {
    const struct target *target;
    struct interruption interruption;
    cu_event start, stop, idle;
    unsigned long long filler;
    size_t filler_size;
};

/* It is closed in either case. */
kiln_status stopwatch_open(struct stopwatch *watch, const struct target *target, const struct device *device);
void stopwatch_close(struct stopwatch *watch);

kiln_status stopwatch_start(const struct stopwatch *watch, unsigned fills);
/* *is_late if the device may have had to wait for the host. */
kiln_status stopwatch_stop(const struct stopwatch *watch, bool *is_late);
/* For all that the stream holds. */
kiln_status stopwatch_wait(const struct stopwatch *watch);
kiln_status stopwatch_wait_for(const struct stopwatch *watch, cu_stream stream);
/* KILN_PENDING once that time has passed. */
kiln_status stopwatch_wait_at_most(const struct stopwatch *watch, uint64_t patience);
kiln_status stopwatch_read(const struct stopwatch *watch, double *seconds);

/* One step of a wait that began at `since`. It spins at first, then sleeps, and asks the hook now and then. */
kiln_status stopwatch_pause(const struct stopwatch *watch, uint64_t since, uint64_t *last_asked);

/* The mean of the faster half, less any outliers, since noise only ever adds. It sorts them. */
double samples_estimate(double *samples, size_t count);
