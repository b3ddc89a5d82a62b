/* kiln: compile CUDA C++ once, run it in any context on any thread.
 *
 * Every call is thread-safe, except that nothing may use a cache or its handles while it is being destroyed.
 * Every call leaves the thread's context stack as it found it, on errors too.
 * A call that fails sets its output handle to NULL. */
#ifndef KILN_H
#define KILN_H

#include <stddef.h>
#include <stdint.h>

#define KILN_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* The driver's own handle types, so CUstream and cudaStream_t pass without a cast or a CUDA header. */
struct CUctx_st;
struct CUfunc_st;
struct CUstream_st;

typedef struct kiln_cache kiln_cache;           /* owns programs, kernels and builds */
typedef struct kiln_program kiln_program;       /* source, headers and options; immutable */
typedef struct kiln_kernel kiln_kernel;         /* a program and one kernel name; valid in every context and thread */
typedef struct kiln_build kiln_build;           /* one caller's interest in a background build */
typedef struct kiln_header_set kiln_header_set; /* in-memory headers, hashed once; usable with any cache */

/* ---- Errors ---- */

/* Zero is success. The numbers never change. */
typedef enum kiln_status {
    KILN_OK = 0,
    KILN_PENDING = 1,       /* not ready, and the caller asked not to wait; nothing was launched */
    KILN_ERROR_INVALID = 2, /* a bad argument to kiln, or kernel arguments that don't fit the kernel */
    KILN_ERROR_NO_MEMORY = 3,
    KILN_ERROR_UNAVAILABLE = 4, /* no driver, device, NVRTC or nvJitLink; or a sealed cache would have to compile */
    KILN_ERROR_COMPILE = 5,     /* the message holds the compiler's log */
    KILN_ERROR_NOT_FOUND = 6,   /* no such kernel or global in the program, or no program with that key */
    KILN_ERROR_CONTEXT = 7,     /* the target is ambiguous, contradictory or gone */
    KILN_ERROR_DRIVER = 8,      /* the message names the call and its CUresult */
    KILN_ERROR_CANCELLED = 9,
    KILN_ERROR_LIMIT = 10,        /* past a documented limit, as of size, time or what modules can share */
    KILN_STATUS_MAX_ = 0x7fffffff /* leaves room for later codes */
} kiln_status;

/* What the calling thread's last failed call said. Never NULL; valid until the thread's next call into kiln. */
KILN_API const char *kiln_error_message(void);

/* The library's version, such as "0.2.0". */
KILN_API const char *kiln_version(void);

/* In every struct that starts with struct_size, that is its sizeof in any release of this header.
 * A zero field means the default, and later releases only append,
 * leaving no tail padding. A larger input is accepted if the unknown bytes are zero. Output stops at struct_size.
 * Structs without struct_size never change. */

/* ---- Caches ---- */

enum { KILN_LOG_WARNING = 1, KILN_LOG_INFO = 2 /* adds why each miss happened */, KILN_LOG_DEBUG = 3 };

/* Called on any thread, perhaps on several at once. It must not call kiln. */
typedef void (*kiln_log_callback)(void *user, int level, const char *message);

/* A file made by `kiln bundle`: its path, or else its bytes, which are not copied and must outlive the cache. */
typedef struct kiln_bundle {
    const char *path;
    const void *data;
    size_t size;
} kiln_bundle;

/* The application's own tier, behind all others. Keys are short strings that are safe as file names; values are
 * opaque, and checked when read. Both calls run on kiln's threads, perhaps on several at once, and must not call kiln.
 * kiln_cache_destroy waits for a call in progress, so give each a time limit. */
typedef struct kiln_store {
    size_t struct_size;
    void *user;
    /* On a hit, call deliver(sink, bytes, size) once before returning; it copies the bytes. Otherwise just return. */
    void (*get)(void *user, const char *key, void (*deliver)(void *sink, const void *data, size_t size), void *sink);
    /* Replaces any value under the key. NULL makes the store read-only. */
    void (*put)(void *user, const char *key, const void *data, size_t size);
} kiln_store;

enum {
    KILN_CACHE_SHARED_DIRECTORY =
        1u << 0,                     /* $KILN_CACHE_SHARED=1: trust, and share with, the directory's other users */
    KILN_CACHE_IN_PROCESS = 1u << 1, /* $KILN_IN_PROCESS=1: compile on threads, not in worker processes */
};

/* A field left zero takes the environment variable named beside it, and then the default. "" turns a path off. */
typedef struct kiln_cache_options {
    size_t struct_size;
    const char *directory; /* $KILN_CACHE_DIR, else the user's XDG cache directory. "": memory only. */
    uint32_t flags;
    int32_t default_device;     /* KILN_DEVICE(ordinal): the target of a thread with no context that names none */
    const char *nvrtc_path;     /* $KILN_NVRTC: the library, or a directory or toolkit that holds it */
    const char *dump_directory; /* $KILN_DUMP_DIR: write sources here, for debuggers and profilers */
    const char *record_path;    /* $KILN_RECORD: append the kernels used to this file, for a bundle or a warm-up */
    const char *remote;         /* $KILN_REMOTE: a redis:// or rediss:// URL */
    const kiln_bundle *bundles; /* $KILN_BUNDLES: paths separated by colons */
    size_t bundle_count;
    const kiln_store *store;
    kiln_log_callback log; /* NULL: standard error if a level is set, else silence */
    void *log_user;
    uint32_t log_level;          /* $KILN_LOG (warning, info or debug); KILN_LOG_INFO for a callback */
    uint32_t max_compiles;       /* $KILN_MAX_COMPILES: at once; as many as cores and memory allow */
    uint32_t compile_timeout_ms; /* $KILN_COMPILE_TIMEOUT_MS: 10 minutes */
    uint32_t max_modules;        /* $KILN_MAX_MODULES: loaded in each context; 1024 */
    uint64_t max_memory_bytes;   /* $KILN_MAX_MEMORY: programs, images and remembered failures; 256 MiB */
    uint64_t max_disk_bytes;     /* $KILN_MAX_DISK: 4 GiB */
    uint64_t max_pch_bytes;      /* $KILN_MAX_PCH: precompiled headers, in memory and again on disk; 1 GiB */
    /* Asked about every 50 ms, on the waiting thread and with no lock held, by any call that waits for a build.
     * Non-zero makes that call return KILN_ERROR_CANCELLED. The work stops unless someone else waits for it, and an
     * interrupted kiln_build_wait leaves its build running. It must not destroy the cache. */
    int (*interrupted)(void *user);
    void *interrupted_user;
    const char *worker_path; /* $KILN_WORKER: the program kiln-worker, if it does not lie near the library */
} kiln_cache_options;

