#include "compile/file_hooks.h"

#include "base/table.h"
#include "compile/pch_heap.h"
#include "cuda/own_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* The server's answer for a path, or for all that start with it. NVRTC asks about each several times. */
struct hooked_file {
    struct file_answer answer;
    bool has_text;
    struct buffer text;
    UT_hash_handle hh;
    char path[];
};

struct hooked_stream {
    struct file_hooks *hooks;
    struct hooked_file *file;
    FILE *stream;
    size_t position;
    struct hooked_stream *prev, *next;
};

static _Thread_local struct file_hooks *current;

/* ---- Asking the server ---- */

static struct file_answer ask(struct file_hooks *hooks, enum file_call call, const char *path, struct buffer *text)
{
    const struct file_question question = {call, path, hooks->streams ? hooks->streams->file->path : ""};
    return hooks->server.answer(hooks->server.user, &question, text);
}

static struct hooked_file *remember(struct file_hooks *hooks, const char *path, size_t size, struct file_answer answer)
{
    struct hooked_file *file = calloc(1, sizeof *file + size + 1);
    if (file) {
        file->answer = answer;
        HASH_ADD_KEYPTR(hh, hooks->files, (char *)memcpy(file->path, path, size), size, file);
    }
    if (file && HASH_ADDED(file))
        return file;
    free(file);
    hooks->failed = true;
    return NULL;
}

/* NULL if there is no such file. */
static struct hooked_file *find(struct file_hooks *hooks, enum file_call call, const char *path)
{
    struct hooked_file *file;
    size_t size = strlen(path);
    HASH_FIND(hh, hooks->files, path, size, file);
    /* The text is in memory, but NVRTC stats its path. That says nothing about a header of the same name. */
    if (!file && call == FILE_STAT && strcmp(path, hooks->main_path) == 0)
        return NULL;
    for (const char *slash = strchr(path, '/'); slash && !file; slash = strchr(slash + 1, '/'))
        if (!strstr(slash, "./"))
            HASH_FIND(hh, hooks->files, path, (size_t)(slash + 1 - path), file);

    if (!file) {
        struct file_answer answer = ask(hooks, call, path, NULL);
        bool is_folder = answer.kind == FILE_FOLDER_ABSENT && answer.number < size;
        file = remember(hooks, path, is_folder ? answer.number : size, answer);
    } else if (call == FILE_OPEN && file->answer.report_open) {
        file->answer = ask(hooks, call, path, NULL);
    }
    return file && file->answer.kind == FILE_PRESENT ? file : NULL;
}

/* ---- Streams ---- */

/* Only now is the text asked for: __has_include opens a file, but depends on none of it. */
static const struct buffer *text_of(struct hooked_stream *stream)
{
    struct hooked_file *file = stream->file;
    if (!file->has_text && strcmp(file->path, CANARY_PATH) != 0)
        ask(stream->hooks, FILE_READ, file->path, &file->text);
    file->has_text = true;
    stream->hooks->failed |= file->text.failed;
    return &file->text;
}

static ssize_t stream_read(void *cookie, char *out, size_t size)
{
    struct hooked_stream *stream = cookie;
    const struct buffer *text = text_of(stream);
    if (stream->position >= text->size)
        return 0;
    size_t left = text->size - stream->position, count = size < left ? size : left;
    memcpy(out, text->data + stream->position, count);
    stream->position += count;
    return (ssize_t)count;
}

/* NVRTC closes the outer files of a deep nest, and later seeks back to where it was. */
static int stream_seek(void *cookie, off64_t *offset, int whence)
{
    struct hooked_stream *stream = cookie;
    *offset += (off64_t)(whence == SEEK_SET ? 0 : whence == SEEK_CUR ? stream->position : text_of(stream)->size);
    if (*offset < 0)
        return -1;
    stream->position = (size_t)*offset;
    return 0;
}

static int stream_close(void *cookie)
{
    struct hooked_stream *stream = cookie;
    DL_DELETE(stream->hooks->streams, stream);
    free(stream);
    return 0;
}

static FILE *open_stream(struct file_hooks *hooks, struct hooked_file *file)
{
    struct hooked_stream *stream = calloc(1, sizeof *stream);
    if (stream)
        stream->stream =
            fopencookie(stream, "r", (cookie_io_functions_t){stream_read, NULL, stream_seek, stream_close});
    if (!stream || !stream->stream) {
        free(stream);
        hooks->failed = true;
        return NULL;
    }
    /* NVRTC reads a character at a time, on one thread. */
    __fsetlocking(stream->stream, FSETLOCKING_BYCALLER);
    stream->hooks = hooks;
    stream->file = file;
    DL_PREPEND(hooks->streams, stream);
    return stream->stream;
}

