#pragma once

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct path {
    char text[2 * PATH_MAX];
};

/* From the program's own directory, so that a copied build tree works. */
static inline struct path beside_program(const char *relative)
{
    char self[PATH_MAX] = "";
    struct path path = {""};
    if (readlink("/proc/self/exe", self, sizeof self - 1) > 0)
        snprintf(path.text, sizeof path.text, "%.*s/%s", (int)(strrchr(self, '/') - self), self, relative);
    return path;
}
