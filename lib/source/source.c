/* Checking, copying and hashing a program's description. */
#include "source/source.h"

#include "base/bounds.h"
#include "base/file.h"
#include "base/path.h"
#include "source/dump.h"
#include "source/source_private.h"
#include "text/kernel_list.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

enum { READINGS = KILN_PROGRAM_AS_NVCC | KILN_PROGRAM_AS_NVRTC };

kiln_status header_cache_create(struct header_cache **out)
{
    struct header_cache *cache = *out = malloc(sizeof *cache);
    if (!cache)
        return FAIL_NO_MEMORY();
    seen_files_init(&cache->toolkit, false);
    seen_files_init(&cache->fixed, false);
    return KILN_OK;
}

void header_cache_destroy(struct header_cache *cache)
{
    if (!cache)
        return;
    seen_files_destroy(&cache->toolkit);
    seen_files_destroy(&cache->fixed);
    free(cache);
}

static kiln_status check_list(const char *field, const void *list, size_t count)
{
    if (count > MAX_LIST_LENGTH)
        return FAIL(KILN_ERROR_LIMIT, "%zu %s are more than the limit of %d", count, field, MAX_LIST_LENGTH);
    if (count > 0 && !list)
        return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.%s is NULL, but its count is %zu", field, count);
    return KILN_OK;
}

static kiln_status check_string(const char *field, size_t index, const char *text)
{
    if (!text)
        return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.%s[%zu] is or holds a NULL string", field, index);
    if (strnlen(text, MAX_OPTION_SIZE + 1) > MAX_OPTION_SIZE)
        return FAIL(KILN_ERROR_LIMIT, "%s[%zu] is longer than the limit of %d bytes", field, index, MAX_OPTION_SIZE);
    return KILN_OK;
}

static kiln_status check_strings(const char *field, const char *const *list, size_t count, bool may_be_empty)
{
    TRY(check_list(field, list, count));
    for (size_t i = 0; i < count; i++) {
        TRY(check_string(field, i, list[i]));
        if (!may_be_empty && !list[i][0])
            return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.%s[%zu] is empty", field, i);
    }
    return KILN_OK;
}

static kiln_status check_header_sets(const kiln_program_desc *desc)
{
    TRY(check_list("headers", desc->headers, desc->header_count));
    TRY(check_list("header_sets", desc->header_sets, desc->header_set_count));
    size_t total = desc->header_count;
    for (size_t i = 0; i < desc->header_set_count; i++) {
        if (!desc->header_sets[i])
            return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.header_sets[%zu] is NULL", i);
        total += desc->header_sets[i]->count;
    }
    if (total > MAX_HEADERS)
        return FAIL(KILN_ERROR_LIMIT, "%zu in-memory headers are more than the limit of %d", total, MAX_HEADERS);
    return KILN_OK;
}

static kiln_status check_description(const kiln_program_desc *desc)
{
    if (!desc->source == !desc->path)
        return FAIL(KILN_ERROR_INVALID, "a kiln_program_desc needs either source or path, and this one has %s",
                    desc->source ? "both" : "neither");
    if (desc->path && (desc->source_size > 0 || !desc->path[0]))
        return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.path %s",
                    desc->path[0] ? "is set, so leave source_size 0" : "is empty");
    if (desc->name && (strnlen(desc->name, MAX_NAME_SIZE + 1) > MAX_NAME_SIZE || strpbrk(desc->name, "\r\n")))
        return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.name must be one line of at most %d bytes", MAX_NAME_SIZE);
    if (desc->flags & ~(uint64_t)(KILN_PROGRAM_ARCH_SPECIFIC | READINGS))
        return FAIL(KILN_ERROR_INVALID, "kiln_program_desc.flags is 0x%" PRIx64 ", with bits that this kiln lacks",
                    desc->flags);
    if ((desc->flags & READINGS) == READINGS)
        return FAIL(KILN_ERROR_INVALID, "KILN_PROGRAM_AS_NVCC and KILN_PROGRAM_AS_NVRTC exclude each other");
    TRY(check_strings("options", desc->options, desc->option_count, true));
    TRY(check_strings("fixed_directories", desc->fixed_directories, desc->fixed_directory_count, false));
    TRY(check_strings("kernels", desc->kernels, desc->kernel_count, false));
    TRY(check_list("arch_options", desc->arch_options, desc->arch_option_count));
    for (size_t i = 0; i < desc->arch_option_count; i++) {
        TRY(check_string("arch_options", i, desc->arch_options[i].min_arch));
        TRY(check_string("arch_options", i, desc->arch_options[i].option));
    }
    return check_header_sets(desc);
}

static kiln_status read_source_file(struct source *source, const char *path)
{
    struct buffer bytes = {0};
    int error = file_read(AT_FDCWD, path, MAX_TEXT_SIZE, &bytes, NULL);
    if (!error)
        return text_take(&source->text, path, &bytes);
    buffer_free(&bytes);
    if (error == EFBIG)
        return text_refuse_size(path);
    return FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_INVALID, "cannot read the source file %s: %s", path,
                error == EINVAL ? "it is not a regular file" : error_text(error));
}

