#include "tune/passed.h"

#include "tune/ordered.h"

enum { WORD = sizeof(uint64_t), ACCESSED = POINTER_READ | POINTER_WRITTEN | POINTER_ESCAPES };

static size_t count_of(const struct passed *passed)
{
    return passed->addresses.size / sizeof(struct passed_address);
}

struct passed_address *passed_from(const struct passed *passed, uint64_t address)
{
    struct passed_address *all = (struct passed_address *)passed->addresses.data;
    return all ? all + ordered_count_below(all, count_of(passed), sizeof *all, address) : NULL;
}

void passed_free(struct passed *passed)
{
    free(passed->memory);
    buffer_free(&passed->addresses);
    *passed = (struct passed){0};
}

/* ---- The copy ---- */

static void *take_copy(char **next, const void *bytes, size_t size)
{
    void *copy = size ? memcpy(*next, bytes, size) : *next;
    *next += size;
    return copy;
}

/* An upload's address goes into an argument, or into another upload, which is often the same as for the last. */
static void *place_in_copy(const struct passed *copy, const kiln_trial *trial, void *place, size_t *holder)
{
    for (size_t i = 0; i < trial->arg_count; i++)
        if ((uintptr_t)place - (uintptr_t)trial->args[i].value < trial->args[i].size)
            return (char *)copy->trial.args[i].value + ((uintptr_t)place - (uintptr_t)trial->args[i].value);
    for (size_t left = copy->extras.upload_count; trial->extras && left > 0; left--) {
        uintptr_t offset = (uintptr_t)place - (uintptr_t)trial->extras->uploads[*holder].data;
        if (offset < copy->extras.uploads[*holder].size)
            return (char *)copy->extras.uploads[*holder].data + offset;
        *holder = (*holder + 1) % copy->extras.upload_count;
    }
    return place;
}

static kiln_status copy_trial(struct passed *out, const kiln_trial *trial)
{
    out->trial = *trial;
    if (trial->extras) {
        out->extras = *trial->extras;
        out->trial.extras = &out->extras;
    }
    size_t upload_count = out->extras.upload_count;
    size_t size = trial->arg_count * sizeof(kiln_arg) + upload_count * sizeof(kiln_upload);
    for (size_t i = 0; i < trial->arg_count; i++)
        size += trial->args[i].size;
    for (size_t i = 0; i < upload_count; i++)
        size += out->extras.uploads[i].size;
    char *next = out->memory = calloc(1, size + 1);
    if (!next)
        return FAIL_NO_MEMORY();

    kiln_arg *args = take_copy(&next, trial->args, trial->arg_count * sizeof *args);
    kiln_upload *uploads = take_copy(&next, out->extras.uploads, upload_count * sizeof *uploads);
    for (size_t i = 0; i < trial->arg_count; i++)
        args[i].value = take_copy(&next, args[i].value, args[i].size);
    for (size_t i = 0; i < upload_count; i++)
        uploads[i].data = take_copy(&next, uploads[i].data, uploads[i].size);
    out->trial.args = args;
    out->extras.uploads = uploads;
    for (size_t i = 0, holder = 0; i < upload_count; i++)
        uploads[i].address = memset(place_in_copy(out, trial, uploads[i].address, &holder), 0, WORD);
    return KILN_OK;
}

/* ---- The addresses ---- */

struct passed_reader {
    struct passed *passed;
    const struct reach *reach;
    const kiln_tune_desc *desc;
    bool measures; /* the kernel compares or subtracts some pointer in the arguments */
    bool has_loose_bound;
    const char *obstacle;
};

/* Eight bytes of an argument. All zero if they are no address. */
struct argument_word {
    uint64_t value;
    char *place;
    unsigned uses;
    bool is_listed, is_fixed;
};

static struct argument_word read_word(struct passed_reader *reader, size_t index, size_t offset)
{
    const struct reach *reach = reader->reach;
    const kiln_arg *arg = &reader->passed->trial.args[index];
    uint64_t value = reach_word_at(arg->value, offset);
    uint32_t type = reach_type_at(reach, index, offset);
    unsigned uses = pointer_uses_at(reach->uses, index, offset);
    bool is_listed = reach_is_listed(reader->desc, value);
    if (value == 0 || !(is_listed || (type & KILN_TYPE_POINTER)))
        return (struct argument_word){0};
    if ((type & KILN_TYPE_ELEMENT_MASK) == KILN_TYPE_ADDRESS)
        reader->obstacle = "an argument points to pointers";
    bool is_opaque = !(type & KILN_TYPE_POINTER) && !reach_is_plain(reach->function->info.slots[index].type);
    return (struct argument_word){value, (char *)arg->value + offset, uses, is_listed,
                                  is_opaque && (uses & POINTER_ESCAPES)};
}

static bool may_be_range(const kiln_tune_desc *desc, struct argument_word begin, struct argument_word end)
{
    for (const kiln_buffer *each = desc->buffers; each < desc->buffers + desc->buffer_count; each++)
        if ((begin.uses & POINTER_MEASURED) && begin.value - (uintptr_t)each->address < each->size &&
            end.value == (uintptr_t)each->address + each->size)
            return true;
    return false;
}

