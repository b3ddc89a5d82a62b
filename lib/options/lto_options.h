/* With LTO the link generates the code, so it must be given the options that the fragments were given for that. */
#pragma once

#include "base/buffer.h"
#include "options/parsed_options.h"

struct lto_link {
    const struct options *const *fragments; /* of those that are programs */
    size_t fragment_count;
    const char *const *options; /* the link's own, which win */
    size_t option_count;
};

/* Appends what to add to the link's own options, each followed by a NUL. It leaves out nvJitLink's defaults.
 * Returns NULL; or a link option, such as "-ftz=", that changes results and on which the fragments disagree. */
const char *lto_options_for(const struct lto_link *link, uint16_t sm, struct buffer *out);
