/* A copy of a library that only kiln uses, and so may alter. The application's own use of the library is untouched.
 * The copy has no destructors, so it goes on working while the process exits. */
#include "cuda/own_copy.h"

#include "base/descriptor.h"
#include "cuda/build_id.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

/* As long as "libnvrtc.so.12", whose place in the file it takes. */
enum { NAME_SIZE = 15 };

static bool read_at(int file, void *out, size_t size, uint64_t offset)
{
    return pread(file, out, size, (off_t)offset) == (ssize_t)size;
}

/* Under its own soname, the copy is what the application would get when it next asks the loader for the library. */
static bool change_soname(int file, const char name[NAME_SIZE])
{
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    if (!read_at(file, &header, sizeof header, 0))
        return false;
    for (size_t i = 0; segment.p_type != PT_DYNAMIC; i++)
        if (i == header.e_phnum || !read_at(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment))
            return false;

    Elf64_Dyn entry;
    uint64_t address = 0, found = 0;
    for (uint64_t at = segment.p_offset; read_at(file, &entry, sizeof entry, at) && entry.d_tag != DT_NULL;
         at += sizeof entry) {
        bool counts = entry.d_tag == DT_STRTAB || entry.d_tag == DT_SONAME;
        address += counts ? entry.d_un.d_val : 0;
        found += counts;
    }

    for (size_t i = 0; found == 2 && i < header.e_phnum; i++) {
        char old[NAME_SIZE];
        if (!read_at(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ||
            segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz)
            continue;
        uint64_t offset = address - segment.p_vaddr + segment.p_offset;
        return read_at(file, old, sizeof old, offset) && !memchr(old, '\0', NAME_SIZE - 1) &&
               pwrite(file, name, NAME_SIZE, (off_t)offset) == NAME_SIZE;
    }
    return false;
}

/* exit would run the library's destructors under a compile, and they would only free memory. So its import of the
 * function that registers them becomes a fixed address: that of one which ignores its arguments and returns 0. That
 * one is libc's, so kiln may be unloaded. */
static bool drop_destructors(int file)
{
    static const char registrar[] = "__cxa_atexit";
    Elf64_Ehdr header;
    Elf64_Shdr symbols = {0}, names;
    if (!read_at(file, &header, sizeof header, 0))
        return false;
    for (size_t i = 0; symbols.sh_type != SHT_DYNSYM; i++)
        if (i == header.e_shnum || !read_at(file, &symbols, sizeof symbols, header.e_shoff + i * sizeof symbols))
            return false;
    if (!read_at(file, &names, sizeof names, header.e_shoff + symbols.sh_link * sizeof names))
        return false;

    Elf64_Sym symbol;
    for (uint64_t at = symbols.sh_offset; at < symbols.sh_offset + symbols.sh_size; at += sizeof symbol) {
        char name[sizeof registrar];
        if (!read_at(file, &symbol, sizeof symbol, at) ||
            !read_at(file, name, sizeof name, names.sh_offset + symbol.st_name))
            return false;
        if (memcmp(name, registrar, sizeof name) == 0) {
            symbol.st_other = STV_HIDDEN;
            symbol.st_shndx = SHN_ABS;
            symbol.st_value = (uintptr_t)sched_yield;
            return pwrite(file, &symbol, sizeof symbol, (off_t)at) == sizeof symbol;
        }
    }
    return true;
}

static bool copy_file(const char *path, int copy)
{
    int original = descriptor_lift(open(path, O_RDONLY | O_CLOEXEC));
    ssize_t count = -1;
    while (original >= 0 && (count = sendfile(copy, original, NULL, INT_MAX / 2)) > 0)
        continue;
    if (original >= 0)
        close(original);
    return count == 0;
}

void *private_library_open(const char *path, struct hash id)
{
    /* The address tells this kiln from another in the same process, which needs a copy of its own. */
    const uint64_t parts[] = {id.low, id.high, (uintptr_t)private_library_open};
    uint64_t number = hash_bytes(parts, sizeof parts).low >> 24;
    char name[NAME_SIZE], process[32] = "", copy_path[160];
    snprintf(name, sizeof name, "kiln%010llx", (unsigned long long)number);
    void *library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (library)
        return library;

    /* The loader would take a library that has this path already, so the path must be new although the descriptor's
     * number is not. It leaves out "self", which a debugger would take for itself. */
    int copy = descriptor_lift(memfd_create(strrchr(path, '/') + 1, MFD_CLOEXEC));
    bool named = readlink("/proc/self", process, sizeof process - 1) > 0;
    int size = snprintf(copy_path, sizeof copy_path, "/proc/%s/fd/", process);
    for (int bit = 0; bit < 32; bit++)
        size += snprintf(copy_path + size, sizeof copy_path - (size_t)size, number >> bit & 1 ? "./" : "/");
    snprintf(copy_path + size, sizeof copy_path - (size_t)size, "%d", copy);

    struct hash copied;
    if (copy >= 0 && named && copy_file(path, copy) && build_id_read(copy_path, &copied) == 0 &&
        hash_equal(copied, id) && change_soname(copy, name) && drop_destructors(copy))
        library = dlopen(copy_path, RTLD_LAZY | RTLD_NODELETE);
    if (copy >= 0)
        close(copy);
    return library;
}
