#include "store/older_bundle.h"

#include "base/table.h"
#include "nvcc/spelling.h"
#include "options/options.h"

#include <stdlib.h>
#include <string.h>

/* The names of an entry, as its caption has them. */
struct stored_names {
    struct hash folded;
    const char *text;
};

struct older_bundle {
    struct bundle *bundle;
    struct buffer captions, names; /* the names are in the order of compare_names */
    atomic_bool warned;
};

/* ---- Names ---- */

static const char *replace_all(struct arena *arena, const char *text, const char *from, const char *to)
{
    struct buffer out = {0};
    for (const char *at; text && (at = strstr(text, from)); text = at + strlen(from))
        buffer_printf(&out, "%.*s%s", (int)(at - text), text, to);
    buffer_printf(&out, "%s", text ? text : "");
    return arena_take(arena, &out);
}

/* Equal for the spellings that one caller's name has had. The host's long was long long. */
static struct hash fold(const char *names)
{
    struct arena arena = {0};
    struct buffer spelt = {0};
    struct own_types types;
    own_types_init(&types, true);
    const char *text = names[0] && spelling_resolve(names, &types, &spelt) == KILN_OK ? spelt.data : names;
    text = replace_all(&arena, text, "long long", "long");
    text = replace_all(&arena, text, "(long)", "");
    text = replace_all(&arena, text, "(unsigned long)", "");
    struct hash hash = hash_bytes(text, text ? strlen(text) : 0);
    buffer_free(&spelt);
    arena_free(&arena);
    return hash;
}

static int compare_names(const void *left, const void *right)
{
    const struct stored_names *a = left, *b = right;
    int order = memcmp(&a->folded, &b->folded, sizeof a->folded);
    return order || !a->text ? order : strcmp(a->text, b->text);
}

static kiln_status list_names(struct older_bundle *older)
{
    TRY(bundle_read_captions(older->bundle, &older->captions));
    struct reader reader = {.data = older->captions.data, .size = older->captions.size};
    while (reader.size > 0 && !reader.failed) {
        const char *text = caption_decode(&reader).names;
        if (!reader.failed && text[0])
            buffer_append(&older->names, &(struct stored_names){fold(text), text}, sizeof(struct stored_names));
    }
    if (older->names.size > 0)
        qsort(older->names.data, older->names.size / sizeof(struct stored_names), sizeof(struct stored_names),
              compare_names);
    return buffer_status(&older->names);
}

kiln_status older_bundle_open(struct bundle *bundle, struct older_bundle **out)
{
    *out = NULL;
    if (bundle->header.version == CODE_VERSION)
        return KILN_OK;
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->bundle = bundle;
    /* With damaged captions, it still serves what it has under the very names that are asked for. */
    return list_names(*out) == KILN_ERROR_NO_MEMORY ? KILN_ERROR_NO_MEMORY : KILN_OK;
}

void older_bundle_close(struct older_bundle *older_or_null)
{
    if (!older_or_null)
        return;
    buffer_free(&older_or_null->captions);
    buffer_free(&older_or_null->names);
    free(older_or_null);
}

/* Takes over the image, and gives one with the wanted names in place of the stored. */
static struct image *rename_kernels(struct image *image, const struct image_id *stored, const struct image_id *wanted)
{
    struct arena arena = {0};
    struct image *renamed = NULL, contents = {.kind = image->kind,
                                              .arch = image->arch,
                                              .code = image->code,
                                              .code_size = image->code_size,
                                              .log = image->log,
                                              .name_count = image_names_and_notes(image)};
    struct lowered_name *names = arena_copy(&arena, image->names, contents.name_count * sizeof *names);
    for (size_t i = 0; names && i < contents.name_count; i++) {
        const char *prefix = i < image->name_count ? "" : SIGNATURE_PREFIX;
        for (size_t j = 0; j < wanted->name_count; j++)
            if (string_starts_with(image->names[i].expression, prefix) &&
                strcmp(image->names[i].expression + strlen(prefix), stored->names[j]) == 0)
                names[i].expression = arena_printf(&arena, "%s%s", prefix, wanted->names[j]);
    }
    contents.names = names;
    if (!arena.failed && image_create(&contents, &renamed) == KILN_OK)
        renamed->as_bundled = image_retain(image);
    image_release(image);
    arena_free(&arena);
    return renamed;
}

/* ---- Hashes ---- */

/* For a dtype in a kernel's name, Python made a program that included the type's header first. */
static const struct {
    const char *stem, *header;
} dtype_headers[] = {{"__half", "cuda_fp16.h"},
                     {"__nv_bfloat16", "cuda_bf16.h"},
                     {"__nv_fp8_", "cuda_fp8.h"},
                     {"cuda::std::complex", "cuda/std/complex"}};

/* The ways in which a source's hash may have differed, as bits. Those for the headers follow. */
enum { WHOLE_OPTIONS = 1, NO_FORWARDED_DIRECTORIES = 2, ASSERTS = 4, LONG_LONG = 8, FIRST_HEADER = 16 };

static unsigned possible_ways(const struct image_id *id)
{
    const struct options *options = source_options(id->source);
    unsigned ways = ASSERTS | (options->forwarded_directory_count ? NO_FORWARDED_DIRECTORIES : 0) |
                    (source_description(id->source)->kernel_count ? LONG_LONG : 0);
    for (size_t i = 0; i < options->passed_count; i++)
        ways |= options->passed[i].whole ? WHOLE_OPTIONS : 0;
    for (size_t i = 0; i < COUNT_OF(dtype_headers) && id->name_count == 1; i++)
        ways |= strstr(id->names[0], dtype_headers[i].stem) ? (unsigned)FIRST_HEADER << i : 0;
    return ways;
}

