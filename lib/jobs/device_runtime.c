/* NVIDIA's device runtime, libcudadevrt.a, which code needs to launch kernels or to call the runtime API. */
#include "jobs/job_steps.h"

#include "base/file.h"
#include "base/path.h"
#include "base/table.h"
#include "cuda/arch.h"

#include <errno.h>
#include <fcntl.h>

enum { MAX_LIBRARY_SIZE = 256 << 20 };

/* It comes with the runtime's headers, which in CUDA 12's wheels are not beside NVRTC. */
static int read_library(const struct toolkit *toolkit, struct buffer *bytes)
{
    struct path_text nvrtc, path;
    const char *headers = toolkit->include_directory_count > 0 ? toolkit->include_directories[0] : NULL;
    const char *const places[][2] = {
        {path_parent(toolkit->nvrtc_path, &nvrtc), ""}, {headers, "/../lib"}, {headers, "/../lib64"}};
    int error = ENOENT;
    for (size_t i = 0; i < COUNT_OF(places) && places[i][0] && error == ENOENT; i++)
        error = file_read(AT_FDCWD, path_format(&path, "%s%s/libcudadevrt.a", places[i][0], places[i][1]),
                          MAX_LIBRARY_SIZE, bytes, NULL);
    return error;
}

kiln_status device_runtime_read(const struct toolkit *toolkit, struct image **out)
{
    struct buffer bytes = {0};
    int error = read_library(toolkit, &bytes);
    struct image library = {.kind = KILN_CODE_LIBRARY, .code = buffer_text(&bytes), .code_size = bytes.size};
    kiln_status status = !error ? image_create(&library, out)
                                : FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_UNAVAILABLE,
                                       "it needs libcudadevrt.a, which cannot be read beside %s or its headers (%s); "
                                       "install the runtime of CUDA %u.%u",
                                       toolkit->nvrtc_path, error_text(error), VERSION_PARTS(toolkit->version));
    buffer_free(&bytes);
    return status;
}
