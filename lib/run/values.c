/* kiln_program_write, kiln_program_read, kiln_kernel_read and kiln_program_variable. */
#include "base/struct_size.h"
#include "cache/declared.h"
#include "cache/kernel.h"
#include "cache/lifetime.h"
#include "cache/program.h"
#include "context/modules.h"
#include "context/target_choose.h"
#include "context/transfer.h"
#include "image/demangle.h"
#include "image/types.h"

#include <inttypes.h>
#include <stdlib.h>

/* A variable of a program, and whatever has to be held for it. */
struct place {
    kiln_program *program;
    const char *name;
    struct image_variable found;
    struct module *module; /* that has it, or NULL; its unit is held */
    bool saw_module;       /* some module was asked */
    kiln_kernel *plain;    /* or NULL; it holds the unit that was built for it */
};

static void place_release(struct place *place)
{
    kiln_cache *cache = place->program->cache;
    if (place->module) {
        cache_lock(cache);
        unit_release(unit_of_owner(place->module->owner));
        cache_unlock(cache);
    }
    kiln_kernel_release(place->plain);
    *place = (struct place){.program = place->program, .name = place->name};
}

/* ---- Finding a variable ---- */

/* The latest come first. */
static void hold_modules(kiln_program *program, cu_id context, size_t most, struct buffer *out)
{
    cache_lock(program->cache);
    for (struct module_globals *each = program->globals.modules; each && most > 0; each = each->next) {
        struct module *module = module_of_globals(each);
        if (module->state != MODULE_READY || (context != EVERY_CONTEXT && context != each->context))
            continue;
        buffer_append(out, &module, sizeof module);
        most--;
        if (!out->failed)
            unit_hold(unit_of_owner(module->owner));
    }
    mutex_unlock(&program->cache->lock);
}

static kiln_status ask_modules(struct place *place, cu_id context, size_t most)
{
    kiln_cache *cache = place->program->cache;
    struct buffer held = {0};
    hold_modules(place->program, context, most, &held);
    struct module **modules = (struct module **)held.data;
    size_t count = held.size / sizeof *modules;
    kiln_status status = held.failed ? FAIL_NO_MEMORY() : KILN_ERROR_NOT_FOUND;
    for (size_t i = 0; i < count && status == KILN_ERROR_NOT_FOUND; i++) {
        status = access_look_up(place->program, modules[i]->image, place->name, &place->found);
        place->module = status == KILN_OK ? modules[i] : NULL;
        place->saw_module = true;
    }
    cache_lock(cache);
    for (size_t i = 0; i < count; i++)
        if (modules[i] != place->module)
            unit_release(unit_of_owner(modules[i]->owner));
    cache_unlock(cache);
    buffer_free(&held);
    return status;
}

/* An instantiation, or a function's static by its lowered name. Every module has the other variables. */
static bool is_in_some_modules_only(const char *name)
{
    return strchr(name, '<') || string_starts_with(name, "_Z");
}

/* KILN_ERROR_NOT_FOUND has a message only if a module was asked. */
static kiln_status find_loaded(struct place *place, cu_id context)
{
    kiln_status status = ask_modules(place, context, 1);
    return status == KILN_ERROR_NOT_FOUND && place->saw_module ? ask_modules(place, context, SIZE_MAX) : status;
}

/* Builds the program's plain kernels, or else this instantiation. */
static kiln_status find_built(struct place *place, struct arch arch, const struct image **image)
{
    kiln_program *program = place->program;
    char *name = strchr(place->name, '<') ? string_printf("&%s", place->name) : strdup(ANY_PLAIN_KERNEL);
    kiln_status status = name ? kiln_kernel_get(program, name, &place->plain) : FAIL_NO_MEMORY();
    free(name);
    TRY(status);
    struct image_request request = {place->plain->unit->recipe, kernel_arch(place->plain, arch), NULL};
    TRY(scheduler_get(program->cache->scheduler, request, image));
    kernel_record(place->plain);
    return access_look_up(program, *image, place->name, &place->found);
}

