#include "headers/paths.h"

#include "base/bounds.h"
#include "base/path.h"
#include "cuda/toolkit_names.h"
#include "nvcc/stand_ins.h"
#include "source/dump.h"
#include "stdlib/standard.h"

void paths_forget(struct watch *watch)
{
    HASH_CLEAR(hh, watch->paths);
    HASH_CLEAR(hh, watch->files);
}

bool paths_note_status(struct watch *watch, kiln_status status)
{
    if (status != KILN_OK && watch->failure == KILN_OK) {
        watch->failure = status;
        watch->failure_message = arena_string(&watch->arena, kiln_error_message());
    }
    return status == KILN_OK;
}

/* ---- What is at a path ---- */

static uint64_t number_for(const char *text)
{
    return hash_bytes(text, strlen(text)).low;
}

static kiln_status lead_to_file(struct watch *watch, struct watched_path *path, struct file_id id)
{
    struct watched_file *file;
    HASH_FIND(hh, watch->served, &id, sizeof id, path->served);
    HASH_FIND(hh, watch->files, &id, sizeof id, file);
    if (!file) {
        if (HASH_COUNT(watch->files) >= 3 * MAX_HEADERS) /* an in-memory header may count twice */
            return FAIL(KILN_ERROR_LIMIT, "%s reaches more files than the limit of %d headers",
                        watch->roots.source->desc.name, 3 * MAX_HEADERS);
        if (!(file = arena_allocate(&watch->arena, sizeof *file)))
            return FAIL_NO_MEMORY();
        file->id = id;
        file->inode = number_for(path->path) + number_for(path->shown ? path->shown : "");
        /* So a precompiled header's manifest covers the text as it is served. */
        file->inode += path->served && path->served->text ? number_for(path->served->text) : 0;
        HASH_ADD(hh, watch->files, id, sizeof id, file);
        if (!HASH_ADDED(file))
            return FAIL_NO_MEMORY();
    }
    path->file = file;
    path->answer.kind = FILE_PRESENT;
    path->answer.number = file->inode;
    return KILN_OK;
}

/* For a file that is not on disk. Paths with one identity lead to one file. */
static kiln_status lead_to_text(struct watch *watch, struct watched_path *path, const char *text, const void *identity)
{
    TRY(arena_status(&watch->arena));
    path->text = text;
    path->size = strlen(text);
    return lead_to_file(watch, path, (struct file_id){UINT64_MAX, (uintptr_t)identity});
}

static kiln_status lead_to_memory(struct watch *watch, struct watched_path *path, const struct memory_header *header)
{
    path->in_memory = header;
    path->shown = dump_name(watch->roots.source, &watch->arena, header->name, &header->text);
    return lead_to_text(watch, path, header->text.clean.data, header);
}

static bool is_as_nvcc(const struct watch *watch)
{
    return watch->has_dialect && watch->dialect == DIALECT_NVCC;
}

static const struct stand_in *find_stand_in(const struct watch *watch, const char *name)
{
    /* NVRTC takes two headers of one name for the same if their folders are, so no folder may lead to a stand-in. */
    if (stand_in_is_torchs(name) && !strchr(path_base(name), '.'))
        return NULL;
    const struct stand_in *for_host = is_as_nvcc(watch) ? stand_in_for_host(name) : NULL;
    return for_host || !watch->reading.has_host_integers ? for_host : stand_in_for_integers(name);
}

static const struct standard_header *find_standard(const struct watch *watch, const char *name)
{
    const struct standard_header *header = standard_find(name);
    return header || !(is_as_nvcc(watch) || path_below(name, "__nvcc")) ? header : stand_in_header(name);
}

static kiln_status lead_to_stand_in(struct watch *watch, struct watched_path *path, const struct stand_in *stand_in,
                                    const char *name)
{
    path->stand_in = stand_in;
    path->shown = arena_printf(&watch->arena, STANDARD_FOLDER "/%s", name);
    return lead_to_text(watch, path, stand_in->text, stand_in);
}

static bool root_has(const struct watch *watch, uint32_t root, const char *name)
{
    struct located found;
    return roots_look(&watch->roots, root, name, DETAIL_PRESENCE, NULL, &found) == KILN_OK && found.exists;
}

