/* cmocka, and assertions on kiln's statuses that show kiln's message when they fail. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <kiln.h>

#define assert_status(call, expected) check_status((call), (expected), "", __FILE__, __LINE__)
#define assert_ok(call) assert_status(call, KILN_OK)
/* The call fails with this status, and its message holds this text. */
#define assert_fails(call, expected, text) check_status((call), (expected), (text), __FILE__, __LINE__)
#define assert_contains(text, part) check_contains((text), (part), __FILE__, __LINE__)

#define TEST(name) static void name(void **state __attribute__((unused)))

void check_status(kiln_status actual, kiln_status expected, const char *text, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

kiln_stats stats_of(kiln_cache *cache);
