#include "context/module_table.h"

#include <stdlib.h>

/* A context that has only orphans may be dead, and then nothing else would ever take it out of the table. */
enum { MAX_ABANDONED_CONTEXTS = 64 };

/* ---- Functions ---- */

static void function_clear(struct function *function)
{
    function->context_id = FUNCTION_VACANT;
    DL_DELETE2(function->module->functions, function, module_prev, module_next);
    function->module = NULL;
    function_info_free(&function->info);
}

void function_list_finish(struct function_list *list)
{
    for (struct function *function = list->first, *next; function; function = next) {
        next = function->next;
        if (function->module)
            function_clear(function);
        free(function);
    }
}

static struct function *vacant_function(struct function_list *list)
{
    struct function *function = function_find(list, FUNCTION_VACANT);
    if (function)
        return function;
    function = calloc(1, sizeof *function);
    if (function) {
        function->context_id = FUNCTION_VACANT;
        function->next = list->first;
        list->first = function;
    }
    return function;
}

kiln_status module_add_function(struct module *module, struct function_list *list, struct function_info *info,
                                struct function **out)
{
    ASSERT(module->state == MODULE_READY && module->owner && module->owner->holders > 0);
    *out = function_find(list, module->key.context);
    struct function *function = *out ? NULL : vacant_function(list);
    if (!function) {
        function_info_free(info);
        return *out ? KILN_OK : FAIL_NO_MEMORY();
    }
    function->info = *info;
    function->context = module->context->module_context.context;
    function->ordinal = module->context->module_context.device->ordinal;
    function->shared_raised = false;
    function->needs = NEEDS_SETTINGS |
                      (module->globals.copies || module->globals.program->last_write ? NEEDS_WRITES : 0) |
                      (module->globals.has_constants ? NEEDS_GIVING_OUT : 0) |
                      (module->globals.traits & KERNEL_CALLS_GIVEN_CODE ? NEEDS_CODE_CHECK : 0);
    function->is_given_out = false;
    function->last_capture = 0;
    function->module = module;
    DL_APPEND2(module->functions, function, module_prev, module_next);
    function->context_id = module->key.context;
    *out = function;
    return KILN_OK;
}

void module_mark_functions(const struct module *module, unsigned char needs)
{
    struct function *function;
    DL_FOREACH2 (module->functions, function, module_next)
        function->needs |= needs;
}

/* ---- Owners ---- */

static void leave_idle(struct module *module)
{
    if (module->idle_prev)
        DL_DELETE2(module->context->idle, module, idle_prev, idle_next);
    module->idle_prev = module->idle_next = NULL;
}

/* Puts its modules at the back of their idle lists, or takes them off. */
static void place_modules(struct module_owner *owner)
{
    struct module *module;
    DL_FOREACH2 (owner->modules, module, owner_next) {
        leave_idle(module);
        if (owner->holders == 0 && !owner->is_pinned)
            DL_APPEND2(module->context->idle, module, idle_prev, idle_next);
    }
}

void module_owner_hold(struct module_owner *owner)
{
    if (owner->holders++ == 0)
        place_modules(owner);
}

void module_owner_release(struct module_owner *owner)
{
    ASSERT(owner->holders > 0);
    if (--owner->holders == 0)
        place_modules(owner);
}

void module_owner_pin(struct module_owner *owner, bool is_pinned)
{
    owner->is_pinned = is_pinned;
    place_modules(owner);
}

bool module_owner_has_anchor(const struct module_owner *owner)
{
    const struct module *module = owner->modules;
    while (module && !module->globals.is_anchor)
        module = module->owner_next;
    return module != NULL;
}

static void disown(struct module_table *table, struct module *module)
{
    leave_idle(module);
    if (!module->owner)
        return;
    while (module->functions)
        function_clear(module->functions);
    module_globals_leave(&module->globals);
    HASH_DEL(table->modules, module);
    DL_DELETE2(module->owner->modules, module, owner_prev, owner_next);
    module->owner = NULL;
    module->image = NULL;
    module->context->owned_count--;
}

void module_owner_finish(struct module_table *table, struct module_owner *owner)
{
    ASSERT_LOCKED(table->lock);
    ASSERT(owner->holders == 0);
    load_failures_free(&owner->failures);
    while (owner->modules) {
        struct module *module = owner->modules;
        disown(table, module);
        module_cancel_unload(module);
    }
}

void module_table_drop_globals(struct module_table *table, struct program_globals *globals)
{
    struct module_globals *each, *next;
    ASSERT_LOCKED(table->lock);
    DL_FOREACH_SAFE (globals->modules, each, next) {
        if (each->copies) {
            disown(table, module_of_globals(each));
            module_cancel_unload(module_of_globals(each));
        }
    }
}

