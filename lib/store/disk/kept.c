#include "store/disk/kept.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "store/disk/prune.h"
#include "store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { PIECE_SIZE = 64 << 10 };

struct ending {
    struct hash key, checksum;
    uint64_t size;
    char magic[8];
    uint64_t version;
};

static struct ending ending_for(struct key key, struct hash checksum, uint64_t size)
{
    return (struct ending){key.hash, checksum, size, "kiln-kep", FORMAT_VERSION};
}

static struct key key_for(const kiln_cache_options *options, const void *key, size_t size)
{
    struct hasher hasher;
    hasher_start(&hasher, "kept file");
    hasher_number(&hasher, FORMAT_VERSION);
    hasher_bytes(&hasher, key, size);
    if (options->flags & KILN_CACHE_SHARED_DIRECTORY)
        hasher_number(&hasher, geteuid());
    return (struct key){hasher_finish(&hasher), ENTRY_KEPT};
}

/* EBADMSG if the file ends first. */
static int read_exactly(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || errno != EINTR)
            return count == 0 ? EBADMSG : errno;
    }
    return 0;
}

/* Takes the checksum of the file's first bytes, and writes them to the copy unless that is -1. */
static int pass_over(int fd, uint64_t size, int copy, struct hash *checksum)
{
    struct hasher hasher;
    char *piece = malloc(PIECE_SIZE);
    int error = piece ? 0 : ENOMEM;
    hasher_start(&hasher, "kept bytes");
    for (uint64_t done = 0; done < size && !error; done += PIECE_SIZE) {
        size_t step = size - done < PIECE_SIZE ? size - done : PIECE_SIZE;
        if ((error = read_exactly(fd, piece, step, done)))
            break;
        hasher_bytes(&hasher, piece, step);
        error = copy < 0 ? 0 : file_write_all(copy, piece, step);
    }
    free(piece);
    *checksum = hasher_finish(&hasher);
    return error;
}

/* ---- Keeping ---- */

static int write_copy(const struct directory *directory, struct key key, int source, uint64_t size)
{
    struct entry_path temporary = temporary_path(key, unique_token());
    struct hash checksum;
    int fd, error = directory_create_own_file(directory, temporary.text, &fd);
    if (error)
        return error;
    error = pass_over(source, size, fd, &checksum);
    struct ending ending = ending_for(key, checksum, size);
    return directory_commit(directory, fd, &temporary, key, error ? error : file_write_all(fd, &ending, sizeof ending));
}

static void save(struct common *common, struct key key, int source, uint64_t size)
{
    uint64_t limit = common->options.max_disk_bytes, whole = size + sizeof(struct ending);
    struct directory directory;
    struct pruning pruning = {0};
    int error = directory_open(&common->options, true, &directory);
    bool fits = space_for(whole) <= limit;
    if (!fits)
        common_log(common, KILN_LOG_INFO, "a file of %llu bytes is not kept: it is over KILN_MAX_DISK",
                   (unsigned long long)size);
    if (!error && fits && !(error = prune_to_fit(&directory, whole, limit, &pruning)))
        error = write_copy(&directory, key, source, size);
    COUNTER(common, disk_evictions) += pruning.removed;
    /* What the key held before must not be served in this file's place. */
    if ((error || !fits) && directory.fd >= 0)
        unlinkat(directory.fd, entry_path(key).text, 0);
    directory_close(&directory);
    if (error)
        directory_warn_once(common, error);
}

kiln_status kept_save(struct common *common, const void *key, size_t key_size, const char *path)
{
    struct stat info;
    if (!common->options.directory)
        return KILN_OK;
    int source = descriptor_lift(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (source < 0)
        return FAIL(KILN_ERROR_INVALID, "cannot keep %s: %s", path, error_text(errno));
    bool is_regular = fstat(source, &info) == 0 && S_ISREG(info.st_mode);
    if (is_regular)
        save(common, key_for(&common->options, key, key_size), source, (uint64_t)info.st_size);
    close(source);
    return is_regular ? KILN_OK : FAIL(KILN_ERROR_INVALID, "cannot keep %s: it is not a regular file", path);
}

/* ---- Opening ---- */

static int check(int fd, struct key key, uint64_t *size)
{
    struct stat info;
    struct ending found;
    struct hash checksum;
    if (fstat(fd, &info) != 0)
        return errno;
    if (!directory_trusts(&info))
        return DIRECTORY_UNTRUSTED;
    if (!S_ISREG(info.st_mode) || (uint64_t)info.st_size < sizeof found)
        return EBADMSG;
    *size = (uint64_t)info.st_size - sizeof found;
    int error = read_exactly(fd, &found, sizeof found, *size);
    if (error || (error = pass_over(fd, *size, -1, &checksum)))
        return error;
    struct ending expected = ending_for(key, checksum, *size);
    if (memcmp(found.magic, expected.magic, sizeof found.magic) == 0 && found.version != expected.version)
        return ENOTSUP;
    return memcmp(&found, &expected, sizeof found) == 0 ? 0 : EBADMSG;
}

static int open_checked(const struct directory *directory, struct key key, int *fd, uint64_t *size)
{
    *fd = descriptor_lift(
        openat(directory->fd, entry_path(key).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW));
    if (*fd < 0)
        return errno;
    int error = check(*fd, key, size);
    if (error) {
        close(*fd);
        *fd = -1;
    }
    return error;
}

int kept_open(struct common *common, const void *key, size_t key_size, uint64_t *size)
{
    struct directory directory;
    int fd = -1, error = common->options.directory ? directory_open(&common->options, false, &directory) : ENOENT;
    if (error && error != ENOENT)
        directory_warn_once(common, error);
    if (error)
        return -1;
    if (open_checked(&directory, key_for(&common->options, key, key_size), &fd, size) == 0)
        futimens(fd, NULL);
    directory_close(&directory);
    return fd;
}

int kept_verify(const struct directory *directory, struct key key)
{
    uint64_t size;
    int fd, error = open_checked(directory, key, &fd, &size);
    if (!error)
        close(fd);
    return directory->shared && (error == EACCES || error == DIRECTORY_UNTRUSTED) ? ENOENT : error;
}
