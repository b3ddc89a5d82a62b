/* What every benchmark shares: a clock, medians, and rows that print as a table or as JSON. */
#pragma once

#include <kiln.h>
#include <stdbool.h>

/* Takes --json out of the arguments, if it is there, and returns the new argc. */
int report_start(const char *benchmark, int argc, char **argv);

void report_value(const char *what, double value, const char *unit);
void report_at_most(const char *what, double value, const char *unit, double target);
void report_at_least(const char *what, double value, const char *unit, double target);

/* Returns main's exit status, which is 0 even if a target was missed. */
int report_finish(void);

double now_ns(void);
double median(double *values, size_t count); /* sorts them */

/* Exits with kiln's message unless the call succeeded. */
void must(kiln_status status);
