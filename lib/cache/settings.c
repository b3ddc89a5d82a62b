/* A cache's settings: the caller's options, then the environment, then the defaults. */
#include "cache/opening.h"

#include "base/buffer.h"
#include "base/common.h"
#include "base/path.h"
#include "base/struct_size.h"
#include "base/table.h"
#include "context/devices.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

#define MIB (UINT64_C(1) << 20)

enum { KNOWN_FLAGS = KILN_CACHE_SHARED_DIRECTORY | KILN_CACHE_IN_PROCESS };

/* NULL if it is unset or empty. */
static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value && value[0] ? value : NULL;
}

/* ---- Numbers ---- */

static kiln_status read_number(const char *name, uint64_t fallback, uint64_t most, uint64_t *value)
{
    static const char units[] = "KMGTkmgt";
    const char *text = variable(name);
    if (*value || !text) {
        *value = *value ? *value : fallback;
        return KILN_OK;
    }
    char *end;
    errno = 0;
    uint64_t number = strtoull(text, &end, 10);
    const char *unit = end[0] && most > UINT32_MAX ? strchr(units, end[0]) : NULL;
    int shift = unit ? 10 * (int)((unit - units) % 4 + 1) : 0;
    end += unit != NULL;
    bool ends_well = !end[0] || (unit && (strcasecmp(end, "B") == 0 || strcasecmp(end, "iB") == 0));
    if (text[0] < '0' || text[0] > '9' || errno || !ends_well || number == 0 || number > most >> shift)
        return FAIL(KILN_ERROR_INVALID, "%s is \"%s\"; set it to a whole number above zero%s", name, text,
                    most > UINT32_MAX ? ", of bytes or with K, M, G or T after it" : "");
    *value = number << shift;
    return KILN_OK;
}

static kiln_status read_count(const char *name, uint32_t fallback, uint32_t *value)
{
    uint64_t wide = *value;
    TRY(read_number(name, fallback, UINT32_MAX, &wide));
    *value = (uint32_t)wide;
    return KILN_OK;
}

static kiln_status read_flag(const char *name, uint32_t flag, uint32_t *flags)
{
    const char *text = variable(name);
    if (text && strcmp(text, "1") == 0)
        *flags |= flag;
    else if (text && strcmp(text, "0") != 0)
        return FAIL(KILN_ERROR_INVALID, "%s is \"%s\"; set it to 1 or 0", name, text);
    return KILN_OK;
}

kiln_status settings_read_seal(uint32_t *mode)
{
    static const char *const words[] = {"off", "report", "refuse"};
    const char *text = variable("KILN_SEAL");
    text = !text || strcmp(text, "0") == 0 ? "off" : strcmp(text, "1") == 0 ? "refuse" : text;
    for (*mode = 0; *mode < COUNT_OF(words); ++*mode)
        if (strcasecmp(text, words[*mode]) == 0)
            return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, "KILN_SEAL is \"%s\"; set it to off, report or refuse", text);
}

const char *settings_warm_path(void)
{
    return variable("KILN_WARM");
}

static kiln_status read_log_level(kiln_cache_options *settings)
{
    static const char *const words[] = {"off", "warning", "info", "debug"};
    const char *text = variable("KILN_LOG");
    if (settings->log_level > KILN_LOG_DEBUG)
        return FAIL(KILN_ERROR_INVALID, "log_level is %u; use a KILN_LOG_ value", settings->log_level);
    if (!settings->log_level && !text && settings->log)
        settings->log_level = KILN_LOG_INFO;
    /* A program that these variables steer has no other way to say what came of them. */
    uint32_t seal;
    TRY(settings_read_seal(&seal));
    if (!settings->log_level && !text && (seal || settings_warm_path()))
        settings->log_level = KILN_LOG_WARNING;
    if (settings->log_level || !text)
        return KILN_OK;
    /* A bare 1 is how people turn a log on, and they expect to see the misses. */
    text = strcmp(text, "1") == 0 ? "info" : strcmp(text, "0") == 0 ? "off" : text;
    for (settings->log_level = 0; settings->log_level < COUNT_OF(words); settings->log_level++)
        if (strcasecmp(text, words[settings->log_level]) == 0)
            return KILN_OK;
    return FAIL(KILN_ERROR_INVALID, "KILN_LOG is \"%s\"; set it to off, warning, info or debug", text);
}

