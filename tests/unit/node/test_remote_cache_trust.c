/* What a remote cache refuses to take, and to give. */
#include "node/io/send.h"
#include "tests/unit/node/cache_cluster.h"

static bool is_acknowledged, is_closed;
static size_t wanted;

static void on_reply(void *context, const wire_value *message, struct span bytes)
{
    (void)context, (void)bytes;
    wanted = wire_count(WIRE_READ(cache_want, message).places);
    is_acknowledged = true;
}

static void on_closed(void *context, const char *why)
{
    (void)context, (void)why;
    is_closed = true;
}

/* Sends pc0 the message on a connection of its own, and frees it. */
static bool is_accepted(const struct pc *from, struct buf *message)
{
    static const struct channel_callbacks callbacks = {.received = on_reply, .closed = on_closed};
    struct channel *channel = channel_connect(&loop, &pcs[0].member.address, &from->credentials);
    is_acknowledged = is_closed = false;
    channel_listen(channel, &callbacks, NULL);
    send_and_free(channel, message);
    RUN_UNTIL(is_acknowledged || is_closed);
    if (!is_closed)
        channel_close(channel);
    return is_acknowledged;
}

static bool chunk_is_accepted(const struct pc *from, uint64_t size, struct span data)
{
    struct buf message = {0};
    WIRE_BEGIN(&message, chunk, .size = size, .data = data);
    return is_accepted(from, &message);
}

/* It names `named` as its publisher. */
static struct buf make_record(const struct identity *signer, const struct identity *named)
{
    struct sample sample = sample_make(0, 0);
    struct identity publisher = *signer;
    struct cache_record record;
    struct buf bytes = {0};
    publisher.public_key = named->public_key;
    assert_true(cache_record_make(&record, &sample.entry, &publisher, &bytes));
    sample_free(&sample);
    return bytes;
}

static void a_guest_cannot_publish(void **state)
{
    (void)state;
    pcs_start(0, 2);
    pc_start(&pcs[2], true);
    for (unsigned type = CACHE_ANNOUNCE; type <= CACHE_OFFER; type++) {
        for (size_t from = 1; from <= 2; from++) {
            struct buf message = {0};
            wire_begin_message(&message, type);
            assert_int_equal(is_accepted(&pcs[from], &message), from == 1);
        }
    }
    struct buf record = make_record(&pcs[2].identity, &pcs[2].identity);
    assert_false(chunk_is_accepted(&pcs[2], record.size, buf_span(&record)));
    buf_free(&record);
    pc_publish(&pcs[2], 0, 0);
    assert_int_equal(pcs[2].remote_cache->channel_count, 0);
    assert_true(pc_holds(&pcs[2], 0, 0) && count_replicas(0, 0) == 1);
}

static void a_bad_push_is_refused(void **state)
{
    (void)state;
    pcs_start(0, 2);
    struct buf forged = make_record(&pcs[1].identity, &pcs[0].identity);
    struct buf good = make_record(&pcs[1].identity, &pcs[1].identity);
    assert_false(chunk_is_accepted(&pcs[1], forged.size, buf_span(&forged)));
    assert_false(chunk_is_accepted(&pcs[1], good.size - 1, buf_span(&good)));
    assert_false(chunk_is_accepted(&pcs[1], good.size - 1, span_of(good.data, good.size - 1)));
    assert_false(chunk_is_accepted(&pcs[1], CACHE_RECORD_MOST + 1, buf_span(&good)));
    assert_false(pc_holds(&pcs[0], 0, 0));
    assert_true(chunk_is_accepted(&pcs[1], good.size, buf_span(&good)));
    assert_true(pc_holds(&pcs[0], 0, 0));
    buf_free(&forged);
    buf_free(&good);
}

static void a_index_node_wants_only_what_nobody_else_holds(void **state)
{
    (void)state;
    struct buf tags = {0}, message = {0};
    pcs_start(0, 2);
    pc_publish(&pcs[0], 0, 0);
    for (unsigned variant = 0; variant < 3; variant++) {
        struct sample sample = sample_make(0, variant);
        location_tag_append(&tags, location_tag_of(&sample.entry.key, &sample.entry.id));
        sample_free(&sample);
    }
    struct wire_out out = wire_begin_message(&message, CACHE_OFFER);
    WIRE_PUT(&out, cache_tags, .tags = buf_span(&tags));
    assert_true(is_accepted(&pcs[1], &message));
    assert_int_equal(wanted, 2);
    buf_free(&tags);
}