static kiln_status find_nearest(struct place *place)
{
    struct arch arch;
    const struct image *image;
    TRY(devices_nearest_arch(&place->program->cache->devices, &arch));
    return find_built(place, arch, &image);
}

/* Loads them too, unless a module in the context has the variable. */
static kiln_status find_or_load(struct place *place, struct target *target)
{
    kiln_cache *cache = place->program->cache;
    struct load_request request = {.may_load = true, .may_wait = true};
    struct module_context context;
    struct module *module;
    struct arch arch;
    TRY(target_find_module_context(target, &context));
    kiln_status status = find_loaded(place, context.id);
    if (status != KILN_ERROR_NOT_FOUND)
        return status;
    TRY(device_arch(&cache->devices, context.device, &arch));
    TRY(find_built(place, arch, &request.image));

    struct unit *unit = place->plain->unit;
    request.owner = &unit->owner;
    TRY(modules_load(&cache->modules, target, &context, &request, &module));
    cache_lock(cache);
    unit_hold(unit);
    cache_unlock(cache);
    place->module = module;
    return access_look_up(place->program, module->image, place->name, &place->found);
}

/* The probe cannot foresee a variable template's instantiations, so the text has to tell their type. */
static kiln_status complete_type(struct place *place)
{
    struct variable_type *type = &place->found.type;
    struct declared declared;
    if (type->word || !strchr(place->name, '<'))
        return KILN_OK;
    TRY(declared_find(place->program, place->name, &declared));
    type->word = declared.type;
    type->rank = declared.element_size && place->found.global.size > declared.element_size;
    type->extents[0] = type->rank ? place->found.global.size / declared.element_size : 0;
    return KILN_OK;
}

/* ---- Writing ---- */

/* Against a module if one has the variable, and else against the text. Only a name that the text does not seem to
 * declare waits for a compile, which most likely refuses it. */
static kiln_status check_write(struct place *place, const struct write_request *request, cu_id context)
{
    struct declared declared;
    cache_lock(place->program->cache);
    writes_forget_wrong(place->program, place->name);
    mutex_unlock(&place->program->cache->lock);

    kiln_status status = find_loaded(place, context);
    if (status == KILN_ERROR_NOT_FOUND && (!place->saw_module || is_in_some_modules_only(place->name))) {
        TRY(declared_find(place->program, place->name, &declared));
        if (declared.exists)
            return write_check(request, declared.type, declared.size);
        status = find_nearest(place);
    }
    TRY(status);
    TRY(complete_type(place));
    return write_check(request, place->found.type.word, place->found.global.size);
}

/* The data's own memory names a context too, as a launch's pointer does. */
static kiln_status choose_target(kiln_cache *cache, const kiln_target *named, const void *data, struct target *target,
                                 bool *is_plain_host)
{
    kiln_arg pointer = {.value = &data, .size = sizeof data, .flags = KILN_ARG_DEVICE_POINTER};
    struct memory_owner owner;
    TRY(devices_start(&cache->devices));
    TRY(memory_find_owner(&cache->devices.driver, &pointer, &owner));
    *is_plain_host = owner.unknown;
    return target ? target_choose(&cache->devices, named, &pointer, owner.unknown ? 0 : 1, target) : KILN_OK;
}

static kiln_status fetch(struct target *target, const struct write_request *request, struct write *write)
{
    TRY(target_enter(target));
    TRY(transfers_wait(target, !target->stream));
    return transfers_run(
        target, &(struct memory_move){(uintptr_t)write->request.data, (uintptr_t)request->data, request->size}, 1);
}

