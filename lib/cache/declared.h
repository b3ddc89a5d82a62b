/* What a program's text says of a variable, so that a write can be checked before anything is compiled. */
#pragma once

#include "cache/objects.h"

struct declared {
    bool exists;
    bool is_vague;               /* an instantiation that the compiler may call something else */
    uint32_t type;               /* of its elements; 0 unless the text is plain about it */
    uint64_t size, element_size; /* likewise */
};

/* The name is as program_spell gives it. This may read the program's files, so no lock is held. */
kiln_status declared_find(const kiln_program *program, const char *name, struct declared *out);
