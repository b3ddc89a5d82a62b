/* Where a header lies, in terms that mean the same on every host: a root, and a name below it. */
#pragma once

#include "source/source.h"
#include "source/source_private.h"

#include <limits.h>

/* These numbers are stored in manifests. */
enum root {
    ROOT_ABSOLUTE = 0, /* the name is an absolute path */
    ROOT_STANDARD = 1,
    ROOT_TOOLKIT = 2,     /* the first of its directories that has the name */
    ROOT_SEARCH_PATH = 3, /* the same, of the caller's directories */
    ROOT_BESIDE = 4,      /* the directory of the source's file; empty for a source in memory */
    ROOT_DIRECTORY = 5,   /* and up: each directory of the search path, then that of each forced include */
};

static inline bool root_is_callers(uint32_t root)
{
    return root == ROOT_ABSOLUTE || root >= ROOT_BESIDE;
}

/* One source's roots on this host. While it is open, the source forgets no file that it has seen. */
struct roots {
    struct source *source;
    const struct toolkit *toolkit; /* may be NULL */
    struct buffer duplicates;      /* a byte for each of the caller's directories: whether it is the toolkit's too */
};

struct located {
    bool exists;
    bool folder_is_absent;   /* the name starts with a folder that is not there */
    struct file_state state; /* of the file, or of what shows it to be absent; it has no entry if none was needed */
    char path[PATH_MAX];     /* where it was looked for last */
};

/* Close it after a failure too. */
kiln_status roots_open(struct roots *roots, struct source *source, const struct toolkit *toolkit_or_null);
void roots_close(struct roots *roots);
size_t roots_count(const struct roots *roots);

/* For any root but ROOT_SEARCH_PATH. */
kiln_status roots_look(const struct roots *roots, uint32_t root, const char *name, enum detail detail,
                       const struct contents *hint_or_null, struct located *out);
/* Whether just one of the toolkit's directories has it. */
kiln_status roots_look_in_toolkit(const struct roots *roots, size_t index, const char *name, struct located *out);

/* What ROOT_STANDARD has in either dialect; or NULL. */
const struct standard_header *roots_standard_header(const char *name);

/* These pose as standard headers in a manifest, for what a result depends on and no key covers:
 * kiln's stand-ins, and the options that only a reading heeds; */
#define READING_NAME "__nvcc/reading"
/* the names that __FILE__ gives; */
#define FILE_NAMES_NAME "__nvcc/file-names"
/* and with a macro's name after it, what the dropped options do to that macro. A bundle keeps only this kind. */
#define OPTION_MACRO_NAME "__nvcc/macro/"

/* Whether the path is that of a file which an option has ptxas read, and so not of source text. */
bool roots_is_raw(const struct roots *roots, const char *path);

/* Whether the source has seen this file for itself, and so must pin it. What the cache shares is never forgotten. */
static inline bool roots_is_own(const struct roots *roots, const struct file_state *state)
{
    return state->files == &roots->source->files || state->files == &roots->source->raw_files;
}
