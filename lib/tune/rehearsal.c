#include "tune/rehearsal.h"

#include <stdlib.h>

enum {
    MARGIN = 64 << 10,
    ALIGNMENT = 4096,      /* a stand-in keeps so much of its buffer's */
    RUN_OFF = 16 << 20,    /* after the last, for the rows of a tile that hangs over */
    MOST_AROUND = 1 << 30, /* of a buffer's allocation, on either side of it */
};

#define FOR_EACH_STRETCH(rehearsal, name)                                                                              \
    for (__typeof__(&*(rehearsal)->stretches) name = (rehearsal)->stretches;                                           \
         name < (rehearsal)->stretches + (rehearsal)->count; name++)

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* ---- What moves ---- */

static void absorb(struct stretch *into, const struct stretch *other)
{
    into->first = other->start < into->start ? other->first : into->first;
    into->last = other->end > into->end ? other->last : into->last;
    into->start = other->start < into->start ? other->start : into->start;
    into->end = larger(into->end, other->end);
}

static bool add_stretch(struct rehearsal *rehearsal, const struct guarded *output)
{
    struct stretch added = {output->saved.address, output->saved.address + output->saved.size, output, output, 0};
    size_t kept = 0;
    FOR_EACH_STRETCH (rehearsal, stretch) {
        if (stretch->start <= added.end && added.start <= stretch->end)
            absorb(&added, stretch);
        else
            rehearsal->stretches[kept++] = *stretch;
    }
    if (kept == MOST_STRETCHES)
        return false;
    rehearsal->stretches[kept] = added;
    rehearsal->count = kept + 1;
    return true;
}

static const struct stretch *stretch_at(const struct rehearsal *rehearsal, uint64_t address)
{
    FOR_EACH_STRETCH (rehearsal, stretch)
        if (address - stretch->start < stretch->end - stretch->start)
            return stretch;
    return NULL;
}

/* A pointer to its end is that of a range, and would have to move with it, unless it is the next buffer's only one. */
static bool has_plain_end(const struct stretch *stretch, const struct data *data, const kiln_trial *trial)
{
    if (reach_count_pointers(trial, stretch->end, 1) == 0)
        return true;
    FOR_EACH_OUTPUT (data, next)
        if (!next->is_variable && next->saved.address == stretch->end && next->saved.size > 0)
            return reach_count_pointers(trial, stretch->end, next->saved.size) == 1;
    return false;
}

/* Whether the kernel would find all of it in the stand-in, and only there. */
static bool can_move(const struct stretch *stretch, const struct data *data, const kiln_trial *trial)
{
    FOR_EACH_OUTPUT (data, other) {
        uint64_t start = other->saved.address, end = start + other->saved.size;
        bool overlaps = start < stretch->end && stretch->start < end;
        if (overlaps && (other->is_variable || start < stretch->start || end > stretch->end))
            return false;
    }
    return reach_count_pointers(trial, stretch->start, stretch->end - stretch->start) > 0 &&
           has_plain_end(stretch, data, trial);
}

static bool find_stretches(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach)
{
    rehearsal->count = 0;
    if (rehearsal->lacks_room || !reach_is_by_arguments(reach, data->desc))
        return false;
    FOR_EACH_OUTPUT (data, output)
        if (!output->is_variable && output->saved.copy && (output->saved.is_on_host || !add_stretch(rehearsal, output)))
            return false;
    FOR_EACH_STRETCH (rehearsal, stretch)
        if (!can_move(stretch, data, reach->trial))
            return false;
    return rehearsal->count > 0;
}

/* ---- Where to ---- */