static kiln_status copy_text(struct source *source, const kiln_program_desc *desc)
{
    char *path = NULL;
    if (desc->path)
        TRY(path_absolute(&source->arena, desc->path, &path));
    source->desc.path = path;
    source->desc.name = desc->name && desc->name[0] ? arena_string(&source->arena, desc->name)
                        : path                      ? path
                                                    : "program.cu";
    source->directory = path ? path_directory(&source->arena, path) : NULL;
    TRY(arena_status(&source->arena));
    if (path)
        return read_source_file(source, path);
    TRY(text_copy(&source->text, source->desc.name, desc->source, desc->source_size));
    source->desc.source = source->text.clean.data;
    source->desc.source_size = source->text.clean.size;
    return KILN_OK;
}

static kiln_status copy_lists(struct source *source, const kiln_program_desc *desc)
{
    struct arena *arena = &source->arena;
    char **kernels = arena_allocate(arena, desc->kernel_count * sizeof *kernels);
    char **fixed = arena_allocate(arena, desc->fixed_directory_count * sizeof *fixed);
    kiln_arch_option *arch_options = arena_allocate(arena, desc->arch_option_count * sizeof *arch_options);
    TRY(arena_status(arena));
    for (size_t i = 0; i < desc->kernel_count; i++)
        kernels[i] = arena_string(arena, desc->kernels[i]);
    for (size_t i = 0; i < desc->fixed_directory_count; i++)
        TRY(path_absolute(arena, desc->fixed_directories[i], &fixed[i]));
    for (size_t i = 0; i < desc->arch_option_count; i++)
        arch_options[i] = (kiln_arch_option){arena_string(arena, desc->arch_options[i].min_arch),
                                             arena_string(arena, desc->arch_options[i].option)};
    source->desc.kernels = (const char *const *)kernels;
    source->desc.fixed_directories = (const char *const *)fixed;
    source->desc.arch_options = arch_options;
    source->desc.options = source->options.canonical;
    source->desc.option_count = source->options.canonical_count;
    return arena_status(arena);
}

static kiln_status hold_headers(struct source *source, const kiln_program_desc *desc)
{
    source->sets = arena_allocate(&source->arena, (desc->header_set_count + 1) * sizeof *source->sets);
    TRY(arena_status(&source->arena));
    source->desc.headers = NULL;
    if (desc->header_count > 0) {
        TRY(kiln_header_set_create(desc->headers, desc->header_count, &source->sets[0]));
        source->desc.headers = header_set_headers(source->sets[0], &source->desc.header_count);
        source->footprint += source->sets[source->set_count++]->footprint;
    }
    source->desc.header_sets = source->sets + source->set_count;
    for (size_t i = 0; i < desc->header_set_count; i++) {
        /* A share of the set, so that one which only this program keeps alive counts in full. */
        source->footprint += desc->header_sets[i]->footprint / desc->header_sets[i]->references;
        source->sets[source->set_count++] = header_set_retain(desc->header_sets[i]);
    }
    return KILN_OK;
}

/* Options count as translated, so a release that translates one differently changes only the keys that use it. */
struct hash source_hash_with(const struct source *source, const struct source_variant *variant)
{
    const struct options *options = variant->options;
    struct hasher hasher;
    hasher_start(&hasher, "source 1");
    hasher_hash(&hasher, source->text.hash);
    options_hash_passed(options, &hasher);
    hasher_number(&hasher, (uint64_t)options->suffix);
    hasher_number(&hasher, options->directory_count);
    hasher_number(&hasher, options->forced_count);
    for (size_t i = 0; i < options->forced_count; i++)
        hasher_string(&hasher, options->forced[i][0] == '/' ? strrchr(options->forced[i], '/') : options->forced[i]);
    hasher_number(&hasher, source->set_count);
    for (size_t i = 0; i < source->set_count; i++)
        hasher_hash(&hasher, source->sets[i]->hash);
    hasher_strings(&hasher, variant->kernels, source->desc.kernel_count);
    if (variant->mark)
        hasher_string(&hasher, variant->mark);
    if (source->desc.flags & READINGS)
        hasher_number(&hasher, source->desc.flags & READINGS);
    return hasher_finish(&hasher);
}

static struct hash hash_with_paths(const struct source *source)
{
    const char *dump_directory = source->common->options.dump_directory;
    struct hasher hasher;
    hasher_start(&hasher, "source identity");
    hasher_hash(&hasher, source->hash);
    options_hash_dropped(&source->options, &hasher);
    hasher_string(&hasher, source->desc.name);
    hasher_string(&hasher, source->desc.path ? source->desc.path : "");
    hasher_string(&hasher, dump_directory ? dump_directory : "");
    hasher_strings(&hasher, source->options.directories, source->options.directory_count);
    hasher_strings(&hasher, source->options.forced, source->options.forced_count);
    hasher_strings(&hasher, source->desc.fixed_directories, source->desc.fixed_directory_count);
    return hasher_finish(&hasher);
}

