#include "table.h"

#include <stdlib.h>
#include <string.h>

static const struct {
    const char *format; /* Arrow's */
    size_t bits;
} layouts[] = {
    [TYPE_BOOL] = {"b", 1},   [TYPE_DATE] = {"tdD", 32}, [TYPE_INT] = {"l", 64},
    [TYPE_FLOAT] = {"g", 64}, [TYPE_INT32] = {"i", 32},  [TYPE_FLOAT32] = {"f", 32},
};

static size_t size_of(enum type type, int64_t rows)
{
    return (rows * layouts[type].bits + 7) / 8;
}

static size_t padded_size_of(enum type type, int64_t rows)
{
    return size_of(type, (rows / TILE_ROWS + 1) * TILE_ROWS);
}

bool vector_create(const struct device *device, struct vector *vector, enum type type, int64_t rows, bool nullable)
{
    CUdeviceptr values = 0, valid = 0;
    if (!device_enter(device))
        return false;
    bool ok = CUDA_OK(cuMemAlloc, &values, padded_size_of(type, rows)) &&
              (!nullable || CUDA_OK(cuMemAlloc, &valid, padded_size_of(TYPE_BOOL, rows)));
    device_leave();
    *vector = (struct vector){(void *)values, (uint32_t *)valid};
    return ok;
}

void vector_destroy(const struct device *device, struct vector *vector)
{
    if (!vector->values || !device_enter(device))
        return;
    cuMemFree((CUdeviceptr)vector->values);
    if (vector->valid)
        cuMemFree((CUdeviceptr)vector->valid);
    device_leave();
}

/* ---- In ---- */

static enum type type_of(const struct ArrowSchema *schema)
{
    for (enum type type = TYPE_DATE; type < TYPE_UNSUPPORTED && !schema->dictionary; type++)
        if (strcmp(schema->format, layouts[type].format) == 0)
            return type;
    return TYPE_UNSUPPORTED;
}

/* A producer need not count its nulls, and then only the bitmap tells. */
static bool has_nulls(const struct ArrowArray *array, int64_t first, int64_t rows)
{
    const uint8_t *bitmap = array->null_count != 0 ? array->buffers[0] : NULL;
    for (int64_t row = first; bitmap && row < first + rows; row++)
        if (!(bitmap[row / 8] >> row % 8 & 1))
            return true;
    return false;
}

/* A slice can start in the middle of a byte. On the device, row 0 is bit 0. */
static bool upload_bitmap(uint32_t *target, const uint8_t *bitmap, int64_t first, int64_t rows)
{
    const uint8_t *source = bitmap + first / 8;
    size_t shift = first % 8, size = size_of(TYPE_BOOL, rows), source_size = size_of(TYPE_BOOL, first % 8 + rows);
    uint8_t *shifted = malloc(size);
    if (!shifted)
        return FAIL("out of memory");
    for (size_t i = 0; i < size; i++)
        shifted[i] = (source[i] | (i + 1 < source_size ? source[i + 1] << 8 : 0)) >> shift;
    bool ok = CUDA_OK(cuMemcpyHtoD, (CUdeviceptr)target, shifted, size);
    free(shifted);
    return ok;
}

/* A column of another type is left behind, and is an error only in a query that names it. */
static bool import_column(df_table *table, const struct ArrowSchema *schema, const struct ArrowArray *array,
                          int64_t batch_offset)
{
    struct column *column = &table->columns[table->column_count++];
    column->name = strdup(schema->name ? schema->name : "");
    column->type = type_of(schema);
    if (!column->name)
        return FAIL("out of memory");
    if (column->type == TYPE_UNSUPPORTED || table->rows == 0)
        return true;
    if (array->n_buffers != 2 || !array->buffers[1] || array->offset < 0 || array->length < batch_offset + table->rows)
        return FAIL("column \"%s\" does not hold the batch's rows", column->name);

    int64_t first = batch_offset + array->offset;
    const char *values = (const char *)array->buffers[1] + size_of(column->type, first);
    bool nullable = has_nulls(array, first, table->rows);
    return vector_create(&table->device, &column->vector, column->type, table->rows, nullable) &&
           CUDA_OK(cuMemcpyHtoD, (CUdeviceptr)column->vector.values, values, size_of(column->type, table->rows)) &&
           (!nullable || upload_bitmap(column->vector.valid, array->buffers[0], first, table->rows));
}

