#include "store/record.h"

#include "base/descriptor.h"
#include "base/file.h"
#include "base/table.h"
#include "base/thread.h"
#include "source/header_set.h"
#include "store/record_chunk.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Past this many ids, all are forgotten. That only lets a chunk be written twice. */
enum { MAX_WRITTEN = 1 << 16 };

struct written {
    struct hash id;
    UT_hash_handle hh;
};

struct record {
    struct common *common;
    int fd;
    atomic_bool warned;
    pthread_mutex_t lock; /* guards written */
    struct written *written;
};

static void forget_written(struct record *record)
{
    struct written *written = record->written;
    HASH_CLEAR(hh, record->written);
    for (struct written *next; written; written = next) {
        next = written->hh.next;
        free(written);
    }
}

static bool was_written(struct record *record, struct hash id)
{
    struct written *written;
    mutex_lock(&record->lock);
    HASH_FIND(hh, record->written, &id, sizeof id, written);
    mutex_unlock(&record->lock);
    return written != NULL;
}

static void remember_chunks(struct record *record, const struct buffer *chunks)
{
    struct reader reader = {.data = chunks->data, .size = chunks->size};
    struct record_chunk chunk;
    size_t skipped = 0;
    while (record_chunk_next(&reader, &chunk, &skipped)) {
        struct written *written = calloc(1, sizeof *written);
        if (!written)
            return;
        written->id = chunk.id;
        mutex_lock(&record->lock);
        if (HASH_COUNT(record->written) >= MAX_WRITTEN)
            forget_written(record);
        HASH_ADD(hh, record->written, id, sizeof written->id, written);
        if (!HASH_ADDED(written))
            free(written);
        mutex_unlock(&record->lock);
    }
}

/* Learns what earlier runs wrote, so that running again does not make the file grow. */
static kiln_status resume(struct record *record, const char *path)
{
    struct buffer contents = {0};
    record->fd = descriptor_open_to_write(AT_FDCWD, path,
                                          O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0666);
    int error = record->fd < 0 ? errno : file_read(AT_FDCWD, path, MAX_RECORD_SIZE, &contents, NULL);
    bool is_record = starts_as_record(contents.data, contents.size);
    remember_chunks(record, &contents);
    buffer_free(&contents);
    if (error)
        return FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_INVALID,
                    "cannot record kernels in %s: %s; name a writable file in KILN_RECORD", path, error_text(error));
    if (!is_record)
        return FAIL(KILN_ERROR_INVALID, "%s is not a record of kernels; name another file in KILN_RECORD", path);
    return KILN_OK;
}

kiln_status record_open(struct common *common, struct record **out)
{
    *out = NULL;
    if (!common->options.record_path)
        return KILN_OK;
    struct record *record = malloc(sizeof *record);
    if (!record)
        return FAIL_NO_MEMORY();
    *record = (struct record){.common = common, .lock = PTHREAD_MUTEX_INITIALIZER};
    kiln_status status = resume(record, common->options.record_path);
    if (status == KILN_OK)
        *out = record;
    else
        record_close(record);
    return status;
}

void record_close(struct record *record_or_null)
{
    if (!record_or_null)
        return;
    if (record_or_null->fd >= 0)
        close(record_or_null->fd);
    forget_written(record_or_null);
    pthread_mutex_destroy(&record_or_null->lock);
    free(record_or_null);
}

