/* Errors, and the few driver calls that the engine's files share. */
#pragma once

#include <cuda.h>
#include <kiln.h>
#include <stdbool.h>

enum { MESSAGE_SIZE = 1024 };

/* Each sets df_error's message on failure. */
__attribute__((format(printf, 1, 2))) void set_error(const char *format, ...);
bool kiln_ok(kiln_status status);
bool cuda_ok(CUresult result, const char *call);
#define FAIL(...) (set_error(__VA_ARGS__), false)
#define CUDA_OK(function, ...) cuda_ok(function(__VA_ARGS__), #function)

/* A device's primary context, which is current only between enter and leave. */
struct device {
    CUdevice handle;
    CUcontext context;
};

bool device_open(struct device *device, int ordinal);
void device_close(struct device *device);
bool device_enter(const struct device *device);
void device_leave(void);
