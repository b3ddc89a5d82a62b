/* What nvcc's dialect puts in the place of the host's headers, and of the parts of CUB and Thrust that NVRTC refuses.
 */
#pragma once

#include "base/hash.h"
#include "stdlib/standard.h"

/* These are among the standard headers. The text of the last is made for each program. */
#define PRELUDE_NAME "__nvcc/prelude.cuh"
#define GNU_NAME "__nvcc/gnu.cuh"
#define TORCH_NAME "__nvcc/torch.cuh"
#define PREAMBLE_NAME "__nvcc/preamble.cuh"

/* The lists are as word_list_has takes them. */
struct stand_in {
    const char *names;
    const char *text;     /* declares just enough for the signature of a host function */
    const char *macros;   /* that the real headers might define, if host_macros.h does not know them */
    const char *includes; /* those of the host's headers that the real ones are sure to include */
    bool always;          /* it is used even where the real header is installed */
};

/* Of PyTorch's headers, kiln reads those that have device code, and stands in for the rest. See torch.c. */
bool stand_in_is_torchs(const char *name);
bool stand_in_is_torchs_for_device(const char *name);
/* Those for the device that one of the rest would include, and <cuda.h> if it would. */
const char *stand_in_torch_brings(const char *name);

/* Each gives NULL for any other name. */
const struct stand_in *stand_in_for_host(const char *name);
const struct stand_in *stand_in_for_integers(const char *name); /* libcu++'s are not the host's under NVRTC */
const struct standard_header *stand_in_header(const char *name);
/* Covers what no manifest names. */
struct hash stand_ins_hash(void);

/* Whether it belongs to a large library that was written for NVRTC too, and which kiln leaves as it is. */
bool stand_in_is_library(const char *name);
/* Whether that library needs -default-device. */
bool stand_in_is_cutlass(const char *name);
/* Whether it is such a library's, or has the name of one of the toolkit's headers. */
bool stand_in_is_nvidias(const char *name);
/* Whether that header of the toolkit's declares host functions. */
bool stand_in_is_host_interface(const char *name);
/* Whether NVRTC alone would refuse to include it. */
bool stand_in_is_host_code(const char *name, bool default_device);
