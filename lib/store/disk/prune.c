#include "store/disk/prune.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static const char tally_name[] = "kiln.tally";

/* A claim or a temporary file that has not been touched for this long has lost its writer. */
#define ABANDONED_AGE (60 * (int64_t)SECOND)

struct prunable {
    struct key key;
    uint64_t space;
    int64_t used;
};

struct survey {
    const struct directory *directory;
    int64_t now;
    struct buffer candidates;
    uint64_t space;
};

static int survey_file(void *user, const struct stored_file *file)
{
    struct survey *survey = user;
    if (!file->entry) {
        if (file->used < survey->now - ABANDONED_AGE)
            unlinkat(survey->directory->fd, file->path.text, 0);
        return 0;
    }
    struct prunable candidate = {file->key, space_for(file->size), file->used};
    buffer_append(&survey->candidates, &candidate, sizeof candidate);
    survey->space += candidate.space;
    return survey->candidates.failed ? ENOMEM : 0;
}

/* An index outlives the images of its age, which are of no use without it. */
static int compare_last_use(const void *left, const void *right)
{
    const struct prunable *a = left, *b = right;
    return a->used != b->used ? (a->used > b->used) - (a->used < b->used) : (int)b->key.kind - (int)a->key.kind;
}

static int remove_oldest(struct survey *survey, uint64_t limit, struct pruning *out)
{
    struct prunable *candidates = (struct prunable *)survey->candidates.data;
    size_t count = survey->candidates.size / sizeof *candidates;
    int error = 0;
    if (count > 0)
        qsort(candidates, count, sizeof *candidates, compare_last_use);
    for (size_t i = 0; i < count && survey->space > limit; i++) {
        if (unlinkat(survey->directory->fd, entry_path(candidates[i].key).text, 0) == 0) {
            out->removed += candidates[i].key.kind == ENTRY_IMAGE;
            out->removed_bytes += candidates[i].space;
        } else if (errno != ENOENT && errno != ESTALE) {
            error = errno;
            continue;
        }
        survey->space -= candidates[i].space;
    }
    out->kept_bytes = survey->space;
    return survey->space > limit ? error : 0;
}

static int open_tally(const struct directory *directory)
{
    return descriptor_open_to_write(directory->fd, tally_name,
                                    O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0);
}

static uint64_t tally_read(int tally)
{
    struct stat info;
    return fstat(tally, &info) == 0 ? (uint64_t)info.st_size * space_for(1) : 0;
}

static int tally_set(int tally, uint64_t space)
{
    return ftruncate(tally, (off_t)(space / space_for(1))) == 0 ? 0 : errno;
}

static int tally_add(int tally, uint64_t space)
{
    static const char marks[1024];
    int error = 0;
    for (uint64_t left = space / space_for(1), step; left > 0 && !error; left -= step) {
        step = left < sizeof marks ? left : sizeof marks;
        error = file_write_all(tally, marks, step);
    }
    return error;
}

int prune_directory(const struct directory *directory, uint64_t limit, struct pruning *out)
{
    struct survey survey = {.directory = directory, .now = (int64_t)clock_wall()};
    *out = (struct pruning){0};
    int tally = open_tally(directory);
    uint64_t found = tally >= 0 ? tally_read(tally) : 0;
    /* Lowered at once, so that other writers do not all start pruning too. */
    uint64_t before = found > limit && tally_set(tally, limit) == 0 ? tally_read(tally) : found;

    int error = directory_walk(directory, survey_file, &survey);
    if (error)
        out->kept_bytes = found;
    else
        error = remove_oldest(&survey, limit, out);
    buffer_free(&survey.candidates);

    if (tally >= 0) {
        uint64_t after = tally_read(tally);
        tally_set(tally, out->kept_bytes + (after > before ? after - before : 0));
        close(tally);
    }
    return error;
}

int prune_to_fit(const struct directory *directory, uint64_t size, uint64_t limit, struct pruning *out)
{
    uint64_t space = space_for(size);
    int tally = open_tally(directory), error = tally < 0 ? errno : 0;
    *out = (struct pruning){0};
    if (error == ENOENT)
        error = directory_create_file(directory, tally_name, &tally);
    if (error == EEXIST)
        error = (tally = open_tally(directory)) < 0 ? errno : 0;
    if (error)
        return error;

    /* Pruning frees an eighth, so that its cost is spread over many writes. An empty tally may be one that was lost. */
    uint64_t target = limit - limit / 8, used = tally_read(tally);
    if (used == 0 || used + space > limit)
        error = prune_directory(directory, target > space ? target - space : 0, out);
    if (!error)
        error = tally_add(tally, space);
    close(tally);
    return error;
}
