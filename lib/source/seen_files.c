#include "source/seen_files.h"

#include "base/bounds.h"
#include "base/file.h"
#include "base/table.h"

#include <errno.h>
#include <fcntl.h>

struct seen_file {
    /* wanted is set before the disk is read. A check that overtakes the read then does it itself, and so cannot
     * call a source current just before older contents land here. */
    enum detail wanted, known, pinned;
    bool id_pinned;
    struct file_state seen;
    size_t footprint;
    UT_hash_handle hh;
    char path[];
};

/* A file could change again within the tick of its last change and keep its times, so fresh ones get no digest.
 * Nor do those with whole seconds: images and archives hand out the same made-up times to different contents. */
static uint64_t stat_digest_of(const struct stat *info, uint64_t looked_at)
{
    if (info->st_ctim.tv_nsec == 0 || clock_from_timespec(info->st_ctim) + SECOND >= looked_at)
        return 0;
    uint64_t fields[] = {info->st_ino, (uint64_t)info->st_size, clock_from_timespec(info->st_mtim),
                         clock_from_timespec(info->st_ctim)};
    return hash_bytes(fields, sizeof fields).low;
}

static kiln_status refuse_file(const char *path, int error)
{
    if (error == EFBIG)
        return text_refuse_size(path);
    return error == ENOMEM ? FAIL_NO_MEMORY()
                           : FAIL(KILN_ERROR_INVALID, "cannot read the header %s: %s", path, error_text(error));
}

static void free_text(struct file_state *seen)
{
    if (seen->text)
        text_free(seen->text);
    free(seen->text);
    seen->text = NULL;
}

static kiln_status read_contents(const char *path, bool raw, enum detail detail, struct file_state *seen)
{
    struct buffer bytes = {0};
    struct stat info;
    uint64_t now = clock_wall();
    int error = file_read(AT_FDCWD, path, MAX_TEXT_SIZE, &bytes, &info);
    seen->text = error ? NULL : malloc(sizeof *seen->text);
    if (!seen->text) {
        buffer_free(&bytes);
        return refuse_file(path, error ? error : ENOMEM);
    }
    kiln_status status = KILN_OK;
    if (raw)
        *seen->text = (struct text){.clean = bytes, .hash = hash_bytes(bytes.data, bytes.size)};
    else
        status = text_take(seen->text, path, &bytes);
    seen->contents = (struct contents){seen->text->hash, stat_digest_of(&info, now)};
    if (status != KILN_OK || detail != DETAIL_TEXT)
        free_text(seen);
    return status;
}

/* Cleaning clean text changes nothing, so bytes that have the clean text's hash need none. */
static bool holds_clean_text(const char *path, struct hash hash, struct file_state *seen)
{
    struct buffer bytes = {0};
    struct stat info;
    uint64_t now = clock_wall();
    bool holds = file_read(AT_FDCWD, path, MAX_TEXT_SIZE, &bytes, &info) == 0 &&
                 hash_equal(hash_bytes(bytes.data, bytes.size), hash);
    buffer_free(&bytes);
    if (holds)
        *seen = (struct file_state){.presence = PRESENCE_FILE,
                                    .id = {info.st_dev, info.st_ino},
                                    .size = (size_t)info.st_size,
                                    .contents = {.hash = hash, .stat_digest = stat_digest_of(&info, now)}};
    return holds;
}

static kiln_status observe(const struct seen_files *files, const char *path, enum detail detail,
                           const struct contents *hint, struct file_state *seen)
{
    struct stat info;
    *seen = (struct file_state){.presence = PRESENCE_ABSENT};
    /* With no digest to match, the file must be read whatever stat says. */
    if (detail == DETAIL_HASH && hint && !hint->stat_digest && holds_clean_text(path, hint->hash, seen))
        return KILN_OK;
    if (stat(path, &info) != 0) {
        bool absent = errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG || errno == ELOOP || errno == EACCES;
        return absent ? KILN_OK : refuse_file(path, errno);
    }
    seen->presence = S_ISREG(info.st_mode) ? PRESENCE_FILE : PRESENCE_DIRECTORY;
    seen->id = (struct file_id){info.st_dev, info.st_ino};
    seen->size = (size_t)info.st_size;
    if (seen->presence != PRESENCE_FILE || detail == DETAIL_PRESENCE)
        return KILN_OK;
    if (detail == DETAIL_HASH && hint && hint->stat_digest && hint->stat_digest == stat_digest_of(&info, NEVER)) {
        seen->contents = *hint;
        return KILN_OK;
    }
    return read_contents(path, files->raw, detail, seen);
}

static bool agrees(const struct file_state *seen, enum detail known, const struct file_state *fresh)
{
    return seen->presence == fresh->presence &&
           (known < DETAIL_HASH || hash_equal(seen->contents.hash, fresh->contents.hash));
}

static void set_footprint(struct seen_files *files, struct seen_file *entry, size_t footprint)
{
    files->footprint += footprint - entry->footprint;
    entry->footprint = footprint;
}

static void weigh(struct seen_files *files, struct seen_file *entry)
{
    const struct text *text = entry->seen.text;
    set_footprint(files, entry, sizeof *entry + strlen(entry->path) + (text ? sizeof *text + text->clean.capacity : 0));
}

static struct seen_file *find_or_add(struct seen_files *files, const char *path)
{
    struct seen_file *entry;
    size_t size = strlen(path);
    HASH_FIND(hh, files->entries, path, size, entry);
    if (entry || !(entry = calloc(1, sizeof *entry + size + 1)))
        return entry;
    memcpy(entry->path, path, size + 1);
    HASH_ADD_KEYPTR(hh, files->entries, entry->path, size, entry);
    if (HASH_ADDED(entry))
        return entry;
    free(entry);
    return NULL;
}

