#include "cuda/carried_headers.h"

#include "base/environment.h"
#include "base/file.h"
#include "base/path.h"
#include "base/thread.h"
#include "cuda/nvrtc.h"
#include "cuda/own_copy.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct carried_headers {
    struct toolkit toolkit; /* its strings are the other toolkit's */
    struct path_text directory, cccl;
    char *include_directories[2];
    pid_t remover; /* the process whose temporary directory it is, or 0 */
};

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info;
    (void)kind;
    (void)position;
    remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

/* Makes a directory from the pattern, as mkdtemp does, and leaves none behind if it fails. */
static kiln_status unpack(const struct toolkit *toolkit, struct path_text *pattern)
{
    struct nvrtc nvrtc;
    const char *reason = NULL;
    if (!mkdtemp(pattern->text))
        return FAIL(KILN_ERROR_UNAVAILABLE, "cannot make %s: %s", pattern->text, error_text(errno));
    kiln_status status = nvrtc_load(toolkit, private_library_open(toolkit->nvrtc_path, toolkit->compiler_id), &nvrtc);
    if (status == KILN_OK && (!nvrtc.install_headers || nvrtc.install_headers(pattern->text, 0, &reason) != NVRTC_OK))
        status = FAIL(KILN_ERROR_UNAVAILABLE, "cannot write to %s: %s", pattern->text, reason ? reason : "none found");
    if (status != KILN_OK)
        remove_tree(pattern->text);
    return status;
}

/* Whoever can write there chooses the code, so even in a shared cache each user has a copy. */
static bool is_own_copy(const char *directory)
{
    struct stat info;
    struct path_text marker;
    return lstat(directory, &info) == 0 && info.st_uid == geteuid() && !(info.st_mode & (S_IWGRP | S_IWOTH)) &&
           access(path_format(&marker, "%s/.nvrtc_headers_version", directory), R_OK) == 0;
}

/* A copy appears whole or not at all. If several processes make one, the first rename wins. */
static bool keep_in_cache(const struct common *common, const struct toolkit *toolkit, struct path_text *out)
{
    const char *cache = common->options.directory;
    bool shared = common->options.flags & KILN_CACHE_SHARED_DIRECTORY;
    struct stat info;
    struct path_text draft;
    if (!cache || (!shared && file_make_directories(cache, 0700) != 0) || stat(cache, &info) != 0 ||
        (!shared && ((info.st_uid != geteuid() && info.st_uid != 0) || info.st_mode & (S_IWGRP | S_IWOTH))))
        return false;
    path_format(out, "%s/nvrtc-headers-%016llx-%u", cache, (unsigned long long)toolkit->compiler_id.low, geteuid());
    if (is_own_copy(out->text))
        return true;
    path_format(&draft, "%s.XXXXXX", out->text);
    if (unpack(toolkit, &draft) == KILN_OK && rename(draft.text, out->text) != 0)
        remove_tree(draft.text);
    return is_own_copy(out->text);
}

static kiln_status make_headers(const struct common *common, const struct toolkit *toolkit,
                                struct carried_headers *headers)
{
    if (!keep_in_cache(common, toolkit, &headers->directory)) {
        const char *temporary = environment_get(common->environment, "TMPDIR");
        path_format(&headers->directory, "%s/kiln-headers-XXXXXX",
                    temporary && temporary[0] == '/' ? temporary : "/tmp");
        kiln_status status = unpack(toolkit, &headers->directory);
        if (status != KILN_OK)
            return FAIL(status, "NVRTC's own headers need a writable KILN_CACHE_DIR or TMPDIR: %s",
                        kiln_error_message());
        headers->remover = getpid();
    }
    path_tidy(headers->directory.text);
    path_format(&headers->cccl, "%s/cccl", headers->directory.text);
    headers->include_directories[0] = headers->directory.text;
    headers->include_directories[1] = headers->cccl.text;
    headers->toolkit = *toolkit;
    headers->toolkit.include_directories = headers->include_directories;
    headers->toolkit.include_directory_count = 2;
    return KILN_OK;
}

kiln_status carried_headers_get(const struct common *common, const struct toolkit *toolkit, const struct toolkit **out)
{
    struct toolkit *owner = (struct toolkit *)toolkit;
    kiln_status status = KILN_OK;
    DEFER_CANCELLATION();
    /* Held while unpacking, since whoever else wants it has nothing to do until then. */
    mutex_lock(&owner->carried_lock);
    if (!owner->carried) {
        struct carried_headers *headers = calloc(1, sizeof *headers);
        status = headers ? make_headers(common, toolkit, headers) : FAIL_NO_MEMORY();
        if (status == KILN_OK)
            owner->carried = headers;
        else
            free(headers);
    }
    if (status == KILN_OK)
        *out = &owner->carried->toolkit;
    mutex_unlock(&owner->carried_lock);
    return status;
}

void carried_headers_free(struct carried_headers *headers)
{
    if (headers && headers->remover == getpid())
        remove_tree(headers->directory.text);
    free(headers);
}
