/* Comparing outputs by their type, and walking a space. */
#include "support/check.h"
#include "tune/compare.h"
#include "tune/space.h"

#include <math.h>

enum { SIZE = 4096 };

/* The one element is tried in a whole block, which has a faster way, and after the last. */
static bool agrees(uint32_t type, const void *actual, const void *expected, double typical)
{
    static char a[SIZE + 8], e[SIZE + 8];
    size_t step = number_size(type), places[] = {1024 + step, SIZE};
    bool answers[2];
    for (int i = 0; i < 2; i++) {
        memset(a, 0, sizeof a);
        memset(e, 0, sizeof e);
        memcpy(a + places[i], actual, step);
        memcpy(e + places[i], expected, step);
        size_t at = compare_elements(tolerance_of(&(kiln_buffer){.type = type}, typical), a, e, sizeof a);
        assert_true(at == sizeof a || at == places[i]);
        answers[i] = at == sizeof a;
    }
    assert_int_equal(answers[0], answers[1]);
    return answers[0];
}

#define AGREES(type, T, actual, expected) agrees(KILN_TYPE_##type, &(T){actual}, &(T){expected}, 0)

TEST(each_type_has_its_tolerance)
{
    assert_true(AGREES(FLOAT32, float, 1.00005F, 1) && !AGREES(FLOAT32, float, 1.001F, 1));
    assert_true(AGREES(FLOAT64, double, 1 + 1e-10, 1) && !AGREES(FLOAT64, double, 1 + 1e-7, 1));
    assert_true(AGREES(FLOAT16, uint16_t, 0x3c02, 0x3c00) && !AGREES(FLOAT16, uint16_t, 0x3c10, 0x3c00));
    assert_true(AGREES(BFLOAT16, uint16_t, 0x3f82, 0x3f80) && !AGREES(BFLOAT16, uint16_t, 0x3f90, 0x3f80));
    assert_true(AGREES(FLOAT8_E4M3, uint8_t, 0x39, 0x38) && !AGREES(FLOAT8_E4M3, uint8_t, 0x3a, 0x38));
    assert_true(AGREES(FLOAT8_E5M2, uint8_t, 0x3d, 0x3c) && !AGREES(FLOAT8_E5M2, uint8_t, 0x3e, 0x3c));
    assert_false(AGREES(FLOAT16, uint16_t, 0xbc00, 0x3c00));
    assert_false(AGREES(INT32, int32_t, 1000000001, 1000000000));
    assert_false(AGREES(UINT64, uint64_t, UINT64_MAX, UINT64_MAX - 1));
    assert_false(AGREES(OTHER, uint8_t, 1, 2));
}

TEST(what_is_not_finite_must_be_the_same)
{
    assert_true(AGREES(FLOAT32, float, NAN, -NAN) && AGREES(FLOAT32, float, INFINITY, INFINITY));
    assert_true(AGREES(FLOAT32, float, -0.0F, 0) && AGREES(FLOAT16, uint16_t, 0x7c01, 0x7e00));
    assert_false(AGREES(FLOAT32, float, NAN, 1) || AGREES(FLOAT32, float, 1, NAN));
    assert_false(AGREES(FLOAT32, float, 1, INFINITY) || AGREES(FLOAT32, float, -INFINITY, INFINITY));
    assert_false(AGREES(FLOAT16, uint16_t, 0x7c00, 0x7bff) || AGREES(FLOAT16, uint16_t, 0x7c01, 0x7c00));
}

TEST(a_sum_near_zero_goes_by_the_outputs_and_not_by_garbage_beside_them)
{
    static struct magnitudes magnitudes;
    float before[100], after[100];
    for (int i = 0; i < 100; i++) {
        before[i] = 1e30F;
        after[i] = i < 9 ? (float)i - 20 : before[i];
    }
    magnitudes_add(&magnitudes, KILN_TYPE_FLOAT32, (char *)before, (char *)after, sizeof after, sizeof after);
    double typical = magnitudes_typical(&magnitudes, false);
    assert_true(typical == 16);
    assert_true(agrees(KILN_TYPE_FLOAT32, &(float){1e-3F}, &(float){0}, typical));
    assert_false(agrees(KILN_TYPE_FLOAT32, &(float){1e-2F}, &(float){0}, typical));
}

TEST(a_walk_visits_each_configuration_once)
{
    for (uint64_t size = 1; size < 500; size++) {
        bool seen[500] = {0};
        for (uint64_t i = 0, stride = space_stride(size); i < size; i++) {
            assert_false(seen[i * stride % size]);
            seen[i * stride % size] = true;
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_type_has_its_tolerance),
        cmocka_unit_test(what_is_not_finite_must_be_the_same),
        cmocka_unit_test(a_sum_near_zero_goes_by_the_outputs_and_not_by_garbage_beside_them),
        cmocka_unit_test(a_walk_visits_each_configuration_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
