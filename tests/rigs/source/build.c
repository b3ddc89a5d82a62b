#include "rigs/source/build.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char log_text[1 << 14];

static void gather(void *user, int level, const char *message)
{
    (void)user;
    (void)level;
    pthread_mutex_lock(&log_lock);
    size_t size = strlen(log_text);
    snprintf(log_text + size, sizeof log_text - size, "%s\n", message);
    pthread_mutex_unlock(&log_lock);
}

const char *logged(void)
{
    pthread_mutex_lock(&log_lock);
    const char *copy = scratch_printf("%s", log_text);
    pthread_mutex_unlock(&log_lock);
    return copy;
}

kiln_cache *open_cache(const char *dump_directory_or_null)
{
    kiln_cache *cache;
    log_text[0] = '\0';
    assert_ok(kiln_cache_create(
        KILN_CACHE_OPTIONS(.directory = scratch_path("cache"), .log = gather, .dump_directory = dump_directory_or_null),
        &cache));
    return cache;
}

/* The kernel's first move into a register is that of its number. */
long stored_value(const char *ptx)
{
    const char *k = strstr(ptx, ".entry _Z1kPi"), *entry = k ? k : strstr(ptx, ".entry");
    const char *move = entry ? strstr(entry, "\tmov.") : NULL;
    const char *comma = move ? strchr(move, ',') : NULL;
    return comma ? strtol(comma + 1, NULL, 10) : -1;
}

struct built build_kernel(kiln_cache *cache, kiln_program *program, const char *kernel, const char *arch)
{
    kiln_kernel *handle;
    kiln_code code = {.struct_size = sizeof code};
    uint64_t before = stats_of(cache).compiles;
    assert_ok(kiln_kernel_get(program, kernel, &handle));
    struct built built = {.status = kiln_kernel_code(handle, arch, &code), .ptx = ""};
    built.message = scratch_printf("%s", built.status == KILN_OK ? code.log : kiln_error_message());
    if (built.status == KILN_OK)
        built.ptx = scratch_printf("%s", (const char *)code.data);
    built.value = stored_value(built.ptx);
    built.compiles = stats_of(cache).compiles - before;
    kiln_kernel_release(handle);
    return built;
}

struct built build_in(kiln_cache *cache, const kiln_program_desc *desc)
{
    kiln_program *program;
    kiln_status status = kiln_program_create(cache, desc, &program);
    if (status != KILN_OK)
        return (struct built){.status = status, .message = scratch_printf("%s", kiln_error_message())};
    struct built built = build_kernel(cache, program, "k", "compute_80");
    kiln_program_release(program);
    return built;
}

struct built build(const kiln_program_desc *desc)
{
    kiln_cache *cache = open_cache(NULL);
    struct built built = build_in(cache, desc);
    kiln_cache_destroy(cache);
    return built;
}

void check_built(struct built built, long value, long compiles, const char *file, int line)
{
    if (built.status == KILN_OK && built.value == value && (compiles < 0 || built.compiles == (uint64_t)compiles))
        return;
    print_error("wanted %ld from %ld compiles; got status %d, %ld from %ld\n", value, compiles, built.status,
                built.value, (long)built.compiles);
    fprintf(stderr, "%.3000s\n%s", built.message, logged());
    _fail(file, line);
}

void check_refused(struct built built, kiln_status status, const char *text, const char *file, int line)
{
    check_contains(built.message, text, file, line);
    _assert_int_equal(built.status, status, file, line);
}

bool toolkit_has(const char *header)
{
    const char *source = scratch_printf("#if __has_include(<%s>)\n#define VALUE 1\n#endif" KERNEL, header);
    return build(KILN_PROGRAM_DESC(.source = source)).status == KILN_OK;
}

struct built build_lto_link(const kiln_program_desc *first, const kiln_program_desc *second, const char *option_or_null)
{
    kiln_cache *cache = open_cache(NULL);
    kiln_fragment fragments[2] = {{0}};
    kiln_program *linked;
    assert_ok(kiln_program_create(cache, first, &fragments[0].program));
    assert_ok(kiln_program_create(cache, second, &fragments[1].program));
    struct built built = {
        .status = kiln_program_link(cache,
                                    KILN_LINK_DESC(.fragments = fragments, .fragment_count = 2, .flags = KILN_LINK_LTO,
                                                   .options = &option_or_null, .option_count = option_or_null != NULL),
                                    &linked)};
    built.message = scratch_printf("%s", kiln_error_message());
    if (built.status == KILN_OK)
        built = build_kernel(cache, linked, "k", "compute_80");
    kiln_program_release(linked);
    kiln_program_release(fragments[0].program);
    kiln_program_release(fragments[1].program);
    kiln_cache_destroy(cache);
    return built;
}
