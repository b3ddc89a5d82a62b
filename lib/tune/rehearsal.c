#include "tune/rehearsal.h"

#include <stdlib.h>

enum {
    MARGIN = 64 << 10,
    ALIGNMENT = 4096,      /* a stand-in keeps so much of its buffer's */
    RUN_OFF = 16 << 20,    /* after the last, for the rows of a tile that hangs over */
    MOST_AROUND = 1 << 30, /* of the buffers' allocations, outside them */
};

/* How much of its allocation lies on that side of it; too much, if the driver does not know. */
static kiln_status find_around(const struct target *target, struct moved_stretch *stretch, enum side side)
{
    uint64_t edge = side == BEFORE ? stretch->start : stretch->end - 1;
    struct extent whole;
    TRY(saved_find_allocation(target, edge, &whole));
    uint64_t around = side == BEFORE ? edge - whole.start : whole.start + whole.size - 1 - edge;
    stretch->around[side] = whole.size ? around : UINT32_MAX;
    return KILN_OK;
}

/* ---- Where the stand-ins go ---- */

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
    if (size <= rehearsal->room_size || rehearsal->lacks_room)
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

/* A right kernel may read anywhere in a buffer's allocation, so its stand-in has a copy of all of that around it. One
 * that is never read has only the room, and in a large pool not even that. */
static kiln_status place_stand_ins(struct rehearsal *rehearsal, const struct target *target, const char **obstacle)
{
    uint64_t size = 0, all_around = 0;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        TRY(find_around(target, stretch, BEFORE));
        TRY(find_around(target, stretch, AFTER));
        uint64_t around = stretch->around[BEFORE] + stretch->around[AFTER];
        if (all_around + around <= MOST_AROUND)
            all_around += around;
        else if (stretch->is_read)
            *obstacle = "a buffer that is read and written lies in a large pool";
        else
            stretch->around[BEFORE] = stretch->around[AFTER] = 0;
        size += stretch->end - stretch->start + 2 * (uint64_t)MARGIN + ALIGNMENT;
    }
    if (*obstacle)
        return KILN_OK;
    TRY(make_room(rehearsal, target, size + all_around + RUN_OFF));
    *obstacle = rehearsal->lacks_room ? "the device has no room" : NULL;
    uint64_t next = rehearsal->room;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        next += MARGIN + stretch->around[BEFORE];
        stretch->stand_in = next + (stretch->start - next) % ALIGNMENT;
        next = stretch->stand_in + (stretch->end - stretch->start) + stretch->around[AFTER] + MARGIN;
    }
    return KILN_OK;
}

static uint64_t moved(const struct rehearsal *rehearsal, uint64_t address)
{
    const struct moved_stretch *stretch = stretch_at(&rehearsal->stretches, address);
    return stretch ? stretch->stand_in + (address - stretch->start) : address;
}

