#include "toolchain/cache/entry_crypt.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/spill.h"
#include "toolchain/cache/manifest_build.h"
#include "toolchain/cache/relocate.h"

#define PARCEL_VERSION 1
#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES

int label_make(const struct subject *subject, const struct trace *trace,
               const struct trace *preprocessing, const struct outcome *outcome,
               struct label *label, struct err *err)
{
    struct manifest manifest = {0};
    struct reading reading = {0};
    int status = draw_up_manifest(subject, trace, preprocessing, outcome, &manifest, err);
    if (!status && !manifest_check(&manifest, subject, &reading))
        status = err_set(err, "one of its paths cannot be checked");
    if (!status)
        manifest_write(&manifest, &label->manifest);
    label->key = subject->recipe.key;
    label->unlock = reading.unlock;
    reading_free(&reading);
    manifest_free(&manifest);
    return status;
}

void label_write(const struct label *label, struct wire_out *array)
{
    struct wire_out map = wire_put_map(array, NULL);
    wire_put_bytes(&map, "key", span_of(&label->key, sizeof label->key));
    wire_put_bytes(&map, "unlock", span_of(&label->unlock, sizeof label->unlock));
    wire_put_bytes(&map, "manifest", buf_span(&label->manifest));
}

bool label_read(struct label *label, const wire_value *map)
{
    struct span manifest = wire_bytes(map, "manifest");
    if (!manifest.size || manifest.size > LIMIT_MANIFEST ||
        !wire_exact(map, "key", &label->key, sizeof label->key) ||
        !wire_exact(map, "unlock", &label->unlock, sizeof label->unlock))
        return false;
    buf_append(&label->manifest, manifest.data, manifest.size);
    return true;
}

void label_free(struct label *label)
{
    buf_free(&label->manifest);
}

static struct hash derive(const struct hash *secret, const char *purpose, struct span detail)
{
    struct hasher hasher;
    hasher_start(&hasher);
    hasher_add_field(&hasher, span_of_text(purpose));
    hasher_add(&hasher, span_of(secret, sizeof *secret));
    hasher_add(&hasher, detail);
    return hasher_finish(&hasher);
}

static struct hash derive_plainly(const struct hash *secret, const char *purpose)
{
    return derive(secret, purpose, span_of(NULL, 0));
}

struct hash parcel_key(const struct hash *recipe_key)
{
    return derive_plainly(recipe_key, "mesh cache key");
}

struct hash parcel_id(const struct hash *unlock)
{
    return derive_plainly(unlock, "mesh cache id");
}

static void encipher(struct span plain, const struct hash *secret, const struct hash *nonce,
                     struct buf *out)
{
    struct hash key = derive_plainly(secret, "mesh cache cipher");
    buf_append(out, nonce, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(buf_reserve(out, plain.size + TAG_SIZE), NULL,
                                               plain.data, plain.size, NULL, 0, NULL, nonce->bytes,
                                               key.bytes);
    out->size += plain.size + TAG_SIZE;
}

static bool decipher(struct span sealed, const struct hash *secret, struct buf *out)
{
    struct hash key = derive_plainly(secret, "mesh cache cipher");
    if (sealed.size <= NONCE_SIZE + TAG_SIZE || !buf_try_reserve(out, sealed.size, NULL) ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            out->data + out->size, NULL, NULL, sealed.data + NONCE_SIZE, sealed.size - NONCE_SIZE,
            NULL, 0, sealed.data, key.bytes))
        return false;
    out->size += sealed.size - NONCE_SIZE - TAG_SIZE;
    return true;
}

bool parcel_seal(const struct label *label, const char *root, struct span outcome,
                 struct buf *bytes, struct cached *entry)
{
    if (outcome.size > LIMIT_CACHED - 2 * (size_t)LIMIT_PATH ||
        label->manifest.size > LIMIT_MANIFEST - KIB)
        return false;
    /* The copy goes to disk only if the outcome is there already, as it never is on a lender. */
    struct buf plain = {.stays_in_memory = !spill_holding(outcome)};
    if (!buf_try_reserve(&plain, outcome.size, NULL) ||
        !buf_try_reserve(bytes, label->manifest.size + outcome.size, NULL)) {
        buf_free(&plain);
        return false;
    }
    /* Its nonce comes from its text, so that equal manifests are stored once. */
    struct hash nonce = derive(&label->key, "mesh cache nonce", buf_span(&label->manifest));
    encipher(buf_span(&label->manifest), &label->key, &nonce, bytes);
    size_t manifest_size = bytes->size;

