#include "workers/pool.h"

#include "base/table.h"
#include "base/thread.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* A worker ends by itself when it has been idle for a while. The host finds out when it next offers a job. */
struct worker {
    int channel;
    struct worker *prev, *next;
};

/* Why the server could not be started. kiln_cache_compiler hands the text out, so it stays as long as the pool. */
struct refusal {
    struct refusal *next;
    char text[];
};

enum { MAX_NEW_WORKERS = 3, MAX_REFUSALS_IN_A_ROW = 3 };

void pool_init(struct pool *pool, struct common *common)
{
    *pool = (struct pool){.common = common, .lock = PTHREAD_MUTEX_INITIALIZER};
    condition_init(&pool->changed);
}

static void stop_worker(struct worker *worker)
{
    if (worker)
        channel_close(worker->channel);
    free(worker);
}

void pool_destroy(struct pool *pool)
{
    struct worker *worker, *next;
    DL_FOREACH_SAFE (pool->idle, worker, next)
        stop_worker(worker);
    server_stop(&pool->server);
    struct refusal *refusal, *older;
    LL_FOREACH_SAFE (pool->refusals, refusal, older)
        free(refusal);
    pthread_cond_destroy(&pool->changed);
    pthread_mutex_destroy(&pool->lock);
}

/* ---- The server ---- */

/* The server says nothing after it has started, so anything to read is its end. */
static bool is_running(const struct server *server)
{
    return server->pid && poll(&(struct pollfd){.fd = server->channel, .events = POLLIN}, 1, 0) <= 0;
}

/* Keeps the thread's message. A cause that should have passed, but comes again and again, counts as lasting. */
static kiln_status note_refusal(struct pool *pool, bool lasting)
{
    const char *text = kiln_error_message();
    struct refusal *refusal = pool->refusals;
    while (refusal && strcmp(refusal->text, text) != 0)
        refusal = refusal->next;
    if (!refusal) {
        refusal = malloc(sizeof *refusal + strlen(text) + 1);
        if (!refusal)
            return FAIL_NO_MEMORY();
        memcpy(refusal->text, text, strlen(text) + 1);
        LL_PREPEND(pool->refusals, refusal);
    }
    pool->last_refusal = refusal->text;
    pool->refused = lasting || ++pool->refusals_in_a_row == MAX_REFUSALS_IN_A_ROW;
    return KILN_ERROR_UNAVAILABLE;
}

/* Called with the lock held, which it lets go meanwhile. */
static kiln_status replace_server(struct pool *pool, const struct toolkit *toolkit, const atomic_bool *cancelled)
{
    struct server server = pool->server;
    pool->server.pid = 0;
    pool->starting = true;
    mutex_unlock(&pool->lock);

    server_stop(&server);
    bool lasting;
    kiln_status status =
        server_start(pool->common, &(struct setup){getpid(), *toolkit, pool->pch}, cancelled, &server, &lasting);
    if (status == KILN_ERROR_UNAVAILABLE && !pool->pch.heap)
        common_log(pool->common, KILN_LOG_WARNING,
                   "compiling in this process%s, which is slower and cannot be interrupted: %s. If that is what you "
                   "want, set KILN_IN_PROCESS=1",
                   lasting ? "" : " for now", kiln_error_message());

    mutex_lock(&pool->lock);
    pool->server = server;
    pool->starting = false;
    pool->was_started = true;
    if (status == KILN_ERROR_UNAVAILABLE)
        status = note_refusal(pool, lasting);
    else if (status == KILN_OK)
        pool->refusals_in_a_row = 0;
    pthread_cond_broadcast(&pool->changed);
    return status;
}

