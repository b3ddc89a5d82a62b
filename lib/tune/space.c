#include "tune/space.h"

#include "image/types.h"

#include <stdlib.h>

static int compare_texts(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Takes the list, which is NULL if memory ran out. */
static kiln_status check_distinct(const char **texts, size_t count, const char *owner, const char *what)
{
    kiln_status status = texts ? KILN_OK : FAIL_NO_MEMORY();
    if (texts)
        qsort(texts, count, sizeof *texts, compare_texts);
    for (size_t i = 1; i < count && status == KILN_OK; i++)
        if (strcmp(texts[i - 1], texts[i]) == 0)
            status = FAIL(KILN_ERROR_INVALID, "%s has the %s %s twice", owner, what, texts[i]);
    free(texts);
    return status;
}

static kiln_status check_axis(const kiln_axis *axis, size_t position)
{
    if (!axis->name)
        return FAIL(KILN_ERROR_INVALID, "axis %zu has no name", position);
    if (!axis->values || axis->value_count == 0 || axis->value_count > UINT32_MAX)
        return FAIL(KILN_ERROR_INVALID, "the axis %s has no values, or over 2^32", axis->name);
    for (size_t i = 0; i < axis->value_count; i++)
        if (!axis->values[i])
            return FAIL(KILN_ERROR_INVALID, "value %zu of the axis %s is NULL", i, axis->name);
    return check_distinct(strings_copy(axis->values, axis->value_count), axis->value_count, axis->name, "value");
}

static kiln_status check_buffer(const kiln_buffer *buffer, size_t position)
{
    const char *fault = NULL;
    if (buffer->size > 0 && (!buffer->address || buffer->size > UINTPTR_MAX - (uintptr_t)buffer->address))
        fault = "has no address, or a size that passes the end of memory";
    else if ((buffer->flags & ~(KILN_BUFFER_SCRATCH | KILN_BUFFER_TOLERANCE | KILN_BUFFER_READ_ONLY)) ||
             (buffer->type & ~TYPE_BITS))
        fault = "has unknown flags, or a type that is no type word";
    else if (buffer->reserved[0] | buffer->reserved[1])
        fault = "has a reserved field that is not zero";
    else if (!(buffer->relative >= 0 && buffer->absolute >= 0))
        fault = "has a tolerance that is negative or not a number";
    else if ((buffer->relative > 0 || buffer->absolute > 0) && !(buffer->flags & KILN_BUFFER_TOLERANCE))
        fault = "has a tolerance, but not KILN_BUFFER_TOLERANCE";
    else if (buffer->reference && (buffer->flags & (KILN_BUFFER_SCRATCH | KILN_BUFFER_READ_ONLY)))
        fault = "is scratch or read-only, and so cannot have a reference";
    return fault ? FAIL(KILN_ERROR_INVALID, "buffer %zu %s", position, fault) : KILN_OK;
}

kiln_status space_check(const kiln_tune_desc *desc, uint64_t *size)
{
    if (!desc->choose || !desc->prepare)
        return FAIL(KILN_ERROR_INVALID, "a kiln_tune_desc needs both choose and prepare");
    if ((desc->flags & ~(KILN_TUNE_AFRESH | KILN_TUNE_ALL_LISTED)) || (desc->key_size && !desc->key) ||
        (desc->axis_count && !desc->axes) || (desc->buffer_count && !desc->buffers) ||
        (desc->stream_count && !desc->streams) || (desc->scratch_variable_count && !desc->scratch_variables))
        return FAIL(KILN_ERROR_INVALID, "kiln_tune_desc has unknown flags, or a count with no list");
    if (desc->key && desc->key_size == 0)
        return FAIL(KILN_ERROR_INVALID, "key_size is 0; for a string, pass its length, and for no key, pass NULL");
    for (size_t i = 0; i < desc->buffer_count; i++)
        TRY(check_buffer(&desc->buffers[i], i));
    for (size_t i = 0; i < desc->scratch_variable_count; i++)
        if (!desc->scratch_variables[i])
            return FAIL(KILN_ERROR_INVALID, "scratch variable %zu is NULL", i);
    *size = 1;
    for (size_t i = 0; i < desc->axis_count; i++) {
        TRY(check_axis(&desc->axes[i], i));
        if (__builtin_mul_overflow(*size, desc->axes[i].value_count, size) || *size > INT64_MAX)
            return FAIL(KILN_ERROR_LIMIT, "the space has 2^63 configurations or more");
    }
    const char **names = calloc(desc->axis_count + 1, sizeof *names);
    for (size_t i = 0; names && i < desc->axis_count; i++)
        names[i] = desc->axes[i].name;
    return check_distinct(names, desc->axis_count, "the space", "axis");
}

void space_choice(const kiln_tune_desc *desc, uint64_t index, uint32_t *choice)
{
    for (size_t i = desc->axis_count; i--; index /= desc->axes[i].value_count)
        choice[i] = (uint32_t)(index % desc->axes[i].value_count);
}

void space_describe(const kiln_tune_desc *desc, const uint32_t *choice, struct buffer *out)
{
    for (size_t i = 0; i < desc->axis_count; i++)
        buffer_printf(out, "%s%s=%s", i ? ", " : "", desc->axes[i].name, desc->axes[i].values[choice[i]]);
    if (desc->axis_count == 0)
        buffer_printf(out, "the only configuration");
}

struct hash space_hash(const kiln_tune_desc *desc)
{
    struct hasher hasher;
    hasher_start(&hasher, "space");
    for (const kiln_axis *axis = desc->axes; axis < desc->axes + desc->axis_count; axis++) {
        hasher_string(&hasher, axis->name);
        hasher_strings(&hasher, axis->values, axis->value_count);
    }
    return hasher_finish(&hasher);
}

struct hash space_hash_choice(const kiln_tune_desc *desc, const uint32_t *choice)
{
    struct hash sum = {0};
    for (size_t i = 0; i < desc->axis_count; i++) {
        struct hasher hasher;
        hasher_start(&hasher, "value");
        hasher_string(&hasher, desc->axes[i].name);
        hasher_string(&hasher, desc->axes[i].values[choice[i]]);
        struct hash one = hasher_finish(&hasher);
        sum = (struct hash){sum.low + one.low, sum.high + one.high};
    }
    return sum;
}

static uint64_t common_divisor(uint64_t a, uint64_t b)
{
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

uint64_t space_stride(uint64_t size)
{
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15U; /* less one, over 2^64 */
    uint64_t stride = (uint64_t)((unsigned __int128)size * golden_ratio >> 64);
    while (common_divisor(size, stride) != 1)
        stride++;
    return stride;
}

bool space_next_neighbour(const kiln_tune_desc *desc, uint64_t index, size_t *cursor, uint64_t *out)
{
    size_t moves = 2 * desc->axis_count;
    while (*cursor < 32 * moves) {
        size_t move = *cursor % moves;
        uint64_t distance = UINT64_C(1) << (*cursor)++ / moves, unit = 1, count = desc->axes[move / 2].value_count;
        for (size_t i = move / 2 + 1; i < desc->axis_count; i++)
            unit *= desc->axes[i].value_count;
        uint64_t value = index / unit % count;
        if (move % 2 ? value >= distance : value + distance < count) {
            *out = move % 2 ? index - distance * unit : index + distance * unit;
            return true;
        }
    }
    return false;
}
