/* How long a kernel takes to come from the disk, a bundle or a Redis server, and how often a fleet compiles it.
 * Each sample is a new process: this program, run again with the word `sample`. It needs no GPU. */
#include "../../tests/store/redis_server.h"
#include "report.h"

#include "base/file.h"
#include "bundle_writer.h"
#include "store/store.h"
#include "store/store_kinds.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SAMPLES = 41, COLD_SAMPLES = 3, FLEET = 32, FLEET_KERNELS = 20 };

static const char trivial[] = "template <int N> __global__ void k(int *p) { *p = N; }";
static const char cub[] = "#include <cub/block/block_reduce.cuh>\n"
                          "template <int N> __global__ void k(int *p) {\n"
                          "    using Reduce = cub::BlockReduce<int, 128>;\n"
                          "    __shared__ typename Reduce::TempStorage storage;\n"
                          "    int sum = Reduce(storage).Sum(p[threadIdx.x] + N);\n"
                          "    if (threadIdx.x == 0) *p = sum;\n"
                          "}\n";

static char root[PATH_MAX];

struct setup {
    const char *program, *directory, *remote, *kernels;
};

struct sample {
    double ms;
    kiln_stats stats;
};

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "the benchmark expected %s\n", what);
        exit(1);
    }
}

/* Writes a struct sample to standard output. */
static int take_sample(struct setup setup)
{
    struct sample sample = {.stats.struct_size = sizeof sample.stats};
    kiln_cache *cache;
    kiln_program *program;
    double start = now_ns();
    must(kiln_cache_create(KILN_CACHE_OPTIONS(.directory = setup.directory, .remote = setup.remote), &cache));
    must(kiln_program_create(cache, KILN_PROGRAM_DESC(.source = strcmp(setup.program, "cub") == 0 ? cub : trivial),
                             &program));
    for (long i = 0; i < strtol(setup.kernels, NULL, 10); i++) {
        char name[32];
        kiln_kernel *kernel;
        snprintf(name, sizeof name, "k<%ld>", i);
        must(kiln_kernel_get(program, name, &kernel));
        must(kiln_kernel_code(kernel, "sm_90", &(kiln_code){.struct_size = sizeof(kiln_code)}));
        kiln_kernel_release(kernel);
    }
    sample.ms = (now_ns() - start) / 1e6;
    must(kiln_cache_stats(cache, &sample.stats));
    kiln_program_release(program);
    kiln_cache_destroy(cache);
    return file_write_all(STDOUT_FILENO, &sample, sizeof sample) != 0;
}

/* Returns the pipe that the sample will come through. */
static int start_sample(struct setup setup)
{
    const char *argv[] = {"store", "sample", setup.program, setup.directory, setup.remote, setup.kernels, NULL};
    posix_spawn_file_actions_t actions;
    int result[2];
    require(pipe2(result, O_CLOEXEC) == 0, "a pipe");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, result[1], STDOUT_FILENO);
    require(posix_spawn(NULL, "/proc/self/exe", &actions, NULL, (char **)argv, environ) == 0, "a process");
    posix_spawn_file_actions_destroy(&actions);
    close(result[1]);
    return result[0];
}

static struct sample finish_sample(int result)
{
    struct sample sample;
    require(read(result, &sample, sizeof sample) == sizeof sample && wait(NULL) > 0, "a sample");
    close(result);
    return sample;
}

static double sample_ms(struct setup setup, uint64_t compiles)
{
    struct sample sample = finish_sample(start_sample(setup));
    require(sample.stats.compiles == compiles, compiles ? "a compile" : "a hit");
    return sample.ms;
}

static double median_ms(struct setup setup, uint64_t compiles)
{
    double times[SAMPLES];
    size_t count = compiles ? COLD_SAMPLES : SAMPLES;
    for (size_t i = 0; i < count; i++)
        times[i] = sample_ms(setup, compiles);
    return median(times, count);
}

static void fill_directory(const char *directory, unsigned count)
{
    struct common common = {.options = {.directory = directory, .max_disk_bytes = UINT64_C(4) << 30}};
    struct store *store;
    must(disk_store_create(&common, &store));
    for (unsigned i = 0; i < count; i++) {
        struct key key = {hash_bytes(&i, sizeof i), ENTRY_IMAGE};
        struct buffer bytes = {0};
        entry_encode(&(struct entry){key, {"filler", "", ""}, "", 0}, &bytes);
        require(store->put(store, key, &bytes), "room on the disk");
        buffer_free(&bytes);
    }
    store->destroy(store);
}

