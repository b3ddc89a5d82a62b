/* Lowered names as C++ spells them. The spelling is GCC's: "float const*", "256u", "A<B<int> >". */
#pragma once

#include "base/buffer.h"

/* These append. They give false, and append nothing, for a C name, a damaged one, or one of over 1024 characters.
 * If memory runs out, the buffer says so. */

/* All of it: "void ns::reduce<float, 256>(float const*, int)". */
bool demangle(const char *symbol, struct buffer *out);
/* What a caller would write, with no return type, parameters or unnamed namespace: "ns::reduce<float, 256>". */
bool demangle_name(const char *symbol, struct buffer *out);
/* All of it but those scopes, whose names differ from one compile to the next: "f(int)::count". */
bool demangle_visible(const char *symbol, struct buffer *out);

/* The bracket that the one at `close` closes, or NULL. Only round brackets count. */
const char *demangled_opening(const char *text, const char *close);

/* Relocatable code puts its file's mark before a static symbol. This gives what follows the mark, if there is one. */
const char *symbol_without_file(const char *symbol);