static const char *with_long_long(struct arena *arena, const char *name)
{
    name = replace_all(arena, replace_all(arena, name, "(kiln::int64)", ""), "(kiln::size)", "");
    return replace_all(arena, replace_all(arena, name, "kiln::int64", "long long"), "kiln::size", "unsigned long long");
}

static struct hash hash_in_ways(const struct source *source, unsigned ways)
{
    const kiln_program_desc *desc = source_description(source);
    const struct options *now = source_options(source);
    struct arena arena = {0};
    struct input_option *passed = arena_allocate(&arena, now->passed_count * sizeof *passed);
    const char **forced = arena_allocate(&arena, (now->forced_count + COUNT_OF(dtype_headers)) * sizeof *forced);
    const char **kernels = arena_allocate(&arena, desc->kernel_count * sizeof *kernels);
    struct options then = {.passed = passed,
                           .forced = forced,
                           .suffix = now->suffix,
                           .files = now->files,
                           .directory_count = now->directory_count -
                                              (ways & NO_FORWARDED_DIRECTORIES ? now->forwarded_directory_count : 0)};
    for (size_t i = 0; passed && i < now->passed_count; i++) {
        struct input_option option = now->passed[i];
        option.text = ways & WHOLE_OPTIONS && option.whole ? option.whole : option.text;
        if (option.text[0])
            passed[then.passed_count++] = option;
    }
    for (size_t i = 0; forced && i < now->forced_count; i++)
        forced[then.forced_count++] = now->forced[i];
    for (size_t i = 0; forced && i < COUNT_OF(dtype_headers); i++)
        if (ways & (unsigned)FIRST_HEADER << i)
            forced[then.forced_count++] = dtype_headers[i].header;
    for (size_t i = 0; kernels && i < desc->kernel_count; i++)
        kernels[i] = ways & LONG_LONG ? with_long_long(&arena, desc->kernels[i]) : desc->kernels[i];
    struct source_variant variant = {&then, kernels, ways & ASSERTS ? "asserts" : NULL};
    struct hash hash = arena.failed ? (struct hash){0} : source_hash_with(source, &variant);
    arena_free(&arena);
    return hash;
}

/* ---- Finding ---- */

static struct image *find_under(struct store *store, struct image_id id, struct hash hash, struct buffer *why_or_null)
{
    struct buffer manifest = {0}, ignored = {0};
    id.older_hash = &hash;
    struct image *image = index_find_image(store, &id, &manifest, why_or_null ? why_or_null : &ignored);
    buffer_free(&manifest);
    buffer_free(&ignored);
    return image;
}

static struct image *find_named(struct store *store, const struct image_id *id, struct buffer *why_or_null)
{
    if (!id->source) {
        struct image *image = find_under(store, *id, id->link, why_or_null);
        return image ? image : find_under(store, *id, id->bare_link, NULL);
    }
    struct image *image = find_under(store, *id, source_hash(id->source), why_or_null);
    for (unsigned possible = possible_ways(id), ways = 1; ways <= possible && !image; ways++)
        image = ways & ~possible ? NULL : find_under(store, *id, hash_in_ways(id->source, ways), NULL);
    return image;
}

static struct image *find_renamed(struct store *store, const struct image_id *id, const char *stored_names)
{
    struct arena arena = {0};
    const char **names = arena_allocate(&arena, id->name_count * sizeof *names);
    char *rest = arena_string(&arena, stored_names);
    struct image_id stored = *id;
    stored.names = names;
    for (stored.name_count = 0; names && rest && stored.name_count < id->name_count; rest += rest != NULL)
        names[stored.name_count++] = strsep(&rest, ";");
    struct image *image = stored.name_count == id->name_count ? find_named(store, &stored, NULL) : NULL;
    image = image ? rename_kernels(image, &stored, id) : NULL;
    arena_free(&arena);
    return image;
}

static struct image *find_respelt(const struct older_bundle *older, const struct image_id *id)
{
    const struct stored_names *first = (const struct stored_names *)older->names.data;
    size_t count = older->names.size / sizeof *first;
    struct buffer text = {0};
    for (size_t i = 0; i < id->name_count; i++)
        buffer_printf(&text, "%s%s", i ? "; " : "", id->names[i]);
    struct stored_names wanted = {fold(buffer_text(&text)), NULL};
    buffer_free(&text);

    const struct stored_names *start = count ? bsearch(&wanted, first, count, sizeof wanted, compare_names) : NULL;
    while (start && start > first && compare_names(&wanted, start - 1) == 0)
        start--;
    struct image *image = NULL;
    for (const struct stored_names *at = start; at && at < first + count && !image && !compare_names(&wanted, at); at++)
        if (at == start || strcmp(at->text, at[-1].text) != 0)
            image = find_renamed(&older->bundle->store, id, at->text);
    return image;
}

/* A link's key covers its fragments' code, so a host with no linker needs those from the bundle too. */
static bool can_build(const struct image_id *id)
{
    return id->toolkit && (id->toolkit->linker_path || (id->source && id->output == OUTPUT_MODULE));
}

struct image *older_bundle_find(struct older_bundle *older, const struct image_id *id, struct buffer *why)
{
    struct bundle *bundle = older->bundle;
    if (can_build(id) && !id->is_sealed) {
        if (!atomic_exchange(&older->warned, true))
            common_log(bundle->common, KILN_LOG_WARNING,
                       "%s is passed over, since an older kiln made it and read some sources otherwise. Make it again, "
                       "or seal the cache to use it",
                       bundle->name);
        buffer_printf(why, "%s%s is from an older kiln", why->size ? "; " : "", bundle->name);
        return NULL;
    }
    struct image *image = find_named(&bundle->store, id, why);
    image = image ? image : find_respelt(older, id);
    if (image)
        ++*bundle->store.hits;
    return image;
}
