/* kiln_launch, kiln_launch_raw and kiln_kernel_function.
 *
 * The driver's own launch runs so much code that kiln's is cold again by the next one, and each cache line counts. So
 * the launch of a loaded kernel is one run of code, with as few driver queries as will tell its context. It chooses as
 * context/target_choose.c would, and reports no error but the driver's: anything unusual or wrong goes to launch.c or
 * inspect.c, which start again. */
#include "context/target_choose.h"
#include "image/types.h"
#include "run/run.h"

#define INLINE __attribute__((always_inline)) static inline
#define RARE(condition) __builtin_expect(!!(condition), 0)

enum { MAX_PARAMS = 32 };

/* What a launch has to do with its function's context. */
enum entering { STAY, PUSH_UNLESS_CURRENT, PUSH };

INLINE bool is_running(const kiln_cache *cache)
{
    return !RARE(cache_is_inherited(cache) || cache->destroyed || !cache->devices.ready);
}

INLINE bool is_usual(const kiln_kernel *kernel, const kiln_launch_config *config)
{
    if (RARE(!kernel || !config || config->struct_size != sizeof *config))
        return false;
    const kiln_cache *cache = kernel->cache;
    const kiln_target *target = &config->target;
    uint32_t unusual = target->reserved[0] | target->reserved[1] | target->reserved[2] | config->reserved |
                       !config->cluster.x * (config->cluster.y | config->cluster.z) |
                       (config->flags & ~KNOWN_LAUNCH_FLAGS);
    return !RARE(unusual || !config->grid.x || !config->block.x ||
                 (config->fallback && config->fallback->cache != cache) || !is_running(cache));
}

/* Any other query would fail without one, and compute-sanitizer would report that as the application's error. */
INLINE bool has_current_context(const struct driver *driver)
{
    cu_context current;
    return driver->cuCtxGetCurrent(&current) == 0 && current;
}

/* NULL stands for the current context. */
INLINE const struct function *function_in(const kiln_kernel *kernel, cu_context context)
{
    cu_id id;
    return RARE(kernel->cache->devices.driver.cuCtxGetId(context, &id)) ? NULL : function_find(&kernel->functions, id);
}

INLINE const struct function *function_on_stream(const kiln_kernel *kernel, cu_stream stream)
{
    struct devices *devices = &kernel->cache->devices;
    cu_id id;
    return RARE(!stream_context_id(&devices->streams, &devices->driver, stream, &id))
               ? NULL
               : function_find(&kernel->functions, id);
}

/* For a device that the current context is not known to be on. Only the general launch starts a primary. */
__attribute__((noinline)) static const struct function *function_in_primary(const kiln_kernel *kernel,
                                                                            struct device *device, bool has_current)
{
    struct devices *devices = &kernel->cache->devices;
    cu_context primary = device->primary;
    bool active;
    int handle;
    if (!primary || (has_current && (devices->driver.cuCtxGetDevice(&handle) != 0 || handle == device->handle)) ||
        device_is_active(devices, device, &active) != KILN_OK || !active)
        return NULL;
    return function_in(kernel, primary);
}

/* A named device means the current context if that is on the device, and otherwise the device's primary. */
INLINE const struct function *function_on_device(const kiln_kernel *kernel, int32_t named, enum entering *entering)
{
    struct devices *devices = &kernel->cache->devices;
    uint32_t ordinal = (uint32_t)named - KILN_DEVICE(0);
    cu_context current;
    if (RARE(ordinal >= (uint32_t)devices->count || devices->driver.cuCtxGetCurrent(&current)))
        return NULL;
    const struct function *function = RARE(!current) ? NULL : function_in(kernel, NULL);
    if (!RARE(!function || function->ordinal != (int)ordinal))
        return function;
    *entering = PUSH;
    return function_in_primary(kernel, &devices->list[ordinal], current != NULL);
}

INLINE const struct function *usual_function(const kiln_kernel *kernel, const kiln_launch_config *config,
                                             enum entering *entering)
{
    if (!is_usual(kernel, config))
        return NULL;
    const struct driver *driver = &kernel->cache->devices.driver;
    const kiln_target *target = &config->target;
    const struct function *function;
    int capturing;

