/* A compiler to test, below the pipeline and the source layer. */
#pragma once

#include "base/table.h"
#include "base/thread.h"
#include "jobs/dispatch.h"
#include "rigs/compiler/processes.h"
#include "support/check.h"
#include "support/scratch.h"

#include <unistd.h>

#define KERNEL "extern \"C\" __global__ void k(int *p) { *p = 1; }\n"
#define SM_80 ((struct arch){.sm = 80})

struct rig {
    struct common common;
    struct toolkit *toolkit;
    struct dispatcher *dispatcher;
    struct compile_result result; /* of the last call */
    struct buffer warnings;
};

extern struct rig rig;

/* Flags of a cache, for every rig and cache that is made from now on. */
extern uint32_t rig_flags;

int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

/* Replaces the compiler with one that has started nothing. */
void rig_restart(void);

/* Both set rig.result. The request needs no toolkit, and its architecture defaults to sm_80. */
kiln_status compile(struct compile_request request);
kiln_status compile_text(const char *text);
void assert_compiles(const char *text);

/* Keeps the parser busy for about a hundredth of a second a step, in little memory. It defines the kernel k. */
const char *slow_source(int steps);
enum { ENDLESS = 30000 };

/* A compile on a thread of its own. */
struct background {
    pthread_t thread;
    struct compile_input input;
    atomic_bool cancelled, ended;
    kiln_status status;
    char message[512];
    bool has_image;
};

void background_start(struct background *background, const char *text);
/* Starts it, and returns the process that is parsing it. */
pid_t background_start_parsing(struct background *background, const char *text);
kiln_status background_finish(struct background *background);

/* Through the public API. */
void await_parsing_or_end(kiln_kernel *kernel); /* of a build for sm_80, which it starts or joins */
kiln_cache *new_cache(void);
kiln_program *new_program(kiln_cache *cache, const char *source);
kiln_kernel *new_kernel(kiln_cache *cache, const char *source, const char *name);

/* A file of the build tree, such as "tools/worker/kiln-worker". */
const char *built_file(const char *relative);

void skip_without_linker(void);

/* ThreadSanitizer cannot follow a child that was forked among threads and starts its own, and AddressSanitizer's
 * allocator may be left locked in one. */
void skip_if_sanitized(void);
