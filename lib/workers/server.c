#include "workers/server.h"

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/path.h"
#include "base/table.h"
#include "base/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Loading NVRTC from a cold network disk can take this long. */
#define START_LIMIT (60 * SECOND)
#define STOP_LIMIT (2 * SECOND)
/* A process that hangs in the kernel, as on a dead network disk, outlasts SIGKILL. */
#define REAP_LIMIT (10 * SECOND)

enum { MAX_LEVELS_UP = 5 };

/* From a directory above kiln's own code: beside it, an install, a build tree, and a parent project's build tree. */
static const char *const worker_places[] = {"kiln-worker", WORKER_IN_PREFIX, "tools/worker/kiln-worker",
                                            WORKER_IN_BUILD};

/* ---- Finding the program ---- */

/* The shared library, or the executable that kiln is linked into. */
static bool find_own_file(char path[PATH_MAX])
{
    Dl_info info;
    struct link_map *object = NULL;
    bool shared = dladdr1(worker_places, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
    return realpath(shared ? object->l_name : "/proc/self/exe", path);
}

/* The way up may pass through a directory such as /tmp, where anyone can leave a program. */
static bool is_trusted_program(const char *path, uid_t owner)
{
    struct stat info;
    return lstat(path, &info) == 0 && !S_ISDIR(info.st_mode) &&
           (info.st_uid == 0 || info.st_uid == owner || info.st_uid == geteuid());
}

static bool find_worker_above(char *own_file, char path[PATH_MAX])
{
    struct stat own;
    if (stat(own_file, &own) != 0)
        return false;
    for (int level = 0; level < MAX_LEVELS_UP && path_go_up(own_file); level++) {
        for (size_t i = 0; i < COUNT_OF(worker_places); i++) {
            if (snprintf(path, PATH_MAX, "%s/%s", own_file, worker_places[i]) < PATH_MAX &&
                is_trusted_program(path, own.st_uid))
                return true;
        }
    }
    return false;
}

static void find_worker(const struct common *common, char path[PATH_MAX])
{
    char own_file[PATH_MAX];
    const char *override = common->options.worker_path;
    override = override ? override : environment_get(common->environment, "KILN_WORKER");
    if (override && override[0])
        snprintf(path, PATH_MAX, "%s", override);
    else if (!find_own_file(own_file) || !find_worker_above(own_file, path))
        snprintf(path, PATH_MAX, "%s", WORKER_INSTALLED);
}

/* ---- Starting it ---- */

/* The channel goes by way of standard input, since in glibc 2.28 a descriptor that is copied onto itself stays
 * close-on-exec. The server closes whatever else it inherits. */
static int plan_descriptors(posix_spawn_file_actions_t *actions, int channel)
{
    int error = posix_spawn_file_actions_adddup2(actions, channel, STDIN_FILENO);
    if (!error)
        error = posix_spawn_file_actions_adddup2(actions, STDIN_FILENO, SERVER_CHANNEL);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && !error; fd++)
        error = posix_spawn_file_actions_addopen(actions, fd, "/dev/null", O_RDWR, 0);
    return error;
}

/* In a process group of its own and with every signal blocked, so that the terminal's signals never reach it. */
static int spawn_apart(const char *path, const char *const *environment, int channel, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;

    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&actions);
    int error = plan_descriptors(&actions, channel);
    if (!error)
        error = posix_spawn(pid, path, &actions, &attributes, (char *[]){(char *)path, NULL},
                            environment_entries(environment));
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int spawn(const char *path, const char *const *environment, struct server *out)
{
    int ends[2];
    pid_t pid;
    if (descriptor_socket_pair(ends) != 0)
        return errno;
    int error = spawn_apart(path, environment, ends[1], &pid);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        *out = (struct server){.pid = pid, .channel = ends[0]};
    return error;
}

/* A start in progress. */
struct start {
    char path[PATH_MAX];
    struct wait_limits limits;
    bool hung_up; /* so how it ended is the cause */
    bool lasting; /* another try would fail alike */
};

static bool is_lasting(int error)
{
    static const int lasting[] = {ENOENT, ENOTDIR, EISDIR,  ELOOP,  ENAMETOOLONG, EACCES,
                                  EPERM,  ENOEXEC, ELIBBAD, ENOSYS, EAFNOSUPPORT, E2BIG};
    for (size_t i = 0; i < COUNT_OF(lasting); i++)
        if (error == lasting[i])
            return true;
    return false;
}

