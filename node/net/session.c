#include "node/net/session.h"

#include <inttypes.h>

#include "base/frame.h"
#include "base/vitals.h"

#define MEMBER_KEY_NAME "member"

static bool find_key(void *context, struct span key_name, uint8_t key[TLS_KEY_SIZE])
{
    const struct session *session = context;
    if (!span_equal(key_name, span_of_text(MEMBER_KEY_NAME)))
        return false;
    mesh_key_derive(&session->key, "mesh tls", key_name, key);
    return true;
}

int session_start(struct session *session, const struct channel_credentials *credentials,
                  bool is_client, struct buf *to_peer, struct err *err)
{
    if (!credentials->key)
        return err_set(err, "this node has not joined a mesh");
    session->key = *credentials->key;
    session->identity = credentials->identity;
    session->is_client = is_client;
    text_copy(session->name, sizeof session->name, credentials->name);
    if (is_client) {
        struct span key_name = span_of_text(MEMBER_KEY_NAME);
        uint8_t key[TLS_KEY_SIZE];
        find_key(session, key_name, key);
        session->tls = tls_new_client(key_name, key, to_peer, err);
        sodium_memzero(key, sizeof key);
    } else {
        session->tls = tls_new_server(find_key, session, err);
    }
    return session->tls ? 0 : -1;
}

void session_end(struct session *session)
{
    tls_free(session->tls);
    sodium_memzero(session, sizeof *session);
}

/* The role is signed so that a hello cannot be sent back to its author. */
static const char *hello_purpose(bool from_client)
{
    return from_client ? "mesh client hello" : "mesh server hello";
}

static int say_hello(struct session *session, struct buf *to_peer, struct err *err)
{
    const struct identity *identity = session->identity;
    struct signature signature =
        identity_sign(identity, hello_purpose(session->is_client), tls_binding(session->tls));
    struct buf hello = {0}, frame = {0};
    struct wire_out out = wire_begin(&hello);
    wire_put_uint(&out, "v", PROTOCOL_VERSION);
    wire_put_text(&out, "name", session->name);
    wire_put_bytes(&out, "key", span_of(&identity->public_key, sizeof identity->public_key));
    wire_put_bytes(&out, "signature", span_of(&signature, sizeof signature));
    frame_append(&frame, buf_span(&hello));
    int status = tls_send(session->tls, buf_span(&frame), to_peer, err);
    buf_free(&hello);
    buf_free(&frame);
    return status;
}

int session_receive(struct session *session, struct span from_peer, struct buf *plain,
                    struct buf *to_peer, struct err *err)
{
    bool was_ready = tls_is_ready(session->tls);
    if (tls_receive(session->tls, from_peer, plain, to_peer, err))
        return -1;
    return !was_ready && tls_is_ready(session->tls) ? say_hello(session, to_peer, err) : 0;
}

int session_read_hello(struct session *session, const wire_value *hello, struct err *err)
{
    uint64_t version = wire_uint(hello, "v");
    if (version != PROTOCOL_VERSION)
        return err_set(err,
                       "the peer speaks protocol version %" PRIu64
                       " and this node version %d: install the same release of mesh on both",
                       version, PROTOCOL_VERSION);
    struct channel_peer peer = {.address = session->peer.address};
    struct signature signature;
    if (!wire_text(hello, "name", peer.name, sizeof peer.name) ||
        !wire_exact(hello, "key", &peer.public_key, sizeof peer.public_key) ||
        !wire_exact(hello, "signature", &signature, sizeof signature))
        return err_set(err, "the peer's hello is malformed");
    if (!signature_is_valid(&signature, &peer.public_key, hello_purpose(!session->is_client),
                            tls_binding(session->tls)))
        return err_set(err, "the peer's hello has a wrong signature");
    text_make_printable(peer.name);
    peer.id = node_id_of(&peer.public_key);
    session->peer = peer;
    return 0;
}
