/* The store on the local disk, or on a network file system. It takes no file lock, as those may be refused. */
#include "store/store_kinds.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "store/disk/prune.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct disk {
    struct store store;
    struct common *common;
};

static int disk_open(struct disk *disk, bool create, struct directory *out)
{
    int error = directory_open(&disk->common->options, create, out);
    if (error && (create || error != ENOENT))
        directory_warn_once(disk->common, error);
    return error;
}

static bool disk_get(struct store *store, struct key key, struct buffer *out)
{
    struct directory directory;
    int error = disk_open((struct disk *)store, false, &directory);
    if (!error)
        error = directory_read(&directory, key, out);
    /* On NFS, another host has just renamed its own copy over the one that was opened. */
    if (error == ESTALE && directory.fd >= 0)
        error = directory_read(&directory, key, out);
    /* The modification time records the last use, since access times are often off. */
    if (!error)
        utimensat(directory.fd, entry_path(key).text, NULL, AT_SYMLINK_NOFOLLOW);
    out->failed |= error && error != ENOENT;
    directory_close(&directory);
    return !error;
}

static int write_atomically(const struct directory *directory, struct key key, const struct buffer *entry)
{
    struct entry_path temporary = temporary_path(key, unique_token());
    int fd, error = directory_create_file(directory, temporary.text, &fd);
    return error ? error
                 : directory_commit(directory, fd, &temporary, key, file_write_all(fd, entry->data, entry->size));
}

static bool disk_put(struct store *store, struct key key, const struct buffer *entry)
{
    struct disk *disk = (struct disk *)store;
    uint64_t limit = disk->common->options.max_disk_bytes;
    struct directory directory;
    struct pruning pruning;
    if (space_for(entry->size) > limit) {
        common_log(disk->common, KILN_LOG_INFO, "an entry of %zu bytes is not saved: it is over KILN_MAX_DISK",
                   entry->size);
        return false;
    }
    if (disk_open(disk, true, &directory) != 0)
        return false;
    int error = prune_to_fit(&directory, entry->size, limit, &pruning);
    COUNTER(disk->common, disk_evictions) += pruning.removed;
    if (!error)
        error = write_atomically(&directory, key, entry);
    directory_close(&directory);
    if (error)
        directory_warn_once(disk->common, error);
    return !error;
}

/* Opening the file, unlike stat, makes NFS fetch its times afresh. A time far in the future has lapsed too. */
static bool claim_is_live(const struct directory *directory, const char *path)
{
    struct stat info;
    int fd = descriptor_lift(openat(directory->fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    /* Released just now, and perhaps taken again, so it must not be removed. */
    if (fd < 0)
        return errno == ENOENT;
    int64_t now = (int64_t)clock_wall(), term = (int64_t)store_timing.lease_term;
    bool live = fstat(fd, &info) == 0 && modified_at(&info) > now - term && modified_at(&info) < now + term;
    close(fd);
    return live;
}

/* Of all the waiters that find a claim lapsed, only one can create the file that will replace it. Renaming that file
 * leaves no moment with no claim, which the others would take for a release. */
static enum claim_result take_over(const struct directory *directory, struct claim_handle *handle)
{
    struct entry_path path = entry_path(handle->key), next = temporary_path(handle->key, (struct hash){0});
    int error = directory_create_file(directory, next.text, &handle->fd);
    /* If that file has lapsed too, its maker died, and the next poll will try again. */
    if (error == EEXIST &&
        (claim_is_live(directory, next.text) || unlinkat(directory->fd, next.text, 0) == 0 || errno == ENOENT))
        return CLAIM_BUSY;
    if (error)
        return CLAIM_UNAVAILABLE;

    /* Another waiter may have done all this since the claim was found lapsed. */
    bool live = claim_is_live(directory, path.text);
    handle->taken_over = !live && renameat(directory->fd, next.text, directory->fd, path.text) == 0;
    if (handle->taken_over)
        return CLAIM_GRANTED;
    close(handle->fd);
    unlinkat(directory->fd, next.text, 0);
    return live ? CLAIM_BUSY : CLAIM_UNAVAILABLE;
}

static enum claim_result disk_claim(struct store *store, struct claim_handle *handle)
{
    struct entry_path path = entry_path(handle->key);
    struct directory directory;
    if (disk_open((struct disk *)store, true, &directory) != 0)
        return CLAIM_UNAVAILABLE;
    int error = directory_create_file(&directory, path.text, &handle->fd);
    enum claim_result result = error ? CLAIM_UNAVAILABLE : CLAIM_GRANTED;
    if (error == EEXIST)
        result = claim_is_live(&directory, path.text) ? CLAIM_BUSY : take_over(&directory, handle);
    directory_close(&directory);
    return result;
}

static void disk_renew(struct store *store __attribute__((unused)), const struct claim_handle *handle)
{
    futimens(handle->fd, NULL);
}

static void disk_release(struct store *store, const struct claim_handle *handle)
{
    struct entry_path path = entry_path(handle->key);
    struct directory directory;
    struct stat own, current;
    /* A holder that was stopped for a while has lost the claim, and must leave its successor's alone. */
    bool held = disk_open((struct disk *)store, false, &directory) == 0 && fstat(handle->fd, &own) == 0 &&
                fstatat(directory.fd, path.text, &current, AT_SYMLINK_NOFOLLOW) == 0 && own.st_ino == current.st_ino;
    close(handle->fd);
    if (held)
        unlinkat(directory.fd, path.text, 0);
    directory_close(&directory);
}

static void disk_destroy(struct store *store)
{
    free(store);
}

kiln_status disk_store_create(struct common *common, struct store **out)
{
    struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return FAIL_NO_MEMORY();
    *disk = (struct disk){.common = common,
                          .store = {.name = "the disk cache",
                                    STORE_COUNTERS(common, disk),
                                    .get = disk_get,
                                    .put = disk_put,
                                    .claim = disk_claim,
                                    .renew = disk_renew,
                                    .release = disk_release,
                                    .destroy = disk_destroy}};
    *out = &disk->store;
    return KILN_OK;
}