static kiln_status fill(struct source *source, const kiln_program_desc *desc)
{
    kiln_status status = options_parse(source->common, desc, &source->arena, &source->options);
    const char *name = desc->name && desc->name[0] ? desc->name : desc->path;
    if (status != KILN_OK)
        return name ? FAIL(status, "%s: %s", name, kiln_error_message()) : status;
    TRY(copy_lists(source, desc));
    TRY(copy_text(source, desc));
    TRY(hold_headers(source, desc));
    if (source->owns_shared)
        TRY(header_cache_create(&source->shared));
    source->hash = source_hash_with(source, &(struct source_variant){&source->options, source->desc.kernels, NULL});
    source->identity = hash_with_paths(source);
    source->footprint += sizeof *source + source->arena.size + source->text.clean.capacity;
    if (source->common->options.dump_directory) {
        /* Code for a debugger must name this host's files, so it cannot be whatever was compiled first. */
        source->hash = source->identity;
        dump_source(source);
    }
    return KILN_OK;
}

kiln_status source_create(struct common *common, struct header_cache *shared_or_null, const kiln_program_desc *desc,
                          struct source **out)
{
    *out = NULL;
    TRY(check_description(desc));
    struct source *source = malloc(sizeof *source);
    if (!source)
        return FAIL_NO_MEMORY();
    *source = (struct source){.references = 1,
                              .common = common,
                              .shared = shared_or_null,
                              .owns_shared = !shared_or_null,
                              .desc = *desc,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    source->desc.struct_size = sizeof source->desc;
    seen_files_init(&source->files, false);
    seen_files_init(&source->raw_files, true);
    kiln_status status = fill(source, desc);
    if (status == KILN_OK)
        *out = source;
    else
        source_release(source);
    return status;
}

struct source *source_retain(struct source *source)
{
    source->references++;
    return source;
}

void source_release(struct source *source)
{
    if (!source || --source->references > 0)
        return;
    for (size_t i = 0; i < source->set_count; i++)
        kiln_header_set_release(source->sets[i]);
    if (source->owns_shared)
        header_cache_destroy(source->shared);
    seen_files_destroy(&source->files);
    seen_files_destroy(&source->raw_files);
    buffer_free(&source->adopted);
    buffer_free(&source->exact_names);
    buffer_free(&source->traits);
    buffer_free(&source->outline);
    buffer_free(&source->last_names);
    parameter_names_free(&source->parameter_names);
    text_free(&source->text);
    arena_free(&source->arena);
    free(source);
}

const kiln_program_desc *source_description(const struct source *source)
{
    return &source->desc;
}

bool source_may_include(const struct source *source)
{
    bool asks = source->options.forced_count > 0 || strstr(source->text.clean.data, "include") ||
                strstr(source->text.clean.data, "\\\n");
    for (size_t i = 0; i < source->options.passed_count && !asks; i++)
        asks = strstr(source->options.passed[i].text, "include");
    return asks;
}

bool source_needs_carried_headers(const struct source *source)
{
    return source->needs_carried_headers;
}

void source_want_carried_headers(struct source *source)
{
    source->needs_carried_headers = true;
}

const char *source_text(const struct source *source)
{
    return source->text.clean.data;
}

struct hash source_hash(const struct source *source)
{
    return source->hash;
}

const struct options *source_options(const struct source *source)
{
    return &source->options;
}

struct hash source_identity(const struct source *source)
{
    return source->identity;
}

size_t source_footprint(const struct source *source)
{
    return source->footprint + source->names_footprint + source->files.footprint + source->raw_files.footprint;
}

bool source_is_current(struct source *source)
{
    return !source->untracked && seen_files_is_current(&source->files) && seen_files_is_current(&source->raw_files);
}

struct arch source_arch(const struct source *source, struct arch arch)
{
    return arch_with_suffix(arch, source->options.suffix);
}

void source_list_kernels(const struct source *source, bool templates_only, struct buffer *out)
{
    kernel_list_from_text(source->text.clean.data, templates_only, out);
}

kiln_status source_name_parameters(struct source *source, const char *kernel, size_t count, const char **out)
{
    struct parameter_names *names = &source->parameter_names;
    mutex_lock(&source->lock);
    kiln_status status = source->has_parameter_names ? KILN_OK : parameter_names_add(names, source_text(source));
    for (size_t i = 0; !source->has_parameter_names && status == KILN_OK && i < source->desc.header_count; i++)
        status = parameter_names_add(names, source->desc.headers[i].text);
    source->has_parameter_names = status == KILN_OK;
    if (status != KILN_OK) {
        parameter_names_free(names);
        *names = (struct parameter_names){0};
    }
    *out = parameter_names_find(names, kernel, count);
    source->names_footprint = names->arena.size;
    mutex_unlock(&source->lock);
    return status;
}
