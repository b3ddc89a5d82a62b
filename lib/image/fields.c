#include "image/fields.h"

#include <stdlib.h>

/* The note's entries, in its order. */
struct field_list {
    struct arena *arena;
    const kiln_parameter *values;
    const uint64_t *places, *tags;
    const char *names; /* from that of the next entry */
    size_t count, next;
};

static unsigned depth_at(const struct field_list *list, size_t index)
{
    return list->tags[index] >> 16 & 0xff;
}

static int compare_offsets(const void *left, const void *right)
{
    const kiln_field *a = left, *b = right;
    return a->offset != b->offset ? (a->offset > b->offset) - (a->offset < b->offset)
                                  : strcmp(a->value.name, b->value.name);
}

/* A gap is padding if some alignment that the struct could hold accounts for it. Where a private field may lie in any
 * gap, none is. */
static bool is_padding(uint64_t from, uint64_t to, uint32_t most_alignment, bool may_hide)
{
    for (uint64_t alignment = 2; from < to && !may_hide && alignment <= most_alignment; alignment *= 2)
        if ((from + alignment - 1) / alignment * alignment == to)
            return true;
    return from >= to;
}

static bool leaves_no_gap(const kiln_field *whole, bool may_hide)
{
    uint64_t end = 0;
    for (const kiln_field *field = whole->fields; field < whole->fields + whole->field_count; field++) {
        uint64_t own_end = field->offset + (uint64_t)field->value.size * field->count;
        if (!is_padding(end, field->offset, whole->value.alignment, may_hide))
            return false;
        end = own_end > end ? own_end : end;
    }
    return is_padding(end, whole->value.size, whole->value.alignment, may_hide);
}

static bool is_struct(uint32_t type)
{
    return (type & (KILN_TYPE_ELEMENT_MASK | KILN_TYPE_POINTER)) == KILN_TYPE_OTHER;
}

/* A vector's lanes, and a pointer's plain elements, are told by its type word. */
static bool has_more_within(uint32_t type)
{
    uint32_t element = type & KILN_TYPE_ELEMENT_MASK;
    return element == KILN_TYPE_OTHER || element == KILN_TYPE_ADDRESS;
}

static bool read_field(struct field_list *list, kiln_field *out);

/* False if one of them was left out. */
static bool read_children(struct field_list *list, unsigned depth, kiln_field *parent)
{
    struct buffer children = {0};
    bool are_all_there = true;
    while (list->next < list->count && depth_at(list, list->next) > depth) {
        kiln_field child;
        bool is_sound =
            read_field(list, &child) && ((parent->value.type & KILN_TYPE_POINTER) ||
                                         child.offset + (uint64_t)child.value.size * child.count <= parent->value.size);
        buffer_append(&children, &child, is_sound && has_more_within(parent->value.type) ? sizeof child : 0);
        are_all_there &= is_sound;
    }
    parent->field_count = (uint32_t)(children.size / sizeof(kiln_field));
    if (parent->field_count > 1 && !list->arena->failed)
        qsort(children.data, parent->field_count, sizeof(kiln_field), compare_offsets);
    parent->fields = arena_take(list->arena, &children);
    parent->field_count = parent->fields ? parent->field_count : 0;
    return are_all_there;
}

/* False for one that cannot be set on its own. */
static bool read_field(struct field_list *list, kiln_field *out)
{
    size_t index = list->next++, name_size = strcspn(list->names, " ");
    uint64_t tag = list->tags[index];
    *out = (kiln_field){.value = list->values[index],
                        .offset = (uint32_t)list->places[index],
                        .count = (uint32_t)(list->places[index] >> 32),
                        .flags = tag & FIELD_IS_ARRAY ? KILN_FIELD_ARRAY : 0};
    out->value.name = arena_copy(list->arena, list->names, name_size);
    out->value.spelling = arena_string(list->arena, out->value.spelling);
    list->names += name_size + (list->names[name_size] == ' ');

    bool is_whole = read_children(list, depth_at(list, index), out);
    if (is_struct(out->value.type) &&
        !(is_whole && ((tag & FIELD_IS_EMPTY) || leaves_no_gap(out, tag & FIELD_MAY_HIDE))))
        out->flags |= KILN_FIELD_PARTIAL;
    if ((out->value.type & KILN_TYPE_POINTER) && out->field_count == 1) {
        out->value.pointee_size = out->fields->value.size * out->fields->count;
        out->value.pointee_alignment = out->fields->value.alignment;
    }
    return !(tag & FIELD_HAS_NO_ADDRESS) && out->value.type != KILN_TYPE_UNKNOWN && out->value.size > 0 &&
           out->count > 0;
}

