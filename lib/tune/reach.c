#include "tune/reach.h"

uint64_t reach_word_at(const void *bytes, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)bytes + offset, sizeof word);
    return word;
}

/* A tensor map's words are no integers. */
static uint32_t type_within(const kiln_field *whole, size_t offset)
{
    if ((whole->value.type & KILN_TYPE_POINTER) || strcasestr(whole->value.spelling, "tensormap"))
        return whole->value.type;
    for (const kiln_field *field = whole->fields; field < whole->fields + whole->field_count; field++)
        if (offset - field->offset < (size_t)field->value.size * field->count)
            return type_within(field, (offset - field->offset) % field->value.size);
    return whole->value.type;
}

uint32_t reach_type_at(const struct reach *reach, size_t index, size_t offset)
{
    return reach->fields ? type_within(&reach->fields[index], offset) : reach->function->info.slots[index].type;
}

bool reach_is_plain(uint32_t type)
{
    uint32_t element = type & KILN_TYPE_ELEMENT_MASK;
    return element >= KILN_TYPE_BOOL && element != KILN_TYPE_ADDRESS;
}

static bool is_followed(const struct reach *reach)
{
    const kiln_trial *trial = reach->trial;
    return reach->function->info.count == trial->arg_count &&
           !(trial->extras && (trial->extras->copy_count || trial->extras->upload_count));
}

/* Whether the kernel might fault or hang if the buffer held other values. One that no argument points into is reached
 * through a loaded address, or from a neighbour. */
static bool may_steer(const struct reach *reach, const kiln_buffer *buffer)
{
    const kiln_trial *trial = reach->trial;
    bool is_passed = false, steers = false, has_steering_neighbour = false;
    if (!reach->uses || reach->function->info.count != trial->arg_count ||
        (pointer_uses_at(reach->uses, POINTERS_LOADED, 0) & POINTER_STEERS))
        return true;
    for (size_t i = 0; i < trial->arg_count; i++) {
        for (size_t at = 0; at + sizeof(uint64_t) <= trial->args[i].size; at += sizeof(uint64_t)) {
            uint64_t word = reach_word_at(trial->args[i].value, at);
            unsigned uses = pointer_uses_at(reach->uses, i, at);
            bool leads = word - (uintptr_t)buffer->address < buffer->size;
            is_passed |= leads;
            if (!(uses & (POINTER_STEERS | POINTER_ESCAPES)) || word == 0)
                continue;
            steers |= leads;
            has_steering_neighbour |= !(uses & POINTER_LEADS_ON) && reach_type_at(reach, i, at) & KILN_TYPE_POINTER;
        }
    }
    return is_passed ? steers : has_steering_neighbour;
}

unsigned reach_of(const struct reach *reach, const kiln_buffer *buffer)
{
    const kiln_trial *trial = reach->trial;
    unsigned flags = may_steer(reach, buffer) ? POINTER_STEERS : 0;
    bool is_passed = false;
    if (!is_followed(reach))
        return flags | POINTER_ESCAPES | REACH_MAY_WRITE;
    for (size_t i = 0; i < trial->arg_count; i++) {
        const kiln_arg *arg = &trial->args[i];
        uint32_t type = reach->function->info.slots[i].type;
        for (size_t at = 0; at + sizeof(uint64_t) <= arg->size; at += sizeof(uint64_t)) {
            bool leads = reach_word_at(arg->value, at) - (uintptr_t)buffer->address < buffer->size;
            flags |= !reach_is_plain(type) || (leads && !(type & KILN_TYPE_CONST)) ? REACH_MAY_WRITE : 0;
            if (!leads)
                continue;
            uint32_t qualities = reach_type_at(reach, i, at) & (KILN_TYPE_POINTER | KILN_TYPE_CONST);
            flags |= pointer_uses_at(reach->uses, i, at) | (qualities == KILN_TYPE_POINTER ? REACH_WRITABLE : 0);
            is_passed = true;
        }
    }
    flags |= is_passed ? 0 : POINTER_ESCAPES;
    flags |= pointer_uses_anywhere(reach->uses) & POINTER_LEADS_ON ? REACH_MAY_WRITE : 0;
    return flags & (POINTER_WRITTEN | POINTER_ESCAPES) ? flags | REACH_MAY_WRITE : flags;
}

bool reach_is_listed(const kiln_tune_desc *desc, uint64_t pointer)
{
    for (size_t i = 0; i < desc->buffer_count; i++)
        if (pointer - (uintptr_t)desc->buffers[i].address <= desc->buffers[i].size)
            return true;
    return pointer == 0;
}

static bool is_writable_pointer(const struct reach *reach, size_t index)
{
    const kiln_arg *arg = &reach->trial->args[index];
    uint32_t type = index < reach->function->info.count ? reach->function->info.slots[index].type : KILN_TYPE_UNKNOWN;
    bool is_pointer = type ? type & KILN_TYPE_POINTER : arg->flags & (KILN_TYPE_POINTER | KILN_ARG_DEVICE_POINTER);
    return is_pointer && arg->size == sizeof(uint64_t) &&
           (!((type ? type : arg->flags) & KILN_TYPE_CONST) ||
            (pointer_uses_at(reach->uses, index, 0) & POINTER_WRITTEN));
}

kiln_status reach_check_listed(const struct reach *reach, const kiln_tune_desc *desc)
{
    const kiln_trial *trial = reach->trial;
    for (size_t i = 0; i < trial->arg_count; i++)
        if (is_writable_pointer(reach, i) && !reach_is_listed(desc, reach_word_at(trial->args[i].value, 0)))
            return FAIL(KILN_ERROR_INVALID,
                        "the kernel may write through argument %zu, which lies in none of the tuning's buffers, and "
                        "so could not be restored. Name that array as written",
                        i);
    for (size_t i = 0; trial->extras && i < trial->extras->copy_count; i++)
        if (trial->extras->copies[i].size && !reach_is_listed(desc, (uintptr_t)trial->extras->copies[i].to))
            return FAIL(KILN_ERROR_INVALID, "copy %zu goes to none of the tuning's buffers", i);
    return KILN_OK;
}
