/* Gathering what a build depends on, for its manifest. */
#include "headers/watch_steps.h"

#include "headers/manifest.h"

static void depend_on(struct watch *watch, const struct watched_path *path, enum dependency_kind kind,
                      const struct watched_path *other_or_null)
{
    struct dependency dependency = {.root = path->root, .kind = kind, .name = path->name};
    if (kind == DEPENDENCY_CONTENTS)
        dependency.contents = path->state.contents;
    if (other_or_null) {
        dependency.other_root = other_or_null->root;
        dependency.other_name = other_or_null->name;
    }
    buffer_append(&watch->dependencies, &dependency, sizeof dependency);

    if (roots_is_own(&watch->roots, &path->state))
        file_state_pin(&path->state, kind == DEPENDENCY_CONTENTS ? DETAIL_HASH : DETAIL_PRESENCE,
                       kind >= DEPENDENCY_SAME);
}

static bool is_callers_file(const struct watched_path *path)
{
    return path->name && root_is_callers(path->root);
}

static kiln_status depend_on_path(struct watch *watch, struct watched_path *path)
{
    struct watched_path *reader = path->file ? path->file->reader : NULL;
    if (!reader) {
        if (!path->answer.report_open)
            depend_on(watch, path, path->file ? DEPENDENCY_PRESENT : DEPENDENCY_ABSENT, NULL);
        return KILN_OK;
    }

    /* NVRTC does not open a second path to a file that has #pragma once or a guard. It relies on its being that file.
     */
    if (!path->read && path->state.entry) {
        struct located found;
        TRY(roots_look(&watch->roots, path->root, path->name, DETAIL_HASH, &reader->state.contents, &found));
        path->state = found.state;
    } else if (!path->read) {
        path->state.contents = reader->state.contents;
    }
    depend_on(watch, path, DEPENDENCY_CONTENTS, NULL);
    if (is_callers_file(path) && is_callers_file(reader) &&
        (path->root != reader->root || strcmp(path->name, reader->name) != 0)) {
        depend_on(watch, path, DEPENDENCY_SAME, reader);
        if (roots_is_own(&watch->roots, &reader->state))
            file_state_pin(&reader->state, DETAIL_PRESENCE, true);
    }
    return KILN_OK;
}

static int compare_contents(const void *left, const void *right)
{
    const struct watched_path *const *a = left, *const *b = right;
    return memcmp(&(*a)->state.contents.hash, &(*b)->state.contents.hash, sizeof(struct hash));
}

/* Copies are read once each, even with #pragma once. If they became links to one file, they would not be. */
static kiln_status depend_on_copies(struct watch *watch)
{
    const struct hash empty = hash_bytes("", 0);
    struct watched_path **read = arena_allocate(&watch->arena, HASH_COUNT(watch->files) * sizeof *read);
    size_t count = 0;
    TRY(arena_status(&watch->arena));
    for (const struct watched_file *file = watch->files; file; file = file->hh.next)
        if (file->reader && is_callers_file(file->reader) && !hash_equal(file->reader->state.contents.hash, empty))
            read[count++] = file->reader;

    qsort(read, count, sizeof *read, compare_contents);
    for (size_t i = 0; i < count; i++)
        if ((i > 0 && compare_contents(read + i - 1, read + i) == 0) ||
            (i + 1 < count && compare_contents(read + i, read + i + 1) == 0))
            depend_on(watch, read[i], DEPENDENCY_DISTINCT, NULL);
    return KILN_OK;
}

kiln_status dependencies_note_paths(struct watch *watch)
{
    TRY(arena_status(&watch->arena));
    if (watch->failure != KILN_OK)
        return FAIL(watch->failure, "%s", watch->failure_message);

    for (struct watched_path *path = watch->paths; path; path = path->hh.next)
        if (path->name)
            TRY(depend_on_path(watch, path));
    TRY(depend_on_copies(watch));
    return buffer_status(&watch->dependencies);
}

void dependencies_note_circumstance(struct watch *watch, const char *name_or_null)
{
    struct located found;
    if (name_or_null && roots_look(&watch->roots, ROOT_STANDARD, name_or_null, DETAIL_HASH, NULL, &found) == KILN_OK)
        buffer_append(
            &watch->dependencies,
            &(struct dependency){ROOT_STANDARD, DEPENDENCY_CONTENTS, name_or_null, .contents = found.state.contents},
            sizeof(struct dependency));
}

void dependencies_note_absence(struct watch *watch, uint32_t root, const char *name)
{
    struct located found;
    if (roots_look(&watch->roots, root, name, DETAIL_PRESENCE, NULL, &found) == KILN_OK && !found.exists)
        buffer_append(&watch->dependencies, &(struct dependency){.root = root, .kind = DEPENDENCY_ABSENT, .name = name},
                      sizeof(struct dependency));
}
