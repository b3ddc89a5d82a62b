/* kiln doctor */
#include "subcommands.h"

#include "base/file.h"
#include "base/path.h"
#include "cache/opening.h"
#include "cuda/carried_headers.h"
#include "cuda/nvjitlink.h"
#include "cuda/nvrtc.h"
#include "cuda/toolkit.h"
#include "fatal.h"
#include "gpus.h"
#include "image_listing.h"
#include "pch/pch_disk.h"
#include "store/bundle.h"
#include "store/disk/directory.h"
#include "store/store_kinds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct checkup {
    struct common common;
    struct gpus gpus;
    struct toolkit *toolkit;
    int problems;
};

PRINTF_LIKE(2) static void say(const char *topic, const char *format, ...)
{
    va_list args;
    printf("%-10s ", topic);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

#define PROBLEM(checkup, ...) ((checkup)->problems++, say("  PROBLEM", __VA_ARGS__))
#define NOTE(...) say("  note", __VA_ARGS__)

static void check_gpus(struct checkup *checkup)
{
    struct gpus *gpus = &checkup->gpus;
    kiln_status status = gpus_find(gpus);
    if (gpus->driver_version)
        say("driver", "CUDA %u.%u", VERSION_PARTS(gpus->driver_version));
    else
        say("driver", "none");
    for (int i = 0; i < gpus->count; i++) {
        say("device", "%d: %s, %s", i, gpus->device[i].name, arch_name(gpus->device[i].arch).text);
        toolkit_require_sm(&checkup->common, gpus->device[i].arch.sm);
    }
    if (status != KILN_OK)
        NOTE("kernels can be compiled here, but not run: %s", kiln_error_message());
}

/* CUDA_VERSION in the directory's cuda.h, or 0. */
static long header_version(const char *directory)
{
    static const char definition[] = "#define CUDA_VERSION ";
    struct buffer text = {0};
    char *path = string_printf("%s/cuda.h", directory);
    const char *found =
        path && file_read(AT_FDCWD, path, 64 << 20, &text, NULL) == 0 ? strstr(text.data, definition) : NULL;
    long version = found ? strtol(found + strlen(definition), NULL, 10) : 0;
    buffer_free(&text);
    free(path);
    return version;
}

static void check_headers(struct checkup *checkup)
{
    const struct toolkit *toolkit = checkup->toolkit;
    for (size_t i = 0; i < toolkit->include_directory_count; i++) {
        long version = header_version(toolkit->include_directories[i]);
        say("headers", "%s", toolkit->include_directories[i]);
        if (version && version / 10 != toolkit->version / 10)
            PROBLEM(checkup, "they are from CUDA %u.%u, and NVRTC is %u.%u; install the two from one release",
                    VERSION_PARTS(version), VERSION_PARTS(toolkit->version));
    }
    if (carried_headers_can_serve(toolkit)) {
        say("headers", "NVRTC's own, which are unpacked when a program needs them");
        return;
    }
    if (toolkit->include_directory_count == 0)
        say("headers", "none");
    if (toolkit->header_note)
        PROBLEM(checkup, "%s", toolkit->header_note);
}

static void check_linker(struct checkup *checkup)
{
    const struct toolkit *toolkit = checkup->toolkit;
    struct nvjitlink linker;
    struct buffer warning = {0};
    say("nvJitLink", "%s", toolkit->linker_path ? toolkit->linker_path : "none, so nothing links");
    if (!toolkit->linker_path)
        return;
    if (nvjitlink_load(toolkit, NULL, &linker) != KILN_OK)
        PROBLEM(checkup, "%s", kiln_error_message());
    else if (nvjitlink_warn_if_older(&linker, toolkit, &warning))
        PROBLEM(checkup, "%s", buffer_text(&warning));
    buffer_free(&warning);
}

static void check_toolkit(struct checkup *checkup)
{
    if (toolkit_find(&checkup->common, &checkup->toolkit) != KILN_OK) {
        checkup->toolkit = NULL;
        say("NVRTC", "none");
        if (checkup->common.options.bundle_count)
            NOTE("only bundled kernels can run: %s", kiln_error_message());
        else
            PROBLEM(checkup, "%s", kiln_error_message());
        return;
    }
    int driver = checkup->gpus.driver_version, nvrtc = (int)checkup->toolkit->version;
    say("NVRTC", "%u.%u, %s", VERSION_PARTS(nvrtc), checkup->toolkit->nvrtc_path);
    if (driver && driver / 1000 < nvrtc / 1000)
        PROBLEM(checkup, "the driver is too old to load its code; upgrade it, or name an NVRTC %d.x in KILN_NVRTC",
                driver / 1000);
    else if (driver && driver < nvrtc)
        NOTE("it is newer than the driver, which can load its cubins but not its PTX");
    if (nvrtc < NVRTC_WITH_BEST_CODE)
        NOTE("kernels that use shared memory can be slower than nvcc's. NVRTC 13.1 or later mends that; kiln prefers "
             "one that suits the driver and the GPU, and has its headers and nvJitLink");
    check_linker(checkup);
    check_headers(checkup);
}

static void try_arch(struct checkup *checkup, kiln_kernel *kernel, struct arch arch)
{
    kiln_code code = {.struct_size = sizeof code};
    if (kiln_kernel_code(kernel, arch_name(arch).text, &code) != KILN_OK)
        PROBLEM(checkup, "%s", kiln_error_message());
    else if (code.kind == KILN_CODE_PTX)
        NOTE("%s is newer than NVRTC, so it gets PTX, which the driver must compile", arch_name(arch).text);
}

static void try_compiling(struct checkup *checkup)
{
    kiln_compiler_info info = {.struct_size = sizeof info};
    kiln_cache *cache;
    kiln_program *program;
    kiln_kernel *kernel;
    must(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = "", .remote = "", .record_path = "", .dump_directory = "",
                                              .bundles = &(kiln_bundle){0}, .nvrtc_path = checkup->toolkit->nvrtc_path),
                           &cache));
    must(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "trial.cu", .source = "__global__ void trial() {}"),
                             &program));
    must(kiln_kernel_get(program, "trial", &kernel));
    must(kiln_cache_compiler(cache, &info));
    if (info.workers)
        say("compiler", "in up to %u worker processes", info.workers);
    else
        say("compiler", "in the calling process: %s", info.in_process_reason);
    for (int i = 0; i < checkup->gpus.count; i++)
        try_arch(checkup, kernel, checkup->gpus.device[i].arch);
    if (checkup->gpus.count == 0)
        try_arch(checkup, kernel, (struct arch){.sm = 80});
    kiln_kernel_release(kernel);
    kiln_program_release(program);
    kiln_cache_destroy(cache);
}

