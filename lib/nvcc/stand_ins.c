#include "nvcc/stand_ins.h"

#include "base/table.h"
#include "cuda/toolkit_names.h"
#include "text/word_list.h"

/* clang-format off */
#define OWN(name) "#include <" STANDARD_FOLDER "/" name ">\n"

/* For NVRTC, these would make uint64_t a long long. */
#define AS_FOR_NVCC(name) \
    {name, "#if __has_include(<nv/target>)\n#include <nv/target>\n#endif\n" \
           "#undef __CUDACC_RTC__\n#include_next <" name ">\n#define __CUDACC_RTC__ 1\n"}

#define CUB_DEVICE(name) {"cub/device/device_" name ".cuh", OWN("cub/cub.cuh")}
#define THRUST(name) {"thrust/" name ".h", OWN("__nvcc/thrust")}

/* Searched with the standard headers. */
static const struct standard_header own_headers[] = {
#include "nvcc/own_headers.h"
    AS_FOR_NVCC("cuda_awbarrier.h"), AS_FOR_NVCC("cuda_awbarrier_primitives.h"), AS_FOR_NVCC("cuda_pipeline.h"),
    AS_FOR_NVCC("cuda_pipeline_primitives.h"),

    THRUST("adjacent_difference"), THRUST("binary_search"), THRUST("copy"), THRUST("count"), THRUST("equal"),
    THRUST("execution_policy"), THRUST("extrema"), THRUST("fill"), THRUST("find"), THRUST("for_each"), THRUST("gather"),
    THRUST("generate"), THRUST("inner_product"), THRUST("logical"), THRUST("merge"), THRUST("mismatch"),
    THRUST("partition"), THRUST("reduce"), THRUST("remove"), THRUST("replace"), THRUST("reverse"), THRUST("scan"),
    THRUST("scatter"), THRUST("sequence"), THRUST("set_operations"), THRUST("sort"), THRUST("swap"), THRUST("tabulate"),
    THRUST("transform"), THRUST("transform_reduce"), THRUST("transform_scan"), THRUST("unique"),
    {"thrust/detail/complex/stream.h", "\n"},
    {"thrust/random.h", "namespace std { template <class, class> class basic_istream; template <class, class> class basic_ostream; }\n"
                        "#include_next <thrust/random.h>\n"},

    CUB_DEVICE("adjacent_difference"), CUB_DEVICE("copy"), CUB_DEVICE("for"), CUB_DEVICE("histogram"),
    CUB_DEVICE("memcpy"), CUB_DEVICE("merge"), CUB_DEVICE("merge_sort"), CUB_DEVICE("partition"),
    CUB_DEVICE("radix_sort"), CUB_DEVICE("reduce"), CUB_DEVICE("run_length_encode"), CUB_DEVICE("scan"),
    CUB_DEVICE("segmented_radix_sort"), CUB_DEVICE("segmented_reduce"), CUB_DEVICE("segmented_sort"),
    CUB_DEVICE("select"), CUB_DEVICE("transform"), {"cub/util_allocator.cuh", OWN("cub/cub.cuh")},
    {NULL, NULL},
};

static const struct stand_in cstdint = {
    "cuda/std/cstdint cuda/std/detail/libcxx/include/cstdint ", OWN("__nvcc/cstdint"), "", "", true};

#define IN_STD(declarations) "#pragma once\nnamespace std { " declarations " }\n"
#define CONTAINER(name) "template <class...> class " #name "; "
#define STRING "class string; class exception; class runtime_error; "
#define STREAMS STRING "class ostream; class istream; "
#define TORCH OWN(TORCH_NAME)
#define TORCH_MACROS "TORCH_* AT_* C10_* CAFFE2_* PYBIND11_* PY_* Py_* CUDA_KERNEL_ASSERT* CUDA_MAX_THREADS_* torch ATen c10 pybind11 "
#define TORCH_INCLUDES "iostream memory functional mutex cstdint cinttypes cfloat cassert "

