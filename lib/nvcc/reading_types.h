/* What a reading is given, and what it gives back. */
#pragma once

#include "base/arena.h"
#include "nvcc/spelling.h"
#include "options/parsed_options.h"

enum dialect {
    DIALECT_NVCC,  /* nvcc's meaning, or an error */
    DIALECT_NVRTC, /* NVRTC's meaning, with the host's layouts */
    DIALECT_RAW,   /* the text as it is, for KILN_PROGRAM_AS_NVRTC */
};

struct found_header {
    const char *text;     /* NULL if there is none for kiln to read */
    const char *path;     /* as the finder takes it for an includer */
    const void *identity; /* the same for every path to one file */
    void *handle;         /* the finder's own */
    bool is_users;        /* or else it is one of NVIDIA's for the host, or kiln's own */
    bool is_torchs;       /* it counts as the user's too, but only what those reach is kept of it */
};

struct reading_request {
    const struct options *options;
    const char *names;     /* the name expressions of the build, a line each */
    bool wants_only_names; /* no other kernel will be taken from the build */
    struct found_header main;
    const struct found_header *forced; /* by -include */
    size_t forced_count;
    const struct found_header *missed; /* that NVRTC read, and that an earlier reading did not find */
    size_t missed_count;
    struct found_header (*find)(void *user, const char *name, bool quoted, const char *includer);
    struct found_header (*find_torchs)(void *user, const char *name); /* the other gives none of PyTorch's own */
    void *user;
};

struct read_file {
    void *handle;
    const char *text;  /* as NVRTC is to read it; NULL if that is as it stands */
    const char *lines; /* that lost host code, as "3-7, 12"; or "" */
};

/* What several of the named instantiations plainly call. The later ones weigh more. */
enum shared_call { SHARED_NONE, SHARED_BUILT_IN, SHARED_HELPER, SHARED_CALL /* which is never inlined */ };

/* What NVRTC is to be given. */
struct reading {
    const struct read_file *files; /* the program's own text comes first */
    size_t file_count;
    const char *preamble; /* to be read before all else; or "" */
    const char *ending;   /* to follow the text: it declares what the names need */
    /* The program's namespaces, device variables and plain kernels, as C++ with its macros expanded and few bodies. */
    const char *outline;
    /* What the fields of its kernels' structs may be called, each with a space, and then a - if some may be private, or
     * else a +. It is "" if no parameter has anything within it. */
    const char *field_names;
    bool needs_default_device, needs_int128;
    bool has_host_integers; /* libcu++'s <cuda/std/cstdint> must give way to kiln's */
    bool has_host_code;
    bool lacks_torch; /* device code may need PyTorch's headers, and there are none */

    enum shared_call shared_call;
    bool is_stateful;          /* one instantiation may change the next */
    bool names_use_line;       /* a name may expand to __LINE__ */
    bool uses_file_names;      /* device code may hold __FILE__ */
    const char *option_macros; /* those that it uses and that a dropped option can set, each followed by a space */
};

/* What a program is, whatever the toolkit, the architecture and the kernel. */
struct program_traits {
    enum dialect dialect;
    bool asks_for_compiler; /* it tests a macro that differs between the dialects */
    bool has_layout_attributes;
    bool renames_builtin_types; /* as "#define double float" does */
    struct own_types types;
    struct hash files; /* of the user's headers that it includes; whoever finds the files sets this */
};
