#include "cuda/toolkit_names.h"

#include "base/table.h"

#include <fnmatch.h>

static const char *const folders[] = {"cuda/", "cub/", "thrust/", "nv/", "crt/", "cccl/", "cooperative_groups/"};

/* Narrow, since a user's cuda_utils.h must not match. A header of NVIDIA's that is missing here is only checked more
 * often than it need be. */
static const char *const patterns[] = {"cuda.h",
                                       "cudaTypedefs.h",
                                       "cuda_fp[0-9]*",
                                       "cuda_bf16.h*",
                                       "cuda_awbarrier*",
                                       "cuda_pipeline*",
                                       "cuda_runtime.h",
                                       "cuda_runtime_api.h",
                                       "cuda_device_runtime_api.h",
                                       "cuda_occupancy.h",
                                       "cuda_stdint.h",
                                       "cuda_surface_types.h",
                                       "cuda_texture_types.h",
                                       "cuda_tf32.h",
                                       "cudart_platform.h",
                                       "cooperative_groups.h",
                                       "cuComplex.h",
                                       "curand*",
                                       "cublas*",
                                       "cufft*",
                                       "cusolver*",
                                       "cusparse*",
                                       "builtin_types.h",
                                       "channel_descriptor.h",
                                       "common_functions.h",
                                       "device_atomic_functions.h*",
                                       "device_double_functions.h",
                                       "device_functions.h",
                                       "device_launch_parameters.h",
                                       "device_types.h",
                                       "driver_functions.h",
                                       "driver_types.h",
                                       "host_config.h",
                                       "host_defines.h",
                                       "library_types.h",
                                       "math_constants.h",
                                       "math_functions.h",
                                       "mma.h",
                                       "nvfunctional",
                                       "sm_[0-9][0-9]_*",
                                       "surface_functions.h",
                                       "surface_indirect_functions.h",
                                       "surface_types.h",
                                       "texture_fetch_functions.h",
                                       "texture_indirect_functions.h",
                                       "texture_types.h",
                                       "vector_functions.h*",
                                       "vector_types.h"};

bool toolkit_owns_name(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        size_t size = strlen(folders[i]) - 1;
        if (strncmp(name, folders[i], size) == 0 && (name[size] == '/' || !name[size]))
            return true;
    }
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        if (name[0] == patterns[i][0] && fnmatch(patterns[i], name, FNM_PATHNAME) == 0)
            return true;
    return false;
}
