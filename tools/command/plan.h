/* Kernels to build, each for every one of some architectures. */
#pragma once

#include "arguments.h"
#include "cuda/arch.h"

struct planned_kernel {
    kiln_kernel *handle;
    char *name;
};

struct plan {
    kiln_cache *cache;
    struct arch_name *archs;
    size_t arch_count;
    struct planned_kernel *kernels;
    size_t kernel_count;
    kiln_program *whole; /* if set, the one kernel stands for its module of non-template kernels, and has no symbol */
};

/* Takes the architectures from the arguments, or else from the devices. It has no kernels yet. */
void plan_start(struct plan *plan, const struct arguments *arguments, kiln_cache_options *options);
void plan_add_kernel(struct plan *plan, kiln_program *program, const char *name);
/* With one_module, a file's instantiations are built into one image with its other kernels. */
void plan_add_files(struct plan *plan, const struct arguments *arguments, bool one_module);
/* Instead of any kernels. */
void plan_add_whole_file(struct plan *plan, const struct arguments *arguments);

/* Builds side by side, with progress on a terminal and diagnostics on standard error. False if any build failed. */
bool plan_build(const struct plan *plan, bool show_warnings);
/* Of a kernel that was built. */
kiln_code plan_code(const struct plan *plan, size_t kernel, size_t arch);
/* One that kiln_program_kernels lists for the whole file. Release it. */
kiln_kernel *plan_kernel_of_whole(const struct plan *plan, const char *name, size_t arch);
kiln_stats plan_stats(const struct plan *plan);
void plan_finish(struct plan *plan);
