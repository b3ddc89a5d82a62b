/* What a compile's caller knows of the compiles that will follow it. */
#pragma once

enum pch_demand {
    DEMAND_UNKNOWN,
    DEMAND_BURST,        /* its source has more instantiations to build than there are compilers */
    DEMAND_HEADER_FIRST, /* the same, and this one had better wait for a header than parse a heavy library */
};
