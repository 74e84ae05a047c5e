#include "crypto/sealed_file.h"

#include <unistd.h>

#include "base/limits.h"

#define RECORD_SIZE (32 * KIB)
#define HEADER_SIZE crypto_secretstream_xchacha20poly1305_HEADERBYTES
#define OVERHEAD crypto_secretstream_xchacha20poly1305_ABYTES
#define TAG_MESSAGE crypto_secretstream_xchacha20poly1305_TAG_MESSAGE
#define TAG_FINAL crypto_secretstream_xchacha20poly1305_TAG_FINAL

void file_sealer_start(struct file_sealer *sealer, const struct file_key *key,
                       const struct hash *label, struct buf *out)
{
    *sealer = (struct file_sealer){.label = *label};
    crypto_secretstream_xchacha20poly1305_init_push(&sealer->state, buf_reserve(out, HEADER_SIZE),
                                                    key->bytes);
    out->size += HEADER_SIZE;
}

static void push(struct file_sealer *sealer, uint8_t tag, struct buf *out)
{
    struct buf *plain = &sealer->pending;
    crypto_secretstream_xchacha20poly1305_push(
        &sealer->state, buf_reserve(out, plain->size + OVERHEAD), NULL, plain->data, plain->size,
        sealer->label.bytes, sizeof sealer->label.bytes, tag);
    out->size += plain->size + OVERHEAD;
    plain->size = 0;
}

void file_sealer_add(struct file_sealer *sealer, struct span bytes, struct buf *out)
{
    for (size_t at = 0; at < bytes.size;) {
        size_t size = MIN_OF(bytes.size - at, RECORD_SIZE - sealer->pending.size);
        buf_append(&sealer->pending, bytes.data + at, size);
        at += size;
        if (sealer->pending.size == RECORD_SIZE)
            push(sealer, TAG_MESSAGE, out);
    }
}

void file_sealer_finish(struct file_sealer *sealer, struct buf *out)
{
    push(sealer, TAG_FINAL, out);
}

void file_sealer_free(struct file_sealer *sealer)
{
    buf_free(&sealer->pending);
    sodium_memzero(sealer, sizeof *sealer);
}

int sealed_file_read(int fd, const struct file_key *key, const struct hash *label,
                     int (*take)(void *context, struct span bytes), void *context)
{
    crypto_secretstream_xchacha20poly1305_state state;
    uint8_t sealed[RECORD_SIZE + OVERHEAD], plain[RECORD_SIZE], tag = TAG_MESSAGE;
    bool failed = pread(fd, sealed, HEADER_SIZE, 0) != HEADER_SIZE ||
                  crypto_secretstream_xchacha20poly1305_init_pull(&state, sealed, key->bytes);
    for (off_t at = HEADER_SIZE; !failed && tag != TAG_FINAL; at += (off_t)sizeof sealed) {
        ssize_t size = pread(fd, sealed, sizeof sealed, at);
        failed = size < (ssize_t)OVERHEAD ||
                 crypto_secretstream_xchacha20poly1305_pull(&state, plain, NULL, &tag, sealed,
                                                            (size_t)size, label->bytes,
                                                            sizeof label->bytes) ||
                 take(context, span_of(plain, (size_t)size - OVERHEAD));
    }
    sodium_memzero(&state, sizeof state);
    return failed ? -1 : 0;
}
