/* Random writes, launches, swaps and evictions, against a model with one copy of each variable in each context.
 * Each thread has its own context, and all share the program and its budgets.
 * Usage: test_globals_model [SECONDS [FIRST_SEED]]. With a time, it goes on through new seeds until that is up. */
#include "rigs/driver/rig.h"
#include "rigs/driver/tables.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { QUICK_SEEDS = 6, STEPS = 400, THREADS = 3, INSTANTIATIONS = 4, ROUNDS = 4 };

struct player {
    kiln_program *program;
    CUcontext context;
    CUstream stream;
    int *cell;
    int values[TABLE_COUNT];
    unsigned seed;
    bool may_expose; /* and capture; a write for all would be refused if the others did */
    const char *failure;
    char message[512];
    pthread_t thread;
};

static long seconds;
static unsigned first_seed = 1;

static int pick(struct player *player, int count)
{
    return rand_r(&player->seed) % count;
}

static void expect(struct player *player, bool holds, const char *what)
{
    if (holds || player->failure)
        return;
    player->failure = what;
    snprintf(player->message, sizeof player->message, "%s", kiln_error_message());
}

static kiln_kernel *any_instantiation(struct player *player, const char *stem)
{
    char name[32];
    kiln_kernel *kernel = NULL;
    snprintf(name, sizeof name, "%s<%d>", stem, pick(player, INSTANTIATIONS));
    expect(player, kiln_kernel_get(player->program, name, &kernel) == KILN_OK, "get");
    return kernel;
}

static void launch_directly(struct player *player, kiln_kernel *kernel, kiln_kernel *fallback, int value)
{
    kiln_launch_config config = CONFIG(.target.stream = player->stream, .fallback = fallback);
    expect(player, launch_put(kernel, config, player->cell, value) == KILN_OK, "launch");
}

static void launch_in_graph(struct player *player, kiln_kernel *kernel, int value)
{
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    expect(player, !cuStreamBeginCapture(player->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL), "capture");
    launch_directly(player, kernel, NULL, value);
    expect(player,
           !cuStreamEndCapture(player->stream, &graph) && !cuGraphInstantiate(&executable, graph, 0) &&
               !cuGraphLaunch(executable, player->stream) && !cuStreamSynchronize(player->stream) &&
               !cuGraphExecDestroy(executable) && !cuGraphDestroy(graph),
           "graph");
}

/* An evicted kernel is not ready, so its fallback runs. */
static void launch_somehow(struct player *player, const char *stem, int value)
{
    kiln_kernel *kernel = any_instantiation(player, stem);
    kiln_kernel *fallback = pick(player, 2) ? any_instantiation(player, stem) : NULL;
    if (player->may_expose && pick(player, 4) == 0)
        launch_in_graph(player, kernel, value);
    else
        launch_directly(player, kernel, fallback, value);
    kiln_kernel_release(kernel);
    kiln_kernel_release(fallback);
}

static void look(struct player *player, enum table which)
{
    int seen = -1;
    launch_somehow(player, "look", (int)which);
    expect(player,
           !cuMemcpyDtoHAsync(&seen, (CUdeviceptr)player->cell, sizeof seen, player->stream) &&
               !cuStreamSynchronize(player->stream),
           "copy");
    expect(player, seen == player->values[which], "a kernel saw another value than the model has");
}

static void write_to_address(struct player *player, enum table which, int value)
{
    kiln_kernel *kernel = any_instantiation(player, "look");
    void *address = NULL;
    expect(player,
           kiln_kernel_global(kernel, NULL, table_names[which], &address, NULL) == KILN_OK &&
               !cuMemsetD32Async((CUdeviceptr)address, (unsigned)value, 1, player->stream),
           "address");
    kiln_kernel_release(kernel);
    player->values[which] = value;
}

