#include "tune/rehearsal.h"

#include "tune/tables.h"

#include <stdlib.h>

enum {
    WIDE_MARGIN = 64 << 10,
    NARROW_MARGIN = 4 << 10,
    MOST_WITH_WIDE_MARGINS = 64,
    MOST_GAPS = 16 << 20,  /* of buffers that are smaller than theirs, as one row of a wide array is */
    ALIGNMENT = 4096,      /* a stand-in keeps so much of its buffer's */
    RUN_OFF = 16 << 20,    /* after the last, for the rows of a tile that hangs over */
    MOST_AROUND = 1 << 30, /* of the buffers' allocations, outside them */
    PAGE = 2 << 20,        /* the least that the driver maps of a reserved range */
};

/* ---- What lies around a buffer ---- */

static uint64_t edge_of(const struct moved_stretch *stretch, enum side side)
{
    return side == BEFORE ? stretch->start : stretch->end - 1;
}

static kiln_status find_around(const struct target *target, struct moved_stretch *stretch, enum side side)
{
    uint64_t edge = edge_of(stretch, side);
    struct extent whole;
    TRY(saved_find_allocation(target, edge, &whole));
    stretch->around[side] = !whole.size ? 0 : side == BEFORE ? edge - whole.start : whole.start + whole.size - 1 - edge;
    return KILN_OK;
}

/* An allocator that grows in place has mapped only parts of its range. */
static kiln_status keep_to_mapped(const struct target *target, struct moved_stretch *stretch, enum side side)
{
    uint64_t edge = edge_of(stretch, side), known = side == BEFORE ? edge % PAGE : PAGE - 1 - edge % PAGE;
    for (; known < stretch->around[side]; known += PAGE) {
        bool is_mapped;
        TRY(saved_is_mapped(target, side == BEFORE ? edge - known - 1 : edge + known + 1, &is_mapped));
        stretch->around[side] = is_mapped ? stretch->around[side] : known;
    }
    return KILN_OK;
}

/* A right kernel may read outside its view, so a stand-in has a copy of its buffer's allocation around it. In a large
 * pool, each side of each gets an equal share. */
static kiln_status find_surroundings(struct stretches *stretches, const struct target *target)
{
    uint64_t all = 0;
    for (enum side side = AFTER; side < SIDES; side++) {
        FOR_EACH_STRETCH (stretches, stretch) {
            TRY(find_around(target, stretch, side));
            all += stretch->around[side];
        }
    }
    uint64_t most = all > MOST_AROUND ? MOST_AROUND / SIDES / stretches->count : all;
    for (enum side side = AFTER; side < SIDES; side++) {
        FOR_EACH_STRETCH (stretches, stretch) {
            if (stretch->around[side] > most)
                stretch->around[side] = stretch->is_read ? most : 0;
            TRY(keep_to_mapped(target, stretch, side));
        }
    }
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

/* The row after a strided view's last lies a gap away. */
static uint64_t margin_for(const struct moved_stretch *stretch, size_t count)
{
    uint64_t size = stretch->end - stretch->start, most = size > MOST_GAPS / count ? size : MOST_GAPS / count;
    uint64_t gap = stretch->gap < most ? stretch->gap : most;
    return gap - gap % sizeof(uint64_t) + (count > MOST_WITH_WIDE_MARGINS ? NARROW_MARGIN : WIDE_MARGIN);
}

static kiln_status place_stand_ins(struct rehearsal *rehearsal, const struct target *target)
{
    uint64_t size = RUN_OFF;
    TRY(find_surroundings(&rehearsal->stretches, target));
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        stretch->margin = margin_for(stretch, rehearsal->stretches.count);
        size += stretch->end - stretch->start + stretch->around[BEFORE] + stretch->around[AFTER] +
                SIDES * stretch->margin + ALIGNMENT;
    }
    TRY(make_room(rehearsal, target, size));
    uint64_t next = rehearsal->room;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        next += stretch->margin + stretch->around[BEFORE];
        stretch->stand_in = next + (stretch->start - next) % ALIGNMENT;
        next = stretch->stand_in + (stretch->end - stretch->start) + stretch->around[AFTER] + stretch->margin;
    }
    return KILN_OK;
}

