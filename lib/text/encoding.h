/* Text as editors save it, made into what NVRTC reads correctly. */
#pragma once

#include "base/buffer.h"

/* Rewrites the text as UTF-8 with LF line ends and no byte order mark. In a literal, a byte that is not
 * UTF-8 keeps its value. name is for the message if it is not text. */
kiln_status encoding_clean(const char *name, struct buffer *text);
