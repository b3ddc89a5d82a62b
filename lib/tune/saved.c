#include "tune/saved.h"

#include <stdlib.h>

kiln_status saved_copy(const struct target *target, uint64_t to, uint64_t from, size_t size)
{
    return size ? DRIVER_CALL(&target->devices->driver, cuMemcpyAsync, to, from, size, target->stream) : KILN_OK;
}

static kiln_status copy_and_wait(const struct target *target, uint64_t to, uint64_t from, size_t size)
{
    TRY(saved_copy(target, to, from, size));
    return DRIVER_CALL(&target->devices->driver, cuStreamSynchronize, target->stream);
}

kiln_status saved_upload(const struct target *target, uint64_t to, const void *from, size_t size)
{
    return copy_and_wait(target, to, (uintptr_t)from, size);
}

kiln_status saved_download(const struct target *target, void *to, uint64_t from, size_t size)
{
    return copy_and_wait(target, (uintptr_t)to, from, size);
}

kiln_status saved_find_allocation(const struct target *target, uint64_t address, struct extent *out)
{
    static const int attributes[] = {DRV_POINTER_ATTRIBUTE_RANGE_START_ADDR, DRV_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned long long start = 0;
    size_t size = 0;
    TRY(DRIVER_CALL(&target->devices->driver, cuPointerGetAttributes, 2, attributes, (void *[]){&start, &size},
                    address));
    *out = address - start < size ? (struct extent){start, size} : (struct extent){0};
    return KILN_OK;
}

kiln_status saved_is_mapped(const struct target *target, uint64_t address, bool *out)
{
    static const int attribute = DRV_POINTER_ATTRIBUTE_MAPPED;
    unsigned is_mapped = 0;
    TRY(DRIVER_CALL(&target->devices->driver, cuPointerGetAttributes, 1, &attribute, (void *[]){&is_mapped}, address));
    *out = is_mapped;
    return KILN_OK;
}

void saved_discard(const struct target *target, struct saved *saved)
{
    if (saved->copy && saved->is_on_host) {
        target->devices->driver.cuStreamSynchronize(target->stream);
        free((void *)(uintptr_t)saved->copy);
    } else if (saved->copy) {
        target->devices->driver.cuMemFreeAsync(saved->copy, target->stream);
    }
    saved->copy = 0;
}

kiln_status saved_make(const struct target *target, struct saved *saved)
{
    unsigned long long room = 0;
    kiln_status status = DRIVER_CALL(&target->devices->driver, cuMemAllocAsync, &room, saved->size, target->stream);
    saved->is_on_host = status == KILN_ERROR_NO_MEMORY;
    if (!saved->is_on_host)
        TRY(status);
    saved->copy = saved->is_on_host ? (uintptr_t)malloc(saved->size) : room;
    status = saved->copy ? saved_copy(target, saved->copy, saved->address, saved->size) : FAIL_NO_MEMORY();
    if (status != KILN_OK)
        saved_discard(target, saved);
    return status;
}

kiln_status saved_put_back(const struct target *target, const struct saved *saved)
{
    return saved->copy ? saved_copy(target, saved->address, saved->copy, saved->size) : KILN_OK;
}

kiln_status saved_fill(const struct target *target, const struct saved *saved, unsigned char byte)
{
    return DRIVER_CALL(&target->devices->driver, cuMemsetD8Async, saved->address, byte, saved->size, target->stream);
}
