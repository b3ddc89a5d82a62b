/* Columns on the device, and their way in from Arrow and out again. */
#pragma once

#include "dataframe.h"
#include "device.h"
#include "plan.h"

struct column {
    char *name;
    enum type type;
    struct vector vector;
};

struct df_table {
    struct device device;
    int64_t rows, column_count;
    struct column columns[];
};

bool vector_create(const struct device *device, struct vector *vector, enum type type, int64_t rows, bool nullable);
void vector_destroy(const struct device *device, struct vector *vector);

bool export_vector(const struct device *device, const struct vector *vector, enum type type, int64_t rows,
                   struct ArrowSchema *schema, struct ArrowArray *array);
bool export_scalar(const union literal *value_or_null, enum type type, struct ArrowSchema *schema,
                   struct ArrowArray *array);
