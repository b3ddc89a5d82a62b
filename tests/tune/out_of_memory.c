/* Each allocation of a tuning fails in turn. */
#include "script.h"

#include "rigs/driver/faults.h"

static void sweep(uint32_t flags)
{
    SET_TIMES(100, 200, 50);
    script.steps[2].error = 1;
    script.desc.flags = flags;
    assert_ok(tune());
    kiln_kernel *held = kernel_of(&script.program, "add");
    long skip = 0;
    do {
        faults_plan(FAULT_MEMORY, skip++);
        faults_on();
        kiln_status status = tune();
        faults_off();
        if (status == KILN_OK)
            assert_int_equal(winner(), 0);
        else
            assert_true(status == KILN_ERROR_NO_MEMORY || status == KILN_ERROR_CANCELLED);
        assert_data_is_as_it_was();
        kiln_tuning_free(&script.tuning);
    } while (faults_fired());
    assert_true(skip > 10);
    release(held);
}

TEST(while_it_tunes)
{
    sweep(KILN_TUNE_AFRESH);
}

TEST(while_it_reads_what_was_stored)
{
    sweep(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRIPT_TEST(while_it_tunes),
        SCRIPT_TEST(while_it_reads_what_was_stored),
    };
    return RIG_RUN(tests);
}
