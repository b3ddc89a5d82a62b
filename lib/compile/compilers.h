/* Calling NVRTC and nvJitLink, on the calling thread. */
#pragma once

#include "compile/file_hooks.h"
#include "compile/request.h"
#include "cuda/nvjitlink.h"
#include "cuda/nvrtc.h"

/* ---- run_nvrtc.c ---- */

/* As dispatch_compile. The server stands for the request's watch. */
kiln_status run_nvrtc(const struct nvrtc *nvrtc, const struct compile_request *request, struct file_server server,
                      struct pch_place pch, struct compile_result *result);

/* ---- run_nvjitlink.c ---- */

/* As dispatch_link. */
kiln_status run_nvjitlink(const struct nvjitlink *linker, const struct link_request *request,
                          struct compile_result *result);
