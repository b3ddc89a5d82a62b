/* The options of NVRTC and nvcc that kiln knows. Any other goes to NVRTC, which takes it or refuses it by name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum option_action {
    OPTION_PASS,
    OPTION_PASS_LAST, /* only its last use counts, and old NVRTC refuses a second */
    OPTION_MACRO,
    OPTION_STANDARD,
    OPTION_PTXAS,
    OPTION_FRONT_END,
    OPTION_HOST_COMPILER,
    OPTION_DIRECTORY,
    OPTION_SYSTEM_DIRECTORY,
    OPTION_FORCED_INCLUDE,
    OPTION_ARCH,
    OPTION_IDLE,  /* changes nothing in device code */
    OPTION_OWNED, /* kiln decides this */
    OPTION_REFUSED,
};

enum option_form {
    FORM_FLAG,     /* has a value only after '=' */
    FORM_VALUE,    /* has one after '=' or a space, or in the next string */
    FORM_ATTACHED, /* the same, or straight after its first name */
    FORM_OPTIONAL, /* as FORM_VALUE, unless another option or nothing follows */
    FORM_NUMBERED, /* a flag whose name goes on with any digits */
    FORM_LIBRARY,  /* a flag whose name goes on with a library's; or else as FORM_OPTIONAL */
};

struct option_rule {
    const char *names; /* each followed by a space; the first is the one for NVRTC */
    enum option_form form;
    enum option_action action;
};

/* The rule for the option at the start of the text, or NULL. *size is that of its name there. */
const struct option_rule *option_rule_find(const char *text, size_t *size);

/* What nvcc or its host compiler would have done to the macros for an option that kiln drops. */
struct option_effect {
    const char *options;    /* each is the start of one, without its dashes */
    const char *macros;     /* a word list of those that it changes */
    const char *directives; /* that do the same; NULL if that depends on the host */
};

/* Or NULL. */
const struct option_effect *option_effect(const char *name_and_value);
bool option_may_set_macro(const char *name);

/* Whether the text has ptxas read more options from a file, which no key would cover. */
bool option_names_a_file(const char *text);
