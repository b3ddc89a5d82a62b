#include "tune/addresses.h"

#include "context/target_choose.h"

enum { LOOKED_AT = 64 }; /* words at the start of a buffer */

static kiln_status is_address(const struct data *data, uint64_t word, bool *out)
{
    struct memory_owner owner = {.unknown = true};
    if (word > UINT32_MAX && word < (uint64_t)1 << 57)
        TRY(memory_find_owner(&data->inspection.target->devices->driver, &(kiln_arg)KILN_PTR(word), &owner));
    *out = !owner.unknown;
    return KILN_OK;
}

static bool is_wide_integer(uint32_t type)
{
    uint32_t element = type & KILN_TYPE_ELEMENT_MASK;
    return element == KILN_TYPE_INT64 || element == KILN_TYPE_UINT64;
}

/* A caller who has listed some of what they lead to is taken to have listed all that is written. */
kiln_status addresses_check_tables(const struct data *data)
{
    const struct guarded *table = NULL;
    uint64_t words[LOOKED_AT];
    FOR_EACH_OUTPUT (data, buffer) {
        size_t count = buffer->saved.size < sizeof words ? buffer->saved.size / sizeof *words : LOOKED_AT;
        if (buffer->is_variable || !is_wide_integer(buffer->given.type) ||
            (buffer->given.flags & KILN_BUFFER_READ_ONLY))
            continue;
        TRY(saved_download(data->inspection.target, words, buffer->saved.address, count * sizeof *words));
        for (size_t i = 0; i < count; i++) {
            bool leads_on;
            TRY(is_address(data, words[i], &leads_on));
            if (leads_on && reach_is_listed(data->desc, words[i]))
                return KILN_OK;
            table = leads_on && !table ? buffer : table;
        }
    }
    return table ? FAIL(KILN_ERROR_INVALID,
                        "%s holds device addresses, and what is written through them could not be undone. Name those "
                        "arrays as written; or, if none is, mark the table as read-only",
                        table->given.name)
                 : KILN_OK;
}

kiln_status addresses_check_arguments(const struct data *data, const struct reach *reach)
{
    const kiln_trial *trial = reach->trial;
    for (size_t i = 0; i < trial->arg_count && i < reach->function->info.count; i++) {
        uint32_t type = reach->function->info.slots[i].type;
        bool leads_on = false;
        if (is_wide_integer(type) && !(type & KILN_TYPE_POINTER) && trial->args[i].size == sizeof(uint64_t) &&
            (pointer_uses_at(reach->uses, i, 0) & POINTER_WRITTEN))
            TRY(is_address(data, reach_word_at(&trial->args[i], 0), &leads_on));
        if (leads_on && !reach_is_listed(data->desc, reach_word_at(&trial->args[i], 0)))
            return FAIL(KILN_ERROR_INVALID,
                        "argument %zu is a device address, and what is written through it could not be undone. Name "
                        "that array as written",
                        i);
    }
    return KILN_OK;
}
