#include "headers/manifest_check.h"

#include "base/thread.h"
#include "cuda/carried_headers.h"
#include "cuda/toolkit_names.h"
#include "headers/manifest.h"

enum {
    MAX_REMEMBERED = 64,
    BYTES_PER_READER = 8 << 10, /* of a manifest: about a hundred files */
};

/* A file to pin once the whole manifest is known to hold. */
struct pending_pin {
    struct file_state state;
    enum detail detail;
    bool on_id;
};

struct manifest_check {
    struct roots roots;
    bool holds;
    struct buffer pins, distinct_ids, *why;
};

/* ---- One dependency ---- */

static void explain(struct manifest_check *check, const struct dependency *dependency, const struct located *found)
{
    const char *change = dependency->kind == DEPENDENCY_ABSENT ? "has appeared"
                         : found->exists                       ? "has changed"
                                                               : "is missing";
    const char *owner = dependency->root == ROOT_STANDARD                                         ? "kiln's"
                        : dependency->root == ROOT_TOOLKIT && toolkit_owns_name(dependency->name) ? "the toolkit's"
                                                                                                  : "the";
    const char *name = dependency->name;
    if (dependency->root == ROOT_STANDARD && strcmp(name, FILE_NAMES_NAME) == 0)
        buffer_printf(check->why, "its code holds __FILE__, and its files had other names");
    else if (dependency->root == ROOT_STANDARD && string_starts_with(name, OPTION_MACRO_NAME))
        buffer_printf(check->why, "it uses %s, which its options set otherwise", name + strlen(OPTION_MACRO_NAME));
    else
        buffer_printf(check->why, "%s header %s %s", owner, found->path[0] ? found->path : name, change);
    check->holds = false;
}

static kiln_status pin_later(struct manifest_check *check, struct file_state state, enum detail detail, bool on_id)
{
    if (roots_is_own(&check->roots, &state))
        buffer_append(&check->pins, &(struct pending_pin){state, detail, on_id}, sizeof(struct pending_pin));
    return buffer_status(&check->pins);
}

static kiln_status check_same(struct manifest_check *check, const struct dependency *dependency)
{
    struct located one, other;
    TRY(roots_look(&check->roots, dependency->root, dependency->name, DETAIL_PRESENCE, NULL, &one));
    TRY(roots_look(&check->roots, dependency->other_root, dependency->other_name, DETAIL_PRESENCE, NULL, &other));
    check->holds = one.state.presence != PRESENCE_ABSENT && file_id_equal(one.state.id, other.state.id);
    if (!check->holds)
        buffer_printf(check->why, "%s is no longer the same as %s", one.path, other.path);
    TRY(pin_later(check, one.state, DETAIL_PRESENCE, true));
    return pin_later(check, other.state, DETAIL_PRESENCE, true);
}

static kiln_status note_distinct(struct manifest_check *check, const struct dependency *dependency)
{
    struct located found;
    TRY(roots_look(&check->roots, dependency->root, dependency->name, DETAIL_PRESENCE, NULL, &found));
    if (!found.exists)
        explain(check, dependency, &found);
    buffer_append(&check->distinct_ids, &found.state.id, sizeof found.state.id);
    TRY(buffer_status(&check->distinct_ids));
    return pin_later(check, found.state, DETAIL_PRESENCE, true);
}

static kiln_status check_in(struct manifest_check *check, uint32_t root, const struct dependency *dependency)
{
    struct located found;
    bool has_contents = dependency->kind == DEPENDENCY_CONTENTS;
    enum detail detail = has_contents ? DETAIL_HASH : DETAIL_PRESENCE;
    TRY(roots_look(&check->roots, root, dependency->name, detail, &dependency->contents, &found));
    if (found.exists != (dependency->kind != DEPENDENCY_ABSENT) ||
        (has_contents && !hash_equal(found.state.contents.hash, dependency->contents.hash)))
        explain(check, dependency, &found);
    return pin_later(check, found.state, detail, false);
}

static kiln_status check_dependency(struct manifest_check *check, const struct dependency *dependency)
{
    const struct toolkit *toolkit = check->roots.toolkit;
    if (dependency->root >= roots_count(&check->roots) || dependency->other_root >= roots_count(&check->roots))
        return FAIL(KILN_ERROR_INVALID, "its list of headers belongs to another program");
    /* A header of the user's that lay in the toolkit's directory: there is nothing here to hold it against. */
    if (dependency->root == ROOT_TOOLKIT && (!toolkit || toolkit->include_directory_count == 0) &&
        !toolkit_owns_name(dependency->name))
        return KILN_OK;
    if (dependency->root == ROOT_TOOLKIT && !toolkit)
        return FAIL(KILN_ERROR_UNAVAILABLE, "it depends on the toolkit's header %s, and there is no toolkit",
                    dependency->name);

    if (dependency->root == ROOT_TOOLKIT && dependency->kind != DEPENDENCY_ABSENT && carried_headers_can_serve(toolkit))
        TRY(carried_headers_get(check->roots.source->common, toolkit, &check->roots.toolkit));

    if (dependency->kind == DEPENDENCY_SAME)
        return check_same(check, dependency);
    if (dependency->kind == DEPENDENCY_DISTINCT)
        return note_distinct(check, dependency);
    if (dependency->root != ROOT_SEARCH_PATH)
        return check_in(check, dependency->root, dependency);
    for (uint32_t i = 0; check->holds && i < check->roots.source->options.directory_count; i++)
        TRY(check_in(check, ROOT_DIRECTORY + i, dependency));
    return KILN_OK;
}

