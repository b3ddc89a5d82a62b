#include "tune/guarded.h"

#include <stdlib.h>

static size_t chunk_at(const struct guarded *output, size_t at)
{
    return output->saved.size - at < CHUNK_BYTES ? output->saved.size - at : CHUNK_BYTES;
}

static kiln_status fetch(const struct inspection *inspection, const struct guarded *output, uint64_t from, size_t at)
{
    return saved_download(inspection->target, inspection->chunk, from + at, chunk_at(output, at));
}

/* *offset is that of the first wrong element, which is then in the chunk; or else the size. */
static kiln_status find_difference(const struct inspection *inspection, const struct guarded *output, uint64_t from,
                                   size_t *offset)
{
    *offset = 0;
    for (size_t at = 0; at < output->saved.size && *offset == at; at += CHUNK_BYTES) {
        TRY(fetch(inspection, output, from, at));
        *offset += compare_elements(output->tolerance, inspection->chunk, output->expected + at, chunk_at(output, at));
    }
    return KILN_OK;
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

void guarded_forget(struct guarded *output)
{
    free(output->expected);
    output->expected = NULL;
    output->is_unchanged = output->held_the_answer = false;
}

kiln_status guarded_expect(const struct inspection *inspection, struct guarded *output, uint64_t from)
{
    double typical;
    size_t offset;
    guarded_forget(output);
    if (output->given.flags & KILN_BUFFER_SCRATCH)
        return KILN_OK;
    output->expected = malloc(output->saved.size);
    if (!output->expected)
        return FAIL_NO_MEMORY();
    TRY(saved_download(inspection->target, output->expected, from, output->saved.size));
    TRY(find_typical(inspection, output, &typical));
    output->tolerance = tolerance_of(&output->given, typical);
    TRY(find_difference(inspection, output, output->saved.copy, &offset));
    output->held_the_answer = offset == output->saved.size && typical > 0;
    return KILN_OK;
}

kiln_status guarded_check(const struct inspection *inspection, const struct guarded *output, const char *authority,
                          struct buffer *why)
{
    uint32_t element = output->tolerance.element;
    size_t offset;
    TRY(find_difference(inspection, output, output->saved.address, &offset));
    if (offset == output->saved.size)
        return KILN_OK;
    buffer_printf(why, "element %zu of %s is ", offset / number_size(element), output->given.name);
    describe_element(element, inspection->chunk + offset % CHUNK_BYTES, why);
    buffer_printf(why, ", but %s ", authority);
    describe_element(element, output->expected + offset, why);
    return buffer_status(why);
}

kiln_status guarded_count_unwritten(const struct inspection *inspection, const struct guarded *output, size_t *count)
{
    *count = 0;
    for (size_t at = 0; at < output->saved.size; at += CHUNK_BYTES) {
        TRY(fetch(inspection, output, output->saved.address, at));
        *count += count_poisoned(output->tolerance, inspection->chunk, output->expected + at, chunk_at(output, at));
    }
    return KILN_OK;
}