static const struct stand_in stand_ins[] = {
    {"string stdexcept exception system_error ", IN_STD(STRING), "", "", false},
    {"iostream ostream istream ios iosfwd iomanip streambuf ", IN_STD(STREAMS), "", "", false},
    {"fstream ", IN_STD(STREAMS "class fstream; class ifstream; class ofstream;"), "", "", false},
    {"sstream ", IN_STD(STREAMS "class stringstream; class istringstream; class ostringstream;"), "", "", false},
    {"vector ", IN_STD(CONTAINER(vector)), "", "", false},
    {"list ", IN_STD(CONTAINER(list)), "", "", false},
    {"deque ", IN_STD(CONTAINER(deque)), "", "", false},
    {"map ", IN_STD(CONTAINER(map)), "", "", false},
    {"set ", IN_STD(CONTAINER(set)), "", "", false},
    {"queue ", IN_STD(CONTAINER(queue) CONTAINER(vector)), "", "", false},
    {"unordered_map ", IN_STD(CONTAINER(unordered_map)), "", "", false},
    {"unordered_set ", IN_STD(CONTAINER(unordered_set)), "", "", false},
    {"random ", IN_STD(STRING CONTAINER(vector) "class mt19937; class mt19937_64; class default_random_engine;"), "", "", false},
    {"any cfenv charconv clocale codecvt condition_variable csetjmp csignal cwctype execution filesystem format "
     "forward_list future locale memory_resource mutex regex shared_mutex stack thread typeindex typeinfo valarray ",
     IN_STD(""), "", "", false},
    {"sys/param.h ", "#define MIN(a, b) (((a) < (b)) ? (a) : (b))\n#define MAX(a, b) (((a) > (b)) ? (a) : (b))\n", "", "", false},
    {"alloca.h arpa/* byteswap.h complex.h cxxabi.h dirent.h dlfcn.h endian.h err.h error.h execinfo.h fcntl.h "
     "features.h fenv.h "
     "getopt.h glob.h libgen.h linux/* locale.h malloc.h netdb.h netinet/* poll.h pthread.h pwd.h sched.h semaphore.h "
     "setjmp.h signal.h spawn.h strings.h sys/* syslog.h termios.h unistd.h ", "\n", "", "", false},
    {"omp.h emmintrin.h immintrin.h smmintrin.h x86intrin.h xmmintrin.h ", "\n", "_MM_* _mm* _CMP_* ", "", false},
    {"mpi.h ", "\n", "MPI_* OMPI_* MPICH* mpi ", "cstdint ", false},

    /* A toolkit need not have these. Where it does, they lose their functions as the user's headers do. */
    {"cublas.h cublas_v2.h cublas_api.h cublasLt.h cublasXt.h ",
     "typedef struct cublasContext *cublasHandle_t;\n", "CUBLAS* cublas* ", "", false},
    {"cufft.h cufftXt.h cufftw.h cusparse.h cusparse_v2.h cusolverDn.h cusolverSp.h curand.h cudnn.h nccl.h npp.h nvml.h "
     "nvrtc.h nvjpeg.h cuda_profiler_api.h cudaProfiler.h nvToolsExt.h ", "\n",
     "CUFFT* CUSPARSE* CUSOLVER* CURAND_VER* CUDNN* NCCL* NPP* NVML* NVJPEG* cudnn nccl ", "", false},

    {"nvtx3/* ", "\n", "NVTX_* ", "cstdint ", true},
    {"GL/* GLES2/* GLES3/* EGL/* GLFW/* X11/* vulkan/* cuda_gl_interop.h cuda_egl_interop.h cudaGL.h cudaEGL.h ",
     "typedef unsigned int GLuint, GLenum;\ntypedef int GLint;\ntypedef float GLfloat;\ntypedef unsigned char GLubyte;\n",
     "GL GL_* GLEW_* GLUT_* GLFW_* EGL_* VK_* ", "cstdint ", true},
    {"thrust/device_vector.h thrust/host_vector.h thrust/universal_vector.h thrust/device_malloc* thrust/device_free.h "
     "thrust/device_new* thrust/device_delete.h thrust/system_error.h thrust/system/cuda/error.h ",
     "namespace thrust { " CONTAINER(device_vector) CONTAINER(host_vector) CONTAINER(universal_vector) "}\n", "THRUST_* ", "iostream vector cstdint cfloat ", true},
    /* These include <cuda.h>. */
    {"ATen/cuda/* ATen/native/cuda/* c10/cuda/* THC/* ",
     TORCH "#ifndef CUDA_VERSION\n"
           "#define CUDA_VERSION (__CUDACC_VER_MAJOR__ * 1000 + __CUDACC_VER_MINOR__ * 10)\n#endif\n",
     TORCH_MACROS "CUDA_KERNEL_* CU_* CUBLAS* CUSPARSE* CUSOLVER* ", TORCH_INCLUDES, true},
    {"torch/* ATen/* c10/* pybind11/* Python.h ", TORCH, TORCH_MACROS "CUDA_VERSION ", TORCH_INCLUDES, true},
};

#define TORCH_VERSION "torch/csrc/api/include/torch/version.h "
#define TORCH_DTYPES "torch/csrc/api/include/torch/types.h "
static const char torchs_for_device[] =
    TORCH_VERSION TORCH_DTYPES "torch/headeronly/* c10/macros/* c10/core/ScalarType.h c10/core/DeviceType.h "
    "c10/util/Half* c10/util/BFloat16* c10/util/Float* c10/util/complex* c10/util/bit* c10/util/qint* c10/util/quint* "
    "c10/util/floating_point_utils.h c10/util/TypeSafeSignMath.h c10/util/TypeCast.h c10/util/Load.h "
    "c10/util/MathConstants.h c10/util/Deprecated.h c10/util/copysign.h c10/util/generic_math.h c10/cuda/CUDAMathCompat.h "
    "ATen/AccumulateType.h ATen/OpMathType.h ATen/NumericUtils.h ATen/ceil_div.h ATen/core/Array.h "
    "ATen/core/TensorAccessor.h ATen/cuda/Atomic.cuh ATen/cuda/AsmUtils.cuh ATen/cuda/DeviceUtils.cuh "
    "ATen/cuda/NumericLimits.cuh ATen/cuda/CUDAApplyUtils.cuh ATen/cuda/ApplyGridUtils.cuh "
    "ATen/cuda/Philox* ATen/cuda/detail/Philox* "
    "ATen/cuda/detail/UnpackRaw.cuh ATen/cuda/detail/KernelUtils.h ATen/cuda/detail/IndexUtils.cuh "
    "ATen/cuda/detail/TensorInfo.cuh ATen/cuda/detail/IntegerDivider.cuh ATen/native/SharedReduceOps.h "
    "ATen/native/cuda/KernelUtils.cuh ATen/native/cuda/DeviceSqrt.cuh ATen/native/cuda/block_reduce.cuh "
    "THC/THCAtomics.cuh THC/THCDeviceUtils.cuh ";

