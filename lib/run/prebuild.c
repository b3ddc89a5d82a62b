/* The public calls that build without loading. */
#include "base/struct_size.h"
#include "base/wait.h"
#include "cache/kernel.h"
#include "cache/kernel_facts.h"
#include "cache/lifetime.h"
#include "cache/program.h"
#include "cache/program_parts.h"
#include "image/globals.h"

#include <stdlib.h>

enum { MAX_ARCHS = 16 };

struct arch_set {
    struct arch archs[MAX_ARCHS];
    size_t count;
};

/* A build's work for one architecture. */
struct build_part {
    struct waiter waiter;
    kiln_build *build;
};

/* It ends when each architecture's part has, and is freed when it has ended and its handle was released. */
struct kiln_build {
    kiln_kernel *kernel;
    struct scheduler *scheduler;
    unsigned generation;
    struct interruption interruption; /* a copy, since a build may outlive its cache */
    kiln_build_callback callback;
    void *user;
    atomic_uint references;

    pthread_mutex_t lock; /* taken before the scheduler's, and never held across the callback */
    pthread_cond_t ended;
    size_t unfinished;
    struct failure *failure; /* the first */
    bool done;

    size_t part_count;
    struct build_part parts[];
};

/* ---- Which architectures ---- */

static kiln_status add_arch(struct arch_set *set, struct arch arch)
{
    for (size_t i = 0; i < set->count; i++)
        if (arch_equal(set->archs[i], arch))
            return KILN_OK;
    if (set->count == MAX_ARCHS)
        return FAIL(KILN_ERROR_LIMIT, "the visible devices have over %d architectures; name one", MAX_ARCHS);
    set->archs[set->count++] = arch;
    return KILN_OK;
}

static kiln_status choose_archs(kiln_kernel *kernel, const char *name, struct arch_set *set)
{
    struct arch arch;
    set->count = 0;
    TRY(kernel_check(kernel));
    if (name) {
        TRY(arch_parse(name, &arch));
        return add_arch(set, kernel_arch(kernel, arch));
    }
    struct devices *devices = &kernel->cache->devices;
    TRY(devices_start(devices));
    for (int i = 0; i < devices->count; i++) {
        TRY(device_arch(devices, &devices->list[i], &arch));
        TRY(add_arch(set, kernel_arch(kernel, arch)));
    }
    return KILN_OK;
}

/* What was built to find a variable has no kernel, but a record, a bundle and a warm-up take it as one. */
static kiln_status find_built(kiln_kernel *kernel, const struct image *image, const char **symbol)
{
    bool is_for_variables =
        strcmp(kernel->name, ANY_PLAIN_KERNEL) == 0 ||
        (kernel->name[0] == '&' &&
         program_find_symbol(kernel->unit->program, image, SYMBOL_VARIABLE, kernel->name, symbol) == KILN_OK);
    *symbol = "";
    return is_for_variables ? KILN_OK : kernel_find_symbol(kernel, image, symbol);
}

/* ---- Without a handle ---- */

static kiln_status get_code(kiln_kernel *kernel, struct arch arch, const struct image **image, const char **symbol)
{
    TRY(kernel_blame_refusal(kernel, scheduler_get(kernel->cache->scheduler, kernel_request(kernel, arch), image)));
    return find_built(kernel, *image, symbol);
}

kiln_status kiln_kernel_compile_async(kiln_kernel *kernel, const char *arch)
{
    struct arch_set set;
    TRY(choose_archs(kernel, arch, &set));
    for (size_t i = 0; i < set.count; i++)
        TRY(scheduler_request(kernel->cache->scheduler, kernel_request(kernel, set.archs[i]), NULL));
    return KILN_OK;
}

kiln_status kiln_kernel_compile(kiln_kernel *kernel, const char *arch)
{
    struct arch_set set;
    const struct image *image;
    const char *symbol;
    TRY(choose_archs(kernel, arch, &set));
    for (size_t i = 0; set.count > 1 && i < set.count; i++)
        TRY(scheduler_request_urgently(kernel->cache->scheduler, kernel_request(kernel, set.archs[i])));
    kiln_status status = KILN_OK;
    for (size_t i = 0; i < set.count && status == KILN_OK; i++)
        status = get_code(kernel, set.archs[i], &image, &symbol);
    for (size_t i = 0; i < set.count && status == KILN_ERROR_CANCELLED; i++)
        scheduler_abandon(kernel->cache->scheduler, kernel_request(kernel, set.archs[i]));
    return status;
}

kiln_status kiln_kernel_look_up(kiln_kernel *kernel, const char *name)
{
    struct arch arch;
    const struct image *image;
    const char *symbol;
    TRY(kernel_check(kernel));
    TRY(name ? arch_parse(name, &arch) : devices_nearest_arch(&kernel->cache->devices, &arch));
    struct image_request request = kernel_request(kernel, kernel_arch(kernel, arch));
    TRY(kernel_blame_refusal(kernel, scheduler_look_up(kernel->cache->scheduler, request, &image)));
    return kernel_find_symbol(kernel, image, &symbol);
}

