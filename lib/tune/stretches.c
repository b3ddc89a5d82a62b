#include "tune/stretches.h"

enum { SEARCHED_BYTES = 64 << 10 }; /* of each buffer, for addresses */

const struct moved_stretch *stretch_at(const struct stretches *stretches, uint64_t address)
{
    FOR_EACH_STRETCH (stretches, stretch)
        if (address - stretch->start < stretch->end - stretch->start)
            return stretch;
    return NULL;
}

static bool is_passed(const struct moved_stretch *stretch, const kiln_trial *trial)
{
    return reach_points_into(trial, stretch->start, stretch->end - stretch->start);
}

/* ---- Gathering ---- */

/* Buffers that only touch are parts of one array if either has no pointer of its own. */
static bool belong_together(const struct moved_stretch *a, const struct moved_stretch *b, const kiln_trial *trial)
{
    if (a->start == b->end || b->start == a->end)
        return !is_passed(a, trial) || !is_passed(b, trial);
    return a->start < b->end && b->start < a->end;
}

static void absorb(struct moved_stretch *into, const struct moved_stretch *other)
{
    if (other->start < into->start) {
        into->start = other->start;
        into->first = other->first;
    }
    if (other->end > into->end) {
        into->end = other->end;
        into->last = other->last;
    }
    into->is_read |= other->is_read;
}

static void add(struct stretches *stretches, const struct guarded *buffer, const kiln_trial *trial)
{
    struct moved_stretch added = {.start = buffer->saved.address,
                                  .end = buffer->saved.address + buffer->saved.size,
                                  .first = buffer,
                                  .last = buffer,
                                  .is_read = buffer->reach & (POINTER_READ | POINTER_ESCAPES)};
    size_t kept = 0;
    FOR_EACH_STRETCH (stretches, stretch) {
        if (belong_together(stretch, &added, trial))
            absorb(&added, stretch);
        else
            stretches->list[kept++] = *stretch;
    }
    stretches->list[kept] = added;
    stretches->count = kept + 1;
}

/* ---- What stands in the way ---- */

static const char *obstacle_to(const struct moved_stretch *stretch, const struct data *data, const kiln_trial *trial)
{
    FOR_EACH_OUTPUT (data, other) {
        uint64_t start = other->saved.address, end = start + other->saved.size;
        if (start >= stretch->end || end <= stretch->start)
            continue;
        if (other->is_variable)
            return "a written buffer is a program's variable";
        if (start < stretch->start || end > stretch->end)
            return "a written buffer lies partly in one that is only read";
    }
    return is_passed(stretch, trial) ? NULL : "no argument points into a buffer that may be written";
}

/* A table of pointers, or a pool of linked nodes, would go on leading to the buffers themselves. */
static kiln_status find_addresses(const struct stretches *stretches, const struct data *data, bool *found)
{
    const uint64_t *words = (const uint64_t *)data->inspection.chunk;
    FOR_EACH_OUTPUT (data, buffer) {
        bool is_in_reach = !buffer->is_variable || buffer->saved.copy;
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

kiln_status stretches_find(struct stretches *out, const struct data *data, const struct reach *reach,
                           const char **obstacle)
{
    bool has_addresses = false;
    out->count = 0;
    *obstacle = data->desc->buffer_count > MOST_REHEARSED_BUFFERS ? "there are too many buffers"
                                                                  : reach_obstacle_to_moving(reach, data->desc);
    FOR_EACH_OUTPUT (data, buffer)
        if (!*obstacle && !buffer->is_variable && buffer->saved.copy &&
            (buffer->reach & (POINTER_WRITTEN | POINTER_ESCAPES)))
            add(out, buffer, reach->trial);
    FOR_EACH_STRETCH (out, stretch)
        *obstacle = *obstacle ? *obstacle : obstacle_to(stretch, data, reach->trial);
    if (!*obstacle && out->count > 0)
        TRY(find_addresses(out, data, &has_addresses));
    *obstacle = has_addresses ? "a buffer holds addresses in one that is written" : *obstacle;
    return KILN_OK;
}