    bool asks_current = target->stream == (cu_stream)DRV_STREAM_PER_THREAD ||
                        (stream_is_default(target->stream) && !target->device && !target->context);
    if (asks_current && RARE(!has_current_context(driver)))
        return NULL;
    if (stream_can_be_captured(target->stream) &&
        RARE(driver->cuStreamIsCapturing(target->stream, &capturing) || capturing))
        return NULL;
    /* This case has the most to ask of the driver, so it gets the straightest code. */
    if (!RARE(stream_is_default(target->stream))) {
        function = function_on_stream(kernel, target->stream);
        *entering = driver->launch_follows_stream ? STAY : PUSH_UNLESS_CURRENT;
    } else if (target->device && !target->context) {
        function = function_on_device(kernel, target->device, entering);
    } else {
        function = function_in(kernel, target->context);
        *entering = target->context ? PUSH_UNLESS_CURRENT : STAY;
    }
    if (RARE(!function || (config->fallback && !fallback_is_plainly_alike(config->fallback, function))))
        return NULL;
    bool disagrees = ((target->context != NULL) & (target->context != function->context)) |
                     ((target->device != 0) & (target->device != KILN_DEVICE(function->ordinal)));
    return RARE(disagrees || (function->needs & NEEDS_OF_LAUNCH) ||
                !function_allows_shared(function, config->shared_bytes))
               ? NULL
               : function;
}

static bool points_into_context(const struct driver *driver, const struct function *function, const kiln_arg *arg)
{
    struct memory_owner owner;
    if (arg->size != sizeof(void *) || memory_find_owner(driver, arg, &owner) != KILN_OK || owner.unknown)
        return false;
    return owner.context ? owner.context == function->context : owner.ordinal < 0 || owner.ordinal == function->ordinal;
}

__attribute__((noinline)) static bool flags_allow(const struct driver *driver, const struct function *function,
                                                  const kiln_arg *arg, uint32_t type)
{
    uint32_t others = arg->flags & ~TYPE_BITS;
    return type_fits(arg->flags & TYPE_BITS, type) &&
           (!others || (others == KILN_ARG_DEVICE_POINTER && points_into_context(driver, function, arg)));
}

INLINE bool gather_params(const kiln_kernel *kernel, const struct function *function, const kiln_arg *args,
                          size_t count, void **params)
{
    const struct function_info *info = &function->info;
    if (RARE(!info->known || count != info->count || count > MAX_PARAMS || (!args & (count > 0))))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct slot slot = info->slots[i];
        if (RARE(args[i].size != slot.size || !args[i].value))
            return false;
        if (RARE(!type_fits_plainly(args[i].flags, slot.type)) &&
            !flags_allow(&kernel->cache->devices.driver, function, &args[i], slot.type))
            return false;
        params[i] = (void *)args[i].value;
    }
    return true;
}

__attribute__((noinline)) static kiln_status submit_inside(struct devices *devices, const struct function *function,
                                                           enum entering entering, const kiln_launch_config *config,
                                                           void **params)
{
    struct target target = {.devices = devices, .context = function->context};
    TRY(entering == PUSH ? target_push(&target) : target_enter(&target));
    return target_leave(&target, function_submit(function, &devices->driver, config, params));
}

INLINE kiln_status launch(const kiln_kernel *kernel, const struct function *function, enum entering entering,
                          const kiln_launch_config *config, void **params)
{
    struct devices *devices = &kernel->cache->devices;
    kiln_status status = RARE(entering != STAY) ? submit_inside(devices, function, entering, config, params)
                                                : function_submit(function, &devices->driver, config, params);
    if (RARE(status != KILN_OK))
        return kernel_blame(kernel, status);
    if (RARE(config->outcome))
        *config->outcome = KILN_OK;
    return KILN_OK;
}

kiln_status kiln_launch(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args, size_t arg_count)
{
    void *params[MAX_PARAMS];
    enum entering entering = STAY;
    const struct function *function = usual_function(kernel, config, &entering);
    if (RARE(!function || !gather_params(kernel, function, args, arg_count, params)))
        return launch_with_args(kernel, config, args, arg_count);
    return launch(kernel, function, entering, config, params);
}

kiln_status kiln_launch_raw(kiln_kernel *kernel, const kiln_launch_config *config, void **params)
{
    enum entering entering = STAY;
    const struct function *function = params ? usual_function(kernel, config, &entering) : NULL;
    if (RARE(!function))
        return launch_with_params(kernel, config, params);
    return launch(kernel, function, entering, config, params);
}

kiln_status kiln_kernel_function(kiln_kernel *kernel, const kiln_target *named, struct CUfunc_st **out)
{
    bool usual = !RARE(!kernel || named || !out || !is_running(kernel->cache) ||
                       !has_current_context(&kernel->cache->devices.driver));
    const struct function *function = usual ? function_in(kernel, NULL) : NULL;
    if (RARE(!function || function->needs))
        return inspect_function(kernel, named, out);
    *out = function_give_out(function);
    return KILN_OK;
}
