#include "node/io/handshake.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "base/frame.h"
#include "base/node_status.h"

#define MEMBER_KEY_NAME "member"

/* An expired ticket still gets through the handshake, so that the guest can be told the cause. */
static bool find_key(void *context, struct span key_name, uint8_t key[TLS_KEY_SIZE])
{
    struct session *session = context;
    session->serves_guest = !span_equal(key_name, span_of_text(MEMBER_KEY_NAME));
    if (!session->serves_guest) {
        mesh_key_derive(&session->key, "mesh tls", key_name, key);
        return true;
    }
    if (!ticket_read_label(&session->ticket, key_name))
        return false;
    ticket_derive_secret(&session->ticket, &session->key);
    memcpy(key, session->ticket.secret, TLS_KEY_SIZE);
    return true;
}

static struct tls *call_as_member(struct session *session, struct buf *to_peer, struct err *err)
{
    struct span key_name = span_of_text(MEMBER_KEY_NAME);
    uint8_t key[TLS_KEY_SIZE];
    find_key(session, key_name, key);
    struct tls *tls = tls_new_client(key_name, key, to_peer, err);
    sodium_memzero(key, sizeof key);
    return tls;
}

static struct tls *call_as_guest(const struct ticket *ticket, struct buf *to_peer, struct err *err)
{
    struct buf label = {0};
    ticket_write_label(ticket, &label);
    struct tls *tls = tls_new_client(buf_span(&label), ticket->secret, to_peer, err);
    buf_free(&label);
    return tls;
}

int session_start(struct session *session, const struct channel_credentials *credentials,
                  bool is_client, struct buf *to_peer, struct err *err)
{
    session->identity = credentials->identity;
    session->is_client = is_client;
    if (!credentials->key && !(is_client && credentials->ticket))
        return err_set(err, "this node has not joined a mesh");
    text_copy(session->name, sizeof session->name, credentials->name);
    if (credentials->key) {
        session->key = *credentials->key;
        session->tls = is_client ? call_as_member(session, to_peer, err)
                                 : tls_new_server(find_key, session, err);
    } else {
        session->tls = call_as_guest(credentials->ticket, to_peer, err);
    }
    return session->tls ? 0 : -1;
}

uint64_t session_seconds_left(const struct session *session)
{
    return ticket_seconds_left(&session->ticket, (uint64_t)time(NULL));
}

static bool guest_has_expired(const struct session *session)
{
    return session->serves_guest && !session_seconds_left(session);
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
    wire_put_bytes(&out, "certificate",
                   span_of(&identity->certificate, sizeof identity->certificate));
    if (guest_has_expired(session))
        wire_put_bool(&out, "expired", true);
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
    if (session->is_client ? wire_bool(hello, "expired") : guest_has_expired(session))
        return err_set(err, SESSION_EXPIRED);
    if (wire_exact(hello, "certificate", &peer.certificate, sizeof peer.certificate))
        peer.host = certificate_check(&peer.certificate, &peer.public_key);
    peer.is_guest = session->serves_guest;
    text_copy(peer.guest, sizeof peer.guest, peer.is_guest ? session->ticket.name : "");
    text_make_printable(peer.name);
    peer.id = node_id_of(&peer.public_key);
    session->peer = peer;
    return 0;
}
