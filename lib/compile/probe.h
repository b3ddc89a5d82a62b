/* Having a compile say what types its kernels' parameters and its variables have, at no cost and with the same code.
 *
 * For each kernel there is one more name expression: a kernel template that is declared and never defined, given the
 * kernel's type. NVRTC's lowered name for it is the answer, which image/parameters.c reads. */
#pragma once

#include "compile/request.h"

/* Whose fields are asked for. That instantiates what pointers point to, which a program need not allow. */
enum probe_fields { FIELDS_OF_NOTHING, FIELDS_OF_PARAMETERS, FIELDS_OF_VARIABLES_TOO };

/* All zero asks nothing. */
struct probe {
    struct buffer text; /* to follow the program's own; declarations only */
    /* For each question: the name that the image keeps its answer under, and its name expression, each with a NUL. */
    struct buffer questions;
    size_t count;
    enum probe_fields fields; /* the most that it has asked for */
};

bool probe_can_ask(const struct compile_request *request);
/* It asks about the request's names, and about what its text, its outline and `overlooked` define. */
kiln_status probe_prepare(const struct compile_request *request, const char *overlooked, enum probe_fields most,
                          struct probe *out);
/* Appends a definition for each extern "C" kernel of the image that has parameters, and was not asked about. */
kiln_status probe_list_overlooked(const struct probe *probe, const struct image *image, struct buffer *out);
void probe_free(struct probe *probe);

/* Whether a compile's verdict or log may differ from what it would be with no probe. */
bool probe_may_have_harmed(bool compiled, const char *log);

/* Steps through the questions. */
#define FOR_EACH_QUESTION(probe, key, expression)                                                                      \
    for (const char *key = buffer_text(&(probe)->questions), *expression;                                              \
         *key && (expression = key + strlen(key) + 1); key = expression + strlen(expression) + 1)
