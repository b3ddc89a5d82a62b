#include "cuda/toolkit.h"

#include "base/buffer.h"
#include "base/descriptor.h"
#include "base/path.h"
#include "base/table.h"
#include "cuda/build_id.h"
#include "cuda/driver.h"
#include "cuda/toolkit_search.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OLDEST_MAJOR = 12, NEWEST_MAJOR = 13, MAX_MINOR = 20, MAX_INCLUDE_DIRECTORIES = 4 };

/* Where NVRTC lies under a place: a toolkit, conda, Debian, and the wheels of CUDA 13 and 12. */
static const char *const library_folders[] = {"/lib64",
                                              "/lib",
                                              "",
                                              ("/" TOOLKIT_TARGET "/lib"),
                                              ("/lib/" MULTIARCH),
                                              "/cu13/lib",
                                              "/cuda_nvrtc/lib",
                                              "/nvidia/cu13/lib",
                                              "/nvidia/cuda_nvrtc/lib"};

/* Where the headers lie, from NVRTC's own directory. */
static const char *const header_folders[] = {"/../include", ("/../" TOOLKIT_TARGET "/include"),
                                             "/../../cuda_runtime/include", "/../../include"};

struct toolkit_finder {
    const char *const *environment;
    uint32_t oldest_version, newest_major;
    struct toolkit *toolkit;
    bool needs_cccl;     /* pass over the headers of wheels that came without it, as PyTorch's do */
    struct buffer tried; /* a line for each place */
    kiln_status status;  /* a failure that must not pass for an absence, or another toolkit would be chosen */
};

static void note_error(struct toolkit_finder *finder, const char *path, int error)
{
    if (error != ENOENT && error != ENOTDIR && error != EACCES && error != ELOOP && error != ENAMETOOLONG)
        finder->status = FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_UNAVAILABLE,
                              "cannot read %s while looking for NVRTC: %s", path, error_text(error));
}

static mode_t type_of(struct toolkit_finder *finder, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        return info.st_mode & S_IFMT;
    note_error(finder, path, errno);
    return 0;
}

static bool resolve(struct toolkit_finder *finder, const char *path, struct path_text *out)
{
    if (realpath(path, out->text))
        return true;
    note_error(finder, path, errno);
    return false;
}

static char *keep(struct toolkit_finder *finder, const char *text)
{
    char *copy = strdup(text);
    if (!copy)
        finder->status = FAIL_NO_MEMORY();
    return copy;
}

/* ---- The libraries ---- */

static bool locate_nvrtc(struct toolkit_finder *finder, const char *place, struct path_text *out)
{
    mode_t type = type_of(finder, place);
    if (type != S_IFDIR)
        return type == S_IFREG && path_format(out, "%s", place)[0];
    for (size_t i = 0; i < COUNT_OF(library_folders); i++) {
        for (uint32_t major = finder->newest_major; major >= OLDEST_MAJOR && major >= finder->oldest_version / 1000;
             major--) {
            if (type_of(finder, path_format(out, "%s%s/libnvrtc.so.%u", place, library_folders[i], major)))
                return true;
        }
    }
    return false;
}

static bool locate_builtins(struct toolkit_finder *finder, const char *nvrtc, uint32_t version, struct path_text *out)
{
    struct path_text directory;
    const char *variant = strstr(path_base(nvrtc), ".alt.") ? ".alt" : "";
    return type_of(finder, path_format(out, "%s/libnvrtc-builtins%s.so.%u.%u", path_parent(nvrtc, &directory), variant,
                                       version / 1000, version % 1000 / 10));
}

/* A toolkit has the whole version in the library's name. A wheel has it only in the name of the builtins. */
static uint32_t nvrtc_version(struct toolkit_finder *finder, const char *nvrtc)
{
    struct path_text builtins;
    char *end;
    const char *suffix = strstr(path_base(nvrtc), ".so.");
    uint32_t named = suffix ? (uint32_t)strtoul(suffix + 4, &end, 10) : 0;
    if (named && *end == '.')
        return 1000 * named + 10 * (uint32_t)strtoul(end + 1, NULL, 10);
    for (uint32_t minor = 0; minor <= MAX_MINOR; minor++) {
        for (uint32_t major = named ? named : OLDEST_MAJOR; major <= (named ? named : NEWEST_MAJOR); major++) {
            if (locate_builtins(finder, nvrtc, 1000 * major + 10 * minor, &builtins))
                return 1000 * major + 10 * minor;
        }
    }
    return 0;
}

static bool identify(struct toolkit_finder *finder, const char *library, struct hash *id)
{
    int error = build_id_read(library, id);
    if (error && error != ENOEXEC)
        note_error(finder, library, error);
    return !error;
}

