/* Modules and their functions. Their handles are numbers that never come back, so that every stale one is caught. */
#include "state.h"

#include <elf.h>
#include <stdio.h>

enum { HANDLES_PER_MODULE = 1 << 16, NEWEST_OLD_PTX = 80 };

static struct module *modules;
static uintptr_t last_handle;
static unsigned module_limit;

static struct module *module_find(CUmodule handle)
{
    struct module *module;
    HASH_FIND_PTR(modules, &handle, module);
    if (!module)
        violation("module %p, or a function of it, was used after its unload or its context's end", (void *)handle);
    return module;
}

struct function *function_find(CUfunction handle)
{
    uintptr_t index = (uintptr_t)handle % HANDLES_PER_MODULE;
    return &module_find((CUmodule)((uintptr_t)handle - index))->functions[index - 1];
}

static CUresult check_runs_on(const struct code *code, const struct device *device)
{
    bool fits = code->specific ? code->sm == device->sm : code->sm <= device->sm;
    if (!code->ptx_version)
        return fits && code->sm / 10 == device->sm / 10 ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU;
    if (SIM_VERSION == 12000 && code->ptx_version > NEWEST_OLD_PTX)
        return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
    return fits ? CUDA_SUCCESS : CUDA_ERROR_INVALID_PTX;
}

static CUresult read_code(const void *image, const struct device *device, struct code *code)
{
    if (!(strncmp(image, ELFMAG, SELFMAG) == 0 ? code_read_cubin(image, code) : code_read_ptx(image, code)))
        return CUDA_ERROR_INVALID_IMAGE;
    TRY(check_runs_on(code, device));
    return module_limit && device->modules >= module_limit ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

static void describe_function(struct function *function, struct module *module, const struct kernel *kernel)
{
    int *attributes = function->attributes;
    function->module = module;
    function->kernel = kernel;
    attributes[CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = kernel->max_threads;
    attributes[CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = kernel->static_shared;
    attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = DEFAULT_SHARED_LIMIT - kernel->static_shared;
    attributes[CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = -1;
    attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] = 16;
    attributes[CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)module->code.sm;
    attributes[CU_FUNC_ATTRIBUTE_BINARY_VERSION] =
        (int)(module->code.ptx_version ? module->context->device->sm : module->code.sm);
}

static CUmodule add_module(CUcontext context, const struct code *code)
{
    struct module *module = need(malloc(sizeof *module));
    last_handle += HANDLES_PER_MODULE;
    *module = (struct module){.handle = (CUmodule)last_handle, .context = context, .code = *code};
    module->functions = need(calloc(code->kernel_count + 1, sizeof *module->functions));
    for (size_t i = 0; i < code->kernel_count; i++)
        describe_function(&module->functions[i], module, &code->kernels[i]);
    context->device->modules++;
    HASH_ADD_PTR(modules, handle, module);
    return module->handle;
}

static void drop_module(struct module *module)
{
    module->context->device->modules--;
    HASH_DEL(modules, module); /* NOLINT(clang-analyzer-*): it cannot follow uthash's links */
    code_free(&module->code);
    free(module->functions);
    free(module);
}

struct bindings {
    const char *const *names;
    void *const *addresses;
    size_t count;
};

static CUresult bind_variables(struct code *code, const struct bindings *bindings, CUcontext context)
{
    for (struct variable *each = code->variables; each < code->variables + code->variable_count; each++) {
        for (size_t i = 0; each->is_undefined && i < bindings->count; i++)
            if (strcmp(bindings->names[i], each->symbol) == 0)
                each->data = bindings->addresses[i];
        if (!each->data)
            return CUDA_ERROR_INVALID_VALUE;
        if (each->is_undefined && modules_variable_at(each->data).context != context)
            violation("%s was bound to no variable of its context", each->symbol);
    }
    return CUDA_SUCCESS;
}

static CUresult load(CUmodule *out, const void *image, const struct bindings *bindings)
{
    CUcontext context;
    TRY(context_current(&context));
    device_wait(context->device);
    struct code code = {0};
    CUresult result = read_code(image, context->device, &code);
    if (result == CUDA_SUCCESS)
        result = bind_variables(&code, bindings, context->owner);
    if (result == CUDA_SUCCESS)
        *out = add_module(context->owner, &code);
    else
        code_free(&code);
    return result;
}

CUresult cuModuleLoadData(CUmodule *out, const void *image)
{
    ENTER();
    return load(out, image, &(struct bindings){0});
}

/* NOLINTNEXTLINE(readability-non-const-parameter): as cuda.h declares it */
CUresult cuModuleLoadDataEx(CUmodule *out, const void *image, unsigned count, CUjit_option *options, void **values)
{
    ENTER();
    char *log = NULL;
    size_t size = 0;
    struct bindings bindings = {0};
    for (unsigned i = 0; i < count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
            log = values[i];
        else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            size = (uintptr_t)values[i];
        else if (options[i] == CU_JIT_GLOBAL_SYMBOL_NAMES)
            bindings.names = values[i];
        else if (options[i] == CU_JIT_GLOBAL_SYMBOL_ADDRESSES)
            bindings.addresses = values[i];
        else if (options[i] == CU_JIT_GLOBAL_SYMBOL_COUNT)
            bindings.count = (uintptr_t)values[i];
    }
    CUresult result = load(out, image, &bindings);
    if (log && (result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION))
        snprintf(log, size, "ptxas fatal: unsupported .%s", result == CUDA_ERROR_INVALID_PTX ? "target" : "version");
    return result;
}

CUresult cuModuleUnload(CUmodule handle)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    if (module_find(handle)->context != context->owner)
        violation("module %p was unloaded from a context that does not own it", (void *)handle);
    TRY(capture_check_unsafe_call());
    device_wait(context->device);
    drop_module(module_find(handle));
    return CUDA_SUCCESS;
}

void modules_drop_context(CUcontext context)
{
    struct module *module, *next;
    HASH_ITER (hh, modules, module, next)
        if (module->context == context)
            drop_module(module);
}

unsigned modules_count(CUcontext context_or_null)
{
    LOCK();
    unsigned count = 0;
    for (const struct module *module = modules; module; module = module->hh.next)
        count += !context_or_null || module->context == context_or_null;
    return count;
}

void modules_limit(unsigned count)
{
    LOCK();
    module_limit = count;
}

/* ---- Variables ---- */

static const struct variable *variable_named(const struct module *module, const char *symbol)
{
    for (size_t i = 0; i < module->code.variable_count; i++)
        if (strcmp(module->code.variables[i].symbol, symbol) == 0)
            return &module->code.variables[i];
    return NULL;
}

void *module_global(const struct module *module, const char *symbol)
{
    const struct variable *variable = variable_named(module, symbol);
    if (variable && variable->is_undefined && !modules_variable_at(variable->data).context)
        violation("%s was used after the module that it was bound to had gone", symbol);
    return variable ? variable->data : NULL;
}

struct placed_variable modules_variable_at(const void *address)
{
    for (const struct module *module = modules; module; module = module->hh.next) {
        for (size_t i = 0; i < module->code.variable_count; i++) {
            const struct variable *each = &module->code.variables[i];
            if (!each->is_undefined && (uintptr_t)address - (uintptr_t)each->data < each->size)
                return (struct placed_variable){module->context, each->data, each->size};
        }
    }
    return (struct placed_variable){0};
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule handle, const char *symbol)
{
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    TRY(context_check_current_before_13(module_find(handle)->context));
    const struct variable *variable = variable_named(module_find(handle), symbol);
    if (!variable || variable->is_undefined)
        return variable ? CUDA_ERROR_INVALID_VALUE : CUDA_ERROR_NOT_FOUND;
    if (address)
        *address = (uintptr_t)variable->data;
    if (size)
        *size = variable->size;
    return CUDA_SUCCESS;
}

/* ---- Functions ---- */

CUresult cuModuleGetFunction(CUfunction *out, CUmodule handle, const char *symbol)
{
    ENTER();
    TRY(context_check_current_before_13(module_find(handle)->context));
    const struct code *code = &module_find(handle)->code;
    for (size_t i = 0; i < code->kernel_count; i++) {
        if (strcmp(code->kernels[i].symbol, symbol) == 0) {
            *out = (CUfunction)((uintptr_t)handle + i + 1);
            return CUDA_SUCCESS;
        }
    }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction handle)
{
    ENTER();
    TRY(context_check_current_before_13(function_find(handle)->module->context));
    if ((unsigned)attribute >= CU_FUNC_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = function_find(handle)->attributes[attribute];
    return CUDA_SUCCESS;
}

static bool may_set(const struct function *function, CUfunction_attribute attribute, int value)
{
    int most = function->module->context->device->attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN];
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return value >= 0 && value <= most - function->kernel->static_shared;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT)
        return value >= -1 && value <= 100;
    return attribute >= CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH && attribute < CU_FUNC_ATTRIBUTE_MAX;
}

CUresult cuFuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value)
{
    ENTER();
    TRY(context_check_current_before_13(function_find(handle)->module->context));
    struct function *function = function_find(handle);
    if (!may_set(function, attribute, value))
        return CUDA_ERROR_INVALID_VALUE;
    function->attributes[attribute] = value;
    return CUDA_SUCCESS;
}

