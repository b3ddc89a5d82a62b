/* kiln_launch_with, which keeps a launch in order with other streams and uploads its tables; and kiln_cache_locate. */
#include "base/struct_size.h"
#include "context/target_choose.h"
#include "context/transfer.h"
#include "run/run.h"

#include <stdio.h>

struct ordered_launch {
    kiln_kernel *kernel;
    kiln_launch_config config;
    const kiln_arg *args;
    size_t arg_count;
    kiln_launch_extras extras;
    struct target target;
    bool is_captured;
};

/* ---- Streams ---- */

static kiln_status is_capturing(const struct ordered_launch *launch, cu_stream stream, bool *out)
{
    struct target other = launch->target;
    other.stream = stream;
    return target_is_capturing(&other, out);
}

/* A created stream tells the context, where nothing else does. */
static kiln_status enter(struct ordered_launch *launch)
{
    kiln_target named = launch->config.target;
    for (size_t i = 0; i < launch->extras.stream_count && stream_is_default(named.stream); i++)
        named.stream = named.context || named.device ? named.stream : launch->extras.streams[i];
    TRY(target_choose(&launch->kernel->cache->devices, &named, launch->args, launch->arg_count, &launch->target));
    launch->target.stream = launch->config.target.stream;
    TRY(target_enter(&launch->target));

    TRY(target_is_capturing(&launch->target, &launch->is_captured));
    for (size_t i = 0; i < launch->extras.stream_count && !launch->is_captured; i++) {
        TRY(is_capturing(launch, launch->extras.streams[i], &launch->is_captured));
        if (launch->is_captured)
            launch->config.target.stream = launch->target.stream = launch->extras.streams[i];
    }
    return KILN_OK;
}

/* What the waiter is given from now on waits for all that the other holds now. */
static kiln_status make_wait(const struct driver *driver, cu_stream waiter, cu_stream other)
{
    cu_event event;
    TRY(DRIVER_CALL(driver, cuEventCreate, &event, DRV_EVENT_DISABLE_TIMING));
    kiln_status status = DRIVER_CALL(driver, cuEventRecord, event, other);
    if (status == KILN_OK)
        status = DRIVER_CALL(driver, cuStreamWaitEvent, waiter, event, 0);
    TRY(DRIVER_CALL(driver, cuEventDestroy, event));
    return status;
}

static kiln_status order(const struct ordered_launch *launch, bool is_after)
{
    cu_stream own = launch->target.stream;
    for (size_t i = 0; i < launch->extras.stream_count; i++) {
        cu_stream other = launch->extras.streams[i];
        bool is_reachable = true;
        if (launch->is_captured)
            TRY(is_capturing(launch, other, &is_reachable));
        if (is_reachable && other != own)
            TRY(make_wait(&launch->target.devices->driver, is_after ? other : own, is_after ? own : other));
    }
    return KILN_OK;
}

/* ---- Uploads ---- */

/* The driver has read ordinary host memory when its call returns. But a graph reads it at each replay. */
static kiln_status copy_up(const struct ordered_launch *launch, const kiln_upload *upload, unsigned long long address)
{
    const struct target *target = &launch->target;
    const void *data = upload->data;
    if (launch->is_captured)
        TRY(capture_keep_bytes(target, &data, upload->size));
    memcpy(upload->address, &address, sizeof address);
    return DRIVER_CALL(&target->devices->driver, cuMemcpyHtoDAsync, address, data, upload->size, target->stream);
}

static size_t room_for(const kiln_upload *upload)
{
    return (upload->size + 255) / 256 * 256;
}

static kiln_status launch_with_uploads(const struct ordered_launch *launch)
{
    const struct driver *driver = &launch->target.devices->driver;
    const kiln_upload *uploads = launch->extras.uploads;
    unsigned long long memory = 0;
    size_t size = 0;
    kiln_status status = KILN_OK;

    for (size_t i = 0; i < launch->extras.upload_count; i++)
        size += room_for(&uploads[i]);
    if (size > 0)
        TRY(DRIVER_CALL(driver, cuMemAllocAsync, &memory, size, launch->target.stream));
    for (size_t i = 0, at = 0; i < launch->extras.upload_count && status == KILN_OK; at += room_for(&uploads[i++]))
        status = copy_up(launch, &uploads[i], memory + at);
    if (status == KILN_OK)
        status = kiln_launch(launch->kernel, &launch->config, launch->args, launch->arg_count);
    if (memory)
        TRY(DRIVER_CALL(driver, cuMemFreeAsync, memory, launch->target.stream));
    return status;
}

