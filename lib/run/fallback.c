/* Which of a kernel and its fallback a launch runs. */
#include "run/run.h"

#include "cache/lifetime.h"
#include "cache/writes.h"
#include "image/types.h"

kiln_launch_config fallback_config(const kiln_launch_config *config)
{
    const kiln_launch_shape *shape = config->fallback_shape;
    kiln_launch_config own = *config;
    if (shape) {
        own.grid = shape->grid;
        own.block = shape->block;
        own.cluster = shape->cluster;
        own.shared_bytes = shape->shared_bytes;
    }
    return own;
}

kiln_status fallback_check_config(const kiln_kernel *kernel, const kiln_launch_config *config)
{
    kiln_launch_config own = fallback_config(config);
    if (config->fallback->cache != kernel->cache)
        return FAIL(KILN_ERROR_INVALID, "the fallback belongs to another cache");
    if (own.block.x == 0 || (own.grid.x == 0 && config->grid.x > 0))
        return FAIL(KILN_ERROR_INVALID, "fallback_shape has a grid.x or a block.x of 0");
    return launch_attributes_check(&own, &(kiln_dim3){0});
}

/* ---- Their parameters ---- */

/* Among as many as both have. A type that is unknown agrees with any. */
static uint32_t count_alike(const struct function_info *a, const struct function_info *b)
{
    uint32_t count = 0;
    for (; count < a->count && count < b->count; count++) {
        struct slot one = a->slots[count], other = b->slots[count];
        bool is_alike = one.type == other.type || type_fits(one.type, other.type) || type_fits(other.type, one.type);
        if (one.size != other.size || !is_alike)
            break;
    }
    return count;
}

/* For two whose parameters are alike: the first byte of them at which their structs hold other kinds of number. */
static bool find_other_kind(const struct function_info *a, const struct function_info *b, uint32_t *index,
                            uint32_t *offset)
{
    if (!a->has_kinds || !b->has_kinds)
        return false;
    const char *one = (const char *)(a->slots + a->count), *other = (const char *)(b->slots + b->count);
    for (*index = 0; *index < a->count; ++*index) {
        uint32_t size = a->slots[*index].size;
        if (a->slots[*index].type == KILN_TYPE_OTHER && memcmp(one, other, size) != 0)
            for (*offset = 0; *offset < size; ++*offset)
                if (one[*offset] && other[*offset] && one[*offset] != other[*offset])
                    return true;
        one += size;
        other += size;
    }
    return false;
}

/* On a driver that cannot list parameters, a count of 0 may mean that the image does not tell either. */
static bool counts_differ(const struct function_info *a, const struct function_info *b)
{
    return a->count != b->count && (a->known || (a->count > 0 && b->count > 0));
}

static kiln_status compare_parameters(const kiln_kernel *fallback, const struct function *function)
{
    const struct function *other = function_find(&fallback->functions, function->context_id);
    if (!other)
        return KILN_OK;
    const struct function_info *own = &function->info, *its = &other->info;
    if (counts_differ(own, its))
        return FAIL(KILN_ERROR_INVALID, "it takes %u arguments, but its fallback %s takes %u", own->count,
                    fallback->spelling, its->count);
    uint32_t index = count_alike(own, its), unlike, offset;
    if (index == own->count && index == its->count && find_other_kind(own, its, &unlike, &offset))
        return FAIL(KILN_ERROR_INVALID, "for argument %u, its struct and that of its fallback %s differ at byte %u",
                    unlike, fallback->spelling, offset);
    if (index == own->count || index == its->count)
        return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, "for argument %u it takes %s of %u bytes, but its fallback %s takes %s of %u",
                index, type_name(own->slots[index].type).text, own->slots[index].size, fallback->spelling,
                type_name(its->slots[index].type).text, its->slots[index].size);
}

/* ---- Their tables ---- */

static bool may_have_other_tables(const kiln_kernel *fallback, const struct function *function)
{
    const struct module_globals *module = &function->module->globals;
    return module->copies && module->program != &fallback->unit->program->globals;
}

