#pragma once

#include <stddef.h>
#include <sys/types.h>

/* How many of its descriptors name something that holds this text. 0 if the process is gone. */
size_t count_descriptors(pid_t process, const char *text);
