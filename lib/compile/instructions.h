/* What a section of a cubin's machine code may do, where nothing else in the cubin tells. It may be damaged. */
#pragma once

#include "image/elf.h"

bool instructions_call_through_address(const struct elf *elf, const Elf64_Shdr *code);
/* Whether it makes a pointer to some __constant__. Reading one by its name makes none. */
bool instructions_point_to_constant(const struct elf *elf, const Elf64_Shdr *code);
