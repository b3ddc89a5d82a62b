#include "cache/kernel_facts.h"

#include "image/demangle.h"
#include "text/declarations.h"

#include <stdlib.h>

void kernel_facts_free_all(struct kernel_facts *first)
{
    for (struct kernel_facts *next; first; first = next) {
        next = first->next;
        parameters_free(&first->parameters);
        buffer_free(&first->names);
        arena_free(&first->arena);
        free(first);
    }
}

static bool find_names(const kiln_program *program, const char *kernel, size_t count, struct buffer *names)
{
    if (!program || !program->source)
        return false;
    const kiln_program_desc *desc = source_description(program->source);
    bool found = declarations_name_parameters(source_text(program->source), kernel, count, names);
    for (size_t i = 0; !found && i < desc->header_count; i++)
        found = declarations_name_parameters(desc->headers[i].text, kernel, count, names);
    return found;
}

static kiln_status name_parameters(const kiln_program *program, const char *symbol, struct kernel_facts *facts)
{
    size_t count = parameters_count(&facts->parameters);
    struct buffer kernel = {0}, *names = &facts->names;
    if (!demangle_name(symbol, &kernel))
        buffer_printf(&kernel, "%s", symbol);
    buffer_truncate(&kernel, strcspn(buffer_text(&kernel), "<"));

    bool found = find_names(program, buffer_text(&kernel), count, names);
    for (size_t i = 0; !found && i < program->fragment_count; i++)
        found = find_names(program->fragments[i].program, buffer_text(&kernel), count, names);
    names->failed |= kernel.failed;
    buffer_free(&kernel);
    TRY(buffer_status(names));

    const char *name = names->data;
    for (size_t i = 0; found && i < count; i++, name += strlen(name) + 1)
        parameters_list(&facts->parameters)[i].name = name;
    return KILN_OK;
}

static const struct kernel_facts *find(const kiln_kernel *kernel, const struct image *image)
{
    const struct kernel_facts *facts = kernel->facts;
    while (facts && facts->image != image)
        facts = facts->next;
    return facts;
}

/* Takes over `made`, unless another thread was first. */
static const struct kernel_facts *keep(kiln_kernel *kernel, struct kernel_facts *made)
{
    size_t size = sizeof *made + made->parameters.list.capacity + made->parameters.spellings.capacity +
                  made->names.capacity + made->arena.size;
    mutex_lock(&kernel->cache->lock);
    const struct kernel_facts *earlier = find(kernel, made->image);
    if (!earlier) {
        made->next = kernel->facts;
        kernel->facts = made;
        kernel->size += size;
        COUNTER(&kernel->cache->common, memory_bytes) += size;
    }
    mutex_unlock(&kernel->cache->lock);
    if (!earlier)
        return made;
    kernel_facts_free_all(made);
    return earlier;
}

kiln_status kernel_facts_get(kiln_kernel *kernel, const struct image *image, const char *symbol,
                             const struct kernel_facts **out)
{
    if ((*out = find(kernel, image)))
        return KILN_OK;
    struct kernel_facts *made = malloc(sizeof *made);
    if (!made)
        return FAIL_NO_MEMORY();
    *made = (struct kernel_facts){.image = image, .resources = resources_read(image, symbol)};
    kiln_status status = parameters_read(image, symbol, &made->parameters);
    if (status == KILN_OK)
        status = name_parameters(kernel->unit->program, symbol, made);
    if (status == KILN_OK)
        status = fields_read(image, symbol, &made->parameters, &made->arena, &made->fields);
    if (status == KILN_OK)
        *out = keep(kernel, made);
    else
        kernel_facts_free_all(made);
    return status;
}
