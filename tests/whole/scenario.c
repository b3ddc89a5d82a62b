#include "scenario.h"

#include "support/scratch.h"

#include <string.h>

#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        kiln_status tried = (call);                                                                                    \
        if (tried != KILN_OK)                                                                                          \
            return tried;                                                                                              \
    } while (0)

/* What the kernels add comes from three kinds of header, and a shadowed one must not get in. */
enum { TAG = 321 };

/* The sweeps compile over a thousand times. --minimal, of NVRTC 12.4, and ONLY_PUT_AND_ADD save a third of that time.
 */
enum { HAS_MINIMAL = CUDA_VERSION >= 12040 };

const char *scenario_write_sources(void)
{
    scratch_write("sources/disk.h", "#define ON_DISK 300\n");
    scratch_write("sources/shadowed/disk.h", "#define ON_DISK 900\n");
    return scratch_write("sources/k.cu",
                         scratch_printf("#include \"disk.h\"\n#include <in_set.h>\n#include <in_memory.h>\n"
                                        "#define TAG (ON_DISK + IN_SET + IN_MEMORY)\n#define ONLY_PUT_AND_ADD\n%s",
                                        tagged_source));
}

static kiln_status expect(bool condition)
{
    return condition ? KILN_OK : WRONG_RESULT;
}

static kiln_status create_cache(struct scene *scene)
{
    return kiln_cache_create(KILN_CACHE_OPTIONS(.directory = scene->directory, .flags = scene->cache_flags,
                                                .record_path = scene->record_path, .max_modules = 2,
                                                .dump_directory = scene->dump_directory, .max_compiles = 1),
                             &scene->cache);
}

static kiln_status create_headers(struct scene *scene)
{
    return kiln_header_set_create(&(kiln_header){"in_set.h", "#define IN_SET 20\n", 0}, 1, &scene->headers);
}

static kiln_status create_program(struct scene *scene)
{
    char include[4096] = "-I";
    strncat(include, scene->source_path, sizeof include - 16);
    memcpy(strrchr(include, '/'), "/shadowed", sizeof "/shadowed");
    return kiln_program_create(
        scene->cache,
        KILN_PROGRAM_DESC(.path = scene->source_path, .options = (const char *[]){include, "--minimal"},
                          .option_count = 1 + HAS_MINIMAL,
                          .headers = &(kiln_header){"in_memory.h", "#define IN_MEMORY 1\n", 0}, .header_count = 1,
                          .header_sets = &scene->headers, .header_set_count = 1, .kernels = (const char *[]){"add<3>"},
                          .kernel_count = 1),
        &scene->program);
}

static kiln_status get(struct scene *scene, kiln_program *program, int which, const char *name)
{
    return scene->kernels[which] ? KILN_OK : kiln_kernel_get(program, name, &scene->kernels[which]);
}

static void let_go(struct scene *scene, int which)
{
    kiln_kernel_release(scene->kernels[which]);
    scene->kernels[which] = NULL;
}

static kiln_status launch(kiln_kernel *kernel, kiln_launch_config config, int *cell, int adds)
{
    int value = 7;
    config.grid.x = config.block.x = 1;
    *cell = 0;
    kiln_status status = kiln_launch(kernel, &config, (kiln_arg[]){KILN_PTR(cell), KILN_ARG(value)}, 2);
    return *cell == (status == KILN_OK && adds ? value + adds : 0) ? status : WRONG_RESULT;
}

static kiln_status launch_in_another_context(struct scene *scene)
{
    TRY(get(scene, scene->program, PUT, "put"));
    return launch(scene->kernels[PUT], CONFIG(.target.stream = scene->stream, .shared_bytes = 60000), scene->cell, TAG);
}

static kiln_status launch_on_another_device(struct scene *scene)
{
    return launch(scene->kernels[PUT], CONFIG(.target.device = KILN_DEVICE(1), .flags = KILN_LAUNCH_COOPERATIVE),
                  scene->remote_cell, TAG);
}

static kiln_status launch_in_the_current_context(struct scene *scene)
{
    int out = 0;
    TRY(launch_put(scene->kernels[PUT], CONFIG(), &out, 7));
    return expect(out == 7 + TAG && sim->last_launch().context == primary);
}

static kiln_status start_a_primary(struct scene *scene)
{
    CUfunction function;
    return kiln_kernel_function(scene->kernels[PUT], &(kiln_target){.device = KILN_DEVICE(2)}, &function);
}

static kiln_status ask_about_the_kernel(struct scene *scene)
{
    kiln_launch_config config = CONFIG(.target.context = scene->context);
    kiln_code code = {.struct_size = sizeof code};
    void *tag;
    int threads;
    TRY(kiln_kernel_global(scene->kernels[PUT], &config.target, "tag", &tag, NULL));
    TRY(kiln_kernel_attribute(scene->kernels[PUT], &config.target, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &threads));
    TRY(kiln_kernel_set_attribute(scene->kernels[PUT], &config.target,
                                  CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 50));
    TRY(kiln_kernel_occupancy(scene->kernels[PUT], &config));
    TRY(kiln_kernel_code(scene->kernels[PUT], NULL, &code));
    return expect(*(int *)tag == TAG && threads == 1024 && config.block.x == 1024 && strcmp(code.symbol, "put") == 0);
}