#define TORCH_TYPES "c10/core/ScalarType.h ATen/core/TensorAccessor.h c10/util/TypeCast.h c10/util/Load.h "
static const struct {
    const char *names, *brings;
} torchs_for_host[] = {
    {"torch/version.h ", TORCH_VERSION},
    {"torch/extension.h torch/torch.h torch/all.h torch/python.h ", "cuda.h " TORCH_TYPES TORCH_DTYPES TORCH_VERSION},
    {"torch/types.h torch/script.h ", "cuda.h " TORCH_TYPES TORCH_DTYPES},
    {"ATen/ATen.h ATen/Dispatch.h ATen/cuda/CUDAContext.h ", "cuda.h " TORCH_TYPES},
    {"torch/csrc/stable/* torch/csrc/inductor/aoti_torch/c/* ", "torch/headeronly/core/ScalarType.h "},
    {"ATen/cuda/CUDAGeneratorImpl.h ATen/cuda/CUDAGraphsUtils.cuh ", TORCH_TYPES "ATen/cuda/PhiloxUtils.cuh "},
    {"torch/* ATen/* c10/* THC/* ", TORCH_TYPES},
};
/* clang-format on */

static bool is_in(const char *list, const char *name)
{
    return word_list_has(list, name, strlen(name));
}

const struct stand_in *stand_in_for_host(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(stand_ins); i++)
        if (is_in(stand_ins[i].names, name))
            return &stand_ins[i];
    return NULL;
}

const char *stand_in_torch_brings(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(torchs_for_host); i++)
        if (is_in(torchs_for_host[i].names, name))
            return torchs_for_host[i].brings;
    return NULL;
}

bool stand_in_is_torchs(const char *name)
{
    return stand_in_torch_brings(name) != NULL;
}

bool stand_in_is_torchs_for_device(const char *name)
{
    return is_in(torchs_for_device, name);
}

const struct stand_in *stand_in_for_integers(const char *name)
{
    return is_in(cstdint.names, name) ? &cstdint : NULL;
}

const struct standard_header *stand_in_header(const char *name)
{
    return standard_find_in(own_headers, name);
}

struct hash stand_ins_hash(void)
{
    struct hasher hasher;
    hasher_start(&hasher, "stand-ins");
    for (size_t i = 0; i < COUNT_OF(stand_ins); i++)
        hasher_strings(&hasher, (const char *[]){stand_ins[i].names, stand_ins[i].text, stand_ins[i].macros}, 3);
    for (size_t i = 0; i < COUNT_OF(torchs_for_host); i++)
        hasher_strings(&hasher, (const char *[]){torchs_for_host[i].names, torchs_for_host[i].brings}, 2);
    hasher_string(&hasher, torchs_for_device);
    hasher_string(&hasher, stand_in_header(GNU_NAME)->text);
    return hasher_finish(&hasher);
}

bool stand_in_is_cutlass(const char *name)
{
    return is_in("cute/* cutlass/* ", name) && !is_in("cutlass/util/* ", name);
}

/* A folder of the user's may be called cuda too, but its files have extensions. */
bool stand_in_is_library(const char *name)
{
    return stand_in_is_cutlass(name) ||
           is_in("cub/* thrust/* cuda/std/* cuda/__* cuda/experimental/* cooperative_groups.h cooperative_groups/* ",
                 name) ||
           (is_in("cuda/* ", name) && !strchr(name, '.'));
}

bool stand_in_is_nvidias(const char *name)
{
    return stand_in_is_library(name) || toolkit_owns_name(name);
}

bool stand_in_is_host_interface(const char *name)
{
    return is_in(
        "cuda.h cudaTypedefs.h cuda_runtime_api.h cuda_occupancy.h curand.h cublas* cufft* cusolver* cusparse* "
        "channel_descriptor.h driver_functions.h ",
        name);
}

bool stand_in_is_host_code(const char *name, bool default_device)
{
    bool needs_device = strcmp(name, "cuda.h") == 0 ||
                        (is_in("thrust/* ", name) && stand_in_header(name) && !is_in("thrust/swap.h ", name));
    return stand_in_for_host(name) || (is_in("cub/* ", name) && stand_in_header(name)) ||
           (needs_device && !default_device);
}