/* ---- Reading ahead ---- */

struct read_ahead {
    const struct roots *roots;
    struct manifest_reader manifest;
    atomic_size_t next;
};

/* The cache remembers what this sees. The check itself meets any failure again. */
static void *look_at_toolkit(void *argument)
{
    struct read_ahead *ahead = argument;
    struct manifest_reader manifest = ahead->manifest;
    const struct dependency *dependency = &manifest.dependency;
    struct located found;
    for (size_t at = 0, mine = ahead->next++; manifest_next(&manifest) && dependency->root <= ROOT_TOOLKIT; at++) {
        if (at < mine)
            continue;
        if (dependency->root == ROOT_TOOLKIT && dependency->kind == DEPENDENCY_CONTENTS &&
            toolkit_owns_name(dependency->name))
            (void)roots_look(ahead->roots, ROOT_TOOLKIT, dependency->name, DETAIL_HASH, &dependency->contents, &found);
        mine = ahead->next++;
    }
    return NULL;
}

/* A new process spends most of a disk hit on the toolkit's hundreds of headers. */
static void read_ahead(const struct roots *roots, const void *bytes, size_t size)
{
    if (size >= 2 * BYTES_PER_READER && roots->source->shared->toolkit.footprint < size)
        thread_team("kiln-check", size / BYTES_PER_READER, look_at_toolkit,
                    &(struct read_ahead){.roots = roots, .manifest = manifest_open(bytes, size)});
}

/* ---- The whole manifest ---- */

static int compare_ids(const void *left, const void *right)
{
    return memcmp(left, right, sizeof(struct file_id));
}

static kiln_status check_manifest(struct manifest_check *check, const void *bytes, size_t size)
{
    struct manifest_reader manifest = manifest_open(bytes, size);
    read_ahead(&check->roots, bytes, size);
    while (check->holds && manifest_next(&manifest))
        TRY(check_dependency(check, &manifest.dependency));
    if (manifest.reader.failed)
        return FAIL(KILN_ERROR_INVALID, "its list of headers is damaged, or from another release of kiln");

    struct file_id *ids = (struct file_id *)check->distinct_ids.data;
    size_t count = check->distinct_ids.size / sizeof *ids;
    if (count > 1)
        qsort(ids, count, sizeof *ids, compare_ids);
    for (size_t i = 1; i < count && check->holds; i++) {
        check->holds = !file_id_equal(ids[i - 1], ids[i]);
        if (!check->holds)
            buffer_printf(check->why, "a header has become the same file as another");
    }

    const struct pending_pin *pins = (const struct pending_pin *)check->pins.data;
    for (size_t i = 0; check->holds && i < check->pins.size / sizeof *pins; i++)
        file_state_pin(&pins[i].state, pins[i].detail, pins[i].on_id);
    return KILN_OK;
}

bool manifest_adopt(struct source *source, const struct toolkit *toolkit, const void *manifest, size_t size,
                    struct buffer *why)
{
    struct hash hash = hash_bytes(manifest, size);
    bool adopted = false;
    mutex_lock(&source->lock);
    for (size_t at = 0; !adopted && at < source->adopted.size; at += sizeof hash)
        adopted = memcmp(source->adopted.data + at, &hash, sizeof hash) == 0;
    mutex_unlock(&source->lock);
    if (adopted)
        return true;

    struct manifest_check check = {.holds = true, .why = why};
    if (roots_open(&check.roots, source, toolkit) != KILN_OK || check_manifest(&check, manifest, size) != KILN_OK) {
        buffer_printf(why, "%s", kiln_error_message());
        check.holds = false;
    }
    if (check.holds && check.roots.toolkit != toolkit)
        source_want_carried_headers(source);
    roots_close(&check.roots);
    buffer_free(&check.pins);
    buffer_free(&check.distinct_ids);

    mutex_lock(&source->lock);
    if (check.holds && source->adopted.size < MAX_REMEMBERED * sizeof hash)
        buffer_put_hash(&source->adopted, hash);
    mutex_unlock(&source->lock);
    return check.holds;
}

static kiln_status observe_in(const struct roots *roots, uint32_t root, const struct dependency *dependency,
                              struct hasher *hasher)
{
    struct located found;
    bool contents = dependency->kind == DEPENDENCY_CONTENTS;
    TRY(roots_look(roots, root, dependency->name, contents ? DETAIL_HASH : DETAIL_PRESENCE, &dependency->contents,
                   &found));
    hasher_number(hasher, found.exists);
    if (contents && found.exists)
        hasher_hash(hasher, found.state.contents.hash);
    return KILN_OK;
}

bool manifest_observe(struct source *source, const void *bytes, size_t size, struct hash *out)
{
    struct manifest_reader manifest = manifest_open(bytes, size);
    struct dependency *dependency = &manifest.dependency;
    struct hasher hasher;
    struct roots roots;
    hasher_start(&hasher, "observed");
    bool sound = roots_open(&roots, source, NULL) == KILN_OK;
    while (sound && manifest_next(&manifest)) {
        if (root_is_callers(dependency->root))
            sound = dependency->root < roots_count(&roots) &&
                    observe_in(&roots, dependency->root, dependency, &hasher) == KILN_OK;
        for (uint32_t i = 0; sound && dependency->root == ROOT_SEARCH_PATH && i < source->options.directory_count; i++)
            sound = observe_in(&roots, ROOT_DIRECTORY + i, dependency, &hasher) == KILN_OK;
    }
    roots_close(&roots);
    *out = hasher_finish(&hasher);
    return sound && !manifest.reader.failed;
}
