/* Getting a recipe's image: from memory, from a store or from the compiler, once, however many ask.
 *
 * All calls are thread-safe. An image that they give lives as long as its recipe. */
#pragma once

#include "jobs/recipe.h"
#include "jobs/waiter.h"

struct scheduler;
struct tiers;

struct image_request {
    struct recipe *recipe;
    struct arch arch;
    const char *asker; /* the name of the kernel that needs it, for a seal to report; or NULL */
};

/* Starts no thread. */
kiln_status scheduler_create(struct common *common, struct scheduler **out);
/* Every waiter finishes as cancelled, and every thread ends. */
void scheduler_destroy(struct scheduler *scheduler);

struct tiers *scheduler_tiers(struct scheduler *scheduler);
kiln_status scheduler_describe(struct scheduler *scheduler, kiln_compiler_info *info);

/* Starts or joins the build. The waiter, if any, finishes unless this fails, and perhaps before it returns. */
kiln_status scheduler_request(struct scheduler *scheduler, struct image_request request, struct waiter *waiter_or_null);
/* Starts or joins the build ahead of background work, for a caller who is about to block on several. */
kiln_status scheduler_request_urgently(struct scheduler *scheduler, struct image_request request);
/* For such a caller who was interrupted: stops the build, unless someone waits for it. */
void scheduler_abandon(struct scheduler *scheduler, struct image_request request);
/* Blocks, ahead of background work, unless the application interrupts it. */
kiln_status scheduler_get(struct scheduler *scheduler, struct image_request request, const struct image **out);
/* The same, but only while the stores are asked. After that it returns KILN_PENDING, and the build goes on. */
kiln_status scheduler_look_up(struct scheduler *scheduler, struct image_request request, const struct image **out);
/* KILN_PENDING unless the image is in memory. It starts nothing. */
kiln_status scheduler_peek(struct scheduler *scheduler, struct image_request request, const struct image **out);
/* Starts or joins the build, and returns KILN_PENDING if it is not done. A transient failure is reported at least once
 * before the build is tried again, and one that recurs is tried less and less often. */
kiln_status scheduler_poll(struct scheduler *scheduler, struct image_request request, const struct image **out);

/* The driver has refused this image. If it may be a bundle's and there is a compiler, the next request gets another,
 * and this returns true. It leaves the thread's message alone, unless memory runs out. */
bool scheduler_replace_bundled(struct scheduler *scheduler, struct recipe *recipe, struct arch arch,
                               const struct image *refused);

/* These do nothing to a waiter that has finished. Its build goes ahead of background work from when a thread says that
 * it blocks on it, until the last such thread says that it has stopped. */
void scheduler_begin_wait(struct scheduler *scheduler, struct waiter *waiter);
void scheduler_end_wait(struct scheduler *scheduler, struct waiter *waiter);
void scheduler_cancel(struct scheduler *scheduler, struct waiter *waiter);
