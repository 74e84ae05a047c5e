#include "tests/unit/unit.h"

#include <string.h>

#include "crypto/hash.h"
#include "crypto/tls.h"

struct end {
    struct tls *tls;
    struct buf outgoing, plain;
    struct err err;
    bool failed;
};

static const uint8_t right_key[TLS_KEY_SIZE] = {1}, wrong_key[TLS_KEY_SIZE] = {2};

static bool find_key(void *context, struct span name, uint8_t key[TLS_KEY_SIZE])
{
    memcpy(key, context, TLS_KEY_SIZE);
    return span_equal(name, span_of_text("member"));
}

static void carry(struct end *from, struct end *to, size_t piece)
{
    for (size_t at = 0; at < from->outgoing.size && !to->failed; at += piece) {
        struct span bytes = {from->outgoing.data + at, MIN_OF(piece, from->outgoing.size - at)};
        to->failed = tls_receive(to->tls, bytes, &to->plain, &to->outgoing, &to->err) != 0;
    }
    from->outgoing.size = 0;
}

static void meet(struct end *client, struct end *server, const char *name, const uint8_t *key)
{
    *client = *server = (struct end){0};
    client->tls = tls_new_client(span_of_text(name), key, &client->outgoing, NULL);
    server->tls = tls_new_server(find_key, (void *)right_key, NULL);
    assert_true(client->tls && server->tls);
    for (int round = 0; round < 2; round++) {
        carry(client, server, 1);
        carry(server, client, 7);
    }
}

static void part(struct end *client, struct end *server)
{
    struct end *ends[] = {client, server};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        tls_free(ends[i]->tls);
        buf_free(&ends[i]->outgoing);
        buf_free(&ends[i]->plain);
    }
}

static void bytes_arrive_whole_however_they_are_cut(void **state)
{
    (void)state;
    static uint8_t bytes[100000];
    static const size_t pieces[] = {1, 5, 1460, 16384, 16405, 16406, 1 << 20};
    struct end client, server;
    randombytes_buf_deterministic(bytes, sizeof bytes, right_key);
    meet(&client, &server, "member", right_key);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        struct end *from = i % 2 ? &client : &server, *to = i % 2 ? &server : &client;
        assert_int_equal(tls_send(from->tls, span_of(bytes, sizeof bytes), &from->outgoing, NULL),
                         0);
        assert_null(memmem(from->outgoing.data, from->outgoing.size, bytes, 16));
        carry(from, to, pieces[i]);
        assert_true(span_equal(buf_span(&to->plain), span_of(bytes, sizeof bytes)));
        to->plain.size = 0;
    }
    part(&client, &server);
}

static void the_binding_belongs_to_one_connection(void **state)
{
    (void)state;
    struct end client, server, other_client, other_server;
    meet(&client, &server, "member", right_key);
    meet(&other_client, &other_server, "member", right_key);
    assert_true(span_equal(tls_binding(client.tls), tls_binding(server.tls)));
    assert_false(span_equal(tls_binding(client.tls), tls_binding(other_client.tls)));
    part(&client, &server);
    part(&other_client, &other_server);
}

static void assert_refused(const char *name, const uint8_t *key)
{
    struct end client, server;
    meet(&client, &server, name, key);
    assert_true(client.failed && server.failed);
    assert_false(tls_is_ready(client.tls) || tls_is_ready(server.tls));
    assert_non_null(strstr(server.err.text, "another key"));
    assert_non_null(strstr(client.err.text, "another key"));
    part(&client, &server);
}

static void a_wrong_key_or_key_name_is_refused(void **state)
{
    (void)state;
    assert_refused("member", wrong_key);
    assert_refused("stranger", right_key);
}

static void a_damaged_record_yields_nothing(void **state)
{
    (void)state;
    struct end client, server;
    meet(&client, &server, "member", right_key);
    assert_int_equal(tls_send(client.tls, span_of_text("object"), &client.outgoing, NULL), 0);
    client.outgoing.data[7] ^= 1;
    carry(&client, &server, 100);
    assert_true(server.failed);
    assert_int_equal(server.plain.size, 0);
    part(&client, &server);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bytes_arrive_whole_however_they_are_cut),
        cmocka_unit_test(the_binding_belongs_to_one_connection),
        cmocka_unit_test(a_wrong_key_or_key_name_is_refused),
        cmocka_unit_test(a_damaged_record_yields_nothing),
    };
    return crypto_start(NULL) ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
