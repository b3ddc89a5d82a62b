/* The store on a Redis server. A server that fails is left alone for a while, longer each time. */
#include "store/store_kinds.h"

#include "base/table.h"
#include "store/redis/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_IDLE = 4, FIRST_BACKOFF_SECONDS = 5, MAX_DOUBLINGS = 4, DAMAGE_TOLERATED = 2 };

/* Each has its own backoff: a full server still gives hits, and one with damaged entries still needs them replaced.
 * A backoff from CONNECTING stops them all. */
enum use { CONNECTING, READING, WRITING, KEEPING_CLAIMS, USE_COUNT };

struct backoff {
    _Atomic uint64_t until;
    atomic_uint failures; /* in a row */
};

struct remote {
    struct store store;
    struct common *common;
    struct remote_url url;
    char *name;
    struct redis *_Atomic idle[MAX_IDLE];
    struct backoff backoffs[USE_COUNT];
    _Atomic uint64_t last_damaged_key;
    atomic_uint damaged_in_a_row;
};

static bool is_backing_off(const struct remote *remote, enum use use)
{
    return clock_now() < remote->backoffs[use].until || clock_now() < remote->backoffs[CONNECTING].until;
}

static void start_backoff(struct remote *remote, enum use use, const char *reason)
{
    static const char *const verbs[USE_COUNT] = {"used", "read", "written to", "asked to renew or release claims"};
    struct backoff *backoff = &remote->backoffs[use];
    unsigned failures = backoff->failures;
    unsigned seconds = FIRST_BACKOFF_SECONDS << (failures < MAX_DOUBLINGS ? failures : MAX_DOUBLINGS);
    /* The spread keeps a fleet from coming back all at once. */
    uint64_t now = clock_now(), length = seconds * SECOND + unique_token().low % (seconds * SECOND / 4);
    if (atomic_exchange(&backoff->until, now + length) > now)
        return;
    backoff->failures++;
    common_log(remote->common, failures ? KILN_LOG_INFO : KILN_LOG_WARNING, "%s will not be %s for %u s: %s",
               remote->name, verbs[use], seconds, reason);
}

static struct redis *take_idle(struct remote *remote)
{
    struct redis *redis = NULL;
    for (size_t i = 0; i < MAX_IDLE && !redis; i++)
        redis = atomic_exchange(&remote->idle[i], NULL);
    return redis;
}

static void keep_idle(struct remote *remote, struct redis *redis)
{
    for (size_t i = 0; i < MAX_IDLE && redis; i++)
        redis = atomic_exchange(&remote->idle[i], redis);
    redis_close(redis);
}

static void close_idle(struct remote *remote)
{
    for (size_t i = 0; i < MAX_IDLE; i++)
        redis_close(atomic_exchange(&remote->idle[i], NULL));
}

static bool is_from_a_replica(const struct redis_reply *reply)
{
    const char *text = buffer_text(&reply->text);
    return reply->answer == REDIS_REFUSAL &&
           (string_starts_with(text, "READONLY") || string_starts_with(text, "MASTERDOWN"));
}

/* Tries an idle connection, and then a new one if that may do better. *redis is the last, or NULL if none could be
 * made. */
static kiln_status exchange(struct remote *remote, const struct redis_command *command, struct redis **redis,
                            struct redis_reply *reply)
{
    *redis = take_idle(remote);
    if (*redis) {
        kiln_status status = redis_call(*redis, command, reply);
        /* A healthy server may have closed an idle connection. */
        bool closed = status == KILN_ERROR_UNAVAILABLE && !redis_timed_out(*redis);
        /* After a failover, old connections lead to a replica, and the server's name to the new primary. */
        bool demoted = status == KILN_OK && is_from_a_replica(reply);
        if (!closed && !demoted)
            return status;
        if (demoted)
            close_idle(remote);
        redis_close(*redis);
        buffer_free(&reply->text);
    }
    TRY(redis_open(&remote->url, redis));
    return redis_call(*redis, command, reply);
}

