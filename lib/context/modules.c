#include "context/modules.h"

#include "base/nvtx.h"
#include "context/binding.h"

void modules_init(struct module_table *table, struct common *common, struct devices *devices, pthread_mutex_t *lock,
                  module_owner_closer *close_owner)
{
    *table = (struct module_table){.common = common, .devices = devices, .lock = lock, .close_owner = close_owner};
    condition_init(&table->loaded);
}

/* ---- Unloading ---- */

struct unloading {
    cu_module handle;
    bool was_there, is_gone;
};

static kiln_status call_unload(struct target *target, void *user)
{
    struct unloading *unloading = user;
    TRY(DRIVER_CALL(&target->devices->driver, cuModuleUnload, unloading->handle));
    unloading->is_gone = true;
    return KILN_OK;
}

static kiln_status unload_in(struct target *target, void *user)
{
    ((struct unloading *)user)->was_there = true;
    return target_relaxed(target, call_unload, user);
}

/* A module whose context cannot be reached is given up as gone. */
static kiln_status unload(struct devices *devices, const struct module *module, bool *gone)
{
    struct unloading unloading = {.handle = module->globals.handle};
    ASSERT(module->state == MODULE_UNLOADING);
    kiln_status status = target_revisit(devices, &module->context->module_context, unload_in, &unloading);
    *gone = unloading.is_gone || (status == KILN_OK && !unloading.was_there);
    return status;
}

/* A failure here costs only memory, for a while, so it does not fail the call that is tidying up. */
static void finish_unloading(struct module_table *table, struct module *unloading)
{
    struct module *module, *next;
    LL_FOREACH_SAFE2 (unloading, module, next, idle_next) {
        bool gone = false;
        if (unload(table->devices, module, &gone) != KILN_OK)
            common_log(table->common, KILN_LOG_WARNING, "while unloading a module: %s", kiln_error_message());
        COUNTER(table->common, module_evictions) += gone;
        mutex_lock(table->lock);
        if (gone)
            module_remove(table, module);
        else
            module_cancel_unload(module);
        mutex_unlock(table->lock);
    }
}

static void begin_unloading_idle(struct module_table *table, struct context_modules *context, size_t keep,
                                 struct module **unloading)
{
    /* Hits go on meanwhile, so what was used is spared for only one turn of the list. */
    size_t tried = 0, one_turn = keep > 0 ? context->count : 0;
    while (context->idle && (context->count > keep || !context->idle->owner))
        if (!context->idle->owner || table->close_owner(context->idle->owner, tried++ < one_turn))
            module_begin_unload(table, context->idle, unloading);
}

static void keep_to_budget(struct module_table *table, struct context_modules *context)
{
    struct module *unloading = NULL;
    mutex_lock(table->lock);
    begin_unloading_idle(table, context, table->common->options.max_modules, &unloading);
    mutex_unlock(table->lock);
    finish_unloading(table, unloading);
}

/* Evicts from the contexts on that device that can be unloaded from. Returns whether there was anything to evict. */
static bool make_room(struct module_table *table, const struct context_modules *needy)
{
    struct module *unloading = NULL;
    struct context_modules *context;
    mutex_lock(table->lock);
    DL_FOREACH (table->contexts, context)
        if (context == needy ||
            (context->module_context.is_primary && context->module_context.device == needy->module_context.device))
            begin_unloading_idle(table, context, 0, &unloading);
    mutex_unlock(table->lock);
    finish_unloading(table, unloading);
    return unloading != NULL;
}

void modules_trim(struct module_table *table)
{
    DEFER_CANCELLATION();
    struct module *unloading = NULL;
    struct context_modules *context;
    mutex_lock(table->lock);
    DL_FOREACH (table->contexts, context)
        begin_unloading_idle(table, context, 0, &unloading);
    mutex_unlock(table->lock);
    finish_unloading(table, unloading);
}

void modules_forget_context(struct module_table *table, cu_context context)
{
    mutex_lock(table->lock);
    module_table_forget(table, context);
    mutex_unlock(table->lock);
}

static bool is_needed_by_graph(const struct module *module)
{
    return module->owner &&
           (module->owner->graphs > 0 || (module->globals.is_anchor && module->owner->globals->graphs > 0));
}

void modules_finish(struct module_table *table)
{
    struct module *unloading = NULL, *module;
    struct context_modules *context;

    mutex_lock(table->lock);
    DL_FOREACH (table->contexts, context)
        DL_FOREACH (context->modules, module)
            if (!is_needed_by_graph(module))
                module_begin_unload(table, module, &unloading);
    mutex_unlock(table->lock);
    finish_unloading(table, unloading);
    modules_trim(table); /* a last chance for an unload that failed */

    mutex_lock(table->lock);
    while (table->contexts)
        module_remove(table, table->contexts->modules);
    mutex_unlock(table->lock);
    pthread_cond_destroy(&table->loaded);
}

/* ---- Loading ---- */

static kiln_status call_driver(struct module_table *table, struct module *module, struct binding *binding,
                               struct load_request *request)
{
    const struct driver *driver = &table->devices->driver;
    const struct image *image = request->image;
    cu_module handle = NULL;
    char log[LOAD_LOG_SIZE] = "";
    uint64_t start = clock_now();

