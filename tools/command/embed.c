/* kiln embed */
#include "base/bounds.h"
#include "base/file.h"
#include "fatal.h"
#include "output.h"
#include "store/bundle.h"
#include "subcommands.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>

struct embedding {
    struct buffer text;
    struct buffer inputs; /* as a Makefile lists them */
};

/* A question mark could start a trigraph. */
static void append_literal(struct buffer *out, const char *bytes, size_t size)
{
    buffer_printf(out, "\"");
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)bytes[i];
        if (byte >= ' ' && byte <= '~' && !strchr("\"\\?", byte))
            buffer_append(out, &byte, 1);
        else
            buffer_append(
                out, (char[]){'\\', (char)('0' + byte / 64), (char)('0' + byte / 8 % 8), (char)('0' + byte % 8)}, 4);
        if (i % 100 == 99)
            buffer_printf(out, "\"\n\"");
    }
    buffer_printf(out, "\"");
}

static void append_for_make(struct buffer *out, const char *path)
{
    if (strchr(path, '\n'))
        die(EXIT_FAILURE, "a build cannot track \"%s\", whose name has a line break", path);
    for (; *path; path++)
        buffer_printf(out, "%s%c", strchr(" #", *path) ? "\\" : *path == '$' ? "$" : "", *path);
    buffer_printf(out, " ");
}

static struct buffer read_input(const char *path, size_t limit)
{
    struct buffer bytes = {0};
    int error = file_read(AT_FDCWD, path, limit, &bytes, NULL);
    if (error)
        die(EXIT_FAILURE, "cannot read %s: %s", path, error_text(error));
    return bytes;
}

/* What would be refused when the application runs is refused now. */
static void embed_header(struct embedding *embedding, const char *path, const char *name)
{
    struct buffer bytes = read_input(path, MAX_TEXT_SIZE);
    kiln_header_set *set;
    must(kiln_header_set_create(&(kiln_header){name, buffer_text(&bytes), bytes.size}, 1, &set));
    kiln_header_set_release(set);
    buffer_printf(&embedding->text, "{");
    append_literal(&embedding->text, name, strlen(name));
    buffer_printf(&embedding->text, ",\n");
    append_literal(&embedding->text, bytes.data, bytes.size);
    buffer_printf(&embedding->text, ", %zu},\n", bytes.size);
    buffer_free(&bytes);
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

/* Each directory is an input too, so that a build notices a new file. */
static void embed_tree(struct embedding *embedding, const char *root, const char *name)
{
    FTS *tree = fts_open((char *[]){(char *)root, NULL}, FTS_LOGICAL | FTS_NOCHDIR, by_name);
    size_t count = 0;
    if (!tree)
        die(EXIT_FAILURE, "cannot read %s: %s", root, error_text(errno));
    buffer_printf(&embedding->text, "static const kiln_header %s[] = {\n", name);
    for (FTSENT *entry; (entry = fts_read(tree));) {
        if (entry->fts_level > 0 && entry->fts_name[0] == '.') {
            fts_set(tree, entry, FTS_SKIP);
        } else if (entry->fts_info == FTS_D) {
            append_for_make(&embedding->inputs, entry->fts_path);
        } else if (entry->fts_info == FTS_F) {
            const char *relative = entry->fts_path + strlen(root);
            append_for_make(&embedding->inputs, entry->fts_path);
            embed_header(embedding, entry->fts_path, relative + strspn(relative, "/"));
            count++;
        } else if (entry->fts_info != FTS_DP) {
            die(EXIT_FAILURE, "cannot embed %s: %s", entry->fts_path,
                entry->fts_errno ? error_text(entry->fts_errno) : "it is a loop, a broken link or no regular file");
        }
    }
    fts_close(tree);
    if (count == 0)
        die(EXIT_FAILURE, "%s holds no file", root);
    buffer_printf(&embedding->text, "};\nenum { %s_count = %zu };\n", name, count);
}

static void embed_bundle(struct embedding *embedding, const char *path, const char *name)
{
    struct bundle *bundle;
    must(bundle_open(&(kiln_bundle){.path = path}, &bundle));
    bundle_close(bundle);
    struct buffer bytes = read_input(path, INT32_MAX);
    append_for_make(&embedding->inputs, path);
    buffer_printf(&embedding->text, "static const kiln_bundle %s = {NULL,\n", name);
    append_literal(&embedding->text, bytes.data, bytes.size);
    buffer_printf(&embedding->text, ", %zu};\n", bytes.size);
    buffer_free(&bytes);
}

static bool is_identifier(const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return !*end && !isdigit((unsigned char)*name);
}

static void write_and_free(const char *path, struct buffer *bytes)
{
    must(buffer_status(bytes));
    if (path)
        write_output(path, bytes->data, bytes->size);
    buffer_free(bytes);
}

int run_embed(const struct arguments *arguments)
{
    struct embedding embedding = {0};
    struct stat info;
    if (arguments->files.count != 1 || !arguments->name || !arguments->output)
        die(EXIT_USAGE, "embed needs one directory or bundle, --name and -o");
    if (!is_identifier(arguments->name))
        die(EXIT_USAGE, "--name wants a name for a C variable, and \"%s\" is not one", arguments->name);

    const char *input = arguments->files.items[0];
    append_for_make(&embedding.inputs, arguments->output);
    buffer_truncate(&embedding.inputs, embedding.inputs.size - 1);
    buffer_printf(&embedding.inputs, ": ");
    buffer_printf(&embedding.text, "/* Written by `kiln embed`. Include it in one source file. */\n"
                                   "#pragma once\n#pragma GCC system_header\n#include <kiln.h>\n");
    bool is_tree = stat(input, &info) == 0 && S_ISDIR(info.st_mode);
    (is_tree ? embed_tree : embed_bundle)(&embedding, input, arguments->name);
    buffer_printf(&embedding.inputs, "\n");
    write_and_free(arguments->output, &embedding.text);
    write_and_free(arguments->depfile, &embedding.inputs);
    return EXIT_SUCCESS;
}
