#include "store/disk/directory.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/thread.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { FOLDER_NAME_LENGTH = 2, FOLDER_COUNT = 256, PRIVATE_MODE = 0700, GROUP_MODE = 02770 };

bool directory_trusts(const struct stat *info)
{
    return (info->st_uid == geteuid() || info->st_uid == 0) && !(info->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_root(const char *path, bool create, bool shared, int *fd)
{
    *fd = descriptor_lift(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (*fd >= 0 || errno != ENOENT || !create)
        return *fd < 0 ? errno : 0;
    int error = file_make_directories(path, shared ? GROUP_MODE : PRIVATE_MODE);
    if (error)
        return error;
    *fd = descriptor_lift(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (*fd < 0)
        return errno;
    /* The umask must not undo the choice to share. */
    if (shared)
        fchmod(*fd, GROUP_MODE);
    return 0;
}

int directory_open(const kiln_cache_options *options, bool create, struct directory *out)
{
    struct stat info;
    *out = (struct directory){.shared = options->flags & KILN_CACHE_SHARED_DIRECTORY};
    int error = open_root(options->directory, create, out->shared, &out->fd);
    if (error)
        return error;
    if (fstat(out->fd, &info) != 0) {
        error = errno;
    } else if (!out->shared && !directory_trusts(&info)) {
        error = DIRECTORY_UNTRUSTED;
    } else {
        /* Without the sticky bit, which would keep one user from replacing another's damaged entry. */
        out->mode = PRIVATE_MODE | (out->shared ? info.st_mode & (S_ISGID | 0777) : 0);
        out->group = info.st_gid;
        return 0;
    }
    directory_close(out);
    return error;
}

void directory_close(struct directory *directory)
{
    if (directory->fd >= 0)
        close(directory->fd);
    directory->fd = -1;
}

const char *directory_error_text(int error)
{
    if (error != DIRECTORY_UNTRUSTED)
        return error_text(error);
    return "other users can write to it; make it yours alone (chmod go-w), or set KILN_CACHE_SHARED=1 to trust them";
}

void directory_warn_once(struct common *common, int error)
{
    if (!atomic_exchange(&common->warned_of_directory, true))
        common_log(
            common, KILN_LOG_WARNING,
            "cannot use the cache directory %s, so new kernels stay in memory only (KILN_CACHE_DIR moves it): %s",
            common->options.directory, directory_error_text(error));
}

struct entry_path entry_path(struct key key)
{
    struct key_name name = key_name(key);
    struct entry_path path = {{name.text[0], name.text[1], '/'}};
    memcpy(path.text + FOLDER_NAME_LENGTH + 1, name.text, sizeof name.text);
    return path;
}

struct entry_path temporary_path(struct key key, struct hash token)
{
    struct entry_path path = entry_path(key);
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, ".%016llx.tmp", (unsigned long long)token.low);
    return path;
}

int directory_read(const struct directory *directory, struct key key, struct buffer *out)
{
    struct stat info;
    int error = file_read(directory->fd, entry_path(key).text, MAX_ENTRY_SIZE, out, &info);
    /* It may date from a time when the directory was shared. */
    return !error && !directory->shared && !directory_trusts(&info) ? DIRECTORY_UNTRUSTED : error;
}

/* Gives a new file the directory's own group and access, whatever the umask. Not every file system allows it. */
static void share(const struct directory *directory, int fd, mode_t mode)
{
    if (!directory->shared)
        return;
    if (fchown(fd, (uid_t)-1, directory->group) != 0)
        mode &= ~(mode_t)S_ISGID;
    fchmod(fd, mode);
}

static int open_folder(const struct directory *directory, const char *name)
{
    return descriptor_lift(openat(directory->fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

static int make_folder(const struct directory *directory, const char *path)
{
    char name[FOLDER_NAME_LENGTH + 1] = {path[0], path[1]};
    if (mkdirat(directory->fd, name, directory->mode) != 0)
        return errno == EEXIST ? 0 : errno;
    int fd = directory->shared ? open_folder(directory, name) : -1;
    if (fd >= 0) {
        share(directory, fd, directory->mode);
        close(fd);
    }
    return 0;
}

static int create_file(const struct directory *directory, const char *path, mode_t mode, int *fd)
{
    int flags = O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC;
    *fd = descriptor_open_to_write(directory->fd, path, flags, mode);
    if (*fd < 0 && errno == ENOENT && strchr(path, '/')) {
        int error = make_folder(directory, path);
        if (error)
            return error;
        *fd = descriptor_open_to_write(directory->fd, path, flags, mode);
    }
    if (*fd < 0)
        return errno;
    share(directory, *fd, mode);
    return 0;
}

int directory_create_file(const struct directory *directory, const char *path, int *fd)
{
    return create_file(directory, path, directory->mode & 0666, fd);
}

int directory_create_own_file(const struct directory *directory, const char *path, int *fd)
{
    return create_file(directory, path, directory->mode & 0644, fd);
}

/* No fsync: what a power cut tears fails its checksum, and is compiled again. */
int directory_commit(const struct directory *directory, int fd, const struct entry_path *temporary, struct key key,
                     int error)
{
    if (close(fd) != 0 && !error)
        error = errno;
    if (!error && renameat(directory->fd, temporary->text, directory->fd, entry_path(key).text) != 0)
        error = errno;
    if (error)
        unlinkat(directory->fd, temporary->text, 0);
    return error;
}

uint64_t space_for(uint64_t size)
{
    enum { BLOCK = 4096 };
    return size ? (size + BLOCK - 1) / BLOCK * BLOCK : BLOCK;
}

int64_t modified_at(const struct stat *info)
{
    return (int64_t)clock_from_timespec(info->st_mtim);
}

static bool describe_own_file(int folder_fd, const char *folder, const char *name, struct stored_file *out)
{
    struct stat info;
    const char *suffix = key_parse(name, &out->key);
    if (!suffix || strncmp(name, folder, FOLDER_NAME_LENGTH) != 0)
        return false;
    bool temporary =
        suffix[0] == '.' && strspn(suffix + 1, "0123456789abcdef") == 16 && strcmp(suffix + 17, ".tmp") == 0;
    if ((suffix[0] && !temporary) || fstatat(folder_fd, name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(info.st_mode))
        return false;
    snprintf(out->path.text, sizeof out->path.text, "%.2s/%.80s", folder, name);
    out->entry = !temporary && out->key.kind != ENTRY_CLAIM;
    out->size = (uint64_t)info.st_size;
    out->used = modified_at(&info);
    return true;
}

static int walk_folder(const struct directory *directory, const char *folder,
                       int (*visit)(void *user, const struct stored_file *file), void *user)
{
    int fd = open_folder(directory, folder), error = 0;
    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EACCES ? 0 : errno;
    DIR *listing = fdopendir(fd);
    if (!listing) {
        error = errno;
        close(fd);
        return error;
    }
    struct stored_file file;
    for (const struct dirent *item; !error && (item = readdir(listing));)
        if (describe_own_file(fd, folder, item->d_name, &file))
            error = visit(user, &file);
    closedir(listing);
    return error;
}

int directory_walk(const struct directory *directory, int (*visit)(void *user, const struct stored_file *file),
                   void *user)
{
    int error = 0;
    for (unsigned i = 0; i < FOLDER_COUNT && !error; i++) {
        char folder[FOLDER_NAME_LENGTH + 1];
        snprintf(folder, sizeof folder, "%02x", i);
        error = walk_folder(directory, folder, visit, user);
    }
    return error;
}
