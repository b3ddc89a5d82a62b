/* The command line, after the subcommand's name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum command_option {
    OPTION_KERNEL = 1 << 0,
    OPTION_ARCH = 1 << 1,
    OPTION_EMIT = 1 << 2,
    OPTION_OUTPUT = 1 << 3,
    OPTION_JSON = 1 << 4,
    OPTION_RECORD = 1 << 5,
    OPTION_COMPILER = 1 << 6, /* all that follows -- */
    OPTION_FILE = 1 << 7,     /* a word that is no option's value */
    OPTION_READING = 1 << 8,  /* --as */
    OPTION_DETAILS = 1 << 9,
    OPTION_NAME = 1 << 10,
    OPTION_DEPFILE = 1 << 11,
};

struct words {
    const char **items;
    size_t count;
};

struct arguments {
    struct words files, kernels, archs, records, compiler_options;
    size_t *file_of_kernel; /* the last file before it, or else the first */
    const char *emit, *output, *reading, *name, *depfile;
    bool json, details;
};

/* words ends with NULL. */
void arguments_parse(char **words, unsigned allowed, struct arguments *out);
void arguments_free(struct arguments *arguments);