/* ---- Contexts ---- */

/* Removing the last module frees the context_modules too. */
static void forget(struct module_table *table, struct context_modules *context)
{
    struct module *module, *next;
    DL_FOREACH_SAFE (context->modules, module, next)
        if (module->state == MODULE_READY)
            module_remove(table, module);
}

void module_table_forget(struct module_table *table, cu_context address)
{
    struct context_modules *context, *next;
    ASSERT_LOCKED(table->lock);
    DL_FOREACH_SAFE (table->contexts, context, next)
        if (context->module_context.context == address)
            forget(table, context);
}

static void forget_abandoned(struct module_table *table)
{
    struct context_modules *context, *next;
    size_t count = 0;
    DL_FOREACH (table->contexts, context)
        count += !context->module_context.is_primary && context->owned_count == 0;
    DL_FOREACH_SAFE (table->contexts, context, next) {
        if (count >= MAX_ABANDONED_CONTEXTS && !context->module_context.is_primary && context->owned_count == 0) {
            count--;
            forget(table, context);
        }
    }
}

static struct context_modules *context_for(struct module_table *table, const struct module_context *module_context)
{
    struct context_modules *context;
    DL_SEARCH_SCALAR(table->contexts, context, module_context.id, module_context->id);
    if (context) {
        DL_DELETE(table->contexts, context);
    } else {
        /* The driver reuses addresses, so a new id here means that the old context has gone. */
        module_table_forget(table, module_context->context);
        forget_abandoned(table);
        context = calloc(1, sizeof *context);
        if (!context)
            return NULL;
        *context = (struct context_modules){.module_context = *module_context};
    }
    DL_APPEND(table->contexts, context);
    return context;
}

/* ---- Modules ---- */

struct module *module_find(struct module_table *table, const struct module_owner *owner, cu_id context)
{
    struct module_key key = {owner->hash, context};
    struct module *module;
    ASSERT_LOCKED(table->lock);
    HASH_FIND(hh, table->modules, &key, sizeof key, module);
    return module;
}

kiln_status module_add(struct module_table *table, struct module_owner *owner,
                       const struct module_context *module_context, struct module **out)
{
    ASSERT_LOCKED(table->lock);
    ASSERT(owner->holders > 0 && !module_find(table, owner, module_context->id));
    struct module *module = calloc(1, sizeof *module);
    struct context_modules *context = module ? context_for(table, module_context) : NULL;
    if (!context) {
        free(module);
        return FAIL_NO_MEMORY();
    }
    module->key = (struct module_key){owner->hash, module_context->id};
    module->context = context;
    DL_APPEND(context->modules, module);
    context->count++;

    HASH_ADD(hh, table->modules, key, sizeof module->key, module);
    if (!HASH_ADDED(module)) {
        module_remove(table, module);
        return FAIL_NO_MEMORY();
    }
    module->owner = owner;
    DL_APPEND2(owner->modules, module, owner_prev, owner_next);
    module_globals_enter(&module->globals, owner->globals, module_context->id);
    context->owned_count++;
    *out = module;
    return KILN_OK;
}

void module_set_loaded(struct module_table *table, struct module *module, const struct image *image)
{
    ASSERT_LOCKED(table->lock);
    ASSERT(module->state == MODULE_LOADING);
    module->state = MODULE_READY;
    module->image = image;
    module->size = image->code_size;
    COUNTER(table->common, module_loads)++;
    COUNTER(table->common, modules)++;
    COUNTER(table->common, module_bytes) += module->size;
}

void module_begin_unload(struct module_table *table, struct module *module, struct module **unloading)
{
    ASSERT_LOCKED(table->lock);
    ASSERT(module->state == MODULE_READY);
    disown(table, module);
    module->state = MODULE_UNLOADING;
    module->context->count--;
    LL_PREPEND2(*unloading, module, idle_next);
}

void module_cancel_unload(struct module *module)
{
    module->context->count += module->state == MODULE_UNLOADING;
    module->state = MODULE_READY;
    DL_PREPEND2(module->context->idle, module, idle_prev, idle_next);
}

void module_remove(struct module_table *table, struct module *module)
{
    struct context_modules *context = module->context;
    ASSERT_LOCKED(table->lock);
    disown(table, module);
    COUNTER(table->common, modules) -= module->state != MODULE_LOADING;
    COUNTER(table->common, module_bytes) -= module->size;
    context->count -= module->state != MODULE_UNLOADING;
    DL_DELETE(context->modules, module);
    free(module);
    if (!context->modules) {
        DL_DELETE(table->contexts, context);
        free(context);
    }
}