/* Totals since the cache was created. Using a kernel again in a context where it is loaded is not counted. */
typedef struct kiln_stats {
    size_t struct_size;
    uint64_t compiles; /* NVRTC calls made for code; a batch counts once, a call that only precompiles not at all */
    uint64_t disk_hits;
    uint64_t module_loads;
    uint64_t links;
    uint64_t pch_hits;                                                   /* compiles that used a precompiled header */
    uint64_t module_hits, module_evictions, modules, module_bytes;       /* the last two: loaded now */
    uint64_t memory_hits, memory_misses, memory_evictions, memory_bytes; /* the last: in use now */
    uint64_t bundle_hits, bundle_misses, bundle_bytes;                   /* bytes, here and below: read and written */
    uint64_t disk_misses, disk_evictions, disk_bytes;
    uint64_t remote_hits, remote_misses, remote_bytes;
    uint64_t store_hits, store_misses, store_bytes;
    uint64_t compile_ns, link_ns, wait_ns, load_ns; /* summed over threads */
    uint64_t sealed_misses;                         /* builds that a seal refused or reported */
} kiln_stats;

/* The strings live as long as the cache. */
typedef struct kiln_compiler_info {
    size_t struct_size;
    const char *nvrtc_path;
    uint32_t nvrtc_version;        /* 1000 * major + 10 * minor */
    uint32_t workers;              /* how many worker processes may compile at once; 0 when compiling in this process */
    const char *in_process_reason; /* why workers is 0; otherwise NULL */
} kiln_compiler_info;

/* Creating a cache, a program or a kernel compiles nothing and touches no GPU, unless $KILN_WARM is set.
 * Inputs are copied. A forked child cannot use the caches that it inherits, but can create its own. */
KILN_API kiln_status kiln_cache_create(const kiln_cache_options *options_or_null, kiln_cache **out);

/* Cancels builds, unloads modules and releases the primary contexts that the cache retained. A module that a graph
 * still holds stays loaded until its context goes. Afterwards the cache's handles can be released, and nothing else.
 * Here and in every release call, NULL does nothing. */
KILN_API void kiln_cache_destroy(kiln_cache *cache);

KILN_API kiln_status kiln_cache_stats(kiln_cache *cache, kiln_stats *stats);

/* Finds NVRTC and starts the workers' server, if that has not happened yet, and says what is in use. */
KILN_API kiln_status kiln_cache_compiler(kiln_cache *cache, kiln_compiler_info *info);

/* Evicts all that nobody holds. Unloading waits for the device. Modules are unloaded from primary contexts and from
 * the thread's current one. Any other context may be gone, so its modules are forgotten instead. */
KILN_API kiln_status kiln_cache_trim(kiln_cache *cache);

/* Optional notice that a live context is about to be destroyed or reset, and that no thread uses it any more.
 * Drops what the cache keeps for it, even for held kernels. */
KILN_API kiln_status kiln_cache_forget_context(kiln_cache *cache, struct CUctx_st *context);

enum {
    KILN_SEAL_OFF = 0,
    KILN_SEAL_REPORT = 1, /* $KILN_SEAL=report: build anyway, and log a warning that names the kernel */
    KILN_SEAL_REFUSE = 2, /* $KILN_SEAL=refuse: fail with KILN_ERROR_UNAVAILABLE, naming the kernel */
};

/* Says what becomes of a compile or a link that is asked for from now on. Memory and the stores still serve.
 * A refusal is not remembered, and a launch's fallback runs as after any failed build.
 * $KILN_SEAL seals a cache as it is created. $KILN_WARM names a record that kiln_cache_create builds and holds before
 * that, for the visible devices and without loading. What fails there is logged. */
KILN_API kiln_status kiln_cache_seal(kiln_cache *cache, uint32_t mode);

/* ---- Programs ---- */

typedef struct kiln_header {
    const char *name; /* as #include spells it */
    const char *text;
    size_t text_size; /* 0: NUL-terminated */
} kiln_header;

KILN_API kiln_status kiln_header_set_create(const kiln_header *headers, size_t count, kiln_header_set **out);
KILN_API void kiln_header_set_release(kiln_header_set *set); /* programs keep the sets that they use alive */

/* An option that applies only from some architecture up. It cannot change where headers are found. */
typedef struct kiln_arch_option {
    const char *min_arch; /* such as "sm_80" */
    const char *option;
} kiln_arch_option;

/* A program means what it means to nvcc, unless its files show that it was written for NVRTC. The last two flags force
 * a dialect. */
enum {
    KILN_PROGRAM_ARCH_SPECIFIC = 1u << 0, /* build for the device's own suffix: sm_90a on sm_90 */
    KILN_PROGRAM_AS_NVCC = 1u << 1,       /* leave out host code, and use nvcc's types and macros */
    KILN_PROGRAM_AS_NVRTC = 1u << 2       /* give NVRTC the text as it is; layouts may differ from the host's */
};

typedef struct kiln_program_desc {
    size_t struct_size;
    const char *name; /* for diagnostics */
    const char *source;
    size_t source_size; /* 0: NUL-terminated */
    const char *const *options;
    size_t option_count;
    const kiln_header *headers;
    size_t header_count;
    const char *path; /* instead of source: a file, whose quoted includes are found beside it */
    const kiln_arch_option *arch_options;
    size_t arch_option_count;
    kiln_header_set *const *header_sets; /* searched in order, after headers */
    size_t header_set_count;
    const char *const *fixed_directories; /* headers under these do not change while the process runs */
    size_t fixed_directory_count;
    /* Instantiations that are compiled with the non-template kernels, and share their module.
     * A variable template is listed as "&table<int>". */
    const char *const *kernels;
    size_t kernel_count;
    uint64_t flags;
    /* Instead of source: a cubin, a fatbin or PTX, which needs no NVRTC. A path that ends in .cubin, .fatbin or .ptx
     * gives the same. Code that is for a link, as in a .a, .o or .ltoir file, makes a program that can be a fragment.
     */
    const void *code;
    size_t code_size;
} kiln_program_desc;

