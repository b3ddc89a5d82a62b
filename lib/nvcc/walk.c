/* Follows a program's directives in order, as a preprocessor would, to find its files and what is read of each.
 *
 * Where a condition is unknown it takes every branch, each from the same start. Afterwards, any macro that one of them
 * changed is unknown. */
#include "nvcc/code.h"

#include "nvcc/stand_ins.h"
#include "options/options.h"
#include "stdlib/standard.h"

enum {
    MAX_DEPTH = 200, /* of includes and conditions together */
    FREE_STEPS = 1 << 18,
    STEPS_PER_DIRECTIVE = 16,
};

/* Without PyTorch, these are all that a program gets of its macros. */
#define TORCH_SPACES                                                                                                   \
    "#define C10_HOST_DEVICE __host__ __device__\n#define C10_DEVICE __device__\n#define C10_HOST __host__\n"

struct change {
    struct word *word;
    struct macro_state state;
};

struct walk {
    struct code *code;
    struct buffer undo; /* the changes within unknown conditions, each with the state before it */
    unsigned depth, unknown_depth;
    size_t steps, allowed_steps; /* past that, each file is taken whole, and once */
};

static void walk_directives(struct walk *walk, struct directive *from, const struct directive *to);

static void set_state(struct walk *walk, struct word *word, struct macro_state state)
{
    if (walk->unknown_depth > 0)
        buffer_append(&walk->undo, &(struct change){word, word->state}, sizeof(struct change));
    word->state = state;
    walk->steps++;
}

static bool is_lost(const struct walk *walk)
{
    return walk->depth >= MAX_DEPTH || walk->steps > walk->allowed_steps || walk->code->arena->failed;
}

/* ---- Conditions ---- */

/* Moves the changes since the mark to the list, each with the state after it. */
static void undo_branch(struct walk *walk, size_t mark, struct buffer *changes)
{
    while (walk->undo.size > mark) {
        struct change change;
        memcpy(&change, walk->undo.data + walk->undo.size - sizeof change, sizeof change);
        buffer_truncate(&walk->undo, walk->undo.size - sizeof change);
        buffer_append(changes, &(struct change){change.word, change.word->state}, sizeof change);
        change.word->state = change.state;
    }
}

static void forget_changed(struct walk *walk, struct buffer *changes, const struct word *doubt)
{
    const struct change *list = (const struct change *)changes->data;
    for (size_t i = 0; i < changes->size / sizeof *list; i++) {
        const struct word *its_doubt = list[i].state.doubt ? list[i].state.doubt : list[i].word->state.doubt;
        set_state(walk, list[i].word, (struct macro_state){.kind = MACRO_MAYBE, .doubt = doubt ? doubt : its_doubt});
    }
    walk->code->arena->failed |= changes->failed;
    buffer_free(changes);
}

static void walk_unknown_branch(struct walk *walk, struct directive *from, const struct directive *to,
                                struct buffer *changes)
{
    size_t mark = walk->undo.size;
    walk->unknown_depth++;
    walk_directives(walk, from, to);
    walk->unknown_depth--;
    undo_branch(walk, mark, changes);
}

/* After "#ifndef X", "#define X" and "#endif", X is defined either way. */
static void note_default(struct walk *walk, const struct directive *test)
{
    struct word *word = test->tokens[0].word;
    if (token_is(test->keyword, "ifndef") && test->next && test->next->kind == DIRECTIVE_DEFINE &&
        test->next->name.word == word && word->state.kind == MACRO_MAYBE && test->partner &&
        test->partner->kind == DIRECTIVE_ENDIF && (test->next->next == test->partner || word->is_guard))
        set_state(walk, word, (struct macro_state){.kind = MACRO_DEFINED, .doubt = word->state.doubt});
}

/* Returns the #endif, or NULL. */
static struct directive *walk_conditional(struct walk *walk, struct directive *first)
{
    struct buffer changes = {0};
    const struct word *doubt = NULL;
    bool is_done = false, is_known = true;
    struct directive *branch = first;
    for (; branch && branch->kind != DIRECTIVE_ENDIF; branch = branch->partner) {
        enum truth truth = is_done ? TRUTH_FALSE : condition_evaluate(walk->code, branch);
        branch->is_live = true;
        if (truth == TRUTH_FALSE)
            continue;
        is_done = truth == TRUTH_TRUE;
        is_known &= is_done;
        doubt = doubt ? doubt : branch->doubt;
        branch->may_hold = true;
        branch->surely_holds |= is_known && walk->unknown_depth == 0;
        if (is_known)
            walk_directives(walk, branch->next, branch->partner);
        else
            walk_unknown_branch(walk, branch->next, branch->partner, &changes);
    }
    forget_changed(walk, &changes, doubt);
    note_default(walk, first);
    if (branch)
        branch->is_live = true;
    return branch;
}

