/* What lies at each path that NVRTC tries. This is the inside of a watch, for this folder only. */
#pragma once

#include "headers/file_question.h"
#include "headers/roots.h"
#include "nvcc/reading_types.h"

/* The in-memory headers, as the first directory of the search path. */
#define MEMORY_PATH MADE_UP_PATH "memory"
/* With a number after it, a file beside the program's that holds the #include for that -include option. */
#define FORCED_NAME ".kiln-include-"

/* One file, however many paths lead to it. */
struct watched_file {
    struct file_id id;           /* on disk; made up for any other file */
    uint64_t inode;              /* what NVRTC is told: the same in each build that reaches the file in the same way */
    struct watched_path *reader; /* the first path by which it was read, or NULL */
    unsigned replay;             /* the last one in which it was read; see pch_prefix.h */
    bool forwarded;              /* NVRTC was sent to the reader's path for it */
    bool has_two_paths;          /* the precompiled header read it by both */
    UT_hash_handle hh;
};

/* A path that NVRTC asked about. */
struct watched_path {
    const char *includer; /* at the time of the first question */
    struct file_answer answer;
    bool read;
    struct watched_file *file; /* NULL if there is none; but set where kiln hides the file */

    /* If the answer depends on the disk or on kiln's standard headers, what the manifest calls the path. */
    const char *name;
    uint32_t root;
    struct file_state state;

    const char *shown; /* the name for messages and line information; NULL to leave it alone */
    const char *text;  /* for a file on disk, NULL until it is needed */
    size_t size;
    const struct memory_header *in_memory; /* if it is one of the program's in-memory headers */

    const struct stand_in *stand_in;  /* or NULL */
    bool is_torchs;                   /* it lies in one of PyTorch's own directories */
    const struct served_text *served; /* NULL unless the reading has seen the file */

    UT_hash_handle hh; /* in the order of asking */
    char path[];
};

/* A file as the reading has made it. */
struct served_text {
    struct file_id id;
    const char *text; /* NULL if that is as it stands */
    UT_hash_handle hh;
};

/* Where a precompiled header ends within a file, NVRTC reads that file as two of these, which lie beside it. */
struct text_part {
    struct text_part *next;
    const char *path, *text;
    const char *whole; /* the path of the file; "" for the program's own text */
    struct file_id id; /* of that file, if it has #pragma once */
    bool is_once, was_read;
};

struct watch {
    struct arena arena;
    struct roots roots;
    struct watched_path *paths;
    struct watched_file *files;
    struct buffer dependencies; /* of the calls of NVRTC that have ended */

    /* Reasons to call NVRTC again: see verify.c. */
    struct buffer exact_names; /* of in-memory headers, each with its NUL */
    bool has_new_exact_name;
    bool found_itself, skips_itself; /* about a header with an #include_next */
    bool blind;                      /* NVRTC's calls cannot be watched */

    /* See user_files.h. */
    bool has_dialect; /* until then, the paths are as for NVRTC's */
    enum dialect dialect;
    struct buffer names; /* the build's name expressions, a line each */
    bool wants_only_names;
    struct buffer missed_paths; /* each with its NUL */
    struct reading reading;
    struct hash reading_digest;
    struct served_text *served;

    struct text_part *parts; /* for this call of NVRTC; or NULL */
    unsigned replay;         /* counts the replays of precompiled headers' manifests */
    bool uses_pch;           /* NVRTC starts from the header of the last replay */
    bool pch_misled;         /* and has read a file by another path than it would have without the header */

    const char *bypassed; /* a file that NVRTC read, and that no manifest can cover; or NULL */
    kiln_status failure;
    const char *failure_message;
};

/* The entry for a path, made at the first question about it. NULL after a failure. */
struct watched_path *paths_find(struct watch *watch, const char *path, const char *includer);
/* Notes that the file was read. With DETAIL_HASH, its text stays unread if the hint matches. False after a failure. */
bool paths_read(struct watch *watch, struct watched_path *path, enum detail detail,
                const struct contents *hint_or_null);
/* Whether #include finds the name in some root: for a quoted name, from the program's own text. */
bool paths_can_include(struct watch *watch, const char *name, bool quoted);
/* What an #include in the file at that path finds; or NULL. The first looks only among the caller's own. */
struct watched_path *paths_search_callers(struct watch *watch, const char *name, bool quoted, const char *includer);
struct watched_path *paths_search(struct watch *watch, const char *name, bool quoted, const char *includer);
/* The path that NVRTC is given for an -include option. NULL after a failure. */
struct watched_path *paths_find_forced(struct watch *watch, size_t index);
/* For another call of NVRTC. */
void paths_forget(struct watch *watch);
/* Keeps the first failure for later, as NVRTC cannot be told of it. True for KILN_OK. */
bool paths_note_status(struct watch *watch, kiln_status status);
