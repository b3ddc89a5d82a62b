/* What the steps that make a file's host half share. host_half.c runs them, in the order in which they are declared. */
#pragma once

#include "nvcc/code.h"

struct token_note {
    size_t opener;             /* of a closing bracket */
    size_t end_of_device_code; /* of the start of a body that the device has too; or 0 */
};

struct host_half {
    struct code *code;
    const struct code_file *file;
    struct code_token *tokens;
    struct token_note *notes; /* one for each token */
    /* The first thing that cannot be cut exactly. */
    const struct code_token *refused;
    const char *cause;
};

static inline void host_half_refuse(struct host_half *half, size_t at, const char *cause)
{
    if (half->refused && half->refused <= &half->tokens[at])
        return;
    half->refused = &half->tokens[at];
    half->cause = cause;
}

/* ---- host_declarations.c ---- */

/* Leaves of each kernel, device function and device variable what the host has of it, and takes out CUDA's words. */
void host_half_cut_declarations(struct host_half *half);

/* ---- host_unnamed.c ---- */

/* Removes the functions that are marked REACH_DEVICE, but for those that the rest of the text may name. */
void host_half_remove_unnamed(struct host_half *half);

/* ---- host_launches.c ---- */

void host_half_rewrite_launches(struct host_half *half);

/* ---- declarators.c ---- */

/* A parameter, or one of the variables in a declaration. The fields are indices of tokens. */
struct declarator {
    size_t name;  /* or the token before which a name would stand */
    size_t value; /* where its initialiser or default argument starts, or else `end` */
    size_t end;   /* its comma, or the limit */
    bool has_name, is_pack;
    bool is_unsure; /* it takes knowing the types to tell its name, or that it is no function */
};

/* has_type says that the type has come before `at`. */
struct declarator declarator_read(const struct code_token *tokens, size_t at, size_t limit, bool has_type);