/* The user may have a c10/ or a torch/ of their own. PyTorch has a second directory, for its C++ interface. */
static bool is_torchs_root(const struct watch *watch, uint32_t root)
{
    return root_has(watch, root, TORCH_MARKER) || root_has(watch, root, "torch/nn/pimpl.h");
}

static kiln_status lead_to_root(struct watch *watch, struct watched_path *path, uint32_t root, const char *name)
{
    struct located found;
    const struct stand_in *stand_in = find_stand_in(watch, name);
    bool may_be_torchs = stand_in_is_torchs(name);
    if (stand_in && stand_in->always && !may_be_torchs)
        return lead_to_stand_in(watch, path, stand_in, name);
    TRY(roots_look(&watch->roots, root, name, DETAIL_PRESENCE, NULL, &found));
    path->is_torchs = may_be_torchs && found.exists && is_torchs_root(watch, root);
    if (stand_in && path->is_torchs && !stand_in_is_torchs_for_device(name))
        return lead_to_stand_in(watch, path, stand_in, name);
    path->root = root;
    path->name = name;
    path->state = found.state;
    path->answer.report_open = root == ROOT_ABSOLUTE || found.state.presence == PRESENCE_DIRECTORY;
    if (!found.exists)
        return KILN_OK;
    if (stand_in && path_below(found.path, "/usr/include") && !toolkit_owns_name(name) && !may_be_torchs)
        return lead_to_stand_in(watch, path, stand_in, name);
    /* A #line would make NVRTC overlook an include guard, and the toolkit has many. A real path needs none. */
    bool is_real = strncmp(path->path, MADE_UP_PATH, strlen(MADE_UP_PATH)) != 0;
    path->shown = is_real ? NULL : arena_string(&watch->arena, found.path);
    TRY(arena_status(&watch->arena));
    return lead_to_file(watch, path, found.state.id);
}

/* Spares NVRTC's process a question for each of the hundreds of names under a folder such as "cuda/". */
static void answer_for_folder(struct watched_path *path, const char *name)
{
    if (strstr(name, "./"))
        return;
    path->answer.kind = FILE_FOLDER_ABSENT;
    path->answer.number = (uint64_t)(strchr(name, '/') + 1 - path->path);
}

/* ---- In-memory headers ---- */

static const struct memory_header *find_in_memory(const struct source *source, const char *name)
{
    char collapsed[PATH_MAX];
    if (source->set_count == 0 || strlen(name) >= sizeof collapsed)
        return NULL;
    path_collapse(memcpy(collapsed, name, strlen(name) + 1));
    return source_find_header(source, collapsed);
}

static bool has_include_next(const char *text)
{
    return text && strstr(text, "include_next");
}

/* In-memory headers lie beside the program's file, so that their quoted names find its neighbours. The search path
 * only forwards there, except for a header whose #include_next must go on from here. */
static kiln_status look_in_memory(struct watch *watch, struct watched_path *path, const char *name)
{
    const struct source *source = watch->roots.source;
    const struct memory_header *header = find_in_memory(source, name);
    const struct stand_in *integers = watch->reading.has_host_integers ? stand_in_for_integers(name) : NULL;
    if (integers)
        return lead_to_stand_in(watch, path, integers, name);
    if (header && has_include_next(header->text.clean.data))
        return lead_to_memory(watch, path, header);
    if (header) {
        const char *forward = arena_printf(&watch->arena, "#include \"" MADE_UP_PATH "%d/%s\"\n", ROOT_BESIDE, name);
        return lead_to_text(watch, path, forward, path);
    }
    size_t folder = strcspn(name, "/") + 1;
    if (!name[folder - 1])
        return KILN_OK;
    for (size_t i = 0; i < source->set_count; i++)
        if (header_set_has_folder(source->sets[i], name, folder))
            return KILN_OK;
    answer_for_folder(path, name);
    return KILN_OK;
}

/* An in-memory "b.h" wins over a file lib/b.h that lib/a.h includes as "b.h", but not over <lib/b.h>. Both come as one
 * path, so only NVRTC can tell them apart, and it does if it is given that header by name. */
