/* Making a precompiled header. */
#pragma once

#include "compile/compilers.h"

/* Writes the header for the request's prefix into its place. The result's report says whether that worked, and its log
 * has the prefix's warnings or errors. */
kiln_status precompile(const struct nvrtc *nvrtc, const struct compile_request *request, struct file_server server,
                       struct pch_place place, struct compile_result *result);
