#include "descriptors.h"

#include "check.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

size_t count_descriptors(pid_t process, const char *text)
{
    char path[64];
    size_t count = 0;
    snprintf(path, sizeof path, "/proc/%d/fd", process);
    DIR *descriptors = opendir(path);
    assert_true(descriptors || process != getpid());
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        char target[PATH_MAX] = "";
        count += readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1) > 0 && strstr(target, text);
    }
    if (descriptors)
        closedir(descriptors);
    return count;
}
