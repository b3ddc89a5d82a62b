/* Memory on device 0 of whichever driver is there, real or simulated. */
#pragma once

#include <stddef.h>

/* Makes the device's primary context current. Skips the test when there is no device. */
void device_start(void);

/* A second context on the device, which is not made current. It lasts as long as the process. */
struct CUctx_st *device_create_context(void);

/* Zeroed. It lasts as long as the process. */
void *device_allocate(size_t size);
void device_read(void *host, const void *address, size_t size);
