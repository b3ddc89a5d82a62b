/* nvJitLink takes a symbol that two cubins define for success: it only prints a line, or else it crashes. */
#include "compile/findings.h"

#include "image/elf.h"

#include <stdlib.h>
#include <string.h>

/* Appends a pointer to the name of each strong definition. What is damaged is left for the linker to refuse. */
static void list_definitions(const struct image *cubin, struct buffer *names)
{
    struct elf elf;
    Elf64_Sym symbol;
    const char *name;

    if (!elf_open(&elf, cubin->code, cubin->code_size))
        return;
    for (size_t i = 0; elf_symbol(&elf, i, &symbol, &name); i++)
        if (name && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_shndx < SHN_LORESERVE)
            buffer_append(names, &name, sizeof name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

kiln_status find_duplicate(const struct link_request *request, const char **name)
{
    struct buffer list = {0};
    for (size_t i = 0; i < request->input_count; i++) {
        if (request->inputs[i]->kind == KILN_CODE_CUBIN)
            list_definitions(request->inputs[i], &list);
    }
    const char **names = (const char **)list.data;
    size_t count = list.size / sizeof *names;
    if (count > 1)
        qsort(names, count, sizeof *names, compare_names);
    *name = NULL;
    for (size_t i = 1; i < count && !*name; i++) {
        if (strcmp(names[i - 1], names[i]) == 0)
            *name = names[i];
    }
    kiln_status status = buffer_status(&list);
    buffer_free(&list);
    return status;
}
