#include "workers/pch_table.h"

#include "base/table.h"
#include "base/thread.h"
#include "cuda/nvrtc.h"
#include "workers/capacity.h"
#include "workers/pch_maker.h"

enum {
    /* cuda_fp16.h and cuda_bf16.h, which parse in a few hundredths of a second, stay below this. libcu++ does not. */
    HEAVY_BYTES = 768 << 10,
    /* A smaller include is left out: it saves little, and is often the one that differs between programs. */
    WORTHWHILE_BYTES = 64 << 10,
    LEAST_HEADER_SIZE = 1 << 20,
    USUAL_HEADER_SIZE = 192 << 20,
    NOTE_COUNT = 1024,
    MAX_FAILURES = 3,
    MAX_UNUSED = 2, /* past this many headers that nobody has used, a prefix must be seen twice */
};

/* Requests that arrive together must all be counted before a core is taken for spare. */
#define SETTLING_TIME (50 * MILLISECOND)

struct pch_entry {
    struct pch pch; /* several may have one key, if their headers differ */
    unsigned users;
    bool was_used;
    bool dropped; /* nobody new gets it, and it is freed once its users have left */
    struct pch_entry *prev, *next;
};

/* What has happened under a key. A newer key may take its place. */
struct pch_note {
    struct hash key;
    unsigned times_seen, failures;
    uint64_t plain_ns; /* how long a compile took without a header; 0 until one has ended */
};

struct pch_maker {
    struct pch_table *table;
    pthread_t thread;
    struct pch_making making;
    uint64_t started, ended; /* the latter is 0 until the header is ready, or has failed */
    bool finished;           /* with the disk too */
    atomic_bool cancelled;
};

/* ---- Entries and notes ---- */

static struct hash key_for(const struct pch_prefix *prefix, struct arch arch, enum output output)
{
    struct hasher hasher;
    hasher_start(&hasher, "pch");
    hasher_hash(&hasher, prefix->key);
    hasher_string(&hasher, arch_name(arch).text);
    hasher_number(&hasher, output);
    return hasher_finish(&hasher);
}

static struct hash key_of(const struct pch_use *use, size_t index)
{
    return key_for(&use->prefixes.list[index], use->request->arch, use->request->output);
}

static struct pch_note *note_for(struct pch_table *table, struct hash key)
{
    ASSERT_LOCKED(&table->lock);
    struct pch_note *note = &table->notes[key.low % NOTE_COUNT];
    if (!hash_equal(note->key, key))
        *note = (struct pch_note){.key = key};
    return note;
}

static void free_entry(struct pch_entry *entry)
{
    ASSERT_NO_LOCKS();
    pch_destroy(&entry->pch);
    free(entry);
}

static void drop(struct pch_table *table, struct pch_entry *entry)
{
    ASSERT_LOCKED(&table->lock);
    table->bytes -= entry->dropped ? 0 : entry->pch.label.size;
    entry->dropped = true;
}

static void unlock_and_free_dropped(struct pch_table *table)
{
    struct pch_entry *entry, *next, *unused = NULL;
    DL_FOREACH_SAFE (table->entries, entry, next) {
        if (entry->dropped && entry->users == 0) {
            DL_DELETE(table->entries, entry);
            LL_PREPEND(unused, entry);
        }
    }
    mutex_unlock(&table->lock);
    LL_FOREACH_SAFE (unused, entry, next)
        free_entry(entry);
}

/* Making one takes about twice its size for a while, beside the compiles themselves. */
static uint64_t budget_of(struct pch_table *table)
{
    if (table->memory == 0)
        table->memory = machine_resources().memory;
    uint64_t limit = table->common->options.max_pch_bytes;
    return limit < table->memory / 4 ? limit : table->memory / 4;
}

static struct pch_entry *new_entry(struct pch_table *table)
{
    struct pch_entry *entry = calloc(1, sizeof *entry);
    if (entry)
        pch_init(&entry->pch, table->common);
    return entry;
}

