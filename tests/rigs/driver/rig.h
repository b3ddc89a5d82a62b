/* What a test needs to run on either driver. Each RIG_TEST starts with a new cache and with device 0's primary context
 * current. Its teardown disposes of all that these calls made, and on the simulator checks that kiln left nothing. */
#pragma once

#include "rigs/driver/kernels.h"
#include "support/check.h"

#include <pthread.h>

extern const struct sim *sim; /* NULL on the real driver */
extern kiln_cache *cache;
extern CUcontext primary;

int rig_start(void **state);
int rig_stop(void **state);
int rig_setup(void **state);
int rig_teardown(void **state);
#define RIG_TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)
#define RIG_RUN(tests) cmocka_run_group_tests(tests, rig_start, rig_stop)

#define CU(call) check_driver((call), __FILE__, __LINE__)
void check_driver(CUresult result, const char *file, int line);

/* Each skips the test otherwise. */
void skip_unless(bool condition);
void need_simulator(void);
void need_devices(int count);
void need_sm(unsigned sm);
void need_no_compute_sanitizer(void);

/* ---- Caches and kernels ---- */

/* Replaces the cache. With no directory given, it shares one with the program's other tests, to save compiles. */
#define USE_CACHE(...) use_cache((kiln_cache_options){.struct_size = sizeof(kiln_cache_options), __VA_ARGS__})
#define USE_COLD_CACHE(...) USE_CACHE(.directory = "", __VA_ARGS__)
void use_cache(kiln_cache_options options);
void destroy_cache(void);
const char *shared_directory(void);

kiln_program *program_of(const kiln_program_desc *desc);
void release_program(kiln_program *program); /* before the teardown would */
kiln_kernel *tagged(int tag, const char *name);
kiln_kernel *kernel_of(const kiln_program_desc *desc, const char *name);
kiln_kernel *kernel_in(kiln_program *program, const char *name);
void release(kiln_kernel *kernel); /* before the teardown would */
void release_all_kernels(void);
/* Gets a tagged program's put, checks that it runs in the current context, and releases it. */
void use_once(int tag);

/* While the gate is shut, each compile stops just before it starts. */
void shut_compile_gate(void);
void await_compile_at_gate(void);
void open_compile_gate(void);

/* ---- Contexts, streams and memory. None of these changes the thread's context stack. ---- */

unsigned sm_of(CUdevice device);
CUcontext current(void);
CUcontext primary_of(CUdevice device);
bool primary_is_active(CUdevice device);
void revive_primary(CUdevice device); /* after a reset */
CUcontext new_context(CUdevice device);
void destroy_context(CUcontext context);

struct green {
    CUgreenCtx handle;
    CUcontext context;
    CUstream stream;
};
struct green new_green(void); /* on device 0 */
void destroy_green(struct green green);

CUstream stream_in(CUcontext context);
int *cell_in(CUcontext context);                     /* one int of device memory */
int read_cell(CUcontext context, const int *cell);   /* once the context's work is done */
int runs_in(kiln_kernel *kernel, CUcontext context); /* the tagged program's global */

struct stack {
    CUcontext entries[8];
    size_t depth;
};
struct stack context_stack(void);
void assert_stack_is(struct stack expected);

/* Launches put or add, which must add `tag`, run in that context and leave the stack as it was. */
#define assert_runs_in(kernel, tag, context, ...)                                                                      \
    check_runs_in((kernel), (tag), (context), CONFIG(__VA_ARGS__), __FILE__, __LINE__)
void check_runs_in(kiln_kernel *kernel, int tag, CUcontext context, kiln_launch_config config, const char *file,
                   int line);

/* Launches one thread of a kernel that is like put, in that context, and gives what it stored. */
int result_in(CUcontext context, kiln_kernel *kernel, int value);
/* The same in the current context, for a kernel that is got by name and then released. */
int result_of(kiln_program *program, const char *name, int value);

/* Captures one such launch, in the stream's context. */
CUgraphExec graph_of(kiln_kernel *kernel, CUstream stream, int *out, int value);

/* Starts a tagged program's spin, with its flags in the current context. It must still be running when stopped. */
struct spin *start_spinning(kiln_kernel *kernel, CUstream stream);
void stop_spinning(struct spin *spin, CUstream stream);

/* ---- Other threads and processes ---- */

/* One launch_put on a new thread. */
struct launcher {
    kiln_kernel *kernel;
    CUcontext current; /* made current first, or NULL */
    kiln_launch_config config;
    int *out;
    int value;
    kiln_status status;
    CUcontext current_after;
    pthread_t thread;
};
void launcher_start(struct launcher *launcher);
kiln_status launcher_finish(struct launcher *launcher);

/* kiln_cache_trim on a new thread. It must succeed. */
void start_trim(void);
void finish_trim(void);

void destroy_context_on_another_thread(CUcontext context);

/* Polls, for what the real driver does in its own time. */
#define assert_eventually(condition)                                                                                   \
    for (int polls = 0; !(condition); wait_a_little())                                                                 \
    assert_true(++polls < 30000)
void wait_a_little(void);

/* Runs the body in a forked child, which then exits normally, and returns its wait status. */
int status_of_child(void (*body)(void));

/* A test with a process of its own, in which CUDA has not been initialised. Its program is run by FRESH_RUN. */
#define FRESH_TEST(name)                                                                                               \
    static void name##_body(void);                                                                                     \
    TEST(name)                                                                                                         \
    {                                                                                                                  \
        run_fresh(name##_body);                                                                                        \
    }                                                                                                                  \
    static void name##_body(void)
#define FRESH_RUN(tests) cmocka_run_group_tests(tests, rig_start_without_cuda, rig_stop)
int rig_start_without_cuda(void **state);
void run_fresh(void (*body)(void));
