/* Makes the programs of a record again. */
#pragma once

#include "base/buffer.h"

/* The program is valid during the call. If it could not be made, it is NULL, and the status and the thread's message
 * say why. Any result but KILN_OK ends the replay. */
typedef kiln_status replay_visitor(void *user, const char *kernel, kiln_program *program, kiln_status status);

/* Visits each kernel of the record once, in the order of its first use. Damaged bytes are skipped, with a warning. */
kiln_status replay_record(kiln_cache *cache, const char *path, replay_visitor *visit, void *user);

/* Visits what the record's tunings found, the oldest first. */
kiln_status replay_tuned(const char *path, void (*visit)(void *user, struct hash key, struct reader body), void *user);