/* The caller becomes its first user. */
static void add_entry(struct pch_table *table, struct pch_entry *entry)
{
    ASSERT_LOCKED(&table->lock);
    entry->users = 1;
    DL_PREPEND(table->entries, entry);
    table->bytes += entry->pch.label.size;
    table->unused_count++;
    for (struct pch_entry *oldest = entry->prev; oldest != entry && table->bytes > budget_of(table);
         oldest = oldest->prev)
        drop(table, oldest);
}

static struct pch_order order_for(const struct pch_use *use, size_t index)
{
    const struct compile_request *request = use->request;
    return (struct pch_order){.key = key_of(use, index),
                              .source = watch_source(request->watch),
                              .toolkit = request->toolkit,
                              .arch = request->arch,
                              .output = request->output,
                              .prefix_size = use->prefixes.list[index].size,
                              .cancelled = request->cancelled};
}

/* ---- Making a header ---- */

static void *run_maker(void *argument)
{
    struct pch_maker *maker = argument;
    struct pch_table *table = maker->table;
    struct pch_entry *entry = new_entry(table);
    kiln_status status = entry ? pch_maker_get(&maker->making, &entry->pch) : KILN_ERROR_NO_MEMORY;

    mutex_lock(&table->lock);
    if (status == KILN_OK)
        add_entry(table, entry);
    else if (status != KILN_ERROR_CANCELLED)
        note_for(table, maker->making.order.key)->failures += status == KILN_ERROR_LIMIT ? MAX_FAILURES : 1;
    maker->ended = clock_now();
    pthread_cond_broadcast(&table->changed);
    unlock_and_free_dropped(table);

    pch_maker_finish(&maker->making, status == KILN_OK ? &entry->pch : NULL);
    if (status != KILN_OK && entry)
        free_entry(entry);
    source_release(maker->making.order.source);

    mutex_lock(&table->lock);
    if (status == KILN_OK)
        entry->users--;
    maker->finished = true;
    pthread_cond_broadcast(&table->changed);
    unlock_and_free_dropped(table);
    return NULL;
}

static void join_maker(struct pch_maker *maker_or_null)
{
    ASSERT_NO_LOCKS();
    if (maker_or_null)
        pthread_join(maker_or_null->thread, NULL);
    free(maker_or_null);
}

/* Returns the maker that this one has replaced, for the caller to join; or NULL. */
static struct pch_maker *start_maker(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    struct pch_maker *previous = table->maker;
    struct pch_order order = order_for(use, index);
    /* One that ended during this compile may well have made this very header. */
    if (previous &&
        (!previous->finished || (hash_equal(previous->making.order.key, order.key) && previous->ended > use->start)))
        return NULL;

    struct pch_maker *maker = malloc(sizeof *maker);
    if (!maker)
        return NULL;
    order.cancelled = &maker->cancelled;
    *maker = (struct pch_maker){
        .table = table, .making = {order, budget_of(table), KEEPING_UNDECIDED, {-1, -1}}, .started = clock_now()};
    source_retain(order.source);
    if (thread_start(&maker->thread, "kiln-pch", run_maker, maker) != KILN_OK) {
        source_release(order.source);
        free(maker);
        return NULL;
    }
    table->maker = maker;
    use->started_maker = true;
    return previous;
}

static bool is_heavy(const struct pch_use *use, size_t index)
{
    const struct pch_prefix *list = use->prefixes.list;
    uint64_t precompiled = use->first_wanted > 0 ? list[use->first_wanted - 1].bytes : 0;
    return index >= use->first_wanted && list[index].bytes - precompiled >= HEAVY_BYTES &&
           list[index].own_bytes >= WORTHWHILE_BYTES;
}

/* Tells apart the prefixes of one key whose headers differ. */
static struct hash key_with_headers(const struct pch_use *use, size_t index)
{
    struct hash key = key_of(use, index), headers = use->prefixes.list[index].headers;
    return (struct hash){key.low + headers.low, key.high + headers.high};
}

