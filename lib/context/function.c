#include "context/function.h"

#include "base/buffer.h"
#include "image/fields.h"
#include "image/types.h"

#include <stdlib.h>

/* The driver tells their number only by failing past the last, which compute-sanitizer reports as an error of the
 * application. */
static kiln_status ask_for_sizes(const struct driver *driver, cu_function handle, const struct parameters *in_image,
                                 struct buffer *slots)
{
    for (size_t index = 0; !in_image->counted || index < parameters_count(in_image); index++) {
        size_t offset, size;
        int result = driver->cuFuncGetParamInfo(handle, index, &offset, &size);
        if (result == DRV_ERROR_INVALID_VALUE)
            break;
        TRY(driver_check(driver, "cuFuncGetParamInfo", result));
        buffer_append(slots, &(struct slot){.size = (uint32_t)size}, sizeof(struct slot));
    }
    return buffer_status(slots);
}

static kiln_status fill_slots(const struct driver *driver, const struct parameters *in_image,
                              struct function_info *info)
{
    struct buffer slots = {0};
    size_t count = parameters_count(in_image);
    for (size_t i = 0; !info->known && i < count; i++)
        buffer_append(&slots, &(struct slot){0}, sizeof(struct slot));
    kiln_status status =
        driver->cuFuncGetParamInfo ? ask_for_sizes(driver, info->handle, in_image, &slots) : buffer_status(&slots);
    if (status != KILN_OK)
        buffer_free(&slots);
    info->count = (uint32_t)(slots.size / sizeof(struct slot));
    info->slots = (struct slot *)slots.data;
    for (size_t i = 0; count == info->count && i < count; i++)
        info->slots[i].type = parameters_list(in_image)[i].type;
    return status;
}

static kiln_status read_kinds(const struct image *image, const char *symbol, struct parameters *in_image,
                              struct function_info *info)
{
    struct arena arena = {0};
    struct buffer joined = {0};
    const kiln_field *fields = NULL;
    bool has_struct = false;
    for (uint32_t i = 0; i < info->count; i++)
        has_struct |= info->slots[i].type == KILN_TYPE_OTHER;
    kiln_status status = has_struct ? fields_read(image, symbol, in_image, &arena, &fields) : KILN_OK;
    if (status == KILN_OK && fields) {
        buffer_append(&joined, info->slots, info->count * sizeof *info->slots);
        for (uint32_t i = 0; i < info->count; i++)
            fields_append_kinds(&fields[i], &joined);
        free(info->slots);
        info->slots = (struct slot *)joined.data;
        info->has_kinds = true;
        status = buffer_status(&joined);
    }
    arena_free(&arena);
    if (status != KILN_OK)
        function_info_free(info);
    return status;
}

static kiln_status read_shared_limits(const struct driver *driver, const struct device *device,
                                      struct function_info *info)
{
    int limit, used, most;
    TRY(DRIVER_CALL(driver, cuFuncGetAttribute, &limit, DRV_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                    info->handle));
    TRY(DRIVER_CALL(driver, cuFuncGetAttribute, &used, DRV_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, info->handle));
    TRY(DRIVER_CALL(driver, cuDeviceGetAttribute, &most, DRV_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
                    device->handle));
    info->shared_limit = (uint32_t)limit;
    info->max_shared = (uint32_t)(most - used > limit ? most - used : limit);
    return KILN_OK;
}

kiln_status function_info_read(const struct target *target, const struct device *device, cu_module module,
                               const struct image *image, const char *symbol, struct function_info *out)
{
    const struct driver *driver = &target->devices->driver;
    struct parameters in_image;

    ASSERT(target->entered);
    *out = (struct function_info){.known = driver->cuFuncGetParamInfo != NULL};
    TRY(DRIVER_CALL(driver, cuModuleGetFunction, &out->handle, module, symbol));
    TRY(read_shared_limits(driver, device, out));
    kiln_status status = parameters_read(image, symbol, &in_image);
    if (status == KILN_OK)
        status = fill_slots(driver, &in_image, out);
    if (status == KILN_OK)
        status = read_kinds(image, symbol, &in_image, out);
    parameters_free(&in_image);
    return status;
}

void function_info_free(struct function_info *info)
{
    free(info->slots);
    info->slots = NULL;
}

kiln_status function_check_args(const struct function *function, const kiln_arg *args, size_t count)
{
    const struct function_info *info = &function->info;
    if (count != info->count && !info->known)
        return KILN_OK;
    if (count != info->count)
        return FAIL(KILN_ERROR_INVALID, "the kernel takes %u arguments, but was given %zu", info->count, count);
    for (size_t i = 0; i < count; i++) {
        const struct slot *slot = &info->slots[i];
        if (!type_fits(args[i].flags & TYPE_BITS, slot->type))
            return FAIL(KILN_ERROR_INVALID, "argument %zu has the type %s, but the kernel's parameter has %s", i,
                        type_name(args[i].flags & TYPE_BITS).text, type_name(slot->type).text);
        if (info->known && args[i].size != slot->size)
            return FAIL(KILN_ERROR_INVALID, "argument %zu has %u bytes, but the kernel's parameter has %u", i,
                        args[i].size, slot->size);
    }
    return KILN_OK;
}

kiln_status function_allow_shared(struct function *function, const struct target *target, uint32_t bytes)
{
    const struct function_info *info = &function->info;
    ASSERT(target->entered);
    if (bytes > info->max_shared)
        return FAIL(KILN_ERROR_INVALID,
                    "%u bytes of dynamic shared memory were asked for, but beside the kernel's static use the device "
                    "has %u",
                    bytes, info->max_shared);
    if (function_allows_shared(function, bytes))
        return KILN_OK;
    /* Every thread sets the same, highest limit, so none can lower it under another's launch. */
    TRY(DRIVER_CALL(&target->devices->driver, cuFuncSetAttribute, info->handle,
                    DRV_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)info->max_shared));
    function->shared_raised = true;
    return KILN_OK;
}

kiln_status function_set_attribute(struct function *function, const struct target *target, int attribute, int value)
{
    if (attribute == DRV_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
        return function_allow_shared(function, target, (uint32_t)value);
    return DRIVER_CALL(&target->devices->driver, cuFuncSetAttribute, function->info.handle, attribute, value);
}

kiln_status function_explain_launch(const struct function *function, const struct driver *driver,
                                    const kiln_launch_config *config, kiln_status status)
{
    kiln_dim3 grid = filled(config->grid), block = filled(config->block);
    int most;
    error_set("%s, for a grid of %u x %u x %u and blocks of %u x %u x %u with %u bytes of dynamic shared memory",
              kiln_error_message(), grid.x, grid.y, grid.z, block.x, block.y, block.z, config->shared_bytes);
    if (driver->cuFuncGetAttribute(&most, DRV_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function->info.handle) == 0 &&
        (double)block.x * block.y * block.z > most)
        error_set("%s; the kernel allows %d threads in a block", kiln_error_message(), most);
    return status;
}

kiln_status function_launch(struct function *function, const struct target *target, const kiln_launch_config *config,
                            void **params)
{
    TRY(function_allow_shared(function, target, config->shared_bytes));
    return function_submit(function, &target->devices->driver, config, params);
}