#if SIM_VERSION >= 12040
CUresult cuFuncGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size)
{
    ENTER();
    TRY(context_check_current_before_13(function_find(handle)->module->context));
    const struct kernel *kernel = function_find(handle)->kernel;
    if (index >= kernel->param_count)
        return CUDA_ERROR_INVALID_VALUE;
    *offset = kernel->params[index].offset;
    if (size)
        *size = kernel->params[index].size;
    return CUDA_SUCCESS;
}
#endif

CUresult cuOccupancyMaxPotentialBlockSize(int *grid, int *block, CUfunction handle, CUoccupancyB2DSize shared_for_block,
                                          size_t shared_bytes, int block_limit)
{
    (void)shared_for_block;
    ENTER();
    CUcontext context;
    TRY(context_current(&context));
    const struct function *function = function_find(handle);
    if (function->module->context != context->owner)
        return CUDA_ERROR_INVALID_HANDLE;
    *grid = *block = 0;
    if (shared_bytes > (size_t)function->attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES])
        return CUDA_SUCCESS;
    *block = block_limit ? MIN(block_limit, function->kernel->max_threads) : function->kernel->max_threads;
    *grid = (int)function_resident_blocks(function, (unsigned)*block, shared_bytes);
    return CUDA_SUCCESS;
}

unsigned function_resident_blocks(const struct function *function, unsigned block, size_t shared_bytes)
{
    const int *device = function->module->context->device->attributes;
    size_t shared = shared_bytes + (size_t)function->kernel->static_shared + 1024;
    size_t by_shared = (size_t)device[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] / shared;
    size_t by_threads = (size_t)device[CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] / MAX(block, 64);
    return (unsigned)MIN(by_shared, by_threads) * (unsigned)device[CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT];
}