/* Equal descriptions give the same program, unless a header on disk has changed since that one read it. */
KILN_API kiln_status kiln_program_create(kiln_cache *cache, const kiln_program_desc *desc, kiln_program **out);
KILN_API void kiln_program_release(kiln_program *program);

/* What it takes to make the same program again in another process. The pointers stay valid while the program is held.
 */
typedef struct kiln_origin {
    size_t struct_size;
    uint64_t digest[2];         /* of its text or code, and of the user's headers on disk */
    const char *const *options; /* the description's, in a form that does not depend on the working directory */
    size_t option_count;
} kiln_origin;

/* Reads the program's headers now. From then on it keeps to them, whatever happens to the files. Not for a link. */
KILN_API kiln_status kiln_program_origin(kiln_program *program, kiln_origin *origin);

/* The caller's own key for a program: any bytes, at least one. It is known to this cache only, and holds nothing.
 * A program can have many keys, and a key that is set again leads to the later program. A program loses its keys when
 * it is evicted, or when kiln_program_create finds that one of its headers has changed. */
KILN_API kiln_status kiln_program_set_key(kiln_program *program, const void *key, size_t key_size);

/* Gives the key's program, to be released, or KILN_ERROR_NOT_FOUND. A hit takes no lock and looks at no file. */
KILN_API kiln_status kiln_program_find(kiln_cache *cache, const void *key, size_t key_size, kiln_program **out);

enum {
    KILN_CODE_CUBIN = 1,
    KILN_CODE_PTX = 2,
    KILN_CODE_LTO_IR = 3,
    KILN_CODE_FATBIN = 4,
    KILN_CODE_LIBRARY = 5, /* a static library or a host object, from nvcc -rdc=true */
};

/* One input of a link: a program that is not itself linked, or else compiled code. */
typedef struct kiln_fragment {
    kiln_program *program;
    const void *data;
    size_t size;
    uint32_t kind;     /* of data: a KILN_CODE_ value */
    uint32_t reserved; /* must be zero */
} kiln_fragment;

enum { KILN_LINK_LTO = 1u << 0 }; /* optimise across fragments: a slower link, and often a faster kernel */

typedef struct kiln_link_desc {
    size_t struct_size;
    const char *name; /* for diagnostics */
    const kiln_fragment *fragments;
    size_t fragment_count;
    const char *const *options; /* for nvJitLink */
    size_t option_count;
    uint64_t flags;
} kiln_link_desc;

/* A program linked from fragments. Each fragment is built and cached on its own, and so is the result.
 * Templates are instantiated in the first fragment that has source. Like creating, this builds nothing yet. */
KILN_API kiln_status kiln_program_link(kiln_cache *cache, const kiln_link_desc *desc, kiln_program **out);

/* ---- Kernels ---- */

/* name: "saxpy", "ns::fill" or "reduce<float, 256>". A wrong name is reported by the first call that builds it.
 * A non-template kernel goes by the name that it was defined with, inline namespaces included, and by no namespace if
 * it is extern "C". Any other name for it must be among the description's kernels.
 * A kernel keeps its program alive. While it is held, it keeps its code and its modules.
 * Getting and releasing one that is built normally takes no lock. Any thread may release it. */
KILN_API kiln_status kiln_kernel_get(kiln_program *program, const char *name, kiln_kernel **out);
KILN_API void kiln_kernel_retain(kiln_kernel *kernel); /* one more hold on a held kernel, to be released */
KILN_API void kiln_kernel_release(kiln_kernel *kernel);

/* The kernel's name with its types spelt out, as "fill<long>" for "fill<int64_t>". Handles of one program that have one
 * spelling are one kernel. It stays valid while the kernel is held. */
KILN_API const char *kiln_kernel_spelling(const kiln_kernel *kernel);

/* Builds without loading, and never needs or makes a context. arch: "sm_90", "sm_90a", or "compute_90" for PTX, none
 * of which initialises CUDA; NULL means each architecture among the visible devices.
 * After _async, the blocking call joins that build. A caller who blocks goes ahead of background work. */
KILN_API kiln_status kiln_kernel_compile(kiln_kernel *kernel, const char *arch_or_null);
KILN_API kiln_status kiln_kernel_compile_async(kiln_kernel *kernel, const char *arch_or_null);

/* Waits for the stores, but never for a compiler. KILN_PENDING if none has the kernel, whose build then goes on in the
 * background. arch is as for kiln_kernel_code. */
KILN_API kiln_status kiln_kernel_look_up(kiln_kernel *kernel, const char *arch_or_null);

/* A type word is one element, perhaps with lanes and the three marks. Integers go by size and sign, and an enum by its
 * underlying type. `const float4 *` is KILN_TYPE_FLOAT32 | KILN_TYPE_X4 | KILN_TYPE_POINTER | KILN_TYPE_CONST. */
enum {
    KILN_TYPE_UNKNOWN = 0,
    KILN_TYPE_OTHER = 1 << 8, /* a struct, a function or an array */
    KILN_TYPE_VOID = 2 << 8,
    KILN_TYPE_BOOL = 3 << 8,
    KILN_TYPE_CHAR = 4 << 8, /* plain char */
    KILN_TYPE_INT8 = 5 << 8,
    KILN_TYPE_UINT8 = 6 << 8,
    KILN_TYPE_INT16 = 7 << 8,
    KILN_TYPE_UINT16 = 8 << 8,
    KILN_TYPE_INT32 = 9 << 8,
    KILN_TYPE_UINT32 = 10 << 8,
    KILN_TYPE_INT64 = 11 << 8,
    KILN_TYPE_UINT64 = 12 << 8,
    KILN_TYPE_INT128 = 13 << 8,
    KILN_TYPE_UINT128 = 14 << 8,
    KILN_TYPE_FLOAT16 = 15 << 8,
    KILN_TYPE_BFLOAT16 = 16 << 8,
    KILN_TYPE_FLOAT32 = 17 << 8,
    KILN_TYPE_FLOAT64 = 18 << 8,
    KILN_TYPE_FLOAT8_E4M3 = 19 << 8,
    KILN_TYPE_FLOAT8_E5M2 = 20 << 8,
    KILN_TYPE_FLOAT8_E8M0 = 21 << 8,
    KILN_TYPE_ADDRESS = 22 << 8, /* the element is itself a pointer, as in float ** */
    KILN_TYPE_ELEMENT_MASK = 0xff << 8,

