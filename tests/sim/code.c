#include "code.h"

#include "state.h"

#include <elf.h>
#include <stdio.h>

static struct kernel *add_kernel(struct code *code, const char *symbol)
{
    code->kernels = need(reallocarray(code->kernels, code->kernel_count + 1, sizeof *code->kernels));
    struct kernel *kernel = &code->kernels[code->kernel_count++];
    *kernel = (struct kernel){.symbol = need(strdup(symbol)), .max_threads = 1024};
    return kernel;
}

static void *add_variable(struct code *code, const char *symbol, size_t size)
{
    code->variables = need(reallocarray(code->variables, code->variable_count + 1, sizeof *code->variables));
    struct variable *variable = &code->variables[code->variable_count++];
    *variable = (struct variable){.symbol = need(strdup(symbol)), .size = size, .data = need(calloc(1, size + 1))};
    return variable->data;
}

static void add_undefined(struct code *code, const char *symbol, size_t size)
{
    free(add_variable(code, symbol, size));
    code->variables[code->variable_count - 1].data = NULL;
    code->variables[code->variable_count - 1].is_undefined = true;
}

static void set_param(struct kernel *kernel, unsigned index, unsigned offset, unsigned size)
{
    if (index >= MAX_PARAMS)
        violation("%s has more parameters than the simulator can hold", kernel->symbol);
    kernel->params[index].offset = offset;
    kernel->params[index].size = size;
    if (index >= kernel->param_count)
        kernel->param_count = index + 1;
}

void code_free(struct code *code)
{
    for (size_t i = 0; i < code->kernel_count; i++)
        free(code->kernels[i].symbol);
    for (size_t i = 0; i < code->variable_count; i++) {
        free(code->variables[i].symbol);
        if (!code->variables[i].is_undefined)
            free(code->variables[i].data);
    }
    free(code->kernels);
    free(code->variables);
}

/* ---- Cubins. An image may lie at any alignment, so its structs are copied out. ---- */

enum { SYMBOL_IS_KERNEL = 0x10, RESERVED_SHARED = 1024, FORMAT_SIZED = 4 };
enum { INFO_MAX_THREADS = 0x05, INFO_PARAM = 0x17, INFO_LARGE_PARAM = 0x45, COMPAT_SPECIFIC = 0x09 };

struct elf {
    const unsigned char *bytes;
    Elf64_Ehdr header;
};

/* One entry of .nv.info or .nv.compat. For FORMAT_SIZED, value is the size of the words that follow. */
struct attribute {
    uint8_t format, id;
    uint16_t value;
    uint32_t words[3];
};

static Elf64_Shdr section_at(const struct elf *elf, size_t index)
{
    Elf64_Shdr section;
    memcpy(&section, elf->bytes + elf->header.e_shoff + index * sizeof section, sizeof section);
    return section;
}

static const char *string_at(const struct elf *elf, size_t table, size_t offset)
{
    return (const char *)elf->bytes + section_at(elf, table).sh_offset + offset;
}

/* All zero if there is none. */
static Elf64_Shdr section_named(const struct elf *elf, const char *prefix, const char *rest)
{
    size_t length = strlen(prefix);
    for (size_t i = 1; i < elf->header.e_shnum; i++) {
        const char *name = string_at(elf, elf->header.e_shstrndx, section_at(elf, i).sh_name);
        if (strncmp(name, prefix, length) == 0 && strcmp(name + length, rest) == 0)
            return section_at(elf, i);
    }
    return (Elf64_Shdr){0};
}

static bool take_attribute(const struct elf *elf, Elf64_Shdr *rest, struct attribute *out)
{
    if (rest->sh_size < 4)
        return false;
    *out = (struct attribute){0};
    memcpy(out, elf->bytes + rest->sh_offset, MIN(sizeof *out, rest->sh_size));
    size_t size = MIN(4u + (out->format == FORMAT_SIZED ? out->value : 0), rest->sh_size);
    rest->sh_offset += size;
    rest->sh_size -= size;
    return true;
}

static void read_architecture(const struct elf *elf, struct code *code)
{
    bool old_layout = elf->header.e_ident[EI_ABIVERSION] < 8;
    code->sm = (old_layout ? elf->header.e_flags : elf->header.e_flags >> 8) & 0xff;
    code->specific = elf->header.e_flags & (old_layout ? 0x800 : 0x8);
    struct attribute attribute;
    for (Elf64_Shdr rest = section_named(elf, ".nv.compat", ""); take_attribute(elf, &rest, &attribute);)
        if (attribute.id == COMPAT_SPECIFIC)
            code->specific = attribute.value;
}

static void read_kernel(const struct elf *elf, struct kernel *kernel)
{
    struct attribute info;
    for (Elf64_Shdr rest = section_named(elf, ".nv.info.", kernel->symbol); take_attribute(elf, &rest, &info);) {
        if (info.id == INFO_PARAM || info.id == INFO_LARGE_PARAM)
            set_param(kernel, info.words[1] & 0xffff, info.words[1] >> 16,
                      info.id == INFO_PARAM ? info.words[2] >> 18 : info.words[2] & 0xffff);
        else if (info.id == INFO_MAX_THREADS)
            kernel->max_threads = (int)(info.words[0] * info.words[1] * info.words[2]);
    }
    kernel->static_shared = (int)section_named(elf, ".nv.shared.", kernel->symbol).sh_size;
    if (kernel->static_shared >= RESERVED_SHARED && section_named(elf, ".nv.shared.reserved.0", "").sh_name)
        kernel->static_shared -= RESERVED_SHARED;
}

