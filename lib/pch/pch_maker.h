/* Getting one new precompiled header, on a thread that nobody waits for: by making it, or from another process that is
 * making it too. */
#pragma once

#include "pch/pch_disk.h"

enum pch_keeping { KEEPING_UNDECIDED, KEEPING_HERE, KEEPING_NOT_HERE };

struct pch_making {
    struct pch_order order;
    uint64_t max_size;
    _Atomic enum pch_keeping keeping; /* whether this process is the one to write the header to the disk */
    struct pch_claim claim;
};

/* On success the header is ready for use. A failure is logged. */
kiln_status pch_maker_get(struct pch_making *making, struct pch *pch);
/* Must follow, with NULL after a failure. It keeps the header on disk, which other threads may use meanwhile. */
void pch_maker_finish(struct pch_making *making, struct pch *pch_or_null);
