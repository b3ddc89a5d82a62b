/* Programs of code that was compiled elsewhere. */
#include "cache/program_parts.h"

#include "base/bounds.h"
#include "base/file.h"
#include "image/ready.h"

#include <errno.h>
#include <fcntl.h>

bool desc_is_ready(const kiln_program_desc *desc)
{
    static const char *const endings[] = {".cubin", ".fatbin", ".ptx", ".ltoir", ".a", ".o"};
    const char *ending = desc->path && !desc->source ? strrchr(desc->path, '.') : NULL;
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (strcmp(ending, endings[i]) == 0)
            return true;
    return desc->code || desc->code_size;
}

/* `kernels` passes, since all of them share one module anyway. */
static kiln_status check_ready(const kiln_program_desc *desc)
{
    const char *fault = NULL;
    if (desc->source || desc->source_size || (desc->path && (desc->code || desc->code_size)))
        fault = "takes only one of source, path and code";
    else if (!desc->path && (!desc->code || desc->code_size == 0))
        fault = "needs both code and code_size; for PTX in a string, pass its length";
    else if (desc->option_count || desc->arch_option_count || desc->header_count || desc->header_set_count ||
             desc->fixed_directory_count || desc->flags)
        fault = "of compiled code takes no options, headers or flags";
    else if (desc->name && (strnlen(desc->name, MAX_NAME_SIZE + 1) > MAX_NAME_SIZE || strpbrk(desc->name, "\r\n")))
        fault = "needs a name of one short line";
    return fault ? FAIL(KILN_ERROR_INVALID, "a kiln_program_desc %s", fault) : KILN_OK;
}

static kiln_status read_ready_file(const char *path, struct image **out)
{
    struct buffer bytes = {0};
    int error = file_read(AT_FDCWD, path, UINT32_MAX, &bytes, NULL);
    kiln_status status = error             ? FAIL(error == ENOMEM ? KILN_ERROR_NO_MEMORY : KILN_ERROR_INVALID, "%s",
                                      error == EINVAL ? "it is not a regular file" : error_text(error))
                         : bytes.size == 0 ? FAIL(KILN_ERROR_INVALID, "the file is empty")
                                           : ready_read(bytes.data, bytes.size, out);
    buffer_free(&bytes);
    return status;
}

kiln_status program_describe_ready(kiln_program *program, const kiln_program_desc *desc)
{
    TRY(check_ready(desc));
    program->label = program->ready_name = strdup(desc->name && desc->name[0] ? desc->name
                                                  : desc->path                ? desc->path
                                                                              : "the ready-made code");
    if (!program->label)
        return FAIL_NO_MEMORY();
    kiln_status status = desc->path ? read_ready_file(desc->path, &program->ready)
                                    : ready_read(desc->code, desc->code_size, &program->ready);
    if (status != KILN_OK)
        return FAIL(status, "cannot read %s: %s", program->label, kiln_error_message());
    program->ready->results = 1; /* the program is charged for it, and so no recipe is */

    struct hasher hasher;
    hasher_start(&hasher, "ready-made program");
    hasher_string(&hasher, program->label);
    hasher_bytes(&hasher, program->ready->code, program->ready->code_size);
    program->identity = hasher_finish(&hasher);
    return KILN_OK;
}
