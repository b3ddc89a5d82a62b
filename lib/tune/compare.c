#include "tune/compare.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

enum { BLOCK_BYTES = 1024 };

#define LOAD(type, at) (*(type *)memcpy(&(type){0}, (at), sizeof(type)))

struct tolerance tolerance_of(const kiln_buffer *buffer, double typical)
{
    uint32_t element = buffer->type & KILN_TYPE_ELEMENT_MASK;
    if (buffer->flags & KILN_BUFFER_TOLERANCE)
        return (struct tolerance){element, buffer->relative, buffer->absolute};
    double relative = element == KILN_TYPE_FLOAT64       ? 1e-9
                      : element == KILN_TYPE_FLOAT32     ? 1e-4
                      : element == KILN_TYPE_FLOAT16     ? 4e-3
                      : element == KILN_TYPE_BFLOAT16    ? 3e-2
                      : element == KILN_TYPE_FLOAT8_E4M3 ? 0.125
                      : element == KILN_TYPE_FLOAT8_E5M2 ? 0.25
                                                         : 0;
    /* A sum that cancels to nearly nothing has the error of its neighbours. */
    return (struct tolerance){element, relative, relative * typical};
}

struct tolerance tolerance_of_rounding(uint32_t element, double typical)
{
    double relative = element == KILN_TYPE_FLOAT64    ? 1e-13
                      : element == KILN_TYPE_FLOAT32  ? 1e-5
                      : element == KILN_TYPE_FLOAT16  ? 0x1p-9
                      : element == KILN_TYPE_BFLOAT16 ? 0x1p-7
                                                      : 1;
    return (struct tolerance){element, relative, relative * typical};
}

size_t number_size(uint32_t element)
{
    switch (element) {
    case KILN_TYPE_INT16:
    case KILN_TYPE_UINT16:
    case KILN_TYPE_FLOAT16:
    case KILN_TYPE_BFLOAT16:
        return 2;
    case KILN_TYPE_INT32:
    case KILN_TYPE_UINT32:
    case KILN_TYPE_FLOAT32:
        return 4;
    case KILN_TYPE_INT64:
    case KILN_TYPE_UINT64:
    case KILN_TYPE_FLOAT64:
        return 8;
    default:
        return 1;
    }
}

static inline float float_of(uint32_t bits)
{
    return LOAD(float, &bits);
}

/* Right only for what is finite. The rest comes out above 65504. */
static inline float finite_half(uint32_t bits)
{
    return float_of((bits & 0x8000) << 16 | (bits & 0x7fff) << 13) * 0x1p112F;
}

static float half(uint32_t bits)
{
    return (bits & 0x7c00) == 0x7c00 ? float_of(bits << 16 | 0x7f800000 | (bits & 0x3ff)) : finite_half(bits);
}

/* A long double holds every integer of 64 bits. What is no number gives its byte. */
static long double value_at(uint32_t element, const char *at)
{
    uint32_t byte = LOAD(uint8_t, at);
    switch (element) {
    case KILN_TYPE_INT8:
        return LOAD(int8_t, at);
    case KILN_TYPE_INT16:
        return LOAD(int16_t, at);
    case KILN_TYPE_UINT16:
        return LOAD(uint16_t, at);
    case KILN_TYPE_INT32:
        return LOAD(int32_t, at);
    case KILN_TYPE_UINT32:
        return LOAD(uint32_t, at);
    case KILN_TYPE_INT64:
        return LOAD(int64_t, at);
    case KILN_TYPE_UINT64:
        return LOAD(uint64_t, at);
    case KILN_TYPE_FLOAT64:
        return LOAD(double, at);
    case KILN_TYPE_FLOAT32:
        return LOAD(float, at);
    case KILN_TYPE_BFLOAT16:
        return float_of((uint32_t)LOAD(uint16_t, at) << 16);
    case KILN_TYPE_FLOAT16:
        return half(LOAD(uint16_t, at));
    case KILN_TYPE_FLOAT8_E5M2:
        return half(byte << 8);
    case KILN_TYPE_FLOAT8_E4M3:
        return (byte & 0x7f) == 0x7f ? NAN : finite_half((byte & 0x80) << 8 | (byte & 0x7f) << 7) * 256;
    default:
        return byte;
    }
}

static bool is_near(struct tolerance tolerance, long double actual, long double expected)
{
    if (!isfinite(actual) || !isfinite(expected))
        return actual == expected || (isnan(actual) && isnan(expected));
    long double error = __builtin_fabsl(actual - expected);
    return error <= tolerance.absolute || error <= tolerance.absolute + tolerance.relative * __builtin_fabsl(expected);
}

