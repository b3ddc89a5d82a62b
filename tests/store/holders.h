/* What claims promise, whichever store grants them. */
#pragma once

#include "fixture.h"

/* One holder is killed, one is stopped and one lives on. Only the last keeps its claim past the lease's term. */
void check_that_only_live_holders_keep_claims(const kiln_cache_options *options);
