#include "headers/roots.h"

#include "base/path.h"
#include "cuda/toolkit_names.h"
#include "nvcc/stand_ins.h"
#include "stdlib/standard.h"
#include "text/word_list.h"

const struct standard_header *roots_standard_header(const char *name)
{
    const struct standard_header *header = standard_find(name);
    return header ? header : stand_in_header(name);
}

static bool is_fixed(const struct source *source, const char *path)
{
    char collapsed[PATH_MAX];
    for (size_t i = 0; i < source->desc.fixed_directory_count; i++) {
        const char *rest = path_below(path, source->desc.fixed_directories[i]);
        if (!rest)
            continue;
        memcpy(collapsed, rest, strlen(rest) + 1);
        path_collapse(collapsed);
        if (strncmp(collapsed, "..", 2) != 0)
            return true;
    }
    return false;
}

bool roots_is_raw(const struct roots *roots, const char *path)
{
    const struct options *options = &roots->source->options;
    for (size_t i = 0; i < options->passed_count && path[0] == '/'; i++) {
        const char *text = options->passed[i].text, *named = strstr(text, path);
        if (named && text[1] != 'D' && strchr(", ", named[strlen(path)]))
            return true;
    }
    return false;
}

/* NVIDIA's headers, and those in fixed directories, are looked at once for the whole cache. */
static struct seen_files *seen_files_for(const struct roots *roots, uint32_t root, const char *name, const char *path)
{
    struct source *source = roots->source;
    if (root == ROOT_TOOLKIT && toolkit_owns_name(name))
        return &source->shared->toolkit;
    if (root == ROOT_ABSOLUTE && roots_is_raw(roots, path))
        return &source->raw_files;
    return is_fixed(source, path) ? &source->shared->fixed : &source->files;
}

static kiln_status is_toolkit_directory(const struct roots *roots, const char *directory, char *answer)
{
    struct file_state own, theirs;
    TRY(seen_files_look(seen_files_for(roots, ROOT_DIRECTORY, "", directory), directory, DETAIL_PRESENCE, NULL, &own));
    for (size_t i = 0; own.presence != PRESENCE_ABSENT && i < roots->toolkit->include_directory_count; i++) {
        TRY(seen_files_look(&roots->source->shared->toolkit, roots->toolkit->include_directories[i], DETAIL_PRESENCE,
                            NULL, &theirs));
        if (file_id_equal(own.id, theirs.id))
            *answer = true;
    }
    if (*answer)
        file_state_pin(&own, DETAIL_PRESENCE, true);
    return KILN_OK;
}

kiln_status roots_open(struct roots *roots, struct source *source, const struct toolkit *toolkit_or_null)
{
    *roots = (struct roots){.source = source, .toolkit = toolkit_or_null};
    seen_files_enter(&source->files);
    seen_files_enter(&source->raw_files);
    for (size_t i = 0; i < source->options.directory_count; i++) {
        char duplicate = false;
        if (toolkit_or_null)
            TRY(is_toolkit_directory(roots, source->options.directories[i], &duplicate));
        buffer_append(&roots->duplicates, &duplicate, 1);
    }
    return buffer_status(&roots->duplicates);
}

void roots_close(struct roots *roots)
{
    buffer_free(&roots->duplicates);
    seen_files_leave(&roots->source->raw_files);
    seen_files_leave(&roots->source->files);
}

size_t roots_count(const struct roots *roots)
{
    return ROOT_DIRECTORY + roots->source->options.directory_count + roots->source->options.forced_count;
}

static void hash_option_macro(const struct options *options, const char *macro, struct hasher *hasher)
{
    size_t size = strlen(macro);
    const char *last = "";
    for (const char *line = options->macros; *line; line = strchr(line, '\n') + 1) {
        const char *name = strchr(line, ' ') + 1;
        if (strncmp(name, macro, size) == 0 && strchr(" \n", name[size]))
            last = line[1] == 'd' ? line : "";
    }
    hasher_bytes(hasher, last, strcspn(last, "\n"));
    hasher_number(hasher, word_list_has(options->unknown_macros, macro, size));
}

