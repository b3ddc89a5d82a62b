#include "command.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void die(int status, const char *format, ...)
{
    va_list args;
    fflush(stdout);
    fputs("kiln: ", stderr);
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputs(status == EXIT_USAGE ? " (see kiln --help)\n" : "\n", stderr);
    /* Builds may still be running, and exit handlers must not run under them. */
    _exit(status);
}

void must(kiln_status status)
{
    if (status != KILN_OK)
        die(EXIT_FAILURE, "%s", kiln_error_message());
}

void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count + 1, size);
    if (!memory)
        die(EXIT_FAILURE, "out of memory");
    return memory;
}

/* The length of the UTF-8 character that text starts with, or 0. */
static int character_length(const unsigned char *text)
{
    int length = text[0] < 0x80   ? 1
                 : text[0] < 0xC2 ? 0
                 : text[0] < 0xE0 ? 2
                 : text[0] < 0xF0 ? 3
                 : text[0] < 0xF5 ? 4
                                  : 0;
    unsigned low = text[0] == 0xE0 ? 0xA0 : text[0] == 0xF0 ? 0x90 : 0x80;
    unsigned high = text[0] == 0xED ? 0x9F : text[0] == 0xF4 ? 0x8F : 0xBF;
    for (int i = 1; i < length; i++, low = 0x80, high = 0xBF)
        if (text[i] < low || text[i] > high)
            return 0;
    return length;
}

/* A byte that is not UTF-8, as a path may hold, is taken for Latin-1. */
void print_json_string(const char *text)
{
    putchar('"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        int length = character_length(next);
        if (*next == '"' || *next == '\\')
            printf("\\%c", *next);
        else if (*next < ' ' || length == 0)
            printf("\\u%04x", *next);
        else
            printf("%.*s", length, next);
        next += length ? length : 1;
    }
    putchar('"');
}

void print_json_field(const char *name, const char *value)
{
    printf(", \"%s\": ", name);
    print_json_string(value);
}

void print_json_counters(const kiln_stats *stats)
{
    printf("\"compiles\": %" PRIu64 ", \"links\": %" PRIu64 ", \"bundle_hits\": %" PRIu64 ", \"disk_hits\": %" PRIu64
           ", \"remote_hits\": %" PRIu64,
           stats->compiles, stats->links, stats->bundle_hits, stats->disk_hits, stats->remote_hits);
}

struct size_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct size_text out;
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1024; unit++)
        size /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, size, units[unit]);
    return out;
}

void listing_add(struct listing *listing, struct key key, const struct caption *caption, uint64_t size)
{
    if (!listing->json) {
        printf("%.12s  %-12s %10s  %s  %s\n", key_name(key).text, caption->arch, size_text(size).text, caption->program,
               caption->names[0] ? caption->names : "(its plain kernels)");
        return;
    }
    printf("%s\n  {\"size\": %" PRIu64, listing->count++ ? "," : "{\"images\": [", size);
    print_json_field("key", key_name(key).text);
    print_json_field("program", caption->program);
    print_json_field("arch", caption->arch);
    print_json_field("names", caption->names);
    printf("}");
}

void listing_finish(const struct listing *listing)
{
    if (listing->json)
        printf("%s]}\n", listing->count ? "\n" : "{\"images\": [");
}

static int write_file(const char *path, int flags, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    if (fd < 0)
        return errno;
    int error = file_write_all(fd, data, size);
    return close(fd) != 0 && !error ? errno : error;
}

static int replace_file(const char *path, const void *data, size_t size)
{
    char *temporary = string_printf("%s.%d.tmp", path, (int)getpid());
    if (!temporary)
        return ENOMEM;
    int error = write_file(temporary, O_TRUNC | O_NOFOLLOW, data, size);
    if (!error && rename(temporary, path) != 0)
        error = errno;
    if (error)
        unlink(temporary);
    free(temporary);
    return error;
}

void write_output(const char *path, const void *data, size_t size)
{
    struct stat info;
    char resolved[PATH_MAX];
    /* A file behind a link is replaced whole too, as running programs may have the old one open. But /dev/stdout
     * and its like mean the very file that is open. */
    const char *target = strncmp(path, "/dev/", 5) != 0 && realpath(path, resolved) ? resolved : path;
    int error;
    if (strcmp(path, "-") == 0)
        error = file_write_all(STDOUT_FILENO, data, size);
    else if (lstat(target, &info) == 0 && !S_ISREG(info.st_mode))
        error = write_file(target, O_TRUNC, data, size);
    else
        error = replace_file(target, data, size);
    if (error)
        die(EXIT_FAILURE, "cannot write %s: %s", path, error_text(error));
}