static void move_addresses(struct rehearsal *rehearsal)
{
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
        FOR_EACH_PASSED (&rehearsal->passed, address, stretch->start, stretch->end) {
            uint64_t word = reach_word_at(address->place, 0);
            memcpy(address->place, &(uint64_t){stretch->stand_in + (word - stretch->start)}, sizeof word);
        }
    }
    rehearsal->trial = &rehearsal->passed.trial;
}

/* ---- The margins ---- */

static const struct guarded *buffer_at(const struct moved_stretch *stretch, enum side side)
{
    return side == BEFORE ? stretch->first : stretch->last;
}

/* The start of so many bytes beside its stand-in. */
static uint64_t beside(const struct moved_stretch *stretch, enum side side, uint64_t size)
{
    return side == BEFORE ? stretch->stand_in - size : stretch->stand_in + (stretch->end - stretch->start);
}

/* Zeros would hide most writes. These are small numbers of both signs, so that a maximum changes one, and they differ
 * between buffers, so that a copy does. */
static void replace_zeros(char *margin, size_t size, size_t step, size_t number)
{
    static const char zero[8];
    for (size_t at = 0, index = 0; at < size; at += step, index++) {
        if (memcmp(margin + at, zero, step) != 0)
            continue;
        memset(margin + at, index % 2 ? 0x3c : 0xbc, step);
        margin[at] = (char)(margin[at] ^ (char)number);
    }
}

/* Any arithmetic changes the bits of a signalling NaN, even adding zero. */
static void scatter_nans(char *margin, size_t size, uint32_t element, size_t number)
{
    uint64_t nan = element == KILN_TYPE_FLOAT64    ? 0x7ff4000000000000
                   : element == KILN_TYPE_FLOAT32  ? 0x7fa00000
                   : element == KILN_TYPE_FLOAT16  ? 0x7d00
                   : element == KILN_TYPE_BFLOAT16 ? 0x7fa0
                                                   : 0;
    size_t step = number_size(element);
    for (size_t at = step; nan && at < size; at += 3 * step)
        memcpy(margin + at, &(uint64_t){nan | number % 32}, step);
}

static kiln_status fill_margin(struct rehearsal *rehearsal, const struct target *target,
                               const struct moved_stretch *stretch, enum side side)
{
    uint32_t element = buffer_at(stretch, side)->given.type & KILN_TYPE_ELEMENT_MASK;
    size_t size = stretch->margin;
    char *margin = buffer_extend(&rehearsal->margins, size);
    TRY(buffer_status(&rehearsal->margins));
    uint64_t real = !stretch->is_read ? 0 : stretch->around[side] < size ? stretch->around[side] : size;
    memset(margin, 0, size);
    TRY(saved_download(target, margin + (side == BEFORE ? size - real : 0), beside(stretch, side, real), real));
    size_t number = (size_t)(stretch - rehearsal->stretches.list);
    if (!stretch->is_read || !stretch->steers) {
        replace_zeros(margin, size, number_size(element), number);
        scatter_nans(margin, size, element, number);
    }
    return saved_upload(target, beside(stretch, side, size), margin, size);
}

/* ---- Around the launch ---- */

static kiln_status copy_surroundings(const struct moved_stretch *stretch, const struct target *target)
{
    uint64_t before = stretch->around[BEFORE], after = stretch->around[AFTER];
    TRY(saved_copy(target, beside(stretch, BEFORE, before), stretch->start - before, before));
    return saved_copy(target, beside(stretch, AFTER, after), stretch->end, after);
}

