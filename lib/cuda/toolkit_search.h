/* Where CUDA toolkits are installed, most wanted first. */
#pragma once

#include <glob.h>
#include <stdbool.h>

#if defined(__aarch64__)
#define TOOLKIT_TARGET "targets/sbsa-linux"
#define MULTIARCH "aarch64-linux-gnu"
#else
#define TOOLKIT_TARGET "targets/x86_64-linux"
#define MULTIARCH "x86_64-linux-gnu"
#endif

/* A place is a library, a directory of libraries, a toolkit's root or a site-packages directory; it may not exist.
 * Returning true ends the search. */
typedef bool (*place_visitor)(void *user, const char *place);

/* Whether anything under the directory matches. The directory's own name is no pattern. The caller does globfree. */
bool glob_under(const char *directory, const char *pattern, glob_t *matches);

/* Whether a visit ended the search. */
bool toolkit_search(const char *const *environment, place_visitor visit, void *user);
/* The same for the folder of one of Python's packages. The running interpreter's comes before any other's. */
bool package_search(const char *const *environment, const char *name, place_visitor visit, void *user);
