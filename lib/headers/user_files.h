/* Finds a program's own files for a reading, and has the watch serve what the reading makes of them. */
#pragma once

#include "headers/watch.h"
#include "nvcc/reading_types.h"

/* Before each call of NVRTC. It settles the dialect, and the build then depends on all that it looked at. */
kiln_status user_files_read(struct watch *watch);
/* After a call: whether NVRTC read a file that the reading had not found, and that changes what it makes. */
bool user_files_were_missed(struct watch *watch, bool was_accepted);

/* It needs no toolkit, and fails as reading_find_traits does. From now on the source keeps to the files that this saw.
 */
kiln_status user_files_find_traits(struct source *source, struct program_traits *out);
/* These do as that does. The outline is a reading's, and lives as long as the source. */
kiln_status user_files_find_outline(struct source *source, const char **out);
/* Of the main text and the user's headers on disk, wherever they lie. */
kiln_status user_files_hash(struct source *source, struct hash *out);
