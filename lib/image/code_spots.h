/* Which of a cubin's variables start with a function's address, as its relocations tell. The cubin may be damaged. */
#pragma once

#include "image/symbol_list.h"

/* Fills an empty buffer with the spots that such addresses lie at. */
kiln_status code_spots_find(const struct elf *elf, struct buffer *spots);
bool code_spots_within(const struct buffer *spots, const struct symbol_place *place);
