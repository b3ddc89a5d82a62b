/* Controls the simulated libcuda.so.1, which a program loads when it runs under Meson's sim_env.
 *
 * The simulator reads real cubins and PTX but runs no GPU code: a launch is checked and recorded, and then runs the
 * kernel's model, if a test gave one. Device memory is host memory. What the real driver leaves undefined, such as any
 * use of a destroyed context or an unloaded function, prints the reason and aborts.
 *
 * $KILN_SIM_DEVICES lists the devices' architectures when cuInit runs: "90,80,90" by default, "" for none. */
#pragma once

#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>

struct sim_launch {
    char symbol[256];
    unsigned sm;        /* of the code: 10 * major + minor */
    bool specific, ptx; /* specific: 90a and its like */
    CUmodule module;    /* never reused */
    CUcontext context;  /* the green one, where there is one */
    CUdevice device;
    CUstream stream; /* as it was passed */
    unsigned grid[3], block[3], cluster[3], shared_bytes;
    bool cooperative, programmatic;
    int priority;
    unsigned char params[256]; /* the first bytes of the arguments, laid out as the kernel takes them */
};

/* What a model sees. */
struct sim_run {
    const struct sim_launch *launch;
    void **args;                                                    /* as cuLaunchKernel takes them */
    void *(*global)(const struct sim_run *run, const char *symbol); /* in the kernel's module; NULL if there is none */
    void (*take)(const struct sim_run *run, double seconds);        /* moves the clock that events read */
    void (*fault)(const struct sim_run *run);                       /* kills the context, as an illegal address does */
};

/* Does on the host what the whole grid would, and calls no driver function. False means that the kernel is still
 * running: the model is called again later, and its stream and every load and unload on the device wait meanwhile. */
typedef bool (*sim_model)(const struct sim_run *run);

/* Calls are named without their version suffix, as "cuCtxPushCurrent"; NULL means any call. */
struct sim {
    /* For each kernel whose lowered name holds this text, which is not copied. The latest match wins. */
    void (*model)(const char *symbol_part, sim_model model);
    struct sim_launch (*last_launch)(void); /* made by the calling thread */
    unsigned long (*launches)(void);        /* accepted, from all threads */
    unsigned long (*calls)(const char *call);

    /* Lets `skip` such calls pass, and then fails `count` of them. It replaces the plan before it. */
    void (*fail_calls)(const char *call, unsigned skip, unsigned count, CUresult result);
    const char *(*failed_call)(void); /* the last that the plan failed, or NULL */

    /* Stops the next such call on entry, until resume. "destructor" stops the next user object's destructor. */
    void (*hold)(const char *call);
    void (*await_held)(void);
    void (*resume)(void);

    /* The host stalls for so long before each of the next launches, and the device runs dry meanwhile. */
    void (*stall_launches)(unsigned count, double seconds);

    bool (*initialised)(void);
    unsigned (*modules)(CUcontext context_or_null); /* loaded now */
    unsigned (*user_objects)(void);                 /* alive now */
    unsigned (*contexts_started)(CUdevice device);  /* ever, primaries included */
    unsigned (*primary_retains)(CUdevice device);
    void (*limit_modules)(unsigned count); /* a load past this many on a device runs out of memory; 0 for no limit */
    void (*set_attribute)(CUdevice device, CUdevice_attribute attribute, int value);
};

/* NULL when libcuda.so.1 is the real driver, or missing. */
static inline const struct sim *sim_find(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    return library ? (const struct sim *)dlsym(library, "sim_control") : NULL;
}
