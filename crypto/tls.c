#include "crypto/tls.h"

#include <assert.h>
#include <mbedtls/error.h>
#include <mbedtls/ssl.h>
#include <mbedtls/version.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#if MBEDTLS_VERSION_MAJOR >= 3
#include <psa/crypto.h>
#endif

#define RECORD_SIZE 16384
#define RECORD_OVERHEAD 21
#define RANDOM_SIZE 32
#define MASTER_SECRET_SIZE 48

struct tls {
    mbedtls_ssl_context ssl;
    mbedtls_ssl_config config;
    tls_find_key *find_key;
    void *context;
    struct span from_peer; /* these two are set for the length of a call */
    struct buf *to_peer;
    bool is_ready, has_binding;
    uint8_t binding[TLS_BINDING_SIZE];
};

static void derive_binding(struct tls *tls, struct span master_secret, const uint8_t *client_random,
                           const uint8_t *server_random, mbedtls_tls_prf_types function)
{
    uint8_t randoms[2 * RANDOM_SIZE];
    memcpy(randoms, client_random, RANDOM_SIZE);
    memcpy(randoms + RANDOM_SIZE, server_random, RANDOM_SIZE);
    tls->has_binding = !mbedtls_ssl_tls_prf(function, master_secret.data, master_secret.size,
                                            "EXPERIMENTAL mesh binding", randoms, sizeof randoms,
                                            tls->binding, sizeof tls->binding);
}

#if MBEDTLS_VERSION_MAJOR >= 3

static void on_keys(void *context, mbedtls_ssl_key_export_type type, const unsigned char *secret,
                    size_t size, const unsigned char client_random[RANDOM_SIZE],
                    const unsigned char server_random[RANDOM_SIZE], mbedtls_tls_prf_types function)
{
    if (type == MBEDTLS_SSL_KEY_EXPORT_TLS12_MASTER_SECRET)
        derive_binding(context, span_of(secret, size), client_random, server_random, function);
}

static int set_up_session(struct tls *tls)
{
    static const uint16_t groups[] = {MBEDTLS_SSL_IANA_TLS_GROUP_X25519, 0};
    if (psa_crypto_init() != PSA_SUCCESS)
        return MBEDTLS_ERR_SSL_INTERNAL_ERROR;
    mbedtls_ssl_conf_groups(&tls->config, groups);
    mbedtls_ssl_conf_min_tls_version(&tls->config, MBEDTLS_SSL_VERSION_TLS1_2);
    mbedtls_ssl_conf_max_tls_version(&tls->config, MBEDTLS_SSL_VERSION_TLS1_2);
    mbedtls_ssl_set_export_keys_cb(&tls->ssl, on_keys, tls);
    return mbedtls_ssl_setup(&tls->ssl, &tls->config);
}

#else

static int on_keys(void *context, const unsigned char *secret, const unsigned char *key_block,
                   size_t mac_size, size_t key_size, size_t iv_size,
                   const unsigned char client_random[RANDOM_SIZE],
                   const unsigned char server_random[RANDOM_SIZE], mbedtls_tls_prf_types function)
{
    (void)key_block, (void)mac_size, (void)key_size, (void)iv_size;
    derive_binding(context, span_of(secret, MASTER_SECRET_SIZE), client_random, server_random,
                   function);
    return 0;
}

static int set_up_session(struct tls *tls)
{
    static const mbedtls_ecp_group_id curves[] = {MBEDTLS_ECP_DP_CURVE25519, MBEDTLS_ECP_DP_NONE};
    mbedtls_ssl_conf_curves(&tls->config, curves);
    mbedtls_ssl_conf_min_version(&tls->config, MBEDTLS_SSL_MAJOR_VERSION_3,
                                 MBEDTLS_SSL_MINOR_VERSION_3);
    mbedtls_ssl_conf_export_keys_ext_cb(&tls->config, on_keys, tls);
    return mbedtls_ssl_setup(&tls->ssl, &tls->config);
}

#endif

/* Release 4 takes its random numbers from PSA. */
#if MBEDTLS_VERSION_MAJOR < 4
static int fill_random(void *context, unsigned char *out, size_t size)
{
    (void)context;
    randombytes_buf(out, size);
    return 0;
}
#endif

static int push(void *context, const unsigned char *bytes, size_t size)
{
    struct tls *tls = context;
    buf_append(tls->to_peer, bytes, size);
    return (int)size;
}

static int pull(void *context, unsigned char *out, size_t capacity)
{
    struct tls *tls = context;
    size_t size = MIN_OF(capacity, tls->from_peer.size);
    if (!size)
        return MBEDTLS_ERR_SSL_WANT_READ;
    memcpy(out, tls->from_peer.data, size);
    tls->from_peer = span_of(tls->from_peer.data + size, tls->from_peer.size - size);
    return (int)size;
}

static int on_key_name(void *context, mbedtls_ssl_context *ssl, const unsigned char *name,
                       size_t size)
{
    struct tls *tls = context;
    uint8_t key[TLS_KEY_SIZE];
    int status = tls->find_key(tls->context, span_of(name, size), key)
                     ? mbedtls_ssl_set_hs_psk(ssl, key, sizeof key)
                     : -1;
    sodium_memzero(key, sizeof key);
    return status;
}