static kiln_status read_numbers(kiln_cache_options *settings)
{
    if (settings->flags & ~KNOWN_FLAGS)
        return FAIL(KILN_ERROR_INVALID, "kiln_cache_options.flags has unknown bits: %#x", settings->flags);
    if (settings->default_device)
        TRY(device_check_name(settings->default_device, "default_device"));
    TRY(read_flag("KILN_CACHE_SHARED", KILN_CACHE_SHARED_DIRECTORY, &settings->flags));
    TRY(read_flag("KILN_IN_PROCESS", KILN_CACHE_IN_PROCESS, &settings->flags));
    TRY(read_log_level(settings));
    TRY(read_count("KILN_MAX_COMPILES", 0, &settings->max_compiles));
    TRY(read_count("KILN_COMPILE_TIMEOUT_MS", 10 * 60 * 1000, &settings->compile_timeout_ms));
    TRY(read_count("KILN_MAX_MODULES", 1024, &settings->max_modules));
    TRY(read_number("KILN_MAX_MEMORY", 256 * MIB, UINT64_MAX, &settings->max_memory_bytes));
    TRY(read_number("KILN_MAX_DISK", 4096 * MIB, UINT64_MAX, &settings->max_disk_bytes));
    return read_number("KILN_MAX_PCH", 1024 * MIB, UINT64_MAX, &settings->max_pch_bytes);
}

/* ---- Paths and stores, which are copied ---- */

static kiln_status copy_path(const char *path, const char **out)
{
    if (!path || !path[0])
        return KILN_OK;
    *out = path_make_absolute(path);
    if (*out)
        return KILN_OK;
    if (errno == ENOMEM)
        return FAIL_NO_MEMORY();
    return FAIL(KILN_ERROR_INVALID, "cannot make \"%s\" absolute: %s", path, error_text(errno));
}

static kiln_status read_path(const char *given, const char *name, const char **out)
{
    return copy_path(given ? given : variable(name), out);
}

/* Services and cron jobs often have no HOME. A container's user may have no account either. */
static kiln_status read_default_directory(kiln_cache_options *settings)
{
    const char *xdg = variable("XDG_CACHE_HOME"), *home = variable("HOME");
    struct passwd entry, *account = NULL;
    char strings[4096];
    bool has_xdg = xdg && xdg[0] == '/';
    if (!has_xdg && (!home || home[0] != '/')) {
        /* In a set-id program, the variables are hidden so that its caller cannot choose the code that it runs. */
        if (!getauxval(AT_SECURE))
            getpwuid_r(geteuid(), &entry, strings, sizeof strings, &account);
        home = account && account->pw_dir[0] == '/' && access(account->pw_dir, F_OK) == 0 ? account->pw_dir : NULL;
    }
    if (!has_xdg && !home) {
        common_log(&(struct common){.options = *settings}, KILN_LOG_WARNING,
                   "the disk cache is off, because neither HOME nor the account names a home directory; set "
                   "KILN_CACHE_DIR");
        return KILN_OK;
    }
    settings->directory = has_xdg ? string_printf("%s/kiln", xdg) : string_printf("%s/.cache/kiln", home);
    return settings->directory ? KILN_OK : FAIL_NO_MEMORY();
}

static kiln_status read_directory(const char *given, kiln_cache_options *settings)
{
    if (given || secure_getenv("KILN_CACHE_DIR"))
        return read_path(given, "KILN_CACHE_DIR", &settings->directory);
    return read_default_directory(settings);
}

