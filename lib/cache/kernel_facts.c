#include "cache/kernel_facts.h"

#include "image/demangle.h"

#include <stdlib.h>

void kernel_facts_free_all(struct kernel_facts *first)
{
    for (struct kernel_facts *next; first; first = next) {
        next = first->next;
        parameters_free(&first->parameters);
        arena_free(&first->arena);
        free(first);
    }
}

/* The names belong to a source that the program holds. */
static kiln_status name_parameters(const kiln_program *program, const char *symbol, struct kernel_facts *facts)
{
    size_t count = parameters_count(&facts->parameters);
    struct buffer kernel = {0};
    const char *name = NULL;
    if (!demangle_name(symbol, &kernel))
        buffer_printf(&kernel, "%s", symbol);
    buffer_truncate(&kernel, strcspn(buffer_text(&kernel), "<"));

    kiln_status status = buffer_status(&kernel);
    for (size_t i = 0; status == KILN_OK && !name && i <= program->fragment_count; i++) {
        const kiln_program *part = i == 0 ? program : program->fragments[i - 1].program;
        if (part && part->source)
            status = source_name_parameters(part->source, kernel.data, count, &name);
    }
    buffer_free(&kernel);
    for (size_t i = 0; name && i < count; i++, name += strlen(name) + 1)
        parameters_list(&facts->parameters)[i].name = name;
    return status;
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
    size_t size =
        sizeof *made + made->parameters.list.capacity + made->parameters.spellings.capacity + made->arena.size;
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
        status = fields_read_variables(image, &made->arena, &made->variables, &made->variable_count);
    if (status == KILN_OK)
        *out = keep(kernel, made);
    else
        kernel_facts_free_all(made);
    return status;
}
