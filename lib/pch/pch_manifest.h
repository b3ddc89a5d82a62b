/* Whether a precompiled header still stands for a prefix. */
#pragma once

#include "pch/pch_prefix.h"

/* A precompiled header's manifest: its free macros, the others' values, and each question that NVRTC asked while making
 * it, in order, with the answer. False if the header must not be kept. */
bool pch_manifest_write(const struct pch_prefix *prefix, uint64_t free_macros, struct buffer *out);
uint64_t pch_manifest_free_macros(const struct buffer *manifest);

/* Asks the same questions for another build, which needs those files in its own manifest. True if all the answers are
 * the same. It stops at the first that is not, so the watch has seen only what NVRTC will ask for anyway.
 * The bytes are not trusted. After true, the next call of NVRTC must use that header. */
bool pch_manifest_replay(struct pch_prefix *prefix, const struct buffer *manifest);
/* After that call. False if its result may differ from a plain compile's; the source then has no more prefixes. */
bool pch_manifest_leave(struct watch *watch);
