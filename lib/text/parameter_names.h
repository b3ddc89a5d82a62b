/* What the kernels that some texts define call their parameters. */
#pragma once

#include "base/arena.h"

/* All zero is empty. */
struct parameter_names {
    struct arena arena;
    struct named_kernel *kernels;
    size_t text_count;
};

/* Of several texts that name a kernel's parameters, the first counts. The text is not needed afterwards. */
kiln_status parameter_names_add(struct parameter_names *names, const char *text);
/* A name and a NUL for each of the kernel's `count` parameters; "" where there is none, or any doubt.
 * NULL unless a text defines a kernel of this qualified name with so many parameters. */
const char *parameter_names_find(const struct parameter_names *names, const char *kernel, size_t count);
void parameter_names_free(struct parameter_names *names);
