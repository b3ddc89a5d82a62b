#include "image/ready.h"

#include "base/table.h"
#include "image/elf.h"
#include "image/fatbin.h"
#include "image/ptx.h"
#include "image/resources.h"

#include <ar.h>
#include <stdio.h>
#include <stdlib.h>

#define STARTS_WITH(data, size, magic) ((size) >= sizeof(magic) - 1 && memcmp(data, magic, sizeof(magic) - 1) == 0)

/* ---- Cubins ---- */

/* The driver is given no size, and would read past the end of a cubin that is cut short. */
static kiln_status check_cubin(const struct image *image, struct arch *arch)
{
    struct elf elf;
    bool opened = elf_open(&elf, image->code, image->code_size);
    if (image->code_size >= sizeof elf.header && elf.header.e_machine != EM_CUDA)
        return FAIL(KILN_ERROR_INVALID, "it is a program or a shared library for the host, and not a cubin; take its "
                                        "code out with `cuobjdump -xelf all`, or compile with `nvcc -fatbin`");
    if (!opened || !elf_is_whole(&elf))
        return FAIL(KILN_ERROR_INVALID, "the cubin is cut short or damaged: its tables do not fit its %zu bytes",
                    image->code_size);
    *arch = resources_arch(&elf);
    return KILN_OK;
}

static bool is_whole_cubin(const struct image *image)
{
    struct elf elf;
    return image->kind == KILN_CODE_CUBIN && elf_open(&elf, image->code, image->code_size) &&
           elf.header.e_type == ET_EXEC;
}

/* ---- PTX ---- */

static kiln_status check_ptx(const struct image *image, struct arch *arch)
{
    struct ptx_scan scan = {.at = image->code};
    char target[sizeof(struct arch_name)] = "";
    if (strlen(image->code) < image->code_size || !ptx_next(&scan) || !ptx_word_is(&scan, ".version"))
        return FAIL(KILN_ERROR_INVALID, "it is no cubin or fatbin, nor PTX, which is ASCII text that starts with "
                                        ".version; give CUDA C++ as source");
    while (ptx_next(&scan))
        if (!target[0] && (string_starts_with(scan.word, "sm_") || string_starts_with(scan.word, "compute_")))
            snprintf(target, sizeof target, "%.*s", (int)scan.size, scan.word);
    if (scan.depth != 0)
        return FAIL(KILN_ERROR_INVALID, "the PTX is cut short or damaged: its brackets do not match");
    if (arch_parse(target, arch) != KILN_OK)
        return FAIL(KILN_ERROR_INVALID, "the PTX has no .target that names an architecture");
    arch->ptx = true;
    return KILN_OK;
}

/* Editors put a mark before text, and a C array or a fatbin puts NULs after it. */
static void trim_text(struct image *contents)
{
    const char *text = contents->code;
    size_t size = contents->code_size, mark = STARTS_WITH(text, size, "\xef\xbb\xbf") ? 3 : 0;
    while (size > mark && text[size - 1] == '\0')
        size--;
    contents->code = text + mark;
    contents->code_size = size - mark;
}

/* ---- Libraries ---- */

bool ready_is_archive(const void *data, size_t size)
{
    return STARTS_WITH(data, size, ARMAG);
}

static bool is_host_object(const void *data, size_t size)
{
    Elf64_Ehdr header;
    if (size < sizeof header || !STARTS_WITH(data, size, ELFMAG))
        return false;
    memcpy(&header, data, sizeof header);
    return header.e_machine != EM_CUDA && header.e_type == ET_REL;
}

bool ready_is_library(const void *data, size_t size)
{
    return ready_is_archive(data, size) || is_host_object(data, size);
}

static bool archive_is_whole(struct reader rest)
{
    reader_take(&rest, SARMAG);
    for (const struct ar_hdr *member; rest.size > 0 && (member = reader_take(&rest, sizeof *member));) {
        if (memcmp(member->ar_fmag, ARFMAG, sizeof member->ar_fmag) != 0)
            return false;
        size_t size = strtoul(member->ar_size, NULL, 10);
        reader_take(&rest, size);
        reader_take(&rest, size % 2 && rest.size > 0);
    }
    return !rest.failed;
}

/* Its table of sections comes last. */
static bool object_is_whole(const struct image *image)
{
    const Elf64_Ehdr *header = image->code;
    return header->e_shoff < image->code_size &&
           header->e_shnum * sizeof(Elf64_Shdr) <= image->code_size - header->e_shoff;
}

/* The linker would pass over it, and then miss its symbols. */
static kiln_status check_library(const struct image *image)
{
    bool is_archive = ready_is_archive(image->code, image->code_size);
    if (is_archive ? archive_is_whole((struct reader){.data = image->code, .size = image->code_size})
                   : object_is_whole(image))
        return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, "the %s is cut short or damaged: its parts do not fit its %zu bytes",
                is_archive ? "static library" : "object", image->code_size);
}

bool ready_is_left_out_of_links(const struct image *image)
{
    static const char section[] = "__nv_relfatbin";
    if (image->kind == KILN_CODE_LIBRARY)
        return !memmem(image->code, image->code_size, section, strlen(section));
    return is_whole_cubin(image);
}

/* ---- Any kind ---- */

