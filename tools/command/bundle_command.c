/* kiln bundle */
#include "subcommands.h"

#include "bundle_verify.h"
#include "bundle_writer.h"
#include "cache/objects.h"
#include "cache/replay.h"
#include "fatal.h"
#include "image_listing.h"
#include "json.h"
#include "output.h"
#include "plan.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check_arguments(const struct arguments *arguments)
{
    if (arguments->files.count == 0 && (arguments->records.count == 0 || arguments->kernels.count > 0))
        die(EXIT_USAGE, "bundle needs a --record, or a source file with its kernels");
    if (arguments->files.count == 0 && arguments->compiler_options.count > 0)
        die(EXIT_USAGE, "compiler options apply to source files only, as a record has its own");
    if (!arguments->output || strcmp(arguments->output, "-") == 0)
        die(EXIT_USAGE, "bundle needs -o and the name of the file to write");
}

static kiln_status add_recorded(void *plan, const char *name, kiln_program *program, kiln_status status)
{
    TRY(status);
    plan_add_kernel(plan, program, name);
    return KILN_OK;
}

static void add_kernels(struct plan *plan, const struct arguments *arguments)
{
    for (size_t i = 0; i < arguments->records.count; i++)
        must(replay_record(plan->cache, arguments->records.items[i], add_recorded, plan));
    plan_add_files(plan, arguments, false);
    if (plan->kernel_count == 0)
        die(EXIT_FAILURE, "the record holds no kernel, so there is nothing to bundle");
}

/* An image whose dependencies could not be established is never stored, and would be missed only once shipped. */
static void require_complete(const struct arguments *arguments, const struct buffer *bytes)
{
    struct plan plan;
    kiln_bundle bundle = {.data = bytes->data, .size = bytes->size};
    plan_start(&plan, arguments,
               KILN_CACHE_OPTIONS(.directory = "", .remote = "", .record_path = "", .dump_directory = "",
                                  .bundles = &bundle, .bundle_count = 1));
    add_kernels(&plan, arguments);
    if (!plan_build(&plan, false) || plan_stats(&plan).bundle_misses > 0)
        die(EXIT_FAILURE,
            "the bundle would lack some kernels, so it was not written; KILN_LOG=info says which and why");
    plan_finish(&plan);
}

static void report_built(const struct plan *plan, const struct arguments *arguments, size_t size)
{
    kiln_stats stats = plan_stats(plan);
    if (!arguments->json) {
        printf("%s: %s; kernels: %zu; architectures: %zu\n", arguments->output, size_text(size).text,
               plan->kernel_count, plan->arch_count);
        return;
    }
    printf("{");
    print_json_counters(&stats);
    printf(", \"kernels\": %zu, \"architectures\": %zu, \"size\": %zu}\n", plan->kernel_count, plan->arch_count, size);
}

int run_bundle(const struct arguments *arguments)
{
    struct plan plan;
    struct bundle_writer *writer;
    struct buffer bytes = {0};
    check_arguments(arguments);
    must(bundle_writer_create(&writer));
    /* Not from KILN_BUNDLES, which may hold another compiler's code or name the very file that is to be made.
     * And with no dump, whose code has keys that only this host's paths give. */
    plan_start(&plan, arguments,
               KILN_CACHE_OPTIONS(.record_path = "", .dump_directory = "", .bundles = &(kiln_bundle){0}));
    tiers_observe(scheduler_tiers(plan.cache->scheduler), bundle_writer_add, writer);
    /* First, so that a record that is still growing has the kernel of each winner that is taken from it. */
    for (size_t i = 0; i < arguments->records.count; i++)
        must(replay_tuned(arguments->records.items[i], bundle_writer_add_tuned, writer));
    add_kernels(&plan, arguments);

    bool succeeded = plan_build(&plan, true);
    if (succeeded) {
        must(bundle_writer_finish(writer, &bytes));
        require_complete(arguments, &bytes);
        write_output(arguments->output, bytes.data, bytes.size);
        report_built(&plan, arguments, bytes.size);
    }
    plan_finish(&plan);
    bundle_writer_destroy(writer);
    buffer_free(&bytes);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}

static void visit_bundle(const struct arguments *arguments, void (*visit)(void *, const struct bundle_item *),
                         void *user)
{
    struct bundle *bundle;
    if (arguments->files.count != 1)
        die(EXIT_USAGE, "name one bundle");
    must(bundle_open(&(kiln_bundle){.path = arguments->files.items[0]}, &bundle));
    must(bundle_verify(bundle, visit, user));
    bundle_close(bundle);
}

static void count_image(void *user, const struct bundle_item *item)
{
    *(size_t *)user += item->key.kind == ENTRY_IMAGE;
}

int run_bundle_verify(const struct arguments *arguments)
{
    size_t images = 0;
    visit_bundle(arguments, count_image, &images);
    if (arguments->json)
        printf("{\"images\": %zu}\n", images);
    else
        printf("%s is sound; images: %zu\n", arguments->files.items[0], images);
    return EXIT_SUCCESS;
}

static void list_image(void *user, const struct bundle_item *item)
{
    if (item->key.kind == ENTRY_IMAGE)
        listing_add(user, item->key, &item->caption, item->size);
}

int run_bundle_list(const struct arguments *arguments)
{
    struct image_listing listing = {.json = arguments->json};
    visit_bundle(arguments, list_image, &listing);
    listing_finish(&listing);
    return EXIT_SUCCESS;
}