static kiln_status note_exact_names(struct watch *watch, const char *name)
{
    struct buffer *names = &watch->exact_names;
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        const struct memory_header *header = find_in_memory(watch->roots.source, slash + 1);
        size_t at = 0;
        while (header && at < names->size && strcmp(names->data + at, header->name) != 0)
            at += strlen(names->data + at) + 1;
        if (header && at == names->size && !has_include_next(header->text.clean.data)) {
            buffer_append(names, header->name, strlen(header->name) + 1);
            watch->has_new_exact_name = true;
        }
    }
    return buffer_status(names);
}

/* ---- The roots ---- */

static struct watched_path *find_in(struct watch *watch, const char *directory, const char *name, const char *includer)
{
    const char *whole = directory ? arena_printf(&watch->arena, "%s/%s", directory, name) : NULL;
    struct watched_path *path = whole ? paths_find(watch, whole, includer) : NULL;
    return path && path->answer.kind == FILE_PRESENT ? path : NULL;
}

static struct watched_path *find_in_root(struct watch *watch, size_t root, const char *name, const char *includer)
{
    return find_in(watch, arena_printf(&watch->arena, MADE_UP_PATH "%zu", root), name, includer);
}

static struct watched_path *find_in_toolkit(struct watch *watch, const char *name, const char *includer)
{
    const struct toolkit *toolkit = watch->roots.toolkit;
    struct watched_path *found = NULL;
    for (size_t i = 0; toolkit && i < toolkit->include_directory_count && !found; i++)
        found = find_in(watch, toolkit->include_directories[i], name, includer);
    return found;
}

static bool is_in(struct watch *watch, const char *directory, const char *name)
{
    return find_in(watch, directory, name, MADE_UP_PATH) != NULL;
}

/* NVRTC cannot compile the host's C and C++ libraries, nor the parts of CUB and Thrust that kiln replaces. So in
 * nvcc's dialect, naming their directories does not put them before kiln's. */
static bool yields_to_standard(struct watch *watch, uint32_t root, const char *name)
{
    const struct standard_header *header = is_as_nvcc(watch) ? find_standard(watch, name) : NULL;
    /* One that only wraps the toolkit's must not bring that in among another copy's headers. */
    if (!header || root < ROOT_DIRECTORY || has_include_next(header->text))
        return false;
    const char *directory = arena_printf(&watch->arena, MADE_UP_PATH "%u", root);
    if (path_below(name, "cub") || path_below(name, "thrust"))
        return is_in(watch, directory, "thrust/version.h") || is_in(watch, directory, "cub/version.cuh");
    return is_in(watch, directory, "bits/stl_algobase.h") || is_in(watch, directory, "stdint-gcc.h") ||
           is_in(watch, directory, "stdc-predef.h");
}

static kiln_status look_in_callers_root(struct watch *watch, struct watched_path *path, uint32_t root, const char *name)
{
    const struct options *options = &watch->roots.source->options;
    if (root == ROOT_BESIDE && strncmp(name, FORCED_NAME, strlen(FORCED_NAME)) == 0) {
        size_t index = strtoul(name + strlen(FORCED_NAME), NULL, 10);
        const char *forced = index < options->forced_count ? options->forced[index] : "";
        return lead_to_text(watch, path, arena_printf(&watch->arena, "#include \"%s\"\n", forced), path);
    }
    if (path_below(name, STANDARD_FOLDER))
        return KILN_OK;

    /* In-memory headers lie over each directory too, but only as neighbours: #include_next must get past them. */
    bool is_neighbour = root <= ROOT_BESIDE || strncmp(path->path, path->includer, (size_t)(name - path->path)) == 0;
    const struct memory_header *header = is_neighbour ? find_in_memory(watch->roots.source, name) : NULL;
    if (header)
        return lead_to_memory(watch, path, header);
    if (yields_to_standard(watch, root, name))
        return KILN_OK;

    char *tidy = arena_string(&watch->arena, name);
    TRY(arena_status(&watch->arena));
    path_tidy(tidy);
    TRY(lead_to_root(watch, path, root, tidy));
    return path->file ? note_exact_names(watch, name) : KILN_OK;
}

