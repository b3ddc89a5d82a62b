#include "pch/pch_disk.h"

#include "base/descriptor.h"
#include "base/thread.h"
#include "pch/pch_manifest.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MAX_TRIED = 8,            /* of the headers that share a key */
    ROOM_FOR_ONE = 512 << 20, /* is asked of the disk before a header is made for it */
};

/* ---- Finding ---- */

/* Returns the folder, or -1. */
static int list_headers(const struct common *common, struct buffer *list)
{
    int folder;
    if (pch_folder_open(&common->options, false, &folder) == 0 && pch_folder_list(folder, true, list) != 0)
        buffer_free(list);
    return folder;
}

struct buffer pch_disk_list(const struct common *common)
{
    struct buffer list = {0};
    int folder = list_headers(common, &list);
    if (folder >= 0)
        close(folder);
    return list;
}

bool pch_disk_is_listed(const struct buffer *list, struct hash key)
{
    const struct pch_listed *headers = (const struct pch_listed *)list->data;
    for (size_t i = 0; i < list->size / sizeof *headers; i++)
        if (pch_name_has_key(&headers[i].name, key))
            return true;
    return false;
}

struct verification {
    const struct pch *pch;
    int error;
};

static void *verify(void *argument)
{
    struct verification *verification = argument;
    verification->error = pch_file_verify(verification->pch->file, &verification->pch->label);
    return NULL;
}

/* The check and the server's start take about as long as each other, so they run side by side. The server only holds
 * the file: NVRTC first reads it in a worker. Returns 0 or an errno value; ECHILD comes with a message. */
static int verify_and_start(struct pch *pch, const struct pch_order *order)
{
    struct verification verification = {pch, ENOMEM};
    pthread_t thread;
    if (thread_start(&thread, "kiln-verify", verify, &verification) != KILN_OK)
        return ENOMEM;
    kiln_status status = pch_start_kept(pch, order->toolkit, order->cancelled);
    pthread_join(thread, NULL);
    return verification.error ? verification.error : status == KILN_OK ? 0 : ECHILD;
}

static bool load_one(struct pch *pch, const struct pch_order *order, struct pch_prefix *prefix, int folder,
                     struct pch_name name)
{
    struct common *common = pch->pool.common;
    int error = pch_file_open(folder, name.text, &pch->file, &pch->label);
    if (!error && !hash_equal(pch->label.key, order->key))
        error = EBADMSG;
    bool is_current = !error && pch_manifest_replay(prefix, &pch->label.manifest);
    if (is_current && (error = verify_and_start(pch, order)) == 0) {
        futimens(pch->file, NULL);
        pch_close_file(pch);
        pch->name = name;
        return true;
    }

    if (is_current)
        pch_manifest_leave(prefix->watch);
    if (error == EBADMSG)
        unlinkat(folder, name.text, 0);
    if (error && error != ENOENT && error != ENOTSUP)
        common_log(common, error == EBADMSG ? KILN_LOG_WARNING : KILN_LOG_INFO,
                   "cannot use the precompiled header %s in %s: %s", name.text, common->options.directory,
                   error == EBADMSG  ? "it is damaged, and will be made again"
                   : error == ECHILD ? kiln_error_message()
                   : error == EPERM  ? "it is not this user's alone"
                                     : error_text(error));
    pch_destroy(pch);
    pch_init(pch, common);
    return false;
}

bool pch_disk_load(struct pch *pch, const struct pch_order *order, struct pch_prefix *prefix)
{
    struct buffer list = {0};
    int folder = list_headers(pch->pool.common, &list);
    const struct pch_listed *headers = (const struct pch_listed *)list.data;
    bool loaded = false;
    for (size_t i = 0, tried = 0; i < list.size / sizeof *headers && !loaded; i++)
        if (pch_name_has_key(&headers[i].name, order->key) && tried++ < MAX_TRIED)
            loaded = load_one(pch, order, prefix, folder, headers[i].name);
    if (folder >= 0)
        close(folder);
    buffer_free(&list);
    return loaded;
}

/* ---- Marks ---- */

/* Returns the mark's descriptor, or -1. */
static int open_mark(int folder, struct hash hash, const char *suffix)
{
    return descriptor_open_to_write(folder, pch_mark_name(hash, suffix).text,
                                    O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
}

static void set_mark(int folder, struct hash hash, const char *suffix)
{
    int mark = open_mark(folder, hash, suffix);
    if (mark >= 0)
        close(mark);
}

void pch_disk_reject(const struct pch *pch)
{
    int folder;
    if (pch_folder_open(&pch->pool.common->options, false, &folder) != 0)
        return;
    unlinkat(folder, pch->name.text, 0);
    set_mark(folder, pch->label.key, PCH_SUFFIX_FAILED);
    close(folder);
}

enum { PRUNE_EVERY_MARKS = 128 };

/* A mark is never read, so its time of access stays that of its making. */
static struct pch_seen look_at_mark(const struct common *common, struct hash hash, bool renews)
{
    struct stat info;
    int folder;
    if (pch_folder_open(&common->options, renews, &folder) != 0)
        return (struct pch_seen){0};
    bool exists = fstatat(folder, pch_mark_name(hash, PCH_SUFFIX_SEEN).text, &info, 0) == 0;
    int mark = renews ? open_mark(folder, hash, PCH_SUFFIX_SEEN) : -1;
    if (mark >= 0) {
        futimens(mark, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}});
        close(mark);
    }
    /* Marks would else pile up where no header is ever saved. */
    if (mark >= 0 && !exists && hash.high % PRUNE_EVERY_MARKS == 0)
        pch_folder_prune(folder, pch_folder_limit(&common->options), &(struct pruning){0});
    close(folder);
    if (!exists)
        return (struct pch_seen){0};
    uint64_t first = clock_from_timespec(info.st_atim), last = (uint64_t)modified_at(&info);
    return (struct pch_seen){first < last ? first : last, last};
}