static kiln_status explain(struct start *start, int error)
{
    if (error == ECANCELED)
        return FAIL(KILN_ERROR_CANCELLED, "the build was cancelled");
    start->hung_up = error == EPIPE;
    start->lasting = error == EBADMSG || is_lasting(error);
    if (error == ETIMEDOUT)
        return FAIL(KILN_ERROR_UNAVAILABLE, "%s did not answer within %d seconds", start->path,
                    (int)(START_LIMIT / SECOND));
    if (error == EPIPE || error == EBADMSG)
        return FAIL(KILN_ERROR_UNAVAILABLE, "%s did not answer as kiln's worker does", start->path);
    bool is_shortage = error == ENOMEM || error == EAGAIN || error == EMFILE || error == ENFILE || error == ENOBUFS;
    return FAIL(is_shortage ? KILN_ERROR_NO_MEMORY : KILN_ERROR_UNAVAILABLE, "cannot start %s: %s%s", start->path,
                error_text(error),
                error == ENOENT ? "; install it, or set worker_path or KILN_WORKER to where it is" : "");
}

/* SIGKILL comes from outside, as when memory is short. Any other end is the program's own doing. */
static void explain_end(struct start *start, int wait_status)
{
    start->lasting = WIFEXITED(wait_status) || (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGKILL);
    if (WIFEXITED(wait_status))
        error_set("%s: it exited with status %d; run it by hand to see why", kiln_error_message(),
                  WEXITSTATUS(wait_status));
    else if (WIFSIGNALED(wait_status))
        error_set("%s: it died of signal %d", kiln_error_message(), WTERMSIG(wait_status));
}

static kiln_status greet(struct start *start, struct server *server, const struct setup *setup, struct buffer *frame)
{
    enum frame type;
    int channel = server->channel, error = channel_receive(channel, &type, frame, &start->limits);
    if (error)
        return explain(start, error);
    start->lasting = true;
    if (type != FRAME_HELLO || strcmp(frame->data, WORKER_VERSION) != 0)
        return FAIL(KILN_ERROR_UNAVAILABLE,
                    "%s is of version %.40s, and this library of %s; set KILN_WORKER to the one that was built with it",
                    start->path, frame->data, WORKER_VERSION);
    buffer_truncate(frame, 0);
    message_put_setup(frame, setup);
    error = channel_send(channel, FRAME_SETUP, frame, &start->limits);
    if (!error && setup->pch.heap)
        error = channel_send_descriptor(channel, setup->pch.file);
    if (!error)
        error = channel_receive(channel, &type, frame, &start->limits);
    if (error)
        return explain(start, error);
    struct compile_result reply = {0};
    kiln_status status = message_get_reply(frame, &reply);
    server->nvrtc_address = reply.pch.nvrtc_address;
    compile_result_free(&reply);
    return status;
}

/* ---- Stopping it ---- */

/* A host that reaps all its children may have taken a dead server's status, and the pid may since have gone to another
 * process. So the group is killed only if a child of ours still lives in it. Returns the server's wait status, or -1.
 */
static int stop(struct server *server, uint64_t grace)
{
    int status, server_status = -1;
    shutdown(server->channel, SHUT_WR);
    if (grace)
        channel_wait(server->channel, POLLRDHUP, &(struct wait_limits){.deadline = clock_now() + grace});
    uint64_t deadline = clock_now() + REAP_LIMIT;
    for (pid_t ended; (ended = waitpid(-server->pid, &status, WNOHANG)) >= 0 && clock_now() < deadline;) {
        if (ended == server->pid)
            server_status = status;
        if (ended == 0) {
            kill(-server->pid, SIGKILL);
            usleep(100);
        }
    }
    close(server->channel);
    server->pid = 0;
    return server_status;
}

void server_stop(struct server *server)
{
    if (server->pid)
        stop(server, STOP_LIMIT);
}

kiln_status server_start(const struct common *common, const struct setup *setup, const atomic_bool *cancelled,
                         struct server *out, bool *lasting)
{
    struct start start = {.limits = {.deadline = clock_now() + START_LIMIT, .cancelled = cancelled}};
    struct buffer frame = {0};
    find_worker(common, start.path);
    int error = spawn(start.path, common->environment, out);
    kiln_status status = error ? explain(&start, error) : greet(&start, out, setup, &frame);
    buffer_free(&frame);
    int wait_status = status != KILN_OK && !error ? stop(out, 0) : -1;
    if (start.hung_up)
        explain_end(&start, wait_status);
    *lasting = start.lasting;
    return status;
}
