/* From a kernel to its image for an architecture, and to its function in a context. */
#pragma once

#include "cache/access.h"
#include "cache/kept_attributes.h"

/* No kernel has this name, but a handle to it holds the unit of a program's non-template kernels. */
#define ANY_PLAIN_KERNEL "__kiln_any"

/* Nor these, which hold what kiln_program_code makes. So a record, a bundle and a warm-up take that as a kernel. */
#define FRAGMENT_CUBIN "__kiln_fragment_cubin"
#define FRAGMENT_PTX "__kiln_fragment_ptx"
#define FRAGMENT_LTO_IR "__kiln_fragment_lto_ir"

static inline bool kernel_is_fragment(const kiln_kernel *kernel)
{
    return kernel->unit->recipe->output != OUTPUT_MODULE;
}

static inline kiln_status kernel_check(const kiln_kernel *kernel)
{
    return kernel ? cache_check(kernel->cache) : FAIL(KILN_ERROR_INVALID, "the kernel is NULL");
}

/* Makes the cache hold it until the cache is destroyed. */
void kernel_keep_warm(kiln_kernel *kernel);

/* Puts it in the cache's record, if there is one and it is not there yet. */
void kernel_record(kiln_kernel *kernel);

/* Puts the kernel's name before the thread's message, unless the status is KILN_OK. */
kiln_status kernel_blame(const kiln_kernel *kernel, kiln_status status);

/* Adds the suffix that the program asks for. */
struct arch kernel_arch(const kiln_kernel *kernel, struct arch arch);

/* What to ask the scheduler for. The architecture has been through kernel_arch. */
static inline struct image_request kernel_request(const kiln_kernel *kernel, struct arch arch)
{
    return (struct image_request){kernel->unit->recipe, arch, kernel->name};
}

/* As kernel_blame, for a build's status, and only if a seal refused it: kernels that share a build share that message.
 */
kiln_status kernel_blame_refusal(const kiln_kernel *kernel, kiln_status status);

/* The kernel's lowered name, which lies in the image. */
kiln_status kernel_find_symbol(kiln_kernel *kernel, const struct image *image, const char **symbol);

/* With KILN_LAUNCH_NO_WAIT, these say how far a bind goes for an image that is not in memory. */
enum { BIND_STARTS_NOTHING = 1 << 29, BIND_AWAITS_STORES = 1 << 30 };

/* A miss: gets the image for the target's device, loads it, and adds the function to the kernel's list.
 * Of the launch flags, KILN_LAUNCH_NO_WAIT and KILN_LAUNCH_NO_LOAD count. The target may be left entered. */
kiln_status kernel_bind(kiln_kernel *kernel, struct target *target, uint32_t flags, struct function **out);

/* The kernel's function in the target's context. Only a miss, a new setting or a new write takes a lock. */
static inline kiln_status kernel_function_in(kiln_kernel *kernel, struct target *target, uint32_t flags,
                                             struct function **out)
{
    *out = function_find(&kernel->functions, target->id);
    if (!*out)
        TRY(kernel_bind(kernel, target, flags, out));
    if (((*out)->needs & NEEDS_RECORDING) && !kernel->trials) {
        kernel_record(kernel);
        (*out)->needs &= (unsigned char)~NEEDS_RECORDING;
    }
    if ((*out)->needs & NEEDS_SETTINGS)
        TRY(kernel_blame(kernel, kept_attributes_apply(kernel, *out, target)));
    return (*out)->needs & NEEDS_WRITES ? kernel_blame(kernel, access_make_ready(*out, target)) : KILN_OK;
}