kiln_status kiln_kernel_code(kiln_kernel *kernel, const char *name, kiln_code *code)
{
    struct arch arch;
    const struct image *image;
    const char *symbol;
    const struct kernel_facts *facts;
    TRY(kernel_check(kernel));
    REQUIRE(code);
    TRY(name ? arch_parse(name, &arch) : devices_nearest_arch(&kernel->cache->devices, &arch));
    TRY(get_code(kernel, kernel_arch(kernel, arch), &image, &symbol));
    TRY(kernel_facts_get(kernel, image, symbol, &facts));

    static const kiln_parameter none;
    const struct parameters *parameters = &facts->parameters;
    kiln_code found = {.data = image->code,
                       .size = image->code_size,
                       .symbol = symbol,
                       .log = image->log,
                       .kind = image->kind,
                       .parameter_count = parameters_count(parameters),
                       .registers = facts->resources.registers,
                       .local_bytes = facts->resources.local_bytes,
                       .shared_bytes = facts->resources.shared_bytes,
                       .fields = facts->fields,
                       .variables = facts->variables,
                       .variable_count = facts->variable_count};
    if (parameters->known)
        found.parameters = found.parameter_count > 0 ? parameters_list(parameters) : &none;
    return struct_size_write(code, &found, sizeof found, "kiln_code");
}

kiln_status kiln_kernel_stands_alone(kiln_kernel *kernel, const char *name, int *out)
{
    struct arch arch;
    struct buffer globals = {0};
    const struct image *image;
    const char *symbol;
    unsigned traits;
    TRY(kernel_check(kernel));
    REQUIRE(out);
    TRY(name ? arch_parse(name, &arch) : devices_nearest_arch(&kernel->cache->devices, &arch));
    TRY(get_code(kernel, kernel_arch(kernel, arch), &image, &symbol));
    TRY(globals_kernel_traits(image, symbol, &traits));
    kiln_status status = globals_list(image, symbol, &globals);
    *out = traits == 0 && globals.size == 0;
    buffer_free(&globals);
    return status;
}

kiln_status kiln_program_kernels(kiln_program *program, const char *name, const kiln_kernel_name **out, size_t *count)
{
    struct arch arch;
    const struct image *image;
    kiln_kernel *any;
    REQUIRE(out);
    REQUIRE(count);
    *out = NULL;
    *count = 0;
    REQUIRE(program);
    TRY(cache_check(program->cache));
    TRY(name ? arch_parse(name, &arch) : devices_nearest_arch(&program->cache->devices, &arch));

    TRY(kiln_kernel_get(program, ANY_PLAIN_KERNEL, &any));
    struct image_request request = {any->unit->recipe, kernel_arch(any, arch), NULL};
    kiln_status status = scheduler_get(program->cache->scheduler, request, &image);
    if (status == KILN_OK)
        status = listing_get(program, image, out, count);
    kiln_kernel_release(any);
    return status;
}

static kiln_status get_fragment(kiln_program *program, struct arch arch, uint32_t kind, const struct image **image)
{
    static const char *const names[] = {
        [KILN_CODE_CUBIN] = FRAGMENT_CUBIN, [KILN_CODE_PTX] = FRAGMENT_PTX, [KILN_CODE_LTO_IR] = FRAGMENT_LTO_IR};
    kiln_kernel *fragment;
    const char *symbol;
    TRY(kiln_kernel_get(program, names[kind], &fragment));
    kiln_status status = get_code(fragment, kernel_arch(fragment, arch), image, &symbol);
    if (status == KILN_OK)
        status = program_keep_image(program, image);
    kiln_kernel_release(fragment);
    return status;
}

kiln_status kiln_program_code(kiln_program *program, const char *name, uint32_t kind, kiln_code *code)
{
    struct arch arch;
    const struct image *image;
    REQUIRE(program);
    REQUIRE(code);
    TRY(cache_check(program->cache));
    if (!program->source)
        return FAIL(KILN_ERROR_INVALID, "%s has no source to compile; kiln_kernel_code gives its code", program->label);
    if (kind < KILN_CODE_CUBIN || kind > KILN_CODE_LTO_IR)
        return FAIL(KILN_ERROR_INVALID, "kind must be KILN_CODE_CUBIN, KILN_CODE_PTX or KILN_CODE_LTO_IR");
    TRY(name ? arch_parse(name, &arch) : devices_nearest_arch(&program->cache->devices, &arch));
    if (arch.ptx && kind == KILN_CODE_CUBIN)
        return FAIL(KILN_ERROR_INVALID, "%s gives PTX; for a cubin, name sm_%u", name, arch.sm);
    TRY(get_fragment(program, arch, kind, &image));
    kiln_code found = {
        .data = image->code, .size = image->code_size, .symbol = "", .log = image->log, .kind = image->kind};
    return struct_size_write(code, &found, sizeof found, "kiln_code");
}

/* ---- With a handle ---- */

static bool is_usable(const kiln_build *build)
{
    return build && build->generation == fork_generation;
}

