#include "rigs/driver/faults.h"

#include "support/wrap.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { MAX_LIVE = 1 << 14 };

_Thread_local unsigned long thread_allocations, thread_locks;

static _Atomic enum fault_kind planned;
static atomic_bool is_on;
static atomic_long to_skip;
static const char *_Atomic fired;

static pthread_mutex_t live_lock = PTHREAD_MUTEX_INITIALIZER;
static void *live[MAX_LIVE];
static size_t live_count;

WRAP(int, pthread_mutex_lock, (pthread_mutex_t * mutex))
{
    thread_locks++;
    return real_pthread_mutex_lock(mutex);
}

void faults_plan(enum fault_kind kind, long skip)
{
    planned = kind;
    to_skip = skip;
    fired = NULL;
    real_pthread_mutex_lock(&live_lock);
    live_count = 0;
    pthread_mutex_unlock(&live_lock);
}

void faults_on(void)
{
    is_on = true;
}

void faults_off(void)
{
    is_on = false;
}

const char *faults_fired(void)
{
    return fired;
}

static bool fails(enum fault_kind kind, const char *call, int error)
{
    if (!is_on || planned != kind || to_skip-- != 0)
        return false;
    fired = call;
    errno = error;
    return true;
}

/* ---- Memory ---- */

size_t faults_live_allocations(void)
{
    real_pthread_mutex_lock(&live_lock);
    size_t count = live_count;
    pthread_mutex_unlock(&live_lock);
    return count;
}

static void *track(void *allocation)
{
    thread_allocations++;
    real_pthread_mutex_lock(&live_lock);
    if (live_count == MAX_LIVE)
        abort();
    if (allocation)
        live[live_count++] = allocation;
    pthread_mutex_unlock(&live_lock);
    return allocation;
}

static void untrack(const void *allocation)
{
    real_pthread_mutex_lock(&live_lock);
    for (size_t i = live_count; allocation && i--;) {
        if (live[i] == allocation) {
            live[i] = live[--live_count];
            break;
        }
    }
    pthread_mutex_unlock(&live_lock);
}

#define ALLOCATOR(type, name, parameters, arguments)                                                                   \
    WRAP(type, name, parameters)                                                                                       \
    {                                                                                                                  \
        return fails(FAULT_MEMORY, #name, ENOMEM) ? NULL : track(real_##name arguments);                               \
    }

/* clang-format off */
ALLOCATOR(void *, malloc, (size_t size), (size))
ALLOCATOR(void *, calloc, (size_t count, size_t size), (count, size))
ALLOCATOR(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
ALLOCATOR(char *, strdup, (const char *text), (text))
ALLOCATOR(char *, strndup, (const char *text, size_t size), (text, size))
/* clang-format on */

WRAP(void *, realloc, (void *allocation, size_t size))
{
    if (fails(FAULT_MEMORY, "realloc", ENOMEM))
        return NULL;
    untrack(allocation);
    return track(real_realloc(allocation, size));
}

WRAP(void, free, (void *allocation))
{
    untrack(allocation);
    real_free(allocation);
}

WRAP(int, pthread_create, (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
    return fails(FAULT_MEMORY, "pthread_create", EAGAIN) ? EAGAIN
                                                         : real_pthread_create(thread, attributes, run, argument);
}

/* ---- Files, and the sockets to the workers ---- */

#define FILE_CALL(type, name, parameters, arguments, failure, error)                                                   \
    WRAP(type, name, parameters)                                                                                       \
    {                                                                                                                  \
        return fails(FAULT_FILE, #name, error) ? (failure) : real_##name arguments;                                    \
    }

/* clang-format off */
FILE_CALL(int, access, (const char *path, int mode), (path, mode), -1, EIO)
FILE_CALL(int, stat64, (const char *path, struct stat *info), (path, info), -1, EIO)
FILE_CALL(int, lstat64, (const char *path, struct stat *info), (path, info), -1, EIO)
FILE_CALL(int, fstat64, (int fd, struct stat *info), (fd, info), -1, EIO)
FILE_CALL(int, fstatat64, (int at, const char *path, struct stat *info, int flags), (at, path, info, flags), -1, EIO)
FILE_CALL(char *, realpath, (const char *path, char *out), (path, out), NULL, EIO)
FILE_CALL(char *, getcwd, (char *out, size_t size), (out, size), NULL, ENOMEM)
FILE_CALL(ssize_t, read, (int fd, void *data, size_t size), (fd, data, size), -1, EIO)
FILE_CALL(ssize_t, pread64, (int fd, void *data, size_t size, off_t at), (fd, data, size, at), -1, EIO)
FILE_CALL(ssize_t, write, (int fd, const void *data, size_t size), (fd, data, size), -1, ENOSPC)
FILE_CALL(int, ftruncate64, (int fd, off_t size), (fd, size), -1, ENOSPC)
FILE_CALL(int, fchmod, (int fd, mode_t mode), (fd, mode), -1, EIO)
FILE_CALL(int, futimens, (int fd, const struct timespec *times), (fd, times), -1, EIO)
FILE_CALL(int, utimensat, (int at, const char *path, const struct timespec *times, int flags),
          (at, path, times, flags), -1, EIO)
FILE_CALL(int, mkdir, (const char *path, mode_t mode), (path, mode), -1, ENOSPC)
FILE_CALL(int, mkdirat, (int at, const char *path, mode_t mode), (at, path, mode), -1, ENOSPC)
FILE_CALL(int, renameat, (int at, const char *from, int to_at, const char *to), (at, from, to_at, to), -1, EIO)
FILE_CALL(int, unlinkat, (int at, const char *path, int flags), (at, path, flags), -1, EIO)
FILE_CALL(DIR *, fdopendir, (int fd), (fd), NULL, ENOMEM)
FILE_CALL(struct dirent *, readdir64, (DIR *directory), (directory), NULL, EIO)
FILE_CALL(void *, mmap64, (void *address, size_t size, int access, int flags, int fd, off_t at),
          (address, size, access, flags, fd, at), MAP_FAILED, ENOMEM)
FILE_CALL(int, memfd_create, (const char *name, unsigned flags), (name, flags), -1, EMFILE)
FILE_CALL(int, socketpair, (int domain, int type, int protocol, int *fds), (domain, type, protocol, fds), -1, EMFILE)
FILE_CALL(ssize_t, send, (int fd, const void *data, size_t size, int flags), (fd, data, size, flags), -1, ENOBUFS)
FILE_CALL(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags), -1, ENOMEM)
FILE_CALL(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags), -1, ENOBUFS)
FILE_CALL(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags), (fd, message, flags), -1, ENOMEM)
FILE_CALL(int, posix_spawn, (pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                             const posix_spawnattr_t *attributes, char *const *argv, char *const *envp),
          (pid, path, actions, attributes, argv, envp), EAGAIN, EAGAIN)
/* clang-format on */

static mode_t mode_from(int flags, va_list args)
{
    return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(args, mode_t) : 0;
}

WRAP(int, open64, (const char *path, int flags, ...))
{
    va_list args;
    va_start(args, flags);
    mode_t mode = mode_from(flags, args);
    va_end(args);
    return fails(FAULT_FILE, "open", EMFILE) ? -1 : real_open64(path, flags, mode);
}

WRAP(int, openat64, (int at, const char *path, int flags, ...))
{
    va_list args;
    va_start(args, flags);
    mode_t mode = mode_from(flags, args);
    va_end(args);
    return fails(FAULT_FILE, "openat", EMFILE) ? -1 : real_openat64(at, path, flags, mode);
}