static bool is_program(const char *path)
{
    struct stat info;
    return path && stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

/* As a shell would find it. The caller frees the result, which is NULL if there is none. */
static char *find_program(const char *name, int size)
{
    const char *directories = memchr(name, '/', (size_t)size) ? "" : getenv("PATH");
    for (const char *at = directories ? directories : "/bin:/usr/bin";; at++) {
        int length = (int)strcspn(at, ":");
        char *path = string_printf("%.*s%s%.*s", length, at, length ? "/" : "", size, name);
        if (is_program(path))
            return path;
        free(path);
        if (!*(at += length))
            return NULL;
    }
}

/* $CXX may have arguments after the program. */
static void check_host_compiler(void)
{
    const char *named = getenv("CXX"), *command = named && named[0] ? named : "g++";
    char *path = find_program(command, (int)strcspn(command, " \t"));
    if (path)
        say("host C++", "%s", path);
    else
        say("host C++", "none: %s is not found, and only kiln_jit.cpp_extension needs it", command);
    free(path);
}

/* Whether the directory, or else its nearest ancestor that exists, can be written to. */
static int check_writable(const char *directory)
{
    char *path = strdup(directory);
    int error = ENOMEM;
    while (path && (error = access(path[0] ? path : "/", W_OK | X_OK) == 0 ? 0 : errno) == ENOENT && path_go_up(path))
        continue;
    free(path);
    return error;
}

static void check_disk(struct checkup *checkup)
{
    const kiln_cache_options *settings = &checkup->common.options;
    struct directory directory;
    if (!settings->directory) {
        say("cache", "off");
        if (!getenv("KILN_CACHE_DIR"))
            NOTE("there is no home directory; set KILN_CACHE_DIR");
        return;
    }
    int error = directory_open(settings, false, &directory);
    say("cache", "%s, %s, up to %s%s", settings->directory, directory.shared ? "shared" : "private",
        size_text(settings->max_disk_bytes).text, error == ENOENT ? ", not made yet" : "");
    directory_close(&directory);
    if (!error || error == ENOENT)
        error = check_writable(settings->directory);
    if (error)
        PROBLEM(checkup, "nothing can be saved there: %s", directory_error_text(error));
}

static void check_precompiled_headers(struct checkup *checkup)
{
    const kiln_cache_options *settings = &checkup->common.options;
    struct buffer list = pch_disk_list(&checkup->common);
    say("pch", "%zu precompiled headers on disk, %s of %s", list.size / sizeof(struct pch_listed),
        size_text(pch_listed_bytes(&list)).text, size_text(pch_folder_limit(settings)).text);
    buffer_free(&list);

    struct pch pch;
    int folder, error = pch_folder_open(settings, false, &folder);
    pch_init(&pch, &checkup->common);
    if (error && error != ENOENT)
        NOTE("none can be kept in the folder pch-%u: %s", geteuid(), directory_error_text(error));
    else if (checkup->toolkit->version < NVRTC_WITH_PCH)
        NOTE("they need NVRTC 12.8 or later");
    else if (settings->flags & KILN_CACHE_IN_PROCESS)
        NOTE("they need worker processes");
    else if (pch_start_new(&pch, &(struct pch_order){.toolkit = checkup->toolkit}) != KILN_OK)
        NOTE("none can be made: %s", kiln_error_message());
    else if (!pch.label.addresses.heap)
        NOTE("none can be kept, since " PCH_NOT_PLACED);
    pch_destroy(&pch);
    if (!error)
        close(folder);
}

static void check_bundles(struct checkup *checkup)
{
    for (size_t i = 0; i < checkup->common.options.bundle_count; i++) {
        const kiln_bundle *where = &checkup->common.options.bundles[i];
        struct bundle *bundle;
        say("bundle", "%s", where->path);
        if (bundle_open(where, &bundle) != KILN_OK)
            PROBLEM(checkup, "%s", kiln_error_message());
        bundle_close(bundle);
    }
}

static void report_warning(void *user, int level __attribute__((unused)), const char *message)
{
    PROBLEM((struct checkup *)user, "%s", message);
}

static void check_remote(struct checkup *checkup)
{
    struct common common = {.options = checkup->common.options};
    struct store *store;
    struct buffer value = {0};
    common.options.log = report_warning;
    common.options.log_user = checkup;
    common.options.log_level = KILN_LOG_WARNING;
    if (remote_store_create(&common, &store) != KILN_OK) {
        say("remote", "unusable");
        PROBLEM(checkup, "%s", kiln_error_message());
        return;
    }
    say("remote", "%s%s", store->name, store->put ? "" : ", read-only");
    store->get(store, (struct key){.kind = ENTRY_INDEX}, &value);
    store->destroy(store);
    buffer_free(&value);
}

int run_doctor(const struct arguments *arguments __attribute__((unused)))
{
    struct checkup checkup = {0};
    must(settings_read(NULL, &checkup.common.options));
    say("kiln", "%s", kiln_version());
    check_gpus(&checkup);
    check_toolkit(&checkup);
    if (checkup.toolkit)
        try_compiling(&checkup);
    check_host_compiler();
    check_disk(&checkup);
    if (checkup.toolkit && checkup.common.options.directory)
        check_precompiled_headers(&checkup);
    check_bundles(&checkup);
    if (checkup.common.options.remote)
        check_remote(&checkup);
    printf("\nproblems found: %d\n", checkup.problems);
    if (checkup.toolkit)
        toolkit_free(checkup.toolkit);
    settings_free(&checkup.common.options);
    return checkup.problems ? EXIT_FAILURE : EXIT_SUCCESS;
}