/* ---- The C library's calls, as NVRTC makes them ---- */

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* What the machine says of itself is no input of a compile. */
static bool is_watched(const char *path)
{
    return current && !starts_with(path, "/proc/") && !starts_with(path, "/sys/") &&
           (!starts_with(path, "/dev/") || starts_with(path, MADE_UP_PATH) || starts_with(path, "/dev/shm/"));
}

static bool is_pch(const char *path)
{
    return current && current->pch.file >= 0 && strcmp(path, PCH_PATH) == 0;
}

static FILE *hook_fopen(const char *path, const char *mode)
{
    if (is_pch(path)) {
        /* Not a duplicate of the descriptor, whose position all the workers would share. */
        char name[32];
        snprintf(name, sizeof name, "/proc/self/fd/%d", current->pch.file);
        return fopen(name, mode);
    }
    /* With a precompiled header, NVRTC wants a temporary file to map. One in memory needs no $TMPDIR. */
    if (current && current->pch.file >= 0 && strcmp(mode, "w+b") == 0)
        return fdopen(memfd_create("kiln-scratch", MFD_CLOEXEC), mode);
    if (!is_watched(path) || mode[0] != 'r')
        return fopen(path, mode);
    if (path[0] != '/') {
        ask(current, FILE_BYPASS, path, NULL);
        return fopen(path, mode);
    }

    current->read_canary |= strcmp(path, CANARY_PATH) == 0;
    struct hooked_file *file = find(current, FILE_OPEN, path);
    FILE *stream = file ? open_stream(current, file) : NULL;
    errno = ENOENT;
    return stream;
}

/* Later versions make that file in this way. */
static int hook_mkstemp(char *name)
{
    return current && current->pch.file >= 0 ? memfd_create("kiln-scratch", MFD_CLOEXEC) : mkstemp(name);
}

static int hook_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (is_watched(path) && (flags & O_ACCMODE) == O_RDONLY)
        ask(current, FILE_BYPASS, path, NULL);
    return open(path, flags, mode);
}

static int hook_stat(const char *path, struct stat *out)
{
    if (is_pch(path))
        return fstat(current->pch.file, out);
    if (!is_watched(path))
        return stat(path, out);
    const struct hooked_file *file = path[0] == '/' ? find(current, FILE_STAT, path) : NULL;
    if (!file) {
        errno = ENOENT;
        return -1;
    }
    *out = (struct stat){.st_mode = S_IFREG | 0444, .st_nlink = 1, .st_dev = 1, .st_ino = file->answer.number};
    return 0;
}

/* How a library that was built for glibc before 2.33 calls stat. */
static int hook_xstat(int version, const char *path, struct stat *out)
{
    (void)version;
    return hook_stat(path, out);
}

/* NVRTC removes a precompiled header before it writes it, and gives up if it cannot. */
static int hook_remove(const char *path)
{
    return is_pch(path) ? 0 : remove(path);
}

void file_hooks_install(const void *function)
{
    const struct import_redirect redirects[] = {
        {"fopen", hook_fopen},   {"fopen64", hook_fopen}, {"open", hook_open},      {"open64", hook_open},
        {"stat", hook_stat},     {"stat64", hook_stat},   {"__xstat", hook_xstat},  {"__xstat64", hook_xstat},
        {"remove", hook_remove}, {"mmap", pch_heap_map},  {"mkstemp", hook_mkstemp}};
    imports_redirect(function, redirects, COUNT_OF(redirects));
}

void file_hooks_begin(struct file_hooks *hooks)
{
    remember(hooks, CANARY_PATH, strlen(CANARY_PATH), (struct file_answer){.kind = FILE_PRESENT, .number = 1});
    current = hooks;
}

void file_hooks_end(struct file_hooks *hooks)
{
    current = NULL;
    /* NVRTC leaves some open after a fatal error. */
    while (hooks->streams)
        fclose(hooks->streams->stream); /* NOLINT(clang-analyzer-unix.Malloc): closing takes it off the list */
    struct hooked_file *file = hooks->files;
    HASH_CLEAR(hh, hooks->files);
    for (struct hooked_file *next; file; file = next) {
        next = file->hh.next;
        buffer_free(&file->text);
        free(file);
    }
}
