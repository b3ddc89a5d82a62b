#include "tune/stretches.h"

#include "tune/ordered.h"

enum { SEARCHED_BYTES = 64 << 10 }; /* of each buffer, for addresses */

/* The index of the first that ends after this address. */
static size_t index_from(const struct stretches *stretches, uint64_t address)
{
    size_t index = ordered_count_below(stretches->list, stretches->count, sizeof *stretches->list, address);
    return index > 0 && stretches->list[index - 1].end > address ? index - 1 : index;
}

const struct moved_stretch *stretch_at(const struct stretches *stretches, uint64_t address)
{
    size_t index = index_from(stretches, address);
    return index < stretches->count && stretches->list[index].start <= address ? &stretches->list[index] : NULL;
}

static bool is_passed(const struct moved_stretch *stretch, const struct passed *passed)
{
    return passed_from(passed, stretch->start) != passed_from(passed, stretch->end);
}

/* ---- Gathering ---- */

static int by_start_and_longest(const void *a, const void *b)
{
    const struct moved_stretch *left = a, *right = b;
    return left->start != right->start ? ordered_compare(left, right) : ordered_compare(&right->end, &left->end);
}

/* Buffers that only touch are parts of one array if either has no pointer of its own. */
static bool goes_on_with(const struct moved_stretch *stretch, const struct moved_stretch *next,
                         const struct passed *passed)
{
    if (next->start == stretch->end)
        return !is_passed(stretch, passed) || !is_passed(next, passed);
    return next->start < stretch->end;
}

static void join(struct stretches *stretches, const struct passed *passed)
{
    struct moved_stretch *last = NULL;
    FOR_EACH_STRETCH (stretches, next) {
        if (!last || !goes_on_with(last, next, passed)) {
            last = last ? last + 1 : stretches->list;
            *last = *next;
        } else if (next->end > last->end) {
            last->end = next->end;
            last->last = next->last;
        }
        last->is_read |= next->is_read;
        last->steers |= next->steers;
        last->gap = next->gap > last->gap ? next->gap : last->gap;
    }
    stretches->count = last ? (size_t)(last + 1 - stretches->list) : 0;
}

static kiln_status gather(struct stretches *out, const struct data *data, const struct passed *passed)
{
    free(out->list);
    *out = (struct stretches){calloc(data->desc->buffer_count + 1, sizeof *out->list), 0};
    if (!out->list)
        return FAIL_NO_MEMORY();
    FOR_EACH_OUTPUT (data, buffer)
        if (!buffer->is_variable && buffer->saved.copy && (buffer->reach & (POINTER_WRITTEN | POINTER_ESCAPES)))
            out->list[out->count++] =
                (struct moved_stretch){.start = buffer->saved.address,
                                       .end = buffer->saved.address + buffer->saved.size,
                                       .first = buffer,
                                       .last = buffer,
                                       .gap = buffer->given.gap,
                                       .steers = buffer->reach & POINTER_STEERS,
                                       .is_read = buffer->reach & (POINTER_READ | POINTER_ESCAPES)};
    qsort(out->list, out->count, sizeof *out->list, by_start_and_longest);
    join(out, passed);
    return KILN_OK;
}

/* ---- What stands in the way ---- */

/* The kernel would find these where they are too: as a variable, within a larger input, or through a tensor map. */
static void leave_out_those_that_stay(struct stretches *stretches, const struct data *data, const struct passed *passed)
{
    FOR_EACH_OUTPUT (data, other) {
        uint64_t start = other->saved.address, end = start + other->saved.size;
        for (size_t i = index_from(stretches, start); i < stretches->count && stretches->list[i].start < end; i++) {
            struct moved_stretch *stretch = &stretches->list[i];
            stretch->stays |= other->is_variable || start < stretch->start || end > stretch->end;
        }
    }
    size_t kept = 0;
    FOR_EACH_STRETCH (stretches, stretch) {
        FOR_EACH_PASSED (passed, address, stretch->start, stretch->end)
            stretch->stays |= address->is_fixed;
        if (!stretch->stays)
            stretches->list[kept++] = *stretch;
    }
    stretches->count = kept;
}

/* A table of pointers, or a pool of linked nodes, would go on leading to the buffers themselves. */
static kiln_status find_addresses(const struct stretches *stretches, const struct data *data,
                                  const struct passed *passed, bool *found)
{
    const uint64_t *words = (const uint64_t *)data->inspection.chunk;
    FOR_EACH_OUTPUT (data, buffer) {
        struct moved_stretch own = {.start = buffer->saved.address, .end = buffer->saved.address + buffer->saved.size};
        bool is_in_reach =
            buffer->is_variable ? buffer->saved.copy != 0 : !buffer->is_fetched || is_passed(&own, passed);
        if (!is_in_reach || is_floating_point(buffer->given.type & KILN_TYPE_ELEMENT_MASK))
            continue;
        size_t count;
        struct extent range = {buffer->saved.address, buffer->saved.size};
        TRY(inspection_fetch_words(&data->inspection, range, SEARCHED_BYTES, &count));
        for (size_t i = 0; i < count; i++)
            *found |= stretch_at(stretches, words[i]) != NULL;
    }
    return KILN_OK;
}

kiln_status stretches_find(struct stretches *out, const struct data *data, const struct passed *passed,
                           const char **obstacle)
{
    bool has_addresses = false;
    *obstacle = NULL;
    TRY(gather(out, data, passed));
    FOR_EACH_STRETCH (out, stretch)
        *obstacle = is_passed(stretch, passed) ? *obstacle : "no argument points into a buffer that may be written";
    size_t count = out->count;
    leave_out_those_that_stay(out, data, passed);
    if (out->count < count && !(data->desc->flags & KILN_TUNE_ALL_LISTED))
        *obstacle = "a written buffer is also reached as a variable, within an input, or through an opaque struct";
    if (!*obstacle && out->count > 0)
        TRY(find_addresses(out, data, passed, &has_addresses));
    *obstacle = has_addresses ? "a buffer holds addresses in one that is written" : *obstacle;
    return KILN_OK;
}
