#include "rigs/compiler/processes.h"

#include "base/thread.h"
#include "support/check.h"

#include <dirent.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static FILE *open_entry(pid_t process, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, name);
    return fopen(path, "re");
}

/* 0 if the process is gone. */
static char state_of(pid_t process, pid_t *parent)
{
    char line[512];
    FILE *file = open_entry(process, "stat");
    if (!file)
        return 0;
    const char *after_name = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    if (!after_name)
        return 0;
    *parent = (pid_t)strtol(after_name + 4, NULL, 10);
    return after_name[2];
}

bool is_running(pid_t process)
{
    pid_t parent;
    char state = state_of(process, &parent);
    return state && state != 'Z' && state != 'X';
}

static void add_children(struct family *family, pid_t of)
{
    DIR *processes = opendir("/proc");
    for (struct dirent *entry; processes && (entry = readdir(processes));) {
        pid_t process = (pid_t)strtol(entry->d_name, NULL, 10), parent = 0;
        if (process && state_of(process, &parent) && parent == of && family->count < 128)
            family->members[family->count++] = process;
    }
    if (processes)
        closedir(processes);
}

struct family descendants_of(pid_t ancestor)
{
    struct family family = {0};
    add_children(&family, ancestor);
    for (size_t i = 0; i < family.count; i++)
        add_children(&family, family.members[i]);
    return family;
}

bool has_mapped(pid_t process, const char *text)
{
    char line[PATH_MAX];
    bool found = false;
    FILE *maps = open_entry(process, "maps");
    while (maps && !found && fgets(line, sizeof line, maps))
        found = strstr(line, text);
    if (maps)
        fclose(maps);
    return found;
}

/* Some thread other than the caller is running with NVRTC loaded, and has run for longer than loading it takes. */
static bool is_parsing(pid_t process)
{
    char pattern[64];
    glob_t threads;
    bool found = false;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/stat", process);
    if (glob(pattern, 0, NULL, &threads) != 0)
        return false;
    for (size_t i = 0; i < threads.gl_pathc && !found; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "r");
        char state;
        int thread;
        unsigned long ticks;
        found =
            file &&
            fscanf(file, "%d (%*[^)]) %c %*d %*d %*d %*d %*d %*u %*u %*u %*u %*u %lu", &thread, &state, &ticks) == 3 &&
            thread != thread_id() && state == 'R' && ticks >= 4;
        if (file)
            fclose(file);
    }
    globfree(&threads);
    return found && has_mapped(process, "libnvrtc");
}

pid_t compiling_process(pid_t host)
{
    struct family family = descendants_of(host);
    for (size_t i = 0; i < family.count; i++) {
        if (is_parsing(family.members[i]))
            return family.members[i];
    }
    return is_parsing(host) ? host : 0;
}

pid_t start_child(int (*run)(void))
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        _exit(run());
    }
    assert_true(child > 0);
    return child;
}

int exit_status_of(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void pause_or_fail(int tries, const char *condition)
{
    if (tries >= 6000)
        fail_msg("this never came true: %s", condition);
    usleep(10000);
}
