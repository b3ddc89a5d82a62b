/* Builds for the tests of precompiled headers, on small includes that a long comment makes heavy. */
#pragma once

#include "rigs/compiler/rig.h"

#define BODY "__global__ void k(int *p) { *p = VALUE; }\n"

struct program {
    const char *name, *leading, *generated, *body, *option, *arch; /* each has a default */
};

extern kiln_cache_options options;  /* for the next cache */
extern const char *code, *log_text; /* of the last build; no code after an error */
extern uint32_t first_type;         /* of its parameters */

int pch_setup(void **state);
int pch_teardown(void **state);
#define PCH_TEST(name) cmocka_unit_test_setup_teardown(name, pch_setup, pch_teardown)

/* Always compiles, and makes a cache if there is none. Returns whether a precompiled header served. */
bool build(struct program program);
/* Builds until one does. */
void warm_up(struct program program);
void end_cache(void);

/* include/value.h, which a program begins with: with that text, or with VALUE as that number. */
void write_heavy(const char *text);
void write_value(int value);
void assert_value(int value);