__attribute__((always_inline)) static inline float plain_value(uint32_t element, const char *block, size_t i)
{
    if (element == KILN_TYPE_FLOAT32)
        return LOAD(float, block + 4 * i);
    uint32_t bits = LOAD(uint16_t, block + 2 * i);
    return element == KILN_TYPE_FLOAT16 ? finite_half(bits) : float_of(bits << 16);
}

/* With no branch, for the compiler to vectorise. False only means that a closer look is needed. */
__attribute__((always_inline)) static inline bool all_plainly_near(uint32_t element, struct tolerance tolerance,
                                                                   const char *actual, const char *expected)
{
    float relative = (float)tolerance.relative, absolute = (float)tolerance.absolute;
    float largest = element == KILN_TYPE_FLOAT16 ? 65504 : FLT_MAX;
    int all = 1;
    for (size_t i = 0; i < BLOCK_BYTES / (element == KILN_TYPE_FLOAT32 ? 4U : 2U); i++) {
        float a = plain_value(element, actual, i), e = plain_value(element, expected, i);
        all &= (__builtin_fabsf(a - e) <= absolute + relative * __builtin_fabsf(e)) & (__builtin_fabsf(a) <= largest) &
               (__builtin_fabsf(e) <= largest);
    }
    return all;
}

static bool block_is_plainly_near(struct tolerance tolerance, const char *actual, const char *expected)
{
    if (memcmp(actual, expected, BLOCK_BYTES) == 0)
        return true;
    if (tolerance.element == KILN_TYPE_FLOAT32)
        return all_plainly_near(KILN_TYPE_FLOAT32, tolerance, actual, expected);
    if (tolerance.element == KILN_TYPE_FLOAT16)
        return all_plainly_near(KILN_TYPE_FLOAT16, tolerance, actual, expected);
    return tolerance.element == KILN_TYPE_BFLOAT16 && all_plainly_near(KILN_TYPE_BFLOAT16, tolerance, actual, expected);
}

size_t compare_elements(struct tolerance tolerance, const char *actual, const char *expected, size_t size)
{
    size_t step = number_size(tolerance.element);
    for (size_t at = 0; at + step <= size;) {
        if (at % BLOCK_BYTES == 0 && size - at >= BLOCK_BYTES &&
            block_is_plainly_near(tolerance, actual + at, expected + at))
            at += BLOCK_BYTES;
        else if (is_near(tolerance, value_at(tolerance.element, actual + at),
                         value_at(tolerance.element, expected + at)))
            at += step;
        else
            return at;
    }
    return size;
}

size_t count_filled(struct tolerance tolerance, char byte, const char *actual, const char *expected, size_t size)
{
    const char filled[8] = {byte, byte, byte, byte, byte, byte, byte, byte};
    size_t step = number_size(tolerance.element), count = 0;
    bool may_be_near = tolerance.element < KILN_TYPE_FLOAT16 && tolerance.relative + tolerance.absolute > 0;
    /* Where it is the very answer, it counts for every configuration alike. */
    for (size_t at = 0; at + step <= size; at += step) {
        if (actual[at] != byte) {
            const char *next = memchr(actual + at, byte, size - at);
            at = next ? (size_t)(next - actual) / step * step : size;
        }
        if (at + step <= size && memcmp(actual + at, filled, step) == 0)
            count += !may_be_near || compare_elements(tolerance, actual + at, expected + at, step) == 0;
    }
    return count;
}

void describe_element(uint32_t element, const char *at, struct buffer *out)
{
    int digits = element == KILN_TYPE_FLOAT64 ? 15 : element >= KILN_TYPE_FLOAT16 ? 7 : 20;
    buffer_printf(out, "%.*Lg", digits, value_at(element, at));
}

void magnitudes_add(struct magnitudes *magnitudes, uint32_t element, const char *before, const char *after, size_t size,
                    size_t whole_size)
{
    /* An odd stride does not keep to a few columns of a matrix. */
    size_t step = number_size(element), stride = (whole_size / step / MAX_MAGNITUDES | 1) * step;
    for (size_t at = 0; at + step <= size; at += stride) {
        double magnitude = (double)__builtin_fabsl(value_at(element, after + at));
        bool is_changed = memcmp(before + at, after + at, step) != 0;
        size_t *count = is_changed ? &magnitudes->changed_count : &magnitudes->unchanged_count;
        if (magnitude > 0 && isfinite(magnitude) && *count < MAX_MAGNITUDES)
            (is_changed ? magnitudes->changed : magnitudes->unchanged)[(*count)++] = magnitude;
    }
}

static int compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double magnitudes_typical(struct magnitudes *magnitudes, bool is_all_unchanged)
{
    double *values = is_all_unchanged ? magnitudes->unchanged : magnitudes->changed;
    size_t count = is_all_unchanged ? magnitudes->unchanged_count : magnitudes->changed_count;
    qsort(values, count, sizeof *values, compare_doubles);
    return count ? values[(count - 1) / 2] : 0;
}
