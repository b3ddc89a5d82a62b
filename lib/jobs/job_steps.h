/* The steps that take a job from the queue to its image. */
#pragma once

#include "cuda/toolkit.h"
#include "image/image.h"
#include "jobs/job.h"
#include "jobs/recipe.h"
#include "jobs/scheduler_private.h"
#include "store/index.h"

/* ---- threads.c ---- */

/* With the lock held, before a job is queued. Any later thread that cannot start only slows the work down. */
kiln_status threads_start_first(struct scheduler *scheduler);
/* With the lock held, after a job was queued or moved ahead. */
void threads_wake(struct scheduler *scheduler);
/* Without the lock, once the scheduler is stopping. */
void threads_join(struct scheduler *scheduler);

/* ---- lookup.c ---- */

/* Leaves the job with an image, with a failure, or on its way to the queue. */
void lookup_run(struct scheduler *scheduler, struct job *job);
/* For a job that missed before. A hit is left in the job. */
bool lookup_again(struct scheduler *scheduler, struct job *job, const struct image_id *id);

/* What the stores know the job's image by. */
struct image_id lookup_image_id(const struct job *job, const struct toolkit *toolkit_or_null);
/* The toolkit is part of every key, so the first lookup finds it. */
kiln_status lookup_find_toolkit(struct scheduler *scheduler, const struct toolkit **out);

/* ---- fragments.c ---- */

/* Fails if linking would change what a fragment means. In either case it sets the options of lto_options_for. It may
 * read the fragments' files. */
kiln_status fragments_settle(const struct recipe *link, struct arch arch, struct buffer *lto_options);

/* ---- attempt.c ---- */

/* Called without the lock. It leaves each job with an image, a failure or its next stage. */
void attempt_build(struct scheduler *scheduler, struct batch *batch);

/* ---- device_runtime.c ---- */

/* The toolkit's copy, as an input of a link. */
kiln_status device_runtime_read(const struct toolkit *toolkit, struct image **out);
