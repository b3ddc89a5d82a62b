#include "rigs/compiler/rig.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

struct rig rig;
uint32_t rig_flags;

static void keep_warning(void *user, int level, const char *message)
{
    (void)user, (void)level;
    buffer_printf(&rig.warnings, "%s\n", message);
}

int rig_setup(void **state)
{
    rig = (struct rig){.common.options = {.flags = rig_flags,
                                          .nvrtc_path = getenv("KILN_NVRTC"),
                                          .log = keep_warning,
                                          .log_level = KILN_LOG_WARNING,
                                          .max_compiles = 2,
                                          .compile_timeout_ms = 120000,
                                          .max_pch_bytes = 1 << 30}};
    assert_ok(toolkit_find(&rig.common, &rig.toolkit));
    rig_restart();
    return scratch_setup(state);
}

int rig_teardown(void **state)
{
    dispatch_destroy(rig.dispatcher);
    toolkit_free(rig.toolkit);
    compile_result_free(&rig.result);
    buffer_free(&rig.warnings);
    unsetenv("KILN_WORKER");
    return scratch_teardown(state);
}

void rig_restart(void)
{
    dispatch_destroy(rig.dispatcher);
    assert_ok(dispatch_create(&rig.common, &rig.dispatcher));
}

kiln_status compile(struct compile_request request)
{
    request.toolkit = rig.toolkit;
    if (!request.arch.sm)
        request.arch = SM_80;
    compile_result_free(&rig.result);
    return dispatch_compile(rig.dispatcher, &request, DEMAND_UNKNOWN, &rig.result);
}

kiln_status compile_text(const char *text)
{
    return compile((struct compile_request){.input = &(struct compile_input){.name = "k.cu", .text = text}});
}

void assert_compiles(const char *text)
{
    assert_ok(compile_text(text));
    assert_string_equal(buffer_text(&rig.result.log), "");
    assert_non_null(rig.result.image);
}

const char *slow_source(int steps)
{
    struct buffer text = {0};
    buffer_printf(&text, "constexpr __device__ unsigned spin(unsigned x) {\n"
                         "    for (int i = 0; i < 50000; i++) x = x * 5 + 1;\n"
                         "    return x | 1;\n"
                         "}\n" KERNEL);
    for (int i = 0; i < steps; i++)
        buffer_printf(&text, "static_assert(spin(%d) != 0, \"\");\n", i);
    const char *kept = scratch_printf("%s", text.data);
    buffer_free(&text);
    return kept;
}

static void *compile_in_background(void *argument)
{
    struct background *background = argument;
    struct compile_result result = {0};
    const struct compile_request request = {
        .toolkit = rig.toolkit, .input = &background->input, .arch = SM_80, .cancelled = &background->cancelled};
    background->status = dispatch_compile(rig.dispatcher, &request, DEMAND_UNKNOWN, &result);
    background->has_image = result.image;
    snprintf(background->message, sizeof background->message, "%s", kiln_error_message());
    compile_result_free(&result);
    background->ended = true;
    return NULL;
}

void background_start(struct background *background, const char *text)
{
    *background = (struct background){.input = {.name = "slow.cu", .text = text}};
    assert_ok(thread_start(&background->thread, "background", compile_in_background, background));
}

/* No gate reaches inside NVRTC, so a compile that ends between two looks is started again. */
pid_t background_start_parsing(struct background *background, const char *text)
{
    pid_t parser;
    background_start(background, text);
    for (int tries = 0; !(parser = compiling_process(getpid())); tries++) {
        pause_or_fail(tries, "a process is parsing");
        if (background->ended) {
            assert_ok(background_finish(background));
            background_start(background, text);
        }
    }
    return parser;
}

void await_parsing_or_end(kiln_kernel *kernel)
{
    kiln_build *build;
    assert_ok(kiln_build_start(kernel, "sm_80", NULL, NULL, &build));
    await(compiling_process(getpid()) || kiln_build_wait(build, 0) != KILN_PENDING);
    kiln_build_release(build);
}

kiln_status background_finish(struct background *background)
{
    pthread_join(background->thread, NULL);
    return FAIL(background->status, "%s", background->message);
}

kiln_cache *new_cache(void)
{
    kiln_cache *cache;
    assert_ok(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = "", .flags = rig_flags, .max_compiles = 2), &cache));
    return cache;
}

kiln_program *new_program(kiln_cache *cache, const char *source)
{
    kiln_program *program;
    assert_ok(kiln_program_create(cache, KILN_PROGRAM_DESC(.name = "k.cu", .source = source), &program));
    return program;
}

kiln_kernel *new_kernel(kiln_cache *cache, const char *source, const char *name)
{
    kiln_kernel *kernel;
    kiln_program *program = new_program(cache, source);
    assert_ok(kiln_kernel_get(program, name, &kernel));
    kiln_program_release(program);
    return kernel;
}

const char *built_file(const char *relative)
{
    char self[PATH_MAX];
    assert_non_null(realpath("/proc/self/exe", self));
    *strrchr(self, '/') = '\0';
    return scratch_printf("%s/../../%s", self, relative);
}

void skip_without_linker(void)
{
    if (!rig.toolkit->linker_path)
        skip();
}

void skip_if_sanitized(void)
{
    if (dlsym(RTLD_DEFAULT, "__sanitizer_set_report_path"))
        skip();
}