/* For nesting or repetition beyond the bounds. NVRTC will show which files this misses. */
static void take_whole(struct walk *walk, struct directive *from, const struct directive *to)
{
    for (struct directive *directive = from; directive != to; directive = directive->next) {
        directive->is_live = directive->may_hold = true;
        walk->code->includes_unread |= directive->kind == DIRECTIVE_INCLUDE;
        if (directive->name.word)
            set_state(walk, directive->name.word, (struct macro_state){.kind = MACRO_MAYBE});
    }
}

/* ---- Includes ---- */

static struct code_file *find_file(struct walk *walk, const struct found_header *found)
{
    struct code *code = walk->code;
    struct code_file *file = NULL;
    if (found->identity)
        HASH_FIND(hh, code->by_identity, &found->identity, sizeof found->identity, file);
    if (file || !found->text || !(file = code_add_file(code, found)))
        return file;
    walk->allowed_steps += STEPS_PER_DIRECTIVE * file->directive_count;
    if (found->identity) {
        HASH_ADD(hh, code->by_identity, found.identity, sizeof found->identity, file);
        code->arena->failed |= !HASH_ADDED(file);
    }
    return file;
}

static void walk_file(struct walk *walk, struct code_file *file_or_null)
{
    struct code_file *file = file_or_null;
    if (!file || file->once.state.kind == MACRO_DEFINED || (file->was_walked && is_lost(walk)))
        return;
    file->was_walked = true;
    if (file->once.state.kind != MACRO_MAYBE) {
        file->is_certain |= walk->unknown_depth == 0;
        walk_directives(walk, file->directives, NULL);
        return;
    }
    struct buffer changes = {0};
    walk_unknown_branch(walk, file->directives, NULL, &changes);
    forget_changed(walk, &changes, NULL);
    set_state(walk, &file->once, (struct macro_state){.kind = MACRO_DEFINED});
}

static void note_host_header(struct walk *walk, const char *name_or_null, bool for_sure)
{
    int index = name_or_null ? host_header_find(name_or_null) : -1;
    struct word *header = index >= 0 ? &walk->code->host_headers[index] : NULL;
    if (header && header->state.kind != MACRO_DEFINED)
        set_state(walk, header, (struct macro_state){.kind = for_sure ? MACRO_DEFINED : MACRO_MAYBE});
}

static void note_host_headers(struct walk *walk, const char *names, bool for_sure)
{
    for (const char *at = names; *at; at = strchr(at, ' ') + 1)
        note_host_header(walk, arena_copy(walk->code->arena, at, strcspn(at, " ")), for_sure);
}

static void note_stand_in(struct walk *walk, const struct stand_in *stand_in, const char *name)
{
    struct code *code = walk->code;
    size_t known = 0;
    while (known < code->hidden_count && code->hidden[known] != stand_in->macros)
        known++;
    if (known == code->hidden_count && known < MAX_HIDDEN_LISTS && stand_in->macros[0])
        code->hidden[code->hidden_count++] = stand_in->macros;
    code->includes_unlisted |= !stand_in->macros[0] && host_header_find(name) < 0;
    note_host_headers(walk, stand_in->includes, true);
}

static void note_outside(struct walk *walk, const char *name)
{
    struct code *code = walk->code;
    const struct stand_in *stand_in = stand_in_for_host(name);
    bool is_library = stand_in_is_library(name);
    code->includes_standard |= standard_find(name) || stand_in;
    code->includes_library |= is_library;
    code->includes_cutlass |= stand_in_is_cutlass(name);
    code->needs_default_device |=
        stand_in_is_cutlass(name) ||
        (code->dialect == DIALECT_NVCC && word_list_has("thrust/complex.h thrust/random.h ", name, strlen(name)));
    code->includes_unread |= !stand_in && !is_library && !standard_find(name) && !stand_in_is_nvidias(name);
    if (stand_in)
        note_stand_in(walk, stand_in, name);
    if (is_library)
        note_host_headers(walk, "iostream cstdint cfloat cassert ", false);
    note_host_header(walk, name, true);
}

