/* Programs made from source, and the table that gives equal descriptions one program. */
#pragma once

#include "cache/objects.h"

/* An empty program, for program_intern or program_free. */
kiln_status program_allocate(kiln_cache *cache, kiln_program **out);

/* Gives the cache's program of this identity, held. If the cache has one already, and its headers have not changed,
 * `made` is freed. */
kiln_status program_intern(kiln_program *made, kiln_program **out);

/* The program in which templates are instantiated: this one, or a link's first fragment that has source, or NULL. */
const kiln_program *program_with_templates(const kiln_program *program);

/* Appends the one spelling that the names of a kernel share. It may read the program's files, so no lock is held. */
kiln_status program_spell(const kiln_program *program, const char *name, bool is_listed, struct buffer *out);

/* In one of the program's images. Where there is source, the compiler has said what a name means. */
kiln_status program_find_symbol(const kiln_program *program, const struct image *image, enum symbol_kind kind,
                                const char *name, const char **symbol);

/* Makes the image last as long as the program. *image may become an equal one that it has kept before. */
kiln_status program_keep_image(kiln_program *program, const struct image **image);
