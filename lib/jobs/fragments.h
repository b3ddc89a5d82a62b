/* What the fragments of a link must agree on, and what the link takes from them. */
#pragma once

#include "jobs/recipe.h"

/* Replaces *out with the options of lto_options_for. */
kiln_status fragments_lto_options(const struct recipe *link, struct arch arch, struct buffer *out);

/* Fails if linking would change what a fragment means. It may read their files. */
kiln_status fragments_check(const struct recipe *link, struct arch arch);
