#include "rigs/driver/nvcc.h"

#include "rigs/driver/rig.h"
#include "support/scratch.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct bytes nvcc(const char *source, const char *options, const char *output)
{
    static char bytes[1 << 20];
    skip_unless(system("command -v nvcc >/dev/null") == 0); /* NOLINT(cert-env33-c) */
    for (const char *at; (at = strchr(options, '@'));)
        options = scratch_printf("%.*s%u%s", (int)(at - options), options, sm_of(0), at + 1);
    /* NOLINTNEXTLINE(cert-env33-c) */
    assert_int_equal(
        system(scratch_printf("nvcc %s '%s' -o '%s'", options, scratch_write("made.cu", source), scratch_path(output))),
        0);
    FILE *file = fopen(scratch_path(output), "rb");
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    assert_in_range(size, 1, sizeof bytes - 1);
    return (struct bytes){bytes, size};
}