/* It keeps its value, so a step that fails changes nothing for the next. */
static kiln_status write_a_variable(struct scene *scene)
{
    kiln_target target = {.context = scene->context};
    int tag = TAG;
    TRY(kiln_program_write(scene->program, NULL, "tag", &tag, sizeof tag, KILN_WRITE_ALL_CONTEXTS));
    TRY(kiln_program_write(scene->program, &target, "tag", &tag, sizeof tag, KILN_TYPE_INT32));
    tag = 0;
    TRY(kiln_program_read(scene->program, &target, "tag", &tag, sizeof tag, 0));
    return expect(tag == TAG);
}

static kiln_status build_in_the_background(struct scene *scene)
{
    kiln_build *build;
    TRY(get(scene, scene->program, ADD, "add<1>"));
    TRY(kiln_build_start(scene->kernels[ADD], "sm_90", NULL, NULL, &build));
    kiln_status status = kiln_build_wait(build, KILN_FOREVER);
    kiln_build_release(build);
    return status;
}

static kiln_status preload_and_evict(struct scene *scene)
{
    TRY(kiln_preload(&scene->kernels[ADD], 1, &(kiln_target){.context = scene->context}));
    let_go(scene, ADD);
    return KILN_OK;
}

static kiln_status launch_past_the_budget(struct scene *scene)
{
    TRY(get(scene, scene->program, SPARE, "add<2>"));
    return launch(scene->kernels[SPARE], CONFIG(), scene->cell, TAG + 2);
}

static kiln_status launch_a_linked_kernel(struct scene *scene)
{
    kiln_fragment fragment = {.program = scene->program};
    if (!scene->linked)
        TRY(kiln_program_link(scene->cache, KILN_LINK_DESC(.fragments = &fragment, .fragment_count = 1),
                              &scene->linked));
    TRY(get(scene, scene->linked, LINKED, "put"));
    return launch(scene->kernels[LINKED], CONFIG(), scene->cell, TAG);
}

static kiln_status ask_for_a_wrong_name(struct scene *scene)
{
    TRY(get(scene, scene->program, BROKEN, "absent"));
    kiln_status status = kiln_kernel_compile(scene->kernels[BROKEN], "sm_90");
    return status == KILN_ERROR_NOT_FOUND ? KILN_OK : status == KILN_OK ? WRONG_RESULT : status;
}

static kiln_status begin_capture(struct scene *scene)
{
    return expect(cuStreamBeginCapture(scene->stream, CU_STREAM_CAPTURE_MODE_GLOBAL) == CUDA_SUCCESS);
}

static kiln_status capture(struct scene *scene)
{
    TRY(launch(scene->kernels[SPARE], CONFIG(.target.stream = scene->stream), scene->cell, 0));
    let_go(scene, SPARE);
    return KILN_OK;
}

static kiln_status trim(struct scene *scene)
{
    let_go(scene, PUT);
    return kiln_cache_trim(scene->cache);
}

static kiln_status replay(struct scene *scene)
{
    CUgraphExec executable;
    return expect(!cuStreamEndCapture(scene->stream, &scene->graph) &&
                  !cuGraphInstantiate(&executable, scene->graph, 0) && !cuGraphLaunch(executable, scene->stream) &&
                  *scene->cell == 7 + TAG + 2 && !cuGraphExecDestroy(executable) && !cuGraphDestroy(scene->graph));
}

static kiln_status launch_after_the_trim(struct scene *scene)
{
    TRY(get(scene, scene->program, PUT, "put"));
    return launch_in_the_current_context(scene);
}

static kiln_status meet_a_compile_error(struct scene *scene)
{
    if (!scene->broken)
        TRY(kiln_program_create(scene->cache,
                                KILN_PROGRAM_DESC(.source = "__global__ void k() { oops; }",
                                                  .options = (const char *[]){"--minimal"},
                                                  .option_count = HAS_MINIMAL),
                                &scene->broken));
    TRY(get(scene, scene->broken, BROKEN, "k"));
    kiln_status status = kiln_kernel_compile(scene->kernels[BROKEN], "sm_90");
    if (status == KILN_ERROR_COMPILE && strstr(kiln_error_message(), "oops"))
        return KILN_OK;
    return status == KILN_OK ? WRONG_RESULT : status;
}

static kiln_status destroy_all(struct scene *scene)
{
    for (int i = 0; i < SCENE_KERNELS; i++)
        let_go(scene, i);
    kiln_program_release(scene->broken);
    kiln_program_release(scene->linked);
    kiln_program_release(scene->program);
    kiln_header_set_release(scene->headers);
    kiln_cache_destroy(scene->cache);
    return KILN_OK;
}

/* clang-format off */
#define STEP(run) {#run, run, false}
#define SHELTERED(run) {#run, run, true}

const struct step running_steps[] = {
    STEP(create_cache), STEP(create_headers), STEP(create_program),
    STEP(launch_in_another_context), STEP(launch_on_another_device), STEP(launch_in_the_current_context),
    STEP(start_a_primary), STEP(write_a_variable), STEP(ask_about_the_kernel), STEP(build_in_the_background),
    STEP(preload_and_evict), STEP(launch_past_the_budget), STEP(launch_a_linked_kernel), STEP(ask_for_a_wrong_name),
    SHELTERED(begin_capture), STEP(capture), STEP(trim), SHELTERED(replay),
    STEP(launch_after_the_trim), STEP(destroy_all), {0},
};

const struct step compiling_steps[] = {
    STEP(create_cache), STEP(create_headers), STEP(create_program),
    STEP(launch_a_linked_kernel), STEP(meet_a_compile_error), STEP(destroy_all), {0},
};
/* clang-format on */