/* The target is NULL for data in plain host memory. */
static kiln_status keep_write(kiln_program *program, const struct write_request *request, cu_id context,
                              struct target *target_or_null)
{
    struct write *write = write_create(program, request, context);
    if (!write)
        return FAIL_NO_MEMORY();
    kiln_status status = target_or_null ? fetch(target_or_null, request, write) : KILN_OK;
    if (!target_or_null)
        memcpy((void *)write->request.data, request->data, request->size);
    cache_lock(program->cache);
    if (status == KILN_OK)
        writes_add(program, write);
    else
        write_release(program, write);
    cache_unlock(program->cache);
    return status;
}

static kiln_status write_in_one(struct place *place, const kiln_target *named, const struct write_request *request,
                                struct target *target)
{
    struct module_context context;
    bool is_plain_host, is_capturing;
    TRY(choose_target(place->program->cache, named, request->data, target, &is_plain_host));
    TRY(target_find_module_context(target, &context));
    TRY(check_write(place, request, context.id));
    if (place->module)
        return access_write(place->module, target, &place->found.global, request);
    TRY(target_is_capturing(target, &is_capturing));
    return keep_write(place->program, request, context.id, is_plain_host && !is_capturing ? NULL : target);
}

/* ---- Writing in every context ---- */

static bool runs_unseen(const struct module *module, const struct variable *variable)
{
    const struct function *function = module->functions;
    while (function && !function->is_given_out && !(function->last_capture && module->owner->graphs > 0))
        function = function->module_next;
    return variable->is_exposed || function;
}

/* A context that cannot be entered now gets the write at its next launch, which must then be one that kiln sees. */
static kiln_status check_reach(const struct variable *variable, const struct module *module, cu_context current)
{
    const struct module_context *context = &module->context->module_context;
    TRY(variable_check_whole(variable));
    if (context->is_primary || context->context == current || !runs_unseen(module, variable))
        return KILN_OK;
    return FAIL(
        KILN_ERROR_CONTEXT,
        "context %p uses the variable through a graph, an address or a CUfunction, and kiln cannot tell whether "
        "that context still exists; write in each context, or call kiln_cache_forget_context if it has gone",
        (void *)context->context);
}

/* Lists the contexts that have the variable. */
static kiln_status list_contexts(const struct place *place, cu_context current, struct buffer *out)
{
    const struct program_globals *globals = &place->program->globals;
    for (struct module_globals *each = globals->modules; each; each = each->next) {
        const struct variable *variable = variable_find(globals, place->found.global.key, each->context);
        const struct module *module = module_of_globals(each);
        if (!variable || !each->copies)
            continue;
        TRY(check_reach(variable, module, current));
        if (variable->copies->module == each)
            buffer_append(out, &module->context->module_context, sizeof(struct module_context));
    }
    return buffer_status(out);
}

static kiln_status wait_in(struct target *target, void *user)
{
    const struct place *place = user;
    return access_wait(place->program, target, &place->found.global);
}

static kiln_status revisit_each(struct place *place, const struct buffer *contexts,
                                kiln_status (*step)(struct target *, void *))
{
    for (size_t at = 0; at < contexts->size; at += sizeof(struct module_context))
        TRY(target_revisit(&place->program->cache->devices, (const struct module_context *)(contexts->data + at), step,
                           place));
    return KILN_OK;
}

static kiln_status catch_up_in(struct target *target, void *user)
{
    const struct place *asked = user;
    struct place place = {.program = asked->program, .name = asked->name};
    kiln_status status = find_loaded(&place, target->id);
    if (status == KILN_OK)
        status = access_catch_up(place.module, target, &place.found.global);
    place_release(&place);
    return status == KILN_ERROR_NOT_FOUND ? KILN_OK : status;
}

static kiln_status write_in_all(struct place *place, const struct write_request *request, struct target *target,
                                struct buffer *contexts)
{
    kiln_cache *cache = place->program->cache;
    bool is_plain_host;
    cu_context current;
    TRY(choose_target(cache, NULL, request->data, NULL, &is_plain_host));
    TRY(DRIVER_CALL(&cache->devices.driver, cuCtxGetCurrent, &current));
    TRY(check_write(place, request, EVERY_CONTEXT));

