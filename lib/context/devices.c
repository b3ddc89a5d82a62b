#include "context/devices.h"

#include "cuda/toolkit.h"

#include <stdlib.h>

enum { MAX_ORDINAL = 0xffff };

void devices_init(struct devices *devices, struct common *common)
{
    devices->default_device = common->options.default_device;
    devices->common = common;
    pthread_mutex_init(&devices->start_lock, NULL);
}

void devices_finish(struct devices *devices)
{
    for (int i = 0; devices->ready && i < devices->count; i++)
        (void)device_return(devices, &devices->list[i], devices->list[i].primary);
    free(devices->list);
    pthread_mutex_destroy(&devices->start_lock);
}

static kiln_status read_arch(struct devices *devices, struct device *device)
{
    int major, minor;
    TRY(DRIVER_CALL(&devices->driver, cuDeviceGetAttribute, &major, DRV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                    device->handle));
    TRY(DRIVER_CALL(&devices->driver, cuDeviceGetAttribute, &minor, DRV_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                    device->handle));
    device->arch = (struct arch){.sm = (uint16_t)(10 * major + minor)};
    return KILN_OK;
}

static kiln_status list_devices(struct devices *devices)
{
    TRY(driver_load(devices->common->environment, &devices->driver));
    TRY(DRIVER_CALL(&devices->driver, cuDeviceGetCount, &devices->count));
    if (devices->count < 1)
        return FAIL(KILN_ERROR_UNAVAILABLE, "no CUDA device is visible; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    free(devices->list);
    devices->list = calloc((size_t)devices->count, sizeof *devices->list);
    if (!devices->list)
        return FAIL_NO_MEMORY();
    for (int i = 0; i < devices->count; i++) {
        devices->list[i].ordinal = i;
        TRY(DRIVER_CALL(&devices->driver, cuDeviceGet, &devices->list[i].handle, i));
        TRY(read_arch(devices, &devices->list[i]));
        toolkit_require_sm(devices->common, devices->list[i].arch.sm);
    }
    devices->ready = true;
    return KILN_OK;
}

kiln_status devices_start_now(struct devices *devices)
{
    DEFER_CANCELLATION();
    mutex_lock(&devices->start_lock);
    kiln_status status = devices->ready ? KILN_OK : list_devices(devices);
    mutex_unlock(&devices->start_lock);
    return status;
}

kiln_status device_check_name(int32_t named, const char *field)
{
    if (named < KILN_DEVICE(0) || named > KILN_DEVICE(MAX_ORDINAL))
        return FAIL(KILN_ERROR_INVALID, "%s is %d; write KILN_DEVICE(ordinal), or 0 for none", field, named);
    return KILN_OK;
}

kiln_status device_by_ordinal(struct devices *devices, int ordinal, struct device **out)
{
    ASSERT(devices->ready);
    if (ordinal < 0 || ordinal >= devices->count)
        return FAIL(KILN_ERROR_INVALID, "there is no device %d; the visible ones are 0 to %d", ordinal,
                    devices->count - 1);
    *out = &devices->list[ordinal];
    return KILN_OK;
}

kiln_status device_of_current_context(struct devices *devices, struct device **out)
{
    int handle;
    TRY(DRIVER_CALL(&devices->driver, cuCtxGetDevice, &handle));
    for (*out = devices->list; *out < devices->list + devices->count; ++*out)
        if ((*out)->handle == handle)
            return KILN_OK;
    return FAIL(KILN_ERROR_DRIVER, "cuCtxGetDevice gave %d, which is not a visible device", handle);
}

kiln_status device_arch(struct devices *devices, struct device *device, struct arch *out)
{
    ASSERT(devices->ready);
    *out = device->arch;
    return KILN_OK;
}

kiln_status devices_nearest_arch(struct devices *devices, struct arch *out)
{
    struct device *device;
    cu_context current;
    TRY(devices_start(devices));
    TRY(DRIVER_CALL(&devices->driver, cuCtxGetCurrent, &current));
    if (current)
        TRY(device_of_current_context(devices, &device));
    else
        TRY(device_by_ordinal(devices, devices->default_device ? devices->default_device - KILN_DEVICE(0) : 0,
                              &device));
    return device_arch(devices, device, out);
}

kiln_status device_is_active(struct devices *devices, const struct device *device, bool *active)
{
    unsigned flags;
    int state;
    TRY(DRIVER_CALL(&devices->driver, cuDevicePrimaryCtxGetState, device->handle, &flags, &state));
    *active = state != 0;
    return KILN_OK;
}

kiln_status device_primary(struct devices *devices, struct device *device, cu_context *out)
{
    bool active = false;
    *out = device->primary;
    if (*out)
        TRY(device_is_active(devices, device, &active));
    if (active)
        return KILN_OK;
    DEFER_CANCELLATION();
    /* A reset leaves the cache's reference standing, but it takes a new one to start the context again. */
    TRY(DRIVER_CALL(&devices->driver, cuDevicePrimaryCtxRetain, out, device->handle));
    return device_return(devices, device, atomic_exchange(&device->primary, *out));
}

kiln_status device_borrow(struct devices *devices, const struct device *device, cu_context *out)
{
    bool active;
    cu_context primary = NULL;
    *out = NULL;
    TRY(device_is_active(devices, device, &active));
    if (active)
        TRY(DRIVER_CALL(&devices->driver, cuDevicePrimaryCtxRetain, &primary, device->handle));
    *out = primary;
    return KILN_OK;
}

kiln_status device_return(struct devices *devices, const struct device *device, cu_context borrowed)
{
    return borrowed ? DRIVER_CALL(&devices->driver, cuDevicePrimaryCtxRelease, device->handle) : KILN_OK;
}
