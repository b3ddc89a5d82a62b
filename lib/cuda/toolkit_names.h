/* Which headers in the toolkit's directory are NVIDIA's. A conda prefix, or /usr/include, holds the user's too. */
#pragma once

#include <stdbool.h>

/* For a name as #include spells it. */
bool toolkit_owns_name(const char *name);
