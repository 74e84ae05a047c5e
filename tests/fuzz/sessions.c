/* What a stranger and a member can say as a connection opens. */
#include "base/frame.h"
#include "node/io/handshake.h"
#include "tests/fuzz/fuzz.h"

static const struct mesh_key key = {{1}};
static struct identity identity;
static const struct channel_credentials credentials = {&key, &identity, .name = "pc"};

/* One pair serves all inputs, since a handshake is slow. */
static struct handshake client, server;
static struct buf client_hello;

static void shake_hands(void)
{
    struct buf to_server = {0}, to_client = {0}, server_hello = {0};
    if (server.tls)
        return;
    identity_generate(&identity);
    handshake_start(&client, &credentials, true, &to_server, NULL);
    handshake_start(&server, &credentials, false, &to_client, NULL);
    for (int round = 0; round < 4; round++) {
        handshake_receive(&server, buf_span(&to_server), &client_hello, &to_client, NULL);
        buf_free(&to_server);
        handshake_receive(&client, buf_span(&to_client), &server_hello, &to_server, NULL);
        buf_free(&to_client);
    }
    buf_free(&to_server);
    buf_free(&server_hello);
}

static void seed_hello(struct buf *out)
{
    shake_hands();
    buf_append(out, client_hello.data + FRAME_HEADER, client_hello.size - FRAME_HEADER);
}

static bool run_hello(const wire_value *map, struct buf *again)
{
    shake_hands();
    if (handshake_read_hello(&server, map, NULL))
        return false;
    assert(node_id_equal(&server.peer.id, &identity.id));
    fuzz_check_printable(server.peer.name);
    return true;
}

static void seed_stranger(struct buf *out)
{
    struct handshake handshake = {0};
    handshake_start(&handshake, &credentials, true, out, NULL);
    handshake_end(&handshake);
}

static bool run_stranger(struct span input, struct buf *again)
{
    struct handshake handshake = {0};
    struct buf plain = {0}, answer = {0};
    handshake_start(&handshake, &credentials, false, &answer, NULL);
    bool is_accepted = !handshake_receive(&handshake, input, &plain, &answer, NULL);
    assert(!plain.size && !tls_is_ready(handshake.tls));
    buf_free(&plain);
    buf_free(&answer);
    handshake_end(&handshake);
    return is_accepted;
}

static void seed_label(struct buf *out)
{
    struct ticket ticket;
    ticket_issue(&ticket, &key, "ada", 2000000000);
    ticket_write_label(&ticket, out);
}

static bool run_label(struct span input, struct buf *again)
{
    struct ticket ticket;
    if (!ticket_read_label(&ticket, input))
        return false;
    fuzz_check_printable(ticket.name);
    ticket_derive_secret(&ticket, &key);
    ticket_seconds_left(&ticket, 1900000000);
    ticket_write_label(&ticket, again);
    /* Two labels for one ticket would share a secret. */
    assert(span_equal(input, buf_span(again)));
    return true;
}

const struct parser fuzz_sessions[] = {
    {"hello", .run_map = run_hello, .seed = seed_hello},
    {"stranger", run_stranger, .seed = seed_stranger},
    {"ticket", run_label, .seed = seed_label},
    {0},
};