static int explain(const struct tls *tls, int code, struct err *err)
{
    char text[160];
    if (!tls->is_ready &&
        (code == MBEDTLS_ERR_SSL_INVALID_MAC || code == MBEDTLS_ERR_SSL_UNKNOWN_IDENTITY))
        return err_set(err, "the peer has another key");
    if (!tls->is_ready && code == MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE)
        return err_set(err, TLS_REFUSED);
    mbedtls_strerror(code, text, sizeof text);
    return err_set(err, "TLS: %s", text);
}

static int create(int role, struct tls **out)
{
    static const int suites[] = {MBEDTLS_TLS_ECDHE_PSK_WITH_CHACHA20_POLY1305_SHA256, 0};
    struct tls *tls = *out = mem_new(sizeof *tls);
    mbedtls_ssl_init(&tls->ssl);
    mbedtls_ssl_config_init(&tls->config);
    int code = mbedtls_ssl_config_defaults(&tls->config, role, MBEDTLS_SSL_TRANSPORT_STREAM,
                                           MBEDTLS_SSL_PRESET_DEFAULT);
#if MBEDTLS_VERSION_MAJOR < 4
    mbedtls_ssl_conf_rng(&tls->config, fill_random, NULL);
#endif
    mbedtls_ssl_conf_ciphersuites(&tls->config, suites);
    mbedtls_ssl_set_bio(&tls->ssl, tls, push, pull, NULL);
    return code;
}

/* Returns 0, also when it waits for the peer, or an mbedTLS code. */
static int shake_hands(struct tls *tls)
{
    int code = mbedtls_ssl_handshake(&tls->ssl);
    if (code)
        return code == MBEDTLS_ERR_SSL_WANT_READ ? 0 : code;
    tls->is_ready = tls->has_binding;
    return tls->is_ready ? 0 : MBEDTLS_ERR_SSL_INTERNAL_ERROR;
}

static struct tls *unless_failed(struct tls *tls, int code, struct err *err)
{
    if (!code)
        return tls;
    explain(tls, code, err);
    tls_free(tls);
    return NULL;
}

struct tls *tls_new_client(struct span key_name, const uint8_t key[TLS_KEY_SIZE],
                           struct buf *to_peer, struct err *err)
{
    struct tls *tls;
    int code = create(MBEDTLS_SSL_IS_CLIENT, &tls);
    tls->to_peer = to_peer;
    if (!code)
        code = mbedtls_ssl_conf_psk(&tls->config, key, TLS_KEY_SIZE, key_name.data, key_name.size);
    if (!code)
        code = set_up_session(tls);
    return unless_failed(tls, code ? code : shake_hands(tls), err);
}

struct tls *tls_new_server(tls_find_key *find_key, void *context, struct err *err)
{
    struct tls *tls;
    int code = create(MBEDTLS_SSL_IS_SERVER, &tls);
    tls->find_key = find_key;
    tls->context = context;
    mbedtls_ssl_conf_psk_cb(&tls->config, on_key_name, tls);
    return unless_failed(tls, code ? code : set_up_session(tls), err);
}

void tls_free(struct tls *tls)
{
    if (!tls)
        return;
    mbedtls_ssl_free(&tls->ssl);
    mbedtls_ssl_config_free(&tls->config);
    sodium_memzero(tls, sizeof *tls);
    free(tls);
}

int tls_receive(struct tls *tls, struct span from_peer, struct buf *plain, struct buf *to_peer,
                struct err *err)
{
    tls->from_peer = from_peer;
    tls->to_peer = to_peer;
    int code = tls->is_ready ? 0 : shake_hands(tls);
    if (code)
        return explain(tls, code, err);
    while (tls->is_ready && tls->from_peer.size) {
        /* Room for all that is left, and for a record that earlier pieces began. */
        uint8_t *room = buf_reserve(plain, tls->from_peer.size + RECORD_SIZE);
        code = mbedtls_ssl_read(&tls->ssl, room, RECORD_SIZE);
        if (code > 0)
            plain->size += (size_t)code;
        else if (code && code != MBEDTLS_ERR_SSL_WANT_READ)
            return explain(tls, code, err);
    }
    return 0;
}

bool tls_is_ready(const struct tls *tls)
{
    return tls->is_ready;
}

int tls_send(struct tls *tls, struct span plain, struct buf *to_peer, struct err *err)
{
    assert(tls->is_ready);
    tls->to_peer = to_peer;
    buf_reserve(to_peer, plain.size + (plain.size / RECORD_SIZE + 1) * RECORD_OVERHEAD);
    for (size_t done = 0; done < plain.size;) {
        int code = mbedtls_ssl_write(&tls->ssl, plain.data + done, plain.size - done);
        if (code <= 0)
            return explain(tls, code, err);
        done += (size_t)code;
    }
    return 0;
}

struct span tls_binding(const struct tls *tls)
{
    assert(tls->is_ready);
    return span_of(tls->binding, sizeof tls->binding);
}
