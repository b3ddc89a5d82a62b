#include "tune/hidden_addresses.h"

#include "cache/objects.h"
#include "image/demangle.h"

#include <stdio.h>

/* Of memory that only might be a table. In much more, random bytes would come to look like an address. */
enum { GUESSED_BYTES = 64 << 10 };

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

/* An empty array holds its own address, which may be any. */
static void extend_if_within(uint64_t *end, uint64_t address, struct extent known)
{
    if ((address - known.start < known.size || address == known.start) && known.start + known.size > *end)
        *end = known.start + known.size;
}

/* Of the buffer or the module's variable that holds the address, or 0. Those are restored if they can be written. */
static kiln_status find_known_end(const struct check *check, uint64_t address, uint64_t *end)
{
    *end = 0;
    FOR_EACH_OUTPUT (check->data, output)
        extend_if_within(end, address, (struct extent){output->saved.address, output->saved.size});
    for (struct copy *each = check->reach->function->module->globals.copies; each && !*end;
         each = each->next_of_module) {
        struct extent variable = {.size = each->variable->size};
        TRY(copy_address(&check->data->inspection.target->devices->driver, each, &variable.start));
        extend_if_within(end, address, variable);
    }
    return KILN_OK;
}

/* ---- Searching ---- */

static kiln_status search_word(struct check *check, uint64_t word)
{
    struct extent allocation = {0};
    uint64_t known_end;
    if (check->has_found || word <= UINT32_MAX || word >= (uint64_t)1 << 57)
        return KILN_OK;
    TRY(find_known_end(check, word, &known_end));
    if (!known_end)
        TRY(saved_find_allocation(check->data->inspection.target, word, &allocation));
    check->has_found = allocation.size > 0;
    return KILN_OK;
}

static kiln_status search_host(struct check *check, const char *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
        TRY(search_word(check, reach_word_at(&(kiln_arg){.value = bytes}, at)));
    return KILN_OK;
}

static kiln_status search_device(struct check *check, uint64_t start, uint64_t size, uint64_t most)
{
    const struct inspection *inspection = &check->data->inspection;
    uint64_t end = start + (size < most ? size : most);
    for (uint64_t at = start + -start % sizeof(uint64_t); at < end && !check->has_found; at += CHUNK_BYTES) {
        size_t count;
        TRY(inspection_fetch_words(inspection, (struct extent){at, end - at}, CHUNK_BYTES, &count));
        TRY(search_host(check, inspection->chunk, count * sizeof(uint64_t)));
    }
    return KILN_OK;
}

/* All of the table that these eight bytes of an argument point to. One whose end is not known cannot be searched, so
 * its own address counts as a find. */
static kiln_status search_behind(struct check *check, const kiln_arg *arg, size_t offset)
{
    const kiln_launch_extras *extras = check->reach->trial->extras;
    for (size_t i = 0; extras && i < extras->upload_count; i++)
        if (extras->uploads[i].address == (const char *)arg->value + offset)
            return search_host(check, extras->uploads[i].data, extras->uploads[i].size);
    uint64_t start = reach_word_at(arg, offset), end;
    TRY(find_known_end(check, start, &end));
    return end ? search_device(check, start, end - start, UINT64_MAX) : search_word(check, start);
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

/* The code may do more with it than it is seen to. A workspace of bytes holds only what was left there. */
static bool may_be_table(const struct guarded *buffer)
{
    uint32_t element = buffer->given.type & KILN_TYPE_ELEMENT_MASK;
    if (is_wide_integer(buffer->given.type))
        return buffer->reach & (POINTER_READ | POINTER_ESCAPES);
    return number_size(element) == 1 && !is_floating_point(element) && (buffer->reach & POINTER_ESCAPES) &&
           !(buffer->given.flags & KILN_BUFFER_SCRATCH);
}

static kiln_status check_buffer(struct check *check, const struct guarded *buffer)
{
    if (may_be_table(buffer) && !(buffer->given.flags & KILN_BUFFER_READ_ONLY))
        TRY(search_device(check, buffer->saved.address, buffer->saved.size, GUESSED_BYTES));
    return check->has_found ? refuse(buffer->given.name) : KILN_OK;
}

static kiln_status check_variable(struct check *check, struct copy *copy, uint64_t most)
{
    uint64_t address;
    TRY(copy_address(&check->data->inspection.target->devices->driver, copy, &address));
    TRY(search_device(check, address, copy->variable->size, most));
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
    unsigned uses = pointer_uses_at(reach->uses, POINTERS_OF_VARIABLES, 0);
    if (uses & (POINTER_LEADS_ON | POINTER_ESCAPES))
        for (struct copy *each = reach->function->module->globals.copies; each; each = each->next_of_module)
            if (each->is_used)
                TRY(check_variable(&check, each, uses & POINTER_LEADS_ON ? UINT64_MAX : GUESSED_BYTES));
    return KILN_OK;
}
