/* An excluded node holds the key that opens connections, so nothing here relies on those: the new
 * key is sealed to the recipient's identity, and the leader signs it. */
#include "node/proto/peer.h"
#include "node/rekey/state.h"

#define PURPOSE "mesh new key v1"
#define BOX_SIZE (sizeof(struct mesh_key) + crypto_box_SEALBYTES)

static struct hash digest(const uint8_t box[BOX_SIZE], struct span without,
                          const struct public_key *recipient)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add(&hasher, span_of(recipient, sizeof *recipient));
    hasher_add(&hasher, span_of(box, BOX_SIZE));
    hasher_add_field(&hasher, without);
    return hasher_finish(&hasher);
}

bool key_envelope_write(const struct mesh_key *key, struct span without,
                        const struct identity *leader, const struct public_key *recipient,
                        struct buf *message)
{
    uint8_t public_key[crypto_box_PUBLICKEYBYTES], box[BOX_SIZE];
    if (crypto_sign_ed25519_pk_to_curve25519(public_key, recipient->bytes) ||
        crypto_box_seal(box, key->bytes, sizeof key->bytes, public_key))
        return false;
    struct hash hash = digest(box, without, recipient);
    struct signature signature = identity_sign(leader, PURPOSE, span_of(&hash, sizeof hash));
    WIRE_BEGIN(message, peer_rekey_key, .box = span_of(box, sizeof box), .without = without,
               .signature = signature);
    return true;
}

bool key_envelope_open(const wire_value *message, const struct public_key *leader,
                       const struct identity *recipient, struct mesh_key *key)
{
    uint8_t public_key[crypto_box_PUBLICKEYBYTES], secret_key[crypto_box_SECRETKEYBYTES];
    uint8_t box[BOX_SIZE];
    struct peer_rekey_key sent;
    if (!WIRE_READ_INTO(peer_rekey_key, message, &sent) ||
        !span_to_bytes(sent.box, box, sizeof box) ||
        sent.without.size > LIMIT_BLOCKED * sizeof(struct node_id))
        return false;
    struct hash hash = digest(box, sent.without, &recipient->public_key);
    bool is_open =
        signature_is_valid(&sent.signature, leader, PURPOSE, span_of(&hash, sizeof hash)) &&
        !crypto_sign_ed25519_pk_to_curve25519(public_key, recipient->public_key.bytes) &&
        !crypto_sign_ed25519_sk_to_curve25519(secret_key, recipient->secret_key) &&
        !crypto_box_seal_open(key->bytes, box, sizeof box, public_key, secret_key);
    sodium_memzero(secret_key, sizeof secret_key);
    return is_open;
}
