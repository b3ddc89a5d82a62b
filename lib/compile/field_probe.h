/* The part of the probe that tells what lies within each parameter. image/fields.c reads the answers.
 *
 * C++ cannot list a struct's fields. But it can say whether a struct has a field of a given name, with what type and
 * where, so the probe tries each name that the reading found. */
#pragma once

#include "base/buffer.h"

/* Appends the declarations, to follow the probe's own. The names are a reading's field_names. */
void field_probe_declare(const char *names, struct buffer *out);

/* Given the type that tells a kernel's signature, this is the one that tells its fields. */
#define FIELD_PROBE_TYPE "__kiln_probe::__kAll<decltype(%s)>::__kR"

/* Appends the note that an image keeps for an answer. */
void field_probe_note(const char *lowered, const char *names, struct buffer *out);
