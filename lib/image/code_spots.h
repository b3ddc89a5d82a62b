/* Which of a cubin's variables start with an address within the module, as its relocations tell. It may be damaged. */
#pragma once

#include "image/symbol_list.h"

/* Fills an empty buffer with the spots that functions' addresses lie at. */
kiln_status code_spots_find(const struct elf *elf, struct buffer *spots);
bool code_spots_within(const struct buffer *spots, const struct symbol_place *place);

/* Appends as much PTX as tells which variables start with the address of which __constant__. */
kiln_status code_spots_declare_pointers(const struct elf *elf, struct buffer *ptx);