    struct wire_out out = wire_begin(&plain);
    wire_put_uint(&out, "v", PARCEL_VERSION);
    wire_put_text(&out, "root", root);
    wire_put_bytes(&out, "outcome", outcome);
    randombytes_buf(&nonce, sizeof nonce);
    encipher(buf_span(&plain), &label->unlock, &nonce, bytes);
    buf_free(&plain);
    *entry = (struct cached){.key = parcel_key(&label->key),
                             .id = parcel_id(&label->unlock),
                             .manifest = span_of(bytes->data, manifest_size),
                             .sealed =
                                 span_of(bytes->data + manifest_size, bytes->size - manifest_size)};
    return true;
}

bool parcel_check(struct span sealed_manifest, const struct subject *subject,
                  struct reading *reading)
{
    struct buf plain = {0};
    struct manifest manifest = {0};
    bool is_checked = decipher(sealed_manifest, &subject->recipe.key, &plain) &&
                      !manifest_read(&manifest, buf_span(&plain), NULL) &&
                      manifest_check(&manifest, subject, reading);
    manifest_free(&manifest);
    buf_free(&plain);
    return is_checked;
}

struct move {
    const char *from;
    const struct terms *to;
    VEC(struct buf) blocks; /* what the outcome's spans borrow */
};

static bool move_block(struct move *move, struct span *block, bool is_file)
{
    if (!block->size || !strcmp(move->from, move->to->root))
        return true;
    struct buf text = {0}, moved = {0}, packed = {0};
    bool is_moved =
        !decompress_block(*block, LIMIT_RESULT, &text, NULL) &&
        (is_file ? relocate_dependencies(buf_span(&text), move->to->family, move->from,
                                         move->to->root, &moved)
                 : relocate_messages(buf_span(&text), move->from, move->to->root, &moved));
    compress_block(buf_span(&moved), COMPRESS_FAST, &packed);
    VEC_PUSH(move->blocks, packed);
    *block = buf_span(&packed);
    buf_free(&text);
    buf_free(&moved);
    return is_moved;
}

static bool refit(struct outcome *outcome, const struct reading *reading,
                  const enum change_kind *kinds, struct move *move)
{
    if (outcome->changes.count != reading->outputs.count)
        return false;
    for (size_t i = 0; i < outcome->changes.count; i++) {
        struct change *change = &outcome->changes.items[i];
        free(change->path);
        change->path = mem_copy_text(reading->outputs.items[i]);
        change->kind = kinds[i];
        if (reading->names_root.items[i] && !move_block(move, &change->content, true))
            return false;
    }
    return !(reading->bindings & MESSAGES_NAME_ROOT) ||
           (move_block(move, &outcome->out, false) && move_block(move, &outcome->errors, false));
}

static int unpack(const wire_value *parcel, const struct reading *reading,
                  const struct terms *terms, const enum change_kind *kinds, struct buf *out,
                  struct err *err)
{
    char root[LIMIT_PATH];
    struct move move = {.from = root, .to = terms};
    struct wire_doc doc;
    struct outcome outcome = {0};
    if (wire_uint(parcel, "v") != PARCEL_VERSION || !wire_text(parcel, "root", root, sizeof root))
        return err_set(err, "the result is of another version");
    if (wire_parse(&doc, wire_bytes(parcel, "outcome"), err))
        return -1;
    int status = outcome_read(&outcome, &doc.root, err);
    if (!status && !refit(&outcome, reading, kinds, &move))
        status = err_set(err, "the result cannot be moved to this directory");
    if (!status && !buf_try_reserve(out, outcome_packed_size(&outcome), err))
        status = -1;
    if (!status) {
        struct wire_out message = wire_begin(out);
        outcome_write(&outcome, &message);
    }
    for (size_t i = 0; i < move.blocks.count; i++)
        buf_free(&move.blocks.items[i]);
    free(move.blocks.items);
    outcome_free(&outcome);
    wire_doc_free(&doc);
    return status;
}

int parcel_open(struct span sealed, const struct reading *reading, const struct terms *terms,
                const enum change_kind *kinds, struct buf *outcome, struct err *err)
{
    struct buf plain = {0};
    struct wire_doc doc;
    int status = decipher(sealed, &reading->unlock, &plain)
                     ? wire_parse(&doc, buf_span(&plain), err)
                     : err_set(err, "the result does not open");
    if (!status) {
        status = unpack(&doc.root, reading, terms, kinds, outcome, err);
        wire_doc_free(&doc);
    }
    buf_free(&plain);
    return status;
}
