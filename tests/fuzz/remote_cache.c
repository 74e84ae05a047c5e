/* The cache's connections, both ways: answers to a node's lookups and offers, and its clients. */
#include "node/io/chunk.h"
#include "node/remote_cache/protocol.h"
#include "tests/fuzz/fake_node.h"
#include "toolchain/cache/cache_entry.h"

/* For STEP_ACT */
enum {
    ACT_LOOKUP = 1, /* "claim" */
    ACT_END,        /* "published" */
    ACT_PUBLISH,
};

RECORD(lookup_act, (uint64_t, which), (bool, claim), (bool, published));

/* Its manifest is its id. */
static const struct cache_entry entry = {
    {{1}}, {{2}}, {entry.id.bytes, sizeof entry.id}, {(const uint8_t *)"sealed", 6}};

static struct remote_lookup *lookups[4];
static bool has_found;

static bool on_check(void *context, struct span manifest, struct hash *id)
{
    if (manifest.size < sizeof *id)
        return false;
    memcpy(id, manifest.data, sizeof *id);
    return true;
}

static bool on_found(void *context, const struct cache_entry *found, const char *node)
{
    /* Nothing else bears a signature. */
    assert(span_equal(found->sealed, entry.sealed));
    *(struct remote_lookup **)context = NULL;
    return has_found = true;
}

static void on_missed(void *context)
{
    assert(*(struct remote_lookup **)context);
}

static void end_lookup(struct remote_lookup **lookup, bool is_published)
{
    if (*lookup)
        remote_lookup_end(*lookup, is_published);
    *lookup = NULL;
}

static void act(const wire_value *message)
{
    static const struct remote_lookup_callbacks callbacks = {on_check, on_found, on_missed};
    struct remote_cache *remote_cache = fake_node_work->remote_cache;
    struct lookup_act fields = WIRE_READ(lookup_act, message);
    struct remote_lookup **lookup = &lookups[fields.which % COUNT_OF(lookups)];
    uint64_t type = wire_type(message);
    if (type == ACT_LOOKUP || type == ACT_END)
        end_lookup(lookup, fields.published);
    if (type == ACT_LOOKUP)
        *lookup = remote_lookup_start(remote_cache, &entry.key, fields.claim, &callbacks, lookup);
    else if (type == ACT_PUBLISH)
        remote_cache_publish(remote_cache, &entry);
    else
        fake_node_act(message);
}

static void end_lookups(void)
{
    for (size_t i = 0; i < COUNT_OF(lookups); i++)
        end_lookup(&lookups[i], false);
}

static void play(struct span input)
{
    has_found = false;
    fake_node_play(input, (struct play_hooks){.act = act, .finish = end_lookups});
}

static bool run_lookup(struct span input, struct buf *again)
{
    play(input);
    return has_found;
}

static bool run_repair(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(CACHE_OFFER);
}

static bool run_server(struct span input, struct buf *again)
{
    play(input);
    return fake_channel_has_sent(CACHE_WAKE) && fake_channel_has_sent(CHUNK) &&
           fake_channel_has_sent(CACHE_WANT);
}

/* Seeds */

/* With the fields of most types. */
static struct wire_out seed_message(struct buf *out, enum step kind, unsigned sent, unsigned nth,
                                    unsigned type)
{
    struct wire_out message = seed_step(out, kind, sent, nth, type);
    wire_put_uint(&message, WIRE_KEY(cache_look, lookup), 1);
    wire_put_bytes(&message, "key", span_of(&entry.key, sizeof entry.key));
    wire_put_bytes(&message, "id", span_of(&entry.id, sizeof entry.id));
    wire_put_bytes(&message, WIRE_KEY(cache_absent, replicas),
                   span_of(&fuzz_identity(1)->id, sizeof(struct node_id)));
    wire_put_bool(&message, "claim", true);
    wire_put_text(&message, "tags", "0123456789ab");
    return message;
}

static void seed_record(struct buf *out, unsigned sent, unsigned nth)
{
    struct cache_record record;
    struct buf bytes = {0};
    cache_record_make(&record, &entry, fuzz_identity(0), &bytes);
    for (size_t at = 0, half = bytes.size / 2 + 1; at < bytes.size; at += half) {
        struct wire_out chunk = seed_step(out, STEP_SAY, sent, nth, CHUNK);
        wire_put_uint(&chunk, "id", 1);
        wire_put_uint(&chunk, "size", bytes.size);
        wire_put_bytes(&chunk, "data", span_of(bytes.data + at, MIN_OF(half, bytes.size - at)));
    }
    buf_free(&bytes);
}

static void seed_lookup(struct buf *out)
{
    struct wire_out message = seed_message(out, STEP_ACT, 0, 0, ACT_LOOKUP);
    wire_put_uint(&message, "which", 0);
    for (unsigned nth = 0; nth < FUZZ_PEERS; nth++) {
        message = seed_message(out, STEP_SAY, CACHE_LOOK, nth, CACHE_MANIFESTS);
        wire_put_bool(&message, "busy", true);
        struct wire_out manifests = wire_put_array(&message, "manifests");
        wire_put_bytes(&manifests, NULL, entry.manifest);
    }
    message = seed_message(out, STEP_SAY, CACHE_LOOK, 0, CACHE_WAKE);
    wire_put_bool(&message, WIRE_KEY(cache_wake, runs_next), true);
    seed_message(out, STEP_SAY, CACHE_FETCH, 0, CACHE_ABSENT);
    seed_record(out, CACHE_FETCH, 1);
}

static void seed_repair(struct buf *out)
{
    seed_step(out, STEP_ACT, 0, 0, ACT_PUBLISH);
    for (int round = 0; round < 4; round++) {
        for (unsigned nth = 0; round < 2 && nth < FUZZ_PEERS; nth++)
            seed_step(out, STEP_SAY, 0, nth, CACHE_ACK);
        seed_step(out, STEP_WAIT, 0, 8, 0);
    }
    struct wire_out want = seed_step(out, STEP_SAY, CACHE_OFFER, 0, CACHE_WANT);
    struct wire_out places = wire_put_array(&want, "places");
    wire_put_uint(&places, NULL, 0);
    seed_step(out, STEP_WAIT, 0, 4, 0);
    struct wire_out news = seed_step(out, STEP_ACT, 0, 0, ACT_MEMBER);
    wire_put_uint(&news, "peer", 1);
    wire_put_uint(&news, "state", MEMBER_LEFT);
    seed_step(out, STEP_WAIT, 0, 20, 0);
}

static void seed_server(struct buf *out)
{
    for (unsigned peer = 0; peer < FUZZ_PEERS; peer++)
        seed_message(out, STEP_CALL, 0, peer, CACHE_LOOK);
    seed_message(out, STEP_SAY, CACHE_MANIFESTS, 0, CACHE_END);
    seed_record(out, CACHE_MANIFESTS, 1);
    for (unsigned type = CACHE_PING; type <= CACHE_OFFER; type++)
        seed_message(out, STEP_SAY, CACHE_MANIFESTS, 0, type);
}

const struct parser fuzz_remote_cache[] = {
    {"lookup", run_lookup, .seed = seed_lookup},
    {"repair", run_repair, .seed = seed_repair},
    {"server", run_server, .seed = seed_server},
    {0},
};
