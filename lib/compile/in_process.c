#include "compile/in_process.h"

#include "base/table.h"
#include "base/thread.h"
#include "compile/compilers.h"
#include "compile/exit_guard.h"
#include "cuda/own_copy.h"

#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

uint64_t in_process_exit_limit = 30 * SECOND;

enum { MAX_LIBRARIES = 32 };

static const int taken_signals[] = {SIGINT, SIGTERM};

/* NVRTC's side effects are the process's, so all caches share this. The lock holds the pid of its holder, and so a
 * forked child can tell that it will never be let go. */
static struct {
    _Atomic pid_t lock;
    pid_t process; /* in which the calls are running */
    unsigned calls;
    bool registered;
    _Atomic bool exiting;
    const void *libraries[MAX_LIBRARIES]; /* a function of each whose destructors wait for finish_calls */
    size_t library_count;
    struct sigaction actions[COUNT_OF(taken_signals)];
    char locale[128];
} host;

static void lock(void)
{
    pid_t self = getpid();
    while (atomic_exchange(&host.lock, self) == self)
        poll(NULL, 0, 1);
}

static void unlock(void)
{
    host.lock = 0;
}

static bool has_calls(bool inherited)
{
    lock();
    bool result = host.calls > 0 && (host.process != getpid()) == inherited;
    unlock();
    return result;
}

bool in_process_is_usable(void)
{
    return !has_calls(true);
}

/* Where there is no private copy, NVRTC's destructors would pull its tables from under a compile. Even a copy uses the
 * C library's streams, which exit takes apart. */
static void finish_calls(void *unused)
{
    uint64_t deadline = clock_now() + in_process_exit_limit;
    (void)unused;
    host.exiting = true;
    while (has_calls(false) && clock_now() < deadline)
        poll(NULL, 0, 1);
}

static kiln_status refuse_if(bool exiting)
{
    return exiting ? FAIL(KILN_ERROR_CANCELLED, "the build was cancelled, because the process is exiting") : KILN_OK;
}

static bool is_guarded(const void *function)
{
    for (size_t i = 0; i < host.library_count; i++) {
        if (host.libraries[i] == function)
            return true;
    }
    return host.library_count == MAX_LIBRARIES;
}

/* Exit handlers run last in, first out, so ours is registered again after each library has registered its own. */
static kiln_status get_ahead_of_destructors(const void *function)
{
    if (is_guarded(function))
        return KILN_OK;
    if (!exit_guard_precede(finish_calls))
        return FAIL(KILN_ERROR_NO_MEMORY, "cannot register an exit handler: out of memory, or already exiting");
    host.libraries[host.library_count++] = function;
    return KILN_OK;
}

/* kiln alters only a copy of its own. Where it can make none, it uses the library as it is, and unwatched. */
static kiln_status load_compiler(const struct toolkit *toolkit, void *out)
{
    struct nvrtc *nvrtc = out;
    void *copy = private_library_open(toolkit->nvrtc_path, toolkit->compiler_id);
    TRY(nvrtc_load(toolkit, copy, nvrtc));
    if (copy)
        file_hooks_install(nvrtc->compile);
    return get_ahead_of_destructors(nvrtc->compile);
}

static kiln_status load_linker(const struct toolkit *toolkit, void *out)
{
    struct nvjitlink *linker = out;
    void *copy = toolkit->linker_path ? private_library_open(toolkit->linker_path, toolkit->linker_id) : NULL;
    TRY(nvjitlink_load(toolkit, copy, linker));
    return get_ahead_of_destructors(linker->complete);
}

static kiln_status load_unless_exiting(kiln_status (*load)(const struct toolkit *, void *),
                                       const struct toolkit *toolkit, void *library)
{
    pthread_mutex_t *gate;
    lock();
    size_t guarded = host.library_count;
    kiln_status status = refuse_if(!exit_guard_hold_back(&gate));
    if (status == KILN_OK) {
        status = load(toolkit, library);
        exit_guard_let_run(gate);
    }
    bool is_new = host.library_count > guarded;
    unlock();
    /* An exit that cannot be held back may have half destroyed the library. This gives our handler time to say so. */
    if (is_new)
        poll(NULL, 0, 1);
    return status == KILN_OK ? refuse_if(host.exiting) : status;
}

static void save_settings(void)
{
    for (size_t i = 0; i < COUNT_OF(taken_signals); i++)
        sigaction(taken_signals[i], NULL, &host.actions[i]);
    snprintf(host.locale, sizeof host.locale, "%s", setlocale(LC_NUMERIC, NULL));
}

/* NVRTC puts a handler back without its flags and mask. One that the application has changed since is left alone. */
static void restore_settings(void)
{
    for (size_t i = 0; i < COUNT_OF(taken_signals); i++) {
        struct sigaction now;
        if (sigaction(taken_signals[i], NULL, &now) == 0 && now.sa_handler == host.actions[i].sa_handler)
            sigaction(taken_signals[i], &host.actions[i], NULL);
    }
    if (strcmp(setlocale(LC_NUMERIC, NULL), "C") == 0 && strcmp(host.locale, "C") != 0)
        setlocale(LC_NUMERIC, host.locale);
}

static kiln_status enter(void)
{
    if (!in_process_is_usable())
        return FAIL(KILN_ERROR_UNAVAILABLE,
                    "this process was forked while its parent was compiling in-process, so NVRTC cannot run in it, "
                    "and no worker could be started; set KILN_WORKER, or fork while nothing is compiling");
    lock();
    bool exiting = host.exiting;
    if (!exiting && host.calls++ == 0) {
        host.process = getpid();
        host.registered = host.registered || exit_guard_precede(finish_calls);
        save_settings();
    }
    unlock();
    return refuse_if(exiting);
}

static void leave(void)
{
    lock();
    if (--host.calls == 0)
        restore_settings();
    unlock();
}

static struct file_answer ask_watch(void *watch, const struct file_question *question, struct buffer *text)
{
    return watch_answer(watch, question, text);
}

kiln_status in_process_compile(const struct compile_request *request, struct compile_result *result)
{
    struct nvrtc nvrtc;
    TRY(enter());
    kiln_status status = load_unless_exiting(load_compiler, request->toolkit, &nvrtc);
    if (status == KILN_OK)
        status = run_nvrtc(&nvrtc, request, (struct file_server){ask_watch, request->watch},
                           (struct pch_place){.file = -1}, result);
    leave();
    return status;
}

kiln_status in_process_link(const struct link_request *request, struct compile_result *result)
{
    struct nvjitlink linker;
    TRY(enter());
    kiln_status status = load_unless_exiting(load_linker, request->toolkit, &linker);
    if (status == KILN_OK)
        status = run_nvjitlink(&linker, request, result);
    leave();
    return status;
}
