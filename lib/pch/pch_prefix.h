/* The leading directives that a precompiled header stands for, and the files that they reached when it was made. */
#pragma once

#include "headers/watch.h"

/* The text up to the end of an #include line, where only directives precede that line and no conditional is open.
 * With -include, the empty start of the text is one too. */
struct pch_prefix {
    size_t size;
    struct hash
        key; /* covers its directives, the options and the compiler; but no header, and not the program's name */

    /* These are what pch_prefixes_weigh has found. */
    uint64_t bytes;      /* of all the headers that it has read */
    uint64_t own_bytes;  /* of those that the prefix before it had not */
    struct hash headers; /* covers those headers, once NVRTC is past it */
};

struct pch_prefixes {
    struct pch_prefix *list; /* shortest first */
    size_t count;
    size_t passed; /* how many of them NVRTC has left behind */
    struct buffer includes;
};

/* For the call of NVRTC that the watch is prepared for. It reads no file. Free the result after a failure too. */
kiln_status pch_prefixes_find(const struct watch *watch, struct pch_prefixes *out);
void pch_prefixes_free(struct pch_prefixes *prefixes);

/* The size of all the files that NVRTC has read. */
uint64_t pch_bytes_read(const struct watch *watch);
/* Shares out what NVRTC has read so far. That is an estimate, which decides only what is worth precompiling. */
void pch_prefixes_weigh(struct pch_prefixes *prefixes, const struct watch *watch);

/* A precompiled header's manifest: each question that NVRTC asked while making it, in order, with the answer.
 * False if the header must not be kept. */
bool pch_manifest_write(const struct watch *watch, struct buffer *out);

/* Asks the same questions for another build, which needs those files in its own manifest. True if all the answers are
 * the same. It stops at the first that is not, so the watch has seen only what NVRTC will ask for anyway.
 * The bytes are not trusted. After true, the next call of NVRTC must use that header. */
bool pch_manifest_replay(struct watch *watch, const struct buffer *manifest);
/* After that call. False if its result may differ from a plain compile's; the source then has no more prefixes. */
bool pch_manifest_leave(struct watch *watch);