/* REDIS_REFUSAL stands for every kind of failure. */
static enum redis_answer call(struct remote *remote, enum use use, const struct redis_command *command,
                              struct buffer *value_or_null)
{
    if (is_backing_off(remote, use))
        return REDIS_REFUSAL;
    struct redis *redis;
    struct redis_reply reply = {0};
    kiln_status status = exchange(remote, command, &redis, &reply);
    if (status == KILN_OK && reply.answer == REDIS_REFUSAL) {
        redis_fail_refused(buffer_text(&reply.text), NULL);
        start_backoff(remote, use == READING ? CONNECTING : use, kiln_error_message());
    } else if (status == KILN_OK) {
        remote->backoffs[CONNECTING].failures = 0;
    } else if (status != KILN_ERROR_NO_MEMORY) {
        /* Redis refuses a value that is too large for it by hanging up. */
        bool refused = command->value && redis && !redis_timed_out(redis);
        start_backoff(remote, refused ? WRITING : CONNECTING, kiln_error_message());
    }
    if (status == KILN_OK)
        keep_idle(remote, redis);
    else
        redis_close(redis);
    if (value_or_null)
        *value_or_null = reply.text;
    else
        buffer_free(&reply.text);
    return status == KILN_OK ? reply.answer : REDIS_REFUSAL;
}

struct command_word {
    char text[256];
};

static struct command_word key_word(const struct remote *remote, struct key key)
{
    struct command_word word;
    snprintf(word.text, sizeof word.text, "%s%s", remote->url.prefix, key_name(key).text);
    return word;
}

/* An expired claim leaves no trace, so its holder also sets this key, which lasts until the claim is released. */
static struct command_word unreleased_word(const struct remote *remote, struct key key)
{
    struct command_word word;
    snprintf(word.text, sizeof word.text, "%s%s.open", remote->url.prefix, key_name(key).text);
    return word;
}

static struct command_word number_word(uint64_t number)
{
    struct command_word word;
    snprintf(word.text, sizeof word.text, "%llu", (unsigned long long)number);
    return word;
}

static struct command_word token_word(const struct claim_handle *handle)
{
    struct command_word word;
    hash_format(handle->token, word.text);
    return word;
}

/* One damaged entry is just replaced. Several in a row mean that the server, or the way to it, is at fault. */
static void watch_for_damage(struct remote *remote, struct key key, const struct buffer *value)
{
    struct entry entry;
    if (entry_decode(key, value->data, value->size, &entry)) {
        /* A sound index says little, as it comes before every image. */
        if (key.kind == ENTRY_IMAGE)
            remote->damaged_in_a_row = remote->backoffs[READING].failures = 0;
    } else if (atomic_exchange(&remote->last_damaged_key, key.hash.low) != key.hash.low &&
               ++remote->damaged_in_a_row > DAMAGE_TOLERATED) {
        start_backoff(remote, READING, "it returns damaged entries");
    }
}

static bool remote_get(struct store *store, struct key key, struct buffer *out)
{
    struct remote *remote = (struct remote *)store;
    struct command_word name = key_word(remote, key);
    enum redis_answer answer = call(remote, READING, &(struct redis_command){.words = {"GET", name.text}}, out);
    out->failed |= answer == REDIS_REFUSAL;
    if (answer != REDIS_SOMETHING)
        return false;
    watch_for_damage(remote, key, out);
    return true;
}

static bool remote_put(struct store *store, struct key key, const struct buffer *entry)
{
    struct remote *remote = (struct remote *)store;
    struct command_word name = key_word(remote, key), seconds = number_word(remote->url.expire_seconds);
    struct redis_command set = {{"SET", name.text, "", remote->url.expire_seconds ? "EX" : NULL, seconds.text}, entry};
    if (call(remote, WRITING, &set, NULL) != REDIS_SOMETHING)
        return false;
    remote->backoffs[WRITING].failures = 0;
    return true;
}

