/* The calls on a cache. */
#include "calls.h"
#include "events.h"
#include "handles.h"

#include <unistd.h>

static bool read_bundles(PyObject *tuple, kiln_bundle *bundles)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        Py_ssize_t size;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "O&z#", as_path, &bundles[i].path, &bundles[i].data, &size))
            return false;
        bundles[i].size = (size_t)size;
    }
    return true;
}

static PyObject *create_cache(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache_options options = {.struct_size = sizeof options, .log = queue_log, .interrupted = check_signals};
    PyObject *given;
    if (!PyArg_ParseTuple(args, "O&O&O&O&zO!IIIIIKKK", as_path, &options.directory, as_path, &options.nvrtc_path,
                          as_path, &options.dump_directory, as_path, &options.record_path, &options.remote,
                          &PyTuple_Type, &given, &options.flags, &options.log_level, &options.max_compiles,
                          &options.compile_timeout_ms, &options.max_modules, &options.max_memory_bytes,
                          &options.max_disk_bytes, &options.max_pch_bytes))
        return NULL;
    options.bundle_count = (size_t)PyTuple_Size(given);
    kiln_bundle *bundles = PyMem_Calloc(options.bundle_count, sizeof *bundles);
    if (!bundles)
        return PyErr_NoMemory();
    options.bundles = options.bundle_count ? bundles : NULL;

    kiln_cache *cache = NULL;
    kiln_status status = KILN_OK;
    if (read_bundles(given, bundles))
        WITHOUT_GIL(status = kiln_cache_create(&options, &cache));
    PyMem_Free(bundles);
    /* The library does not copy a bundle's bytes. */
    return keep_if_succeeded(cache ? wrap_cache(cache, given) : NULL, status);
}

static PyObject *cache_stats(PyObject *module, PyObject *capsule)
{
    (void)module;
    kiln_cache *cache;
    kiln_stats stats = {.struct_size = sizeof stats};
    if (!as_cache(capsule, &cache) || !succeeded(kiln_cache_stats(cache, &stats)))
        return NULL;

#define COUNTER(name)                                                                                                  \
    {                                                                                                                  \
#name, stats.name                                                                                              \
    }
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {
        COUNTER(compiles),     COUNTER(links),         COUNTER(pch_hits),         COUNTER(sealed_misses),
        COUNTER(module_loads), COUNTER(module_hits),   COUNTER(module_evictions), COUNTER(modules),
        COUNTER(module_bytes), COUNTER(memory_hits),   COUNTER(memory_misses),    COUNTER(memory_evictions),
        COUNTER(memory_bytes), COUNTER(bundle_hits),   COUNTER(bundle_misses),    COUNTER(bundle_bytes),
        COUNTER(disk_hits),    COUNTER(disk_misses),   COUNTER(disk_evictions),   COUNTER(disk_bytes),
        COUNTER(remote_hits),  COUNTER(remote_misses), COUNTER(remote_bytes),     COUNTER(compile_ns),
        COUNTER(link_ns),      COUNTER(wait_ns),       COUNTER(load_ns),
    };
    PyObject *dict = PyDict_New();
    for (size_t i = 0; dict && i < COUNT_OF(counters); i++) {
        PyObject *value = PyLong_FromUnsignedLongLong(counters[i].value);
        if (!value || PyDict_SetItemString(dict, counters[i].name, value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *seal_cache(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    uint32_t mode;
    if (!PyArg_ParseTuple(args, "O&I", as_cache, &cache, &mode))
        return NULL;
    return keep_if_succeeded(Py_NewRef(Py_None), kiln_cache_seal(cache, mode));
}

static PyObject *trim_cache(PyObject *module, PyObject *capsule)
{
    (void)module;
    kiln_cache *cache;
    kiln_status status;
    if (!as_cache(capsule, &cache))
        return NULL;
    WITHOUT_GIL(status = kiln_cache_trim(cache));
    return keep_if_succeeded(Py_NewRef(Py_None), status);
}

static int report_progress(void *function, size_t done, size_t total, const char *kernel, kiln_status status,
                           const char *message)
{
    (void)status, (void)message;
    PyGILState_STATE state = PyGILState_Ensure();
    bool raised = PyErr_Occurred() || !discard(PyObject_CallFunction(function, "nnN", (Py_ssize_t)done,
                                                                     (Py_ssize_t)total, text_from(kernel)));
    PyGILState_Release(state);
    return raised;
}

static PyObject *warm_cache(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    kiln_status status;
    kiln_warm_desc desc = {.struct_size = sizeof desc, .progress = report_progress};
    if (!PyArg_ParseTuple(args, "O&yzO&O", as_cache, &cache, &desc.record_path, &desc.arch, as_target, &desc.target,
                          &desc.progress_user))
        return NULL;
    WITHOUT_GIL(status = kiln_cache_warm(cache, &desc));
    return keep_if_succeeded(Py_NewRef(Py_None), status);
}

static PyObject *locate(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    kiln_target target;
    kiln_location location = {.struct_size = sizeof location};
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&O&", as_cache, &cache, as_target, &target))
        return NULL;
    WITHOUT_GIL(status = kiln_cache_locate(cache, &target, NULL, &location));
    if (!succeeded(status))
        return NULL;
    return location.device < 0 ? Py_BuildValue("OO", Py_None, Py_None)
                               : Py_BuildValue("is", location.device, location.arch);
}

static PyObject *keep_file(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    const char *key, *path;
    Py_ssize_t key_size;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&y#y", as_cache, &cache, &key, &key_size, &path))
        return NULL;
    WITHOUT_GIL(status = kiln_cache_keep_file(cache, key, (size_t)key_size, path));
    return keep_if_succeeded(Py_NewRef(Py_None), status);
}

static PyObject *open_file(PyObject *module, PyObject *args)
{
    (void)module;
    kiln_cache *cache;
    const char *key;
    Py_ssize_t key_size;
    int fd;
    uint64_t size;
    kiln_status status;
    if (!PyArg_ParseTuple(args, "O&y#", as_cache, &cache, &key, &key_size))
        return NULL;
    WITHOUT_GIL(status = kiln_cache_open_file(cache, key, (size_t)key_size, &fd, &size));
    PyObject *result =
        keep_if_succeeded(fd < 0 ? Py_NewRef(Py_None) : Py_BuildValue("iK", fd, (unsigned long long)size), status);
    if (!result && fd >= 0)
        close(fd);
    return result;
}

PyMethodDef cache_calls[] = {
    {"keep_file", keep_file, METH_VARARGS, NULL},
    {"open_file", open_file, METH_VARARGS, NULL},
    {"locate", locate, METH_VARARGS, NULL},
    {"create_cache", create_cache, METH_VARARGS, NULL},
    {"cache_stats", cache_stats, METH_O, NULL},
    {"seal_cache", seal_cache, METH_VARARGS, NULL},
    {"trim_cache", trim_cache, METH_O, NULL},
    {"warm_cache", warm_cache, METH_VARARGS, NULL},
    {0},
};
