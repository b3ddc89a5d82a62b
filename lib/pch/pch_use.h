/* Which precompiled headers a cache makes, uses and drops.
 *
 * Making one costs more than a plain compile, so it is done in the background, and only for a prefix that has come
 * before. The exception is a guess that a heavy source will come again. Once sources of its family have proved to
 * differ, there are no more guesses. A process that ends too soon leaves only a mark on disk, and the next one that
 * finds the mark waits for its header.
 *
 * A burst cannot wait for a compile to show what is heavy. Its header ends with the last include of a library that is
 * known to be. */
#pragma once

#include "pch/pch_demand.h"
#include "pch/pch_layout.h"
#include "pch/pch_table.h"

/* One compile's dealings with the table. The caller sets the first four fields, and zeroes the rest. */
struct pch_use {
    struct pch_table *table;
    const struct compile_request *request;
    enum pch_demand demand;
    unsigned capacity; /* how many compiles can run at once */

    struct pch *header;       /* for this compile, or NULL */
    struct pch_layout layout; /* of the source, for that header */
    struct pch_prefixes prefixes;
    size_t first_wanted;  /* the prefixes from this one on are longer than the header's */
    size_t for_burst;     /* the prefix that a burst's header stands for, or SIZE_MAX */
    const char *obstacle; /* why no compile gets a header, or NULL */
    uint64_t start;
    enum { GUESS_UNDECIDED, GUESS_ALLOWED, GUESS_FORBIDDEN } guessing;
    bool started_thread;
};

/* Whether some header was made for the start of this source. Its files are not checked. */
bool pch_exists_for(struct pch_table *table, struct source *source, const struct toolkit *toolkit, struct arch arch);

/* Chooses the header, and may wait for one that is being made. Nothing here fails: at worst there is none. */
void pch_use_begin(struct pch_use *use);
/* If there is a header: the compile, arranged to use it. pch_manifest_leave must follow, after a failure too. */
kiln_status pch_use_request(struct pch_use *use, struct compile_request *out);
/* To be called now and then during the compile, on its thread. */
void pch_use_tick(void *use);

enum pch_outcome {
    PCH_UNTRIED, /* there was none, or something else went wrong */
    PCH_SERVED,
    PCH_REFUSED, /* NVRTC would not use it */
};

/* compiled: a worker gave an image, with the header or without. It may wait for a header to be kept on disk. */
void pch_use_end(struct pch_use *use, enum pch_outcome outcome, bool compiled);

/* Logs that a compile which read enough to want a precompiled header gets none. */
void pch_use_explain(const struct common *common, const struct compile_request *request, const char *reason);
