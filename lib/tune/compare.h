/* Comparing a kernel's output with what is expected, in host memory. */
#pragma once

#include "base/buffer.h"

struct tolerance {
    uint32_t element; /* of a type word */
    double relative, absolute;
};

/* The caller's, or else the one that suits the type, where a typical element has this magnitude. */
struct tolerance tolerance_of(const kiln_buffer *buffer, double typical);
/* Within which a change may be no more than the rounding of a few operations. */
struct tolerance tolerance_of_rounding(uint32_t element, double typical);
/* 1 for what is no number. */
size_t number_size(uint32_t element);

static inline bool is_floating_point(uint32_t element)
{
    return element >= KILN_TYPE_FLOAT16 && element != KILN_TYPE_ADDRESS;
}

/* The offset of the first element that is too far from the expected one, or else the size. NaN equals NaN. */
size_t compare_elements(struct tolerance tolerance, const char *actual, const char *expected, size_t size);
/* How many elements have this in all their bytes, less any integers that the tolerance lets pass. */
size_t count_filled(struct tolerance tolerance, char byte, const char *actual, const char *expected, size_t size);
void describe_element(uint32_t element, const char *at, struct buffer *out);

/* Magnitudes from all over a buffer. What a kernel left alone may be garbage, so that is kept apart. */
enum { MAX_MAGNITUDES = 1024 };
struct magnitudes {
    double changed[MAX_MAGNITUDES], unchanged[MAX_MAGNITUDES];
    size_t changed_count, unchanged_count;
};

/* Takes its share from one part of a buffer that has whole_size bytes. */
void magnitudes_add(struct magnitudes *magnitudes, uint32_t element, const char *before, const char *after, size_t size,
                    size_t whole_size);
/* The median of those that are finite and not zero; or 0. */
double magnitudes_typical(struct magnitudes *magnitudes, bool is_all_unchanged);