static kiln_status fill_stand_ins(struct rehearsal *rehearsal, const struct data *data)
{
    const struct target *target = data->inspection.target;
    FOR_EACH_STRETCH (&rehearsal->stretches, stretch)
        if (stretch->is_read)
            TRY(copy_surroundings(stretch, target));
    buffer_truncate(&rehearsal->margins, 0);
    for (enum side side = AFTER; side < SIDES; side++)
        FOR_EACH_STRETCH (&rehearsal->stretches, stretch)
            TRY(fill_margin(rehearsal, target, stretch, side));
    /* One copy cannot span two allocations. */
    FOR_EACH_OUTPUT (data, buffer) {
        const struct saved *saved = &buffer->saved;
        const struct moved_stretch *stretch = stretch_at(&rehearsal->stretches, saved->address);
        if (stretch && !buffer->is_variable)
            TRY(saved_copy(target, stretch->stand_in + (saved->address - stretch->start), saved->address, saved->size));
    }
    return KILN_OK;
}

static kiln_status read_launch(struct passed *out, const struct data *data, const struct reach *reach,
                               const char **obstacle)
{
    struct tables tables = {0};
    kiln_status status = tables_fetch(&tables, data, reach);
    if (status == KILN_OK)
        status = passed_read(out, reach, &tables.trial, data->desc, obstacle);
    tables_free(&tables);
    return status;
}

kiln_status rehearsal_prepare(struct rehearsal *rehearsal, const struct data *data, const struct reach *reach)
{
    const char *obstacle;
    rehearsal->trial = NULL;
    rehearsal->stretches.count = 0;
    TRY(read_launch(&rehearsal->passed, data, reach, &obstacle));
    if (!obstacle)
        TRY(stretches_find(&rehearsal->stretches, data, &rehearsal->passed, &obstacle));
    if (!obstacle && rehearsal->stretches.count > 0) {
        TRY(place_stand_ins(rehearsal, data->inspection.target));
        obstacle = rehearsal->lacks_room ? "the device has no room" : NULL;
    }
    if (obstacle && !(data->desc->flags & KILN_TUNE_ALL_LISTED))
        return FAIL(
            KILN_ERROR_INVALID,
            "a write outside the buffers could not be caught or undone, since %s. If no configuration makes one, "
            "name all that it writes as buffers, and set KILN_TUNE_ALL_LISTED",
            obstacle);
    rehearsal->obstacle = obstacle ? obstacle : rehearsal->obstacle;
    if (obstacle || rehearsal->stretches.count == 0)
        return KILN_OK;
    TRY(fill_stand_ins(rehearsal, data));
    move_addresses(rehearsal);
    return KILN_OK;
}

static kiln_status has_changed(const struct inspection *inspection, struct extent margin, const char *held, bool *out)
{
    for (uint64_t at = 0; at < margin.size && !*out; at += CHUNK_BYTES) {
        size_t size = margin.size - at < CHUNK_BYTES ? margin.size - at : CHUNK_BYTES;
        TRY(saved_download(inspection->target, inspection->chunk, margin.start + at, size));
        *out = memcmp(inspection->chunk, held + at, size) != 0;
    }
    return KILN_OK;
}

kiln_status rehearsal_judge(const struct rehearsal *rehearsal, const struct data *data, struct buffer *why)
{
    const char *held = rehearsal->margins.data;
    bool is_wrong = false;
    for (enum side side = AFTER; side < SIDES; side++) {
        FOR_EACH_STRETCH (&rehearsal->stretches, stretch) {
            struct extent margin = {beside(stretch, side, stretch->margin), stretch->margin};
            TRY(has_changed(&data->inspection, margin, held, &is_wrong));
            held += margin.size;
            if (!is_wrong)
                continue;
            buffer_printf(why, "it writes %s of %s; if that memory is its to write, name the whole array as written",
                          side == AFTER ? "past the end" : "before the start", buffer_at(stretch, side)->given.name);
            return buffer_status(why);
        }
    }
    return KILN_OK;
}

void rehearsal_close(struct rehearsal *rehearsal, const struct target *target)
{
    give_up_room(rehearsal, target);
    buffer_free(&rehearsal->margins);
    passed_free(&rehearsal->passed);
    free(rehearsal->stretches.list);
    rehearsal->stretches = (struct stretches){0};
    rehearsal->trial = NULL;
}