struct pch_seen pch_disk_mark_seen(const struct common *common, struct hash hash)
{
    return look_at_mark(common, hash, true);
}

uint64_t pch_disk_last_seen(const struct common *common, struct hash hash)
{
    return look_at_mark(common, hash, false).last;
}

/* The new one is taken to be as large as the largest. */
bool pch_disk_has_room(const struct common *common, uint64_t since)
{
    struct buffer list = pch_disk_list(common);
    const struct pch_listed *headers = (const struct pch_listed *)list.data;
    uint64_t in_use = 0, largest = 0;
    for (size_t i = 0; i < list.size / sizeof *headers; i++) {
        in_use += (uint64_t)headers[i].used > since ? headers[i].size : 0;
        largest = headers[i].size > largest ? headers[i].size : largest;
    }
    buffer_free(&list);
    return in_use + largest <= pch_folder_limit(&common->options);
}

/* ---- Keeping ---- */

static kiln_status try_claim(const struct common *common, struct hash key, struct pch_claim *claim)
{
    const char *directory = common->options.directory;
    struct stat info;
    struct statvfs disk;
    int error = pch_folder_open(&common->options, true, &claim->folder);
    if (!error)
        error = pch_folder_prune(claim->folder, pch_folder_limit(&common->options), &(struct pruning){0});
    if (!error && (claim->lock = open_mark(claim->folder, key, PCH_SUFFIX_CLAIM)) < 0)
        error = errno;
    if (!error && fstatvfs(claim->folder, &disk) == 0 && disk.f_blocks > 0 &&
        disk.f_bavail < ROOM_FOR_ONE / disk.f_frsize)
        error = ENOSPC;
    if (error)
        return FAIL(KILN_ERROR_UNAVAILABLE, "%s: %s", directory, directory_error_text(error));
    if (fstatat(claim->folder, pch_mark_name(key, PCH_SUFFIX_FAILED).text, &info, 0) == 0)
        return FAIL(KILN_ERROR_UNAVAILABLE, "that failed less than a day ago; `kiln cache clear` has it tried again");

    /* The kernel frees this kind of lock when its process ends, and a forked child does not inherit it. */
    futimens(claim->lock, NULL);
    bool is_taken =
        fcntl(claim->lock, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0 && (errno == EAGAIN || errno == EACCES);
    return is_taken ? KILN_PENDING : KILN_OK;
}

kiln_status pch_disk_claim(const struct common *common, struct hash key, struct pch_claim *claim)
{
    *claim = (struct pch_claim){-1, -1};
    kiln_status status = try_claim(common, key, claim);
    if (status != KILN_OK)
        pch_disk_release(claim);
    return status;
}

static kiln_status save(int folder, const struct pch_order *order, struct pch *pch)
{
    const kiln_cache_options *options = &pch->pool.common->options;
    uint64_t limit = pch_folder_limit(options), size = pch->label.size + pch->label.manifest.size + (1 << 20);
    if (size > limit)
        return FAIL(KILN_ERROR_LIMIT, "it takes %llu MiB, and headers may have only a quarter of max_disk_bytes",
                    (unsigned long long)size >> 20);
    int error = pch_folder_prune(folder, limit - size + 1, &(struct pruning){0});
    if (!error)
        error = pch_file_save(folder, pch->file, &pch->label, order->cancelled);
    if (error == ECANCELED)
        return FAIL(KILN_ERROR_CANCELLED, "the cache was destroyed");
    return error ? FAIL(KILN_ERROR_UNAVAILABLE, "%s: %s", options->directory, error_text(error)) : KILN_OK;
}

kiln_status pch_disk_save(const struct pch_claim *claim, const struct pch_order *order, struct pch *pch)
{
    kiln_status status = pch ? save(claim->folder, order, pch) : KILN_OK;
    if ((!pch || status != KILN_OK) && !*order->cancelled)
        set_mark(claim->folder, order->key, PCH_SUFFIX_FAILED);
    return status;
}

void pch_disk_release(struct pch_claim *claim)
{
    if (claim->lock >= 0)
        close(claim->lock);
    if (claim->folder >= 0)
        close(claim->folder);
    *claim = (struct pch_claim){-1, -1};
}