/* A right kernel may read far outside a view. So the stand-ins have as much memory around them as any buffer has. */
static kiln_status widen(const struct target *target, uint64_t address, uint64_t *before, uint64_t *after)
{
    static const int attributes[] = {DRV_POINTER_ATTRIBUTE_RANGE_START_ADDR, DRV_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned long long start = 0;
    size_t size = 0;
    TRY(DRIVER_CALL(&target->devices->driver, cuPointerGetAttributes, 2, attributes, (void *[]){&start, &size},
                    address));
    bool is_known = address - start < size;
    if (before)
        *before = larger(*before, is_known ? address - start : UINT64_MAX);
    if (after)
        *after = larger(*after, is_known ? start + size - 1 - address : UINT64_MAX);
    return KILN_OK;
}

static void give_up_room(struct rehearsal *rehearsal, const struct target *target)
{
    if (rehearsal->room)
        target->devices->driver.cuMemFreeAsync(rehearsal->room, target->stream);
    rehearsal->room = rehearsal->room_size = 0;
}

static kiln_status make_room(struct rehearsal *rehearsal, const struct target *target, uint64_t size)
{
    const struct driver *driver = &target->devices->driver;
    unsigned long long room;
    if (size <= rehearsal->room_size)
        return KILN_OK;
    give_up_room(rehearsal, target);
    kiln_status status = DRIVER_CALL(driver, cuMemAllocAsync, &room, size, target->stream);
    rehearsal->lacks_room = status == KILN_ERROR_NO_MEMORY;
    if (status != KILN_OK)
        return rehearsal->lacks_room ? KILN_OK : status;
    rehearsal->room = room;
    rehearsal->room_size = size;
    return DRIVER_CALL(driver, cuMemsetD8Async, room, 0, size, target->stream);
}

static kiln_status place_stand_ins(struct rehearsal *rehearsal, const struct target *target)
{
    uint64_t before = 0, after = 0, size = RUN_OFF;
    FOR_EACH_STRETCH (rehearsal, stretch) {
        TRY(widen(target, stretch->start, &before, NULL));
        TRY(widen(target, stretch->end - 1, NULL, &after));
        size += stretch->end - stretch->start + 2 * (uint64_t)MARGIN + ALIGNMENT;
    }
    rehearsal->lacks_room = larger(before, after) > MOST_AROUND;
    if (!rehearsal->lacks_room)
        TRY(make_room(rehearsal, target, before + size + after));
    uint64_t next = rehearsal->room + before + MARGIN;
    FOR_EACH_STRETCH (rehearsal, stretch) {
        stretch->stand_in = next + (stretch->start - next) % ALIGNMENT;
        next = stretch->stand_in + (stretch->end - stretch->start) + 2 * (uint64_t)MARGIN;
    }
    return KILN_OK;
}

static uint64_t moved(const struct rehearsal *rehearsal, uint64_t address)
{
    const struct stretch *stretch = stretch_at(rehearsal, address);
    return stretch ? stretch->stand_in + (address - stretch->start) : address;
}

/* The arguments and their values are one allocation. */
static kiln_status move_arguments(struct rehearsal *rehearsal, const kiln_trial *trial)
{
    size_t size = trial->arg_count * sizeof(kiln_arg);
    for (size_t i = 0; i < trial->arg_count; i++)
        size += trial->args[i].size;
    kiln_arg *args = rehearsal->args = malloc(size);
    if (!args)
        return FAIL_NO_MEMORY();
    char *value = (char *)(args + trial->arg_count);
    for (size_t i = 0; i < trial->arg_count; value += args[i++].size) {
        args[i] = trial->args[i];
        args[i].value = memcpy(value, args[i].value, args[i].size);
        for (size_t at = 0; at + sizeof(uint64_t) <= args[i].size; at += sizeof(uint64_t))
            memcpy(value + at, &(uint64_t){moved(rehearsal, reach_word_at(&args[i], at))}, sizeof(uint64_t));
    }
    return KILN_OK;
}

/* ---- The margins ---- */

/* Two values in turn, so that a maximum or a clamp changes one. What is read as an index must lead nowhere far. */
static void write_pattern(const struct guarded *beside, char *out)
{
    uint32_t element = beside->given.type & KILN_TYPE_ELEMENT_MASK;
    size_t step = number_size(element);
    bool may_be_index = !is_floating_point(element) && (beside->reach & (POINTER_READ | POINTER_ESCAPES));
    memset(out, may_be_index ? 0 : 0x3c, 2 * step);
    if (!may_be_index)
        memset(out, 0xbc, step);
    else if (element >= KILN_TYPE_BOOL && element <= KILN_TYPE_UINT64)
        out[0] = 1;
    for (size_t size = 2 * step; size < MARGIN; size *= 2)
        memcpy(out + size, out, size);
}

static uint64_t margin_of(const struct stretch *stretch, bool is_after)
{
    return is_after ? stretch->stand_in + (stretch->end - stretch->start) : stretch->stand_in - MARGIN;
}

static kiln_status fill_margin(const struct inspection *inspection, const struct stretch *stretch, bool is_after)
{
    write_pattern(is_after ? stretch->last : stretch->first, inspection->chunk);
    return saved_upload(inspection->target, margin_of(stretch, is_after), inspection->chunk, MARGIN);
}

static kiln_status check_margin(const struct inspection *inspection, const struct stretch *stretch, bool is_after,
                                struct buffer *why)
{
    const struct guarded *beside = is_after ? stretch->last : stretch->first;
    char *found = inspection->chunk, *pattern = found + MARGIN;
    TRY(saved_download(inspection->target, found, margin_of(stretch, is_after), MARGIN));
    write_pattern(beside, pattern);
    if (memcmp(found, pattern, MARGIN) != 0)
        buffer_printf(why, "it writes %s of %s; if that memory is its to write, name the whole array as written",
                      is_after ? "past the end" : "before the start", beside->given.name);
    return buffer_status(why);
}

/* ---- Around the launch ---- */

kiln_status rehearsal_prepare(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach)
{
    const struct inspection *inspection = &data->inspection;
    free(rehearsal->args);
    rehearsal->args = NULL;
    if (!find_stretches(rehearsal, data, reach))
        return KILN_OK;
    TRY(place_stand_ins(rehearsal, inspection->target));
    if (rehearsal->lacks_room)
        return KILN_OK;
    FOR_EACH_STRETCH (rehearsal, stretch) {
        TRY(fill_margin(inspection, stretch, false));
        TRY(fill_margin(inspection, stretch, true));
    }
    /* One copy cannot span two allocations. */
    FOR_EACH_OUTPUT (data, output)
        if (!output->is_variable && output->saved.copy)
            TRY(saved_copy(inspection->target, moved(rehearsal, output->saved.address), output->saved.copy,
                           output->saved.size));
    return move_arguments(rehearsal, reach->trial);
}

kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why)
{
    /* What runs far past one stand-in goes through both margins of the next. */
    FOR_EACH_STRETCH (rehearsal, stretch)
        if (why->size == 0)
            TRY(check_margin(&data->inspection, stretch, true, why));
    FOR_EACH_STRETCH (rehearsal, stretch)
        if (why->size == 0)
            TRY(check_margin(&data->inspection, stretch, false, why));
    return KILN_OK;
}

void rehearsal_close(struct rehearsal *rehearsal, const struct target *target)
{
    give_up_room(rehearsal, target);
    free(rehearsal->args);
    rehearsal->args = NULL;
}
