#include "pch/pch_file.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/thread.h"
#include "pch/pch_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "kiln-pch"

enum {
    VERSION = 2,
    CHUNK_SIZE = 128 << 10, /* stays in a core's cache between the read and the hash */
    VERIFY_THREADS = 8,
    MAX_LABEL_SIZE = 64 << 20,
    END_SIZE = sizeof MAGIC - 1 + 2 * sizeof(uint32_t) + sizeof(struct hash),
};

void pch_label_free(struct pch_label *label)
{
    buffer_free(&label->manifest);
    buffer_free(&label->log);
}

static int read_at(int file, void *out, size_t size, uint64_t offset)
{
    ssize_t count = pread(file, out, size, (off_t)offset);
    return count < 0 ? errno : (size_t)count == size ? 0 : EBADMSG;
}

/* ---- The checksum: a sum over chunks, so that threads can share the work ---- */

struct chunk_reader {
    int file;
    uint64_t size;
    atomic_uint_fast64_t next, low, high;
    atomic_int error;
};

/* Reads the next chunk that no thread has taken, and adds it to the sum. Returns its size; 0 at the end. */
static size_t take_chunk(struct chunk_reader *reader, char chunk[CHUNK_SIZE])
{
    uint64_t offset = atomic_fetch_add(&reader->next, CHUNK_SIZE);
    if (offset >= reader->size || reader->error)
        return 0;
    size_t size = reader->size - offset < CHUNK_SIZE ? reader->size - offset : CHUNK_SIZE;
    int error = read_at(reader->file, chunk, size, offset);
    if (error) {
        reader->error = error;
        return 0;
    }
    const struct hash parts[] = {hash_bytes(chunk, size), {offset, 0}}, hash = hash_bytes(parts, sizeof parts);
    reader->low += hash.low;
    reader->high += hash.high;
    return size;
}

static void *take_chunks(void *argument)
{
    struct chunk_reader *reader = argument;
    char *chunk = malloc(CHUNK_SIZE);
    while (chunk && take_chunk(reader, chunk) > 0)
        continue;
    free(chunk);
    return NULL;
}

int pch_file_verify(int file, const struct pch_label *label)
{
    struct chunk_reader reader = {.file = file, .size = label->size};
    thread_team("kiln-verify", VERIFY_THREADS, take_chunks, &reader);
    if (reader.error || reader.next < reader.size)
        return reader.error ? reader.error : ENOMEM;
    return hash_equal((struct hash){reader.low, reader.high}, label->checksum) ? 0 : EBADMSG;
}

/* ---- The label ---- */

static void put_label(struct buffer *out, const struct pch_label *label)
{
    buffer_put_hash(out, label->key);
    buffer_put_u64(out, label->addresses.heap);
    buffer_put_u64(out, label->addresses.nvrtc);
    buffer_put_u64(out, label->heap_size);
    buffer_put_u64(out, label->size);
    buffer_put_hash(out, label->checksum);
    buffer_put_bytes(out, buffer_text(&label->manifest), label->manifest.size);
    buffer_put_string(out, buffer_text(&label->log));

    uint32_t size = (uint32_t)out->size;
    struct hash checksum = hash_bytes(buffer_text(out), size);
    buffer_append(out, MAGIC, sizeof MAGIC - 1);
    buffer_put_u32(out, VERSION);
    buffer_put_u32(out, size);
    buffer_put_hash(out, checksum);
}

static int get_label(struct reader reader, uint64_t offset, struct pch_label *label)
{
    size_t size;
    label->key = reader_hash(&reader);
    label->addresses.heap = reader_u64(&reader);
    label->addresses.nvrtc = reader_u64(&reader);
    label->heap_size = reader_u64(&reader);
    label->size = reader_u64(&reader);
    label->checksum = reader_hash(&reader);
    const char *manifest = reader_bytes(&reader, &size);
    buffer_append(&label->manifest, manifest, size);
    buffer_printf(&label->log, "%s", reader_string(&reader));
    return label->manifest.failed || label->log.failed ? ENOMEM : reader.failed || label->size != offset ? EBADMSG : 0;
}

static int read_label(int file, struct pch_label *label)
{
    struct stat info;
    char end[END_SIZE];
    if (fstat(file, &info) != 0)
        return errno;
    if (!S_ISREG(info.st_mode) || info.st_uid != geteuid() || info.st_mode & (S_IWGRP | S_IWOTH))
        return EPERM;
    uint64_t offset = (uint64_t)info.st_size;
    int error = offset < END_SIZE ? EBADMSG : read_at(file, end, END_SIZE, offset -= END_SIZE);
    if (error)
        return error;

    struct reader reader = {end + sizeof MAGIC - 1, END_SIZE - (sizeof MAGIC - 1), false};
    uint32_t version = reader_u32(&reader), size = reader_u32(&reader);
    if (memcmp(end, MAGIC, sizeof MAGIC - 1) != 0 || (version == VERSION && (size > offset || size > MAX_LABEL_SIZE)))
        return EBADMSG;
    if (version != VERSION)
        return ENOTSUP;

    char *bytes = malloc(size + 1);
    error = bytes ? read_at(file, bytes, size, offset - size) : ENOMEM;
    if (!error && !hash_equal(hash_bytes(bytes, size), reader_hash(&reader)))
        error = EBADMSG;
    if (!error)
        error = get_label((struct reader){bytes, size, false}, offset - size, label);
    free(bytes);
    return error;
}

int pch_file_open(int folder, const char *name, int *file, struct pch_label *label)
{
    *label = (struct pch_label){0};
    *file = descriptor_lift(openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    int error = *file < 0 ? errno : read_label(*file, label);
    if (error && *file >= 0) {
        close(*file);
        *file = -1;
        pch_label_free(label);
    }
    return error;
}

static int write_header(int copy, int file, struct pch_label *label, const atomic_bool *cancelled)
{
    struct chunk_reader reader = {.file = file, .size = label->size};
    struct buffer bytes = {0};
    char *chunk = buffer_extend(&bytes, CHUNK_SIZE);
    int error = chunk ? 0 : ENOMEM;
    for (size_t size; !error && (size = take_chunk(&reader, chunk)) > 0;)
        error = *cancelled ? ECANCELED : file_write_all(copy, chunk, size);

    label->checksum = (struct hash){reader.low, reader.high};
    buffer_truncate(&bytes, 0);
    put_label(&bytes, label);
    if (!error)
        error = reader.error ? reader.error : bytes.failed ? ENOMEM : file_write_all(copy, bytes.data, bytes.size);
    buffer_free(&bytes);
    return error;
}

int pch_file_save(int folder, int file, struct pch_label *label, const atomic_bool *cancelled)
{
    struct pch_name name, temporary;
    pch_new_names(label->key, &name, &temporary);
    int copy = descriptor_open_to_write(folder, temporary.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return errno;
    int error = write_header(copy, file, label, cancelled);
    if (close(copy) != 0 && !error)
        error = errno;
    if (!error && renameat(folder, temporary.text, folder, name.text) != 0)
        error = errno;
    if (error)
        unlinkat(folder, temporary.text, 0);
    return error;
}
