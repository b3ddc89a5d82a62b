/* The driver's linker, for one input of PTX. The toolkit's ptxas does the work. */
#include "state.h"

#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct CUlinkState_st {
    char *ptx, *cubin;
};

/* NOLINTNEXTLINE(readability-non-const-parameter): as cuda.h declares it */
CUresult cuLinkCreate(unsigned count, CUjit_option *options, void **values, CUlinkState *out)
{
    (void)count, (void)options, (void)values;
    ENTER();
    *out = need(calloc(1, sizeof **out));
    return CUDA_SUCCESS;
}

CUresult cuLinkAddData(CUlinkState link, CUjitInputType type, void *data, size_t size, const char *name, unsigned count,
                       CUjit_option *options, void **values) /* NOLINT(readability-non-const-parameter): likewise */
{
    (void)name, (void)count, (void)options, (void)values;
    ENTER();
    if (type != CU_JIT_INPUT_PTX || link->ptx)
        violation("only a link of one PTX is simulated");
    link->ptx = need(strndup(data, size));
    return CUDA_SUCCESS;
}

static void run_ptxas(unsigned sm, int input, int output)
{
    char arch[32], from[32], to[32];
    char *arguments[] = {"ptxas", arch, from, "-o", to, NULL};
    pid_t child;
    int status = 0;
    snprintf(arch, sizeof arch, "-arch=sm_%u", sm);
    snprintf(from, sizeof from, "/dev/fd/%d", input);
    snprintf(to, sizeof to, "/dev/fd/%d", output);
    if (posix_spawnp(&child, "ptxas", NULL, NULL, arguments, environ) || waitpid(child, &status, 0) != child || status)
        violation("linking PTX takes a ptxas on the PATH that accepts it");
}

CUresult cuLinkComplete(CUlinkState link, void **cubin, size_t *size)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    int input = memfd_create("ptx", 0), output = memfd_create("cubin", 0);
    if (write(input, link->ptx, strlen(link->ptx)) != (ssize_t)strlen(link->ptx))
        violation("cannot write the PTX out");
    run_ptxas(context->device->sm, input, output);
    *size = (size_t)lseek(output, 0, SEEK_END);
    *cubin = link->cubin = need(malloc(*size));
    if (pread(output, link->cubin, *size, 0) != (ssize_t)*size)
        violation("cannot read the cubin back");
    close(input);
    close(output);
    return CUDA_SUCCESS;
}

CUresult cuLinkDestroy(CUlinkState link)
{
    LOCK();
    free(link->ptx);
    free(link->cubin);
    free(link);
    return CUDA_SUCCESS;
}
