/* A temporary directory for one test. */
#pragma once

#include <stddef.h>

/* cmocka fixtures: make the directory, and remove it with all that it holds. */
int scratch_setup(void **state);
int scratch_teardown(void **state);
#define SCRATCH_TEST(name) cmocka_unit_test_setup_teardown(name, scratch_setup, scratch_teardown)

/* A string that lasts until the teardown. */
__attribute__((format(printf, 1, 2))) const char *scratch_printf(const char *format, ...);
const char *scratch_path(const char *relative);

/* Both make the file's directories, and return its path. */
const char *scratch_write(const char *relative, const char *text);
const char *scratch_write_bytes(const char *relative, const void *data, size_t size);
