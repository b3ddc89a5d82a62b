/* The disk store's directory: who may use it, and which files in it are kiln's.
 *
 * Calls return 0 or an errno value, and set no message. None takes a lock, so any number may run at once. */
#pragma once

#include "base/common.h"
#include "store/entry.h"

#include <sys/stat.h>

/* Others could have put code there, and sharing was not chosen. */
enum { DIRECTORY_UNTRUSTED = -1 };

/* Open for one operation only, so that a directory which is removed or replaced meanwhile does no harm. */
struct directory {
    int fd;
    bool shared;
    mode_t mode; /* for its subfolders and, without the search bits, its files */
    gid_t group;
};

int directory_open(const kiln_cache_options *options, bool create, struct directory *out);
void directory_close(struct directory *directory);
/* What the error means, and what to do. */
const char *directory_error_text(int error);
void directory_warn_once(struct common *common, int error);
/* Whether only this user, or root, can have written the file. */
bool directory_trusts(const struct stat *info);

/* Relative to the directory. */
struct entry_path {
    char text[96];
};

struct entry_path entry_path(struct key key);
struct entry_path temporary_path(struct key key, struct hash token);

int directory_read(const struct directory *directory, struct key key, struct buffer *out);
/* A new file for writing, or EEXIST. Makes its subfolder if need be. */
int directory_create_file(const struct directory *directory, const char *path, int *fd);
/* The same, but no other user can write to it, in a shared directory too. */
int directory_create_own_file(const struct directory *directory, const char *path, int *fd);
/* Closes a temporary file and makes it the key's entry; or removes it, given the error that its writing met. */
int directory_commit(const struct directory *directory, int fd, const struct entry_path *temporary, struct key key,
                     int error);

struct stored_file {
    struct key key;
    struct entry_path path;
    bool entry; /* and not a claim or a temporary file */
    uint64_t size;
    int64_t used; /* nanoseconds since 1970 */
};

/* Visits kiln's own files and no others, until a visit returns an error. */
int directory_walk(const struct directory *directory, int (*visit)(void *user, const struct stored_file *file),
                   void *user);

/* What a file takes up on a typical file system. */
uint64_t space_for(uint64_t size);
int64_t modified_at(const struct stat *info);
