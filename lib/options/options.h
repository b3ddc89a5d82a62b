/* Reading a caller's options, as for NVRTC or copied from an nvcc line. options.c decides what each one means, and
 * option_parser.c carries that out. */
#pragma once

#include "base/arena.h"
#include "base/common.h"
#include "options/parsed_options.h"

/* The description's lists and strings are not NULL. All of *out lives in the arena. */
kiln_status options_parse(const struct common *common, const kiln_program_desc *desc, struct arena *arena,
                          struct options *out);
void options_hash_passed(const struct options *options, struct hasher *hasher);
/* Covers what the reading takes from the options that NVRTC is not given. */
void options_hash_dropped(const struct options *options, struct hasher *hasher);

/* Lists of the spellings of options that the reading asks about. */
#define RELAXED_CONSTEXPR_OPTION "expt-relaxed-constexpr "
#define INT128_OPTION "device-int128 "
#define DEFAULT_DEVICE_OPTION "default-device device-as-default-execution-space "
bool options_have(const struct options *options, const char *spellings);
/* The value of __cplusplus; 0 if it depends on the architecture, or kiln does not know the standard. */
long options_standard(const struct options *options);

/* An option of a record, which is always one, in a spelling that has no second reading. */
const char *options_spell_plainly(struct arena *arena, const char *recorded);