/* Under `#ifndef CUDA_VERSION`, <cuda.h> is read here or has been before. */
static bool is_only_skipped_if_read(const struct directive *include, const char *name)
{
    const struct directive *before = include->file->directives;
    if (strcmp(name, "cuda.h") != 0)
        return false;
    while (before && before->next != include)
        before = before->next;
    size_t at = !before ? 0 : token_is(before->keyword, "ifndef") ? 0 : 2;
    if (!before || before->count <= at ||
        (at > 0 && !(code_token_has_mark(before->tokens, "!") && code_token_is(before->tokens + 1, "defined"))))
        return false;
    at += at + 1 < before->count && code_token_has_mark(before->tokens + at, "(");
    return code_token_is(before->tokens + at, "CUDA_VERSION");
}

static void walk_text(struct walk *walk, struct buffer *text, struct code_file **out)
{
    *out = find_file(walk, &(struct found_header){.text = arena_take(walk->code->arena, text), .path = ""});
    walk_file(walk, *out);
}

/* Puts the headers for the device that a stand-in for one of PyTorch's would have included before it. */
static void bring_torchs(struct walk *walk, struct directive *include, const char *name)
{
    struct code *code = walk->code;
    const struct reading_request *request = code->request;
    struct buffer lines = {0}, spaces = {0};
    for (const char *at = code->torch.headers ? stand_in_torch_brings(name) : ""; *at; at = strchr(at, ' ') + 1) {
        const char *brought = arena_copy(code->arena, at, strcspn(at, " "));
        struct found_header found = {0};
        if (brought && stand_in_is_torchs(brought))
            found = request->find_torchs(request->user, brought);
        else if (brought && code->torch.driver_types)
            found = request->find(request->user, brought, false, include->file->found.path);
        if (found.text) {
            buffer_printf(&lines, "#include <%s>\n", brought);
            walk_file(walk, find_file(walk, &found));
        }
    }
    if (code->torch.spaces) {
        struct code_file *file;
        buffer_printf(&lines, TORCH_SPACES);
        buffer_printf(&spaces, TORCH_SPACES);
        walk_text(walk, &spaces, &file);
    }
    if (lines.size > 0)
        include->replacement = arena_printf(code->arena, "%s#include <%s>\n", lines.data, name);
    code->arena->failed |= lines.failed;
    buffer_free(&lines);
}

/* Returns the header, if it is one to read. */
static struct found_header follow_torchs(struct walk *walk, struct directive *include, const char *name)
{
    struct code *code = walk->code;
    struct found_header found = {0};
    code->includes_torch = true;
    code->includes_torchs_for_device |= stand_in_is_torchs_for_device(name);
    if (code->torch.headers && stand_in_is_torchs_for_device(name))
        found = code->request->find_torchs(code->request->user, name);
    if (found.text)
        note_outside(walk, name);
    else if (!include->file->found.is_torchs)
        bring_torchs(walk, include, name);
    return found;
}

static void walk_include(struct walk *walk, struct directive *include)
{
    struct code *code = walk->code;
    const struct reading_request *request = code->request;
    bool quoted;
    const char *name = condition_header_name(code, include, &quoted);
    if (!name || !token_is(include->keyword, "include")) {
        code->includes_unread = true;
        return;
    }
    if (include->file->found.is_torchs && torch_includes_on_demand(name)) {
        include->outside_name = name;
        return;
    }
    struct found_header found = request->find(request->user, name, quoted, include->file->found.path);
    if (!found.is_users && stand_in_is_host_code(name, code->default_device)) {
        code->includes_host_header = true;
        code->surely_includes_host_header |=
            walk->unknown_depth == 0 || (walk->unknown_depth == 1 && is_only_skipped_if_read(include, name));
    }
    if (!found.text && stand_in_is_torchs(name))
        found = follow_torchs(walk, include, name);
    if (found.text) {
        include->included = find_file(walk, &found);
        walk_file(walk, include->included);
    } else {
        include->outside_name = name;
        note_outside(walk, name);
    }
}

/* ---- All directives ---- */

static void walk_macro(struct walk *walk, struct directive *directive)
{
    struct word *word = directive->name.word;
    bool defines = directive->kind == DIRECTIVE_DEFINE;
    set_state(walk, word,
              (struct macro_state){defines ? MACRO_DEFINED : MACRO_UNDEFINED, defines ? directive : NULL, NULL});
    word->is_users_macro |= directive->file->found.is_users;
    if (directive->file == walk->code->builtins && string_starts_with(word->text, "__"))
        word->traits |= TRAIT_RENAMED;
}

static void walk_pragma(struct walk *walk, struct directive *pragma)
{
    struct word *macro = pushed_macro_named(walk->code, pragma);
    if (macro)
        set_state(walk, macro, pushed_macro_follow(walk->code, pragma, macro));
    if (code_token_is(pragma->tokens, "once"))
        set_state(walk, &pragma->file->once, (struct macro_state){.kind = MACRO_DEFINED});
}