    KILN_TYPE_X2 = 2 << 16,
    KILN_TYPE_X3 = 3 << 16,
    KILN_TYPE_X4 = 4 << 16,
    KILN_TYPE_LANES_MASK = 0xff << 16, /* none for one lane */

    KILN_TYPE_COMPLEX = 1 << 24, /* a class template named complex; it comes with KILN_TYPE_X2 */
    KILN_TYPE_POINTER = 1 << 25, /* the rest then describes what it points to */
    KILN_TYPE_CONST = 1 << 26,   /* of what it points to, which a function always is */
};

/* What is not known is "" or 0. */
typedef struct kiln_parameter {
    const char *name;     /* known where the program's own text or headers spell the kernel's definition out */
    const char *spelling; /* such as "const float *", with typedefs resolved */
    uint32_t type;        /* a type word */
    uint32_t size, alignment;
    uint32_t pointee_size, pointee_alignment;
    uint32_t reserved;
} kiln_parameter;

enum {
    KILN_FIELD_ARRAY = 1u << 0,
    KILN_FIELD_PARTIAL = 1u << 1, /* a struct with more than its fields tell: bit-fields, private ones or a library's */
};

/* A parameter, a field of a struct, or what a pointer points to. */
typedef struct kiln_field {
    kiln_parameter value;            /* of one element, if it is an array */
    uint32_t offset;                 /* in its struct */
    uint32_t count;                  /* of elements, over all its bounds; 1 if it is no array */
    uint32_t flags;                  /* KILN_FIELD_ values */
    uint32_t field_count;            /* a pointer has one, if its type word does not tell all of what it points to */
    const struct kiln_field *fields; /* by offset, with those of its bases. A union's overlap. */
} kiln_field;

/* All of it stays valid while the kernel is held. */
typedef struct kiln_code {
    size_t struct_size;
    const void *data; /* may hold other kernels too; PTX is followed by a NUL that size leaves out */
    size_t size;
    const char *symbol; /* the kernel's lowered name */
    const char *log;    /* the compiler's warnings; or "" */
    uint32_t kind;      /* KILN_CODE_CUBIN, or KILN_CODE_PTX if asked for or if NVRTC is older than the architecture */
    uint32_t reserved;
    const kiln_parameter *parameters; /* NULL if not even their number is known */
    size_t parameter_count;
    /* A cubin's; 0 for PTX. Registers, and stack with spills, are each thread's. Static shared memory is a block's. */
    uint64_t registers, local_bytes, shared_bytes;
    const kiln_field *fields; /* one for each parameter; NULL if none has anything within it, or that is not known */
    /* One element of each of the program's variables that is known to hold structs, under the variable's name. */
    const kiln_field *variables;
    size_t variable_count;
} kiln_code;

/* Builds as needed. arch NULL: that of the current context's device, else of the default device, else of device 0. */
KILN_API kiln_status kiln_kernel_code(kiln_kernel *kernel, const char *arch_or_null, kiln_code *code);

/* Compiles a program from source as a link would, with the instantiations that its description lists. kind is
 * KILN_CODE_LTO_IR, or KILN_CODE_CUBIN or KILN_CODE_PTX for relocatable code. arch is as for kiln_kernel_code.
 * It sets data, size, kind and log, which stay valid while the program is held; symbol is "". It is recorded as a
 * kernel is. */
KILN_API kiln_status kiln_program_code(kiln_program *program, const char *arch_or_null, uint32_t kind, kiln_code *code);

typedef struct kiln_constant {
    size_t struct_size;
    uint32_t type; /* KILN_TYPE_BOOL, KILN_TYPE_FLOAT64, KILN_TYPE_INT64 if it is negative, or else KILN_TYPE_UINT64 */
    uint32_t reserved;
    int64_t integer; /* cast it for KILN_TYPE_UINT64 */
    double real;
} kiln_constant;

/* The value of a constant expression, such as "Traits<128>::kSmemSize", at the end of the program's text. It is built,
 * stored and recorded as an instantiation is. arch is as for kiln_kernel_code. */
KILN_API kiln_status kiln_program_constant(kiln_program *program, const char *arch_or_null, const char *expression,
                                           kiln_constant *constant);

enum { KILN_KERNEL_TEMPLATE = 1u << 0 }; /* the name needs its template arguments */

typedef struct kiln_kernel_name {
    const char *name; /* as kiln_kernel_get takes it */
    uint32_t flags;
    uint32_t reserved;
} kiln_kernel_name;

/* Lists a program's kernels in order of name: those in the module of its non-template kernels, which is built as by
 * kiln_kernel_code, and the templates that its text and its in-memory headers define.
 * The list stays valid while the program is held. */
KILN_API kiln_status kiln_program_kernels(kiln_program *program, const char *arch_or_null, const kiln_kernel_name **out,
                                          size_t *count);

/* ---- Background builds ---- */

/* Fires exactly once for each build that started: on one of kiln's threads, or inside the call that found the build
 * finished, cancelled it or destroyed its cache. message is "" on success. It must not block or destroy the cache. */
typedef void (*kiln_build_callback)(void *user, kiln_status status, const char *message);

/* kiln_kernel_compile_async with a handle, a callback, or both. The build holds the kernel until it ends. */
KILN_API kiln_status kiln_build_start(kiln_kernel *kernel, const char *arch_or_null,
                                      kiln_build_callback callback_or_null, void *user, kiln_build **out_or_null);

