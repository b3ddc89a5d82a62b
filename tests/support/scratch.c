#include "scratch.h"

#include "check.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

struct kept {
    struct kept *next;
    char *text;
};

static char root[PATH_MAX];
static struct kept *kept;

int scratch_setup(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/kiln-test-XXXXXX", temporary ? temporary : "/tmp");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)info, (void)type, (void)position;
    return remove(path);
}

int scratch_teardown(void **state)
{
    (void)state;
    while (kept) {
        struct kept *next = kept->next;
        free(kept->text);
        free(kept);
        kept = next;
    }
    return nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *scratch_printf(const char *format, ...)
{
    struct kept *entry = malloc(sizeof *entry);
    va_list args;
    va_start(args, format);
    if (!entry || vasprintf(&entry->text, format, args) < 0)
        abort();
    va_end(args);
    entry->next = kept;
    kept = entry;
    return entry->text;
}

const char *scratch_path(const char *relative)
{
    return scratch_printf("%s/%s", root, relative);
}

const char *scratch_write_bytes(const char *relative, const void *data, size_t size)
{
    for (const char *slash = strchr(relative, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(scratch_printf("%s/%.*s", root, (int)(slash - relative), relative), 0700);
    const char *path = scratch_path(relative);
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return path;
}

const char *scratch_write(const char *relative, const char *text)
{
    return scratch_write_bytes(relative, text, strlen(text));
}
