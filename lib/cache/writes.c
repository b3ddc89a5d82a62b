#include "cache/writes.h"

#include "image/types.h"

#include <inttypes.h>
#include <stdlib.h>

static size_t footprint_of(const struct write_request *request)
{
    return sizeof(struct write) + request->size + strlen(request->name) + 1;
}

struct write *write_create(kiln_program *program, const struct write_request *request, cu_id context)
{
    struct write *write = request->size < SIZE_MAX / 2 ? malloc(footprint_of(request)) : NULL;
    if (!write)
        return NULL;
    char *data = (char *)(write + 1);
    const char *name = memcpy(data + request->size, request->name, strlen(request->name) + 1);
    *write = (struct write){{name, data, request->size, request->flags}, context, .references = 1};
    COUNTER(&program->cache->common, memory_bytes) += footprint_of(request);
    return write;
}

void write_release(kiln_program *program, struct write *write)
{
    if (--write->references > 0)
        return;
    COUNTER(&program->cache->common, memory_bytes) -= footprint_of(&write->request);
    free(write);
}

void writes_remove(kiln_program *program, struct write *write)
{
    if (!write->is_listed)
        return;
    write->is_listed = false;
    DL_DELETE(program->writes, write);
    write_release(program, write);
}

static bool covers(const struct write *later, const struct write *earlier)
{
    return (later->context == EVERY_CONTEXT || later->context == earlier->context) &&
           (later->request.size >= earlier->request.size || (later->request.flags & KILN_WRITE_WHOLE)) &&
           strcmp(later->request.name, earlier->request.name) == 0;
}

void writes_add(kiln_program *program, struct write *write)
{
    struct write *earlier, *next;
    struct module_globals *module;
    ASSERT_LOCKED(&program->cache->lock);
    DL_FOREACH_SAFE (program->writes, earlier, next)
        if (covers(write, earlier))
            writes_remove(program, earlier);
    write->serial = ++program->globals.last_write;
    write->is_listed = true;
    DL_APPEND(program->writes, write);
    DL_FOREACH (program->globals.modules, module)
        module_mark_functions(module_of_globals(module), NEEDS_WRITES);
}

const char *variable_base_name(const char *name)
{
    const char *colon = memrchr(name, ':', strcspn(name, "<"));
    return colon ? colon + 1 : name;
}

/* What was wrong may have been its scope. */
void writes_forget_wrong(kiln_program *program, const char *name)
{
    struct write *write, *next;
    DL_FOREACH_SAFE (program->writes, write, next)
        if (write->is_wrong && strcmp(variable_base_name(write->request.name), variable_base_name(name)) == 0)
            writes_remove(program, write);
}

void writes_free(kiln_program *program)
{
    while (program->writes)
        writes_remove(program, program->writes);
}

/* As for a pointer to them, except that any 64-bit integer may be an address. */
static bool elements_fit(uint32_t given, uint32_t wanted)
{
    uint32_t element = given & KILN_TYPE_ELEMENT_MASK;
    if ((wanted & KILN_TYPE_ELEMENT_MASK) == KILN_TYPE_ADDRESS &&
        (element == KILN_TYPE_UINT64 || element == KILN_TYPE_INT64))
        return true;
    return type_fits((given & ~(uint32_t)KILN_TYPE_CONST) | KILN_TYPE_POINTER, wanted | KILN_TYPE_POINTER);
}

kiln_status write_check(const struct write_request *request, uint32_t type, uint64_t size)
{
    uint32_t given = request->flags & TYPE_BITS;
    if (type & KILN_TYPE_CONST)
        return FAIL(KILN_ERROR_INVALID, "%s is const, so the compiler may have put its value into the code",
                    request->name);
    if (!elements_fit(given, type))
        return FAIL(KILN_ERROR_INVALID, "%s holds %s, but was given %s", request->name, type_name(type).text,
                    type_name(given).text);
    if (size > 0 && (request->flags & KILN_WRITE_WHOLE ? request->size != size : request->size > size))
        return FAIL(KILN_ERROR_INVALID, "%s has %" PRIu64 " bytes, but was given %zu", request->name, size,
                    request->size);
    return KILN_OK;
}