/* The heavy prefix to precompile, or SIZE_MAX. It is the longest that other compiles have had too, since what follows
 * may be this program's alone; or, if there is none such, the longest of all. */
static size_t choose_wanted(struct pch_use *use, bool count_as_seen)
{
    struct pch_table *table = use->table;
    size_t longest = SIZE_MAX, longest_shared = SIZE_MAX;
    for (size_t i = 0; i < use->prefixes.count; i++) {
        if (!is_heavy(use, i) || note_for(table, key_of(use, i))->failures >= MAX_FAILURES)
            continue;
        longest = i;
        if ((count_as_seen || i < use->prefixes.passed) && note_for(table, key_with_headers(use, i))->times_seen > 0)
            longest_shared = i;
        if (count_as_seen) {
            note_for(table, key_with_headers(use, i))->times_seen++;
            note_for(table, key_of(use, i))->plain_ns = clock_now() - use->start;
        }
    }
    return longest_shared != SIZE_MAX || use->header || table->unused_count >= MAX_UNUSED ? longest_shared : longest;
}

/* ---- The table ---- */

void pch_table_init(struct pch_table *table, struct common *common)
{
    *table = (struct pch_table){.common = common, .lock = PTHREAD_MUTEX_INITIALIZER, .created = clock_wall()};
    condition_init(&table->changed);
}

void pch_table_destroy(struct pch_table *table)
{
    struct pch_entry *entry, *next;
    if (table->maker)
        table->maker->cancelled = true;
    join_maker(table->maker);
    DL_FOREACH_SAFE (table->entries, entry, next)
        free_entry(entry);
    free(table->notes);
    pthread_cond_destroy(&table->changed);
    pthread_mutex_destroy(&table->lock);
}

bool pch_table_has(struct pch_table *table, struct source *source, const struct toolkit *toolkit, struct arch arch)
{
    struct pch_prefixes prefixes = {0};
    struct compile_input input;
    struct watch *watch;
    bool found = false;
    if (watch_create(source, toolkit, &(struct watch_goal){0}, &watch) == KILN_OK &&
        prepare_input(watch, &input) == KILN_OK)
        pch_prefixes_find(watch, &prefixes);
    watch_free(watch);
    struct buffer on_disk = prefixes.count > 0 ? pch_disk_list(table->common) : (struct buffer){0};
    mutex_lock(&table->lock);
    for (size_t i = 0; i < prefixes.count && !found; i++) {
        struct hash key = key_for(&prefixes.list[i], arch, OUTPUT_MODULE);
        found = pch_disk_is_listed(&on_disk, key);
        for (const struct pch_entry *entry = table->entries; entry; entry = entry->next)
            found |= !entry->dropped && hash_equal(entry->pch.label.key, key);
    }
    mutex_unlock(&table->lock);
    buffer_free(&on_disk);
    pch_prefixes_free(&prefixes);
    return found;
}

/* ---- One compile ---- */

static bool is_cancelled(const struct pch_use *use)
{
    return use->request->cancelled && *use->request->cancelled;
}

static void await_change(struct pch_table *table)
{
    condition_wait_until(&table->changed, &table->lock, clock_now() + TICK_MS * MILLISECOND);
}

/* Making takes about a third longer than a plain compile, and a compile with the header a fifth as long. So waiting
 * pays from half way, or when a plain compile would have to share a core. */
static bool is_worth_waiting_for(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    const struct pch_maker *maker = table->maker;
    if (!maker || maker->ended || !hash_equal(maker->making.order.key, key_of(use, index)) || is_cancelled(use))
        return false;
    uint64_t elapsed = clock_now() - maker->started, plain_ns = note_for(table, maker->making.order.key)->plain_ns;
    return elapsed <= 4 * plain_ns && (elapsed > plain_ns / 2 || table->compiling + 1 >= use->capacity);
}

