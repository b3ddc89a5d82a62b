/* The calls that nvcc's stubs make, in the place of CUDA's runtime. */
#include <vector_types.h>

void report_launch(void **arguments);
int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments);
/* NOLINTNEXTLINE(bugprone-reserved-identifier): the runtime's name */
int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments);

#define SUCCEEDS(name)                                                                                                 \
    long name(void);                                                                                                   \
    long name(void)                                                                                                    \
    {                                                                                                                  \
        return 0;                                                                                                      \
    }
SUCCEEDS(__cudaRegisterFatBinary)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterFunction)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaInitModule)
SUCCEEDS(__cudaGetKernel)
SUCCEEDS(__cudaPopCallConfiguration)

int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments)
{
    (void)kernel, (void)grid, (void)block;
    report_launch(arguments);
    return 0;
}

int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments)
{
    return cudaLaunchKernel(kernel, grid, block, arguments);
}