void kiln_build_release(kiln_build *build)
{
    if (!is_usable(build) || --build->references > 0)
        return;
    failure_release(build->failure);
    pthread_cond_destroy(&build->ended);
    pthread_mutex_destroy(&build->lock);
    free(build);
}

static void end_build(kiln_build *build)
{
    DEFER_CANCELLATION();
    const struct failure *failure = build->failure;
    ASSERT_NO_LOCKS();
    if (build->callback)
        build->callback(build->user, failure ? failure->status : KILN_OK, failure ? failure->message : "");
    kiln_kernel_release(build->kernel);

    mutex_lock(&build->lock);
    build->done = true;
    pthread_cond_broadcast(&build->ended);
    mutex_unlock(&build->lock);
    kiln_build_release(build);
}

static void finish_part(struct waiter *waiter)
{
    kiln_build *build = ((struct build_part *)waiter)->build;
    struct failure *failure = waiter->failure;
    const char *symbol;
    kiln_status status = failure ? KILN_OK : find_built(build->kernel, waiter->image, &symbol);
    if (failure && failure->refusal) {
        status = kernel_blame(build->kernel, failure_report(failure));
        failure_release(failure);
    }
    if (status != KILN_OK)
        failure = failure_create(status, false);

    mutex_lock(&build->lock);
    if (build->failure)
        failure_release(failure);
    else
        build->failure = failure;
    ASSERT(build->unfinished > 0);
    bool last = --build->unfinished == 0;
    mutex_unlock(&build->lock);
    if (last)
        end_build(build);
}

static kiln_status create_build(kiln_kernel *kernel, size_t part_count, kiln_build **out)
{
    kiln_build *build = calloc(1, sizeof *build + part_count * sizeof build->parts[0]);
    if (!build)
        return FAIL_NO_MEMORY();
    build->kernel = kernel;
    build->scheduler = kernel->cache->scheduler;
    build->generation = kernel->cache->generation;
    build->interruption = interruption_of(&kernel->cache->common.options);
    build->references = 2;
    pthread_mutex_init(&build->lock, NULL);
    condition_init(&build->ended);
    build->unfinished = build->part_count = part_count;
    for (size_t i = 0; i < part_count; i++)
        build->parts[i] = (struct build_part){.waiter.finished = finish_part, .build = build};
    kiln_kernel_retain(kernel);
    *out = build;
    return KILN_OK;
}

kiln_status kiln_build_start(kiln_kernel *kernel, const char *arch, kiln_build_callback callback, void *user,
                             kiln_build **out)
{
    struct arch_set set;
    kiln_build *build;
    if (out)
        *out = NULL;
    TRY(choose_archs(kernel, arch, &set));
    TRY(create_build(kernel, set.count, &build));
    build->callback = callback;
    build->user = user;
    if (out)
        *out = build;

    /* The build has started, so from here a failure is its result. */
    for (size_t i = 0; i < set.count; i++) {
        struct waiter *waiter = &build->parts[i].waiter;
        kiln_status status = scheduler_request(build->scheduler, kernel_request(kernel, set.archs[i]), waiter);
        if (status != KILN_OK) {
            waiter->failure = failure_create(status, false);
            finish_part(waiter);
        }
    }
    if (!out)
        kiln_build_release(build);
    return KILN_OK;
}

kiln_status kiln_build_wait(kiln_build *build, uint32_t timeout_ms)
{
    REQUIRE(build);
    if (!is_usable(build))
        return FAIL(KILN_ERROR_INVALID, "the build was inherited through fork; create a new cache here");

    uint64_t deadline = timeout_ms == KILN_FOREVER ? NEVER : clock_now() + timeout_ms * MILLISECOND;
    mutex_lock(&build->lock);
    for (size_t i = 0; timeout_ms > 0 && build->unfinished > 0 && i < build->part_count; i++)
        scheduler_begin_wait(build->scheduler, &build->parts[i].waiter);
    kiln_status status = build->done ? KILN_OK : KILN_PENDING;
    if (timeout_ms > 0)
        status = wait_interruptibly(build->interruption, &build->ended, &build->lock, &build->done, deadline);
    for (size_t i = 0; timeout_ms > 0 && build->unfinished > 0 && i < build->part_count; i++)
        scheduler_end_wait(build->scheduler, &build->parts[i].waiter);
    mutex_unlock(&build->lock);
    if (status == KILN_PENDING)
        return FAIL(KILN_PENDING, "the build has not ended");
    return status == KILN_OK ? failure_report(build->failure) : status;
}

void kiln_build_cancel(kiln_build *build)
{
    if (!is_usable(build))
        return;
    mutex_lock(&build->lock);
    bool unfinished = build->unfinished > 0;
    mutex_unlock(&build->lock);
    if (!unfinished)
        return;
    /* The callback may release the handle. */
    build->references++;
    for (size_t i = 0; i < build->part_count; i++)
        scheduler_cancel(build->scheduler, &build->parts[i].waiter);
    kiln_build_release(build);
}
