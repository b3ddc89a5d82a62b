#include "compiler/compiler.h"

#include "base/thread.h"
#include "base/trace.h"
#include "compiler/translate.h"

#include <stdlib.h>

struct compiler {
    struct env *env;
};

kiln_status compiler_create(struct env *env, struct compiler **out)
{
    *out = calloc(1, sizeof **out);
    if (!*out)
        return FAIL_NO_MEMORY();
    (*out)->env = env;
    return KILN_OK;
}

void compiler_destroy(struct compiler *compiler)
{
    free(compiler);
}

unsigned compiler_capacity(struct compiler *compiler)
{
    return compiler->env->options.max_compiles ? compiler->env->options.max_compiles : 2;
}

bool compiler_uses_workers(struct compiler *compiler, const struct toolkit *toolkit)
{
    (void)compiler, (void)toolkit;
    return false;
}

kiln_status compiler_compile(struct compiler *compiler, const struct compile_request *request,
                             struct compile_result *result)
{
    struct nvrtc nvrtc;
    uint64_t start = clock_now();
    TRY(nvrtc_load(request->toolkit, &nvrtc));
    trace_begin("compile", request->input->name);
    COUNTER(compiler->env, compiles)++;
    kiln_status status = translate(&nvrtc, request, result);
    trace_end();
    COUNTER(compiler->env, compile_ns) += clock_now() - start;
    return status;
}

kiln_status compiler_link(struct compiler *compiler, const struct link_request *request, struct compile_result *result)
{
    (void)compiler, (void)result;
    return FAIL(KILN_ERROR_UNAVAILABLE, "cannot link %s: linking is not written yet", request->name);
}

void compile_result_free(struct compile_result *result)
{
    image_release(result->image);
    buffer_free(&result->log);
    buffer_free(&result->includes);
    *result = (struct compile_result){0};
}
