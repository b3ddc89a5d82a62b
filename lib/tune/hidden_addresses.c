#include "tune/hidden_addresses.h"

#include "cache/objects.h"
#include "image/demangle.h"

#include <stdio.h>

enum {
    TABLE_BYTES = 64 << 10, /* searched where the code is seen to write through what it reads */
    GUESSED_BYTES = 512,    /* where it only might, or where the table's end is not known */
};

struct check {
    const struct data *data;
    const struct reach *reach;
    bool has_found;
};

static bool is_wide_integer(uint32_t type)
{
    uint32_t element = type & (KILN_TYPE_ELEMENT_MASK | KILN_TYPE_POINTER);
    return element == KILN_TYPE_INT64 || element == KILN_TYPE_UINT64;
}

/* A buffer, or a variable that is restored; or NULL. */
static const struct guarded *output_at(const struct data *data, uint64_t address)
{
    FOR_EACH_OUTPUT (data, output)
        if (address - output->saved.address < output->saved.size)
            return output;
    return NULL;
}

/* An empty array may have any address. */
static bool is_known(const struct data *data, uint64_t address)
{
    FOR_EACH_OUTPUT (data, output)
        if (output->saved.address == address)
            return true;
    return output_at(data, address) != NULL;
}

/* ---- Searching ---- */

/* The module's variables are restored if they can be written. */
static kiln_status lies_in_variable(const struct check *check, uint64_t word, bool *out)
{
    *out = false;
    for (struct copy *each = check->reach->function->module->globals.copies; each && !*out;
         each = each->next_of_module) {
        uint64_t address;
        TRY(copy_address(&check->data->inspection.target->devices->driver, each, &address));
        *out = word - address < each->variable->size;
    }
    return KILN_OK;
}

static kiln_status search_word(struct check *check, uint64_t word)
{
    struct extent allocation = {0};
    bool is_own = false;
    if (!check->has_found && word > UINT32_MAX && word < (uint64_t)1 << 57 && !is_known(check->data, word))
        TRY(saved_find_allocation(check->data->inspection.target, word, &allocation));
    if (allocation.size > 0)
        TRY(lies_in_variable(check, word, &is_own));
    check->has_found |= allocation.size > 0 && !is_own;
    return KILN_OK;
}

static kiln_status search_host(struct check *check, const char *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size && at < TABLE_BYTES; at += sizeof(uint64_t))
        TRY(search_word(check, reach_word_at(&(kiln_arg){.value = bytes}, at)));
    return KILN_OK;
}

static kiln_status search_device(struct check *check, uint64_t start, uint64_t size, size_t most)
{
    const struct inspection *inspection = &check->data->inspection;
    size_t count;
    TRY(inspection_fetch_words(inspection, (struct extent){start, size}, most, &count));
    return search_host(check, inspection->chunk, count * sizeof(uint64_t));
}

/* The memory that these eight bytes of an argument point to. */
static kiln_status search_behind(struct check *check, const kiln_arg *arg, size_t offset)
{
    const kiln_launch_extras *extras = check->reach->trial->extras;
    for (size_t i = 0; extras && i < extras->upload_count; i++)
        if (extras->uploads[i].address == (const char *)arg->value + offset)
            return search_host(check, extras->uploads[i].data, extras->uploads[i].size);
    uint64_t start = reach_word_at(arg, offset);
    const struct guarded *table = output_at(check->data, start);
    if (table)
        return search_device(check, start, table->saved.address + table->saved.size - start, TABLE_BYTES);
    struct extent allocation = {0};
    if (start > UINT32_MAX && !is_known(check->data, start))
        TRY(saved_find_allocation(check->data->inspection.target, start, &allocation));
    return search_device(check, start, allocation.size ? allocation.start + allocation.size - start : 0, GUESSED_BYTES);
}

/* ---- Where they may be ---- */

static kiln_status refuse(const char *holder)
{
    return FAIL(KILN_ERROR_INVALID,
                "%s holds a device address, and what the kernel writes through it could not be undone. Name all "
                "that it writes as buffers, and set KILN_TUNE_ALL_LISTED",
                holder);
}

static kiln_status check_argument(struct check *check, size_t index)
{
    const struct reach *reach = check->reach;
    const kiln_arg *arg = &reach->trial->args[index];
    for (size_t at = 0; at + sizeof(uint64_t) <= arg->size; at += sizeof(uint64_t)) {
        unsigned uses = pointer_uses_at(reach->uses, index, at);
        uint32_t type = reach_type_at(reach, index, at);
        bool may_write = is_wide_integer(type) ? uses & (POINTER_WRITTEN | POINTER_ESCAPES) : uses & POINTER_WRITTEN;
        if (may_write && !reach_is_uploaded(reach->trial, (const char *)arg->value + at))
            TRY(search_word(check, reach_word_at(arg, at)));
        if (uses & POINTER_LEADS_ON)
            TRY(search_behind(check, arg, at));
    }
    char name[32];
    snprintf(name, sizeof name, "argument %zu", index);
    return check->has_found ? refuse(name) : KILN_OK;
}

/* The code may do more with one of 64-bit integers than it is seen to. */
static kiln_status check_buffer(struct check *check, const struct guarded *buffer)
{
    if (is_wide_integer(buffer->given.type) && (buffer->reach & (POINTER_READ | POINTER_ESCAPES)) &&
        !(buffer->given.flags & KILN_BUFFER_READ_ONLY))
        TRY(search_device(check, buffer->saved.address, buffer->saved.size, GUESSED_BYTES));
    return check->has_found ? refuse(buffer->given.name) : KILN_OK;
}

static kiln_status check_variable(struct check *check, struct copy *copy)
{
    uint64_t address;
    TRY(copy_address(&check->data->inspection.target->devices->driver, copy, &address));
    TRY(search_device(check, address, copy->variable->size, TABLE_BYTES));
    if (!check->has_found)
        return KILN_OK;
    struct buffer name = {0};
    buffer_printf(&name, "the variable ");
    global_append_name(copy->symbol, &name);
    kiln_status status = refuse(buffer_text(&name));
    buffer_free(&name);
    return status;
}

kiln_status hidden_addresses_check(const struct data *data, const struct reach *reach)
{
    struct check check = {.data = data, .reach = reach};
    if (data->desc->flags & KILN_TUNE_ALL_LISTED)
        return KILN_OK;
    for (size_t i = 0; i < reach->trial->arg_count && i < reach->function->info.count; i++)
        TRY(check_argument(&check, i));
    FOR_EACH_OUTPUT (data, buffer)
        if (!buffer->is_variable)
            TRY(check_buffer(&check, buffer));
    if (pointer_uses_at(reach->uses, POINTERS_OF_VARIABLES, 0) & (POINTER_LEADS_ON | POINTER_ESCAPES))
        for (struct copy *each = reach->function->module->globals.copies; each; each = each->next_of_module)
            if (each->is_used)
                TRY(check_variable(&check, each));
    return KILN_OK;
}
