/* Changes to the variables of a copy of a cubin, on its way to the driver. The cubin may be damaged. */
#pragma once

#include "image/name_table.h"

/* Turns these variables into ones that the driver has to be given the addresses of. */
void cubin_undefine(char *cubin, size_t size, const struct name_table *symbols);

/* Makes plain labels of these variables, which no code uses. The driver takes some 7 microseconds to load each, and
 * CUB brings 900. False if memory ran out, or the cubin is not of the kind that this is known to suit. */
bool cubin_forget(char *cubin, size_t size, const struct name_table *symbols);
