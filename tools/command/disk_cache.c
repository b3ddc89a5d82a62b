/* kiln cache */
#include "subcommands.h"

#include "cache/opening.h"
#include "fatal.h"
#include "image_listing.h"
#include "json.h"
#include "pch/pch_file.h"
#include "pch/pch_folder.h"
#include "store/disk/kept.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct cache_listing {
    kiln_cache_options settings;
    struct directory directory; /* not open if it does not exist yet */
    int pch_folder;             /* -1 if there is none */
    struct buffer headers;      /* in it */
    struct image_listing listing;
    uint64_t images, host_files, bytes, entries, damaged;
};

static void check(const struct cache_listing *tour, int error)
{
    if (error)
        die(EXIT_FAILURE, "cannot use the cache directory %s: %s", tour->settings.directory,
            directory_error_text(error));
}

static void tour_start(struct cache_listing *tour, const struct arguments *arguments)
{
    *tour = (struct cache_listing){.listing.json = arguments->json};
    must(settings_read(NULL, &tour->settings));
    if (!tour->settings.directory)
        die(EXIT_FAILURE, "the disk cache is off; set KILN_CACHE_DIR to its directory");
    int error = directory_open(&tour->settings, false, &tour->directory);
    check(tour, error == ENOENT ? 0 : error);
    if (pch_folder_open(&tour->settings, false, &tour->pch_folder) == 0)
        check(tour, pch_folder_list(tour->pch_folder, true, &tour->headers));
}

static void tour_walk(struct cache_listing *tour, int (*visit)(void *user, const struct stored_file *file))
{
    if (tour->directory.fd >= 0)
        check(tour, directory_walk(&tour->directory, visit, tour));
}