/* The headers of two versions must not mix. */
static bool takes_installed_torch(const struct watch *watch, const char *name)
{
    if (!stand_in_is_torchs_for_device(name))
        return false;
    for (uint32_t i = 0; i < watch->roots.source->options.directory_count; i++)
        if (root_has(watch, ROOT_DIRECTORY + i, TORCH_MARKER))
            return false;
    return root_has(watch, ROOT_TOOLKIT, name);
}

static kiln_status look_in_standard(struct watch *watch, struct watched_path *path, const char *name)
{
    const char *own = path_below(name, STANDARD_FOLDER);
    const struct standard_header *header = find_standard(watch, own ? own : name);
    const struct stand_in *stand_in = find_stand_in(watch, name);
    if (strcmp(name, PREAMBLE_NAME) == 0 && watch->reading.preamble)
        return lead_to_text(watch, path, watch->reading.preamble, &watch->reading);
    if (stand_in && takes_installed_torch(watch, name))
        return lead_to_root(watch, path, ROOT_TOOLKIT, name);
    if (stand_in && (stand_in->always || (!header && !find_in_toolkit(watch, name, MADE_UP_PATH))))
        return lead_to_stand_in(watch, path, stand_in, name);
    if (!header && !own && strchr(name, '/') && !is_as_nvcc(watch) && !watch->reading.has_host_integers)
        answer_for_folder(path, name);
    if (!header)
        return KILN_OK;
    path->root = ROOT_STANDARD;
    path->name = header->name;
    path->shown = arena_printf(&watch->arena, STANDARD_FOLDER "/%s", header->name);
    return lead_to_text(watch, path, header->text, header);
}

/* A manifest knows the toolkit's directories as one root, in which the first that has a name wins. */
static kiln_status look_in_toolkit(struct watch *watch, struct watched_path *path, size_t index)
{
    const struct toolkit *toolkit = watch->roots.toolkit;
    const char *directory = toolkit->include_directories[index], *name = path_below(path->path, directory);
    struct located here, first;
    char *collapsed = arena_string(&watch->arena, name);
    TRY(arena_status(&watch->arena));
    path_collapse(collapsed);

    TRY(roots_look_in_toolkit(&watch->roots, index, collapsed, &here));
    TRY(roots_look(&watch->roots, ROOT_TOOLKIT, collapsed, DETAIL_PRESENCE, NULL, &first));
    if (here.exists && strcmp(here.path, first.path) != 0)
        return lead_to_root(watch, path, ROOT_ABSOLUTE, path->path);
    if (here.exists || !first.exists)
        return lead_to_root(watch, path, ROOT_TOOLKIT, collapsed);
    if (here.folder_is_absent && index + 1 < toolkit->include_directory_count && toolkit_owns_name(name))
        answer_for_folder(path, name);
    return KILN_OK;
}

static kiln_status look(struct watch *watch, struct watched_path *path)
{
    const struct toolkit *toolkit = watch->roots.toolkit;
    const char *name = path_below(path->path, MEMORY_PATH);
    if (name)
        return look_in_memory(watch, path, name);

    if (strncmp(path->path, MADE_UP_PATH, strlen(MADE_UP_PATH)) == 0) {
        char *slash;
        unsigned long root = strtoul(path->path + strlen(MADE_UP_PATH), &slash, 10);
        if (*slash == '/' && root == ROOT_STANDARD)
            return look_in_standard(watch, path, slash + 1);
        if (*slash == '/' && root >= ROOT_BESIDE && root < roots_count(&watch->roots))
            return look_in_callers_root(watch, path, (uint32_t)root, slash + 1);
        return KILN_OK;
    }

    /* One of the toolkit's directories may lie inside another. */
    size_t deepest = 0, size = 0;
    for (size_t i = 0; toolkit && i < toolkit->include_directory_count; i++) {
        const char *directory = toolkit->include_directories[i];
        if (path_below(path->path, directory) && strlen(directory) > size) {
            deepest = i;
            size = strlen(directory);
        }
    }
    return size > 0 ? look_in_toolkit(watch, path, deepest)
                    : look_in_callers_root(watch, path, ROOT_ABSOLUTE, path->path);
}

