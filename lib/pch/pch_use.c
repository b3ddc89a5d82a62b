#include "pch/pch_use.h"

#include "base/table.h"
#include "base/thread.h"
#include "cuda/nvrtc.h"
#include "pch/pch_thread.h"

enum {
    /* cuda_fp16.h and cuda_bf16.h, which parse in a few hundredths of a second, stay below this. libcu++ does not. */
    HEAVY_BYTES = 768 << 10,
    /* A smaller include is left out: it saves little, and is often the one that differs between programs. */
    WORTHWHILE_BYTES = 64 << 10,
    LEAST_HEADER_SIZE = 1 << 20,
    USUAL_HEADER_SIZE = 192 << 20,
    MAX_UNUSED = 2, /* past this many headers that nobody has used, a prefix must be seen twice */
};

#define NO_PREFIX SIZE_MAX

/* Requests that arrive together must all be counted before a core is taken for spare. */
#define SETTLING_TIME (50 * MILLISECOND)

static struct hash key_of(const struct pch_use *use, size_t index)
{
    return pch_key(&use->prefixes.list[index], use->request->arch, use->request->output);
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

/* Returns the thread that this one has replaced, for the caller to join; or NULL. */
static struct pch_thread *start_maker(struct pch_use *use, size_t index)
{
    const struct pch_thread *last = use->table->thread;
    struct pch_thread *replaced = NULL;
    struct pch_order order = order_for(use, index);
    bool may_have_made_it = last && hash_equal(last->making.order.key, order.key) && last->ended > use->start;
    if (!last || (last->finished && !may_have_made_it))
        use->started_thread = pch_thread_start(use->table, order, &replaced);
    return replaced;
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

/* Returns how many uses there were before. */
static unsigned count_use(struct pch_use *use, size_t index)
{
    return pch_table_note(use->table, key_with_headers(use, index))->times_seen++;
}

/* The heavy prefix to precompile, or NO_PREFIX. It is the longest that other compiles have had too, since what follows
 * may be this program's alone; or, if there is none such, the longest of all. */
static size_t choose_wanted(struct pch_use *use, bool count_as_seen)
{
    struct pch_table *table = use->table;
    size_t longest = NO_PREFIX, longest_shared = NO_PREFIX;
    for (size_t i = 0; i < use->prefixes.count; i++) {
        if (!is_heavy(use, i) || pch_table_note(table, key_of(use, i))->failures >= PCH_MAX_FAILURES)
            continue;
        longest = i;
        if ((count_as_seen || i < use->prefixes.passed) &&
            pch_table_note(table, key_with_headers(use, i))->times_seen > 0)
            longest_shared = i;
        if (count_as_seen) {
            count_use(use, i);
            pch_table_note(table, key_of(use, i))->plain_ns = clock_now() - use->start;
        }
    }
    return longest_shared != NO_PREFIX || use->header || table->unused_count >= MAX_UNUSED ? longest_shared : longest;
}

bool pch_exists_for(struct pch_table *table, struct source *source, const struct toolkit *toolkit, struct arch arch)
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
        struct hash key = pch_key(&prefixes.list[i], arch, OUTPUT_MODULE);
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

/* Making takes about a third longer than a plain compile, and a compile with the header a fifth as long. So waiting
 * pays from half way, or when a plain compile would have to share a core. */
static bool is_worth_waiting_for(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    const struct pch_thread *maker = table->thread;
    if (!maker || maker->ended || !hash_equal(maker->making.order.key, key_of(use, index)) || is_cancelled(use))
        return false;
    uint64_t elapsed = clock_now() - maker->started,
             plain_ns = pch_table_note(table, maker->making.order.key)->plain_ns;
    return elapsed <= 4 * plain_ns && (elapsed > plain_ns / 2 || table->compiling + 1 >= use->capacity);
}

/* Why no compile of this cache gets a header, or NULL. */
static const char *find_obstacle(struct pch_table *table, const struct toolkit *toolkit)
{
    if (toolkit->version < NVRTC_WITH_PCH)
        return "that needs NVRTC 12.8 or later";
    if (table->common->options.max_pch_bytes < LEAST_HEADER_SIZE)
        return "max_pch_bytes or KILN_MAX_PCH leaves no room for one";
    pch_table_budget(table);
    return table->memory / 4 < USUAL_HEADER_SIZE ? "this machine or container has too little memory" : NULL;
}

void pch_use_begin(struct pch_use *use)
{
    struct pch_table *table = use->table;
    const struct compile_request *request = use->request;
    if (request->watch && request->input->watched)
        pch_prefixes_find(request->watch, &use->prefixes);
    if (use->prefixes.count > 0 && (use->obstacle = find_obstacle(table, request->toolkit)))
        use->prefixes.count = 0;
    struct buffer on_disk = use->prefixes.count > 0 ? pch_disk_list(table->common) : (struct buffer){0};

    mutex_lock(&table->lock);
    if (use->prefixes.count > 0 && !table->notes && !(table->notes = calloc(PCH_NOTE_COUNT, sizeof *table->notes)))
        use->prefixes.count = 0;
    for (size_t i = use->prefixes.count; i-- > 0 && !use->header;) {
        while (is_worth_waiting_for(use, i))
            pch_table_await_change(table);
        struct pch_entry *entry = table->entries ? pch_table_find(table, key_of(use, i), request->watch) : NULL;
        if (!entry && on_disk.size > 0 && pch_disk_is_listed(&on_disk, key_of(use, i))) {
            struct pch_order order = order_for(use, i);
            entry = pch_table_load(table, &order, request->watch);
        }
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
    pch_table_unlock(table);
    buffer_free(&on_disk);
    use->start = clock_now();
}

void pch_use_tick(void *user)
{
    struct pch_use *use = user;
    struct pch_table *table = use->table;
    struct pch_prefixes *prefixes = &use->prefixes;
    if (use->first_wanted >= prefixes->count || use->started_thread || clock_now() - use->start < SETTLING_TIME)
        return;
    /* Until NVRTC is well into the last include, a longer prefix may yet turn out to be the one to make. */
    pch_prefixes_weigh(prefixes, use->request->watch);
    if (prefixes->passed < prefixes->count && prefixes->list[prefixes->count - 1].own_bytes < WORTHWHILE_BYTES)
        return;

    mutex_lock(&table->lock);
    size_t wanted = table->compiling < use->capacity ? choose_wanted(use, false) : NO_PREFIX;
    bool is_fresh = wanted != NO_PREFIX && pch_table_note(table, key_of(use, wanted))->failures == 0;
    struct pch_thread *previous = is_fresh ? start_maker(use, wanted) : NULL;
    mutex_unlock(&table->lock);
    pch_thread_join(previous);
}

void pch_use_explain(const struct common *common, const struct compile_request *request, const char *reason)
{
    if (request->watch && pch_bytes_read(request->watch) >= HEAVY_BYTES)
        common_log(common, KILN_LOG_INFO, "%s gets no precompiled header: %s", request->input->name, reason);
}

/* Leaves a mark for each heavy prefix. Returns the longest that an earlier process had marked, or NO_PREFIX. */
static size_t mark_on_disk(struct pch_use *use, bool *has_heavy)
{
    size_t longest_marked = NO_PREFIX;
    pch_prefixes_weigh(&use->prefixes, use->request->watch);
    for (size_t i = 0; i < use->prefixes.count; i++) {
        *has_heavy |= is_heavy(use, i);
        if (is_heavy(use, i) && pch_disk_was_seen(use->table->common, key_with_headers(use, i), use->table->created))
            longest_marked = i;
    }
    return longest_marked;
}

/* Called with the lock held. The wait has the compile's own time limit, since the maker has. */
static void wait_until_saved(struct pch_use *use)
{
    const struct pch_thread *maker;
    while ((maker = use->table->thread) && !maker->finished && maker->making.keeping != KEEPING_NOT_HERE &&
           !is_cancelled(use))
        pch_table_await_change(use->table);
}

void pch_use_end(struct pch_use *use, enum pch_outcome outcome, bool compiled)
{
    struct pch_table *table = use->table;
    struct pch_entry *entry = (struct pch_entry *)use->header;
    struct pch_thread *previous = NULL;
    bool has_heavy = false, is_broken = entry && compiled && outcome == PCH_REFUSED;
    size_t marked = compiled && use->first_wanted < use->prefixes.count ? mark_on_disk(use, &has_heavy) : NO_PREFIX;
    if (is_broken && entry->pch.name.text[0])
        pch_disk_reject(&entry->pch);
    if (compiled && outcome != PCH_SERVED && !has_heavy)
        pch_use_explain(table->common, use->request,
                        use->obstacle ? use->obstacle
                        : entry       ? "the one that was made for it did not serve"
                                      : "its heavy includes are not among the directives that it begins with");

    mutex_lock(&table->lock);
    table->compiling--;
    if (entry && outcome == PCH_SERVED) {
        table->unused_count -= !entry->was_used;
        entry->was_used = true;
        pch_table_note(table, entry->pch.label.key)->failures = 0;
        DL_DELETE(table->entries, entry);
        DL_PREPEND(table->entries, entry);
    } else if (is_broken && !entry->dropped) {
        pch_table_note(table, entry->pch.label.key)->failures++;
        pch_table_drop(table, entry);
    }
    if (entry)
        entry->users--;

    /* An earlier process parsed these headers, and exited before it could save them. This one waits, once. */
    bool earlier_process_gave_up = marked != NO_PREFIX && count_use(use, marked) == 0;
    bool must_be_saved = earlier_process_gave_up || table->common->waits_for_pch;
    size_t wanted = has_heavy ? choose_wanted(use, true) : NO_PREFIX;
    if (wanted != NO_PREFIX && !use->started_thread)
        previous = start_maker(use, wanted);
    if (wanted != NO_PREFIX && table->common->options.directory && must_be_saved)
        wait_until_saved(use);
    /* If the only compile that wanted this header was cancelled, stop making it. The header may be what hung. */
    if (use->started_thread && is_cancelled(use) && table->compiling == 0 &&
        pch_table_note(table, table->thread->making.order.key)->plain_ns == 0)
        table->thread->cancelled = true;
    pch_table_unlock(table);
    pch_thread_join(previous);
    pch_prefixes_free(&use->prefixes);
}