/* Returns NULL, or what is wrong with the library. */
static const char *adopt_nvrtc(struct toolkit_finder *finder, const char *library)
{
    struct toolkit *toolkit = finder->toolkit;
    struct path_text real, builtins;
    bool is_there = resolve(finder, library, &real);
    /* Most places lead to the one that was found first. */
    if (is_there && finder->oldest_version && nvrtc_version(finder, real.text) < finder->oldest_version)
        return "too old";
    if (!is_there || !identify(finder, real.text, &toolkit->compiler_id))
        return "not a readable 64-bit library";
    if (!strstr(path_base(real.text), "nvrtc"))
        return "not NVRTC";
    toolkit->version = nvrtc_version(finder, real.text);
    if (!toolkit->version)
        return "its libnvrtc-builtins is not beside it";
    if (toolkit->version < 1000 * OLDEST_MAJOR)
        return "older than CUDA 12.0";
    if (finder->newest_major < NEWEST_MAJOR && toolkit->version / 1000 > finder->newest_major)
        return "too new";
    toolkit->nvrtc_path = keep(finder, real.text);
    if (locate_builtins(finder, real.text, toolkit->version, &builtins))
        toolkit->builtins_path = keep(finder, builtins.text);
    return NULL;
}

static void find_linker(struct toolkit_finder *finder, const char *directory)
{
    static const char *const folders[] = {"", "/../../nvjitlink/lib"};
    struct toolkit *toolkit = finder->toolkit;
    struct path_text path;
    for (size_t i = 0; i < COUNT_OF(folders) && !toolkit->linker_path; i++) {
        path_format(&path, "%s%s/libnvJitLink.so.%u", directory, folders[i], toolkit->version / 1000);
        if (identify(finder, path.text, &toolkit->linker_id))
            toolkit->linker_path = keep(finder, path.text);
    }
}

/* ---- The headers ---- */

