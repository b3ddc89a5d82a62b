/* Programs that are linked from fragments. */
#include "base/struct_size.h"
#include "cache/lifetime.h"
#include "cache/program.h"
#include "image/ready.h"
#include "options/option_table.h"

#include <stdlib.h>
#include <string.h>

static kiln_status check_fragment(const kiln_cache *cache, const kiln_fragment *fragment, size_t index)
{
    const char *fault = NULL;
    if (fragment->reserved)
        fault = "has a reserved field that is not zero";
    else if (!fragment->program == !fragment->data)
        fault = "must have a program or data, and not both";
    else if (fragment->program && fragment->program->cache != cache)
        fault = "is a program of another cache";
    else if (fragment->program && fragment->program->fragments)
        fault = "is itself linked; list its own fragments instead";
    else if (fragment->data && (fragment->kind < KILN_CODE_CUBIN || fragment->kind > KILN_CODE_LIBRARY))
        fault = "needs a KILN_CODE_ value as its kind";
    else if (fragment->data && fragment->size == 0)
        fault = "has a size of 0";
    return fault ? FAIL(KILN_ERROR_INVALID, "fragment %zu %s", index, fault) : KILN_OK;
}

static kiln_status check_link(const kiln_cache *cache, const kiln_link_desc *desc)
{
    if (desc->flags & ~(uint64_t)KILN_LINK_LTO)
        return FAIL(KILN_ERROR_INVALID, "kiln_link_desc.flags has unknown bits");
    if (!desc->fragments || desc->fragment_count == 0)
        return FAIL(KILN_ERROR_INVALID, "a link needs at least one fragment");
    for (size_t i = 0; i < desc->fragment_count; i++)
        TRY(check_fragment(cache, &desc->fragments[i], i));
    for (size_t i = 0; i < desc->option_count; i++) {
        if (!desc->options || !desc->options[i])
            return FAIL(KILN_ERROR_INVALID, "link option %zu is NULL", i);
        if (option_names_a_file(desc->options[i]))
            return FAIL(KILN_ERROR_INVALID,
                        "link option %s has ptxas read a file that kiln cannot track; pass the options in it directly",
                        desc->options[i]);
        if (strstr(desc->options[i], "-apply-controls"))
            return FAIL(KILN_ERROR_INVALID, "link option %s has ptxas read a file that kiln cannot track; remove it",
                        desc->options[i]);
    }
    return KILN_OK;
}

static kiln_status copy_code(const kiln_fragment *given, size_t index, struct image **out)
{
    if (given->kind != KILN_CODE_LIBRARY)
        return image_create(&(struct image){.kind = given->kind, .code = given->data, .code_size = given->size}, out);
    if (!ready_is_library(given->data, given->size))
        return FAIL(KILN_ERROR_INVALID,
                    "fragment %zu is not a static library that holds its members, nor an object; make one with "
                    "`nvcc -rdc=true -lib`",
                    index);
    kiln_status status = ready_read(given->data, given->size, out);
    return status == KILN_OK ? KILN_OK : FAIL(status, "fragment %zu: %s", index, kiln_error_message());
}

/* As among a program's options, -arch says only whether to use the device's own features. */
static kiln_status read_link_arch(kiln_program *program, const char *option)
{
    struct arch arch;
    if (!string_starts_with(option, "-arch"))
        return KILN_OK;
    if (!string_starts_with(option, "-arch="))
        return FAIL(KILN_ERROR_INVALID, "write the link option -arch in one string, as -arch=sm_90, or leave it out");
    if (arch_parse(option + strlen("-arch="), &arch) != KILN_OK)
        return FAIL(KILN_ERROR_INVALID, "the link option -arch: %s", kiln_error_message());
    if (arch.suffix)
        program->link_suffix = arch.suffix;
    return KILN_OK;
}

static kiln_status copy_link(kiln_program *program, const kiln_link_desc *desc)
{
    program->link = (kiln_link_desc){.struct_size = sizeof *desc,
                                     .name = strdup(desc->name ? desc->name : "the linked program"),
                                     .options = strings_copy(desc->options, desc->option_count),
                                     .option_count = desc->option_count,
                                     .flags = desc->flags};
    program->label = program->link.name;
    program->fragments = calloc(desc->fragment_count, sizeof *program->fragments);
    if (!program->link.name || !program->link.options || !program->fragments)
        return FAIL_NO_MEMORY();

    for (size_t i = 0; i < desc->option_count; i++)
        TRY(read_link_arch(program, desc->options[i]));
    program->fragment_count = desc->fragment_count;
    for (size_t i = 0; i < desc->fragment_count; i++) {
        const kiln_fragment *given = &desc->fragments[i];
        struct fragment *fragment = &program->fragments[i];
        if (given->data)
            TRY(copy_code(given, i, &fragment->code));
        else if (given->program->ready)
            fragment->code = image_retain(given->program->ready);
        else
            fragment->program = given->program;
    }
    return KILN_OK;
}

static struct hash link_contents(const kiln_program *program)
{
    struct hasher hasher;
    hasher_start(&hasher, "linked program");
    hasher_string(&hasher, program->link.name);
    hasher_number(&hasher, program->link.flags);
    hasher_strings(&hasher, program->link.options, program->link.option_count);
    for (size_t i = 0; i < program->fragment_count; i++) {
        const struct fragment *fragment = &program->fragments[i];
        hasher_number(&hasher, fragment->code ? fragment->code->kind : 0);
        hasher_hash(&hasher, fragment->program ? fragment->program->identity : (struct hash){0});
        if (fragment->code)
            hasher_bytes(&hasher, fragment->code->code, fragment->code->code_size);
    }
    return hasher_finish(&hasher);
}

static struct hash link_identity(const kiln_program *program)
{
    struct hasher hasher;
    hasher_start(&hasher, "link of these very programs");
    hasher_hash(&hasher, program->link_contents);
    for (size_t i = 0; i < program->fragment_count; i++)
        hasher_number(&hasher, program->fragments[i].program ? program->fragments[i].program->serial : 0);
    return hasher_finish(&hasher);
}

kiln_status kiln_program_link(kiln_cache *cache, const kiln_link_desc *given, kiln_program **out)
{
    kiln_link_desc desc;
    kiln_program *made;

    REQUIRE(out);
    *out = NULL;
    TRY(cache_check(cache));
    TRY(struct_size_read(&desc, sizeof desc, given, SIZE_THROUGH(kiln_link_desc, flags), "kiln_link_desc"));
    TRY(check_link(cache, &desc));
    TRY(program_allocate(cache, &made));
    kiln_status status = copy_link(made, &desc);
    if (status != KILN_OK) {
        program_free(made);
        return status;
    }
    made->link_contents = link_contents(made);
    made->identity = link_identity(made);
    return program_intern(made, out);
}