/* Called with the lock held, which it lets go while it looks at files. */
static struct pch_entry *find_current(struct pch_use *use, struct hash key)
{
    struct pch_table *table = use->table;
    for (struct pch_entry *entry = table->entries; entry; entry = entry->next) {
        if (entry->dropped || !hash_equal(entry->pch.label.key, key))
            continue;
        entry->users++;
        mutex_unlock(&table->lock);
        /* A server that has been idle for long ends by itself. */
        bool has_server = pool_is_running(&entry->pch.pool);
        bool is_current = has_server && pch_manifest_replay(use->request->watch, &entry->pch.label.manifest);
        mutex_lock(&table->lock);
        if (is_current)
            return entry;
        entry->users--;
        if (!has_server)
            drop(table, entry);
    }
    return NULL;
}

/* Called with the lock held, which it lets go meanwhile. */
static struct pch_entry *load(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    const struct pch_order order = order_for(use, index);
    while (table->loading && !is_cancelled(use))
        await_change(table);
    if (table->loading)
        return NULL;

    table->loading = true;
    struct pch_entry *entry = find_current(use, order.key);
    if (!entry) {
        mutex_unlock(&table->lock);
        entry = new_entry(table);
        if (entry && !pch_disk_load(&entry->pch, &order, use->request->watch)) {
            free_entry(entry);
            entry = NULL;
        }
        mutex_lock(&table->lock);
        if (entry)
            add_entry(table, entry);
    }
    table->loading = false;
    pthread_cond_broadcast(&table->changed);
    return entry;
}

/* Why no compile of this cache gets a header, or NULL. */
static const char *find_obstacle(struct pch_table *table, const struct toolkit *toolkit)
{
    if (toolkit->version < NVRTC_WITH_PCH)
        return "that needs NVRTC 12.8 or later";
    if (table->common->options.max_pch_bytes < LEAST_HEADER_SIZE)
        return "max_pch_bytes or KILN_MAX_PCH leaves no room for one";
    budget_of(table);
    return table->memory / 4 < USUAL_HEADER_SIZE ? "this machine or container has too little memory" : NULL;
}

void pch_table_begin(struct pch_use *use)
{
    struct pch_table *table = use->table;
    const struct compile_request *request = use->request;
    if (request->watch && request->input->watched)
        pch_prefixes_find(request->watch, &use->prefixes);
    if (use->prefixes.count > 0 && (use->obstacle = find_obstacle(table, request->toolkit)))
        use->prefixes.count = 0;
    struct buffer on_disk = use->prefixes.count > 0 ? pch_disk_list(table->common) : (struct buffer){0};

    mutex_lock(&table->lock);
    if (use->prefixes.count > 0 && !table->notes && !(table->notes = calloc(NOTE_COUNT, sizeof *table->notes)))
        use->prefixes.count = 0;
    for (size_t i = use->prefixes.count; i-- > 0 && !use->header;) {
        while (is_worth_waiting_for(use, i))
            await_change(table);
        struct pch_entry *entry = table->entries ? find_current(use, key_of(use, i)) : NULL;
        if (!entry && on_disk.size > 0 && pch_disk_is_listed(&on_disk, key_of(use, i)))
            entry = load(use, i);
        if (entry) {
            use->header = &entry->pch;
            use->step = (struct pch_step){.role = PCH_USE,
                                          .prefix_size = use->prefixes.list[i].size,
                                          .heap_size = entry->pch.label.heap_size,
                                          .log = entry->pch.label.log.data};
            use->first_wanted = i + 1;
        }
    }
    table->compiling++;
    unlock_and_free_dropped(table);
    buffer_free(&on_disk);
    use->start = clock_now();
}

void pch_table_tick(void *user)
{
    struct pch_use *use = user;
    struct pch_table *table = use->table;
    struct pch_prefixes *prefixes = &use->prefixes;
    if (use->first_wanted >= prefixes->count || use->started_maker || clock_now() - use->start < SETTLING_TIME)
        return;
    /* Until NVRTC is well into the last include, a longer prefix may yet turn out to be the one to make. */
    pch_prefixes_weigh(prefixes, use->request->watch);
    if (prefixes->passed < prefixes->count && prefixes->list[prefixes->count - 1].own_bytes < WORTHWHILE_BYTES)
        return;

    mutex_lock(&table->lock);
    size_t wanted = table->compiling < use->capacity ? choose_wanted(use, false) : SIZE_MAX;
    bool is_fresh = wanted != SIZE_MAX && note_for(table, key_of(use, wanted))->failures == 0;
    struct pch_maker *previous = is_fresh ? start_maker(use, wanted) : NULL;
    mutex_unlock(&table->lock);
    join_maker(previous);
}