static void read_variable(const struct elf *elf, const Elf64_Sym *symbol, const char *name, struct code *code)
{
    Elf64_Shdr section = section_at(elf, symbol->st_shndx);
    const char *home = string_at(elf, elf->header.e_shstrndx, section.sh_name);
    if (!strstr(home, ".nv.global") && !strstr(home, ".nv.constant"))
        return;
    void *data = add_variable(code, name, symbol->st_size);
    if (section.sh_type != SHT_NOBITS)
        memcpy(data, elf->bytes + section.sh_offset + symbol->st_value, symbol->st_size);
}

bool code_read_cubin(const void *image, struct code *code)
{
    struct elf elf = {.bytes = image};
    memcpy(&elf.header, image, sizeof elf.header);
    if (elf.header.e_machine != EM_CUDA)
        return false;
    read_architecture(&elf, code);

    Elf64_Shdr table = section_named(&elf, ".symtab", "");
    for (size_t at = 0; at < table.sh_size; at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        memcpy(&symbol, elf.bytes + table.sh_offset + at, sizeof symbol);
        const char *name = string_at(&elf, table.sh_link, symbol.st_name);
        if (symbol.st_shndx == SHN_UNDEF && symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT) && name[0] != '.')
            add_undefined(code, name, symbol.st_size);
        if (symbol.st_shndx == SHN_UNDEF || symbol.st_shndx >= elf.header.e_shnum)
            continue;
        if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && (symbol.st_other & SYMBOL_IS_KERNEL))
            read_kernel(&elf, add_kernel(code, name));
        else if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
            read_variable(&elf, &symbol, name, code);
    }
    return true;
}

/* ---- PTX, as NVRTC prints it: one declaration to a line ---- */

struct declaration {
    char name[1024];
    unsigned element_size, size, alignment;
    const char *values; /* what follows '=', or NULL */
};

/* Such as ".global .align 4 .b8 table[8] = {1, 2};" or ".param .u64 .ptr .align 1 p,". */
static struct declaration read_declaration(const char *line)
{
    struct declaration result = {.element_size = 1};
    char word[1024];
    for (int used = 0; sscanf(line, " %1023[^][ ,;=]%n", word, &used) == 1;) {
        line += used;
        if (word[0] != '.') {
            memcpy(result.name, word, sizeof word);
            break;
        }
        if (strcmp(word, ".align") == 0)
            result.alignment = (unsigned)strtoul(line, (char **)&line, 10);
        else if (word[1] && strchr("bsuf", word[1]) && word[2] >= '1' && word[2] <= '9')
            result.element_size = (unsigned)strtoul(word + 2, NULL, 10) / 8;
    }
    result.size = result.element_size * (*line == '[' ? (unsigned)strtoul(line + 1, NULL, 10) : 1);
    result.alignment = MAX(result.alignment, result.element_size);
    result.values = strchr(line, '=');
    return result;
}

static void read_ptx_variable(const char *line, struct code *code)
{
    struct declaration variable = read_declaration(line);
    unsigned char *data = add_variable(code, variable.name, variable.size);
    const char *next = variable.values;
    for (size_t at = 0; next && at < variable.size; at += variable.element_size, next = strchr(next, ',')) {
        next += strspn(next, "={, ");
        bool is_float = next[0] == '0' && (next[1] == 'f' || next[1] == 'd');
        unsigned long long value = is_float ? strtoull(next + 2, NULL, 16) : strtoull(next, NULL, 10);
        memcpy(data + at, &value, MIN(variable.element_size, sizeof value));
    }
}

static void read_ptx_param(const char *line, struct kernel *kernel)
{
    struct declaration param = read_declaration(line);
    unsigned count = kernel->param_count;
    unsigned end = count ? kernel->params[count - 1].offset + kernel->params[count - 1].size : 0;
    set_param(kernel, count, (end + param.alignment - 1) / param.alignment * param.alignment, param.size);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* kernel: the one whose text this line may be part of. Returns the same for the next line. */
static struct kernel *read_ptx_line(char *line, struct code *code, struct kernel *kernel)
{
    char *end = NULL;
    if (starts_with(line, ".visible ") || starts_with(line, ".weak "))
        line = strchr(line, ' ') + 1;
    if (starts_with(line, ".version ")) {
        code->ptx_version = 10 * (unsigned)strtoul(line + strlen(".version "), &end, 10);
        code->ptx_version += (unsigned)strtoul(end + 1, NULL, 10);
    } else if (starts_with(line, ".target sm_")) {
        code->sm = (unsigned)strtoul(line + strlen(".target sm_"), &end, 10);
        code->specific = *end == 'a';
    } else if (starts_with(line, ".entry ")) {
        line[strcspn(line, "(")] = '\0';
        return add_kernel(code, line + strlen(".entry "));
    } else if (starts_with(line, ".global ") || starts_with(line, ".const ")) {
        read_ptx_variable(line, code);
    } else if (kernel && starts_with(line, "\t.param ") && !strchr(line, ';')) {
        read_ptx_param(line, kernel);
    } else if (kernel && starts_with(line, "\t.shared ")) {
        kernel->static_shared += (int)read_declaration(line).size;
    } else if (kernel && starts_with(line, ".maxntid ")) {
        kernel->max_threads = (int)strtoul(line + strlen(".maxntid "), NULL, 10);
    }
    return line[0] == '}' ? NULL : kernel;
}

bool code_read_ptx(const char *text, struct code *code)
{
    char *copy = need(strdup(text));
    struct kernel *kernel = NULL;
    for (char *rest = copy; rest;)
        kernel = read_ptx_line(strsep(&rest, "\n"), code, kernel);
    free(copy);
    return code->sm && code->ptx_version;
}
