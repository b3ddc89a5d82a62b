#include "tune/data.h"

#include "cache/objects.h"
#include "image/demangle.h"
#include "image/variable_type.h"

#include <stdlib.h>

static struct guarded *add_output(struct data *data)
{
    struct guarded *output = calloc(1, sizeof *output);
    if (output) {
        output->may_leave = SIZE_MAX;
        DL_APPEND(data->outputs, output);
    }
    return output;
}

kiln_status data_restore(struct data *data)
{
    data->is_dirty = true;
    FOR_EACH_OUTPUT (data, output)
        TRY(saved_put_back(data->inspection.target, &output->saved));
    data->is_dirty = false;
    return KILN_OK;
}

/* ---- Variables ---- */

static bool is_scratch(const kiln_tune_desc *desc, const char *name)
{
    for (size_t i = 0; i < desc->scratch_variable_count; i++)
        if (strcmp(desc->scratch_variables[i], name) == 0)
            return true;
    return false;
}

/* It is as lenient as the caller is with a buffer of its type. */
static void borrow_tolerance(const kiln_tune_desc *desc, kiln_buffer *variable)
{
    for (const kiln_buffer *each = desc->buffers; each < desc->buffers + desc->buffer_count; each++) {
        if ((each->flags & KILN_BUFFER_TOLERANCE) && !((each->type ^ variable->type) & KILN_TYPE_ELEMENT_MASK)) {
            variable->flags |= KILN_BUFFER_TOLERANCE;
            variable->relative = each->relative;
            variable->absolute = each->absolute;
        }
    }
}

static kiln_status add_variable(struct data *data, const struct image *image, const char *symbol, struct hash key,
                                struct guarded **out)
{
    struct variable_type type;
    struct buffer name = {0};
    TRY(variable_type_read(image, symbol, &type));
    struct guarded *output = *out = add_output(data);
    if (!output)
        return FAIL_NO_MEMORY();
    global_append_name(symbol, &name);
    output->is_variable = true;
    output->key = key;
    output->given.name = output->label = string_printf("the variable %s", buffer_text(&name));
    output->given.type = type.word;
    bool is_pointer = (type.word & KILN_TYPE_ELEMENT_MASK) == KILN_TYPE_ADDRESS;
    output->given.flags = is_pointer || is_scratch(data->desc, buffer_text(&name)) ? KILN_BUFFER_SCRATCH : 0;
    output->may_be_own = string_starts_with(symbol_without_file(symbol), "_ZZ") || strchr(buffer_text(&name), '<');
    borrow_tolerance(data->desc, &output->given);
    bool has_name = !name.failed && output->label;
    buffer_free(&name);
    HASH_ADD(hh, data->variables, key, sizeof key, output);
    return has_name && HASH_ADDED(output) ? KILN_OK : FAIL_NO_MEMORY();
}

static bool lies_in_buffer(const kiln_tune_desc *desc, uint64_t address)
{
    for (size_t i = 0; i < desc->buffer_count; i++)
        if (address - (uintptr_t)desc->buffers[i].address < desc->buffers[i].size)
            return true;
    return false;
}

static kiln_status save_variable(struct data *data, const struct image *image, struct copy *copy)
{
    const struct variable *variable = copy->variable;
    struct guarded *output;
    HASH_FIND(hh, data->variables, &variable->key.name, sizeof output->key, output);
    if (!output)
        TRY(add_variable(data, image, copy->symbol, variable->key.name, &output));
    TRY(copy_address(&data->inspection.target->devices->driver, copy, &output->saved.address));
    /* One whose size depends on the configuration is a workspace. Of one in a buffer, the caller has said what it is.
     */
    if ((output->saved.size && output->saved.size != variable->size) ||
        lies_in_buffer(data->desc, output->saved.address)) {
        output->given.flags |= KILN_BUFFER_SCRATCH;
        guarded_forget(output);
    }
    output->saved.size = variable->size;
    return saved_make(data->inspection.target, &output->saved);
}