#define KILN_FOREVER UINT32_MAX

/* The build's result, once its callback has returned; or KILN_PENDING when the time is up. 0 polls. */
KILN_API kiln_status kiln_build_wait(kiln_build *build, uint32_t timeout_ms);

/* Ends an unfinished build with KILN_ERROR_CANCELLED.
 * The work stops, unless a blocked caller or another kiln_build still waits for it. */
KILN_API void kiln_build_cancel(kiln_build *build);
KILN_API void kiln_build_release(kiln_build *build); /* does not cancel */

/* ---- Running ---- */

/* Where a call runs. All that is named must agree. All zero: the thread's current context; on a thread with none,
 * the cache's default device, or else the one active primary context, or device 0 if none is active. If several are
 * active, the call fails. */
typedef struct kiln_target {
    struct CUctx_st *context;
    struct CUstream_st *stream; /* NULL is the legacy stream in every build; pass cudaStreamPerThread for the other */
    int32_t device;             /* KILN_DEVICE(ordinal), or 0 for none. A bare non-zero ordinal is refused. */
    uint32_t reserved[3];       /* must be zero */
} kiln_target;
#define KILN_DEVICE(ordinal) (0x4B000000 + (ordinal))

typedef struct kiln_dim3 {
    uint32_t x, y, z; /* y and z: 0 means 1 */
} kiln_dim3;

enum {
    KILN_LAUNCH_NO_WAIT = 1u << 0,     /* not built yet: build in the background and return KILN_PENDING. May load. */
    KILN_LAUNCH_ALLOW_EMPTY = 1u << 1, /* grid.x == 0 is an empty input and launches nothing; otherwise it is refused */
    KILN_LAUNCH_NO_LOAD = 1u << 2,     /* as NO_WAIT, and also KILN_PENDING if not yet loaded into the target */
    KILN_LAUNCH_COOPERATIVE = 1u << 3, /* the whole grid is resident, and may synchronise */
    KILN_LAUNCH_PROGRAMMATIC = 1u << 4, /* programmatic dependent launch: may overlap the stream's previous kernel */
};

typedef struct kiln_launch_shape {
    kiln_dim3 grid, block, cluster;
    uint32_t shared_bytes;
} kiln_launch_shape;

typedef struct kiln_launch_config {
    size_t struct_size;
    kiln_target target;
    kiln_dim3 grid;
    kiln_dim3 block;
    uint32_t shared_bytes; /* the function's limit is raised as needed */
    uint32_t flags;
    kiln_dim3 cluster; /* blocks in a cluster; all zero for none */
    uint32_t reserved; /* must be zero */
    /* A kernel of the same cache with the same parameters, or the launch is refused. It runs instead while the launched
     * kernel is building, or if that build failed. NO_WAIT then applies to the fallback, and NO_LOAD to both. Without
     * either, a launch on a capturing stream waits for the kernel. */
    kiln_kernel *fallback;
    /* After a successful launch: KILN_OK if the launched kernel ran. Otherwise the fallback ran, and this says why:
     * KILN_PENDING, or the build's error, whose text kiln_error_message gives. An empty launch gives KILN_OK. */
    kiln_status *outcome;
    /* An array of CUlaunchAttribute, for the driver. One that contradicts cluster or flags is refused. */
    const void *attributes;
    size_t attribute_count;
    const kiln_launch_shape *fallback_shape; /* NULL: the fallback has the same as the kernel */
} kiln_launch_config;

/* One kernel argument. Count and sizes are checked against the kernel before the launch (driver 12.4 or later).
 * So is the type, if flags holds a type word and the parameter's is known:
 * - A value needs the same element and lanes, but an integer's sign may differ.
 * - A pointer needs the same element, with any lanes, and cannot lose its const.
 * - char fits both integers of its size. KILN_TYPE_OTHER, KILN_TYPE_VOID and no element fit every element.
 * - A pointer and a value never fit each other, but a KILN_TYPE_UINT64, as a CUdeviceptr is, fits any pointer. */
typedef struct kiln_arg {
    const void *value;
    uint32_t size;
    uint32_t flags;
} kiln_arg;
enum { KILN_ARG_DEVICE_POINTER = 1u << 0 }; /* its owner chooses the target, or must agree with it */
/* clang-format off */
#define KILN_ARG(lvalue) {&(lvalue), sizeof(lvalue), 0}
#define KILN_PTR(lvalue) {&(lvalue), sizeof(lvalue), KILN_ARG_DEVICE_POINTER}

/* The usual way to pass an argument, for C11. C++ has kiln_jit.hpp. Its type is checked, or only its size if C does not
 * name the type. A pointer chooses the target, as with KILN_PTR. With KILN_ANYWHERE it does not, as suits a peer's. */
#ifndef __cplusplus
#define KILN_TYPED(lvalue) {&(lvalue), sizeof(lvalue), \
    KILN_TYPE_OF_(lvalue) | (KILN_IS_POINTER_(lvalue) ? KILN_ARG_DEVICE_POINTER : 0)}
#define KILN_ANYWHERE(lvalue) {&(lvalue), sizeof(lvalue), KILN_TYPE_OF_(lvalue)}
#define KILN_IS_POINTER_(lvalue) (__builtin_classify_type(lvalue) == __builtin_classify_type((void *)0))
#define KILN_TYPE_OF_(lvalue) _Generic((lvalue), \
    KILN_TYPE_ROW_(_Bool, KILN_TYPE_BOOL), KILN_TYPE_ROW_(char, KILN_TYPE_CHAR), \
    KILN_TYPE_ROW_(signed char, KILN_TYPE_INT8), KILN_TYPE_ROW_(unsigned char, KILN_TYPE_UINT8), \
    KILN_TYPE_ROW_(short, KILN_TYPE_INT16), KILN_TYPE_ROW_(unsigned short, KILN_TYPE_UINT16), \
    KILN_TYPE_ROW_(int, KILN_TYPE_INT32), KILN_TYPE_ROW_(unsigned, KILN_TYPE_UINT32), \
    KILN_TYPE_ROW_(long, KILN_TYPE_INT64), KILN_TYPE_ROW_(unsigned long, KILN_TYPE_UINT64), \
    KILN_TYPE_ROW_(long long, KILN_TYPE_INT64), KILN_TYPE_ROW_(unsigned long long, KILN_TYPE_UINT64), \
    KILN_TYPE_ROW_(float, KILN_TYPE_FLOAT32), KILN_TYPE_ROW_(double, KILN_TYPE_FLOAT64), \
    KILN_TYPE_ROW_(float _Complex, KILN_TYPE_FLOAT32 | KILN_TYPE_X2 | KILN_TYPE_COMPLEX), \
    KILN_TYPE_ROW_(double _Complex, KILN_TYPE_FLOAT64 | KILN_TYPE_X2 | KILN_TYPE_COMPLEX), \
    KILN_TYPE_POINTERS_(void, KILN_TYPE_VOID), default: KILN_TYPE_UNKNOWN)
