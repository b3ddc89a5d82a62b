/* The caller's own launch attributes, beside those that a kiln_launch_config's other fields stand for. */
#pragma once

#include "base/struct_size.h"
#include "cuda/driver.h"

#include <string.h>

/* Checks the attributes and the cluster, and gives the cluster that either asks for: all zero for none. */
kiln_status launch_attributes_check(const kiln_launch_config *config, kiln_dim3 *cluster);
kiln_status launch_attributes_submit(const struct driver *driver, cu_function handle, const kiln_launch_config *config,
                                     void **params);

static inline kiln_dim3 filled(kiln_dim3 size)
{
    return (kiln_dim3){size.x, size.y + !size.y, size.z + !size.z};
}

/* Fills in only what the driver reads of the value's 64 bytes. */
static inline void attribute_set(struct cu_launch_attribute *attribute, int id, kiln_dim3 value)
{
    attribute->id = id;
    memcpy(attribute->value, &value, sizeof value);
}

enum { MAX_OWN_ATTRIBUTES = 3 };

/* Gives how many the config's cluster and flags come to. Each is written, and kept only if it is wanted, which saves
 * the branches. */
static inline unsigned launch_attributes_own(const kiln_launch_config *config, struct cu_launch_attribute *attributes)
{
    attribute_set(&attributes[0], DRV_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, filled(config->cluster));
    unsigned count = config->cluster.x != 0;
    attribute_set(&attributes[count], DRV_LAUNCH_ATTRIBUTE_COOPERATIVE, (kiln_dim3){.x = 1});
    count += (config->flags & KILN_LAUNCH_COOPERATIVE) != 0;
    attribute_set(&attributes[count], DRV_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, (kiln_dim3){.x = 1});
    return count + ((config->flags & KILN_LAUNCH_PROGRAMMATIC) != 0);
}

static inline kiln_status launch_with_attributes(const struct driver *driver, cu_function handle,
                                                 const kiln_launch_config *config,
                                                 struct cu_launch_attribute *attributes, unsigned count, void **params)
{
    struct cu_launch_config launch = {
        filled(config->grid), filled(config->block), config->shared_bytes, config->target.stream, attributes, count};
    return DRIVER_CALL(driver, cuLaunchKernelEx, &launch, handle, params, NULL);
}
