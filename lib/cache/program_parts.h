/* What a program is made from, and divided into. */
#pragma once

#include "cache/objects.h"

/* ---- program_ready.c ---- */

/* Whether it gives code, or the path of a file of code. */
bool desc_is_ready(const kiln_program_desc *desc);

/* Fills in an empty program from such a description. */
kiln_status program_describe_ready(kiln_program *program, const kiln_program_desc *desc);

/* ---- unit.c ---- */

/* Finds or creates the unit of the kernel with this canonical name, and holds it. The cache's lock is held. */
kiln_status unit_get(kiln_program *program, const char *name, struct unit **out);
/* The same for what a link would make of a program from source. */
kiln_status unit_get_fragment(kiln_program *program, enum output output, struct unit **out);

/* ---- listing.c ---- */

/* The image is that of the program's non-template kernels. The list lives as long as the program. */
kiln_status listing_get(kiln_program *program, const struct image *image, const kiln_kernel_name **out, size_t *count);