static enum claim_result remote_claim(struct store *store, struct claim_handle *handle)
{
    struct remote *remote = (struct remote *)store;
    /* There is no point in waiting for a result that will not be read. */
    if (is_backing_off(remote, READING))
        return CLAIM_UNAVAILABLE;
    handle->token = unique_token();
    struct command_word name = key_word(remote, handle->key), token = token_word(handle);
    struct command_word term = number_word(store_timing.lease_term / MILLISECOND);
    struct redis_command set = {.words = {"SET", name.text, token.text, "NX", "PX", term.text}};
    enum redis_answer answer = call(remote, WRITING, &set, NULL);
    if (answer != REDIS_SOMETHING)
        return answer == REDIS_NOTHING ? CLAIM_BUSY : CLAIM_UNAVAILABLE;

    struct command_word unreleased = unreleased_word(remote, handle->key);
    struct redis_command mark = {.words = {"SET", unreleased.text, "", "NX", "EX", "3600"}};
    handle->taken_over = call(remote, WRITING, &mark, NULL) == REDIS_NOTHING;
    return CLAIM_GRANTED;
}

/* This check and what follows it are separate commands, since many servers forbid scripts. The gap can only cost a
 * compile. */
static bool is_still_held(struct remote *remote, const struct claim_handle *handle)
{
    struct command_word name = key_word(remote, handle->key), token = token_word(handle);
    struct buffer holder = {0};
    bool held = call(remote, KEEPING_CLAIMS, &(struct redis_command){.words = {"GET", name.text}}, &holder) ==
                    REDIS_SOMETHING &&
                strcmp(buffer_text(&holder), token.text) == 0;
    buffer_free(&holder);
    return held;
}

static void remote_renew(struct store *store, const struct claim_handle *handle)
{
    struct remote *remote = (struct remote *)store;
    struct command_word name = key_word(remote, handle->key), term = number_word(store_timing.lease_term / MILLISECOND);
    if (is_still_held(remote, handle))
        call(remote, KEEPING_CLAIMS, &(struct redis_command){.words = {"PEXPIRE", name.text, term.text}}, NULL);
}

static void remote_release(struct store *store, const struct claim_handle *handle)
{
    struct remote *remote = (struct remote *)store;
    struct command_word name = key_word(remote, handle->key), unreleased = unreleased_word(remote, handle->key);
    if (!is_still_held(remote, handle))
        return;
    /* One key to a command, which is all that a server with hash slots accepts. */
    call(remote, KEEPING_CLAIMS, &(struct redis_command){.words = {"DEL", unreleased.text}}, NULL);
    call(remote, KEEPING_CLAIMS, &(struct redis_command){.words = {"DEL", name.text}}, NULL);
}

static void remote_destroy(struct store *store)
{
    struct remote *remote = (struct remote *)store;
    close_idle(remote);
    remote_url_free(&remote->url);
    free(remote->name);
    free(remote);
}

kiln_status remote_store_create(struct common *common, struct store **out)
{
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return FAIL_NO_MEMORY();
    kiln_status status = remote_url_parse(common->options.remote, &remote->url);
    if (status == KILN_OK)
        remote->name = string_printf("the Redis server at %s:%u", remote->url.host, remote->url.port);
    if (!remote->name) {
        remote_destroy(&remote->store);
        return status == KILN_OK ? FAIL_NO_MEMORY() : status;
    }
    remote->common = common;
    remote->store = (struct store){.name = remote->name,
                                   .slow = true,
                                   STORE_COUNTERS(common, remote),
                                   .get = remote_get,
                                   .destroy = remote_destroy};
    if (!remote->url.read_only) {
        remote->store.put = remote_put;
        remote->store.claim = remote_claim;
        remote->store.renew = remote_renew;
        remote->store.release = remote_release;
    }
    *out = &remote->store;
    return KILN_OK;
}