/* Takes over the fresh text, unless another thread got there first. */
static bool merge(struct seen_files *files, struct seen_file *entry, enum detail detail, struct file_state *fresh)
{
    if (entry->known >= detail)
        return true;
    if (entry->known > DETAIL_NONE && !agrees(&entry->seen, entry->known, fresh))
        return false;
    if (entry->id_pinned)
        fresh->id = entry->seen.id;
    entry->seen = *fresh;
    entry->seen.files = files;
    entry->seen.entry = entry;
    entry->known = fresh->presence == PRESENCE_FILE ? detail : DETAIL_TEXT;
    fresh->text = NULL;
    weigh(files, entry);
    return true;
}

static kiln_status learn(struct seen_files *files, struct seen_file *entry, enum detail detail,
                         const struct contents *hint, struct file_state *out)
{
    struct file_state fresh;
    TRY(observe(files, entry->path, detail, hint, &fresh));
    mutex_lock(&files->lock);
    bool merged = merge(files, entry, detail, &fresh);
    *out = entry->seen;
    mutex_unlock(&files->lock);
    free_text(&fresh);
    if (merged)
        return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, "%s has changed since it was first used; create the program again%s", entry->path,
                files->users > 0 ? "" : " in a new cache, as this header was taken to be fixed");
}

kiln_status seen_files_look(struct seen_files *files, const char *path, enum detail detail,
                            const struct contents *hint_or_null, struct file_state *out)
{
    mutex_lock(&files->lock);
    struct seen_file *entry = find_or_add(files, path);
    bool known = entry && entry->known >= detail;
    if (known)
        *out = entry->seen;
    else if (entry && entry->wanted < detail)
        entry->wanted = detail;
    mutex_unlock(&files->lock);
    if (!entry)
        return FAIL_NO_MEMORY();
    return known ? KILN_OK : learn(files, entry, detail, hint_or_null, out);
}

void file_state_pin(const struct file_state *state, enum detail detail, bool on_id)
{
    mutex_lock(&state->files->lock);
    state->entry->id_pinned |= on_id;
    if (state->entry->pinned < detail)
        state->entry->pinned = detail;
    mutex_unlock(&state->files->lock);
}

static bool entry_is_current(struct seen_files *files, struct seen_file *entry)
{
    mutex_lock(&files->lock);
    struct file_state seen = entry->seen, fresh;
    enum detail known = entry->known, wanted = entry->wanted;
    bool id_pinned = entry->id_pinned;
    mutex_unlock(&files->lock);
    if (known < wanted && learn(files, entry, known = wanted, NULL, &seen) != KILN_OK)
        return false;
    enum detail detail = known < DETAIL_HASH || seen.presence != PRESENCE_FILE ? DETAIL_PRESENCE : DETAIL_HASH;
    if (observe(files, entry->path, detail, &seen.contents, &fresh) != KILN_OK || !agrees(&seen, detail, &fresh))
        return false;
    /* A build in progress has yet to pin what it depends on, so any directory's id counts. */
    if ((id_pinned || seen.presence == PRESENCE_DIRECTORY) && !file_id_equal(seen.id, fresh.id))
        return false;
    if (detail == DETAIL_HASH && fresh.contents.stat_digest != seen.contents.stat_digest) {
        mutex_lock(&files->lock);
        entry->seen.contents.stat_digest = fresh.contents.stat_digest;
        mutex_unlock(&files->lock);
    }
    return true;
}

static struct seen_file *next_entry(struct seen_files *files, const struct seen_file *entry)
{
    mutex_lock(&files->lock);
    struct seen_file *next = entry ? entry->hh.next : files->entries;
    mutex_unlock(&files->lock);
    return next;
}

bool seen_files_is_current(struct seen_files *files)
{
    seen_files_enter(files);
    struct seen_file *entry = next_entry(files, NULL);
    while (entry && entry_is_current(files, entry))
        entry = next_entry(files, entry);
    seen_files_leave(files);
    return !entry;
}

static void forget_unused(struct seen_files *files, struct seen_file *entry)
{
    if (entry->pinned < DETAIL_HASH) {
        free_text(&entry->seen);
        entry->known = entry->seen.presence == PRESENCE_FILE ? DETAIL_PRESENCE : entry->known;
        weigh(files, entry);
    }
    entry->wanted = entry->known;
    if (entry->pinned == DETAIL_NONE) {
        set_footprint(files, entry, 0);
        HASH_DEL(files->entries, entry); /* NOLINT(clang-analyzer-unix.Malloc): it cannot follow uthash's links */
        free(entry);
    }
}

void seen_files_enter(struct seen_files *files)
{
    mutex_lock(&files->lock);
    files->users++;
    mutex_unlock(&files->lock);
}

void seen_files_leave(struct seen_files *files)
{
    mutex_lock(&files->lock);
    if (--files->users == 0) {
        struct seen_file *entry, *next;
        HASH_ITER (hh, files->entries, entry, next)
            if (entry->pinned < entry->wanted)
                forget_unused(files, entry);
    }
    mutex_unlock(&files->lock);
}

void seen_files_init(struct seen_files *files, bool raw)
{
    *files = (struct seen_files){.lock = PTHREAD_MUTEX_INITIALIZER, .raw = raw};
}

void seen_files_destroy(struct seen_files *files)
{
    struct seen_file *entry = files->entries;
    HASH_CLEAR(hh, files->entries);
    for (struct seen_file *next; entry; entry = next) {
        next = entry->hh.next;
        free_text(&entry->seen);
        free(entry);
    }
}
