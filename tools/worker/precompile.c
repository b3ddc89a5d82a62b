#include "precompile.h"

#include "address_plan.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Only address space, until it is used. A compile that starts from the header has this heap for all that it parses and
 * instantiates, and fails if that runs out. */
#define SMALL_HEAP_SIZE ((uint64_t)640 << 20)

/* The header is written at the first declaration after the includes, and the error ends the compile there. Going on
 * would judge the includes as a whole program, and miss what later text defines for them. */
#define END_MARK "__kiln_end_of_header"
#define ENDING "typedef int " END_MARK ";\n#error " END_MARK "\n"

/* A host that counts address space as memory refuses the whole of the planned space. */
static uint64_t first_heap_size(struct pch_place place)
{
    void *trial =
        place.heap ? mmap(NULL, HEAP_SPACE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)
                   : MAP_FAILED;
    if (trial == MAP_FAILED)
        return SMALL_HEAP_SIZE;
    munmap(trial, HEAP_SPACE);
    return HEAP_SPACE;
}

kiln_status precompile(const struct nvrtc *nvrtc, const struct compile_request *request, struct file_server server,
                       struct pch_place place, struct compile_result *result)
{
    struct compile_request prefix = *request;
    char *text = string_printf("%s" ENDING, request->pch.text);
    if (!text)
        return FAIL_NO_MEMORY();
    prefix.pch.text = text;

    prefix.pch.heap_size = first_heap_size(place);
    kiln_status status = run_nvrtc(nvrtc, &prefix, server, place, result);
    if (status == KILN_OK && result->pch.heap_size > prefix.pch.heap_size && prefix.pch.heap_size < HEAP_SPACE) {
        prefix.pch.heap_size = (result->pch.heap_size / SMALL_HEAP_SIZE + 2) * SMALL_HEAP_SIZE;
        compile_result_free(result);
        status = run_nvrtc(nvrtc, &prefix, server, place, result);
    }
    free(text);
    TRY(status);

    struct stat info;
    const char *log = buffer_text(&result->log), *mark = strstr(log, END_MARK);
    result->pch.served &= mark && fstat(place.file, &info) == 0;
    if (result->pch.served) {
        const char *newline = memrchr(log, '\n', (size_t)(mark - log));
        buffer_truncate(&result->log, newline ? (size_t)(newline + 1 - log) : 0);
        result->pch.size = (uint64_t)info.st_size;
    }
    return KILN_OK;
}
