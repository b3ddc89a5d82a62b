/* The kernels and the variables that a text defines, as far as they can be seen without the preprocessor. */
#pragma once

#include "base/buffer.h"
#include "text/lexer.h"

enum { MAX_NAMESPACE_DEPTH = 32 };

/* The next token that is no line end, and in no directive. */
struct token code_at(const char *position);

/* Set `at` to the text and zero the rest. Free `scope`, whose status says whether memory ran out. */
struct kernel_scan {
    const char *at;
    size_t braces; /* that are open, and not of a namespace or a linkage block */
    size_t depth, outer_size[MAX_NAMESPACE_DEPTH];
    struct token heads[MAX_NAMESPACE_DEPTH]; /* of the open blocks, each from its keyword to its brace */

    /* Of the kernel that was just found: */
    struct buffer scope; /* "a::b::", without unnamed namespaces */
    struct token name;   /* its parameters follow */
    bool is_template;
};

/* False at the end of the text. It also finds what an #if leaves out. */
bool kernel_scan_next(struct kernel_scan *scan);

/* Start as for kernels. */
struct variable_scan {
    struct kernel_scan scan; /* its name is the variable's, and any bounds follow that */
    struct token type;       /* all that comes before the first name of its declaration */
    bool is_plain;           /* it is that first name, and no * or & comes before it */
    bool is_in_list;
};

/* Finds the __device__, __constant__ and __managed__ variables at namespace scope, but for one that reads as a
 * function. */
bool variable_scan_next(struct variable_scan *variables);