static void walk_directives(struct walk *walk, struct directive *from, const struct directive *to)
{
    walk->depth++;
    for (struct directive *directive = from; directive && directive != to;
         directive = directive ? directive->next : NULL) {
        if (is_lost(walk)) {
            take_whole(walk, directive, to);
            break;
        }
        walk->steps++;
        directive->is_live = true;
        directive->is_certain |= walk->unknown_depth == 0;
        if (directive->kind == DIRECTIVE_IF)
            directive = walk_conditional(walk, directive);
        else if (directive->kind == DIRECTIVE_INCLUDE)
            walk_include(walk, directive);
        else if (directive->name.word)
            walk_macro(walk, directive);
        else if (directive->kind == DIRECTIVE_PRAGMA)
            walk_pragma(walk, directive);
    }
    walk->depth--;
}

/* ---- What comes before the text ---- */

static void walk_builtins(struct walk *walk)
{
    struct code *code = walk->code;
    const struct options *options = code->request->options;
    struct word *arch = code_word(code, "__CUDA_ARCH__", strlen("__CUDA_ARCH__"));
    struct code_file *file;
    struct buffer text = {0};
    if (arch)
        arch->state.kind = MACRO_DEFINED;
    buffer_printf(&text, "#define __CUDACC__ 1\n#define __CUDACC_RTC__ 1\n#define __LP64__ 1\n");
    buffer_printf(&text, "#%s __KILN_AS_NVCC\n", code->dialect == DIALECT_NVCC ? "define" : "undef");
    buffer_printf(&text,
                  "#define __align__(n) __attribute__((aligned(n)))\n#define __builtin_align__(n) __align__(n)\n");
#if defined(__x86_64__)
    buffer_printf(&text, "#define __KILN_X86_64\n");
#else
    buffer_printf(&text, "#undef __KILN_X86_64\n");
#endif
    if (options_standard(options) && !word_list_has(options->unknown_macros, "__cplusplus", strlen("__cplusplus")))
        buffer_printf(&text, "#define __cplusplus %ldL\n", options_standard(options));
    walk_text(walk, &text, &file);
    if (code->dialect != DIALECT_RAW) {
        buffer_printf(&text, "%s%s", stand_in_header(GNU_NAME)->text, options->macros);
        walk_text(walk, &text, &code->builtins);
    }
    if (code->dialect == DIALECT_NVCC)
        note_host_header(walk, HOST_BASELINE, true);
}

/* NVRTC takes every -U after every -D. */
static void walk_options(struct walk *walk)
{
    const struct options *options = walk->code->request->options;
    struct code_file *file;
    struct buffer text = {0};
    for (const char *kind = "DU"; *kind; kind++) {
        for (const struct input_option *option = options->passed; option < options->passed + options->passed_count;
             option++) {
            const char *name = option->text + 2, *value = strchrnul(name, '=');
            if (option->text[1] != *kind)
                continue;
            buffer_printf(&text, "#if __CUDA_ARCH__ >= %d\n#%s %.*s %.*s\n#endif\n", option->min_sm * 10,
                          *kind == 'D' ? "define" : "undef", (int)(value - name), name,
                          *value ? (int)strcspn(value + 1, "\n") : 1, *value ? value + 1 : "1");
        }
    }
    walk_text(walk, &text, &file);
    for (const struct directive *directive = file ? file->directives : NULL; directive; directive = directive->next) {
        if (directive->name.word) {
            directive->name.word->is_from_option = directive->name.word->is_users_macro = true;
            directive->name.word->traits &= ~(unsigned)TRAIT_RENAMED;
        }
    }
}

void code_walk(struct code *code)
{
    const struct reading_request *request = code->request;
    struct walk walk = {.code = code, .allowed_steps = FREE_STEPS};
    walk_builtins(&walk);
    walk_options(&walk);
    code->includes_unread = request->missed_count > 0;
    for (size_t i = 0; i < request->forced_count; i++) {
        code->includes_unread |= !request->forced[i].text;
        walk_file(&walk, find_file(&walk, &request->forced[i]));
    }
    code->main = find_file(&walk, &request->main);
    walk_file(&walk, code->main);

    /* Nothing is known of where these are included. */
    for (size_t i = 0; i < request->missed_count; i++) {
        struct code_file *file = find_file(&walk, &request->missed[i]);
        if (file && !file->was_walked)
            take_whole(&walk, file->directives, NULL);
    }
    code->arena->failed |= walk.undo.failed;
    buffer_free(&walk.undo);
    HASH_CLEAR(hh, code->by_identity);
}
