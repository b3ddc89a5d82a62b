/* An application's day with kiln, as steps that can each fail and be tried again. It needs the simulator. */
#pragma once

#include "rigs/driver/rig.h"

enum { PUT, ADD, SPARE, LINKED, BROKEN, SCENE_KERNELS };

struct scene {
    const char *directory, *source_path, *record_path, *dump_directory;
    uint32_t cache_flags;
    CUcontext context; /* not a primary */
    CUstream stream;
    int *cell, *remote_cell; /* in that context, and in device 1's primary */

    kiln_cache *cache;
    kiln_header_set *headers;
    kiln_program *program, *linked, *broken;
    kiln_kernel *kernels[SCENE_KERNELS];
    CUgraph graph;
};

/* A step whose result is wrong returns this. */
#define WRONG_RESULT KILN_STATUS_MAX_

struct step {
    const char *name;
    kiln_status (*run)(struct scene *scene);
    bool sheltered; /* it calls only the driver, and nothing is made to fail in it */
};

/* Each ends with a step that has no name. The first is for a warm disk; the second is short, and compiles. */
extern const struct step running_steps[], compiling_steps[];

const char *scenario_write_sources(void);
