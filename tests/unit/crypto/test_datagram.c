#include "crypto/datagram.h"
#include "crypto/hash.h"
#include "tests/unit/unit.h"

static const struct mesh_key key = {{1}}, other_key = {{2}};
static const struct node_id sender_id = {{3}}, receiver_id = {{4}};
static struct sealer sender, receiver;

static int set_up(void **state)
{
    (void)state;
    sealer_set_key(&sender, &key, &sender_id);
    sealer_set_key(&receiver, &key, &receiver_id);
    return crypto_start(NULL);
}

static int tear_down(void **state)
{
    (void)state;
    sealer_free(&sender);
    sealer_free(&receiver);
    return 0;
}

static struct buf seal(void)
{
    struct buf datagram = {0};
    datagram_seal(&sender, span_of_text("news"), &datagram);
    return datagram;
}

static enum datagram_verdict open_at(struct sealer *sealer, struct span datagram)
{
    struct buf payload = {0};
    struct node_id from;
    enum datagram_verdict verdict = datagram_open(sealer, datagram, &from, &payload);
    assert_string_equal(buf_text(&payload), verdict == DATAGRAM_ACCEPTED ? "news" : "");
    assert_true(verdict != DATAGRAM_ACCEPTED || node_id_equal(&from, &sender_id));
    buf_free(&payload);
    return verdict;
}

static void any_change_or_another_key_is_refused(void **state)
{
    (void)state;
    struct buf datagram = seal();
    assert_int_equal(datagram.size, DATAGRAM_OVERHEAD + 4);
    for (size_t i = 0; i < datagram.size; i++) {
        assert_int_equal(open_at(&receiver, span_of(datagram.data, i)), DATAGRAM_FOREIGN);
        datagram.data[i] ^= 1;
        assert_int_equal(open_at(&receiver, buf_span(&datagram)), DATAGRAM_FOREIGN);
        datagram.data[i] ^= 1;
    }
    assert_int_equal(open_at(&receiver, buf_span(&datagram)), DATAGRAM_ACCEPTED);
    sealer_set_key(&receiver, &other_key, &receiver_id);
    assert_int_equal(open_at(&receiver, buf_span(&datagram)), DATAGRAM_FOREIGN);
    buf_free(&datagram);
}

static void each_is_accepted_once_even_out_of_order(void **state)
{
    (void)state;
    struct buf datagrams[64];
    for (size_t i = 0; i < COUNT_OF(datagrams); i++) {
        sender.counter += 1000; /* those went to others */
        datagrams[i] = seal();
    }
    for (size_t i = 0; i < COUNT_OF(datagrams); i++) {
        assert_int_equal(open_at(&receiver, buf_span(&datagrams[i ^ 7])), DATAGRAM_ACCEPTED);
        assert_int_equal(open_at(&receiver, buf_span(&datagrams[i ^ 7])), DATAGRAM_REPLAYED);
    }
    for (size_t i = 0; i < COUNT_OF(datagrams); i++) {
        assert_int_equal(open_at(&receiver, buf_span(&datagrams[i])), DATAGRAM_REPLAYED);
        assert_int_equal(open_at(&sender, buf_span(&datagrams[i])), DATAGRAM_REPLAYED);
        buf_free(&datagrams[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(any_change_or_another_key_is_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(each_is_accepted_once_even_out_of_order, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
