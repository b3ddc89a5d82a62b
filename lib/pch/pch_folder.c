#include "pch/pch_folder.h"

#include "base/clock.h"
#include "base/descriptor.h"
#include "store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEADER_SUFFIX ".pch"
#define TEMPORARY_SUFFIX ".tmp"
#define DAY (SECOND * 60 * 60 * 24)

enum { MAX_MARKS = 1024 };

uint64_t pch_folder_limit(const kiln_cache_options *options)
{
    return options->max_pch_bytes < options->max_disk_bytes / 4 ? options->max_pch_bytes : options->max_disk_bytes / 4;
}

int pch_folder_open(const kiln_cache_options *options, bool create, int *folder)
{
    struct directory directory;
    struct stat info;
    char name[32];
    *folder = -1;
    int error = options->directory ? directory_open(options, create, &directory) : ENOENT;
    if (error)
        return error;

    snprintf(name, sizeof name, "pch-%u", geteuid());
    if (create && mkdirat(directory.fd, name, 0700) != 0 && errno != EEXIST)
        error = errno;
    if (!error)
        *folder = descriptor_lift(openat(directory.fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!error && (*folder < 0 || fstat(*folder, &info) != 0))
        error = errno;
    else if (!error && (info.st_uid != geteuid() || info.st_mode & (S_IWGRP | S_IWOTH)))
        error = DIRECTORY_UNTRUSTED;
    directory_close(&directory);
    if (error && *folder >= 0) {
        close(*folder);
        *folder = -1;
    }
    return error;
}

static bool ends_with(const char *name, const char *suffix)
{
    return strcmp(strrchr(name, '.'), suffix) == 0;
}

static int compare_by_use(const void *left, const void *right)
{
    const struct pch_listed *a = left, *b = right;
    return (a->used < b->used) - (a->used > b->used);
}

int pch_folder_list(int folder, bool headers_only, struct buffer *out)
{
    int fd = descriptor_lift(openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        int error = errno;
        if (fd >= 0)
            close(fd);
        return error;
    }

    for (const struct dirent *item; (item = readdir(listing));) {
        const char *name = item->d_name;
        struct pch_listed file = {0};
        struct stat info;
        if (strspn(name, "0123456789abcdef") != HASH_TEXT_SIZE - 1 || name[HASH_TEXT_SIZE - 1] != '.' ||
            strlen(name) >= sizeof file.name.text)
            continue;
        file.is_header = ends_with(name, HEADER_SUFFIX);
        if ((headers_only && !file.is_header) || fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(info.st_mode))
            continue;
        memcpy(file.name.text, name, strlen(name));
        file.size = (uint64_t)info.st_size;
        file.used = modified_at(&info);
        buffer_append(out, &file, sizeof file);
    }
    closedir(listing);
    if (out->size > 0)
        qsort(out->data, out->size / sizeof(struct pch_listed), sizeof(struct pch_listed), compare_by_use);
    return out->failed ? ENOMEM : 0;
}

uint64_t pch_listed_bytes(const struct buffer *list)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < list->size / sizeof(struct pch_listed); i++)
        bytes += ((const struct pch_listed *)list->data)[i].size;
    return bytes;
}

int pch_folder_prune(int folder, uint64_t limit, struct pruning *out)
{
    struct buffer list = {0};
    int error = pch_folder_list(folder, false, &list);
    const struct pch_listed *files = (const struct pch_listed *)list.data;
    *out = (struct pruning){0};

    for (size_t i = 0, marks = 0; !error && i < list.size / sizeof *files; i++) {
        const char *name = files[i].name.text;
        uint64_t lifetime = ends_with(name, TEMPORARY_SUFFIX)    ? 60 * SECOND
                            : limit == 0                         ? 0
                            : ends_with(name, PCH_SUFFIX_FAILED) ? DAY
                                                                 : 60 * DAY;
        bool stays = files[i].is_header
                         ? out->removed == 0 && out->kept_bytes + files[i].size <= limit && limit > 0
                         : ++marks <= MAX_MARKS && files[i].used + (int64_t)lifetime > (int64_t)clock_wall();
        if (!stays && unlinkat(folder, name, 0) != 0 && errno != ENOENT)
            error = errno;
        if (files[i].is_header) {
            out->removed += !stays;
            *(stays ? &out->kept_bytes : &out->removed_bytes) += files[i].size;
        }
    }
    buffer_free(&list);
    return error;
}

bool pch_name_has_key(const struct pch_name *name, struct hash key)
{
    return string_starts_with(name->text, pch_mark_name(key, ".").text);
}

struct pch_name pch_mark_name(struct hash hash, const char *suffix)
{
    struct pch_name name;
    hash_format(hash, name.text);
    snprintf(name.text + HASH_TEXT_SIZE - 1, sizeof name.text - (HASH_TEXT_SIZE - 1), "%s", suffix);
    return name;
}

void pch_new_names(struct hash key, struct pch_name *final, struct pch_name *temporary)
{
    char suffix[32];
    unsigned long long token = unique_token().low;
    snprintf(suffix, sizeof suffix, ".%016llx" HEADER_SUFFIX, token);
    *final = pch_mark_name(key, suffix);
    snprintf(suffix, sizeof suffix, ".%016llx" TEMPORARY_SUFFIX, token);
    *temporary = pch_mark_name(key, suffix);
}