static const kiln_field *read_parameters(struct field_list *list, struct parameters *parameters)
{
    kiln_field *fields = arena_allocate(list->arena, (parameters_count(parameters) + 1) * sizeof *fields);
    for (size_t i = 0; fields && i < parameters_count(parameters); i++) {
        kiln_parameter *parameter = &parameters_list(parameters)[i];
        if (list->next == list->count || !read_field(list, &fields[i]) || fields[i].value.size != parameter->size ||
            fields[i].value.type != parameter->type)
            return NULL;
        parameter->pointee_size = fields[i].value.pointee_size;
        parameter->pointee_alignment = fields[i].value.pointee_alignment;
        fields[i].value = *parameter;
    }
    return list->next == list->count ? fields : NULL;
}

/* Gives the note's entries to `take`. */
static kiln_status read_note(const char *note, struct arena *arena, void (*take)(struct field_list *, void *),
                             void *user)
{
    const char *names = note ? strchr(note, ' ') : NULL;
    struct buffer signature = {0}, facts = {0};
    struct parameters entries;
    if (!names)
        return KILN_OK;
    buffer_append(&signature, note, (size_t)(names - note));
    kiln_status status = parameters_read_signature(buffer_text(&signature), FACTS_OF_A_FIELD, &entries);
    size_t count = parameters_count(&entries);
    if (status == KILN_OK && count > 0 && signature_read_facts(signature.data, &facts) && !facts.failed) {
        const uint64_t *places = (const uint64_t *)facts.data + FACTS_OF_A_PARAMETER * count;
        take(&(struct field_list){arena, parameters_list(&entries), places, places + count, names + 1, count, 0}, user);
    }
    arena->failed |= signature.failed || facts.failed;
    parameters_free(&entries);
    buffer_free(&signature);
    buffer_free(&facts);
    return status == KILN_OK ? arena_status(arena) : status;
}

struct kernel_fields {
    struct parameters *parameters;
    const kiln_field **out;
};

static void take_parameters(struct field_list *list, void *user)
{
    const struct kernel_fields *kernel = user;
    *kernel->out = read_parameters(list, kernel->parameters);
}

kiln_status fields_read(const struct image *image, const char *symbol, struct parameters *parameters,
                        struct arena *arena, const kiln_field **out)
{
    *out = NULL;
    return read_note(parameters_find_note(image, FIELDS_PREFIX, symbol), arena, take_parameters,
                     &(struct kernel_fields){parameters, out});
}

/* A variable's note starts with a pointer to its elements. */
static void take_element(struct field_list *list, void *user)
{
    kiln_field pointer;
    if (read_field(list, &pointer) && pointer.field_count == 1)
        *(kiln_field *)user = *pointer.fields;
}

kiln_status fields_read_variables(const struct image *image, struct arena *arena, const kiln_field **out, size_t *count)
{
    struct buffer list = {0};
    kiln_status status = KILN_OK;
    for (size_t i = image->name_count; i < image_names_and_notes(image) && status == KILN_OK; i++) {
        const struct lowered_name *note = &image->names[i];
        kiln_field element = {0};
        if (string_starts_with(note->expression, LAYOUT_PREFIX))
            status = read_note(note->symbol, arena, take_element, &element);
        element.value.name = element.field_count ? note->expression + strlen(LAYOUT_PREFIX) : NULL;
        if (element.value.name && is_struct(element.value.type))
            buffer_append(&list, &element, sizeof element);
    }
    *count = list.size / sizeof **out;
    *out = arena_take(arena, &list);
    return status == KILN_OK ? arena_status(arena) : status;
}

static void fill_kinds(const kiln_field *value, char *out)
{
    uint32_t type = value->value.type, element = type & KILN_TYPE_ELEMENT_MASK;
    size_t size = value->value.size;
    if ((type & KILN_TYPE_POINTER) || (element >= KILN_TYPE_INT32 && element <= KILN_TYPE_UINT128))
        memset(out, 1, size);
    else if (element >= KILN_TYPE_FLOAT16)
        memset(out, (int)(element >> 8), size);
    size_t end = 0;
    for (uint32_t i = 0; is_struct(type) && i < value->field_count; i++) {
        const kiln_field *field = &value->fields[i];
        size_t own_end = field->offset + (size_t)field->value.size * field->count;
        for (size_t at = field->offset; at < own_end; at += field->value.size)
            fill_kinds(field, out + at);
        if (field->offset < end)
            memset(out + field->offset, 0, (own_end > end ? own_end : end) - field->offset);
        end = own_end > end ? own_end : end;
    }
}

void fields_append_kinds(const kiln_field *value, struct buffer *out)
{
    char *kinds = buffer_extend(out, value->value.size);
    if (kinds)
        fill_kinds(value, memset(kinds, 0, value->value.size));
}