static void step(struct player *player)
{
    enum table which = (enum table)pick(player, TABLE_COUNT);
    int value = pick(player, 1000), action = pick(player, 12), seen = -1;
    const kiln_target *target = pick(player, 2) ? &(kiln_target){.stream = player->stream} : NULL;
    if (action == 0) {
        launch_somehow(player, "raise_all", value);
        for (int each = TABLE_DEVICE; each < TABLE_COUNT; each++)
            player->values[each] += value;
    } else if (action <= 2) {
        expect(player, !kiln_program_write(player->program, target, table_names[which], &value, sizeof value, 0),
               "write");
        player->values[which] = value;
    } else if (action == 3) {
        expect(player, !kiln_program_read(player->program, target, table_names[which], &seen, sizeof seen, 0), "read");
        expect(player, seen == player->values[which], "a read gave another value than the model has");
    } else if (action == 4 && player->may_expose) {
        write_to_address(player, which, value);
    } else if (action == 5) {
        launch_somehow(player, "echo", value);
    } else if (action == 6) {
        expect(player, kiln_cache_trim(cache) == KILN_OK, "trim");
    } else {
        look(player, which);
    }
}

static void *play(void *argument)
{
    struct player *player = argument;
    expect(player, !cuCtxSetCurrent(player->context), "context");
    for (int i = 0; i < STEPS / ROUNDS && !player->failure; i++)
        step(player);
    return NULL;
}

static void play_round(struct player *players)
{
    for (struct player *each = players; each < players + THREADS; each++)
        assert_int_equal(pthread_create(&each->thread, NULL, play, each), 0);
    for (struct player *each = players; each < players + THREADS; each++)
        pthread_join(each->thread, NULL);
    for (struct player *each = players; each < players + THREADS; each++)
        if (each->failure)
            fail_msg("player %d: %s (%s)", (int)(each - players), each->failure, each->message);
}

static void write_for_all(struct player *players)
{
    enum table which = (enum table)pick(players, TABLE_LOCAL);
    int value = pick(players, 1000);
    assert_ok(
        kiln_program_write(players->program, NULL, table_names[which], &value, sizeof value, KILN_WRITE_ALL_CONTEXTS));
    for (int i = 0; i < THREADS; i++)
        players[i].values[which] = value;
}

static void run_seed(unsigned seed)
{
    static const uint64_t memory_budgets[] = {1, 60000, 0};
    struct player players[THREADS];
    USE_CACHE(.max_modules = 1 + seed % 2, .max_memory_bytes = memory_budgets[seed % 3]);
    kiln_program *program = program_of(KILN_PROGRAM_DESC(.source = tables_source));
    for (unsigned i = 0; i < THREADS; i++) {
        CUcontext context = i == 0 ? primary : new_context(0);
        players[i] = (struct player){
            program, context, stream_in(context), cell_in(context), .seed = seed * THREADS + i, .may_expose = i == 0};
        for (int which = 0; which < TABLE_COUNT; which++)
            players[i].values[which] = table_first_value(which);
    }
    for (int round = 0; round < ROUNDS; round++) {
        write_for_all(players);
        play_round(players);
    }
    kiln_stats stats = stats_of(cache);
    print_message("seed %u: %" PRIu64 " loads, %" PRIu64 " evictions\n", seed, stats.module_loads,
                  stats.module_evictions);
    assert_true(stats.module_evictions > 0);
    release_program(program);
    assert_eventually(kiln_cache_trim(cache) == KILN_OK && stats_of(cache).modules == 0);
    for (int i = 1; i < THREADS; i++)
        destroy_context(players[i].context);
}

TEST(every_kernel_sees_what_a_model_with_one_copy_has)
{
    time_t end = time(NULL) + seconds;
    for (unsigned i = 0; i < QUICK_SEEDS || time(NULL) < end; i++)
        run_seed(first_seed + i);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_kernel_sees_what_a_model_with_one_copy_has),
    };
    seconds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    first_seed = argc > 2 ? (unsigned)strtoul(argv[2], NULL, 10) : first_seed;
    return RIG_RUN(tests);
}
