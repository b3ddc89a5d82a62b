#include "pch/pch_use.h"

#include "base/table.h"
#include "base/thread.h"
#include "cuda/nvrtc.h"
#include "pch/pch_layout.h"
#include "pch/pch_manifest.h"
#include "pch/pch_thread.h"

enum {
    /* cuda_fp16.h and cuda_bf16.h, which parse in a few hundredths of a second, stay below this. libcu++ does not. */
    HEAVY_BYTES = 768 << 10,
    /* A prefix of this size gets a header once it has been compiled so many times, by one cache or by as many. */
    LIGHT_BYTES = 128 << 10,
    LIGHT_TIMES = 3,
    /* A smaller include is left out: it saves little, and is often the one that differs between programs. */
    WORTHWHILE_BYTES = 64 << 10,
    LEAST_HEADER_SIZE = 1 << 20,
    USUAL_HEADER_SIZE = 192 << 20,
    MAX_UNUSED = 2, /* past this many headers that nobody has used, there are no guesses */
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
                              .prefix_key = use->prefixes.list[index].key,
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

static bool weighs(const struct pch_use *use, size_t index, uint64_t bytes)
{
    const struct pch_prefix *list = use->prefixes.list;
    uint64_t precompiled = use->first_wanted > 0 ? list[use->first_wanted - 1].bytes : 0;
    return index >= use->first_wanted && list[index].bytes - precompiled >= bytes &&
           list[index].own_bytes >= WORTHWHILE_BYTES;
}

static size_t longest_of(const struct pch_use *use, uint64_t bytes)
{
    size_t index = use->prefixes.count;
    while (index-- > 0 && !weighs(use, index, bytes))
        continue;
    return index;
}

/* Tells apart the prefixes of one key that cannot share a header. */
static struct hash identity_of(const struct pch_use *use, size_t index)
{
    const struct pch_prefix *prefix = &use->prefixes.list[index];
    const struct hash parts[] = {key_of(use, index), prefix->headers, prefix->values};
    return hash_bytes(parts, sizeof parts);
}

/* The marks of a family: that it has been compiled, and that its longest heavy prefix has differed. */
enum family_mark { FAMILY_SEEN, FAMILY_VARIES };

static struct hash family_key(const struct pch_use *use, enum family_mark mark)
{
    struct hash key =
        pch_key(&(struct pch_prefix){.key = use->prefixes.family}, use->request->arch, use->request->output);
    return (struct hash){key.low + mark, key.high};
}

bool pch_exists_for(struct pch_table *table, struct source *source, const struct toolkit *toolkit, struct arch arch)
{
    struct pch_prefixes prefixes = {0};
    struct compile_input input;
    struct watch *watch;
    bool found = false;
    if (watch_create(source, toolkit, &(struct watch_goal){0}, &watch) == KILN_OK &&
        prepare_input(watch, &input) == KILN_OK)
        pch_prefixes_find(watch, &input, &prefixes);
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

/* ---- For a burst ---- */

static bool includes_heavy_library(const struct landmark *include)
{
    static const char *const libraries[] = {"cub/", "cuda/", "thrust/", "cooperative_groups", "cute/", "cutlass/"};
    for (size_t i = 0; include && include->name && i < COUNT_OF(libraries); i++)
        if (include->name_size >= strlen(libraries[i]) && string_starts_with(include->name, libraries[i]))
            return true;
    return false;
}

/* Later includes are left out, since they may differ in the next program. */
static size_t prefix_for_burst(const struct pch_use *use)
{
    size_t index = use->prefixes.count;
    while (index-- > 0 && !includes_heavy_library(use->prefixes.list[index].include))
        continue;
    return index;
}

/* Its note counts the headers that were ordered for this very source since one last served it. */
static struct hash burst_key(const struct pch_use *use)
{
    const struct hash parts[] = {key_of(use, use->for_burst), source_identity(watch_source(use->request->watch))};
    return hash_bytes(parts, sizeof parts);
}

/* With the lock held. Whether the table's last thread was started for a burst of this compile's source. */
static bool has_burst_maker(const struct pch_use *use)
{
    return use->for_burst != NO_PREFIX && use->table->thread && hash_equal(use->table->thread->burst, burst_key(use));
}

/* With the lock held. Returns a thread to join, or NULL. */
static struct pch_thread *start_burst_maker(struct pch_use *use)
{
    struct pch_table *table = use->table;
    if (use->capacity == 1 || pch_table_note(table, key_of(use, use->for_burst))->failures > 0 ||
        pch_table_note(table, burst_key(use))->times_seen > 0)
        return NULL;
    struct pch_thread *previous = start_maker(use, use->for_burst);
    if (use->started_thread) {
        table->thread->burst = burst_key(use);
        pch_table_note(table, burst_key(use))->times_seen++;
    }
    return previous;
}

/* ---- Before a compile ---- */

static bool is_cancelled(const struct pch_use *use)
{
    return use->request->cancelled && *use->request->cancelled;
}

/* Making takes about a third longer than a plain compile, and a compile with the header a fifth as long. So waiting
 * pays from half way, or when a plain compile would have to share a core. In a burst it pays from the start. */
static bool is_worth_waiting_for(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    const struct pch_thread *maker = table->thread;
    if (!maker || maker->ended || !hash_equal(maker->making.order.key, key_of(use, index)) || is_cancelled(use))
        return false;
    uint64_t elapsed = clock_now() - maker->started,
             plain_ns = pch_table_note(table, maker->making.order.key)->plain_ns;
    if (has_burst_maker(use) && use->demand == DEMAND_HEADER_FIRST)
        return plain_ns == 0 || elapsed <= 4 * plain_ns;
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

/* With the lock held. */
static struct pch_entry *find_or_load(struct pch_use *use, size_t index, const struct buffer *on_disk)
{
    struct pch_table *table = use->table;
    struct pch_prefix *prefix = &use->prefixes.list[index];
    const struct pch_order order = order_for(use, index);
    while (is_worth_waiting_for(use, index))
        pch_table_await_change(table);
    struct pch_entry *entry = pch_table_find(table, order.key, prefix);
    return entry || !pch_disk_is_listed(on_disk, order.key) ? entry : pch_table_load(table, &order, prefix);
}

/* With the lock held. */
static void choose_header(struct pch_use *use, const struct buffer *on_disk)
{
    for (size_t i = use->prefixes.count; i-- > 0 && !use->header;) {
        struct pch_entry *entry = find_or_load(use, i, on_disk);
        use->header = entry ? &entry->pch : NULL;
        use->first_wanted = entry ? i + 1 : 0;
    }
}

void pch_use_begin(struct pch_use *use)
{
    struct pch_table *table = use->table;
    const struct compile_request *request = use->request;
    if (request->watch && request->input->watched && !(use->obstacle = find_obstacle(table, request->toolkit)))
        pch_prefixes_find(request->watch, request->input, &use->prefixes);
    struct buffer on_disk = use->prefixes.count > 0 ? pch_disk_list(table->common) : (struct buffer){0};

    mutex_lock(&table->lock);
    if (use->prefixes.count > 0 && !table->notes && !(table->notes = calloc(PCH_NOTE_COUNT, sizeof *table->notes)))
        use->prefixes.count = 0;
    table->choosing++;
    use->for_burst = prefix_for_burst(use);
    use->start = clock_now();
    choose_header(use, &on_disk);
    bool orders = use->demand == DEMAND_HEADER_FIRST && !use->header && use->for_burst != NO_PREFIX;
    struct pch_thread *previous = orders ? start_burst_maker(use) : NULL;
    if (use->started_thread)
        choose_header(use, &on_disk);
    table->choosing--;
    table->compiling++;
    pch_table_unlock(table);
    pch_thread_join(previous);
    buffer_free(&on_disk);
    use->start = clock_now();
}

kiln_status pch_use_request(struct pch_use *use, struct compile_request *out)
{
    const struct pch_label *label = &use->header->label;
    *out = *use->request;
    TRY(pch_lay_out(&use->prefixes.list[use->first_wanted - 1], pch_manifest_free_macros(&label->manifest), out->input,
                    &use->layout));
    out->input = &use->layout.input;
    out->pch = (struct pch_step){PCH_USE, use->layout.whole, label->heap_size, label->log.data};
    return KILN_OK;
}

/* ---- During it ---- */

static bool disk_allows_guess(struct pch_use *use)
{
    const struct common *common = use->table->common;
    if (use->guessing == GUESS_UNDECIDED) {
        uint64_t last_seen = pch_disk_last_seen(common, family_key(use, FAMILY_SEEN));
        bool is_allowed = !pch_disk_last_seen(common, family_key(use, FAMILY_VARIES)) &&
                          pch_disk_has_room(common, last_seen ? last_seen : clock_wall());
        use->guessing = is_allowed ? GUESS_ALLOWED : GUESS_FORBIDDEN;
    }
    return use->guessing == GUESS_ALLOWED;
}

/* With the lock held. */
static bool table_allows_guess(struct pch_use *use, size_t index)
{
    struct pch_table *table = use->table;
    uint64_t last_seen = pch_table_note(table, family_key(use, FAMILY_SEEN))->last_seen;
    return !use->header && table->unused_count < MAX_UNUSED &&
           pch_table_note(table, key_of(use, index))->failures == 0 &&
           pch_table_note(table, family_key(use, FAMILY_VARIES))->times_seen == 0 &&
           pch_table_has_room(table, last_seen ? last_seen : clock_now());
}

/* Until NVRTC is well into the last include that could be heavy, a longer prefix may yet turn out to be the one. */
static bool is_sure_of_longest(const struct pch_use *use, size_t guess)
{
    const struct pch_prefixes *prefixes = &use->prefixes;
    const struct pch_prefix *last = &prefixes->list[prefixes->count - 1];
    /* The end of a header that has prefixes within it adds no include. */
    while (last > prefixes->list && last[-1].file->included == last->include && last->include)
        last--;
    return prefixes->passed == prefixes->count || last <= &prefixes->list[guess];
}

void pch_use_tick(void *user)
{
    struct pch_use *use = user;
    struct pch_table *table = use->table;
    struct pch_prefixes *prefixes = &use->prefixes;
    if (use->header || prefixes->count == 0 || use->started_thread || use->guessing == GUESS_FORBIDDEN ||
        clock_now() - use->start < SETTLING_TIME)
        return;
    pch_prefixes_weigh(prefixes, use->request->watch);
    size_t guess = longest_of(use, HEAVY_BYTES);
    bool is_burst = use->demand != DEMAND_UNKNOWN && use->for_burst != NO_PREFIX && use->for_burst >= guess;
    if (guess == NO_PREFIX || !(is_burst || is_sure_of_longest(use, guess)) || !disk_allows_guess(use))
        return;

    mutex_lock(&table->lock);
    /* Batches may all be kept, and then no compile follows them. Any other burst is worth sharing a core for. */
    bool is_needed = use->demand != DEMAND_UNKNOWN && !use->request->batch && use->capacity > 1;
    bool starts = (is_needed || table->compiling < use->capacity) && table_allows_guess(use, guess);
    struct pch_thread *previous = !starts ? NULL : is_burst ? start_burst_maker(use) : start_maker(use, guess);
    mutex_unlock(&table->lock);
    pch_thread_join(previous);
}

/* ---- After it ---- */

void pch_use_explain(const struct common *common, const struct compile_request *request, const char *reason)
{
    if (request->watch && pch_bytes_read(request->watch) >= HEAVY_BYTES)
        common_log(common, KILN_LOG_INFO, "%s gets no precompiled header: %s", request->input->name, reason);
}

/* What a compile's prefixes have in common with earlier compiles'. */
struct recurrence {
    size_t longest;   /* heavy prefix, or NO_PREFIX */
    size_t marked;    /* the longest that earlier processes compiled often enough, if the disk has room; or NO_PREFIX */
    size_t first_new; /* that no compile has had before */
    size_t shared;    /* the longest that has come often enough for a header, or NO_PREFIX */
    bool family_is_old; /* on disk or in this cache */
    bool must_be_saved;
};

static void recall_from_disk(struct pch_use *use, struct recurrence *found)
{
    const struct common *common = use->table->common;
    disk_allows_guess(use);
    found->family_is_old = pch_disk_mark_seen(common, family_key(use, FAMILY_SEEN)).last > 0;
    for (size_t i = use->first_wanted; i <= found->longest; i++) {
        struct pch_seen seen = pch_disk_mark_seen(common, identity_of(use, i));
        found->first_new = seen.last ? i + 1 : found->first_new;
        /* Processes that start together renew the mark for each other, and any of them may get the claim. */
        if (seen.last && seen.first < use->table->created && weighs(use, i, HEAVY_BYTES) &&
            pch_disk_has_room(common, seen.last))
            found->marked = i;
    }
}

/* A cache leaves one more mark than the earlier ones did, as far as LIGHT_TIMES. */
static void recall_light_from_disk(struct pch_use *use, struct recurrence *found)
{
    const struct common *common = use->table->common;
    size_t index = longest_of(use, LIGHT_BYTES);
    uint64_t last_seen = 0;
    if (index == NO_PREFIX)
        return;
    struct hash mark = identity_of(use, index);
    for (int times = 0; times < LIGHT_TIMES; times++, mark.low++) {
        last_seen = pch_disk_mark_seen(common, mark).last;
        if (!last_seen || last_seen >= use->table->created)
            return;
    }
    if (pch_disk_has_room(common, last_seen))
        found->marked = index;
}

/* With the lock held. Returns the note as it was. */
static struct pch_note count_use(struct pch_table *table, struct hash key)
{
    struct pch_note *note = pch_table_note(table, key), before = *note;
    note->times_seen++;
    note->last_seen = clock_now();
    return before;
}

static void recall_from_table(struct pch_use *use, struct recurrence *found)
{
    struct pch_table *table = use->table;
    if (found->longest != NO_PREFIX)
        found->family_is_old |= count_use(table, family_key(use, FAMILY_SEEN)).times_seen > 0;
    for (size_t i = use->first_wanted; i < use->prefixes.count; i++) {
        struct pch_note before = count_use(table, identity_of(use, i));
        found->first_new = before.times_seen > 0 && i >= found->first_new ? i + 1 : found->first_new;
        if (!weighs(use, i, LIGHT_BYTES))
            continue;
        struct pch_note *of_key = pch_table_note(table, key_of(use, i));
        of_key->plain_ns = clock_now() - use->start;
        bool recurs = before.times_seen >= (weighs(use, i, HEAVY_BYTES) ? 1 : LIGHT_TIMES) &&
                      pch_table_has_room(table, before.last_seen);
        if ((recurs || i == found->marked) && of_key->failures < PCH_MAX_FAILURES) {
            found->shared = i;
            /* An earlier process parsed these headers, and exited before it could save them. This one waits, once. */
            found->must_be_saved = i == found->marked && before.times_seen == 0;
        }
    }
}

/* With the lock held. The wait has the compile's own time limit, since the maker has. */
static void wait_until_saved(struct pch_use *use)
{
    const struct pch_thread *maker;
    while ((maker = use->table->thread) && !maker->finished && maker->making.keeping != KEEPING_NOT_HERE &&
           !is_cancelled(use))
        pch_table_await_change(use->table);
}

/* With the lock held. */
static void take_back_guess(struct pch_use *use, size_t wanted)
{
    struct pch_table *table = use->table;
    struct pch_thread *guess = table->thread;
    if (!use->started_thread || has_burst_maker(use) ||
        (wanted != NO_PREFIX && hash_equal(guess->making.order.key, key_of(use, wanted))))
        return;
    guess->cancelled = true;
    while (wanted != NO_PREFIX && table->thread == guess && !guess->finished)
        pch_table_await_change(table);
    use->started_thread = false;
}

/* With the lock held. Returns a thread to join, or NULL. */
static struct pch_thread *plan_next(struct pch_use *use, struct recurrence *found)
{
    struct pch_table *table = use->table;
    size_t wanted = found->shared;
    if (found->family_is_old && found->first_new <= found->longest) {
        count_use(table, family_key(use, FAMILY_VARIES));
        take_back_guess(use, wanted);
    } else if (wanted == NO_PREFIX && found->longest != NO_PREFIX && use->guessing == GUESS_ALLOWED &&
               (use->started_thread || table_allows_guess(use, found->longest))) {
        wanted = found->longest;
    }
    if (wanted == NO_PREFIX)
        return NULL;
    bool is_ordered = use->started_thread;
    if (has_burst_maker(use))
        is_ordered = wanted <= use->for_burst && (!table->thread->ended || table->thread->ended > use->start);
    struct pch_thread *previous = is_ordered ? NULL : start_maker(use, wanted);
    if (table->common->options.directory && (found->must_be_saved || table->common->waits_for_pch))
        wait_until_saved(use);
    return previous;
}

static void explain_what_varies(const struct pch_use *use, size_t index)
{
    const struct pch_prefix *prefix = &use->prefixes.list[index];
    size_t first =
        index > 0 && prefix[-1].file == prefix->file && prefix[-1].include ? prefix[-1].include->next_line : 1;
    common_log(
        use->table->common, KILN_LOG_INFO,
        "%s gets no precompiled header: its heavy includes follow something that differs between compiles, in or "
        "through lines %zu to %zu of %s. Put that after them",
        use->request->input->name, first, prefix->include ? prefix->include->line : 1, prefix->file->shown);
}

/* With the lock held. */
static void give_back(struct pch_use *use, enum pch_outcome outcome, bool is_broken)
{
    struct pch_table *table = use->table;
    struct pch_entry *entry = (struct pch_entry *)use->header;
    if (outcome == PCH_SERVED) {
        table->unused_count -= !entry->was_used;
        entry->was_used = true;
        entry->last_used = clock_now();
        pch_table_note(table, entry->pch.label.key)->failures = 0;
        if (use->for_burst != NO_PREFIX)
            pch_table_note(table, burst_key(use))->times_seen = 0;
        DL_DELETE(table->entries, entry);
        DL_PREPEND(table->entries, entry);
    } else if (is_broken && !entry->dropped) {
        pch_table_note(table, entry->pch.label.key)->failures++;
        pch_table_drop(table, entry);
    }
    entry->users--;
}

void pch_use_end(struct pch_use *use, enum pch_outcome outcome, bool compiled)
{
    struct pch_table *table = use->table;
    struct pch_thread *previous = NULL;
    struct recurrence found = {NO_PREFIX, NO_PREFIX, use->first_wanted, NO_PREFIX, false, false};
    bool is_broken = use->header && compiled && outcome == PCH_REFUSED;
    bool learns = compiled && use->first_wanted < use->prefixes.count;
    if (learns) {
        pch_prefixes_weigh(&use->prefixes, use->request->watch);
        found.longest = longest_of(use, HEAVY_BYTES);
    }
    if (found.longest != NO_PREFIX)
        recall_from_disk(use, &found);
    else if (learns)
        recall_light_from_disk(use, &found);
    if (is_broken && use->header->name.text[0])
        pch_disk_reject(use->header);
    if (compiled && outcome != PCH_SERVED && found.longest == NO_PREFIX)
        pch_use_explain(table->common, use->request,
                        use->obstacle ? use->obstacle
                        : use->header ? "the one that was made for it did not serve"
                                      : "its heavy includes lie within a conditional or a declaration, or after "
                                        "#pragma nv_hdrstop");

    mutex_lock(&table->lock);
    table->compiling--;
    if (use->header)
        give_back(use, outcome, is_broken);
    if (learns) {
        recall_from_table(use, &found);
        previous = plan_next(use, &found);
    }
    /* If every compile that wanted this header was cancelled, stop making it. The header may be what hung. */
    if ((use->started_thread || has_burst_maker(use)) && is_cancelled(use) && table->compiling + table->choosing == 0 &&
        pch_table_note(table, table->thread->making.order.key)->plain_ns == 0)
        table->thread->cancelled = true;
    /* The rest of the burst wait for the header only a few times as long as this took. */
    if (has_burst_maker(use) && !use->header && !is_cancelled(use))
        pch_table_note(table, table->thread->making.order.key)->plain_ns = clock_now() - use->start;
    pch_table_unlock(table);
    pch_thread_join(previous);

    if (found.family_is_old && found.first_new <= found.longest) {
        pch_disk_mark_seen(table->common, family_key(use, FAMILY_VARIES));
        if (found.shared == NO_PREFIX && !use->header)
            explain_what_varies(use, found.first_new);
    }
    pch_prefixes_free(&use->prefixes);
}
