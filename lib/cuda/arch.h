/* GPU architectures, as NVRTC names them. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

struct arch {
    uint16_t sm; /* 10 * major + minor */
    char suffix; /* 'a' for this architecture alone, 'f' for its family, or 0 */
    bool ptx;    /* compute_90 and not sm_90 */
};

struct arch_name {
    char text[16];
};

kiln_status arch_parse(const char *name, struct arch *out);
struct arch_name arch_name(struct arch arch);

static inline bool arch_equal(struct arch a, struct arch b)
{
    return a.sm == b.sm && a.suffix == b.suffix && a.ptx == b.ptx;
}

/* Whether code for the one can stand in for code for the other, on a device of that architecture. */
bool arch_serves(struct arch code, struct arch wanted);

/* For "%u.%u", of a version of CUDA that is 1000 * major + 10 * minor. */
#define VERSION_PARTS(version) (unsigned)(version) / 1000, (unsigned)(version) % 1000 / 10

/* Adds the suffix, if it has none and is new enough for one. */
static inline struct arch arch_with_suffix(struct arch arch, char suffix)
{
    if (!arch.suffix && arch.sm >= (suffix == 'a' ? 90 : 100))
        arch.suffix = suffix;
    return arch;
}