static int tour_finish(struct cache_listing *tour)
{
    directory_close(&tour->directory);
    if (tour->pch_folder >= 0)
        close(tour->pch_folder);
    buffer_free(&tour->headers);
    settings_free(&tour->settings);
    return tour->damaged ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int count_file(void *user, const struct stored_file *file)
{
    struct cache_listing *tour = user;
    tour->images += file->entry && file->key.kind == ENTRY_IMAGE;
    tour->host_files += file->entry && file->key.kind == ENTRY_KEPT;
    tour->bytes += file->entry ? space_for(file->size) : 0;
    return 0;
}

int run_cache_stats(const struct arguments *arguments)
{
    struct cache_listing tour;
    tour_start(&tour, arguments);
    tour_walk(&tour, count_file);
    size_t pch_count = tour.headers.size / sizeof(struct pch_listed);
    uint64_t pch_bytes = pch_listed_bytes(&tour.headers), pch_limit = pch_folder_limit(&tour.settings);
    if (arguments->json) {
        printf("{\"images\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"max_bytes\": %" PRIu64, tour.images, tour.bytes,
               tour.settings.max_disk_bytes);
        printf(", \"precompiled_headers\": %zu, \"pch_bytes\": %" PRIu64 ", \"max_pch_bytes\": %" PRIu64, pch_count,
               pch_bytes, pch_limit);
        printf(", \"host_files\": %" PRIu64, tour.host_files);
        print_json_field("directory", tour.settings.directory);
        printf("}\n");
    } else {
        printf("directory  %s\nimages     %" PRIu64 "\nhost files %" PRIu64 "\n", tour.settings.directory, tour.images,
               tour.host_files);
        printf("size       %s of %s\n", size_text(tour.bytes).text, size_text(tour.settings.max_disk_bytes).text);
        printf("headers    %zu precompiled, %s of %s\n", pch_count, size_text(pch_bytes).text,
               size_text(pch_limit).text);
    }
    return tour_finish(&tour);
}

static int list_file(void *user, const struct stored_file *file)
{
    struct cache_listing *tour = user;
    struct buffer bytes = {0};
    struct entry entry;
    if (file->entry && file->key.kind == ENTRY_IMAGE && directory_read(&tour->directory, file->key, &bytes) == 0 &&
        entry_decode(file->key, bytes.data, bytes.size, &entry))
        listing_add(&tour->listing, file->key, &entry.caption, file->size);
    buffer_free(&bytes);
    return 0;
}

int run_cache_list(const struct arguments *arguments)
{
    struct cache_listing tour;
    tour_start(&tour, arguments);
    tour_walk(&tour, list_file);
    listing_finish(&tour.listing);
    return tour_finish(&tour);
}

static bool entry_is_of_another_version(const void *data, size_t size)
{
    struct reader reader;
    return checksum_strip(data, size, &reader) && reader_take(&reader, sizeof ENTRY_MAGIC - 1) &&
           reader_u32(&reader) != FORMAT_VERSION;
}

static void report_damage(struct cache_listing *tour, const char *name, const char *what, bool removed)
{
    fprintf(stderr, "kiln: %s/%s: %s%s\n", tour->settings.directory, name, what, removed ? ", and now removed" : "");
    tour->damaged++;
}

static void verify_header(struct cache_listing *tour, const char *name)
{
    struct pch_label label;
    char path[128];
    int file, error = pch_file_open(tour->pch_folder, name, &file, &label);
    if (!error) {
        error = pch_file_verify(file, &label);
        close(file);
        pch_label_free(&label);
    }
    tour->entries += error != ENOENT;
    snprintf(path, sizeof path, "pch-%u/%s", geteuid(), name);
    if (error && error != ENOENT && error != ENOTSUP)
        report_damage(tour, path, error == EBADMSG ? "damaged" : error_text(error),
                      error == EBADMSG && unlinkat(tour->pch_folder, name, 0) == 0);
}

static int verify_kept(struct cache_listing *tour, const struct stored_file *file)
{
    int error = kept_verify(&tour->directory, file->key);
    tour->entries += error != ENOENT;
    if (error && error != ENOENT && error != ENOTSUP)
        report_damage(tour, file->path.text, error == EBADMSG ? "damaged" : directory_error_text(error),
                      error == EBADMSG && unlinkat(tour->directory.fd, file->path.text, 0) == 0);
    return 0;
}

static int verify_file(void *user, const struct stored_file *file)
{
    struct cache_listing *tour = user;
    if (file->entry && file->key.kind == ENTRY_KEPT)
        return verify_kept(tour, file);
    struct buffer bytes = {0};
    struct entry entry;
    int error = file->entry ? directory_read(&tour->directory, file->key, &bytes) : ENOENT;
    bool sound = !error && (entry_decode(file->key, bytes.data, bytes.size, &entry) ||
                            entry_is_of_another_version(bytes.data, bytes.size));
    buffer_free(&bytes);
    if (error == ENOENT)
        return 0;
    tour->entries++;
    if (!sound)
        report_damage(tour, file->path.text, error ? directory_error_text(error) : "damaged",
                      !error && unlinkat(tour->directory.fd, file->path.text, 0) == 0);
    return 0;
}

int run_cache_verify(const struct arguments *arguments)
{
    struct cache_listing tour;
    tour_start(&tour, arguments);
    tour_walk(&tour, verify_file);
    for (size_t i = 0; i < tour.headers.size / sizeof(struct pch_listed); i++)
        verify_header(&tour, ((const struct pch_listed *)tour.headers.data)[i].name.text);
    printf(arguments->json ? "{\"entries\": %" PRIu64 ", \"damaged\": %" PRIu64 "}\n"
                           : "%" PRIu64 " entries checked, %" PRIu64 " damaged\n",
           tour.entries, tour.damaged);
    return tour_finish(&tour);
}

static int prune(const struct arguments *arguments, bool everything)
{
    struct cache_listing tour;
    struct pruning pruning = {0}, headers = {0};
    tour_start(&tour, arguments);
    if (tour.directory.fd >= 0)
        check(&tour, prune_directory(&tour.directory, everything ? 0 : tour.settings.max_disk_bytes, &pruning));
    if (tour.pch_folder >= 0)
        check(&tour, pch_folder_prune(tour.pch_folder, everything ? 0 : pch_folder_limit(&tour.settings), &headers));
    if (arguments->json) {
        printf("{\"removed_images\": %" PRIu64 ", \"removed_bytes\": %" PRIu64 ", \"bytes\": %" PRIu64
               ", \"removed_precompiled_headers\": %" PRIu64 "}\n",
               pruning.removed, pruning.removed_bytes, pruning.kept_bytes, headers.removed);
    } else {
        printf("%" PRIu64 " images removed, %s freed, %s left\n", pruning.removed,
               size_text(pruning.removed_bytes).text, size_text(pruning.kept_bytes).text);
        if (headers.removed > 0)
            printf("%" PRIu64 " precompiled headers removed, %s freed, %s left\n", headers.removed,
                   size_text(headers.removed_bytes).text, size_text(headers.kept_bytes).text);
    }
    return tour_finish(&tour);
}

int run_cache_prune(const struct arguments *arguments)
{
    return prune(arguments, false);
}

int run_cache_clear(const struct arguments *arguments)
{
    return prune(arguments, true);
}
