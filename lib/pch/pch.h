/* One precompiled header. It is an image of NVRTC's memory, so it has a server of its own, in which NVRTC lies at the
 * header's addresses. Only that server's workers can make it and use it. */
#pragma once

#include "pch/pch_file.h"
#include "pch/pch_folder.h"
#include "pch/pch_prefix.h"
#include "workers/pool.h"

#define PCH_NOT_PLACED "kiln-worker cannot choose its addresses here, as under `ulimit -v`"

struct pch {
    struct pool pool;
    struct pch_label label;
    int file;             /* -1 once only the server needs it */
    struct pch_name name; /* if it was loaded from the disk; else "" */
};

/* What to precompile: the source's prefix of that key. */
struct pch_order {
    struct hash key;
    struct source *source;
    const struct toolkit *toolkit;
    struct arch arch;
    enum output output;
    struct hash prefix_key;
    const atomic_bool *cancelled;
};

void pch_init(struct pch *pch, struct common *common);
/* Waits for its processes to end. */
void pch_destroy(struct pch *pch);

/* For a thread of its own: a new watch, and the order's prefix there. Free it after a failure too. */
struct pch_setting {
    struct watch *watch;
    struct compile_input input;
    struct pch_prefixes prefixes;
    struct pch_prefix *prefix;
};
kiln_status pch_setting_create(const struct pch_order *order, struct pch_setting *out);
void pch_setting_free(struct pch_setting *setting);

/* Starts the server for a new header, at random addresses if it can choose them. */
kiln_status pch_start_new(struct pch *pch, const struct pch_order *order);
/* After that. It takes somewhat longer than a compile. */
kiln_status pch_make(struct pch *pch, const struct pch_order *order);

/* Starts the server for a header whose file and label are set. It fails if NVRTC cannot be put where it was. */
kiln_status pch_start_kept(struct pch *pch, const struct toolkit *toolkit, const atomic_bool *cancelled);

/* The file then goes when the server does. */
void pch_close_file(struct pch *pch);
