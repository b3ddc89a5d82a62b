/* A program's text, options and in-memory headers, and the files that its builds have seen.
 *
 * The description is immutable. Once a build has depended on a file, or on its absence, every later build sees the
 * same or fails. All calls are thread-safe. */
#pragma once

#include "base/buffer.h"
#include "base/common.h"
#include "cuda/arch.h"
#include "cuda/toolkit.h"
#include "options/parsed_options.h"

struct header_cache;
struct source;

/* The toolkit's headers and those in fixed directories, checked once. It outlives the sources. */
kiln_status header_cache_create(struct header_cache **out);
void header_cache_destroy(struct header_cache *cache_or_null);

/* desc has every field of this release. Needs no toolkit. common outlives the source. */
kiln_status source_create(struct common *common, struct header_cache *shared_or_null, const kiln_program_desc *desc,
                          struct source **out);
struct source *source_retain(struct source *source);
void source_release(struct source *source);

/* A description that makes an equal source from any working directory. Its name is never NULL. */
const kiln_program_desc *source_description(const struct source *source);
/* The main text, whether it was given or read from a path. */
const char *source_text(const struct source *source);
const struct options *source_options(const struct source *source);
/* False only if nothing in it can ask for a header. */
bool source_may_include(const struct source *source);

/* Covers the description, but no absolute path: equal on hosts that keep the same sources in different places. */
struct hash source_hash(const struct source *source);
/* The same with other options and kernels, and perhaps one more field, as an older bundle may have it. */
struct source_variant {
    const struct options *options;
    const char *const *kernels; /* as many as the description has */
    const char *mark;           /* or NULL */
};
struct hash source_hash_with(const struct source *source, const struct source_variant *variant);
/* Covers the paths too: two sources with one identity find the same files. */
struct hash source_identity(const struct source *source);

/* Host memory in use, which grows with the files seen. Takes no lock. */
size_t source_footprint(const struct source *source);

/* Looks at the disk afresh. True only if every build, finished, failed or in progress, uses what is there now. */
bool source_is_current(struct source *source);

/* Whether some build has found that it does not compile without the headers that NVRTC carries. */
bool source_needs_carried_headers(const struct source *source);
void source_want_carried_headers(struct source *source);

/* What to build for a device, or for a name without a suffix: adds the suffix that the description asks for. */
struct arch source_arch(const struct source *source, struct arch arch);

/* Appends the unqualified names of the __global__ functions in the text, each after a space; a template as "name<...>".
 */
void source_list_kernels(const struct source *source, bool templates_only, struct buffer *out);
/* As parameter_names_find, in the text and the description's headers. *out lives as long as the source. */
kiln_status source_name_parameters(struct source *source, const char *kernel, size_t count, const char **out);
