/* Files that the disk cache keeps under a caller's key, such as host code. docs/internals/formats.md gives their bytes.
 *
 * They may be run, so each is its writer's alone, in a shared directory too. */
#pragma once

#include "store/disk/directory.h"

/* Fails only if the file at `path` cannot be read. */
kiln_status kept_save(struct common *common, const void *key, size_t key_size, const char *path);
/* Returns a descriptor, or -1 for a miss. */
int kept_open(struct common *common, const void *key, size_t key_size, uint64_t *size);
/* 0, or an errno value: EBADMSG if it is damaged, ENOTSUP if another version wrote it, and ENOENT if it is another
 * user's. */
int kept_verify(const struct directory *directory, struct key key);
