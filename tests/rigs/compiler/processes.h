/* Watching the processes that a test has started, through /proc. */
#pragma once

#include "support/descriptors.h"

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

struct family {
    pid_t members[128]; /* each after its parent */
    size_t count;
};

struct family descendants_of(pid_t ancestor);
bool is_running(pid_t process); /* a zombie is not */

bool has_mapped(pid_t process, const char *text);

/* The host or the descendant of it that is inside a compile; 0 if none is. */
pid_t compiling_process(pid_t host);

/* Runs the function in a forked child, whose exit status is what it returns. A failed assertion aborts it. */
pid_t start_child(int (*run)(void));
int exit_status_of(pid_t child); /* 128 + the signal, if one ended it */

/* For a change in another process, which can only be polled. It fails the test after a minute. */
#define await(condition)                                                                                               \
    for (int tries = 0; !(condition); tries++)                                                                         \
    pause_or_fail(tries, #condition)
void pause_or_fail(int tries, const char *condition);
