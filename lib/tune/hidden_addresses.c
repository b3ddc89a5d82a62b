#include "tune/hidden_addresses.h"

#include "cache/objects.h"
#include "image/demangle.h"
#include "tune/ordered.h"

#include <stdio.h>

/* Memory that only might be a table is searched until so many large numbers were no addresses. Among many more, random
 * bytes would come to look like one. */
enum { MOST_STRANGERS = 8192 };

struct known {
    uint64_t start;
    uint64_t end; /* the furthest of its own and of those before it */
};

struct check {
    const struct data *data;
    const struct reach *reach;
    struct buffer known;     /* the buffers and the module's variables, which are restored if they can be written */
    uint64_t strangers_left; /* in the present search */
    bool has_found;
};

static bool is_wide_integer(uint32_t type)
{
    uint32_t element = type & (KILN_TYPE_ELEMENT_MASK | KILN_TYPE_POINTER);
    return element == KILN_TYPE_INT64 || element == KILN_TYPE_UINT64;
}

static kiln_status list_known(struct check *check)
{
    FOR_EACH_OUTPUT (check->data, output) {
        struct known buffer = {output->saved.address, output->saved.address + output->saved.size};
        buffer_append(&check->known, &buffer, sizeof buffer);
    }
    for (struct copy *each = check->reach->function->module->globals.copies; each; each = each->next_of_module) {
        uint64_t start;
        TRY(copy_address(&check->data->inspection.target->devices->driver, each, &start));
        buffer_append(&check->known, &(struct known){start, start + each->variable->size}, sizeof(struct known));
    }
    TRY(buffer_status(&check->known));
    struct known *all = (struct known *)check->known.data;
    size_t count = check->known.size / sizeof *all;
    ordered_sort(all, count, sizeof *all);
    for (size_t i = 1; i < count; i++)
        all[i].end = all[i].end > all[i - 1].end ? all[i].end : all[i - 1].end;
    return KILN_OK;
}

/* Of the known memory that holds the address, or 0. An empty array holds its own address, which may be any. */
static kiln_status find_known_end(struct check *check, uint64_t address, uint64_t *end)
{
    if (check->known.size == 0)
        TRY(list_known(check));
    const struct known *all = (const struct known *)check->known.data;
    size_t count = ordered_count_below(all, check->known.size / sizeof *all, sizeof *all, address + 1);
    *end = count > 0 && (address < all[count - 1].end || address == all[count - 1].start) ? all[count - 1].end : 0;
    return KILN_OK;
}

/* ---- Searching ---- */

static kiln_status search_word(struct check *check, uint64_t word)
{
    struct extent allocation = {0};
    uint64_t known_end = 0;
    if (check->has_found || word <= UINT32_MAX)
        return KILN_OK;
    if (word < (uint64_t)1 << 57) {
        TRY(find_known_end(check, word, &known_end));
        if (!known_end)
            TRY(saved_find_allocation(check->data->inspection.target, word, &allocation));
    }
    check->has_found = allocation.size > 0;
    /* One known address shows that it is a table. */
    check->strangers_left = known_end ? UINT64_MAX : check->strangers_left - 1;
    return KILN_OK;
}

static bool goes_on(const struct check *check)
{
    return !check->has_found && check->strangers_left > 0;
}

static kiln_status search_host(struct check *check, const char *bytes, size_t size)
{
    for (size_t at = 0; at + sizeof(uint64_t) <= size && goes_on(check); at += sizeof(uint64_t))
        TRY(search_word(check, reach_word_at(bytes, at)));
    return KILN_OK;
}