    ASSERT_NO_LOCKS();
    nvtx_begin("load", request->owner->label);
    int result = binding_load(binding, driver, image, &handle, log);
    if (result == DRV_ERROR_OUT_OF_MEMORY && make_room(table, module->context))
        result = binding_load(binding, driver, image, &handle, log);
    nvtx_end();
    COUNTER(table->common, load_ns) += clock_now() - start;

    TRY(buffer_status(&binding->cubin));
    kiln_status status = driver_check(driver, "cuModuleLoadData", result);
    if (status == KILN_OK) {
        module->globals.handle = handle;
    } else {
        error_set("%s, for %s code on device %d", kiln_error_message(), arch_name(image->arch).text,
                  module->context->module_context.device->ordinal);
        load_explain(driver, image, result, log);
    }
    request->refused = load_refuses_code(result);
    return status;
}

/* In the program's turn, if there are any globals. */
static kiln_status load_with_globals(struct module_table *table, struct target *target, struct module *module,
                                     const struct buffer *globals, struct load_request *request)
{
    struct binding binding = {0};
    mutex_lock(table->lock);
    kiln_status status = binding_plan(&binding, &module->globals, globals);
    mutex_unlock(table->lock);
    if (status == KILN_OK)
        status = binding_find_addresses(&binding, &table->devices->driver);
    if (status == KILN_OK)
        status = call_driver(table, module, &binding, request);
    if (status == KILN_OK)
        status = binding_copy_constants(&binding, target);
    binding_free(&binding);
    return status;
}

/* Loads a module that this thread has just added, and wakes those who wait for it. A failure removes it. */
static kiln_status load(struct module_table *table, struct target *target, struct module *module,
                        struct load_request *request)
{
    struct module_owner *owner = request->owner;
    struct turn turn = {.context = module->key.context};
    struct module *unloading = NULL;
    struct buffer globals = {0};

    kiln_status status = globals_list(request->image, owner->has_one_kernel ? request->symbol : NULL, &globals);
    if (globals.size > 0) {
        mutex_lock(table->lock);
        turn_begin(owner->globals, &turn, &table->loaded, table->lock);
        mutex_unlock(table->lock);
    }
    if (status == KILN_OK)
        status = load_with_globals(table, target, module, &globals, request);

    mutex_lock(table->lock);
    if (module->globals.handle)
        module_set_loaded(table, module, request->image);
    if (!module->globals.handle)
        module_remove(table, module);
    else if (status != KILN_OK)
        module_begin_unload(table, module, &unloading);
    if (globals.size > 0)
        turn_end(owner->globals, &turn, &table->loaded);
    pthread_cond_broadcast(&table->loaded);
    mutex_unlock(table->lock);
    buffer_free(&globals);

    finish_unloading(table, unloading);
    if (status == KILN_OK)
        keep_to_budget(table, module->context);
    return status;
}

kiln_status modules_load(struct module_table *table, struct target *target, const struct module_context *module_context,
                         struct load_request *request, struct module **out)
{
    kiln_status status = KILN_OK;

    mutex_lock(table->lock);
    while ((*out = module_find(table, request->owner, module_context->id)) && (*out)->state == MODULE_LOADING &&
           request->may_load)
        pthread_cond_wait(&table->loaded, table->lock);
    bool ready = *out && (*out)->state == MODULE_READY;
    if (ready)
        COUNTER(table->common, module_hits)++;
    else if (request->may_load)
        status = module_add(table, request->owner, module_context, out);
    else
        status = FAIL(KILN_PENDING, "it is not loaded into the target; see kiln_preload");
    mutex_unlock(table->lock);
    return status == KILN_OK && !ready ? load(table, target, *out, request) : status;
}

static kiln_status add_function(struct module_table *table, struct target *target,
                                const struct module_context *module_context, struct load_request *request,
                                struct function **out)
{
    struct module *module;
    struct function_info info;
    unsigned traits;

    ASSERT_NO_LOCKS();
    ASSERT(target->entered);
    TRY(globals_kernel_traits(request->image, request->symbol, &traits));
    TRY(modules_load(table, target, module_context, request, &module));
    mutex_lock(table->lock);
    kiln_status status = module_globals_admit(&module->globals, traits);
    mutex_unlock(table->lock);
    TRY(status);
    status = function_info_read(target, module_context->device, module->globals.handle, module->image, request->symbol,
                                &info);
    /* With lazy loading, this is when the kernel's code takes device memory. */
    if (status == KILN_ERROR_NO_MEMORY && request->may_load && make_room(table, module->context))
        status = function_info_read(target, module_context->device, module->globals.handle, module->image,
                                    request->symbol, &info);
    TRY(status);

    mutex_lock(table->lock);
    status = module_add_function(module, request->functions, &info, out);
    mutex_unlock(table->lock);
    return status;
}

kiln_status modules_bind(struct module_table *table, struct target *target, const struct module_context *module_context,
                         struct load_request *request, struct function **out)
{
    DEFER_CANCELLATION();
    struct load_failure **failures = &request->owner->failures;
    mutex_lock(table->lock);
    kiln_status status =
        request->may_wait ? KILN_OK : load_failures_check(*failures, module_context->id, request->image);
    mutex_unlock(table->lock);
    TRY(status);

    status = add_function(table, target, module_context, request, out);
    mutex_lock(table->lock);
    if (status == KILN_OK)
        load_failures_remove(failures, module_context->id);
    else if (status != KILN_PENDING)
        load_failures_add(failures, module_context->id, request->image, status, request->refused);
    mutex_unlock(table->lock);
    return status;
}
