/* One call of NVRTC, on the calling thread. */
#pragma once

#include "compiler/compiler.h"
#include "cuda/nvrtc.h"

/* As compiler_compile. */
kiln_status translate(const struct nvrtc *nvrtc, const struct compile_request *request, struct compile_result *result);