/* False if the name is none of those in roots.h. */
static bool hash_circumstance(const struct source *source, const char *name, struct hash *out)
{
    const struct options *options = &source->options;
    struct hasher hasher;
    hasher_start(&hasher, "circumstance");
    if (strcmp(name, READING_NAME) == 0) {
        hasher_hash(&hasher, stand_ins_hash());
        hasher_number(&hasher, options_have(options, RELAXED_CONSTEXPR_OPTION));
    } else if (strcmp(name, FILE_NAMES_NAME) == 0) {
        hasher_strings(&hasher, (const char *[]){source->desc.name, source->directory ? source->directory : ""}, 2);
        hasher_strings(&hasher, options->directories, options->directory_count);
        hasher_strings(&hasher, options->forced, options->forced_count);
    } else if (string_starts_with(name, OPTION_MACRO_NAME)) {
        hash_option_macro(options, name + strlen(OPTION_MACRO_NAME), &hasher);
    } else {
        return false;
    }
    *out = hasher_finish(&hasher);
    return true;
}

struct root_question {
    uint32_t root;
    const char *name;
    enum detail detail;
    const struct contents *hint;
};

static void locate_nothing(struct located *out)
{
    out->exists = out->folder_is_absent = false;
    out->state = (struct file_state){0};
    out->path[0] = '\0';
}

/* One look at a missing first folder answers for all below it, as for the hundreds of names under "cuda/". */
static kiln_status look_in(const struct roots *roots, const char *directory, size_t size,
                           const struct root_question *question, struct located *out)
{
    size -= size > 0 && directory[size - 1] == '/';
    const char *name = question->name + (question->name[0] == '/');
    if (size + strlen(name) + 2 > sizeof out->path)
        return KILN_OK;
    char *below = mempcpy(out->path, directory, size);
    *below++ = '/';
    memcpy(below, name, strlen(name) + 1);
    struct seen_files *files = seen_files_for(roots, question->root, name, out->path);

    char *slash = strchr(below, '/');
    if (slash) {
        *slash = '\0';
        TRY(seen_files_look(seen_files_for(roots, question->root, below, out->path), out->path, DETAIL_PRESENCE, NULL,
                            &out->state));
        *slash = '/';
        out->folder_is_absent = out->state.presence == PRESENCE_ABSENT;
        if (out->folder_is_absent)
            return KILN_OK;
    }
    TRY(seen_files_look(files, out->path, question->detail, question->hint, &out->state));
    out->exists = out->state.presence == PRESENCE_FILE;
    return KILN_OK;
}

kiln_status roots_look_in_toolkit(const struct roots *roots, size_t index, const char *name, struct located *out)
{
    const char *directory = roots->toolkit->include_directories[index];
    locate_nothing(out);
    return look_in(roots, directory, strlen(directory),
                   &(struct root_question){ROOT_TOOLKIT, name, DETAIL_PRESENCE, NULL}, out);
}

kiln_status roots_look(const struct roots *roots, uint32_t root, const char *name, enum detail detail,
                       const struct contents *hint_or_null, struct located *out)
{
    const struct options *options = &roots->source->options;
    const struct root_question question = {root, name, detail, hint_or_null};
    locate_nothing(out);

    if (root == ROOT_STANDARD) {
        const struct standard_header *header = roots_standard_header(name);
        out->exists = header || hash_circumstance(roots->source, name, &out->state.contents.hash);
        if (header)
            out->state.contents.hash = hash_bytes(header->text, strlen(header->text));
        return KILN_OK;
    }
    if (root == ROOT_TOOLKIT && stand_in_is_torchs(name)) {
        const char *directory = roots->toolkit ? roots->toolkit->torch_directory : NULL;
        return directory ? look_in(roots, directory, strlen(directory), &question, out) : KILN_OK;
    }
    if (root == ROOT_TOOLKIT) {
        for (size_t i = 0; roots->toolkit && i < roots->toolkit->include_directory_count && !out->exists; i++) {
            const char *directory = roots->toolkit->include_directories[i];
            TRY(look_in(roots, directory, strlen(directory), &question, out));
        }
        return KILN_OK;
    }
    if (root < ROOT_DIRECTORY) {
        const char *directory = root == ROOT_ABSOLUTE ? "/" : roots->source->directory;
        return directory ? look_in(roots, directory, strlen(directory), &question, out) : KILN_OK;
    }

    size_t index = root - ROOT_DIRECTORY;
    if (index >= options->directory_count) {
        const char *forced = options->forced[index - options->directory_count];
        return forced[0] == '/' ? look_in(roots, forced, (size_t)(path_base(forced) - forced), &question, out)
                                : KILN_OK;
    }
    /* Naming the toolkit's directory makes only the other headers there the caller's. If it is /usr/include, the
     * host's C headers are among those, and NVRTC cannot compile them. */
    if (roots->duplicates.data[index] && (toolkit_owns_name(name) || standard_find(name)))
        return KILN_OK;
    return look_in(roots, options->directories[index], strlen(options->directories[index]), &question, out);
}
