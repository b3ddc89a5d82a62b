/* A tuning on the simulator, in which each configuration does what the test has written down.
 *
 * The axis "n" has the values from `first` on, and step n's kernel adds the input to the output, COUNT floats each.
 * A second axis "m" is there only if it is given a size, and then the time comes from `landscape`. */
#pragma once

#include "rigs/driver/rig.h"

enum { COUNT = 1000, MOST_STEPS = 256 };

struct step {
    double microseconds; /* 0: 100 */
    const char *kernel;  /* NULL: "add" */
    unsigned threads;    /* 0: 32 */
    float error;         /* added to the last element */
    int left_out;        /* elements at the end that it does not write */
    bool is_excluded, is_idle, kills, hangs;
    bool accumulates; /* though the others overwrite */
    int prepare_answer;
    unsigned runs;
};

extern struct script {
    struct step steps[MOST_STEPS];
    unsigned first, count, second_count;
    double (*landscape)(unsigned n, unsigned m);
    double (*noise)(unsigned n); /* microseconds to add to one launch */
    bool overwrites;             /* the output becomes twice the input, whatever it was */
    unsigned runs, dirty_runs;   /* the latter found the output other than it first was */
    size_t reports, stop_after, last_total;
    float *in, *out;
    kiln_program_desc program;
    kiln_buffer buffers[3];
    kiln_tune_desc desc;
    kiln_tuning tuning;
} script;

/* Each test starts with a key of its own, and with this many steps. */
int script_setup(void **state);
int script_teardown(void **state);
#define SCRIPT_TEST(name) cmocka_unit_test_setup_teardown(name, script_setup, script_teardown)
void script_allocate(void); /* the buffers anew, in the current context */

#define SET_TIMES(...) set_times((double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))
void set_times(const double *microseconds, size_t count);

/* Counts the runs from 0, and leaves what it found in script.tuning. */
kiln_status tune(void);
unsigned winner(void);
const kiln_result *result_for(unsigned n); /* or NULL */
void assert_data_is_as_it_was(void);
