/* Which kernels are built together, and from what. */
#include "cache/program_parts.h"

#include "cache/lifetime.h"
#include "cache/program.h"
#include "text/kernel_name.h"

#include <stdlib.h>

static kiln_status find_or_create(kiln_program *program, const char *instantiation, enum output output,
                                  struct unit **out);

static struct recipe recipe_for(const kiln_program *program, const char *const *instantiation)
{
    return (struct recipe){.common = &program->cache->common,
                           .label = program->label,
                           .names = *instantiation ? instantiation : program->listed,
                           .name_count = *instantiation ? 1 : program->listed_count};
}

static kiln_status plan_compile(struct unit *unit, const char *instantiation, enum output output)
{
    struct recipe recipe = recipe_for(unit->program, &instantiation);
    recipe.source = unit->program->source;
    recipe.ready = unit->program->ready;
    recipe.output = output;
    recipe.instantiation = instantiation != NULL;
    return recipe_create(&recipe, &unit->recipe);
}

/* Each fragment with source has a unit of its own, which links share. The first of them makes the instantiation. */
static kiln_status plan_link(struct unit *unit, const char *instantiation)
{
    const kiln_program *program = unit->program;
    struct link_input *inputs = calloc(program->fragment_count, sizeof *inputs);
    if (!inputs)
        return FAIL_NO_MEMORY();
    struct recipe recipe = recipe_for(program, &instantiation);
    recipe.inputs = inputs;
    recipe.input_count = program->fragment_count;
    recipe.link_options = program->link.options;
    recipe.link_option_count = program->link.option_count;
    recipe.lto = program->link.flags & KILN_LINK_LTO;

    kiln_status status = KILN_OK;
    for (size_t i = 0; i < program->fragment_count && status == KILN_OK; i++) {
        inputs[i].code = program->fragments[i].code;
        if (inputs[i].code)
            continue;
        status = find_or_create(program->fragments[i].program, unit->input_count == 0 ? instantiation : NULL,
                                recipe.lto ? OUTPUT_LTO_IR : OUTPUT_RELOCATABLE, &unit->inputs[unit->input_count]);
        if (status == KILN_OK)
            inputs[i].recipe = unit->inputs[unit->input_count++]->recipe;
    }
    if (status == KILN_OK)
        status = recipe_create(&recipe, &unit->recipe);
    free(inputs);
    return status;
}

/* With no instantiation, this is the unit of the program's non-template and listed kernels. */
static kiln_status find_or_create(kiln_program *program, const char *instantiation, enum output output,
                                  struct unit **out)
{
    struct hasher hasher;
    struct unit *unit;

    ASSERT_LOCKED(&program->cache->lock);
    hasher_start(&hasher, "unit");
    hasher_hash(&hasher, program->identity);
    hasher_number(&hasher, program->serial);
    hasher_number(&hasher, output);
    hasher_string(&hasher, instantiation ? instantiation : "");
    struct hash hash = hasher_finish(&hasher);

    HASH_FIND(hh, program->units, &hash, sizeof hash, unit);
    if (!unit) {
        unit = calloc(1, sizeof *unit + program->fragment_count * sizeof unit->inputs[0]);
        if (!unit)
            return FAIL_NO_MEMORY();
        unit->program = program;
        unit->owner = (struct module_owner){.hash = hash,
                                            .label = program->label,
                                            .globals = &program->globals,
                                            .has_one_kernel = instantiation != NULL};
        kiln_status status =
            program->fragments ? plan_link(unit, instantiation) : plan_compile(unit, instantiation, output);
        if (status == KILN_OK) {
            HASH_ADD(hh, program->units, owner.hash, sizeof hash, unit);
            status = HASH_ADDED(unit) ? KILN_OK : FAIL_NO_MEMORY();
        }
        if (status != KILN_OK) {
            unit_free(unit);
            return status;
        }
        COUNTER(&program->cache->common, memory_bytes) += sizeof *unit;
    }
    unit_hold(unit);
    *out = unit;
    return KILN_OK;
}

kiln_status unit_get(kiln_program *program, const char *name, struct unit **out)
{
    const kiln_program *text = program_with_templates(program);
    bool shared =
        !text || kernel_name_is_plain(name) || name_table_find(&text->listed_table, without_ampersand(name), NULL);
    return find_or_create(program, shared ? NULL : name, OUTPUT_MODULE, out);
}

kiln_status unit_get_fragment(kiln_program *program, enum output output, struct unit **out)
{
    return find_or_create(program, NULL, output, out);
}
