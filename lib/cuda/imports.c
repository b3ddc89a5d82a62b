/* Making one loaded library call other functions than those that it imports. No other library is affected. */
#include "cuda/own_copy.h"

#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uintptr_t dynamic_value(const struct link_map *library, int64_t tag)
{
    const Elf64_Dyn *entry = library->l_ld;
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

void imports_redirect(const void *function, const struct import_redirect *redirects, size_t count)
{
    Dl_info info;
    struct link_map *library;
    if (!dladdr1(function, &info, (void **)&library, RTLD_DL_LINKMAP))
        return;
    const Elf64_Rela *imports = (const Elf64_Rela *)dynamic_value(library, DT_JMPREL);
    const Elf64_Sym *symbols = (const Elf64_Sym *)dynamic_value(library, DT_SYMTAB);
    const char *names = (const char *)dynamic_value(library, DT_STRTAB);
    size_t import_count = dynamic_value(library, DT_PLTRELSZ) / sizeof *imports;
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    /* The loader makes these addresses absolute only if it can write to the table. */
    if ((uintptr_t)imports <= library->l_addr || !symbols || !names)
        return;

    for (const Elf64_Rela *import = imports; import < imports + import_count; import++) {
        const char *name = names + symbols[ELF64_R_SYM(import->r_info)].st_name;
        const void *volatile *slot = (const void *volatile *)(library->l_addr + import->r_offset);
        for (size_t i = 0; i < count; i++)
            if (strcmp(name, redirects[i].name) == 0 && *slot != redirects[i].replacement &&
                mprotect((void *)((uintptr_t)slot & ~(page - 1)), page, PROT_READ | PROT_WRITE) == 0)
                *slot = redirects[i].replacement;
    }
}
