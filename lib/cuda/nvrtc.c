#include "cuda/nvrtc.h"

#include "base/table.h"

#include <dlfcn.h>

#define ENTRY(field, name)                                                                                             \
    {                                                                                                                  \
        offsetof(struct nvrtc, field), "nvrtc" name                                                                    \
    }

static const struct {
    size_t offset;
    const char *name;
} entries[] = {
    ENTRY(error_string, "GetErrorString"),
    ENTRY(version, "Version"),
    ENTRY(arch_count, "GetNumSupportedArchs"),
    ENTRY(archs, "GetSupportedArchs"),
    ENTRY(create, "CreateProgram"),
    ENTRY(destroy, "DestroyProgram"),
    ENTRY(add_name, "AddNameExpression"),
    ENTRY(compile, "CompileProgram"),
    ENTRY(lowered_name, "GetLoweredName"),
    ENTRY(log.size, "GetProgramLogSize"),
    ENTRY(log.get, "GetProgramLog"),
    ENTRY(cubin.size, "GetCUBINSize"),
    ENTRY(cubin.get, "GetCUBIN"),
    ENTRY(ptx.size, "GetPTXSize"),
    ENTRY(ptx.get, "GetPTX"),
    ENTRY(lto_ir.size, "GetLTOIRSize"),
    ENTRY(lto_ir.get, "GetLTOIR"),
    ENTRY(set_flow_callback, "SetFlowCallback"),
    ENTRY(set_pch_heap_size, "SetPCHHeapSize"),
    ENTRY(pch_status, "GetPCHCreateStatus"),
    ENTRY(pch_heap_required, "GetPCHHeapSizeRequired"),
};

static kiln_status check_version(const struct toolkit *toolkit, const struct nvrtc *nvrtc)
{
    int major = 0, minor = 0;
    nvrtc->version(&major, &minor);
    if ((uint32_t)(1000 * major + 10 * minor) == toolkit->version)
        return KILN_OK;
    return FAIL(KILN_ERROR_UNAVAILABLE,
                "%s is NVRTC %d.%d, but the files around it are of %u.%u; reinstall it, or set KILN_NVRTC to another",
                toolkit->nvrtc_path, major, minor, toolkit->version / 1000, toolkit->version % 1000 / 10);
}

kiln_status nvrtc_load(const struct toolkit *toolkit, struct nvrtc *out)
{
    /* NVRTC asks for its builtins by bare name, which in a wheel finds another version's or none. */
    void *library = NULL;
    if (!toolkit->builtins_path || dlopen(toolkit->builtins_path, RTLD_LAZY | RTLD_NODELETE))
        library = dlopen(toolkit->nvrtc_path, RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return FAIL(KILN_ERROR_UNAVAILABLE, "cannot load NVRTC: %s; reinstall it, or set KILN_NVRTC to another",
                    dlerror());
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *function = dlsym(library, entries[i].name);
        if (!function && entries[i].offset < offsetof(struct nvrtc, set_flow_callback))
            return FAIL(KILN_ERROR_UNAVAILABLE, "%s lacks %s; set KILN_NVRTC to the NVRTC of CUDA 12 or 13",
                        toolkit->nvrtc_path, entries[i].name);
        memcpy((char *)out + entries[i].offset, &function, sizeof function);
    }
    return check_version(toolkit, out);
}
