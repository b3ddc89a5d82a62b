/* How images are filed in any one store.
 *
 * Which headers a program reads is known only after a compile, so a lookup takes two steps. The program's index lists
 * the manifests that it was built under, and a manifest that still holds leads to an image. An index is updated without
 * a lock: a lost update costs a miss, and nothing worse. A link reads no headers, and has no index.
 *
 * The kernels of a batch are filed under keys of their own kind, which say that the batch passed its check. The first
 * kernel's entry holds the image, and the others point to it. A bundle shares equal entries by itself. */
#pragma once

#include "image/image.h"
#include "source/source.h"
#include "store/store.h"

/* Past this, an index forgets its oldest manifests, and only the tree in variants.h finds them. */
enum { INDEX_MAX_MANIFESTS = 32 };

/* Which image is wanted. */
struct image_id {
    const char *label;             /* the program's name, for logs and listings */
    struct source *source;         /* NULL for a link */
    struct hash link;              /* for a link: covers its inputs' bytes, its options and its flags */
    struct hash bare_link;         /* the same without the options that it takes from its fragments */
    const struct hash *older_hash; /* NULL; or what an older bundle has in place of the source's or the link's hash */
    bool is_sealed;
    bool avoid_bundles;            /* the driver has refused their code */
    const struct toolkit *toolkit; /* NULL if there is no NVRTC, and then only a bundle can answer */
    struct arch arch;
    enum output output;
    const char *const *names;
    size_t name_count;
};

/* A new reference, with the manifest that led to it; or NULL, and `why` has grown by the reason. */
struct image *index_find_image(struct store *store, const struct image_id *id, struct buffer *manifest,
                               struct buffer *why);

/* Whether the image is a batch in which another kernel comes first. */
bool index_points_to_first(const struct image_id *id, const struct image *image);

struct key index_claim_key(const struct image_id *id);

/* An image that is ready to be filed, and no longer depends on its image_id. */
struct pending_write {
    struct key image_key, index_key;
    struct buffer image_entry;
    struct buffer manifest;
    struct source *source; /* retained; NULL for a link, which has no index */
};

/* *out is freed in either case. */
bool pending_write_prepare(bool portable, const struct image_id *id, const struct buffer *manifest,
                           const struct image *image, struct pending_write *out);
bool pending_write_store(const struct pending_write *pending, struct store *store);
void pending_write_free(struct pending_write *pending);