/* NVRTC's #include_next finds the header that it is in, if that is on the search path twice or was not found through
 * it. An in-memory header is never meant. For one on disk, see verify.c. */
static void keep_from_finding_itself(struct watch *watch, struct watched_path *path)
{
    struct watched_path *includer;
    HASH_FIND_STR(watch->paths, path->includer, includer);
    if (!includer || !path->file || includer->file != path->file || !has_include_next(includer->text))
        return;
    watch->found_itself |= !path->in_memory;
    if (path->in_memory || watch->skips_itself)
        path->answer = (struct file_answer){.kind = FILE_ABSENT};
}

struct watched_path *paths_find(struct watch *watch, const char *name, const char *includer)
{
    struct watched_path *path;
    size_t size = strlen(name);
    HASH_FIND(hh, watch->paths, name, size, path);
    if (path)
        return path;

    path = arena_allocate(&watch->arena, sizeof *path + size + 1);
    includer = arena_string(&watch->arena, includer);
    if (!paths_note_status(watch, arena_status(&watch->arena)))
        return NULL;
    memcpy(path->path, name, size);
    path->includer = includer;
    if (!paths_note_status(watch, look(watch, path)))
        return NULL;
    keep_from_finding_itself(watch, path);
    HASH_ADD_KEYPTR(hh, watch->paths, path->path, size, path);
    return paths_note_status(watch, HASH_ADDED(path) ? KILN_OK : FAIL_NO_MEMORY()) ? path : NULL;
}

struct watched_path *paths_search_callers(struct watch *watch, const char *name, bool quoted, const char *includer)
{
    if (name[0] == '/')
        return find_in(watch, "", name + 1, includer);
    struct watched_path *found =
        quoted ? find_in(watch, path_directory(&watch->arena, includer), name, includer) : NULL;
    found = found ? found : find_in(watch, MEMORY_PATH, name, includer);
    for (size_t i = 0; i < watch->roots.source->options.directory_count && !found; i++)
        found = find_in_root(watch, ROOT_DIRECTORY + i, name, includer);
    return found;
}

struct watched_path *paths_search(struct watch *watch, const char *name, bool quoted, const char *includer)
{
    struct watched_path *found = paths_search_callers(watch, name, quoted, includer);
    if (found || name[0] == '/')
        return found;
    found = find_in_root(watch, ROOT_STANDARD, name, includer);
    return found ? found : find_in_toolkit(watch, name, includer);
}

bool paths_can_include(struct watch *watch, const char *name, bool quoted)
{
    return (quoted && (find_in(watch, MEMORY_PATH, name, MADE_UP_PATH) ||
                       find_in_root(watch, ROOT_BESIDE, name, MADE_UP_PATH))) ||
           paths_search(watch, name, false, MADE_UP_PATH);
}

struct watched_path *paths_find_forced(struct watch *watch, size_t index)
{
    const struct options *options = &watch->roots.source->options;
    const char *forced = options->forced[index];
    size_t root = ROOT_DIRECTORY + options->directory_count + index;
    /* NVRTC would look for a bare name in the working directory. */
    const char *path = forced[0] == '/'
                           ? arena_printf(&watch->arena, MADE_UP_PATH "%zu/%s", root, path_base(forced))
                           : arena_printf(&watch->arena, MADE_UP_PATH "%d/" FORCED_NAME "%zu", ROOT_BESIDE, index);
    return path ? paths_find(watch, path, "") : NULL;
}

/* ---- Reading ---- */

bool paths_read(struct watch *watch, struct watched_path *path, enum detail detail, const struct contents *hint)
{
    if (path->state.entry) {
        struct located found;
        if (!paths_note_status(watch, roots_look(&watch->roots, path->root, path->name, detail, hint, &found)))
            return false;
        path->state = found.state;
        if (found.state.text) {
            path->text = found.state.text->clean.data;
            path->size = found.state.text->clean.size;
        }
    } else if (!path->read) {
        path->state.contents.hash = hash_bytes(path->text, path->size);
    }
    path->read = true;
    path->answer.report_open = false;
    if (!path->file->reader)
        path->file->reader = path;
    return true;
}