bool record_is_at(const struct record *record_or_null, const char *path)
{
    struct stat own, other;
    return record_or_null && fstat(record_or_null->fd, &own) == 0 && stat(path, &other) == 0 &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

static void put_strings(struct buffer *body, const char *const *texts, size_t count)
{
    buffer_put_u32(body, (uint32_t)count);
    for (size_t i = 0; i < count; i++)
        buffer_put_string(body, texts[i]);
}

static void put_text(struct buffer *body, const char *text, size_t size_or_zero)
{
    buffer_put_bytes(body, text, size_or_zero || !text ? size_or_zero : strlen(text));
}

static void put_headers(struct buffer *body, const kiln_header *headers, size_t count)
{
    buffer_put_u32(body, (uint32_t)count);
    for (size_t i = 0; i < count; i++) {
        buffer_put_string(body, headers[i].name);
        put_text(body, headers[i].text, headers[i].text_size);
    }
}

/* Each of these appends the chunks that the file lacks, and returns the id of its own. */

static struct hash add_header_set(struct record *record, const kiln_header_set *set, struct buffer *chunks)
{
    struct hash id = header_set_hash(set);
    if (was_written(record, id))
        return id;
    struct buffer body = {0};
    size_t count;
    const kiln_header *headers = header_set_headers(set, &count);
    put_headers(&body, headers, count);
    record_chunk_encode(CHUNK_HEADER_SET, id, &body, chunks);
    buffer_free(&body);
    return id;
}

static struct hash add_chunk(struct record *record, enum record_chunk_kind kind, struct buffer *body,
                             struct buffer *chunks)
{
    struct hash id = hash_bytes(buffer_text(body), body->size);
    if (body->failed || !was_written(record, id))
        record_chunk_encode(kind, id, body, chunks);
    buffer_free(body);
    return id;
}

static struct hash add_program(struct record *record, const kiln_program_desc *desc, struct buffer *chunks)
{
    struct buffer body = {0};
    buffer_put_string(&body, desc->name);
    buffer_put_string(&body, desc->path ? desc->path : "");
    put_text(&body, desc->source, desc->source_size);
    buffer_put_u64(&body, desc->flags);
    put_strings(&body, desc->options, desc->option_count);
    put_strings(&body, desc->fixed_directories, desc->fixed_directory_count);
    put_strings(&body, desc->kernels, desc->kernel_count);
    put_headers(&body, desc->headers, desc->header_count);
    buffer_put_u32(&body, (uint32_t)desc->arch_option_count);
    for (size_t i = 0; i < desc->arch_option_count; i++) {
        buffer_put_string(&body, desc->arch_options[i].min_arch);
        buffer_put_string(&body, desc->arch_options[i].option);
    }
    buffer_put_u32(&body, (uint32_t)desc->header_set_count);
    for (size_t i = 0; i < desc->header_set_count; i++)
        buffer_put_hash(&body, add_header_set(record, desc->header_sets[i], chunks));
    return add_chunk(record, CHUNK_PROGRAM, &body, chunks);
}

static struct hash add_code(struct record *record, const struct record_part *part, struct buffer *chunks)
{
    struct buffer body = {0};
    if (part->name)
        buffer_put_string(&body, part->name);
    else
        buffer_put_u32(&body, part->code->kind);
    buffer_put_bytes(&body, part->code->code, part->code->code_size);
    return add_chunk(record, part->name ? CHUNK_READY : CHUNK_CODE, &body, chunks);
}

static struct hash add_kernel(struct record *record, const struct record_entry *entry, struct buffer *chunks)
{
    const kiln_link_desc *link = entry->link;
    struct buffer body = {0};
    buffer_put_string(&body, entry->kernel);
    buffer_put_u32(&body, (uint32_t)entry->part_count);
    for (const struct record_part *part = entry->parts; part < entry->parts + entry->part_count; part++)
        buffer_put_hash(&body, part->source ? add_program(record, source_description(part->source), chunks)
                                            : add_code(record, part, chunks));
    buffer_put_u32(&body, link != NULL);
    if (link) {
        buffer_put_string(&body, link->name ? link->name : "");
        buffer_put_u64(&body, link->flags);
        put_strings(&body, link->options, link->option_count);
    }
    return add_chunk(record, CHUNK_KERNEL, &body, chunks);
}

/* One write, so that the chunks of processes that share the file do not interleave. */
static void write_chunks(struct record *record, struct buffer *chunks, const char *what)
{
    int error = chunks->failed ? ENOMEM : file_write_all(record->fd, chunks->data, chunks->size);
    if (!error)
        remember_chunks(record, chunks);
    else if (!atomic_exchange(&record->warned, true))
        common_log(record->common, KILN_LOG_WARNING, "cannot record %s in %s, which will be incomplete: %s", what,
                   record->common->options.record_path, error_text(error));
    buffer_free(chunks);
}

void record_add(struct record *record, const struct record_entry *entry)
{
    ASSERT_NO_LOCKS();
    struct buffer chunks = {0};
    add_kernel(record, entry, &chunks);
    write_chunks(record, &chunks, entry->kernel);
}

void record_add_tuned(struct record *record, struct hash key, struct reader tuned)
{
    ASSERT_NO_LOCKS();
    struct buffer body = {0}, chunks = {0};
    buffer_put_u32(&body, RECORDED_TUNED);
    buffer_put_hash(&body, key);
    buffer_put_bytes(&body, tuned.data, tuned.size);
    add_chunk(record, CHUNK_CODE, &body, &chunks);
    write_chunks(record, &chunks, "a tuning");
}