static kiln_status make_copies(const struct ordered_launch *launch)
{
    for (size_t i = 0; i < launch->extras.copy_count; i++) {
        const kiln_copy *copy = &launch->extras.copies[i];
        if (copy->size > 0)
            TRY(DRIVER_CALL(&launch->target.devices->driver, cuMemcpyAsync, (uintptr_t)copy->to, (uintptr_t)copy->from,
                            copy->size, launch->target.stream));
    }
    return KILN_OK;
}

static kiln_status launch_in_order(struct ordered_launch *launch)
{
    TRY(kernel_blame(launch->kernel, enter(launch)));
    TRY(kernel_blame(launch->kernel, order(launch, false)));
    TRY(kernel_blame(launch->kernel, make_copies(launch)));
    TRY(launch_with_uploads(launch));
    TRY(kernel_blame(launch->kernel, order(launch, true)));
    bool waits = (launch->extras.flags & KILN_THEN_WAIT) && !launch->is_captured;
    return waits ? kernel_blame(launch->kernel, transfers_wait(&launch->target, false)) : KILN_OK;
}

kiln_status launch_extras_read(const kiln_launch_extras *given, kiln_launch_extras *copy)
{
    TRY(struct_size_read(copy, sizeof *copy, given, sizeof *copy, "kiln_launch_extras"));
    if ((copy->flags & ~(uint64_t)KILN_THEN_WAIT) || (copy->stream_count && !copy->streams) ||
        (copy->upload_count && !copy->uploads) || (copy->copy_count && !copy->copies))
        return FAIL(KILN_ERROR_INVALID, "kiln_launch_extras has unknown flags, or a count with no list");
    for (size_t i = 0; i < copy->upload_count; i++) {
        const kiln_upload *upload = &copy->uploads[i];
        if (!upload->address || !upload->data || upload->size == 0 || upload->size > UINT32_MAX)
            return FAIL(KILN_ERROR_INVALID, "upload %zu needs an address, and from 1 byte to 4 GiB of data", i);
        memset(upload->address, 0, sizeof(void *)); /* an earlier launch's copy has gone */
    }
    return KILN_OK;
}

kiln_status kiln_launch_with(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args,
                             size_t arg_count, const kiln_launch_extras *extras)
{
    struct ordered_launch launch = {.kernel = kernel, .args = args, .arg_count = arg_count};
    TRY(kernel_check(kernel));
    TRY(launch_config_read(config, &launch.config));
    TRY(launch_extras_read(extras, &launch.extras));
    TRY(kernel_blame(kernel, launch_check_args(args, arg_count)));
    if (launch.config.grid.x == 0 && launch.extras.copy_count == 0)
        return kiln_launch(kernel, config, args, arg_count);
    return target_leave(&launch.target, launch_in_order(&launch));
}

/* ---- Where things are ---- */

static kiln_status locate_target(struct devices *devices, const kiln_target *named, int *ordinal)
{
    struct target target = {.devices = devices, .context = named->context};
    struct device *device;
    if (named->device) {
        *ordinal = named->device - KILN_DEVICE(0);
        return device_check_name(named->device, "kiln_target.device");
    }
    if (!target.context && !stream_is_default(named->stream))
        TRY(DRIVER_CALL(&devices->driver, cuStreamGetCtx, named->stream, &target.context));
    if (!target.context)
        TRY(DRIVER_CALL(&devices->driver, cuCtxGetCurrent, &target.context));
    *ordinal = KILN_ANY_DEVICE;
    if (!target.context)
        return KILN_OK;
    TRY(target_leave(&target, target_find_device(&target, &device)));
    *ordinal = device->ordinal;
    return KILN_OK;
}

kiln_status kiln_cache_locate(kiln_cache *cache, const kiln_target *named, const void *memory, kiln_location *out)
{
    kiln_location found = {0};
    struct memory_owner owner;
    struct device *device;
    TRY(cache_check(cache));
    REQUIRE(out);
    TRY(devices_start(&cache->devices));
    if (memory) {
        TRY(memory_find_owner(&cache->devices.driver, &(kiln_arg){.value = &memory}, &owner));
        found.device = owner.unknown ? KILN_NO_DEVICE : owner.ordinal < 0 ? KILN_ANY_DEVICE : owner.ordinal;
    } else {
        TRY(locate_target(&cache->devices, named ? named : &(kiln_target){0}, &found.device));
    }
    if (found.device >= 0) {
        TRY(device_by_ordinal(&cache->devices, found.device, &device));
        snprintf(found.arch, sizeof found.arch, "sm_%u", device->arch.sm);
    }
    return struct_size_write(out, &found, sizeof found, "kiln_location");
}
