/* NVRTC's log, where it speaks of something that a reading put in. */
#pragma once

#include "base/buffer.h"

/* Whether code that has not been linked calls a host function, which linking would have shown. It may add to the log.
 */
bool wording_finds_host_call(const void *code, size_t size, struct buffer *log);
/* Rewords the log of a compile that failed. */
void wording_explain_failure(struct buffer *log, bool lacks_torch);
