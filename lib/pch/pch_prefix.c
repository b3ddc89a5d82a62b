#include "pch/pch_prefix.h"

#include "base/bounds.h"
#include "base/path.h"
#include "nvcc/stand_ins.h"

/* How far a search for prefixes goes into the user's headers. */
enum { MAX_TEXT_DEPTH = 4, MAX_TEXTS = 32, MAX_PREFIXES = 256 };

struct prefix_search {
    struct hasher family;
    struct watch *watch;
    struct buffer list;
    struct file_id entered[MAX_TEXTS];
    size_t entered_count;
    bool has_stopped;
};

/* ---- Keys ---- */

size_t pch_macro_in_option(const struct input_option *option)
{
    static const char word[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    if (!string_starts_with(option->text, "-D") || option->min_sm > 0)
        return 0;
    size_t size = strspn(option->text + 2, word);
    const char *at = option->text + 2 + size;
    if (*at++ != '=')
        return 0;
    /* Any other character might not mean the same in a #define. */
    while (*at && (strchr(word, *at) || strchr(" .,:<>()[]+-*&|", *at)))
        at++;
    return *at ? 0 : size;
}

static struct hash hash_surroundings(const struct watch *watch, bool with_macros)
{
    const struct source *source = watch->roots.source;
    const struct toolkit *toolkit = watch->roots.toolkit;
    const struct options *options = &source->options;
    const struct reading *reading = &watch->reading;
    struct hasher hasher;
    hasher_start(&hasher, "pch prefix 3");
    hasher_hash(&hasher, toolkit->compiler_id);
    hasher_strings(&hasher, (const char *const *)toolkit->include_directories, toolkit->include_directory_count);
    for (const struct input_option *option = options->passed; option < options->passed + options->passed_count;
         option++) {
        size_t name_size = pch_macro_in_option(option);
        if (!with_macros && (string_starts_with(option->text, "-D") || string_starts_with(option->text, "-U")))
            continue;
        hasher_bytes(&hasher, option->text, name_size ? name_size + strlen("-D=") : strlen(option->text) + 1);
        hasher_number(&hasher, option->min_sm);
    }
    hasher_hash(&hasher, options->files);
    hasher_number(&hasher, source->common->options.dump_directory != NULL);
    hasher_number(&hasher, options->directory_count);
    hasher_strings(&hasher, options->forced, options->forced_count);
    hasher_bytes(&hasher, buffer_text(&watch->exact_names), watch->exact_names.size);
    hasher_string(&hasher, reading->preamble);
    hasher_number(&hasher, 2 * reading->needs_default_device + reading->needs_int128);
    return hasher_finish(&hasher);
}

/* Directives alone leave no trace of the program's name. */
static struct hash key_after(struct hash before, const struct pch_text *file, const struct landmark *include)
{
    struct hasher hasher;
    hasher_start(&hasher, "pch text");
    hasher_hash(&hasher, before);
    hasher_hash(&hasher, include->text);
    hasher_strings(&hasher, (const char *[]){file->path, include->follows_code || file->includer ? file->shown : ""},
                   2);
    return hasher_finish(&hasher);
}

/* ---- Finding ---- */

static void search_text(struct prefix_search *search, struct pch_text *file, struct hash before, int depth);

/* NULL unless it is the user's, and this is the first way into it. */
static struct watched_path *find_to_enter(struct prefix_search *search, const struct pch_text *file,
                                          const struct landmark *include)
{
    struct watch *watch = search->watch;
    if (!include->name || search->entered_count == MAX_TEXTS || watch->exact_names.size > 0)
        return NULL;
    const char *name = arena_copy(&watch->arena, include->name, include->name_size);
    const char *includer = file->includer ? file->path : arena_printf(&watch->arena, MADE_UP_PATH "%d/", ROOT_BESIDE);
    struct watched_path *path =
        name && includer ? paths_search_callers(watch, name, include->is_quoted, includer) : NULL;
    if (!path || path->stand_in || !string_starts_with(path->path, MADE_UP_PATH))
        return NULL;
    for (size_t i = 0; i < search->entered_count; i++)
        if (memcmp(&search->entered[i], &path->file->id, sizeof path->file->id) == 0)
            return NULL;
    search->entered[search->entered_count++] = path->file->id;
    return paths_read(watch, path, DETAIL_TEXT, NULL) ? path : NULL;
}

static void search_within(struct prefix_search *search, const struct pch_text *file, const struct landmark *include,
                          struct hash before, int depth)
{
    const struct watched_path *path = depth < MAX_TEXT_DEPTH ? find_to_enter(search, file, include) : NULL;
    struct pch_text *inner = path ? arena_allocate(&search->watch->arena, sizeof *inner) : NULL;
    if (!inner)
        return;
    *inner = (struct pch_text){.text = path->served && path->served->text ? path->served->text : path->text,
                               .shown = path->shown ? path->shown : path->path,
                               .path = path->path,
                               .includer = file,
                               .included = include};
    search_text(search, inner, before, depth + 1);
}

static void search_text(struct prefix_search *search, struct pch_text *file, struct hash before, int depth)
{
    struct landmarks found = directives_find_landmarks(file->text);
    file->is_once = found.is_once;
    file->landmark_count = found.list.size / sizeof *file->landmarks;
    file->landmarks = arena_take(&search->watch->arena, &found.list);
    if (!file->landmarks || (found.is_unusual && file->includer))
        return;
    for (const struct landmark *at = file->landmarks; at < file->landmarks + file->landmark_count; at++) {
        if (at->is_include && at->name && !file->includer)
            hasher_bytes(&search->family, at->name, at->name_size);
        if (!at->is_include || !at->is_certain || search->list.size / sizeof(struct pch_prefix) >= MAX_PREFIXES)
            continue;
        struct pch_prefix prefix = {
            .watch = search->watch, .file = file, .include = at, .key = key_after(before, file, at)};
        search_within(search, file, at, prefix.key, depth);
        if (search->has_stopped)
            return;
        buffer_append(&search->list, &prefix, sizeof prefix);
    }
    search->has_stopped |= found.has_stop;
}

kiln_status pch_prefixes_find(struct watch *watch, const struct compile_input *input, struct pch_prefixes *out)
{
    const struct source *source = watch->roots.source;
    struct prefix_search search = {.watch = watch};
    struct pch_text *text = arena_allocate(&watch->arena, sizeof *text);
    *out = (struct pch_prefixes){0};
    if (!text || source->misled_by_pch)
        return arena_status(&watch->arena);

    struct hash surroundings = hash_surroundings(watch, true);
    hasher_start(&search.family, "pch family");
    hasher_hash(&search.family, hash_surroundings(watch, false));
    *text = (struct pch_text){.text = input->text, .shown = input->name, .path = ""};
    if (source->options.forced_count > 0 || watch->reading.preamble[0])
        buffer_append(&search.list, &(struct pch_prefix){.watch = watch, .file = text, .key = surroundings},
                      sizeof(struct pch_prefix));
    search_text(&search, text, surroundings, 0);

    /* NVRTC asks again for what it needs, and fails there if a file cannot be read. */
    paths_forget(watch);
    if (watch->failure == KILN_ERROR_INVALID)
        watch->failure = KILN_OK;
    out->list = (struct pch_prefix *)search.list.data;
    TRY(buffer_status(&search.list));
    TRY(arena_status(&watch->arena));
    out->count = search.list.size / sizeof *out->list;
    out->family = hasher_finish(&search.family);
    return KILN_OK;
}

void pch_prefixes_free(struct pch_prefixes *prefixes)
{
    free(prefixes->list);
}

/* ---- Weights ---- */

static uint64_t size_of(const struct watched_path *path)
{
    return path->state.entry ? path->state.size : path->size;
}

uint64_t pch_bytes_read(const struct watch *watch)
{
    uint64_t bytes = 0;
    for (const struct watched_file *file = watch->files; file; file = file->hh.next)
        bytes += file->reader ? size_of(file->reader) : 0;
    return bytes;
}

/* The first include that spells the path, or else one that a macro names; or NULL. */
static const struct landmark *find_include(const struct pch_text *file, const char *path)
{
    const struct landmark *from_macro = NULL;
    size_t size = strlen(path);
    for (const struct landmark *at = file->landmarks; at < file->landmarks + file->landmark_count; at++) {
        if (at->is_include && !at->name && !from_macro)
            from_macro = at;
        if (at->is_include && at->name && at->name_size <= size &&
            (at->name_size == size || path[size - at->name_size - 1] == '/') &&
            memcmp(path + size - at->name_size, at->name, at->name_size) == 0)
            return at;
    }
    return from_macro;
}

/* The first prefix that covers that include of the file, or else the whole file. */
static size_t first_covering(const struct pch_prefixes *prefixes, const struct pch_text *file,
                             const struct landmark *include)
{
    for (; file; include = file->included, file = file->includer)
        for (size_t i = 0; include && i < prefixes->count; i++)
            if (prefixes->list[i].file == file && prefixes->list[i].include && prefixes->list[i].include >= include)
                return i;
    return prefixes->count;
}

static const struct pch_text *find_text(const struct pch_prefixes *prefixes, const char *path)
{
    for (size_t i = 0; i < prefixes->count; i++)
        for (const struct pch_text *file = prefixes->list[i].file; file; file = file->includer)
            if (strcmp(file->path, path) == 0)
                return file;
    return NULL;
}

static bool is_forced(const struct watch *watch, const char *path)
{
    size_t root = string_starts_with(path, MADE_UP_PATH) ? strtoul(path + strlen(MADE_UP_PATH), NULL, 10) : 0;
    return root >= ROOT_DIRECTORY + watch->roots.source->options.directory_count ||
           string_starts_with(path_base(path), FORCED_NAME) || strstr(path, PREAMBLE_NAME);
}

/* An earlier include may have led to the header, by a way that the search did not follow. */
static bool was_entered_there(const struct watch *watch, const struct pch_text *file)
{
    for (const struct watched_path *path; file->includer; file = file->includer) {
        HASH_FIND_STR(watch->paths, file->path, path);
        if (!path || strcmp(path->includer, file->includer->path) != 0)
            return false;
    }
    return true;
}

/* Goes up the chain of includers, to a text that has prefixes. */
static size_t prefix_of(const struct pch_prefixes *prefixes, const struct watch *watch, const struct watched_path *path)
{
    for (int depth = 0; path && depth < MAX_INCLUDE_DEPTH; depth++) {
        bool may_have_prefixes = !path->includer[0] || string_starts_with(path->includer, MADE_UP_PATH);
        const struct pch_text *file = may_have_prefixes ? find_text(prefixes, path->includer) : NULL;
        if (file && was_entered_there(watch, file))
            return !file->includer && is_forced(watch, path->path)
                       ? 0
                       : first_covering(prefixes, file, find_include(file, path->path));
        const char *includer = path->includer;
        HASH_FIND_STR(watch->paths, includer, path);
    }
    return 0;
}

void pch_prefixes_weigh(struct pch_prefixes *prefixes, const struct watch *watch)
{
    prefixes->passed = 0;
    for (struct pch_prefix *prefix = prefixes->list; prefix < prefixes->list + prefixes->count; prefix++) {
        prefix->own_bytes = 0;
        prefix->headers = (struct hash){0};
    }

    for (const struct watched_file *file = watch->files; file; file = file->hh.next) {
        const struct watched_path *path = file->reader;
        size_t index = path ? prefix_of(prefixes, watch, path) : 0;
        if (path && index > prefixes->passed && !find_text(prefixes, path->path))
            prefixes->passed = index;
        if (path && index < prefixes->count) {
            struct pch_prefix *prefix = &prefixes->list[index];
            prefix->own_bytes += size_of(path);
            prefix->headers.low += path->state.contents.hash.low;
            prefix->headers.high += file->inode;
        }
    }

    struct pch_prefix sum = {0};
    for (struct pch_prefix *prefix = prefixes->list; prefix < prefixes->list + prefixes->count; prefix++) {
        prefix->bytes = sum.bytes + prefix->own_bytes;
        prefix->headers = (struct hash){sum.headers.low + prefix->headers.low, sum.headers.high + prefix->headers.high};
        sum = *prefix;
    }
}