static bool import_columns(df_table *table, const struct ArrowSchema *schema, const struct ArrowArray *batch)
{
    if (!device_enter(&table->device))
        return false;
    bool ok = true;
    for (int64_t i = 0; ok && i < batch->n_children; i++)
        ok = import_column(table, schema->children[i], batch->children[i], batch->offset);
    /* A copy can return before it lands, and the engine's streams do not wait for the default one. */
    ok = ok && CUDA_OK(cuStreamSynchronize, NULL);
    device_leave();
    return ok;
}

static bool is_batch(const struct ArrowSchema *schema, const struct ArrowArray *batch)
{
    if (!schema->release || !batch->release)
        return FAIL("the batch or its schema was already released");
    if (schema->n_children != batch->n_children || batch->n_children < 0 || batch->length < 0 || batch->offset < 0)
        return FAIL("the batch does not match its schema");
    if (strcmp(schema->format, "+s") != 0 || has_nulls(batch, batch->offset, batch->length))
        return FAIL("expected a record batch: a struct array with no null rows");
    return true;
}

df_table *df_table_create(int device, const struct ArrowSchema *schema, const struct ArrowArray *batch)
{
    if (!is_batch(schema, batch))
        return NULL;
    df_table *table = calloc(1, sizeof *table + batch->n_children * sizeof(struct column));
    if (!table) {
        set_error("out of memory");
        return NULL;
    }
    table->rows = batch->length;
    if (device_open(&table->device, device) && import_columns(table, schema, batch))
        return table;
    df_table_destroy(table);
    return NULL;
}

void df_table_destroy(df_table *table)
{
    if (!table)
        return;
    for (int64_t i = 0; i < table->column_count; i++) {
        vector_destroy(&table->device, &table->columns[i].vector);
        free(table->columns[i].name);
    }
    device_close(&table->device);
    free(table);
}

/* ---- Out ---- */

struct exported {
    const void *buffers[2];
    _Alignas(16) char bytes[]; /* the values, then the bitmap */
};

static void release_schema(struct ArrowSchema *schema)
{
    schema->release = NULL;
}

static void release_array(struct ArrowArray *array)
{
    free(array->private_data);
    array->release = NULL;
}

/* Gives the new array's buffers, for the caller to fill. */
static bool create_array(enum type type, int64_t rows, bool nullable, struct ArrowSchema *schema,
                         struct ArrowArray *array, struct vector *host)
{
    struct exported *data = calloc(1, sizeof *data + padded_size_of(type, rows) + padded_size_of(TYPE_BOOL, rows));
    if (!data)
        return FAIL("out of memory");
    *host = (struct vector){data->bytes, nullable ? (uint32_t *)(data->bytes + padded_size_of(type, rows)) : NULL};
    data->buffers[0] = host->valid;
    data->buffers[1] = host->values;
    *schema = (struct ArrowSchema){
        .format = layouts[type].format, .name = "", .flags = ARROW_FLAG_NULLABLE, .release = release_schema};
    *array = (struct ArrowArray){.length = rows,
                                 .null_count = nullable ? -1 : 0,
                                 .n_buffers = 2,
                                 .buffers = data->buffers,
                                 .release = release_array,
                                 .private_data = data};
    return true;
}

static bool download(const struct device *device, void *target, const void *source, size_t size)
{
    if (!source || size == 0)
        return true;
    if (!device_enter(device))
        return false;
    bool ok = CUDA_OK(cuMemcpyDtoH, target, (CUdeviceptr)source, size);
    device_leave();
    return ok;
}

bool export_vector(const struct device *device, const struct vector *vector, enum type type, int64_t rows,
                   struct ArrowSchema *schema, struct ArrowArray *array)
{
    struct vector host;
    if (!create_array(type, rows, vector->valid, schema, array, &host))
        return false;
    if (download(device, host.values, vector->values, size_of(type, rows)) &&
        download(device, host.valid, vector->valid, size_of(TYPE_BOOL, rows)))
        return true;
    release_schema(schema);
    release_array(array);
    return false;
}

bool export_scalar(const union literal *value_or_null, enum type type, struct ArrowSchema *schema,
                   struct ArrowArray *array)
{
    struct vector host;
    if (!create_array(type, 1, !value_or_null, schema, array, &host))
        return false;
    if (value_or_null)
        memcpy(host.values, value_or_null, sizeof *value_or_null);
    return true;
}
