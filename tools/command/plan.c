#include "plan.h"

#include "base/buffer.h"
#include "base/thread.h"
#include "cache/kernel.h"
#include "cache/program.h"
#include "fatal.h"
#include "gpus.h"
#include "image/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { PROGRESS_PERIOD_MS = 200 };

static void add_arch(struct plan *plan, struct arch arch, const char *emit)
{
    if (emit && arch.ptx && strcmp(emit, "cubin") == 0)
        die(EXIT_USAGE, "%s gives PTX; for a cubin, name sm_%u", arch_name(arch).text, arch.sm);
    arch.ptx |= emit && strcmp(emit, "ptx") == 0;
    struct arch_name name = arch_name(arch);
    for (size_t i = 0; i < plan->arch_count; i++)
        if (strcmp(plan->archs[i].text, name.text) == 0)
            return;
    plan->archs[plan->arch_count++] = name;
}

static void add_device_archs(struct plan *plan, const char *emit)
{
    struct gpus gpus;
    if (gpus_find(&gpus) != KILN_OK)
        die(EXIT_FAILURE, "name an architecture, as in --arch sm_90, since there is no GPU to ask: %s",
            kiln_error_message());
    for (int i = 0; i < gpus.count; i++)
        add_arch(plan, gpus.device[i].arch, emit);
}

void plan_start(struct plan *plan, const struct arguments *arguments, kiln_cache_options *options)
{
    *plan = (struct plan){.archs = allocate(arguments->archs.count + MAX_DEVICES, sizeof *plan->archs)};
    for (size_t i = 0; i < arguments->archs.count; i++) {
        struct arch arch;
        if (arch_parse(arguments->archs.items[i], &arch) != KILN_OK)
            die(EXIT_USAGE, "%s", kiln_error_message());
        add_arch(plan, arch, arguments->emit);
    }
    if (plan->arch_count == 0)
        add_device_archs(plan, arguments->emit);
    if (!getenv("KILN_LOG"))
        options->log_level = KILN_LOG_WARNING;
    must(kiln_cache_create(options, &plan->cache));
}

void plan_add_kernel(struct plan *plan, kiln_program *program, const char *name)
{
    struct planned_kernel kernel = {.name = strdup(name)};
    must(kiln_kernel_get(program, name, &kernel.handle));
    plan->kernels = reallocarray(plan->kernels, plan->kernel_count + 1, sizeof kernel);
    if (!plan->kernels || !kernel.name)
        die(EXIT_FAILURE, "out of memory");
    plan->kernels[plan->kernel_count++] = kernel;
}

static kiln_program *open_file(const struct plan *plan, const struct arguments *arguments, size_t file, bool one_module)
{
    const struct words *kernels = &arguments->kernels;
    const char **instantiations = allocate(kernels->count, sizeof(char *));
    kiln_program_desc *desc =
        KILN_PROGRAM_DESC(.path = arguments->files.items[file], .options = arguments->compiler_options.items,
                          .option_count = arguments->compiler_options.count, .kernels = instantiations);
    if (arguments->reading)
        desc->flags = strcmp(arguments->reading, "nvcc") == 0 ? KILN_PROGRAM_AS_NVCC : KILN_PROGRAM_AS_NVRTC;
    for (size_t i = 0; i < kernels->count && one_module; i++)
        if (arguments->file_of_kernel[i] == file && strchr(kernels->items[i], '<'))
            instantiations[desc->kernel_count++] = kernels->items[i];

    kiln_program *program;
    must(kiln_program_create(plan->cache, desc, &program));
    free(instantiations);
    return program;
}

static void add_file(struct plan *plan, const struct arguments *arguments, size_t file, bool one_module)
{
    const struct words *kernels = &arguments->kernels;
    kiln_program *program = open_file(plan, arguments, file, one_module);
    size_t before = plan->kernel_count;
    for (size_t i = 0; i < kernels->count; i++)
        if (arguments->file_of_kernel[i] == file)
            plan_add_kernel(plan, program, kernels->items[i]);
    if (plan->kernel_count == before)
        die(EXIT_USAGE, "%s needs at least one --kernel", arguments->files.items[file]);
    kiln_program_release(program);
}

void plan_add_files(struct plan *plan, const struct arguments *arguments, bool one_module)
{
    for (size_t file = 0; file < arguments->files.count; file++)
        add_file(plan, arguments, file, one_module);
}

void plan_add_whole_file(struct plan *plan, const struct arguments *arguments)
{
    plan->whole = open_file(plan, arguments, 0, false);
    plan_add_kernel(plan, plan->whole, ANY_PLAIN_KERNEL);
}

struct progress {
    atomic_size_t done;
    size_t total;
    uint64_t start, next_update;
    bool shown;
};

