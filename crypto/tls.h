/* TLS 1.2 over memory buffers, with one cipher suite: ECDHE-PSK on X25519, ChaCha20-Poly1305.
 * The client names a pre-shared key, and the server looks it up. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#define TLS_KEY_SIZE 32
#define TLS_BINDING_SIZE 32

/* What a client's error says when the server would not have its key. */
#define TLS_REFUSED "the peer refused the handshake: it may have another key"

struct tls;

/* Fills in the key that `key_name` stands for; false refuses the client. The name is untrusted. */
typedef bool tls_find_key(void *context, struct span key_name, uint8_t key[TLS_KEY_SIZE]);

/* Both return NULL on failure. The client's first words are appended to `to_peer`. */
struct tls *tls_new_client(struct span key_name, const uint8_t key[TLS_KEY_SIZE],
                           struct buf *to_peer, struct err *err);
struct tls *tls_new_server(tls_find_key *find_key, void *context, struct err *err);
/* Accepts NULL. */
void tls_free(struct tls *tls);

/* Takes all of `from_peer`, in pieces of any size. Appends what it decrypts to `plain`, and what
 * the peer must be sent to `to_peer`, even when it fails. A failure is final. */
int tls_receive(struct tls *tls, struct span from_peer, struct buf *plain, struct buf *to_peer,
                struct err *err);
/* Whether the handshake is over. The calls below need that. */
bool tls_is_ready(const struct tls *tls);
int tls_send(struct tls *tls, struct span plain, struct buf *to_peer, struct err *err);
/* Exported keying material (RFC 5705): the same at both ends, and on no other connection. */
struct span tls_binding(const struct tls *tls);
