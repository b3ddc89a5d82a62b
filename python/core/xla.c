#include "xla.h"

#include "handles.h"
#include "xla_abi.h"

#include <stdlib.h>
#include <string.h>

enum { ID_SIZE = 16, BUCKETS = 256 };

/* A plan is this, the chunks, the patches, the updates and the data, in hexadecimal. */
struct plan {
    unsigned char kernel[ID_SIZE];
    kiln_dim3 grid, block, cluster;
    uint32_t shared_bytes, flags;
    uint32_t argument_count, table_count, patch_count, update_count, data_size;
};

/* An argument's bytes in the data, or a table's. A table's address goes at `place`. */
struct chunk {
    uint32_t offset, size, place;
};

/* Where a buffer's address goes in the data. The results are numbered after the operands. */
struct patch {
    uint32_t place, buffer;
};

/* An array that the kernel changes, whose result starts as a copy of it. XLA could make that copy, and often skip it.
 * But where it fuses the call with a slice, it forgets that the two are one. */
struct update {
    uint32_t operand, result, item_size;
};

/* A computation may run at any time, so these are kept for good. */
static struct known_kernel {
    struct known_kernel *next;
    unsigned char id[ID_SIZE];
    kiln_kernel *kernel;
} * _Atomic known[BUCKETS];

static atomic_int minor_version;

/* ---- While JAX traces ---- */

static bool append(PyObject *list, PyObject *item_or_null)
{
    bool appended = item_or_null && PyList_Append(list, item_or_null) == 0;
    Py_XDECREF(item_or_null);
    return appended;
}

static PyObject *describe_table(const struct launch *launch, const kiln_upload *table)
{
    Py_ssize_t i = 0;
    while ((uintptr_t)table->address - (uintptr_t)launch->converted[i].value >= launch->converted[i].size)
        i++;
    return Py_BuildValue("y#nn", table->data, (Py_ssize_t)table->size, i,
                         (Py_ssize_t)((const char *)table->address - (const char *)launch->converted[i].value));
}

COLD PyObject *xla_plan(const struct launch *launch)
{
    const kiln_launch_config *config = &launch->keywords.config;
    PyObject *arguments = PyList_New(0), *tables = PyList_New(0), *result = NULL;
    bool listed = arguments && tables;
    for (Py_ssize_t i = 0; listed && i < launch->count; i++)
        listed = append(arguments, PyBytes_FromStringAndSize(launch->converted[i].value, launch->converted[i].size));
    for (size_t i = 0; listed && i < launch->extras.upload_count; i++)
        listed = append(tables, describe_table(launch, &launch->extras.uploads[i]));
    if (listed)
        result = Py_BuildValue("(IIIIIIIIIII)OO", config->grid.x, config->grid.y, config->grid.z, config->block.x,
                               config->block.y, config->block.z, config->cluster.x, config->cluster.y,
                               config->cluster.z, config->shared_bytes, config->flags, arguments, tables);
    Py_XDECREF(arguments);
    Py_XDECREF(tables);
    return result;
}

static PyObject *xla_add_kernel(PyObject *module, PyObject *args)
{
    (void)module;
    const unsigned char *id;
    Py_ssize_t size;
    kiln_kernel *kernel;
    if (!PyArg_ParseTuple(args, "y#O&", &id, &size, as_kernel, &kernel))
        return NULL;
    if (size != ID_SIZE)
        return PyErr_Format(PyExc_ValueError, "a kernel's id has %d bytes", ID_SIZE);
    struct known_kernel *entry = malloc(sizeof *entry);
    if (!entry)
        return PyErr_NoMemory();
    *entry = (struct known_kernel){.next = known[id[0]], .kernel = kernel};
    memcpy(entry->id, id, ID_SIZE);
    Py_INCREF(PyTuple_GetItem(args, 1));
    while (!atomic_compare_exchange_weak(&known[id[0]], &entry->next, entry))
        continue;
    return Py_NewRef(Py_None);
}

/* ---- While XLA runs. Each of these gives a message, or NULL for success. ---- */

static const char damaged[] = "kiln: this computation's plan is damaged, or is from another version of kiln";

static bool lies_within(const struct plan *plan, uint64_t offset, uint64_t size)
{
    return offset + size <= plan->data_size;
}

static const char *patch_addresses(const struct xla_call *call, const struct plan *plan, const struct patch *patches,
                                   char *data)
{
    for (const struct patch *patch = patches; patch < patches + plan->patch_count; patch++) {
        int64_t result = patch->buffer - call->operands.count;
        if (!lies_within(plan, patch->place, sizeof(void *)) || result >= call->results.count)
            return damaged;
        const struct xla_buffer *buffer = result < 0 ? call->operands.list[patch->buffer] : call->results.list[result];
        memcpy(data + patch->place, &buffer->data, sizeof buffer->data);
    }
    return NULL;
}

static size_t item_count(const struct xla_buffer *buffer)
{
    size_t count = 1;
    for (int64_t i = 0; i < buffer->rank; i++)
        count *= (size_t)buffer->shape[i];
    return count;
}

static const char *list_copies(const struct xla_call *call, const struct update *updates, size_t count, kiln_copy *out)
{
    for (size_t i = 0; i < count; i++) {
        if (updates[i].operand >= call->operands.count || updates[i].result >= call->results.count)
            return damaged;
        const struct xla_buffer *from = call->operands.list[updates[i].operand];
        const struct xla_buffer *to = call->results.list[updates[i].result];
        if (item_count(from) != item_count(to))
            return "kiln: under this vmap_method, an array that the kernel changes must have the batch's axis";
        out[i] = (kiln_copy){to->data, from->data, item_count(to) * updates[i].item_size};
    }
    return NULL;
}

