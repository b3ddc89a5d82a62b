/* A request in, an image out: in a worker process, or on the calling thread.
 *
 * The calls block, and are made from kiln's own threads, up to compiler_capacity + 1 at once.
 * They keep the compiles, links, pch_hits, compile_ns and link_ns counters, and mark their NVTX ranges. */
#pragma once

#include "image/image.h"
#include "source/source.h"

struct compiler;

/* Starts and loads nothing yet. env outlives the compiler. */
kiln_status compiler_create(struct env *env, struct compiler **out);
/* No call may be in progress. Nothing that the compiler started is left afterwards. */
void compiler_destroy(struct compiler *compiler);

/* How many compiles are worth running at once; at least 1. It may read files the first time. */
unsigned compiler_capacity(struct compiler *compiler);

/* Starts the workers' server if need be, and says whether compiles go there. A compiler sees one toolkit only. */
bool compiler_uses_workers(struct compiler *compiler, const struct toolkit *toolkit);

/* Setting *cancelled makes a call in a worker return KILN_ERROR_CANCELLED within 50 ms. */
struct compile_request {
    const struct toolkit *toolkit;
    const struct compile_input *input;
    struct arch arch; /* if it is newer than NVRTC, the image is PTX for the newest architecture before it */
    enum output output;
    const char *const *names; /* name expressions */
    size_t name_count;
    const atomic_bool *cancelled;
};

struct compile_result {
    struct image *image; /* NULL if the compiler rejected the input */
    bool bad_option;     /* it rejected an option or the architecture, and not the source */
    bool entangled;      /* of a module with several names: one's kernel may not run as it would without the others */
    struct buffer log;
    struct buffer includes; /* see compile_trace; data is NULL if the listing could not be had */
};

/* KILN_OK means that the compiler gave its verdict, for or against, which the same input will always get.
 * Any other status is a passing failure: a crash, the time limit, a cancellation or a lack of resources.
 * The result starts zeroed, and is freed in either case. */
kiln_status compiler_compile(struct compiler *compiler, const struct compile_request *request,
                             struct compile_result *result);
void compile_result_free(struct compile_result *result);

struct link_request {
    const struct toolkit *toolkit;
    const char *name;
    struct image *const *inputs;
    size_t input_count;
    const char *const *options;
    size_t option_count;
    struct arch arch;
    bool lto;
    const atomic_bool *cancelled;
};

/* As compiler_compile. The image carries the lowered names and the logs of all the inputs. */
kiln_status compiler_link(struct compiler *compiler, const struct link_request *request, struct compile_result *result);