static uint32_t kind_of(const void *data, size_t size)
{
    if (ready_is_library(data, size))
        return KILN_CODE_LIBRARY;
    if (STARTS_WITH(data, size, "\xed\x43\x4e\x7f"))
        return KILN_CODE_LTO_IR;
    if (STARTS_WITH(data, size, FATBIN_MAGIC))
        return KILN_CODE_FATBIN;
    return STARTS_WITH(data, size, ELFMAG) ? KILN_CODE_CUBIN : KILN_CODE_PTX;
}

static kiln_status check(struct image *image)
{
    struct buffer entries = {0};
    kiln_status status = KILN_OK;
    if (image->kind == KILN_CODE_CUBIN)
        status = check_cubin(image, &image->arch);
    else if (image->kind == KILN_CODE_PTX)
        status = check_ptx(image, &image->arch);
    else if (image->kind == KILN_CODE_FATBIN)
        status = fatbin_list(image->code, image->code_size, &entries);
    else if (image->kind == KILN_CODE_LIBRARY)
        status = check_library(image);
    buffer_free(&entries);
    return status;
}

kiln_status ready_read(const void *data, size_t size, struct image **out)
{
    struct image contents = {.kind = kind_of(data, size), .code = data, .code_size = size};
    struct image *image;
    if (STARTS_WITH(data, size, "\xff\xfe") || STARTS_WITH(data, size, "\xfe\xff"))
        return FAIL(KILN_ERROR_INVALID, "it is text in UTF-16; save PTX as ASCII");
    if (STARTS_WITH(data, size, "!<thin>"))
        return FAIL(KILN_ERROR_INVALID, "it is a thin archive, which only names its members; make it without `ar -T`");
    if (contents.kind == KILN_CODE_PTX)
        trim_text(&contents);
    TRY(image_create(&contents, &image));
    kiln_status status = check(image);
    if (status == KILN_OK)
        *out = image;
    else
        image_release(image);
    return status;
}

/* ---- Choosing ---- */

/* Cubins before PTX, then the newest, then the most specific. */
static unsigned rank(struct arch arch)
{
    return (unsigned)!arch.ptx << 20 | (unsigned)arch.sm << 2 | (arch.suffix == 'a') << 1 | (arch.suffix == 'f');
}

static kiln_status refuse_arch(const char *held, struct arch wanted)
{
    return FAIL(KILN_ERROR_UNAVAILABLE, "it has code for%s, which does not serve %s; compile it for that as well", held,
                arch_name(wanted).text);
}

static kiln_status refuse_unlinked(const char *what)
{
    return FAIL(KILN_ERROR_INVALID, "it is %s, which cannot be loaded as it is; make it a fragment of a link", what);
}

static kiln_status unpack_best(const struct buffer *list, struct arch wanted, struct buffer *code)
{
    const struct fatbin_entry *entries = (const struct fatbin_entry *)list->data, *best = NULL;
    struct buffer held = {0};
    bool has_joined = false;
    for (size_t i = 0; i < list->size / sizeof *entries; i++) {
        has_joined |= entries[i].is_joined;
        if (entries[i].is_joined)
            continue;
        buffer_printf(&held, " %s", arch_name(entries[i].arch).text);
        if (arch_serves(entries[i].arch, wanted) && (!best || rank(entries[i].arch) > rank(best->arch)))
            best = &entries[i];
    }
    kiln_status status =
        best ? fatbin_unpack(best, code)
        : has_joined
            ? FAIL(KILN_ERROR_UNAVAILABLE,
                   "kiln cannot read the cubins that nvcc --concat packs together; build it without that option")
        : list->size ? refuse_arch(buffer_text(&held), wanted)
                     : refuse_unlinked("a fatbin with no cubin or PTX");
    buffer_free(&held);
    return status;
}

static kiln_status take_from_fatbin(const struct image *fatbin, struct arch wanted, struct image **out)
{
    struct buffer entries = {0}, code = {0};
    kiln_status status = fatbin_list(fatbin->code, fatbin->code_size, &entries);
    if (status == KILN_OK)
        status = unpack_best(&entries, wanted, &code);
    if (status == KILN_OK && (status = ready_read(buffer_text(&code), code.size, out)) != KILN_OK)
        error_set("in the fatbin's code for %s, %s", arch_name(wanted).text, kiln_error_message());
    buffer_free(&entries);
    buffer_free(&code);
    return status;
}

static kiln_status check_loadable(const struct image *image, struct arch wanted)
{
    char held[1 + sizeof(struct arch_name)];
    if (image->kind != KILN_CODE_PTX && !is_whole_cubin(image))
        return refuse_unlinked(image->kind == KILN_CODE_LIBRARY  ? "a static library or an object"
                               : image->kind == KILN_CODE_LTO_IR ? "LTO-IR"
                                                                 : "relocatable code");
    snprintf(held, sizeof held, " %s", arch_name(image->arch).text);
    return arch_serves(image->arch, wanted) ? KILN_OK : refuse_arch(held, wanted);
}

kiln_status ready_choose(struct image *ready, struct arch wanted, struct image **out)
{
    struct image *image = NULL;
    wanted.suffix = 0; /* the code has whichever it was compiled with */
    if (ready->kind == KILN_CODE_FATBIN)
        TRY(take_from_fatbin(ready, wanted, &image));
    else
        image = image_retain(ready);
    kiln_status status = check_loadable(image, wanted);
    if (status == KILN_OK)
        *out = image;
    else
        image_release(image);
    return status;
}
