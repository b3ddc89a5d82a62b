/* What the fragments of a link must agree on, and what the link takes from them. */
#include "jobs/job_steps.h"

#include "headers/watch_steps.h"
#include "options/lto_options.h"

#include <stdlib.h>

static kiln_status choose_options(const struct recipe *recipe, struct arch arch, struct buffer *out)
{
    const struct options **options = calloc(recipe->input_count, sizeof *options);
    if (!options)
        return FAIL_NO_MEMORY();
    struct lto_link link = {options, 0, recipe->link_options, recipe->link_option_count};
    for (size_t i = 0; i < recipe->input_count; i++)
        if (recipe->inputs[i].recipe)
            options[link.fragment_count++] = source_options(recipe->inputs[i].recipe->source);
    buffer_truncate(out, 0);
    const char *dispute = lto_options_for(&link, arch.sm, out);
    free((void *)options);
    if (!dispute)
        return buffer_status(out);
    return FAIL(KILN_ERROR_INVALID,
                "its fragments' options disagree on %s, which changes results, and an LTO link has one setting for "
                "all. Give them the same options, give the link a %s option, or link without LTO",
                dispute, dispute);
}

/* The first fragment of each dialect whose types could differ in another. */
struct witnesses {
    const char *asks[DIALECT_RAW + 1], *has_attributes[DIALECT_RAW + 1];
};

static kiln_status refuse_pair(const char *one_or_null, const char *other_or_null, const char *why)
{
    if (!one_or_null || !other_or_null)
        return KILN_OK;
    return FAIL(KILN_ERROR_INVALID,
                "its fragments %s and %s have different dialects and %s, so they may disagree on a type. Give both "
                "KILN_PROGRAM_AS_NVCC, or both KILN_PROGRAM_AS_NVRTC",
                one_or_null, other_or_null, why);
}

/* A fragment that means the same in either dialect agrees with any other. */
static kiln_status check_dialects(const struct recipe *link)
{
    struct witnesses found = {0};
    for (size_t i = link->input_count; i-- > 0;) {
        const struct recipe *fragment = link->inputs[i].recipe;
        struct program_traits traits;
        if (!fragment)
            continue;
        TRY(user_files_find_traits(fragment->source, &traits));
        if (traits.asks_for_compiler)
            found.asks[traits.dialect] = fragment->label;
        if (traits.has_layout_attributes)
            found.has_attributes[traits.dialect] = fragment->label;
    }
    for (enum dialect other = DIALECT_NVRTC; other <= DIALECT_RAW; other++)
        TRY(refuse_pair(found.asks[DIALECT_NVCC], found.asks[other], "ask which compiler reads them"));
    for (enum dialect other = DIALECT_NVCC; other < DIALECT_RAW; other++)
        TRY(refuse_pair(found.has_attributes[other], found.has_attributes[DIALECT_RAW], "use attributes of layout"));
    return KILN_OK;
}

kiln_status fragments_settle(const struct recipe *link, struct arch arch, struct buffer *lto_options)
{
    TRY(link->lto ? choose_options(link, arch, lto_options) : KILN_OK);
    return check_dialects(link);
}