#define KILN_TYPE_ROW_(T, word) T: (word), KILN_TYPE_POINTERS_(T, word), \
    KILN_TYPE_POINTERS_(T *, KILN_TYPE_ADDRESS), KILN_TYPE_POINTERS_(const T *, KILN_TYPE_ADDRESS)
#define KILN_TYPE_POINTERS_(T, word) \
    T *: (word) | KILN_TYPE_POINTER, T const *: (word) | KILN_TYPE_POINTER | KILN_TYPE_CONST
#endif
/* clang-format on */

/* The calls below build and load as needed. A load waits for all work on the device, and holds up other threads'
 * launches meanwhile. Once a kernel is loaded into a context, finding it there takes no lock and allocates nothing. */

/* A launch that a stream captures holds the kernel for as long as the graph, or an executable made from it, lives. */
KILN_API kiln_status kiln_launch(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args,
                                 size_t arg_count);

/* Host bytes, such as a table of pointers, that a kernel is to find in device memory. The copy lasts for its launch. */
typedef struct kiln_upload {
    const void *data;
    size_t size;
    void *address; /* within an argument's value: 8 bytes that are set to the copy's address */
} kiln_upload;

typedef struct kiln_copy {
    void *to;
    const void *from;
    size_t size;
} kiln_copy;

enum { KILN_THEN_WAIT = 1u << 0 }; /* return once the kernel has finished, unless it was captured */

typedef struct kiln_launch_extras {
    size_t struct_size;
    /* Other streams that use the arguments' memory. The kernel waits for what they hold, and they then wait for it.
     * If one is capturing and the target's stream is not, the kernel goes there. A graph cannot wait for a stream
     * outside its capture, so whoever replays it keeps that order. */
    struct CUstream_st *const *streams;
    size_t stream_count;
    const kiln_upload *uploads;
    size_t upload_count;
    const kiln_copy *copies; /* within device memory, on the stream, before the kernel; even if the grid is empty */
    size_t copy_count;
    uint64_t flags;
} kiln_launch_extras;

/* kiln_launch, for a caller whose memory comes from other libraries. */
KILN_API kiln_status kiln_launch_with(kiln_kernel *kernel, const kiln_launch_config *config, const kiln_arg *args,
                                      size_t arg_count, const kiln_launch_extras *extras);

enum { KILN_ANY_DEVICE = -1, KILN_NO_DEVICE = -2 };

typedef struct kiln_location {
    size_t struct_size;
    /* An ordinal. KILN_ANY_DEVICE for pinned or managed memory, or if nothing names one. KILN_NO_DEVICE for memory that
     * the driver does not know, such as the host's own. */
    int32_t device;
    char arch[12]; /* of that device, as "sm_90"; or "" */
} kiln_location;

/* Tells the device of the memory, or else of the target, or else of the current context. It starts no context. */
KILN_API kiln_status kiln_cache_locate(kiln_cache *cache, const kiln_target *target_or_null, const void *memory_or_null,
                                       kiln_location *location);

/* Takes the arguments as cuLaunchKernel does, and so cannot check them. */
KILN_API kiln_status kiln_launch_raw(kiln_kernel *kernel, const kiln_launch_config *config, void **params);

/* Builds the kernels side by side, then loads them all into the target. */
KILN_API kiln_status kiln_preload(kiln_kernel *const *kernels, size_t count, const kiln_target *target_or_null);

/* Called on the caller's thread as each kernel ends, with done counting from 1 to total. message is "" on success.
 * Non-zero stops the warm-up with KILN_ERROR_CANCELLED. It must not destroy the cache. */
typedef int (*kiln_progress_callback)(void *user, size_t done, size_t total, const char *kernel, kiln_status status,
                                      const char *message);

typedef struct kiln_warm_desc {
    size_t struct_size;
    const char *record_path; /* a file that kiln_cache_options.record_path made */
    kiln_target target;
    const char *arch; /* instead of a target: build for this architecture, and load nothing */
    kiln_progress_callback progress;
    void *progress_user;
} kiln_warm_desc;

/* Builds every kernel of a record side by side, and loads it into the target. The cache holds them until it is
 * destroyed. A kernel that fails does not stop the others, and the first failure is returned. A seal applies too. */
KILN_API kiln_status kiln_cache_warm(kiln_cache *cache, const kiln_warm_desc *desc);

/* The function stays valid while the kernel is held and that context lives. kiln cannot see a capture of it,
 * so whoever puts it in a graph holds the kernel. Nor can it bring a __constant__ up to date for a launch of it, so
 * this and kiln_kernel_global refuse each other where that would be needed. kiln_program_write has no such limit. */
KILN_API kiln_status kiln_kernel_function(kiln_kernel *kernel, const kiln_target *target_or_null,
                                          struct CUfunc_st **out);

/* Sets config's grid and block to the smallest launch that gives the best occupancy, for its target and shared_bytes.
 * A non-zero block.x on entry is the largest block to consider. With a cluster, whether the config or the kernel names
 * it, the grid is a row of whole clusters. All of the grid is resident at once, as a cooperative launch needs. */
KILN_API kiln_status kiln_kernel_occupancy(kiln_kernel *kernel, kiln_launch_config *config);

