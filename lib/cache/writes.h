/* The writes that a program keeps for contexts that do not have the variable yet. The cache's lock is held. */
#pragma once

#include "cache/objects.h"
#include "image/variable_type.h"

#define EVERY_CONTEXT FUNCTION_VACANT

/* What a caller asked for. */
struct write_request {
    const char *name; /* as program_spell gives it */
    const void *data;
    size_t size;
    uint32_t flags; /* as kiln_program_write takes them */
};

struct write {
    struct write_request request; /* with the host's own copies; these three never change */
    cu_id context;
    uint64_t serial;

    bool is_listed;
    bool is_wrong; /* it did not fit its variable, and fails each launch that needs that, until another replaces it */
    size_t references;
    struct write *prev, *next;
};

/* Needs no lock. The caller fills in the data, and then adds or releases it. NULL if memory ran out. */
struct write *write_create(kiln_program *program, const struct write_request *request, cu_id context);
void write_release(kiln_program *program, struct write *write);

/* Takes over the write. It replaces those that it covers, and each function catches up with it before it next runs. */
void writes_add(kiln_program *program, struct write *write);
void writes_remove(kiln_program *program, struct write *write);
/* Before a write to this variable. */
void writes_forget_wrong(kiln_program *program, const char *name);
void writes_free(kiln_program *program);

/* What follows a name's last scope. */
const char *variable_base_name(const char *name);

/* Whether the request fits a variable of this element type and size. Either may be 0, for unknown. Needs no lock. */
kiln_status write_check(const struct write_request *request, uint32_t type, uint64_t size);
