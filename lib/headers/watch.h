/* Watching one build's calls of NVRTC, and answering each of its questions about a file.
 *
 * NVRTC does all the searching. kiln gives it a made-up path for each root (roots.h) but the toolkit's, so every path
 * that it tries says which root and which name are meant. What it tried, and what it read, becomes the manifest.
 * A watch belongs to one thread at a time. */
#pragma once

#include "headers/file_question.h"
#include "source/source.h"

struct watch;

/* What the build is for. */
struct watch_goal {
    const char *const *names; /* name expressions; NULL for those of the latest build */
    size_t name_count;
    bool wants_only_names; /* no other kernel will be taken from the build */
};

/* With no toolkit, it serves only to find the program's traits. */
kiln_status watch_create(struct source *source, const struct toolkit *toolkit_or_null, const struct watch_goal *goal,
                         struct watch **out);
void watch_free(struct watch *watch_or_null);
struct source *watch_source(const struct watch *watch);

/* For FILE_READ, appends the file's text to `text`. If anything goes wrong, the answer is that the file is absent,
 * and verify_build fails with the cause. */
struct file_answer watch_answer(struct watch *watch, const struct file_question *question, struct buffer *text);
