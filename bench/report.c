#include "report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool json;
static int rows;

int report_start(const char *benchmark, int argc, char **argv)
{
    int kept = 0;
    for (int i = 0; i < argc; i++) {
        if (strcmp(argv[i], "--json") == 0)
            json = true;
        else
            argv[kept++] = argv[i];
    }
    argv[kept] = NULL;
    if (json)
        printf("{\"benchmark\": \"%s\", \"rows\": [", benchmark);
    else
        printf("%-72s %12s %-6s %s\n", benchmark, "measured", "", "target");
    fflush(stdout);
    return kept;
}

static void row(const char *what, double value, const char *unit, const char *bound, double target, bool met)
{
    if (json) {
        printf("%s\n  {\"what\": \"%s\", \"value\": %.6g, \"unit\": \"%s\"", rows++ ? "," : "", what, value, unit);
        if (bound)
            printf(", \"bound\": \"%s\", \"target\": %g, \"met\": %s", bound, target, met ? "true" : "false");
        printf("}");
    } else {
        printf("%-72s %12.3f %-6s", what, value, unit);
        if (bound)
            printf(" %s %g: %s", bound, target, met ? "met" : "MISSED");
        printf("\n");
    }
    fflush(stdout);
}

void report_value(const char *what, double value, const char *unit)
{
    row(what, value, unit, NULL, 0, true);
}

void report_at_most(const char *what, double value, const char *unit, double target)
{
    row(what, value, unit, "at most", target, value <= target);
}

void report_at_least(const char *what, double value, const char *unit, double target)
{
    row(what, value, unit, "at least", target, value >= target);
}

int report_finish(void)
{
    if (json)
        printf("\n]}\n");
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

void must(kiln_status status)
{
    if (status == KILN_OK)
        return;
    fprintf(stderr, "status %d: %s\n", status, kiln_error_message());
    exit(EXIT_FAILURE);
}
