/* A kernel's parameters: from the signature that its compile left in the image, or else from its symbol, and always
 * held against the code's own tables. */
#pragma once

#include "image/image.h"

/* All zero is empty. */
struct parameters {
    bool known;         /* whether even their number is */
    bool counted;       /* the code itself tells it, and not only a symbol */
    struct buffer list; /* of kiln_parameter, whose names are "" */
    struct buffer spellings;
};

/* Free *out on failure too. */
kiln_status parameters_read(const struct image *image, const char *symbol, struct parameters *out);
/* The same, from a signature alone. Each type has two facts, and may have more, which this passes over. */
enum { FACTS_OF_A_PARAMETER = 2 };
kiln_status parameters_read_signature(const char *signature, size_t facts_of_each, struct parameters *out);
void parameters_free(struct parameters *parameters);

static inline size_t parameters_count(const struct parameters *parameters)
{
    return parameters->list.size / sizeof(kiln_parameter);
}

static inline kiln_parameter *parameters_list(const struct parameters *parameters)
{
    return (kiln_parameter *)parameters->list.data;
}

/* Whether a lowered name that compile/probe.c was given tells of a kernel. */
bool parameters_is_signature(const char *lowered);
/* Appends each of its numbers as a uint64_t. False if it does not end as a signature does. */
bool signature_read_facts(const char *signature, struct buffer *facts);
/* The kernel's note of this kind. NULL too if there are two that differ. */
const char *parameters_find_note(const struct image *image, const char *prefix, const char *symbol);
