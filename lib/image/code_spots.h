/* Which of a cubin's variables start with a function's address, as its relocations tell. The cubin may be damaged. */
#pragma once

#include "image/symbol_list.h"

/* Whether a section has the relocations of what variables start with. */
bool code_spots_is_of_first_values(const Elf64_Shdr *section, const char *name);
/* Fills an empty buffer with the spots that such addresses lie at. */
kiln_status code_spots_find(const struct elf *elf, struct buffer *spots);
bool code_spots_within(const struct buffer *spots, const struct symbol_place *place);
