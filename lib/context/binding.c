#include "context/binding.h"

#include "image/cubin_edit.h"

enum { WORTH_FORGETTING = 16 }; /* needless variables */

struct pair {
    struct copy *own, *source;
    size_t size;
};

static size_t count_pairs(const struct binding *binding)
{
    return binding->pairs.size / sizeof(struct pair);
}

kiln_status binding_plan(struct binding *binding, struct module_globals *module, const struct buffer *globals)
{
    for (size_t at = 0; at < globals->size; at += sizeof(struct global)) {
        const struct global *global = (const struct global *)(globals->data + at);
        struct pair pair = {.size = global->size};
        TRY(variable_join(module, global, true, &pair.own, &pair.source));
        if (pair.source)
            buffer_append(&binding->pairs, &pair, sizeof pair);
    }
    return buffer_status(&binding->pairs);
}

kiln_status binding_find_addresses(struct binding *binding, const struct driver *driver)
{
    for (size_t i = 0; i < count_pairs(binding); i++) {
        const struct pair *pair = (const struct pair *)binding->pairs.data + i;
        uint64_t address;
        if (!pair->own->is_borrowed)
            continue;
        TRY(copy_address(driver, pair->source, &address));
        pair->own->address = address;
        buffer_append(&binding->names, &pair->own->symbol, sizeof pair->own->symbol);
        buffer_append(&binding->addresses, &address, sizeof address);
        name_table_add(&binding->borrowed, pair->own->symbol, NULL);
    }
    TRY(buffer_status(&binding->names));
    TRY(buffer_status(&binding->addresses));
    return name_table_sort(&binding->borrowed);
}

static bool copy_cubin(struct binding *binding, const void *cubin, size_t size)
{
    buffer_truncate(&binding->cubin, 0);
    buffer_append(&binding->cubin, cubin, size);
    return !binding->cubin.failed;
}

/* The driver gives each undefined symbol the address that it is told. */
static int load_copy(struct binding *binding, const struct driver *driver, cu_module *handle)
{
    int options[] = {DRV_JIT_GLOBAL_SYMBOL_NAMES, DRV_JIT_GLOBAL_SYMBOL_ADDRESSES, DRV_JIT_GLOBAL_SYMBOL_COUNT};
    void *values[] = {binding->names.data, binding->addresses.data, (void *)(binding->names.size / sizeof(char *))};
    if (binding->names.size == 0)
        return driver->cuModuleLoadData(handle, binding->cubin.data);
    cubin_undefine(binding->cubin.data, binding->cubin.size, &binding->borrowed);
    return driver->cuModuleLoadDataEx(handle, binding->cubin.data, COUNT_OF(options), options, values);
}

static int load_bound(struct binding *binding, const struct driver *driver, const void *cubin, size_t size,
                      cu_module *handle)
{
    return copy_cubin(binding, cubin, size) ? load_copy(binding, driver, handle) : DRV_ERROR_OUT_OF_MEMORY;
}

/* Whether the copy is now one that loads faster. */
static bool copy_without_needless(struct binding *binding, const struct image *image)
{
    struct name_table needless = {0};
    bool is_made = image->symbols[SYMBOL_VARIABLE].lowered.size > 0 &&
                   globals_list_needless(image, &needless) == KILN_OK &&
                   needless.pairs.size >= WORTH_FORGETTING * sizeof(struct name_pair) &&
                   copy_cubin(binding, image->code, image->code_size) &&
                   cubin_forget(binding->cubin.data, binding->cubin.size, &needless);
    buffer_free(&needless.pairs);
    return is_made;
}

/* It does not do that for PTX, so its linker makes a cubin first. */
static int load_ptx(struct binding *binding, const struct driver *driver, const struct image *image, cu_module *handle,
                    char log[LOAD_LOG_SIZE])
{
    int options[] = {DRV_JIT_ERROR_LOG_BUFFER, DRV_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)(uintptr_t)(LOAD_LOG_SIZE - 1)}, *cubin;
    size_t size;
    cu_link link;
    if (binding->names.size == 0)
        return driver->cuModuleLoadDataEx(handle, image->code, COUNT_OF(options), options, values);
    int result = driver->cuLinkCreate(COUNT_OF(options), options, values, &link);
    if (result != 0)
        return result;
    result = driver->cuLinkAddData(link, DRV_JIT_INPUT_PTX, image->code, image->code_size + 1, "PTX", 0, NULL, NULL);
    if (result == 0)
        result = driver->cuLinkComplete(link, &cubin, &size);
    if (result == 0)
        result = load_bound(binding, driver, cubin, size, handle);
    (void)driver->cuLinkDestroy(link);
    return result;
}

int binding_load(struct binding *binding, const struct driver *driver, const struct image *image, cu_module *handle,
                 char log[LOAD_LOG_SIZE])
{
    if (image->kind == KILN_CODE_PTX)
        return load_ptx(binding, driver, image, handle, log);
    /* No driver is known to refuse such a copy, but none promises to take it. */
    int result = copy_without_needless(binding, image) ? load_copy(binding, driver, handle) : DRV_ERROR_INVALID_IMAGE;
    if (result != DRV_ERROR_INVALID_IMAGE)
        return result;
    return binding->names.size > 0 ? load_bound(binding, driver, image->code, image->code_size, handle)
                                   : driver->cuModuleLoadData(handle, image->code);
}

static kiln_status list_transfers(const struct binding *binding, const struct driver *driver, struct buffer *out)
{
    for (size_t i = 0; i < count_pairs(binding); i++) {
        const struct pair *pair = (const struct pair *)binding->pairs.data + i;
        struct memory_move transfer = {.size = pair->size};
        if (pair->own->is_borrowed)
            continue;
        TRY(copy_address(driver, pair->own, &transfer.to));
        TRY(copy_address(driver, pair->source, &transfer.from));
        buffer_append(out, &transfer, sizeof transfer);
    }
    return buffer_status(out);
}

kiln_status binding_copy_constants(const struct binding *binding, struct target *target)
{
    struct buffer list = {0};
    kiln_status status = list_transfers(binding, &target->devices->driver, &list);
    if (status == KILN_OK)
        status = transfers_run(target, (const struct memory_move *)list.data, list.size / sizeof(struct memory_move));
    buffer_free(&list);
    return status;
}

void binding_free(struct binding *binding)
{
    buffer_free(&binding->pairs);
    buffer_free(&binding->names);
    buffer_free(&binding->cubin);
    buffer_free(&binding->addresses);
    buffer_free(&binding->borrowed.pairs);
}
