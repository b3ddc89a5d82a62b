#include "tune/tuned.h"

#define PICOSECONDS 1e12

static uint64_t bits_of(double number)
{
    uint64_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

struct checking checking_of(const kiln_tune_desc *desc)
{
    struct checking checking = {.has_reference = desc->reference != NULL};
    struct hasher hasher;
    hasher_start(&hasher, "tolerances");
    for (const kiln_buffer *buffer = desc->buffers; buffer < desc->buffers + desc->buffer_count; buffer++) {
        checking.has_reference |= buffer->reference != NULL;
        if (!buffer->flags || (buffer->flags & KILN_BUFFER_READ_ONLY))
            continue;
        hasher_number(&hasher, buffer->flags);
        hasher_number(&hasher, bits_of(buffer->relative));
        hasher_number(&hasher, bits_of(buffer->absolute));
    }
    if (desc->scratch_variable_count > 0)
        hasher_strings(&hasher, desc->scratch_variables, desc->scratch_variable_count);
    checking.tolerances = hasher_finish(&hasher);
    return checking;
}

static void put_head(struct checking checking, struct buffer *out)
{
    buffer_put_u32(out, TUNED_VERSION);
    buffer_put_hash(out, checking.tolerances);
    buffer_put_u32(out, checking.has_reference);
}

static struct checking take_head(struct reader *reader)
{
    struct checking checking;
    uint32_t version = reader_u32(reader);
    reader->failed |= version != TUNED_VERSION;
    checking.tolerances = reader_hash(reader);
    checking.has_reference = reader_u32(reader);
    return checking;
}

static void put_result(const kiln_result *result, struct buffer *out)
{
    buffer_put_u32(out, result->state);
    buffer_put_u32(out, (result->flags & KILN_RESULT_FINALIST ? 1 : 0) | (result->flags & RESULT_HAS_WON ? 2 : 0));
    buffer_put_u32(out, result->samples);
    buffer_put_u64(out, (uint64_t)__builtin_fabs(result->seconds * PICOSECONDS + 0.5));
    buffer_put_string(out, result->reason ? result->reason : "");
}

static kiln_result take_result(struct reader *reader)
{
    kiln_result result = {.state = reader_u32(reader)};
    uint32_t marks = reader_u32(reader);
    result.flags = KILN_RESULT_STORED | (marks & 1 ? KILN_RESULT_FINALIST : 0) | (marks & 2 ? RESULT_HAS_WON : 0);
    result.samples = reader_u32(reader);
    result.seconds = (double)reader_u64(reader) / PICOSECONDS;
    result.reason = reader_string(reader);
    reader->failed |= result.state > KILN_RESULT_FATAL;
    return result;
}

void tuned_result_encode(struct checking checking, const kiln_result *result, struct buffer *out)
{
    put_head(checking, out);
    put_result(result, out);
}

bool tuned_result_decode(struct reader body, struct checking *checking, kiln_result *out)
{
    *checking = take_head(&body);
    *out = take_result(&body);
    return !body.failed && body.size == 0 && out->state != 0;
}

void verdict_encode(const struct verdict_head *verdict, struct buffer *out)
{
    put_head(verdict->checking, out);
    buffer_put_u32(out, verdict->budget_ms);
    buffer_put_u64(out, verdict->winner);
    buffer_put_u32(out, verdict->row_count);
}

void verdict_row_encode(const struct verdict_row *row, struct buffer *out)
{
    buffer_put_u64(out, row->index);
    buffer_put_hash(out, row->id);
    put_result(&row->result, out);
}

struct verdict_row verdict_row_decode(struct reader *body)
{
    struct verdict_row row = {.index = reader_u64(body)};
    row.id = reader_hash(body);
    row.result = take_result(body);
    return row;
}

bool verdict_decode(struct reader *body, uint64_t space_size, struct verdict_head *out)
{
    out->checking = take_head(body);
    out->budget_ms = reader_u32(body);
    out->winner = reader_u64(body);
    out->row_count = reader_u32(body);

    struct reader rows = *body;
    bool has_winner = false;
    uint64_t least = 0;
    for (uint32_t i = 0; i < out->row_count && !rows.failed; i++) {
        struct verdict_row row = verdict_row_decode(&rows);
        rows.failed |= row.index < least || row.index >= space_size;
        has_winner |= row.index == out->winner && row.result.state == KILN_RESULT_TIMED;
        least = row.index + 1;
    }
    return has_winner && !rows.failed && rows.size == 0;
}
