/* The rig's other threads and processes. */
#include "rigs/driver/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SKIPPED = 77, CHILD_SECONDS = 300 };

static bool in_child;

void skip_unless(bool condition)
{
    if (!condition && in_child)
        _exit(SKIPPED);
    if (!condition)
        skip();
}

static void *launcher_run(void *argument)
{
    struct launcher *launcher = argument;
    if (launcher->current)
        cuCtxSetCurrent(launcher->current);
    launcher->status = launch_put(launcher->kernel, launcher->config, launcher->out, launcher->value);
    cuCtxGetCurrent(&launcher->current_after);
    return NULL;
}

void launcher_start(struct launcher *launcher)
{
    launcher->config.struct_size = sizeof launcher->config;
    assert_int_equal(pthread_create(&launcher->thread, NULL, launcher_run, launcher), 0);
}

kiln_status launcher_finish(struct launcher *launcher)
{
    assert_int_equal(pthread_join(launcher->thread, NULL), 0);
    assert_ptr_equal(launcher->current_after, launcher->current);
    return launcher->status;
}

static pthread_t trimmer;
static kiln_status trim_status;

static void *trim(void *unused)
{
    trim_status = kiln_cache_trim(cache);
    return unused;
}

void start_trim(void)
{
    assert_int_equal(pthread_create(&trimmer, NULL, trim, NULL), 0);
}

void finish_trim(void)
{
    assert_int_equal(pthread_join(trimmer, NULL), 0);
    assert_ok(trim_status);
}

static void *destroy_it(void *context)
{
    destroy_context(context);
    return NULL;
}

void destroy_context_on_another_thread(CUcontext context)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, destroy_it, context), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

void wait_a_little(void)
{
    usleep(1000);
}

int status_of_child(void (*body)(void))
{
    int status = -1;
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        in_child = true;
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(CHILD_SECONDS);
        body();
        exit(0);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

void run_fresh(void (*body)(void))
{
    int status = status_of_child(body);
    skip_unless(!WIFEXITED(status) || WEXITSTATUS(status) != SKIPPED);
    assert_int_equal(status, 0);
}
