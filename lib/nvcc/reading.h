/* Reading a program in its dialect. docs/internals/dialects.md says how that goes.
 *
 * It works on tokens, in linear time, and keeps every line where it is. Where it cannot tell what a declaration is, it
 * leaves that for NVRTC to accept or refuse. */
#pragma once

#include "nvcc/reading_types.h"

/* Decides the dialect of a program whose flags force none. The finder must give only the user's own files, so that the
 * answer does not depend on the toolkit. If the dialect is NVRTC's, *reason says why, and *out is the reading; both
 * live in the arena. Otherwise *reason is NULL. */
kiln_status reading_try_as_nvrtc(const struct reading_request *request, struct arena *arena, const char **reason,
                                 struct reading *out_or_null);

/* All of *out lives in the arena. */
kiln_status reading_make(const struct reading_request *request, enum dialect dialect, struct arena *arena,
                         struct reading *out);

/* Appends the outline too. Fails if the program's names give one of its options a second reading. */
kiln_status reading_find_traits(const struct reading_request *request, enum dialect dialect, struct program_traits *out,
                                struct buffer *outline);
