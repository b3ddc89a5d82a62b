/* What to build, and what has come of it for each architecture so far. */
#pragma once

#include "image/image.h"
#include "jobs/failure.h"
#include "source/source.h"

/* One architecture's result, under the scheduler's lock. An image, once set, stays as long as the recipe. */
struct arch_result {
    struct arch_result *next;
    struct arch arch;
    struct image *image;
    struct failure *failure;
    struct job *job;    /* the attempt in progress */
    bool avoid_bundles; /* then it hides an older result for the architecture, whose image the driver refused */

    /* These pace the retries of callers who poll. */
    bool reported;
    unsigned failed_attempts;
    uint64_t retry_at;
};

struct link_input {
    struct recipe *recipe; /* or else: */
    struct image *code;
};

/* A source with names and an output, or a link's inputs and options, or ready-made code. */
struct recipe {
    struct common *common;
    const char *label;

    struct source *source;
    enum output output;
    const char *const *names;
    size_t name_count;
    bool instantiation; /* one name, and not the program's list */

    const struct link_input *inputs;
    size_t input_count;
    const char *const *link_options;
    size_t link_option_count;
    bool lto;

    struct image *ready;

    struct arch_result *results;
    atomic_size_t references, footprint;
    atomic_uint attempts; /* in progress */
    atomic_bool is_idle;  /* nobody holds a kernel of it, so it is built last */
};

/* A link's input is compiled alone, or the link would have to resolve and optimise the others' code too. */
static inline bool recipe_can_batch(const struct recipe *recipe)
{
    return recipe->instantiation && recipe->output == OUTPUT_MODULE;
}

/* For messages. */
static inline const char *recipe_name(const struct recipe *recipe)
{
    return recipe->instantiation ? recipe->names[0] : "the kernels";
}

/* Whether asking again would give the same: an image, or a failure that is permanent. */
static inline bool arch_result_is_final(const struct arch_result *result)
{
    return result->image || (result->failure && result->failure->permanent);
}

/* Copies or retains all that the fields above `results` point to. */
kiln_status recipe_create(const struct recipe *contents, struct recipe **out);
struct recipe *recipe_retain(struct recipe *recipe);
void recipe_release(struct recipe *recipe);

/* Finds or adds it. */
kiln_status recipe_arch_result(struct recipe *recipe, struct arch arch, struct arch_result **out);
/* From now on, the recipe and its inputs get their images for this architecture from anywhere but a bundle. */
kiln_status recipe_avoid_bundles(struct recipe *recipe, struct arch arch);
/* Replaces any earlier failure, retains what it is given, and keeps the cache's count of memory. */
void recipe_set_result(struct recipe *recipe, struct arch_result *result, struct image *image_or_null,
                       struct failure *failure_or_null);