    cache_lock(cache);
    kiln_status status = place->module ? list_contexts(place, current, contexts) : KILN_OK;
    mutex_unlock(&cache->lock);
    TRY(status);
    /* A write that is refused must not be kept. */
    TRY(revisit_each(place, contexts, wait_in));
    if (!is_plain_host)
        TRY(choose_target(cache, NULL, request->data, target, &is_plain_host));
    TRY(target_leave(target, keep_write(place->program, request, EVERY_CONTEXT, is_plain_host ? NULL : target)));
    return revisit_each(place, contexts, catch_up_in);
}

/* ---- The calls ---- */

/* A write is kept by name, and must find its variable in any module. Only a compile can tell which instantiation is
 * meant by `table<real>`, so that name gives way to the compiler's. */
static kiln_status settle_name(struct place *place, struct buffer *name)
{
    struct declared declared;
    struct buffer settled = {0};
    if (!strchr(place->name, '<') || !program_with_templates(place->program))
        return KILN_OK;
    kiln_status status = find_loaded(place, EVERY_CONTEXT);
    if (status == KILN_ERROR_NOT_FOUND) {
        TRY(declared_find(place->program, place->name, &declared));
        if (declared.exists && !declared.is_vague)
            return KILN_OK;
        status = find_nearest(place);
    }
    TRY(status);
    if (demangle_name(place->found.global.symbol, &settled) && !settled.failed) {
        buffer_truncate(name, 0);
        buffer_append(name, settled.data, settled.size);
    }
    name->failed |= settled.failed;
    buffer_free(&settled);
    place->name = buffer_text(name);
    place_release(place);
    return buffer_status(name);
}

static kiln_status begin(kiln_program *program, const char *spelling, struct buffer *name, struct place *place)
{
    *place = (struct place){.program = program};
    TRY(program_spell(program, spelling, false, name));
    place->name = name->data;
    return settle_name(place, name);
}

static kiln_status end(struct place *place, struct buffer *name, kiln_status status)
{
    place_release(place);
    buffer_free(name);
    return status == KILN_OK ? KILN_OK : FAIL(status, "%s: %s", place->program->label, kiln_error_message());
}

static kiln_status check_size(size_t size)
{
    return size > 0 ? KILN_OK : FAIL(KILN_ERROR_INVALID, "the size of a variable's data is 0");
}

kiln_status kiln_program_write(kiln_program *program, const kiln_target *named, const char *name, const void *data,
                               size_t size, uint32_t flags)
{
    DEFER_CANCELLATION();
    struct buffer spelt = {0}, contexts = {0};
    struct target target = {0};
    struct place place;
    REQUIRE(program);
    REQUIRE(name);
    TRY(check_size(size));
    REQUIRE(data);
    TRY(cache_check(program->cache));
    if (flags & ~((TYPE_BITS & ~(uint32_t)KILN_TYPE_POINTER) | KILN_WRITE_ALL_CONTEXTS | KILN_WRITE_WHOLE))
        return FAIL(KILN_ERROR_INVALID, "kiln_program_write has unknown flags");
    if (named && (flags & KILN_WRITE_ALL_CONTEXTS))
        return FAIL(KILN_ERROR_INVALID, "a write for all contexts takes no target");

    kiln_status status = begin(program, name, &spelt, &place);
    struct write_request request = {place.name, data, size, flags};
    if (status == KILN_OK)
        status = flags & KILN_WRITE_ALL_CONTEXTS ? write_in_all(&place, &request, &target, &contexts)
                                                 : write_in_one(&place, named, &request, &target);
    buffer_free(&contexts);
    return end(&place, &spelt, target_leave(&target, status));
}