kiln_status pool_start(struct pool *pool, const struct toolkit *toolkit, const atomic_bool *cancelled)
{
    kiln_status status = KILN_OK;
    mutex_lock(&pool->lock);
    while (pool->starting && !(cancelled && *cancelled))
        condition_wait_until(&pool->changed, &pool->lock, clock_now() + TICK_MS * MILLISECOND);
    if (cancelled && *cancelled)
        status = FAIL(KILN_ERROR_CANCELLED, "the build was cancelled");
    else if (pool->refused)
        status = FAIL(KILN_ERROR_UNAVAILABLE, "%s", pool->last_refusal);
    else if (!is_running(&pool->server) && pool->pch.heap && pool->was_started)
        status = FAIL(KILN_ERROR_UNAVAILABLE, "the process that held the precompiled header has ended");
    else if (!is_running(&pool->server))
        status = replace_server(pool, toolkit, cancelled);
    mutex_unlock(&pool->lock);
    return status;
}

bool pool_is_running(struct pool *pool)
{
    mutex_lock(&pool->lock);
    bool running = is_running(&pool->server);
    mutex_unlock(&pool->lock);
    return running;
}

const char *pool_last_refusal(struct pool *pool)
{
    mutex_lock(&pool->lock);
    const char *text = pool->last_refusal;
    mutex_unlock(&pool->lock);
    return text;
}

/* ---- Workers ---- */

/* *is_new says whether it had to be forked. Returns 0 or an errno value. */
static int take_worker(struct pool *pool, struct worker **out, bool *is_new)
{
    mutex_lock(&pool->lock);
    struct worker *worker = pool->idle;
    int error = 0;
    *is_new = !worker;
    if (worker)
        DL_DELETE(pool->idle, worker);
    else if (!(worker = calloc(1, sizeof *worker)))
        error = ENOMEM;
    else
        error = pool->server.pid ? channel_request_worker(pool->server.channel, &worker->channel) : EPIPE;
    mutex_unlock(&pool->lock);
    if (error)
        free(worker);
    *out = error ? NULL : worker;
    return error;
}

static void keep_idle(struct pool *pool, struct worker *worker, unsigned max_idle)
{
    struct worker *each, *surplus = NULL;
    unsigned count;
    mutex_lock(&pool->lock);
    DL_PREPEND(pool->idle, worker);
    DL_COUNT(pool->idle, each, count);
    if (count > max_idle) {
        surplus = pool->idle->prev;
        DL_DELETE(pool->idle, surplus);
    }
    mutex_unlock(&pool->lock);
    stop_worker(surplus);
}

/* ---- Requests ---- */

struct worker_request {
    enum frame type;
    struct buffer body;
    const char *name; /* for messages */
    const struct toolkit *toolkit;
    struct watch *watch; /* answers the worker's questions; NULL if it will have none */
    struct wait_limits limits;

    struct worker *worker;
    enum frame reply_type;
    struct buffer reply;
};

static kiln_status explain(const struct pool *pool, const struct worker_request *work, int error)
{
    if (error == ECANCELED)
        return FAIL(KILN_ERROR_CANCELLED, "the build of %s was cancelled", work->name);
    if (error == ETIMEDOUT)
        return FAIL(KILN_ERROR_LIMIT,
                    "building %s took longer than the time limit of %u ms; simplify it, or raise compile_timeout_ms "
                    "or KILN_COMPILE_TIMEOUT_MS",
                    work->name, pool->common->options.compile_timeout_ms);
    if (error == EPIPE || error == EBADMSG)
        return FAIL(KILN_ERROR_COMPILE, "the worker process that was building %s was killed or crashed; try again",
                    work->name);
    return FAIL(KILN_ERROR_NO_MEMORY, "cannot hand %s to a worker process: %s", work->name, error_text(error));
}

static kiln_status explain_death(const struct worker_request *work, const struct buffer *frame)
{
    int status = (int)reader_u32(&(struct reader){.data = frame->data, .size = frame->size});
    if (!WIFSIGNALED(status))
        return FAIL(KILN_ERROR_COMPILE, "the compiler crashed on %s: its worker process exited with status %d",
                    work->name, WEXITSTATUS(status));
    if (WTERMSIG(status) == SIGKILL)
        return FAIL(KILN_ERROR_COMPILE,
                    "the worker process that was building %s was killed (SIGKILL), perhaps for want of memory; try "
                    "again, or lower max_compiles",
                    work->name);
    return FAIL(KILN_ERROR_COMPILE,
                "the compiler crashed on %s: its worker process died of signal %d (%s); change the source, or try "
                "another version of NVRTC",
                work->name, WTERMSIG(status), strsignal(WTERMSIG(status)));
}

