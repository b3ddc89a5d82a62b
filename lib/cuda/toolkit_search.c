#include "cuda/toolkit_search.h"

#include "base/descriptor.h"
#include "base/environment.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

struct place_search {
    place_visitor visit;
    void *user;
    const char *package; /* the folder of Python's packages that is wanted */
};

static bool visit_one(const struct place_search *search, const char *place)
{
    return place && place[0] && search->visit(search->user, place);
}

static int note_if_nvrtc(struct dl_phdr_info *object, size_t size, void *path)
{
    (void)size;
    const char *name = strrchr(object->dlpi_name, '/');
    if (!name || strncmp(name, "/libnvrtc", 9) != 0 || strstr(name, "builtins"))
        return 0;
    snprintf(path, PATH_MAX, "%s", object->dlpi_name);
    return 1;
}

static bool visit_loaded(const struct place_search *search)
{
    char path[PATH_MAX] = "";
    dl_iterate_phdr(note_if_nvrtc, path);
    return visit_one(search, path);
}

/* Relative entries are skipped, because the working directory is never searched unasked. */
static bool visit_list(const struct place_search *search, const char *list)
{
    while (list && *list) {
        char entry[PATH_MAX];
        size_t length = strcspn(list, ":");
        snprintf(entry, sizeof entry, "%.*s", (int)length, list);
        if (entry[0] == '/' && visit_one(search, entry))
            return true;
        list += length + (list[length] == ':');
    }
    return false;
}

bool glob_under(const char *directory, const char *pattern, glob_t *matches)
{
    char whole[PATH_MAX];
    size_t size = 0;
    for (; *directory && size + 2 < sizeof whole; directory++) {
        if (strchr("\\*?[", *directory))
            whole[size++] = '\\';
        whole[size++] = *directory;
    }
    return snprintf(whole + size, sizeof whole - size, "/%s", pattern) < (int)(sizeof whole - size) &&
           glob(whole, 0, NULL, matches) == 0;
}

static bool visit_matches(const struct place_search *search, const char *prefix, const char *pattern)
{
    glob_t matches = {0};
    bool ended = false;
    if (prefix && glob_under(prefix, pattern, &matches)) {
        for (size_t i = matches.gl_pathc; i-- > 0 && !ended;)
            ended = visit_one(search, matches.gl_pathv[i]);
    }
    globfree(&matches);
    return ended;
}

static bool visit_wheels(const struct place_search *search, const char *prefix, const char *folder)
{
    struct path_text pattern;
    return visit_matches(search, prefix, path_format(&pattern, "%s/python3*/*-packages/%s", folder, search->package));
}

static bool visit_wheels_beside(void *search, const char *bin)
{
    return visit_wheels(search, bin, "../lib");
}

/* A conda environment is a toolkit itself. */
static bool visit_own_prefix(const struct place_search *search, const char *bin)
{
    struct path_text marker, prefix;
    bool is_conda = access(path_format(&marker, "%s/../conda-meta", bin), F_OK) == 0;
    return (is_conda && realpath(path_format(&marker, "%s/..", bin), prefix.text) && visit_one(search, prefix.text)) ||
           visit_wheels_beside((void *)search, bin);
}

static bool visit_if_venv(void *search, const char *bin)
{
    struct path_text marker;
    return access(path_format(&marker, "%s/../pyvenv.cfg", bin), F_OK) == 0 && visit_wheels_beside(search, bin);
}

static bool note_if_it_has_the_command(void *found, const char *bin)
{
    struct path_text command;
    return access(path_format(&command, "%s/%s", bin, program_invocation_name), X_OK) == 0 &&
           path_format(found, "%s", bin)[0];
}

/* A Python interpreter has its wheels under its own prefix, whether or not its environment was activated. In a virtual
 * environment it is a link, so only the name that it was started by leads there. */
static bool visit_interpreter(const struct place_search *search, const char *path_variable)
{
    struct path_text bin, real;
    if (strncmp(program_invocation_short_name, "python", 6) != 0)
        return false;
    if (strchr(program_invocation_name, '/'))
        return visit_own_prefix(search, path_parent(program_invocation_name, &bin));
    if (visit_list(&(struct place_search){note_if_it_has_the_command, &bin, NULL}, path_variable) &&
        visit_if_venv((void *)search, bin.text))
        return true;
    return realpath("/proc/self/exe", real.text) && visit_own_prefix(search, path_parent(real.text, &bin));
}

static bool visit_loader_cache(const struct place_search *search)
{
    struct stat info;
    int fd = descriptor_lift(open("/etc/ld.so.cache", O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return false;
    char *cache = fstat(fd, &info) == 0 ? mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
    close(fd);
    if (cache == MAP_FAILED)
        return false;

    /* Every format of the loader's cache ends with whole paths, each between two NULs. */
    static const char name[] = "/libnvrtc.so.";
    const char *end = cache + info.st_size;
    bool ended = false;
    for (const char *hit = cache; !ended && (hit = memmem(hit, (size_t)(end - hit), name, sizeof name - 1)); hit++) {
        const char *before = memrchr(cache, '\0', (size_t)(hit - cache));
        ended = before && memchr(hit, '\0', (size_t)(end - hit)) && visit_one(search, before + 1);
    }
    munmap(cache, (size_t)info.st_size);
    return ended;
}

static bool visit_other_wheels(const struct place_search *search, const char *const *environment)
{
    return visit_list(&(struct place_search){visit_if_venv, (void *)search, NULL},
                      environment_get(environment, "PATH")) ||
           visit_wheels(search, environment_get(environment, "HOME"), ".local/lib") ||
           visit_wheels(search, "/usr/local", "lib");
}

bool toolkit_search(const char *const *environment, place_visitor visit, void *user)
{
    const struct place_search *search = &(struct place_search){visit, user, "nvidia"};
    const char *conda = environment_get(environment, "CONDA_PREFIX"), *path = environment_get(environment, "PATH");

    if (visit_loaded(search))
        return true;
    /* What the environment names. */
    if (visit_one(search, conda) || visit_one(search, environment_get(environment, "CUDA_HOME")) ||
        visit_one(search, environment_get(environment, "CUDA_PATH")) ||
        visit_list(search, environment_get(environment, "PYTHONPATH")) ||
        visit_wheels(search, environment_get(environment, "VIRTUAL_ENV"), "lib") ||
        visit_wheels(search, conda, "lib") || visit_interpreter(search, path) ||
        visit_list(search, environment_get(environment, "LD_LIBRARY_PATH")))
        return true;
    /* The system's toolkits. */
    if (visit_loader_cache(search) || visit_list(search, "/usr/local/cuda:/opt/cuda:/usr") ||
        visit_matches(search, "/usr/local", "cuda-*"))
        return true;
    /* Other wheels come last: they are usually some other package's, and lack most headers. */
    return visit_other_wheels(search, environment);
}

static bool visit_package_in(void *user, const char *directory)
{
    const struct place_search *search = user;
    struct path_text package;
    return visit_one(search, path_format(&package, "%s/%s", directory, search->package));
}

bool package_search(const char *const *environment, const char *name, place_visitor visit, void *user)
{
    const struct place_search *search = &(struct place_search){visit, user, name};
    return visit_list(&(struct place_search){visit_package_in, (void *)search, NULL},
                      environment_get(environment, "PYTHONPATH")) ||
           visit_interpreter(search, environment_get(environment, "PATH")) ||
           visit_wheels(search, environment_get(environment, "VIRTUAL_ENV"), "lib") ||
           visit_wheels(search, environment_get(environment, "CONDA_PREFIX"), "lib") ||
           visit_other_wheels(search, environment);
}
