#include "tune/rehearsal.h"

#include <stdlib.h>

enum {
    MARGIN = 64 << 10,
    ALIGNMENT = 4096,      /* a stand-in keeps so much of its buffer's */
    RUN_OFF = 16 << 20,    /* after the last, for the rows of a tile that hangs over */
    MOST_AROUND = 1 << 30, /* of a buffer's allocation, on either side of it */
};

enum side { BEFORE, AFTER, SIDES };

/* How much of its allocation lies on that side of it; UINT64_MAX if the driver does not know. */
static kiln_status find_around(const struct target *target, const struct moved_stretch *stretch, enum side side,
                               uint64_t *out)
{
    static const int attributes[] = {DRV_POINTER_ATTRIBUTE_RANGE_START_ADDR, DRV_POINTER_ATTRIBUTE_RANGE_SIZE};
    unsigned long long start = 0, edge = side == BEFORE ? stretch->start : stretch->end - 1;
    size_t size = 0;
    TRY(DRIVER_CALL(&target->devices->driver, cuPointerGetAttributes, 2, attributes, (void *[]){&start, &size}, edge));
    *out = edge - start >= size ? UINT64_MAX : side == BEFORE ? edge - start : start + size - 1 - edge;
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

/* A right kernel may read far outside a view. So the stand-ins have as much memory around them as any buffer has. */
static kiln_status place_stand_ins(struct rehearsal *rehearsal, const struct target *target, const char **obstacle)
{
    uint64_t most[SIDES] = {0}, size = RUN_OFF, around;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        size += stretch->end - stretch->start + 2 * (uint64_t)MARGIN + ALIGNMENT;
        for (enum side side = BEFORE; side < SIDES; side++) {
            TRY(find_around(target, stretch, side, &around));
            around = around > MOST_AROUND && !stretch->is_read ? RUN_OFF : around;
            most[side] = around > most[side] ? around : most[side];
        }
    }
    if (most[BEFORE] > MOST_AROUND || most[AFTER] > MOST_AROUND) {
        *obstacle = "a buffer that is read and written lies in a large pool";
        return KILN_OK;
    }
    TRY(make_room(rehearsal, target, most[BEFORE] + size + most[AFTER]));
    *obstacle = rehearsal->lacks_room ? "the device has no room" : NULL;
    uint64_t next = rehearsal->room + most[BEFORE] + MARGIN;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        stretch->stand_in = next + (stretch->start - next) % ALIGNMENT;
        next = stretch->stand_in + (stretch->end - stretch->start) + 2 * (uint64_t)MARGIN;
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

/* A kernel that reads the buffer finds its real neighbours. It has no right to any others, which are zero here. */
static kiln_status copy_neighbours(const struct target *target, const struct moved_stretch *stretch, enum side side,
                                   char *margin)
{
    uint64_t size;
    TRY(find_around(target, stretch, side, &size));
    size = size < MARGIN ? size : MARGIN;
    /* It fails for a part of a reserved range that is not mapped. */
    (void)(side == BEFORE ? saved_download(target, margin + MARGIN - size, stretch->start - size, size)
                          : saved_download(target, margin, stretch->end, size));
    return KILN_OK;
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
    memset(margin, 0, MARGIN);
    if (stretch->is_read)
        TRY(copy_neighbours(target, stretch, side, margin));
    /* An integer that is read may be an index or a size. */
    if (!stretch->is_read || is_floating_point(element))
        replace_zeros(margin, number_size(element), (size_t)(stretch - rehearsal->stretches.list));
    return saved_upload(target, margin_of(stretch, side), margin, MARGIN);
}

/* ---- Around the launch ---- */

static kiln_status fill_stand_ins(struct rehearsal *rehearsal, const struct data *data)
{
    const struct target *target = data->inspection.target;
    buffer_truncate(&rehearsal->margins, 0);
    /* What runs far past one stand-in goes through both margins of the next, so the ends are judged first. */
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch)
        TRY(fill_margin(rehearsal, target, stretch, AFTER));
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch)
        TRY(fill_margin(rehearsal, target, stretch, BEFORE));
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
    rehearsal->obstacle = obstacle ? obstacle : rehearsal->obstacle;
    if (obstacle || rehearsal->stretches.count == 0)
        return KILN_OK;
    TRY(fill_stand_ins(rehearsal, data));
    return move_arguments(rehearsal, reach->trial);
}

kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why)
{
    size_t count = rehearsal->stretches.count;
    for (size_t i = 0; i < SIDES * count && why->size == 0; i++) {
        const struct moved_stretch *stretch = &rehearsal->stretches.list[i % count];
        enum side side = i < count ? AFTER : BEFORE;
        TRY(saved_download(data->inspection.target, data->inspection.chunk, margin_of(stretch, side), MARGIN));
        if (memcmp(data->inspection.chunk, rehearsal->margins.data + i * MARGIN, MARGIN) != 0)
            buffer_printf(why, "it writes %s of %s; if that memory is its to write, name the whole array as written",
                          side == AFTER ? "past the end" : "before the start", buffer_at(stretch, side)->given.name);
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
