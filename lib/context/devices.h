/* One cache's view of the driver: its devices, and the primary contexts that the cache has retained. */
#pragma once

#include "base/common.h"
#include "base/thread.h"
#include "context/streams.h"
#include "cuda/arch.h"

struct device {
    int ordinal, handle;
    struct arch arch;
    _Atomic cu_context primary; /* NULL unless retained */
};

struct devices {
    struct driver driver;
    atomic_bool ready; /* all else is valid only once this is set */
    struct device *list;
    int count;
    int32_t default_device;       /* as in kiln_target */
    atomic_bool served_secondary; /* a context that is not a primary */
    pthread_mutex_t start_lock;
    struct streams streams;
    struct common *common;
    /* Whether a context that is not a primary is green: 1 + its id, above one bit for the answer. */
    _Atomic uint64_t greenness[16];
};

void devices_init(struct devices *devices, struct common *common);
void devices_finish(struct devices *devices);

kiln_status devices_start_now(struct devices *devices);

/* Loads and initialises the driver at first need. Every call below needs it. */
static inline kiln_status devices_start(struct devices *devices)
{
    return devices->ready ? KILN_OK : devices_start_now(devices);
}

/* `named` is non-zero, and should come from KILN_DEVICE. The check needs no driver. */
kiln_status device_check_name(int32_t named, const char *field);
kiln_status device_by_ordinal(struct devices *devices, int ordinal, struct device **out);
kiln_status device_of_current_context(struct devices *devices, struct device **out);
kiln_status device_arch(struct devices *devices, struct device *device, struct arch *out);
/* That of the current context's device, else of the default device, else of device 0. It starts the devices. */
kiln_status devices_nearest_arch(struct devices *devices, struct arch *out);

kiln_status device_is_active(struct devices *devices, const struct device *device, bool *active);
/* Starts it if need be, and keeps it retained until devices_finish. */
kiln_status device_primary(struct devices *devices, struct device *device, cu_context *out);

/* Retains the primary only if it is active, and otherwise gives NULL. Either way, device_return follows. */
kiln_status device_borrow(struct devices *devices, const struct device *device, cu_context *out);
kiln_status device_return(struct devices *devices, const struct device *device, cu_context borrowed);
