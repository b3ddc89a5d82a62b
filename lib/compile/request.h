/* What a compile or a link is asked to do, and what comes of it. */
#pragma once

#include "headers/watch_steps.h"
#include "image/image.h"

/* The making or the use of a precompiled header, as part of a compile. */
struct pch_step {
    enum { PCH_NONE, PCH_MAKE, PCH_USE } role;
    const char *text;   /* what NVRTC is given in place of the input's */
    uint64_t heap_size; /* that NVRTC is given for it */
    const char *log;    /* for PCH_USE: its warnings, or NULL */
};

struct pch_report {
    bool served;            /* it was made, or it stood in for its text */
    uint64_t size;          /* if it was made */
    uint64_t heap_size;     /* that it was made with; or that NVRTC asks for, if it was too small */
    uint64_t nvrtc_address; /* in the reply to a header's setup; 0 if the server could not choose it */
};

/* Setting *cancelled makes a call in a worker return KILN_ERROR_CANCELLED within 50 ms. */
struct compile_request {
    const struct toolkit *toolkit;
    const struct compile_input *input;
    struct watch *watch; /* in the host, if the input is watched */
    struct arch arch;    /* if it is newer than NVRTC, the image is PTX for the newest architecture before it */
    enum output output;
    const char *const *names; /* name expressions */
    size_t name_count;
    bool batch;             /* the names were asked for one by one, so the result must pass the check of a batch */
    bool has_plain_kernels; /* those that are no templates will be launched from this image */
    struct pch_step pch;
    const atomic_bool *cancelled;
};

/* Why the kernels of a batch may not be what each would be alone. */
enum split_reason {
    SPLIT_NOT_NEEDED,
    SPLIT_FOR_PTX,
    SPLIT_FOR_OPTION,
    SPLIT_FOR_LINE_NUMBER,
    SPLIT_FOR_STATE,
    SPLIT_FOR_CALL,
    SPLIT_FOR_HELPER,
    SPLIT_FOR_SHARED_MEMORY,
    SPLIT_FOR_VARIABLE,
};

struct compile_result {
    struct image *image; /* NULL if the compiler rejected the input */
    bool bad_option;     /* it rejected an option or the architecture, and not the source */
    enum split_reason must_split;
    struct buffer log;
    bool unwatched; /* it failed because its file calls did not reach the watch */
    struct pch_report pch;
};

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
