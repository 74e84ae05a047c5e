#include "tests/unit/unit.h"

#include <string.h>

#include "crypto/hash.h"
#include "crypto/ticket.h"

static const struct mesh_key key = {{1}}, other_key = {{2}};

static bool opens(const struct ticket *ticket, struct span label, const struct mesh_key *with)
{
    struct ticket read;
    if (!ticket_read_label(&read, label))
        return false;
    ticket_derive_secret(&read, with);
    return !memcmp(read.secret, ticket->secret, sizeof read.secret);
}

static void the_secret_follows_from_the_key_and_every_bit_of_the_label(void **state)
{
    (void)state;
    struct ticket ticket;
    struct buf label = {0};
    ticket_issue(&ticket, &key, "zoë", UINT64_C(5000000000));
    ticket_write_label(&ticket, &label);
    assert_true(opens(&ticket, buf_span(&label), &key));
    assert_false(opens(&ticket, buf_span(&label), &other_key));
    for (size_t bit = 0; bit < 8 * label.size; bit++) {
        assert_false(opens(&ticket, span_of(label.data, bit / 8), &key));
        label.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(opens(&ticket, buf_span(&label), &key));
        label.data[bit / 8] ^= (uint8_t)(1 << bit % 8);
    }
    for (size_t i = 0; i < LIMIT_NAME; i++)
        buf_append(&label, "x", 1);
    assert_false(ticket_read_label(&ticket, buf_span(&label)));
    buf_free(&label);
}

static void namesakes_have_different_secrets(void **state)
{
    (void)state;
    struct ticket one, other;
    ticket_issue(&one, &key, "guest", 1000);
    ticket_issue(&other, &key, "guest", 1000);
    assert_memory_not_equal(one.secret, other.secret, sizeof one.secret);
}

static void a_clock_that_is_ahead_is_allowed_for(void **state)
{
    (void)state;
    struct ticket ticket;
    ticket_issue(&ticket, &key, "guest", ticket_expiry(1000, 8 * 3600));
    assert_int_equal(ticket_seconds_left(&ticket, 1000 + 8 * 3600), 600);
    assert_int_equal(ticket_seconds_left(&ticket, 1000 + 9 * 3600), 0);
    assert_int_equal(ticket_expiry(1000, 3), 1003);
    ticket_issue(&ticket, &key, "guest", UINT64_MAX);
    assert_true(ticket_seconds_left(&ticket, UINT32_MAX) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_secret_follows_from_the_key_and_every_bit_of_the_label),
        cmocka_unit_test(namesakes_have_different_secrets),
        cmocka_unit_test(a_clock_that_is_ahead_is_allowed_for),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
