/* Gathering what a build depends on, for its manifest. */
#pragma once

#include "headers/paths.h"

/* The paths that were tried so far. From now on the source keeps to those files. */
kiln_status dependencies_note_paths(struct watch *watch);
/* One of the names in roots.h. It must live as long as the watch. */
void dependencies_note_circumstance(struct watch *watch, const char *name_or_null);