/* attribute: a CUfunction_attribute. A setting lasts while the kernel is held, in that context only.
 * The limit on dynamic shared memory is only ever raised. */
KILN_API kiln_status kiln_kernel_attribute(kiln_kernel *kernel, const kiln_target *target_or_null, int attribute,
                                           int *value);
KILN_API kiln_status kiln_kernel_set_attribute(kiln_kernel *kernel, const kiln_target *target_or_null, int attribute,
                                               int value);

/* Sets a CUfunction_attribute in every context, for as long as the cache lives: also for this kernel when it is got
 * again after an eviction. It builds and loads nothing. The next call on the kernel in each context applies it, and
 * fails if the driver refuses it. */
KILN_API kiln_status kiln_kernel_configure(kiln_kernel *kernel, int attribute, int value);

/* ---- Globals ---- */

/* All of a program's kernels see one copy of each __device__, __managed__ and __constant__ variable in each context. A
 * value that was set stays while the program, or any kernel of it, is held. A name is such as "ns::table". */

enum {
    KILN_WRITE_ALL_CONTEXTS = 1u << 0, /* those that come later too; it takes no target */
    KILN_WRITE_WHOLE = 1u << 1,        /* refuse data that is shorter than the variable */
};

/* Sets the variable's first bytes from host or device memory, and waits for no compile. flags may also hold the type
 * word of the data's elements, to have that checked. It first waits for the target's stream if one is named, and
 * otherwise for the context. Every launch that follows sees the value, and data is free again on return.
 * What the program's text does not tell is checked once there is code; a launch then fails until the write is redone.
 */
KILN_API kiln_status kiln_program_write(kiln_program *program, const kiln_target *target_or_null, const char *name,
                                        const void *data, size_t size, uint32_t flags);

/* Waits in the same way, and copies the variable's first bytes out. It builds and loads as needed.
 * type is 0, or the type word of the data's elements, to have that checked. */
KILN_API kiln_status kiln_program_read(kiln_program *program, const kiln_target *target_or_null, const char *name,
                                       void *data, size_t size, uint32_t type);
/* The same, but a function's address comes as this kernel's module has it, and so may be passed to the kernel. */
KILN_API kiln_status kiln_kernel_read(kiln_kernel *kernel, const kiln_target *target_or_null, const char *name,
                                      void *data, size_t size, uint32_t type);

enum { KILN_MAX_RANK = 8 };

typedef struct kiln_variable {
    size_t struct_size;
    size_t size;
    uint32_t type; /* of one element, with KILN_TYPE_CONST if it cannot be written; or KILN_TYPE_UNKNOWN */
    uint32_t rank; /* how many bounds it has as an array */
    size_t extents[KILN_MAX_RANK];
} kiln_variable;

/* Asks a module that is loaded, or else builds as kiln_program_kernels does. */
KILN_API kiln_status kiln_program_variable(kiln_program *program, const char *name, kiln_variable *variable);

/* The device address and size of a variable. Loads the kernel. What is written there reaches all of the program's
 * kernels in stream order, and in a graph. For a __constant__, that costs some of their launches a copy. */
KILN_API kiln_status kiln_kernel_global(kiln_kernel *kernel, const kiln_target *target_or_null, const char *name,
                                        void **address_or_null, size_t *size_or_null);

/* ---- Tuning ---- */

/* One dimension of a space. A configuration is a choice: for each axis, the index of one of its values. */
typedef struct kiln_axis {
    const char *name;
    const char *const *values; /* as text, by which results are stored; all different */
    size_t value_count;
} kiln_axis;

enum {
    KILN_BUFFER_SCRATCH = 1u << 0,   /* restored, but not compared */
    KILN_BUFFER_TOLERANCE = 1u << 1, /* the two tolerances hold, and not those that suit the type */
    KILN_BUFFER_READ_ONLY = 1u << 2, /* the caller vouches that no kernel writes it, whatever the pointer's type */
};

/* Memory that the arguments lead to. It counts as written unless it is only read, through pointers to const. */
typedef struct kiln_buffer {
    void *address;
    size_t size;
    uint32_t type; /* the type word of its elements. Without a number's, it is compared byte for byte. */
    uint32_t flags;
    const void *reference;     /* size bytes, in host or device memory; NULL: what the first that runs leaves */
    double relative, absolute; /* an element may be off by absolute + relative * |expected| */
    const char *name;          /* for messages; may be NULL */
    size_t gap; /* of a strided view: the most bytes between two rows. Stray writes are sought that much further off. */
    uint64_t reserved[2];
} kiln_buffer;

/* How one configuration is launched. It is zero on entry. What it points to must last until the next callback of
 * choose or prepare, or the end of the call. */
typedef struct kiln_trial {
    kiln_launch_shape shape;
    uint32_t flags; /* KILN_LAUNCH_COOPERATIVE or _PROGRAMMATIC. An empty grid is dropped, even with _ALLOW_EMPTY. */
    uint32_t reserved;
    const kiln_arg *args;
    size_t arg_count;
    const void *attributes; /* as in kiln_launch_config */
    size_t attribute_count;
    const kiln_launch_extras *extras; /* or NULL; what they cost on the device is timed too */
    const char *reason;               /* for KILN_TUNE_DROP */
} kiln_trial;

/* What a tuning's callbacks return. */
enum {
    KILN_TUNE_GO = 0,
    KILN_TUNE_EXCLUDE = 1, /* a constraint rules the configuration out, so it gets no row */
    KILN_TUNE_STOP = 2,    /* end the call with KILN_ERROR_CANCELLED */
    KILN_TUNE_DROP = 3,    /* from prepare: it cannot take these arguments. Its row says so, and is not stored. */
};

enum {
    KILN_RESULT_TIMED = 1,
    KILN_RESULT_NO_BUILD = 2,
    KILN_RESULT_NO_LAUNCH = 3,
    KILN_RESULT_WRONG = 4,
    KILN_RESULT_FATAL = 5, /* it killed the context, or hung */
};

enum {
    KILN_RESULT_STORED = 1u << 0,   /* it came from a store, and did not run in this call */
    KILN_RESULT_FINALIST = 1u << 1, /* its time is from the race */
};

