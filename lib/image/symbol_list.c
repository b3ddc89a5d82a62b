#include "image/symbol_list.h"

#include "image/ptx.h"

#include <stdlib.h>

enum { STO_CUDA_ENTRY = 0x10, STT_CUDA_OBJECT = 13 };

bool symbol_is_variable(const Elf64_Sym *symbol)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && (type == STT_OBJECT || type == STT_CUDA_OBJECT);
}

bool symbol_is_kernel(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
           (symbol->st_other & STO_CUDA_ENTRY);
}

bool symbol_is_function(const Elf64_Sym *symbol)
{
    return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !symbol_is_kernel(symbol);
}

/* A link with libcudadevrt.a brings in dozens of kernels that are not the program's. */
static bool is_of_device_runtime(const char *name)
{
    return string_starts_with(name, "__nv_static_") && strstr(name, "_cuda_device_runtime_");
}

struct symbol_place symbol_place_in(const struct elf *elf, const Elf64_Sym *symbol)
{
    Elf64_Shdr section;
    const char *name = elf_section(elf, symbol->st_shndx, &section);
    bool is_constant = name && string_starts_with(name, ".nv.constant");
    if (!is_constant && !(name && string_starts_with(name, ".nv.global")))
        return (struct symbol_place){0};
    return (struct symbol_place){symbol->st_size, is_constant, symbol->st_shndx, symbol->st_value,
                                 elf_bytes(elf, &section, symbol->st_value, symbol->st_size)};
}

static void list_elf(const void *code, size_t size, enum symbol_kind kind, struct buffer *list, struct buffer *places)
{
    struct elf elf;
    Elf64_Sym symbol;
    const char *name;

    if (!elf_open(&elf, code, size))
        return;
    for (size_t i = 0; elf_symbol(&elf, i, &symbol, &name); i++) {
        if (!name || !(kind == SYMBOL_KERNEL ? symbol_is_kernel(&symbol) : symbol_is_variable(&symbol)) ||
            is_of_device_runtime(name))
            continue;
        buffer_append(list, name, strlen(name) + 1);
        if (places) {
            struct symbol_place place = symbol_place_in(&elf, &symbol);
            buffer_append(places, &place, sizeof place);
        }
    }
}

/* A type such as .b8 or .f32 gives the size, and a .v4 before it multiplies that. A texture has neither. */
static void measure_ptx(const struct ptx_scan *scan, uint64_t *lanes, struct symbol_place *place)
{
    uint64_t number = scan->word[0] == '.' && scan->size > 2 ? strtoull(scan->word + 2, NULL, 10) : 0;
    place->is_constant |= ptx_word_is(scan, ".const");
    if (number && scan->word[1] == 'v')
        *lanes = number;
    else if (number && strchr("bsuf", scan->word[1]))
        place->size = *lanes * number / 8;
}

static void multiply_by_bounds(const char *after_name, struct symbol_place *place)
{
    for (char *at = (char *)after_name; *(at += strspn(at, " \t]")) == '[';)
        place->size *= strtoull(at + 1, &at, 0);
}

/* A declaration is directives and their numbers, and then the name. */
static void list_ptx(const char *text, enum symbol_kind kind, struct buffer *list, struct buffer *places)
{
    bool wanted = false, is_extern = false;
    struct symbol_place place = {0};
    uint64_t lanes = 1;
    for (struct ptx_scan scan = {.at = text}; ptx_next(&scan);) {
        char first = scan.word[0];
        if (first == '.' || first == ')' || (first >= '0' && first <= '9')) {
            is_extern |= ptx_word_is(&scan, ".extern");
            wanted |= kind == SYMBOL_KERNEL ? ptx_word_is(&scan, ".entry")
                                            : ptx_word_is(&scan, ".global") || ptx_word_is(&scan, ".const");
            measure_ptx(&scan, &lanes, &place);
            continue;
        }
        if (wanted && !is_extern && !strchr(";}]", first)) {
            buffer_printf(list, "%.*s%c", (int)scan.size, scan.word, '\0');
            multiply_by_bounds(scan.at, &place);
            if (places)
                buffer_append(places, &place, sizeof place);
        }
        wanted = is_extern = false;
        place = (struct symbol_place){0};
        lanes = 1;
    }
}

kiln_status symbol_list_read(uint32_t code_kind, const void *code, size_t size, enum symbol_kind kind,
                             struct buffer *list, struct buffer *places_or_null)
{
    if (code_kind == KILN_CODE_CUBIN)
        list_elf(code, size, kind, list, places_or_null);
    if (code_kind == KILN_CODE_PTX)
        list_ptx(code, kind, list, places_or_null);
    TRY(buffer_status(list));
    return places_or_null ? buffer_status(places_or_null) : KILN_OK;
}
