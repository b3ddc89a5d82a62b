/* The record of the kernels that a run used, from which `kiln bundle` builds them again. */
#pragma once

#include "image/image.h"
#include "source/source.h"

struct record;

/* A program that is not linked is one part. */
struct record_part {
    const struct source *source; /* NULL if the part is given as code */
    const struct image *code;
    const char *name; /* of a ready-made program; NULL for a fragment */
};

struct record_entry {
    const char *kernel;
    const struct record_part *parts;
    size_t part_count;
    const kiln_link_desc *link; /* its name, options and flags; NULL if the program is not linked */
};

/* *out is NULL if the settings ask for no record. */
kiln_status record_open(struct common *common, struct record **out);
void record_close(struct record *record_or_null);

/* Whether it is written to that file. */
bool record_is_at(const struct record *record_or_null, const char *path);

/* Thread-safe. A kernel may be added more than once. A failure is a logged warning. */
void record_add(struct record *record, const struct record_entry *entry);
/* Likewise, for what tiers_save_tuned takes. */
void record_add_tuned(struct record *record, struct hash key, struct reader body);