static kiln_status search_device(struct check *check, uint64_t start, uint64_t size, bool is_table)
{
    const struct inspection *inspection = &check->data->inspection;
    uint64_t end = start + size;
    check->strangers_left = is_table ? UINT64_MAX : MOST_STRANGERS;
    for (uint64_t at = start + -start % sizeof(uint64_t); at < end && goes_on(check); at += CHUNK_BYTES) {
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
    uint64_t start = reach_word_at(arg->value, offset), end;
    TRY(find_known_end(check, start, &end));
    return end ? search_device(check, start, end - start, true) : search_word(check, start);
}

/* ---- Where they may be ---- */

static kiln_status refuse(const char *holder, const char *holds)
{
    return FAIL(KILN_ERROR_INVALID,
                "%s %s a device address, and what the kernel writes through it could not be undone. Name all "
                "that it writes as buffers, and set KILN_TUNE_ALL_LISTED",
                holder, holds);
}

static kiln_status check_argument(struct check *check, size_t index)
{
    const struct reach *reach = check->reach;
    const kiln_arg *arg = &reach->trial->args[index];
    check->strangers_left = UINT64_MAX;
    for (size_t at = 0; at + sizeof(uint64_t) <= arg->size; at += sizeof(uint64_t)) {
        unsigned uses = pointer_uses_at(reach->uses, index, at);
        uint32_t type = reach_type_at(reach, index, at);
        bool may_write = is_wide_integer(type) ? uses & (POINTER_WRITTEN | POINTER_ESCAPES) : uses & POINTER_WRITTEN;
        if (may_write)
            TRY(search_word(check, reach_word_at(arg->value, at)));
        if (uses & POINTER_LEADS_ON)
            TRY(search_behind(check, arg, at));
    }
    char name[32];
    snprintf(name, sizeof name, "argument %zu", index);
    return check->has_found ? refuse(name, "holds") : KILN_OK;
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

/* In a function that it calls, or by an address that it finds behind a loaded one. */
static bool may_write_through_unseen(const struct reach *reach)
{
    return (pointer_uses_at(reach->uses, POINTERS_OF_VARIABLES, 0) & POINTER_ESCAPES) ||
           (pointer_uses_at(reach->uses, POINTERS_LOADED, 0) & POINTER_LEADS_ON);
}

static kiln_status check_buffer(struct check *check, const struct guarded *buffer)
{
    /* Of a column that the code is followed to, a look at the start is enough. */
    uint64_t most = buffer->reach & POINTER_ESCAPES ? UINT64_MAX : MOST_STRANGERS * sizeof(uint64_t);
    if (!may_be_table(buffer) || (buffer->given.flags & KILN_BUFFER_READ_ONLY))
        return KILN_OK;
    TRY(search_device(check, buffer->saved.address, buffer->saved.size < most ? buffer->saved.size : most, false));
    if (check->has_found)
        return refuse(buffer->given.name, "holds");
    bool is_cut_short = check->strangers_left == 0 && buffer->saved.size > MOST_STRANGERS * sizeof(uint64_t);
    return is_cut_short && (buffer->reach & POINTER_ESCAPES) && may_write_through_unseen(check->reach)
               ? refuse(buffer->given.name, "may hold")
               : KILN_OK;
}

static kiln_status check_variable(struct check *check, struct copy *copy)
{
    uint64_t address;
    TRY(copy_address(&check->data->inspection.target->devices->driver, copy, &address));
    TRY(search_device(check, address, copy->variable->size, true));
    if (!check->has_found)
        return KILN_OK;
    struct buffer name = {0};
    buffer_printf(&name, "the variable ");
    global_append_name(copy->symbol, &name);
    kiln_status status = refuse(buffer_text(&name), "holds");
    buffer_free(&name);
    return status;
}

static kiln_status check_all(struct check *check)
{
    const struct reach *reach = check->reach;
    for (size_t i = 0; i < reach->trial->arg_count && i < reach->function->info.count; i++)
        TRY(check_argument(check, i));
    FOR_EACH_OUTPUT (check->data, buffer)
        if (!buffer->is_variable)
            TRY(check_buffer(check, buffer));
    unsigned uses = pointer_uses_at(reach->uses, POINTERS_OF_VARIABLES, 0);
    if (uses & (POINTER_LEADS_ON | POINTER_ESCAPES))
        for (struct copy *each = reach->function->module->globals.copies; each; each = each->next_of_module)
            if (each->is_used)
                TRY(check_variable(check, each));
    return KILN_OK;
}

kiln_status hidden_addresses_check(const struct data *data, const struct reach *reach)
{
    struct check check = {.data = data, .reach = reach};
    kiln_status status = data->desc->flags & KILN_TUNE_ALL_LISTED ? KILN_OK : check_all(&check);
    buffer_free(&check.known);
    return status;
}
