#include "device.h"

#include <stdarg.h>
#include <stdio.h>

#include "dataframe.h"

static _Thread_local char message[MESSAGE_SIZE];

const char *df_error(void)
{
    return message;
}

void set_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
}

bool kiln_ok(kiln_status status)
{
    return status == KILN_OK || FAIL("%s", kiln_error_message());
}

bool cuda_ok(CUresult result, const char *call)
{
    if (result == CUDA_SUCCESS)
        return true;
    const char *name = NULL;
    cuGetErrorName(result, &name);
    return FAIL("%s failed with %s (%d)", call, name ? name : "an unknown error", result);
}

bool device_open(struct device *device, int ordinal)
{
    return CUDA_OK(cuInit, 0) && CUDA_OK(cuDeviceGet, &device->handle, ordinal) &&
           CUDA_OK(cuDevicePrimaryCtxRetain, &device->context, device->handle);
}

void device_close(struct device *device)
{
    if (device->context)
        cuDevicePrimaryCtxRelease(device->handle);
}

bool device_enter(const struct device *device)
{
    return CUDA_OK(cuCtxPushCurrent, device->context);
}

void device_leave(void)
{
    CUcontext popped;
    cuCtxPopCurrent(&popped);
}