static void measure_disk(void)
{
    struct setup few = {"trivial", "few", "", "1"}, many = {"trivial", "many", "", "1"},
                 heavy = {"cub", "few", "", "1"};
    double few_ms[SAMPLES], many_ms[SAMPLES];
    fill_directory(few.directory, 100);
    fill_directory(many.directory, 100000);
    sync();
    sample_ms(few, 1);
    sample_ms(many, 1);
    sample_ms(heavy, 1);
    for (int i = 0; i < SAMPLES; i++) {
        few_ms[i] = sample_ms(few, 0);
        many_ms[i] = sample_ms(many, 0);
    }
    report_at_most("new process to a trivial kernel, warm disk", median(few_ms, SAMPLES), "ms", 2);
    report_at_most("new process to a CUB kernel, warm disk", median_ms(heavy, 0), "ms", 10);
    report_at_most("lookup among 100,000 entries over lookup among 100",
                   median(many_ms, SAMPLES) / median(few_ms, SAMPLES), "x", 1.1);
}

/* Each kernel is a program of its own, which makes the largest table. */
static void write_bundle(const char *path, unsigned count)
{
    static char code[4096];
    struct common common = {0};
    struct bundle_writer *writer;
    struct buffer bytes = {0}, manifest = {0};
    buffer_put_u32(&manifest, 1);
    must(bundle_writer_create(&writer));
    for (unsigned i = 0; i < count; i++) {
        struct image_id id = {.label = "k.cu", .arch.sm = 90};
        snprintf(code, sizeof code, "__global__ void k%u() {}", i);
        must(source_create(&common, NULL, KILN_PROGRAM_DESC(.source = code), &id.source));
        bundle_writer_add(writer, &id, &manifest,
                          &(struct image){.kind = KILN_CODE_CUBIN, .code = code, .code_size = sizeof code, .log = ""});
        source_release(id.source);
    }
    must(bundle_writer_finish(writer, &bytes));
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    require(file_write_all(fd, bytes.data, bytes.size) == 0 && close(fd) == 0, "room on the disk");
    bundle_writer_destroy(writer);
    buffer_free(&bytes);
    buffer_free(&manifest);
}

static void measure_bundle(void)
{
    write_bundle("bundle", 10000);
    setenv("KILN_BUNDLES", "bundle", 1);
    report_at_most("new process to a cache with a bundle of 10,000 kernels",
                   median_ms((struct setup){"trivial", "", "", "0"}, 0), "ms", 5);
    unsetenv("KILN_BUNDLES");
}

static void measure_fleet(const char *remote)
{
    int results[FLEET];
    char directory[32], kernels[16];
    uint64_t compiles = 0;
    double start = now_ns();
    snprintf(kernels, sizeof kernels, "%d", FLEET_KERNELS);
    for (int i = 0; i < FLEET; i++) {
        snprintf(directory, sizeof directory, "host-%d", i);
        results[i] = start_sample((struct setup){"trivial", directory, remote, kernels});
    }
    for (int i = 0; i < FLEET; i++)
        compiles += finish_sample(results[i]).stats.compiles;
    report_at_most("compiles when 32 empty hosts ask together for 20 kernels", (double)compiles, "", FLEET_KERNELS);
    report_value("until all 32 have them", (now_ns() - start) / 1e6, "ms");
}

static void measure_remote(void)
{
    struct redis_server server = {0};
    char remote[64];
    if (!HAVE_REDIS || !redis_server_start(&server, "--port", (const char *[]){NULL})) {
        fprintf(stderr, "the remote figures are skipped: they need hiredis and redis-server\n");
        return;
    }
    snprintf(remote, sizeof remote, "redis://127.0.0.1:%d", server.port);
    sample_ms((struct setup){"cub", "", remote, "1"}, 1);
    double compile = median_ms((struct setup){"cub", "", "", "1"}, 1);
    double hit = median_ms((struct setup){"cub", "", remote, "1"}, 0);
    report_value("new process to a CUB kernel, compiled", compile, "ms");
    report_value("new process to a CUB kernel, from Redis on loopback", hit, "ms");
    report_at_least("compile over remote hit", compile / hit, "x", 30);
    measure_fleet(remote);
    redis_server_stop(&server);
}

static int remove_file(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)info, (void)type, (void)position;
    return remove(path);
}

static void remove_root(void)
{
    nftw(root, remove_file, 8, FTW_DEPTH | FTW_PHYS);
}

int main(int argc, char **argv)
{
    if (argc == 6 && strcmp(argv[1], "sample") == 0)
        return take_sample((struct setup){argv[2], argv[3], argv[4], argv[5]});
    require(report_start("stores", argc, argv) == 1, "no argument but --json");
    const char *temporary = getenv("TMPDIR");
    snprintf(root, sizeof root, "%s/kiln-bench-XXXXXX", temporary ? temporary : "/tmp");
    require(mkdtemp(root) && chdir(root) == 0 && atexit(remove_root) == 0, "a temporary directory");
    unsetenv("KILN_BUNDLES");
    measure_disk();
    measure_bundle();
    measure_remote();
    return report_finish();
}