/* A worker that was gone before it had the request is no fault of the request's, so another is asked. */
static kiln_status hand_over(struct pool *pool, struct worker_request *work)
{
    for (int new_workers = 0; new_workers < MAX_NEW_WORKERS;) {
        bool is_new;
        TRY(pool_start(pool, work->toolkit, work->limits.cancelled));
        int error = take_worker(pool, &work->worker, &is_new);
        if (!error)
            error = channel_send(work->worker->channel, work->type, &work->body, &work->limits);
        if (!error)
            error = channel_receive(work->worker->channel, &work->reply_type, &work->reply, &work->limits);
        if (!error && work->reply_type == FRAME_ACCEPTED)
            return KILN_OK;
        if (error && error != EPIPE)
            return explain(pool, work, error);
        stop_worker(work->worker);
        work->worker = NULL;
        new_workers += is_new;
    }
    return FAIL(KILN_ERROR_NO_MEMORY,
                "no worker process could be forked for %s; check the limits on processes and memory", work->name);
}

/* Answers the worker's questions about files, until it sends something else. Returns 0 or an errno value. */
static int await_reply(struct worker_request *work)
{
    int channel = work->worker->channel, error;
    struct buffer answer = {0};
    uint64_t next_tick = 0;
    while (!(error = channel_receive(channel, &work->reply_type, &work->reply, &work->limits)) &&
           work->reply_type == FRAME_QUESTION) {
        struct file_question question;
        buffer_truncate(&answer, 0);
        if (!work->watch || message_get_question(&work->reply, &question) != KILN_OK) {
            error = EBADMSG;
            break;
        }
        message_put_answer(&answer, watch_answer(work->watch, &question, &answer));
        /* If the worker has died, its parent's report of that is still to be read. */
        error = channel_send(channel, FRAME_ANSWER, &answer, &work->limits);
        if ((error && error != EPIPE) || (error = wait_limits_check(&work->limits)))
            break;
        /* Questions may come too thick for any wait to last a tick. */
        if (work->limits.tick && clock_now() >= next_tick) {
            work->limits.tick(work->limits.user);
            next_tick = clock_now() + TICK_MS * MILLISECOND;
        }
    }
    buffer_free(&answer);
    return error;
}

static kiln_status run(struct pool *pool, struct worker_request *work, const struct pool_policy *policy,
                       struct compile_result *result)
{
    uint32_t limit = pool->common->options.compile_timeout_ms;
    work->limits.deadline = limit ? clock_now() + limit * MILLISECOND : NEVER;
    work->limits.tick = policy->tick;
    work->limits.user = policy->user;

    kiln_status status = hand_over(pool, work);
    if (status == KILN_OK) {
        int error = await_reply(work);
        status = error                             ? explain(pool, work, error)
                 : work->reply_type == FRAME_REPLY ? message_get_reply(&work->reply, result)
                                                   : explain_death(work, &work->reply);
    }
    if (status == KILN_OK)
        keep_idle(pool, work->worker, policy->max_idle);
    else
        stop_worker(work->worker);
    buffer_free(&work->body);
    buffer_free(&work->reply);
    return status;
}

kiln_status pool_compile(struct pool *pool, const struct compile_request *request, const struct pool_policy *policy,
                         struct compile_result *result)
{
    struct worker_request work = {.type = FRAME_COMPILE,
                                  .name = request->input->name,
                                  .toolkit = request->toolkit,
                                  .watch = request->watch,
                                  .limits.cancelled = request->cancelled};
    message_put_compile(&work.body, request);
    return run(pool, &work, policy, result);
}

kiln_status pool_link(struct pool *pool, const struct link_request *request, const struct pool_policy *policy,
                      struct compile_result *result)
{
    struct worker_request work = {
        .type = FRAME_LINK, .name = request->name, .toolkit = request->toolkit, .limits.cancelled = request->cancelled};
    message_put_link(&work.body, request);
    return run(pool, &work, policy, result);
}
