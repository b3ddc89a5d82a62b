/* Runs a fuzz target over the seeds in a directory, where there is no libFuzzer. */
#include "check.h"

#include "base/file.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);

static char pattern[PATH_MAX];

TEST(every_seed_is_survived)
{
    glob_t seeds;
    assert_int_equal(glob(pattern, 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        struct buffer seed = {0};
        assert_int_equal(file_read(AT_FDCWD, seeds.gl_pathv[i], SIZE_MAX, &seed, NULL), 0);
        LLVMFuzzerTestOneInput((const uint8_t *)(seed.data ? seed.data : ""), seed.size);
        buffer_free(&seed);
    }
    globfree(&seeds);
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s SEED_DIRECTORY\n", argv[0]);
        return 2;
    }
    snprintf(pattern, sizeof pattern, "%s/*", argv[1]);
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_seed_is_survived)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
