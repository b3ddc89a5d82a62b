/* One caller's interest in one image. */
#pragma once

#include "image/image.h"
#include "jobs/failure.h"

/* The caller owns it, and sets the first three fields. The rest start as zero, and belong to the scheduler until the
 * waiter has finished. */
struct waiter {
    /* Called exactly once, with no lock held, when image or failure is set, or at a miss. It may free the waiter. */
    void (*finished)(struct waiter *waiter);
    unsigned blocked;  /* how many threads are blocked on it, which puts its job ahead of background work */
    bool ends_at_miss; /* with neither, as soon as the image is known to need a compiler */

    const struct image *image;
    struct failure *failure; /* a reference, for the caller to release */

    struct job *job;
    struct job *link; /* if it is a link that waits, for one of its inputs */
    struct waiter *prev, *next;
};
