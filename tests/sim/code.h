/* What the simulator knows of a cubin or of PTX. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_PARAMS = 128, DEFAULT_SHARED_LIMIT = 48 * 1024 };

struct kernel {
    char *symbol;
    unsigned param_count;
    struct {
        unsigned offset, size;
    } params[MAX_PARAMS];
    int static_shared, max_threads;
};

struct variable {
    char *symbol;
    size_t size;
    void *data;
    bool is_undefined; /* its data is NULL, until a load binds it to another's */
};

struct code {
    unsigned sm, ptx_version; /* both 10 * major + minor; the second is 0 for a cubin */
    bool specific;
    struct kernel *kernels;
    struct variable *variables;
    size_t kernel_count, variable_count;
};

bool code_read_cubin(const void *image, struct code *code);
bool code_read_ptx(const char *text, struct code *code);
void code_free(struct code *code);
