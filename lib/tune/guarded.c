#include "tune/guarded.h"

#include <stdlib.h>

enum { SAMPLES = 1 << 15, LAST_SAMPLES = 1024, FAIR_SHARE = 256 /* one in so many */ };

static size_t chunk_at(const struct guarded *output, size_t at)
{
    return output->saved.size - at < CHUNK_BYTES ? output->saved.size - at : CHUNK_BYTES;
}

static kiln_status fetch(const struct inspection *inspection, const struct guarded *output, uint64_t from, size_t at)
{
    return saved_download(inspection->target, inspection->chunk, from + at, chunk_at(output, at));
}

kiln_status inspection_fetch_words(const struct inspection *inspection, struct extent range, size_t most, size_t *count)
{
    uint64_t skipped = -range.start % sizeof(uint64_t), size = range.size > skipped ? range.size - skipped : 0;
    *count = (size < most ? size : most) / sizeof(uint64_t);
    if (*count == 0)
        return KILN_OK;
    return saved_download(inspection->target, inspection->chunk, range.start + skipped, *count * sizeof(uint64_t));
}

static kiln_status find_typical(const struct inspection *inspection, struct guarded *output, double *out)
{
    struct magnitudes *magnitudes = calloc(1, sizeof *magnitudes);
    kiln_status status = magnitudes ? KILN_OK : FAIL_NO_MEMORY();
    output->is_unchanged = true;
    for (size_t at = 0; at < output->saved.size && status == KILN_OK; at += CHUNK_BYTES) {
        size_t size = chunk_at(output, at);
        status = fetch(inspection, output, output->saved.copy, at);
        if (status != KILN_OK)
            break;
        output->is_unchanged &= memcmp(inspection->chunk, output->expected + at, size) == 0;
        magnitudes_add(magnitudes, output->given.type & KILN_TYPE_ELEMENT_MASK, inspection->chunk,
                       output->expected + at, size, output->saved.size);
    }
    *out = status == KILN_OK ? magnitudes_typical(magnitudes, output->is_unchanged) : 0;
    free(magnitudes);
    return status;
}

static bool is_near(struct tolerance tolerance, const char *actual, const char *expected)
{
    return compare_elements(tolerance, actual, expected, number_size(tolerance.element)) > 0;
}

/* Whether the element, which is not zero, is near what is expected already. It may become a witness. */
static bool sample(struct guarded *output, struct tolerance rounding, const char *before, size_t offset)
{
    struct witness witness = {.offset = offset};
    size_t size = number_size(rounding.element);
    if (memcmp(before, witness.before, size) == 0 || !is_near(output->tolerance, before, output->expected + offset))
        return false;
    memcpy(witness.before, before, size);
    if (!(output->given.flags & KILN_BUFFER_TOLERANCE) && !is_near(rounding, before, output->expected + offset))
        buffer_append(&output->witnesses, &witness, sizeof witness);
    return true;
}

/* An odd stride does not keep to a few columns of a matrix. The end, which is the most often missed, is taken whole. */
static kiln_status find_what_it_held(const struct inspection *inspection, struct guarded *output, double typical)
{
    struct tolerance rounding = tolerance_of_rounding(output->tolerance.element, typical);
    size_t step = number_size(rounding.element), size = output->saved.size / step * step;
    size_t stride = (size / step / SAMPLES | 1) * step,
           tail = size > LAST_SAMPLES * step ? size - LAST_SAMPLES * step : 0;
    size_t offset = 0, sampled = 0, held = 0;
    output->held_the_answer = typical > 0;
    output->stays_zero = output->is_unchanged && typical == 0;
    for (size_t at = 0; at < size; at += CHUNK_BYTES) {
        size_t chunk = chunk_at(output, at);
        TRY(fetch(inspection, output, output->saved.copy, at));
        if (output->held_the_answer)
            output->held_the_answer =
                compare_elements(output->tolerance, inspection->chunk, output->expected + at, chunk) == chunk;
        for (; offset < size && offset < at + chunk; sampled++) {
            held += sample(output, rounding, inspection->chunk + (offset - at), offset);
            offset = offset >= tail ? offset + step : offset + stride < tail ? offset + stride : tail;
        }
    }
    output->held_a_part = output->held_the_answer || (held > 0 && held >= sampled / FAIR_SHARE);
    if (!output->held_a_part)
        buffer_truncate(&output->witnesses, 0);
    return buffer_status(&output->witnesses);
}

void guarded_forget(struct guarded *output)
{
    free(output->expected);
    buffer_free(&output->witnesses);
    output->expected = NULL;
    output->missed = NULL;
    output->is_unchanged = output->held_the_answer = output->held_a_part = output->stays_zero = false;
}

kiln_status guarded_expect(const struct inspection *inspection, struct guarded *output, uint64_t from)
{
    double typical;
    guarded_forget(output);
    if (output->given.flags & KILN_BUFFER_SCRATCH)
        return KILN_OK;
    output->expected = malloc(output->saved.size);
    if (!output->expected)
        return FAIL_NO_MEMORY();
    TRY(saved_download(inspection->target, output->expected, from, output->saved.size));
    TRY(find_typical(inspection, output, &typical));
    output->tolerance = tolerance_of(&output->given, typical);
    return find_what_it_held(inspection, output, typical);
}

kiln_status guarded_check(const struct inspection *inspection, struct guarded *output, const char *authority,
                          bool sets_missed, struct buffer *why)
{
    uint32_t element = output->tolerance.element;
    const struct witness *witnesses = (const struct witness *)output->witnesses.data;
    size_t next = 0, count = sets_missed ? output->witnesses.size / sizeof *witnesses : 0;
    for (size_t at = 0; at < output->saved.size; at += CHUNK_BYTES) {
        size_t size = chunk_at(output, at);
        TRY(fetch(inspection, output, output->saved.address, at));
        size_t offset = compare_elements(output->tolerance, inspection->chunk, output->expected + at, size);
        if (offset < size) {
            buffer_printf(why, "element %zu of %s is ", (at + offset) / number_size(element), output->given.name);
            describe_element(element, inspection->chunk + offset, why);
            buffer_printf(why, ", but %s ", authority);
            describe_element(element, output->expected + at + offset, why);
            return buffer_status(why);
        }
        for (; next < count && witnesses[next].offset < at + size; next++)
            if (!output->missed && memcmp(inspection->chunk + (witnesses[next].offset - at), witnesses[next].before,
                                          number_size(element)) == 0)
                output->missed = &witnesses[next];
    }
    return KILN_OK;
}

kiln_status guarded_count_unwritten(const struct inspection *inspection, const struct guarded *output, size_t *count)
{
    *count = 0;
    for (size_t at = 0; at < output->saved.size; at += CHUNK_BYTES) {
        TRY(fetch(inspection, output, output->saved.address, at));
        *count += count_filled(output->tolerance, output->poison, inspection->chunk, output->expected + at,
                               chunk_at(output, at));
    }
    return KILN_OK;
}