static void a_fetched_result_needs_a_good_signature(void **state)
{
    (void)state;
    pcs_start(0, 1);
    pc_start(&pcs[1], true);
    for (unsigned is_good = 0; is_good <= 1; is_good++) {
        struct buf bytes = make_record(&pcs[!is_good].identity, &pcs[0].identity);
        struct cache_record record;
        assert_true(cache_record_parse(&record, buf_span(&bytes)));
        assert_true(storage_share(remote_cache_storage(pcs[0].remote_cache), &record, true));
        assert_int_equal(count_findable(&pcs[1], 1, 0), is_good);
        buf_free(&bytes);
    }
}

static void a_blocked_nodes_results_are_dropped_and_refused(void **state)
{
    (void)state;
    pcs_start(0, 2);
    pc_publish(&pcs[1], 0, 0);
    RUN_UNTIL(pc_holds(&pcs[0], 0, 0));
    remote_cache_block(pcs[0].remote_cache, &pcs[1].identity.id);
    assert_int_equal(count_findable(&pcs[0], 1, 0), 0);
    struct buf record = make_record(&pcs[1].identity, &pcs[1].identity);
    chunk_is_accepted(&pcs[1], record.size, buf_span(&record));
    assert_int_equal(storage_trim(remote_cache_storage(pcs[0].remote_cache), UINT64_MAX).entries,
                     0);
    buf_free(&record);
}

static void a_kept_result_is_not_served(void **state)
{
    (void)state;
    struct sample sample = sample_make(0, 1);
    pcs_start(0, 1);
    pc_start(&pcs[1], true);
    pc_publish(&pcs[0], 0, 0);
    storage_keep(remote_cache_storage(pcs[0].remote_cache), &sample.entry);
    assert_int_equal(count_findable(&pcs[1], 1, 0), 1);
    assert_int_equal(count_findable(&pcs[1], 1, 1), 0);
    sample_free(&sample);
}

static void a_node_that_is_switched_off_neither_asks_nor_serves(void **state)
{
    (void)state;
    pcs_start(0, 1);
    pc_start(&pcs[1], true);
    pc_publish(&pcs[0], 0, 0);
    assert_int_equal(count_findable(&pcs[1], 1, 0), 1);
    remote_cache_allow(pcs[1].remote_cache, false, false);
    assert_int_equal(count_findable(&pcs[1], 1, 0), 0);
    assert_int_equal(pcs[1].remote_cache->channel_count, 0);
    remote_cache_allow(pcs[1].remote_cache, true, true);
    assert_int_equal(count_findable(&pcs[1], 1, 0), 1);
    remote_cache_allow(pcs[0].remote_cache, false, false);
    pc_publish(&pcs[0], 0, 1);
    assert_int_equal(count_findable(&pcs[1], 1, 0), 0);
    struct buf ping = {0};
    wire_begin_message(&ping, CACHE_PING);
    assert_false(is_accepted(&pcs[1], &ping));
    remote_cache_allow(pcs[0].remote_cache, true, true);
    RUN_UNTIL((turn(), count_findable(&pcs[1], 1, 0)));
    assert_int_equal(count_findable(&pcs[1], 1, 1), 0);
}

static void counts_survive_a_restart(void **state)
{
    (void)state;
    pcs_start(0, 1);
    remote_cache_count(pcs[0].remote_cache, CACHE_HIT_ON_PEER);
    remote_cache_count(pcs[0].remote_cache, CACHE_MISS);
    remote_cache_count(pcs[0].remote_cache, CACHE_MISS);
    pc_stop(&pcs[0]);
    pcs_start(0, 1);
    struct storage_counts counts = remote_cache_counts(pcs[0].remote_cache);
    assert_true(counts.hits_here == 0 && counts.hits_on_peers == 1 && counts.misses == 2);
}

#define IN_CLUSTER(test)                                                                           \
    cmocka_unit_test_setup_teardown(test, cache_cluster_set_up, cache_cluster_tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_CLUSTER(a_guest_cannot_publish),
        IN_CLUSTER(a_bad_push_is_refused),
        IN_CLUSTER(a_index_node_wants_only_what_nobody_else_holds),
        IN_CLUSTER(a_fetched_result_needs_a_good_signature),
        IN_CLUSTER(a_blocked_nodes_results_are_dropped_and_refused),
        IN_CLUSTER(a_kept_result_is_not_served),
        IN_CLUSTER(a_node_that_is_switched_off_neither_asks_nor_serves),
        IN_CLUSTER(counts_survive_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