/* The arguments and their values are one allocation. */
static kiln_status move_arguments(struct rehearsal *rehearsal, const kiln_trial *trial)
{
    size_t size = trial->arg_count * sizeof(kiln_arg);
    for (size_t i = 0; i < trial->arg_count; i++)
        size += trial->args[i].size;
    kiln_arg *args = rehearsal->args = malloc(size + 1);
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

static const struct guarded *buffer_at(const struct moved_stretch *stretch, enum side side)
{
    return side == BEFORE ? stretch->first : stretch->last;
}

static uint64_t margin_of(const struct moved_stretch *stretch, enum side side)
{
    return side == BEFORE ? stretch->stand_in - MARGIN : stretch->stand_in + (stretch->end - stretch->start);
}

/* Zeros would hide most writes. These are small numbers of both signs, so that a maximum changes one, and they differ
 * between buffers, so that a copy does. */
static void replace_zeros(char *margin, size_t step, size_t number)
{
    static const char zero[8];
    for (size_t at = 0, index = 0; at < MARGIN; at += step, index++) {
        if (memcmp(margin + at, zero, step) != 0)
            continue;
        memset(margin + at, index % 2 ? 0x3c : 0xbc, step);
        margin[at] = (char)(margin[at] ^ (char)number);
    }
}

static kiln_status fill_margin(struct rehearsal *rehearsal, const struct target *target,
                               const struct moved_stretch *stretch, enum side side)
{
    uint32_t element = buffer_at(stretch, side)->given.type & KILN_TYPE_ELEMENT_MASK;
    char *margin = buffer_extend(&rehearsal->margins, MARGIN);
    TRY(buffer_status(&rehearsal->margins));
    uint64_t real = !stretch->is_read ? 0 : stretch->around[side] < MARGIN ? stretch->around[side] : MARGIN;
    uint64_t offset = side == BEFORE ? MARGIN - real : 0;
    memset(margin, 0, MARGIN);
    TRY(saved_download(target, margin + offset, margin_of(stretch, side) + offset, real));
    /* An integer that is read may be an index or a size. */
    if (!stretch->is_read || is_floating_point(element))
        replace_zeros(margin, number_size(element), (size_t)(stretch - rehearsal->stretches.list));
    return saved_upload(target, margin_of(stretch, side), margin, MARGIN);
}

/* ---- Around the launch ---- */

/* It fails for a reserved range that is not all mapped. */
static bool copy_surroundings(const struct rehearsal *rehearsal, const struct target *target)
{
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        uint64_t before = stretch->around[BEFORE];
        if (stretch->is_read &&
            (saved_copy(target, stretch->stand_in - before, stretch->start - before, before) != KILN_OK ||
             saved_copy(target, margin_of(stretch, AFTER), stretch->end, stretch->around[AFTER]) != KILN_OK))
            return false;
    }
    return true;
}

static kiln_status fill_stand_ins(struct rehearsal *rehearsal, const struct data *data)
{
    const struct target *target = data->inspection.target;
    buffer_truncate(&rehearsal->margins, 0);
    for (enum side side = AFTER; side < SIDES; side++)
        FOR_EACH_STRETCH (&rehearsal->stretches, stretch)
            TRY(fill_margin(rehearsal, target, stretch, side));
    /* One copy cannot span two allocations. */
    FOR_EACH_OUTPUT (data, buffer) {
        uint64_t to = moved(rehearsal, buffer->saved.address);
        if (to != buffer->saved.address && !buffer->is_variable)
            TRY(saved_copy(target, to, buffer->saved.address, buffer->saved.size));
    }
    return KILN_OK;
}

kiln_status rehearsal_prepare(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach)
{
    const char *obstacle;
    free(rehearsal->args);
    rehearsal->args = NULL;
    TRY(stretches_find(&rehearsal->stretches, data, reach, &obstacle));
    if (!obstacle && rehearsal->stretches.count > 0)
        TRY(place_stand_ins(rehearsal, data->inspection.target, &obstacle));
    if (!obstacle && !copy_surroundings(rehearsal, data->inspection.target))
        obstacle = "the memory around a buffer cannot be read";
    rehearsal->obstacle = obstacle ? obstacle : rehearsal->obstacle;
    if (obstacle || rehearsal->stretches.count == 0)
        return KILN_OK;
    TRY(fill_stand_ins(rehearsal, data));
    return move_arguments(rehearsal, reach->trial);
}

kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why)
{
    const char *margin = rehearsal->margins.data;
    for (enum side side = AFTER; side < SIDES; side++) {
        FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
            TRY(saved_download(data->inspection.target, data->inspection.chunk, margin_of(stretch, side), MARGIN));
            if (why->size == 0 && memcmp(data->inspection.chunk, margin, MARGIN) != 0)
                buffer_printf(
                    why, "it writes %s of %s; if that memory is its to write, name the whole array as written",
                    side == AFTER ? "past the end" : "before the start", buffer_at(stretch, side)->given.name);
            margin += MARGIN;
        }
    }
    return buffer_status(why);
}

void rehearsal_close(struct rehearsal *rehearsal, const struct target *target)
{
    give_up_room(rehearsal, target);
    buffer_free(&rehearsal->margins);
    free(rehearsal->args);
    rehearsal->args = NULL;
}