static kiln_status add_bundle(kiln_bundle given, kiln_bundle *bundles, size_t *count)
{
    if (!given.path == !given.data || (given.path && !given.path[0]))
        return FAIL(KILN_ERROR_INVALID, "bundle %zu must have a path or data, and not both", *count);
    kiln_bundle *bundle = &bundles[(*count)++];
    *bundle = (kiln_bundle){.data = given.data, .size = given.size};
    return copy_path(given.path, &bundle->path);
}

static kiln_status add_listed_bundles(const char *list, kiln_bundle *bundles, size_t *count)
{
    char *copy = strdup(list), *rest;
    kiln_status status = copy ? KILN_OK : FAIL_NO_MEMORY();
    for (char *path = copy ? strtok_r(copy, ":", &rest) : NULL; path && !status; path = strtok_r(NULL, ":", &rest))
        status = add_bundle((kiln_bundle){.path = path}, bundles, count);
    free(copy);
    return status;
}

static kiln_status read_bundles(const kiln_cache_options *given, kiln_cache_options *settings)
{
    const char *list = given->bundles ? NULL : variable("KILN_BUNDLES");
    if (!given->bundles && given->bundle_count)
        return FAIL(KILN_ERROR_INVALID, "bundle_count is %zu, but bundles is NULL", given->bundle_count);
    size_t most = list ? strlen(list) : given->bundle_count;
    if (most == 0)
        return KILN_OK;
    kiln_bundle *bundles = calloc(most, sizeof *bundles);
    settings->bundles = bundles;
    if (!bundles)
        return FAIL_NO_MEMORY();
    for (size_t i = 0; i < given->bundle_count; i++)
        TRY(add_bundle(given->bundles[i], bundles, &settings->bundle_count));
    return list ? add_listed_bundles(list, bundles, &settings->bundle_count) : KILN_OK;
}

static kiln_status read_store(const kiln_store *given, const kiln_store **out)
{
    if (!given)
        return KILN_OK;
    kiln_store *store = malloc(sizeof *store);
    *out = store;
    if (!store)
        return FAIL_NO_MEMORY();
    TRY(struct_size_read(store, sizeof *store, given, SIZE_THROUGH(kiln_store, put), "kiln_store"));
    return store->get ? KILN_OK : FAIL(KILN_ERROR_INVALID, "kiln_store.get is NULL");
}

static kiln_status read_remote(const char *given, const char **out)
{
    const char *url = given ? given : variable("KILN_REMOTE");
    if (!url || !url[0])
        return KILN_OK;
    *out = strdup(url);
    return *out ? KILN_OK : FAIL_NO_MEMORY();
}

kiln_status settings_read(const kiln_cache_options *options, kiln_cache_options *settings)
{
    kiln_cache_options given = {0};
    if (options)
        TRY(struct_size_read(&given, sizeof given, options, SIZE_THROUGH(kiln_cache_options, directory),
                             "kiln_cache_options"));
    TRY(read_numbers(&given));

    *settings = given;
    settings->directory = settings->nvrtc_path = settings->dump_directory = settings->record_path = NULL;
    settings->remote = settings->worker_path = NULL;
    settings->bundles = NULL;
    settings->bundle_count = 0;
    settings->store = NULL;
    TRY(read_directory(given.directory, settings));
    TRY(read_path(given.nvrtc_path, "KILN_NVRTC", &settings->nvrtc_path));
    TRY(read_path(given.dump_directory, "KILN_DUMP_DIR", &settings->dump_directory));
    TRY(read_path(given.record_path, "KILN_RECORD", &settings->record_path));
    TRY(copy_path(given.worker_path, &settings->worker_path));
    TRY(read_remote(given.remote, &settings->remote));
    TRY(read_bundles(&given, settings));
    return read_store(given.store, &settings->store);
}

void settings_free(kiln_cache_options *settings)
{
    for (size_t i = 0; i < settings->bundle_count; i++)
        free((void *)settings->bundles[i].path);
    const void *copies[] = {settings->directory, settings->nvrtc_path, settings->dump_directory, settings->record_path,
                            settings->remote,    settings->bundles,    settings->store,          settings->worker_path};
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        free((void *)copies[i]);
}
