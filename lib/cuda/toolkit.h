/* Finding NVRTC, with the nvJitLink and the headers that match it. None of them is loaded here. */
#pragma once

#include "base/common.h"
#include "base/hash.h"

#include <pthread.h>

enum { OLDEST_SM_OF_NVRTC_12 = 50, OLDEST_SM_OF_NVRTC_13 = 75 };
enum {
    NVRTC_WITH_BEST_CODE = 13010, /* it addresses shared memory with 32 bits, as nvcc does */
    NVRTC_WITH_HEADERS = 13030,
};

/* A directory with this header is PyTorch's. */
#define TORCH_MARKER "c10/core/TensorImpl.h"

struct toolkit {
    char *nvrtc_path;
    char *builtins_path;                /* NULL if it is not beside NVRTC */
    char *linker_path;                  /* NULL if there is no nvJitLink */
    uint32_t version;                   /* 1000 * major + 10 * minor */
    struct hash compiler_id, linker_id; /* from the libraries' build ids */
    char **include_directories;         /* in search order; may be none */
    size_t include_directory_count;
    char *header_note;     /* NULL, or why there are no headers and where kiln looked for them */
    char *torch_directory; /* where the installed PyTorch has its headers; or NULL. It is on no search path. */

    pthread_mutex_t carried_lock;
    struct carried_headers *carried; /* NULL until a build needs them */
};

/* A later toolkit_find prefers an NVRTC that can compile for this architecture. */
void toolkit_require_sm(struct common *common, unsigned sm);

/* KILN_ERROR_UNAVAILABLE says where it looked. */
kiln_status toolkit_find(const struct common *common, struct toolkit **out);
void toolkit_free(struct toolkit *toolkit);