/* With the lock held. This runs for every launch, so it spells the name only if that is needed. */
static bool is_set_in(const kiln_program *program, const struct copy *copy, struct buffer *name)
{
    const struct variable *own = copy->variable,
                          *its = variable_find(&program->globals, own->key.name, own->key.context);
    if (its ? !its->is_set || its->size != own->size || its->start != own->start : !program->writes)
        return false;
    buffer_truncate(name, 0);
    global_append_name(copy->symbol, name);
    for (const struct write *write = its ? NULL : program->writes; write; write = write->next)
        if ((write->context == EVERY_CONTEXT || write->context == own->key.context) &&
            strcmp(write->request.name, buffer_text(name)) == 0)
            return true;
    return its != NULL;
}

/* The swap would go from a table that was filled to one that was not. */
static kiln_status compare_tables(const kiln_kernel *fallback, const struct function *function)
{
    struct buffer name = {0};
    bool differs = false;
    if (!may_have_other_tables(fallback, function))
        return KILN_OK;
    cache_lock(fallback->cache);
    for (const struct copy *copy = function->module->globals.copies; copy && !differs; copy = copy->next_of_module)
        if (copy->is_used && !copy->variable->is_set && !(copy->variable->flags & (GLOBAL_WRITTEN | GLOBAL_CONST)))
            differs = is_set_in(fallback->unit->program, copy, &name);
    mutex_unlock(&fallback->cache->lock);
    kiln_status status = differs ? FAIL(KILN_ERROR_INVALID,
                                        "the variable %s was set only in the program of its fallback %s. Each program "
                                        "has its own, so write it in both",
                                        buffer_text(&name), fallback->spelling)
                                 : buffer_status(&name);
    buffer_free(&name);
    return status;
}

/* ---- Choosing ---- */

bool fallback_is_plainly_alike(const kiln_kernel *fallback, const struct function *function)
{
    const struct function *other = function_find(&fallback->functions, function->context_id);
    uint32_t index, offset;
    return !may_have_other_tables(fallback, function) &&
           (!other || (other->info.count == function->info.count &&
                       count_alike(&other->info, &function->info) == function->info.count &&
                       !find_other_kind(&other->info, &function->info, &index, &offset)));
}

/* For a caller who may wait, and a kernel that is being built. */
static kiln_status wait_if_worth_it(kiln_kernel *kernel, kiln_kernel *fallback, struct target *target,
                                    struct function **out)
{
    bool is_capturing;
    TRY(target_is_capturing(target, &is_capturing));
    if (is_capturing)
        return kernel_function_in(kernel, target, 0, out);
    if (kernel_function_in(fallback, target, KILN_LAUNCH_NO_WAIT | BIND_STARTS_NOTHING, out) == KILN_OK)
        return FAIL(KILN_PENDING, "%s is still being built", kernel->spelling);
    return kernel_function_in(kernel, target, KILN_LAUNCH_NO_WAIT | BIND_AWAITS_STORES, out);
}

kiln_status fallback_choose(kiln_kernel *kernel, const kiln_launch_config *config, struct target *target,
                            struct function **out, kiln_status *outcome)
{
    *outcome = kernel_function_in(kernel, target, config->flags | KILN_LAUNCH_NO_WAIT, out);
    if (*outcome == KILN_PENDING && !(config->flags & (KILN_LAUNCH_NO_WAIT | KILN_LAUNCH_NO_LOAD))) {
        *outcome = wait_if_worth_it(kernel, config->fallback, target, out);
        if (*outcome == KILN_ERROR_CANCELLED)
            return *outcome;
    }
    if (*outcome != KILN_OK)
        return kernel_function_in(config->fallback, target, config->flags, out);
    TRY(kernel_blame(kernel, compare_parameters(config->fallback, *out)));
    return kernel_blame(kernel, compare_tables(config->fallback, *out));
}