void pch_table_explain(const struct common *common, const struct compile_request *request, const char *reason)
{
    if (request->watch && pch_bytes_read(request->watch) >= HEAVY_BYTES)
        common_log(common, KILN_LOG_INFO, "%s gets no precompiled header: %s", request->input->name, reason);
}

/* Leaves a mark for each heavy prefix. Returns the longest that an earlier process had marked, or SIZE_MAX. */
static size_t mark_on_disk(struct pch_use *use, bool *has_heavy)
{
    size_t longest_marked = SIZE_MAX;
    pch_prefixes_weigh(&use->prefixes, use->request->watch);
    for (size_t i = 0; i < use->prefixes.count; i++) {
        *has_heavy |= is_heavy(use, i);
        if (is_heavy(use, i) && pch_disk_was_seen(use->table->common, key_with_headers(use, i), use->table->created))
            longest_marked = i;
    }
    return longest_marked;
}

/* Called with the lock held. The wait has the compile's own time limit, since the maker has. */
static void await_keeping(struct pch_use *use)
{
    const struct pch_maker *maker;
    while ((maker = use->table->maker) && !maker->finished && maker->making.keeping != KEEPING_NOT_HERE &&
           !is_cancelled(use))
        await_change(use->table);
}

void pch_table_end(struct pch_use *use, enum pch_outcome outcome, bool compiled)
{
    struct pch_table *table = use->table;
    struct pch_entry *entry = (struct pch_entry *)use->header;
    struct pch_maker *previous = NULL;
    bool has_heavy = false, is_broken = entry && compiled && outcome == PCH_REFUSED;
    size_t marked = compiled && use->first_wanted < use->prefixes.count ? mark_on_disk(use, &has_heavy) : SIZE_MAX;
    if (is_broken && entry->pch.name.text[0])
        pch_disk_reject(&entry->pch);
    if (compiled && outcome != PCH_SERVED && !has_heavy)
        pch_table_explain(table->common, use->request,
                          use->obstacle ? use->obstacle
                          : entry       ? "the one that was made for it did not serve"
                                        : "its heavy includes are not among the directives that it begins with");

    mutex_lock(&table->lock);
    table->compiling--;
    if (entry && outcome == PCH_SERVED) {
        table->unused_count -= !entry->was_used;
        entry->was_used = true;
        note_for(table, entry->pch.label.key)->failures = 0;
        DL_DELETE(table->entries, entry);
        DL_PREPEND(table->entries, entry);
    } else if (is_broken && !entry->dropped) {
        note_for(table, entry->pch.label.key)->failures++;
        drop(table, entry);
    }
    if (entry)
        entry->users--;

    /* Of this cache's compiles, only the first with those headers waits for them to be kept. */
    bool is_first = marked != SIZE_MAX && note_for(table, key_with_headers(use, marked))->times_seen++ == 0;
    size_t wanted = has_heavy ? choose_wanted(use, true) : SIZE_MAX;
    if (wanted != SIZE_MAX && !use->started_maker)
        previous = start_maker(use, wanted);
    if (wanted != SIZE_MAX && table->common->options.directory && (is_first || table->common->waits_for_pch))
        await_keeping(use);
    /* If the only compile that wanted this header was cancelled, stop making it. The header may be what hung. */
    if (use->started_maker && is_cancelled(use) && table->compiling == 0 &&
        note_for(table, table->maker->making.order.key)->plain_ns == 0)
        table->maker->cancelled = true;
    unlock_and_free_dropped(table);
    join_maker(previous);
    pch_prefixes_free(&use->prefixes);
}