static kiln_status save_variables(struct data *data, kiln_cache *cache, const struct function *function)
{
    for (struct copy *each = function->module->globals.copies; each; each = each->next_of_module) {
        mutex_lock(&cache->lock);
        unsigned flags = each->variable->flags;
        mutex_unlock(&cache->lock);
        if ((flags & (GLOBAL_WRITTEN | GLOBAL_UNSEEN)) && !(flags & (GLOBAL_CONSTANT | GLOBAL_CONST)) &&
            each->variable->size > 0)
            TRY(save_variable(data, function->module->image, each));
    }
    return KILN_OK;
}

/* ---- Buffers ---- */

static kiln_status save_buffer(struct data *data, struct guarded *output)
{
    if (output->saved.copy || output->saved.size == 0 || (output->given.flags & KILN_BUFFER_READ_ONLY))
        return KILN_OK;
    TRY(saved_make(data->inspection.target, &output->saved));
    if (output->given.reference)
        TRY(guarded_expect(&data->inspection, output, (uintptr_t)output->given.reference));
    else if (data->has_reference || data->has_passed)
        TRY(guarded_expect(&data->inspection, output, output->saved.address));
    output->held_the_answer &= !data->has_passed;
    output->held_a_part &= !data->has_passed;
    return KILN_OK;
}

kiln_status data_save_all(struct data *data, kiln_cache *cache, const struct reach *reach)
{
    TRY(data_begin(data, cache, reach));
    FOR_EACH_OUTPUT (data, output)
        TRY(save_buffer(data, output));
    return KILN_OK;
}

kiln_status data_take_reference(struct data *data)
{
    data->has_reference = true;
    FOR_EACH_OUTPUT (data, output) {
        if (output->is_variable || !output->saved.copy || output->given.reference)
            continue;
        TRY(guarded_expect(&data->inspection, output, output->saved.address));
        /* An input is saved again only if a kernel may write it. */
        if (output->is_unchanged) {
            saved_discard(data->inspection.target, &output->saved);
            guarded_forget(output);
        }
    }
    return KILN_OK;
}

/* ---- Around a configuration's launches ---- */

kiln_status data_begin(struct data *data, kiln_cache *cache, const struct reach *reach)
{
    TRY(reach_check_listed(reach, data->desc));
    FOR_EACH_OUTPUT (data, output) {
        if (output->is_variable)
            break;
        output->reach = reach_of(reach, &output->given);
        output->ever_reach |= output->reach;
        if ((output->reach & REACH_MAY_WRITE) || output->given.reference)
            TRY(save_buffer(data, output));
    }
    return save_variables(data, cache, reach->function);
}

void data_end(struct data *data)
{
    /* Leaving the data changed is the worst outcome, so a failure gets a second try. */
    if (data->is_dirty)
        (void)data_restore(data);
    for (struct guarded *variable = data->variables; variable; variable = variable->hh.next)
        saved_discard(data->inspection.target, &variable->saved);
}

kiln_status data_create(const struct target *target, const kiln_tune_desc *desc, struct data **out)
{
    struct data *data = *out = calloc(1, sizeof *data);
    if (!data)
        return FAIL_NO_MEMORY();
    data->desc = desc;
    data->inspection = (struct inspection){target, malloc(CHUNK_BYTES)};
    for (size_t i = 0; i < desc->buffer_count; i++) {
        struct guarded *output = add_output(data);
        if (!output)
            return FAIL_NO_MEMORY();
        output->given = desc->buffers[i];
        output->saved = (struct saved){.address = (uintptr_t)output->given.address, .size = output->given.size};
        if (!output->given.name && !(output->given.name = output->label = string_printf("buffer %zu", i)))
            return FAIL_NO_MEMORY();
    }
    return data->inspection.chunk ? KILN_OK : FAIL_NO_MEMORY();
}

void data_destroy(struct data *data_or_null)
{
    if (!data_or_null)
        return;
    HASH_CLEAR(hh, data_or_null->variables);
    for (struct guarded *output = data_or_null->outputs, *next; output; output = next) {
        next = output->next;
        saved_discard(data_or_null->inspection.target, &output->saved);
        guarded_forget(output);
        free(output->label);
        free(output);
    }
    free(data_or_null->inspection.chunk);
    free(data_or_null);
}