/* The place is left without a module if the kernel's has no such variable. */
static kiln_status find_in_kernel(struct place *place, kiln_kernel *kernel, struct target *target)
{
    struct function *function;
    TRY(kernel_function_in(kernel, target, 0, &function));
    kiln_status status = access_look_up(place->program, function->module->image, place->name, &place->found);
    if (status != KILN_OK)
        return status == KILN_ERROR_NOT_FOUND ? KILN_OK : status;
    cache_lock(kernel->cache);
    unit_hold(unit_of_owner(function->module->owner));
    cache_unlock(kernel->cache);
    place->module = function->module;
    return KILN_OK;
}

struct read_request {
    kiln_kernel *kernel; /* or NULL */
    const kiln_target *named;
    void *data;
    size_t size;
    uint32_t type;
};

static kiln_status read_in(struct place *place, const struct read_request *request, struct target *target)
{
    bool is_plain_host;
    TRY(choose_target(place->program->cache, request->named, request->data, target, &is_plain_host));
    if (request->kernel)
        TRY(find_in_kernel(place, request->kernel, target));
    bool is_kernels = place->module != NULL;
    if (!is_kernels)
        TRY(find_or_load(place, target));
    TRY(write_check(&(struct write_request){place->name, request->data, request->size, request->type & TYPE_BITS},
                    place->found.type.word & ~(uint32_t)KILN_TYPE_CONST, 0));
    if (request->size > place->found.global.size)
        return FAIL(KILN_ERROR_INVALID, "%s has %" PRIu64 " bytes, but %zu were asked for", place->name,
                    place->found.global.size, request->size);
    return access_read(place->module, target, &place->found.global, is_kernels, request->data, request->size);
}

static kiln_status read_variable(kiln_program *program, const char *name, const struct read_request *request)
{
    DEFER_CANCELLATION();
    struct buffer spelt = {0};
    struct target target = {0};
    struct place place;
    const void *data = request->data;
    REQUIRE(name);
    TRY(check_size(request->size));
    REQUIRE(data);
    TRY(cache_check(program->cache));
    kiln_status status = begin(program, name, &spelt, &place);
    if (status == KILN_OK)
        status = read_in(&place, request, &target);
    return end(&place, &spelt, target_leave(&target, status));
}

kiln_status kiln_program_read(kiln_program *program, const kiln_target *named, const char *name, void *data,
                              size_t size, uint32_t type)
{
    REQUIRE(program);
    return read_variable(program, name, &(struct read_request){NULL, named, data, size, type});
}

kiln_status kiln_kernel_read(kiln_kernel *kernel, const kiln_target *named, const char *name, void *data, size_t size,
                             uint32_t type)
{
    TRY(kernel_check(kernel));
    return read_variable(kernel->unit->program, name, &(struct read_request){kernel, named, data, size, type});
}

static kiln_status describe_variable(struct place *place)
{
    kiln_status status = find_loaded(place, EVERY_CONTEXT);
    if (status == KILN_ERROR_NOT_FOUND && (!place->saw_module || is_in_some_modules_only(place->name)))
        status = find_nearest(place);
    TRY(status);
    return complete_type(place);
}

kiln_status kiln_program_variable(kiln_program *program, const char *name, kiln_variable *out)
{
    struct buffer spelt = {0};
    struct place place;
    REQUIRE(program);
    REQUIRE(name);
    REQUIRE(out);
    TRY(cache_check(program->cache));
    kiln_status status = begin(program, name, &spelt, &place);
    if (status == KILN_OK)
        status = describe_variable(&place);
    const struct variable_type *type = &place.found.type;
    kiln_variable found = {.size = place.found.global.size, .type = type->word, .rank = type->rank};
    memcpy(found.extents, type->extents, sizeof found.extents);
    TRY(end(&place, &spelt, status));
    return struct_size_write(out, &found, sizeof found, "kiln_variable");
}
