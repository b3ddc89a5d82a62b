#include "headers/manifest.h"

#include "cuda/toolkit_names.h"

enum { MANIFEST_VERSION = 1 };

/* ---- Reading ---- */

struct manifest_reader manifest_open(const void *manifest, size_t size)
{
    struct manifest_reader opened = {.reader = {manifest, size, false}};
    if (reader_u32(&opened.reader) != MANIFEST_VERSION)
        opened.reader.failed = true;
    return opened;
}

bool manifest_next(struct manifest_reader *manifest)
{
    struct reader *reader = &manifest->reader;
    struct dependency *next = &manifest->dependency;
    if (reader->failed || reader->size == 0)
        return false;
    size_t size;
    *next = (struct dependency){.root = reader_u32(reader)};
    next->kind = reader_u32(reader);
    next->name = reader_bytes(reader, &size);
    if (next->kind == DEPENDENCY_CONTENTS) {
        next->contents.hash = reader_hash(reader);
        next->contents.stat_digest = reader_u64(reader);
    }
    if (next->kind == DEPENDENCY_SAME) {
        next->other_root = reader_u32(reader);
        next->other_name = reader_string(reader);
    }
    if (next->kind >= DEPENDENCY_SAME)
        reader->failed |= !root_is_callers(next->root) || !root_is_callers(next->other_root);
    if (next->kind > DEPENDENCY_DISTINCT || size != strlen(next->name) ||
        (next->root == ROOT_SEARCH_PATH && next->kind != DEPENDENCY_ABSENT))
        reader->failed = true;
    return !reader->failed;
}

bool manifest_digest(const void *bytes, size_t size, struct hash *digest)
{
    struct manifest_reader manifest = manifest_open(bytes, size);
    const struct dependency *dependency = &manifest.dependency;
    struct hasher hasher;
    hasher_start(&hasher, "manifest 1");
    while (manifest_next(&manifest)) {
        hasher_number(&hasher, (uint64_t)dependency->root << 32 | dependency->kind);
        hasher_string(&hasher, dependency->name);
        hasher_hash(&hasher, dependency->contents.hash);
        if (dependency->kind == DEPENDENCY_SAME) {
            hasher_number(&hasher, dependency->other_root);
            hasher_string(&hasher, dependency->other_name);
        }
    }
    *digest = hasher_finish(&hasher);
    return !manifest.reader.failed;
}

/* ---- Writing ---- */

static void put_dependency(struct buffer *out, const struct dependency *dependency)
{
    buffer_put_u32(out, dependency->root);
    buffer_put_u32(out, dependency->kind);
    buffer_put_string(out, dependency->name);
    if (dependency->kind == DEPENDENCY_CONTENTS) {
        buffer_put_hash(out, dependency->contents.hash);
        buffer_put_u64(out, dependency->contents.stat_digest);
    }
    if (dependency->kind == DEPENDENCY_SAME) {
        buffer_put_u32(out, dependency->other_root);
        buffer_put_string(out, dependency->other_name);
    }
}

static int compare_names(uint32_t a_root, const char *a_name, uint32_t b_root, const char *b_name)
{
    return a_root != b_root ? (a_root < b_root ? -1 : 1) : strcmp(a_name, b_name);
}

/* Zero if the one with the higher kind implies the other. */
static int compare_subjects(const struct dependency *a, const struct dependency *b)
{
    int order = compare_names(a->root, a->name, b->root, b->name);
    if (order == 0 && (a->kind >= DEPENDENCY_SAME || b->kind >= DEPENDENCY_SAME))
        order = (int)b->kind - (int)a->kind;
    if (order == 0 && a->kind == DEPENDENCY_SAME)
        order = compare_names(a->other_root, a->other_name, b->other_root, b->other_name);
    return order;
}

static int compare_dependencies(const void *left, const void *right)
{
    const struct dependency *a = left, *b = right;
    int order = compare_subjects(a, b);
    return order ? order : (int)b->kind - (int)a->kind;
}

void manifest_write(struct dependency *dependencies, size_t count, struct buffer *out)
{
    if (count > 1)
        qsort(dependencies, count, sizeof *dependencies, compare_dependencies);
    buffer_put_u32(out, MANIFEST_VERSION);
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_subjects(&dependencies[i - 1], &dependencies[i]) != 0)
            put_dependency(out, &dependencies[i]);
}

static int compare_by_name(const void *left, const void *right)
{
    const struct dependency *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : compare_dependencies(a, b);
}

kiln_status manifest_describe(const struct roots *roots, struct buffer *dependencies, struct buffer *out)
{
    struct dependency *found = (struct dependency *)dependencies->data;
    size_t count = dependencies->size / sizeof *found, directories = roots->source->options.directory_count;
    struct buffer kept = {0};
    if (count > 1)
        qsort(found, count, sizeof *found, compare_by_name);

    for (size_t i = 0, absent_from = 0; i < count; i++) {
        struct dependency next = found[i];
        if (i > 0 && compare_by_name(&found[i - 1], &next) == 0)
            continue;
        /* A name that is in none of the caller's directories takes one line, and not one for each. */
        bool goes_on = absent_from > 0 && strcmp(found[i - 1].name, next.name) == 0;
        absent_from = goes_on ? absent_from : 0;
        absent_from = next.kind == DEPENDENCY_ABSENT && next.root == ROOT_DIRECTORY + absent_from ? absent_from + 1 : 0;
        if (absent_from > 0 && absent_from == directories) {
            buffer_truncate(&kept, kept.size - (kept.failed ? 0 : (directories - 1) * sizeof next));
            next.root = ROOT_SEARCH_PATH;
            absent_from = 0;
        }
        buffer_append(&kept, &next, sizeof next);
        /* A later release may have what the toolkit lacks. */
        if (next.root == ROOT_TOOLKIT && next.kind == DEPENDENCY_ABSENT && !roots_standard_header(next.name))
            buffer_append(&kept, &(struct dependency){.root = ROOT_STANDARD, .name = next.name}, sizeof next);
    }

    if (!kept.failed)
        manifest_write((struct dependency *)kept.data, kept.size / sizeof *found, out);
    kiln_status status = kept.failed ? FAIL_NO_MEMORY() : buffer_status(out);
    buffer_free(&kept);
    return status;
}

/* kiln's standard headers go with NVIDIA's: code built with an earlier release's is still a build of the source. */
bool manifest_make_portable(const void *bytes, size_t size, struct buffer *out)
{
    struct manifest_reader manifest = manifest_open(bytes, size);
    struct dependency *dependency = &manifest.dependency;
    buffer_put_u32(out, MANIFEST_VERSION);
    while (manifest_next(&manifest)) {
        dependency->contents.stat_digest = 0;
        if (dependency->root == ROOT_STANDARD
                ? string_starts_with(dependency->name, OPTION_MACRO_NAME)
                : dependency->root != ROOT_TOOLKIT || !toolkit_owns_name(dependency->name))
            put_dependency(out, dependency);
    }
    return !manifest.reader.failed && !out->failed;
}