static const char *launch_plan(const struct plan *plan, char *data, void *stream, kiln_arg *args, kiln_upload *tables,
                               const kiln_copy *copies)
{
    const struct chunk *chunks = (const struct chunk *)(plan + 1);
    const struct known_kernel *entry = known[plan->kernel[0]];
    while (entry && memcmp(entry->id, plan->kernel, ID_SIZE) != 0)
        entry = entry->next;
    if (!entry)
        return "kiln: this computation has a kernel that this process has not given to kiln_jit.jax_call";

    for (size_t i = 0; i < (size_t)plan->argument_count + plan->table_count; i++) {
        bool is_table = i >= plan->argument_count;
        if (!lies_within(plan, chunks[i].offset, chunks[i].size) ||
            (is_table && !lies_within(plan, chunks[i].place, sizeof(void *))))
            return damaged;
        if (is_table)
            tables[i - plan->argument_count] =
                (kiln_upload){data + chunks[i].offset, chunks[i].size, data + chunks[i].place};
        else
            args[i] = (kiln_arg){data + chunks[i].offset, chunks[i].size, 0};
    }
    const kiln_launch_config *config =
        KILN_LAUNCH_CONFIG(.target.stream = stream, .grid = plan->grid, .block = plan->block, .cluster = plan->cluster,
                           .shared_bytes = plan->shared_bytes, .flags = plan->flags);
    kiln_launch_extras extras = {.struct_size = sizeof extras,
                                 .uploads = tables,
                                 .upload_count = plan->table_count,
                                 .copies = copies,
                                 .copy_count = plan->update_count};
    kiln_status status = plan->table_count || plan->update_count
                             ? kiln_launch_with(entry->kernel, config, args, plan->argument_count, &extras)
                             : kiln_launch(entry->kernel, config, args, plan->argument_count);
    return status == KILN_OK ? NULL : kiln_error_message();
}

static const char *run_plan(const struct xla_call *call, struct plan *plan, size_t size, void *stream)
{
    size_t chunk_count = size < sizeof *plan ? 0 : (size_t)plan->argument_count + plan->table_count;
    if (size < sizeof *plan || size != sizeof *plan + chunk_count * sizeof(struct chunk) +
                                           plan->patch_count * sizeof(struct patch) +
                                           plan->update_count * sizeof(struct update) + plan->data_size)
        return damaged;
    char *data = (char *)plan + size - plan->data_size;
    const struct update *updates = (const struct update *)data - plan->update_count;
    const char *failure = patch_addresses(call, plan, (const struct patch *)updates - plan->patch_count, data);
    kiln_arg *args = calloc(plan->argument_count + 1, sizeof *args);
    kiln_upload *tables = calloc(plan->table_count + 1, sizeof *tables);
    kiln_copy *copies = calloc(plan->update_count + 1, sizeof *copies);
    if (!args || !tables || !copies)
        failure = "kiln: out of host memory";
    if (!failure)
        failure = list_copies(call, updates, plan->update_count, copies);
    if (!failure)
        failure = launch_plan(plan, data, stream, args, tables, copies);
    free(copies);
    free(args);
    free(tables);
    return failure;
}

static int hex_value(char letter)
{
    return (letter <= '9' ? letter - '0' : letter - 'a' + 10) & 0xf;
}

static const char *execute(const struct xla_call *call, void *stream)
{
    if (call->attributes.count != 1 || call->attributes.types[0] != XLA_ATTRIBUTE_STRING)
        return damaged;
    const struct xla_text *text = call->attributes.values[0];
    unsigned char *bytes = malloc(text->size / 2 + 1);
    for (size_t i = 0; bytes && i < text->size / 2; i++)
        bytes[i] = (unsigned char)(hex_value(text->data[2 * i]) << 4 | hex_value(text->data[2 * i + 1]));
    const char *failure =
        bytes ? run_plan(call, (struct plan *)bytes, text->size / 2, stream) : "kiln: out of host memory";
    free(bytes);
    return failure;
}

static void *handle(struct xla_call *call)
{
    struct xla_extension *extension = call->head.extensions;
    if (extension && extension->type == XLA_EXTENSION_METADATA) {
        extension->metadata->version = (struct xla_version){{sizeof(struct xla_version), NULL}, 0, minor_version};
        extension->metadata->traits = 0;
        return NULL;
    }
    struct xla_stream_question question = {{sizeof question, NULL}, call->context, NULL};
    void *error = call->stage == XLA_STAGE_EXECUTE ? call->api->get_stream(&question) : NULL;
    const char *failure = call->stage == XLA_STAGE_EXECUTE && !error ? execute(call, question.stream) : NULL;
    return failure ? call->api->create_error(
                         &(struct xla_new_error){{sizeof(struct xla_new_error), NULL}, failure, XLA_ERROR_INTERNAL})
                   : error;
}

/* XLA asks a handler which version it was built for. */
static PyObject *xla_handler(PyObject *module, PyObject *minor)
{
    (void)module;
    uint64_t version;
    if (!take_integer(Py_NewRef(minor), &version))
        return NULL;
    minor_version = (int)version;
    return PyCapsule_New((void *)handle, NULL, NULL);
}

PyMethodDef xla_calls[] = {
    {"xla_add_kernel", xla_add_kernel, METH_VARARGS, NULL},
    {"xla_handler", xla_handler, METH_O, NULL},
    {0},
};