/* The two ends of a range stand side by side. */
static void add_word(struct passed_reader *reader, const struct argument_word around[3])
{
    struct argument_word word = around[1];
    if (!word.value)
        return;
    uint64_t begin = may_be_range(reader->desc, around[0], word)   ? around[0].value
                     : may_be_range(reader->desc, around[2], word) ? around[2].value
                                                                   : 0;
    bool ends_range = begin && !(word.uses & ACCESSED), is_measured = (word.uses & POINTER_MEASURED) && !ends_range;
    reader->measures |= is_measured;
    reader->has_loose_bound |= is_measured ? !word.is_listed || begin : !word.is_listed && !(word.uses & ACCESSED);
    struct passed_address address = {.anchor = ends_range ? begin : word.value,
                                     .place = word.place,
                                     .is_fixed = word.is_fixed,
                                     .may_be_end = word.uses & POINTER_ESCAPES};
    buffer_append(&reader->passed->addresses, &address, sizeof address);
}

static void take_word(struct passed_reader *reader, struct argument_word around[3], struct argument_word next)
{
    around[0] = around[1];
    around[1] = around[2];
    around[2] = next;
    add_word(reader, around);
}

static void read_arguments(struct passed_reader *reader)
{
    const kiln_trial *trial = &reader->passed->trial;
    struct argument_word around[3] = {0};
    for (size_t i = 0; i < trial->arg_count; i++)
        for (size_t at = 0; at + WORD <= trial->args[i].size; at += WORD)
            take_word(reader, around, read_word(reader, i, at));
    take_word(reader, around, (struct argument_word){0});
}

/* An upload may be a long array of numbers, of which few lie among the buffers. */
static void read_uploads(struct passed *passed, const kiln_tune_desc *desc)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (const kiln_buffer *each = desc->buffers; each < desc->buffers + desc->buffer_count; each++) {
        uint64_t start = (uintptr_t)each->address;
        lowest = each->size && start < lowest ? start : lowest;
        highest = start + each->size > highest ? start + each->size : highest;
    }
    for (size_t i = 0; i < passed->extras.upload_count; i++) {
        const kiln_upload *upload = &passed->extras.uploads[i];
        for (size_t at = 0; at + WORD <= upload->size; at += WORD) {
            struct passed_address address = {.place = (char *)upload->data + at, .may_be_end = true};
            memcpy(&address.anchor, address.place, WORD);
            if (lowest <= address.anchor && address.anchor <= highest)
                buffer_append(&passed->addresses, &address, sizeof address);
        }
    }
}

/* An address just past a buffer may be the end of a range, unless it is all that leads to the next buffer. */
static bool has_doubtful_end(const struct passed_reader *reader)
{
    const kiln_buffer *buffers = reader->desc->buffers, *last = buffers + reader->desc->buffer_count;
    for (const kiln_buffer *each = buffers; each < last; each++)
        FOR_EACH_PASSED (reader->passed, address, (uintptr_t)each->address, (uintptr_t)each->address + 1)
            address->starts_a_buffer |= each->size > 0;
    for (const kiln_buffer *each = buffers; each < last; each++) {
        uint64_t end = (uintptr_t)each->address + each->size;
        size_t count = 0;
        bool may_be_end = false, starts_a_buffer = false;
        FOR_EACH_PASSED (reader->passed, address, end, end + (each->size > 0)) {
            uint64_t value = reach_word_at(address->place, 0);
            count += value == end;
            may_be_end |= value == end && (address->may_be_end || reader->measures);
            starts_a_buffer = address->starts_a_buffer;
        }
        if (may_be_end && (count > 1 || !starts_a_buffer))
            return true;
    }
    return false;
}

kiln_status passed_read(struct passed *out, const struct reach *reach, const kiln_trial *trial,
                        const kiln_tune_desc *desc, const char **obstacle)
{
    struct passed_reader reader = {.passed = out, .reach = reach, .desc = desc};
    passed_free(out);
    *obstacle = reach->function->info.count != trial->arg_count ? "the kernel's parameters are not known"
                : trial->extras && trial->extras->copy_count    ? "the launch has copies"
                                                                : NULL;
    if (*obstacle)
        return KILN_OK;
    TRY(copy_trial(out, trial));
    read_arguments(&reader);
    read_uploads(out, desc);
    TRY(buffer_status(&out->addresses));
    ordered_sort(out->addresses.data, count_of(out), sizeof(struct passed_address));
    /* The other end of a range may come from a variable or a table, and either end from a list. */
    bool has_loaded_bound = pointer_uses_at(reach->uses, POINTERS_LOADED, 0) & POINTER_MEASURED;
    bool is_torn = (reader.measures && reader.has_loose_bound) ||
                   (has_loaded_bound && (reader.measures || out->extras.upload_count > 0)) || has_doubtful_end(&reader);
    *obstacle = is_torn ? "an address may be the end of a range whose start is not known" : reader.obstacle;
    return KILN_OK;
}