/* 0 if the directory holds no CUDA headers. */
static uint32_t header_version(struct toolkit_finder *finder, const char *directory)
{
    static const char marker[] = "#define CUDART_VERSION";
    char start[16384];
    struct path_text path;
    int fd = descriptor_lift(
        open(path_format(&path, "%s/cuda_runtime_api.h", directory), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    ssize_t size = fd < 0 ? -1 : read(fd, start, sizeof start - 1);
    if (size < 0)
        note_error(finder, path.text, errno);
    if (fd >= 0)
        close(fd);
    start[size < 0 ? 0 : size] = '\0';
    const char *definition = strstr(start, marker);
    return definition ? (uint32_t)strtoul(definition + sizeof marker - 1, NULL, 10) / 10 * 10 : 0;
}

/* pip lets CCCL's version drift from the compiler's, and only the package's dist-info folder tells. CCCL supports older
 * compilers, but not newer ones. Later wheels carry CCCL's own longer version, which is tied to no minor version. */
static bool wheel_cccl_is_older(const char *include, uint32_t version)
{
    struct path_text pattern;
    glob_t dist_infos = {0};
    if (!strstr(include, "/nvidia/cu"))
        return false;
    path_format(&pattern, "../../../nvidia_cuda_cccl*-%u.*.dist-info", version / 1000);
    bool is_older = glob_under(include, pattern.text, &dist_infos);
    if (is_older) {
        const char *dist_info = path_base(dist_infos.gl_pathv[0]);
        is_older = strtoul(strchr(dist_info, '.') + 1, NULL, 10) < version % 1000 / 10 &&
                   fnmatch("*.*.*.*.dist-info", dist_info, 0) != 0;
    }
    globfree(&dist_infos);
    return is_older;
}

static void add_include_directory(struct toolkit_finder *finder, const char *base, const char *folder)
{
    struct toolkit *toolkit = finder->toolkit;
    struct path_text path;
    if (type_of(finder, path_format(&path, "%s%s", base, folder)) == S_IFDIR)
        toolkit->include_directories[toolkit->include_directory_count++] = keep(finder, path.text);
}

static void adopt_headers(struct toolkit_finder *finder, const char *include)
{
    struct path_text component, wheels;
    bool cccl = !wheel_cccl_is_older(include, finder->toolkit->version);
    if (!cccl)
        finder->toolkit->header_note =
            keep(finder, "the nvidia-cuda-cccl wheel is of an older CUDA version than NVRTC; install the matching one");
    add_include_directory(finder, include, "");
    if (!strstr(include, "/cuda_runtime/include")) {
        if (cccl)
            add_include_directory(finder, include, "/cccl");
        return;
    }
    path_parent(path_parent(include, &component), &wheels);
    if (cccl)
        add_include_directory(finder, wheels.text, "/cuda_cccl/include");
    add_include_directory(finder, wheels.text, "/cuda_nvcc/include");
    add_include_directory(finder, wheels.text, "/curand/include");
}

static bool wheels_lack_cccl(struct toolkit_finder *finder, const char *include)
{
    struct path_text path;
    return strstr(include, "/nvidia/cu") && !type_of(finder, path_format(&path, "%s/cccl", include)) &&
           !type_of(finder, path_format(&path, "%s/../../cuda_cccl/include", include));
}

static bool try_headers_near(struct toolkit_finder *finder, const char *nvrtc)
{
    struct path_text directory, path, real;
    path_parent(nvrtc, &directory);
    for (size_t i = 0; i < COUNT_OF(header_folders); i++) {
        uint32_t version = header_version(finder, path_format(&path, "%s%s", directory.text, header_folders[i]));
        if (version == finder->toolkit->version && resolve(finder, path.text, &real)) {
            if (finder->needs_cccl && wheels_lack_cccl(finder, real.text))
                return false;
            adopt_headers(finder, real.text);
            return true;
        }
        if (version)
            buffer_printf(&finder->tried, "\n  %s: of CUDA %u.%u", path.text, version / 1000, version % 1000 / 10);
    }
    buffer_printf(&finder->tried, "\n  near %s", directory.text);
    return false;
}

static bool try_headers_at(void *user, const char *place)
{
    struct toolkit_finder *finder = user;
    struct path_text nvrtc;
    return (locate_nvrtc(finder, place, &nvrtc) && try_headers_near(finder, nvrtc.text)) || finder->status != KILN_OK;
}

/* found_as may be a link into a store of packages, with the headers beside the link and not beside its target. */
static bool search_headers(struct toolkit_finder *finder, const char *found_as, bool needs_cccl)
{
    const char *nvrtc = finder->toolkit->nvrtc_path;
    finder->needs_cccl = needs_cccl;
    buffer_truncate(&finder->tried, 0);
    return try_headers_near(finder, nvrtc) || (strcmp(found_as, nvrtc) != 0 && try_headers_near(finder, found_as)) ||
           toolkit_search(finder->environment, try_headers_at, finder);
}

static void find_headers(struct toolkit_finder *finder, const char *found_as)
{
    struct toolkit *toolkit = finder->toolkit;
    if (search_headers(finder, found_as, true))
        return;
    if (search_headers(finder, found_as, false)) {
        if (!toolkit->header_note)
            toolkit->header_note = keep(finder, "the toolkit lacks CCCL, which has CUB, Thrust and libcu++");
        return;
    }
    toolkit->header_note = string_printf(
        "no headers of CUDA %u.%u were found to match %s; install that version's runtime and CCCL headers. "
        "kiln looked in:%s",
        toolkit->version / 1000, toolkit->version % 1000 / 10, toolkit->nvrtc_path, buffer_text(&finder->tried));
    if (!toolkit->header_note)
        finder->status = FAIL_NO_MEMORY();
}

/* conda keeps them in the environment's own folder of headers. */
static bool try_torch_at(void *user, const char *package)
{
    static const char *const folders[] = {"include", "../../../../include"};
    struct toolkit_finder *finder = user;
    struct path_text path, real;
    for (size_t i = 0; i < COUNT_OF(folders) && !finder->toolkit->torch_directory; i++)
        if (access(path_format(&path, "%s/%s/" TORCH_MARKER, package, folders[i]), F_OK) == 0 &&
            resolve(finder, path_format(&path, "%s/%s", package, folders[i]), &real))
            finder->toolkit->torch_directory = keep(finder, real.text);
    return finder->toolkit->torch_directory || finder->status != KILN_OK;
}

/* ---- The search ---- */

static bool try_place(void *user, const char *place)
{
    struct toolkit_finder *finder = user;
    struct path_text library, directory;
    if (!locate_nvrtc(finder, place, &library)) {
        buffer_printf(&finder->tried, "\n  %s", place);
        return finder->status != KILN_OK;
    }
    const char *problem = adopt_nvrtc(finder, library.text);
    if (problem)
        buffer_printf(&finder->tried, "\n  %s: %s", library.text, problem);
    if (problem || finder->status != KILN_OK)
        return finder->status != KILN_OK;
    find_linker(finder, path_parent(finder->toolkit->nvrtc_path, &directory));
    find_headers(finder, library.text);
    package_search(finder->environment, "torch", try_torch_at, finder);
    return true;
}

/* *is_absent tells that there is none from a search that failed. */
static kiln_status find_between(const struct common *common, uint32_t oldest_version, uint32_t newest_major,
                                struct toolkit **out, bool *is_absent)
{
    const char *override = common->options.nvrtc_path;
    struct toolkit *toolkit = calloc(1, sizeof *toolkit + MAX_INCLUDE_DIRECTORIES * sizeof(char *));
    *out = NULL;
    if (!toolkit)
        return FAIL_NO_MEMORY();
    toolkit->include_directories = (char **)(toolkit + 1);

    struct toolkit_finder finder = {.environment = common->environment,
                                    .oldest_version = oldest_version,
                                    .newest_major = newest_major,
                                    .toolkit = toolkit};
    bool found = override ? try_place(&finder, override) : toolkit_search(finder.environment, try_place, &finder);
    kiln_status status = finder.status != KILN_OK ? finder.status : buffer_status(&finder.tried);
    *is_absent = status == KILN_OK && !found;
    if (*is_absent && oldest_version)
        status = KILN_ERROR_UNAVAILABLE; /* the usual outcome, which nobody is told of */
    else if (*is_absent && override)
        status = FAIL(KILN_ERROR_UNAVAILABLE,
                      "there is no usable NVRTC where nvrtc_path or KILN_NVRTC points; name libnvrtc.so of CUDA 12 or "
                      "13, or a directory or toolkit that holds it. kiln looked in:%s",
                      buffer_text(&finder.tried));
    else if (*is_absent)
        status =
            FAIL(KILN_ERROR_UNAVAILABLE,
                 "NVRTC was not found; install it from CUDA 12 or 13, or set KILN_NVRTC to where it is. kiln looked "
                 "among the loaded libraries, the loader's cache and Python's packages, and in:%s",
                 buffer_text(&finder.tried));
    buffer_free(&finder.tried);

    if (status == KILN_OK)
        *out = toolkit;
    else
        toolkit_free(toolkit);
    return status;
}

void toolkit_require_sm(struct common *common, unsigned sm)
{
    unsigned oldest = common->oldest_sm;
    while (sm >= OLDEST_SM_OF_NVRTC_12 && (!oldest || sm < oldest) &&
           !atomic_compare_exchange_weak(&common->oldest_sm, &oldest, sm))
        continue;
}

static bool is_too_new(const struct common *common, const struct toolkit *toolkit)
{
    if (common->oldest_sm && common->oldest_sm < OLDEST_SM_OF_NVRTC_13)
        return true;
    uint32_t driver = driver_version(common->environment);
    return driver && driver / 1000 < toolkit->version / 1000;
}

/* A newer NVRTC must not cost headers or the linker. Nor must it make a host with no driver, which builds for others,
 * need a driver for CUDA 13. */
static bool is_gain(const struct common *common, const struct toolkit *first, const struct toolkit *newer)
{
    return (!newer->header_note || first->header_note || newer->version >= NVRTC_WITH_HEADERS) &&
           (newer->linker_path || !first->linker_path) && !is_too_new(common, newer) &&
           (first->version / 1000 == newer->version / 1000 || driver_version(common->environment));
}

static kiln_status prefer_best_code(const struct common *common, struct toolkit **chosen)
{
    struct toolkit *newer;
    bool is_absent = false;
    if ((*chosen)->version >= NVRTC_WITH_BEST_CODE || common->options.nvrtc_path)
        return KILN_OK;
    kiln_status status = find_between(common, NVRTC_WITH_BEST_CODE, NEWEST_MAJOR, &newer, &is_absent);
    if (is_absent || (status == KILN_OK && !is_gain(common, *chosen, newer))) {
        toolkit_free(newer);
        return KILN_OK;
    }
    toolkit_free(*chosen);
    *chosen = newer;
    return status;
}

/* CUDA 12's code runs wherever kiln does, as PTX if need be. The driver is loaded only if there is a choice to make. */
kiln_status toolkit_find(const struct common *common, struct toolkit **out)
{
    struct toolkit *older;
    bool is_absent = false;
    TRY(find_between(common, 0, NEWEST_MAJOR, out, &is_absent));
    TRY(prefer_best_code(common, out));
    if ((*out)->version / 1000 == OLDEST_MAJOR || (driver_is_loaded(common->environment) && !is_too_new(common, *out)))
        return KILN_OK;
    kiln_status status = find_between(common, 0, OLDEST_MAJOR, &older, &is_absent);
    if (is_absent || (status == KILN_OK && !is_too_new(common, *out))) {
        toolkit_free(older);
        return KILN_OK;
    }
    toolkit_free(*out);
    *out = older;
    return status;
}

void toolkit_free(struct toolkit *toolkit)
{
    if (!toolkit)
        return;
    for (size_t i = 0; i < toolkit->include_directory_count; i++)
        free(toolkit->include_directories[i]);
    free(toolkit->nvrtc_path);
    free(toolkit->builtins_path);
    free(toolkit->linker_path);
    free(toolkit->header_note);
    free(toolkit->torch_directory);
    free(toolkit);
}
