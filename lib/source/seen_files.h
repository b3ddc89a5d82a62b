/* The files that a program has seen. Each path is looked at once, and gives the same answer from then on.
 *
 * Thread-safe; the lock is never held across I/O. Answers are asked for between seen_files_enter and seen_files_leave.
 * When the last user leaves, what nobody has pinned is forgotten, so a header that no build depends on may change
 * freely. */
#pragma once

#include "base/thread.h"
#include "text/text.h"

enum detail { DETAIL_NONE, DETAIL_PRESENCE, DETAIL_HASH, DETAIL_TEXT };
enum presence { PRESENCE_ABSENT, PRESENCE_DIRECTORY, PRESENCE_FILE };

struct file_id {
    uint64_t device, inode;
};

static inline bool file_id_equal(struct file_id a, struct file_id b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* Contents, and a digest of the metadata that went with them. A digest of 0 matches no file. */
struct contents {
    struct hash hash;
    uint64_t stat_digest;
};

struct file_state {
    enum presence presence;
    struct file_id id;
    size_t size;
    struct contents contents; /* from DETAIL_HASH */
    struct text *text;        /* from DETAIL_TEXT */
    struct seen_files *files;
    struct seen_file *entry;
};

struct seen_files {
    pthread_mutex_t lock;
    struct seen_file *entries;
    atomic_size_t users;
    bool raw; /* its files are not source text, so their bytes are left as they are */
    atomic_size_t footprint;
};

void seen_files_init(struct seen_files *files, bool raw);
void seen_files_destroy(struct seen_files *files);
void seen_files_enter(struct seen_files *files);
void seen_files_leave(struct seen_files *files);

/* If the file's metadata matches the hint, its hash is taken from there. */
kiln_status seen_files_look(struct seen_files *files, const char *path, enum detail detail,
                            const struct contents *hint_or_null, struct file_state *out);
/* Keeps the answer for good. With on_id, the path stays current only while it leads to that very file, and not to a
 * copy. */
void file_state_pin(const struct file_state *state, enum detail detail, bool on_id);

/* Whether a fresh look at the disk gives the same answers. */
bool seen_files_is_current(struct seen_files *files);
