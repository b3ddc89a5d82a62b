/* The steps of a watched compile, before NVRTC and after it. */
#pragma once

#include "headers/paths.h"
#include "headers/watch.h"
#include "nvcc/reading_types.h"

/* ---- prepare.c ---- */

struct input_header {
    const char *name, *text;
};

/* Everything but the architecture and the options that compile/ adds. */
struct compile_input {
    const char *name; /* for messages and line information */
    const char *path; /* what NVRTC takes for the text's file, and looks beside; NULL for the name */
    const char *text;
    const char *outline, *field_names;  /* see struct reading; or NULL */
    const struct input_header *headers; /* which NVRTC matches by their exact names, ahead of any file */
    size_t header_count;
    const struct input_option *options;
    size_t option_count;
    struct hash seed;             /* tells the source from others with the same text */
    bool is_stateful;             /* one instantiation may change the next; only the host knows this */
    enum shared_call shared_call; /* and these two */
    bool names_use_line;
    bool watched; /* NVRTC's file calls must go to the watch */
};

/* For the watch's next call of NVRTC. All of *out lives as long as the watch. */
kiln_status prepare_input(struct watch *watch, struct compile_input *out);

/* ---- user_files.c ---- */

/* Before each call of NVRTC. It settles the dialect, and the build then depends on all that it looked at. */
kiln_status user_files_read(struct watch *watch);
/* After a call: whether NVRTC read a file that the reading had not found, and that changes what it makes. */
bool user_files_were_missed(struct watch *watch, bool was_accepted);

/* It needs no toolkit, and fails as reading_find_traits does. From now on the source keeps to the files that this saw.
 */
kiln_status user_files_find_traits(struct source *source, struct program_traits *out);
/* These do as that does. The outline is a reading's, and lives as long as the source. */
kiln_status user_files_find_outline(struct source *source, const char **out);
/* Of the main text and the user's headers on disk, wherever they lie. */
kiln_status user_files_hash(struct source *source, struct hash *out);

/* ---- dependencies.c ---- */

/* The paths that were tried so far. From now on the source keeps to those files. */
kiln_status dependencies_note_paths(struct watch *watch);
/* One of the names in roots.h. It must live as long as the watch. */
void dependencies_note_circumstance(struct watch *watch, const char *name_or_null);
/* Of a file that no path led to. The same holds for its name. */
void dependencies_note_absence(struct watch *watch, uint32_t root, const char *name);

/* ---- verify.c ---- */

enum compile_outcome {
    COMPILE_ACCEPTED,
    COMPILE_REJECTED,
    COMPILE_UNWATCHED, /* NVRTC's file calls did not reach the watch */
};

struct compile_report {
    enum compile_outcome outcome;
    struct buffer *log; /* which may be reworded */
    /* The code, if it may call functions that it does not define, as PTX may; or NULL. */
    const void *unlinked;
    size_t unlinked_size;
};

enum verdict {
    VERDICT_STORABLE,   /* the result stands, and the manifest says what it depends on */
    VERDICT_UNSTORABLE, /* the result stands, but must not be stored; a warning has said why */
    VERDICT_REFUSED,    /* the code is void, and the log says why */
    VERDICT_AGAIN,      /* the result is void: prepare and compile again, with this watch. That is bounded. */
};

/* From now on the source keeps to the files that the call saw. Fails if one of them could not be served. */
kiln_status verify_build(struct watch *watch, const struct compile_report *report, enum verdict *verdict,
                         struct buffer *manifest);
