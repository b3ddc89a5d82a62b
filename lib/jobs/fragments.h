/* What the fragments of a link must agree on, and what the link takes from them. */
#pragma once

#include "jobs/recipe.h"

/* Fails if linking would change what a fragment means. In either case it sets the options of lto_options_for. It may
 * read the fragments' files. */
kiln_status fragments_settle(const struct recipe *link, struct arch arch, struct buffer *lto_options);
