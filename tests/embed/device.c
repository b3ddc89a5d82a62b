#include "device.h"

#include "sim/sim.h"
#include "support/check.h"

/* In two steps, so that cuda.h's macros give each name its version suffix. */
#define QUOTE(name) #name
#define DRIVER(name) ((__typeof__(name) *)dlsym(driver, QUOTE(name)))

static void *driver;

void device_start(void)
{
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || DRIVER(cuInit)(0) != CUDA_SUCCESS)
        skip();
    CUcontext context;
    assert_int_equal(DRIVER(cuDevicePrimaryCtxRetain)(&context, 0), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuCtxSetCurrent)(context), CUDA_SUCCESS);
}

CUcontext device_create_context(void)
{
    /* The one form of the call that both CUDA 12 and 13 have. */
    CUresult (*create)(CUcontext *, unsigned, CUdevice) = dlsym(driver, "cuCtxCreate_v2");
    CUcontext context;
    assert_int_equal(create(&context, 0, 0), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuCtxPopCurrent)(&context), CUDA_SUCCESS);
    return context;
}

void *device_allocate(size_t size)
{
    CUdeviceptr address;
    assert_int_equal(DRIVER(cuMemAlloc)(&address, size), CUDA_SUCCESS);
    assert_int_equal(DRIVER(cuMemsetD8)(address, 0, size), CUDA_SUCCESS);
    return (void *)address;
}

void device_read(void *host, const void *address, size_t size)
{
    assert_int_equal(DRIVER(cuMemcpyDtoH)(host, (CUdeviceptr)address, size), CUDA_SUCCESS);
}