typedef struct kiln_result {
    const uint32_t *choice;
    const char *reason; /* why it was dropped; or "" */
    double seconds;     /* on the device, with a cold L2 cache; 0 unless it is KILN_RESULT_TIMED */
    uint32_t state;
    uint32_t flags;
    uint32_t samples; /* how many timed launches are behind seconds */
    uint32_t reserved;
} kiln_result;

enum {
    KILN_TUNE_AFRESH = 1u << 0, /* use no stored result, and replace them */
    /* The caller vouches that the buffers hold all that any configuration writes. Without it, the call fails where kiln
     * cannot check that, as for an address in a table, a struct or an integer that leads to no buffer. */
    KILN_TUNE_ALL_LISTED = 1u << 1,
};

/* The callbacks run on the caller's thread with no lock held, and may call kiln. */
typedef struct kiln_tune_desc {
    size_t struct_size;
    const char *name; /* for messages */
    const void *key;  /* any bytes. All that decides the winner, but for the code, the values and the kind of GPU. */
    size_t key_size;
    const kiln_axis *axes;
    size_t axis_count;
    /* Sets *kernel to a handle of this cache, which kiln releases once. It should build nothing. */
    int (*choose)(void *user, const uint32_t *choice, kiln_kernel **kernel);
    /* Called once the kernel is built and loaded, each time that it is about to run. */
    int (*prepare)(void *user, const uint32_t *choice, kiln_kernel *kernel, kiln_trial *trial);
    /* May be NULL. Called as each configuration gets its result, unless the winner was stored. total is 0 if the
     * space is too large to count. */
    int (*progress)(void *user, size_t done, size_t total, const kiln_result *result);
    /* May be NULL. Does the right work in place on the buffers, on the target's stream or one of `streams`, and what
     * it leaves is expected of every configuration. Called once, before the first trial. */
    int (*reference)(void *user);
    void *user;
    kiln_target target;                 /* all zero: where the buffers are */
    struct CUstream_st *const *streams; /* others that use the buffers, as in kiln_launch_extras */
    size_t stream_count;
    const kiln_buffer *buffers; /* a pointer that a kernel may write through must lie in one */
    size_t buffer_count;
    const char *const *scratch_variables; /* the program's variables that are restored but not compared, by name */
    size_t scratch_variable_count;
    /* Search for this long, and then race. 0: try all, or search for a minute if the axes span over 4096. */
    uint32_t budget_ms;
    uint32_t flags;
} kiln_tune_desc;

typedef struct kiln_tuning {
    size_t struct_size;
    const kiln_result *winner;  /* one of the results; NULL if the call failed */
    kiln_kernel *kernel;        /* the winner's, held until kiln_tuning_free */
    const kiln_result *results; /* in the order of the space, in which the last axis varies fastest */
    size_t result_count;
    uint64_t trials; /* how many launches this call made */
} kiln_tuning;

/* Finds the fastest configuration that gives the right output, or takes the stored winner. The caller then launches
 * it. Buffers and the programs' variables are left as they were, in the order of the target's stream, unless the
 * context died. With a cache sealed by KILN_SEAL_REFUSE or a capturing stream, no stored winner is
 * KILN_ERROR_UNAVAILABLE. The cache's `interrupted` is asked throughout.
 * A call that fails gives the results so far, so free the tuning in either case. */
KILN_API kiln_status kiln_tune(kiln_cache *cache, const kiln_tune_desc *desc, kiln_tuning *tuning);
KILN_API void kiln_tuning_free(kiln_tuning *tuning);

/* ---- For a builder of host code, such as kiln_jit.cpp_extension ---- */

/* Takes what g++ -E makes of a .cu file, and gives the text that g++ compiles for the host; free() it. Kernels become
 * stubs, and <<<>>> becomes calls: docs/internals/dialects.md has the rules. KILN_ERROR_COMPILE names the place of
 * anything that cannot be cut exactly. */
KILN_API kiln_status kiln_host_half(const char *text, size_t size, char **out);

/* Builds as kiln_kernel_code does. Sets *out to 1 if the kernel's code may be loaded apart from the program's other
 * kernels, since it reaches no variable and shares no address with them; or else to 0. */
KILN_API kiln_status kiln_kernel_stands_alone(kiln_kernel *kernel, const char *arch_or_null, int *out);

/* Keeps a copy of a file in the disk cache, in the place of any other under that key. It is evicted as images are. If
 * the disk cache is off or cannot take it, nothing is kept, and that is no error. */
KILN_API kiln_status kiln_cache_keep_file(kiln_cache *cache, const void *key, size_t key_size, const char *path);

/* Sets *fd to -1 for a miss. Otherwise it is a read-only descriptor, for the caller to close, of a file whose first
 * *size bytes are those that were kept. It stays good after an eviction. */
KILN_API kiln_status kiln_cache_open_file(kiln_cache *cache, const void *key, size_t key_size, int *fd, uint64_t *size);

/* kiln_launch(k, KILN_LAUNCH_CONFIG(.grid.x = blocks, .block.x = 256), args, 3). C++ has kiln_jit.hpp. */
#ifndef __cplusplus
#define KILN_CACHE_OPTIONS(...) (&(kiln_cache_options){.struct_size = sizeof(kiln_cache_options), __VA_ARGS__})
#define KILN_PROGRAM_DESC(...) (&(kiln_program_desc){.struct_size = sizeof(kiln_program_desc), __VA_ARGS__})
#define KILN_LINK_DESC(...) (&(kiln_link_desc){.struct_size = sizeof(kiln_link_desc), __VA_ARGS__})
#define KILN_WARM_DESC(...) (&(kiln_warm_desc){.struct_size = sizeof(kiln_warm_desc), __VA_ARGS__})
#define KILN_TUNE_DESC(...) (&(kiln_tune_desc){.struct_size = sizeof(kiln_tune_desc), __VA_ARGS__})
#define KILN_LAUNCH_CONFIG(...) (&(kiln_launch_config){.struct_size = sizeof(kiln_launch_config), __VA_ARGS__})
#endif

#ifdef __cplusplus
}
#endif

#endif
