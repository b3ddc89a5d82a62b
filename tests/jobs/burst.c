/* How a burst is divided. */
#include "support/check.h"

#include "jobs/burst.h"

enum parse { LIGHT, HEAVY, PRECOMPILED };

static unsigned batches_for(size_t count, unsigned compilers, unsigned free_compilers, enum parse parse)
{
    unsigned size = burst_batch_size(&(struct burst){.count = count,
                                                     .max_batch = 32,
                                                     .compilers = compilers,
                                                     .free_compilers = free_compilers,
                                                     .is_mostly_parsing = parse != LIGHT,
                                                     .has_pch = parse == PRECOMPILED});
    assert_in_range(size, 1, 32);
    return (unsigned)((count + size - 1) / size);
}

TEST(heavy_source_is_parsed_by_few_of_the_free_compilers)
{
    assert_int_equal(batches_for(20, 16, 16, HEAVY), 4);
    assert_int_equal(batches_for(32, 16, 16, HEAVY), 6);
    assert_int_equal(batches_for(2, 16, 16, HEAVY), 1);
}

TEST(cheap_parse_or_many_kernels_spread_a_burst)
{
    assert_int_equal(batches_for(32, 16, 16, PRECOMPILED), 8);
    assert_int_equal(batches_for(32, 16, 16, LIGHT), 16);
    assert_int_equal(batches_for(256, 16, 16, HEAVY), 16);
}

TEST(busy_cache_does_not_parse_many_times_in_a_row)
{
    assert_int_equal(batches_for(32, 16, 1, HEAVY), 1);
    assert_int_equal(batches_for(32, 1, 1, LIGHT), 1);
    assert_int_equal(batches_for(320, 1, 1, LIGHT), 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heavy_source_is_parsed_by_few_of_the_free_compilers),
        cmocka_unit_test(cheap_parse_or_many_kernels_spread_a_burst),
        cmocka_unit_test(busy_cache_does_not_parse_many_times_in_a_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