static void count_build(void *user, kiln_status status __attribute__((unused)),
                        const char *message __attribute__((unused)))
{
    ((struct progress *)user)->done++;
}

static void show_progress(struct progress *progress)
{
    uint64_t now = clock_now();
    if (now < progress->next_update || !isatty(STDERR_FILENO))
        return;
    fprintf(stderr, "\r\033[Kbuilding: %zu of %zu done, %.0f s\r", (size_t)progress->done, progress->total,
            (double)(now - progress->start) / SECOND);
    progress->next_update = now + PROGRESS_PERIOD_MS * MILLISECOND;
    progress->shown = true;
}

static void build_all(const struct plan *plan, kiln_build **builds, size_t count)
{
    struct progress progress = {.total = count, .start = clock_now()};
    progress.next_update = progress.start + PROGRESS_PERIOD_MS * MILLISECOND;
    /* Architecture by architecture, so that instantiations which can share a compile are queued together. */
    for (size_t i = 0; i < count; i++)
        must(kiln_build_start(plan->kernels[i % plan->kernel_count].handle, plan->archs[i / plan->kernel_count].text,
                              count_build, &progress, &builds[i]));
    for (size_t i = 0; i < count; show_progress(&progress))
        if (kiln_build_wait(builds[i], PROGRESS_PERIOD_MS) != KILN_PENDING)
            i++;
    if (progress.shown)
        fputs("\r\033[K", stderr);
}

/* Every kernel of a program has the same diagnostics, for each architecture. */
static bool is_new(struct buffer *seen, const char *text)
{
    struct hash hash = hash_bytes(text, strlen(text));
    if (seen->size && memmem(seen->data, seen->size, &hash, sizeof hash))
        return false;
    buffer_put_hash(seen, hash);
    return true;
}

static void print_diagnostics(const char *prefix, const char *text)
{
    if (text[0])
        fprintf(stderr, "%s%s%s", prefix, text, text[strlen(text) - 1] == '\n' ? "" : "\n");
}

bool plan_build(const struct plan *plan, bool show_warnings)
{
    size_t count = plan->kernel_count * plan->arch_count;
    kiln_build **builds = allocate(count, sizeof *builds);
    struct buffer seen = {0};
    bool succeeded = true;
    build_all(plan, builds, count);
    for (size_t i = 0; i < count; i++) {
        kiln_status status = kiln_build_wait(builds[i], 0);
        if (status != KILN_OK) {
            const char *message = kiln_error_message(), *log = strchr(message, '\n');
            if (is_new(&seen, log ? log : message))
                print_diagnostics("kiln: ", message);
            succeeded = false;
        } else if (show_warnings) {
            const char *log = plan_code(plan, i % plan->kernel_count, i / plan->kernel_count).log;
            if (is_new(&seen, log))
                print_diagnostics("", log);
        }
        kiln_build_release(builds[i]);
    }
    buffer_free(&seen);
    free(builds);
    return succeeded;
}

static const struct image *image_of_whole(const struct plan *plan, const char *arch_name)
{
    const kiln_kernel *any = plan->kernels[0].handle;
    const struct image *image;
    struct arch arch;
    must(arch_parse(arch_name, &arch));
    must(scheduler_get(plan->cache->scheduler, kernel_request(any, kernel_arch(any, arch)), &image));
    return image;
}

/* By its C++ name, an instantiation would be compiled again. */
kiln_kernel *plan_kernel_of_whole(const struct plan *plan, const char *name, size_t arch)
{
    kiln_kernel *kernel;
    const char *symbol = name;
    if (strchr(name, '<'))
        must(image_find_ready_symbol(image_of_whole(plan, plan->archs[arch].text), SYMBOL_KERNEL, name, &symbol));
    must(kiln_kernel_get(plan->whole, symbol, &kernel));
    return kernel;
}

kiln_code plan_code(const struct plan *plan, size_t kernel, size_t arch)
{
    kiln_code code = {.struct_size = sizeof code};
    if (plan->whole) {
        const struct image *image = image_of_whole(plan, plan->archs[arch].text);
        return (kiln_code){.data = image->code, .size = image->code_size, .log = image->log, .kind = image->kind};
    }
    must(kiln_kernel_code(plan->kernels[kernel].handle, plan->archs[arch].text, &code));
    return code;
}

kiln_stats plan_stats(const struct plan *plan)
{
    kiln_stats stats = {.struct_size = sizeof stats};
    must(kiln_cache_stats(plan->cache, &stats));
    return stats;
}

void plan_finish(struct plan *plan)
{
    for (size_t i = 0; i < plan->kernel_count; i++) {
        kiln_kernel_release(plan->kernels[i].handle);
        free(plan->kernels[i].name);
    }
    kiln_program_release(plan->whole);
    kiln_cache_destroy(plan->cache);
    free(plan->kernels);
    free(plan->archs);
}
