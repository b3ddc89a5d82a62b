/* Code as nvcc makes it. */
#pragma once

#include <stddef.h>

struct bytes {
    const void *data;
    size_t size;
};

/* Compiles the source into the scratch file `output`, or skips the test if there is no nvcc. It takes most of a second.
 * In the options, @ stands for the number of device 0's architecture. The bytes last until the next call. */
struct bytes nvcc(const char *source, const char *options, const char *output);
