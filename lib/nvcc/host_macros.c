#include "nvcc/host_macros.h"

#include "base/table.h"

#include <stdlib.h>

/* Offsets and not pointers, so that loading the library need not touch the tables. */
struct host_macro {
    uint32_t name; /* in macro_names */
    uint32_t set;  /* in header_sets */
};

/* It has macro_names and header_sets; and host_headers and host_macros, which are sorted by name. */
#include "nvcc/host_macro_tables.h"

_Static_assert(COUNT_OF(host_headers) <= MAX_HOST_HEADERS, "each header needs a bit");

static int compare_header(const void *name, const void *header)
{
    return strcmp(name, header);
}

static int compare_macro(const void *name, const void *macro)
{
    return strcmp(name, macro_names + ((const struct host_macro *)macro)->name);
}

int host_header_find(const char *name)
{
    const char *found = bsearch(name, host_headers, COUNT_OF(host_headers), sizeof *host_headers, compare_header);
    return found ? (int)((size_t)(found - host_headers[0]) / sizeof *host_headers) : -1;
}

const struct host_macro *host_macro_find(const char *name)
{
    return bsearch(name, host_macros, COUNT_OF(host_macros), sizeof *host_macros, compare_macro);
}

bool host_macro_is_from(const struct host_macro *macro, size_t header)
{
    return header_sets[macro->set][header / 64] >> header % 64 & 1;
}
