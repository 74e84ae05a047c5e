#include "toolchain/cache/entry_crypt.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/schema.h"
#include "base/spill.h"
#include "toolchain/cache/path_maps.h"
#include "toolchain/cache/relocate.h"

#define ENTRY_VERSION 1
#define NONCE_SIZE crypto_aead_xchacha20poly1305_ietf_NPUBBYTES
#define TAG_SIZE crypto_aead_xchacha20poly1305_ietf_ABYTES

SCHEMA(cache_ref, FIELD("key", key), FIELD("inputs_digest", inputs_digest),
       FIELD("maps", maps, .max = PATH_MAPS_MOST, .is_optional = true));
RECORD(cache_ref_manifest, (struct span, manifest));
/* What an entry's result decrypts to. Its members' names are stored. */
RECORD(entry_body, (uint64_t, v), (struct span, root), (struct span, outcome),
       (struct strings, maps, .max = PATH_MAPS_MOST, .is_optional = true));

int cache_ref_make(const struct fs_view *view, const struct access_log *accesses,
                   const struct access_log *preprocessing, const struct result *result,
                   struct cache_ref *ref, struct err *err)
{
    struct manifest manifest = {0};
    struct manifest_match match = {0};
    int status = manifest_build(view, accesses, preprocessing, result, &manifest, err);
    if (!status && !manifest_check(&manifest, view, &match))
        status = err_set(err, "one of its paths cannot be checked");
    if (!status)
        manifest_write(&manifest, &ref->manifest);
    ref->key = view->cache_key.key;
    ref->inputs_digest = match.inputs_digest;
    ref->maps = match.maps;
    match.maps = (struct strings){0};
    manifest_match_free(&match);
    manifest_free(&manifest);
    return status;
}

void cache_ref_write(const struct cache_ref *ref, struct wire_out *array)
{
    struct wire_out map = wire_put_map(array, NULL);
    WIRE_WRITE(&map, cache_ref, ref);
    WIRE_PUT(&map, cache_ref_manifest, buf_span(&ref->manifest));
}

bool cache_ref_read(struct cache_ref *ref, const wire_value *map)
{
    struct span manifest = WIRE_READ(cache_ref_manifest, map).manifest;
    if (!WIRE_READ_INTO(cache_ref, map, ref) || !manifest.size || manifest.size > LIMIT_MANIFEST)
        return false;
    buf_append(&ref->manifest, manifest.data, manifest.size);
    return true;
}

void cache_ref_free(struct cache_ref *ref)
{
    buf_free(&ref->manifest);
    strings_free(&ref->maps);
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

struct hash entry_key(const struct hash *cache_key)
{
    return derive(cache_key, "mesh cache key", span_of(NULL, 0));
}

struct hash entry_id(const struct hash *inputs_digest)
{
    return derive(inputs_digest, "mesh cache id", span_of(NULL, 0));
}

static void encrypt_with(struct span plain, const struct hash *secret, const struct hash *nonce,
                         struct buf *out)
{
    struct hash key = derive(secret, "mesh cache cipher", span_of(NULL, 0));
    buf_append(out, nonce, NONCE_SIZE);
    crypto_aead_xchacha20poly1305_ietf_encrypt(buf_reserve(out, plain.size + TAG_SIZE), NULL,
                                               plain.data, plain.size, NULL, 0, NULL, nonce->bytes,
                                               key.bytes);
    out->size += plain.size + TAG_SIZE;
}

static bool decrypt_with(struct span sealed, const struct hash *secret, struct buf *out)
{
    struct hash key = derive(secret, "mesh cache cipher", span_of(NULL, 0));
    if (sealed.size <= NONCE_SIZE + TAG_SIZE || !buf_try_reserve(out, sealed.size, NULL) ||
        crypto_aead_xchacha20poly1305_ietf_decrypt(
            out->data + out->size, NULL, NULL, sealed.data + NONCE_SIZE, sealed.size - NONCE_SIZE,
            NULL, 0, sealed.data, key.bytes))
        return false;
    out->size += sealed.size - NONCE_SIZE - TAG_SIZE;
    return true;
}

bool entry_encrypt(const struct cache_ref *ref, const char *root, struct span result,
                   struct buf *bytes, struct cache_entry *entry)
{
    if (result.size > LIMIT_CACHED - 2 * (size_t)LIMIT_PATH ||
        ref->manifest.size > LIMIT_MANIFEST - KIB)
        return false;
    /* The copy goes to disk only if the result is there already, as it never is on a lender. */
    struct buf plain = {.stays_in_memory = !spill_holding(result)};
    if (!buf_try_reserve(&plain, result.size, NULL) ||
        !buf_try_reserve(bytes, ref->manifest.size + result.size, NULL)) {
        buf_free(&plain);
        return false;
    }
    /* Its nonce comes from its text, so that equal manifests are stored once. */
    struct hash nonce = derive(&ref->key, "mesh cache nonce", buf_span(&ref->manifest));
    encrypt_with(buf_span(&ref->manifest), &ref->key, &nonce, bytes);
    size_t manifest_size = bytes->size;

    struct wire_out out = wire_begin(&plain);
    WIRE_PUT(&out, entry_body, ENTRY_VERSION, span_of_text(root), result, ref->maps);
    randombytes_buf(&nonce, sizeof nonce);
    encrypt_with(buf_span(&plain), &ref->inputs_digest, &nonce, bytes);
    buf_free(&plain);
    *entry = (struct cache_entry){
        .key = entry_key(&ref->key),
        .id = entry_id(&ref->inputs_digest),
        .manifest = span_of(bytes->data, manifest_size),
        .sealed = span_of(bytes->data + manifest_size, bytes->size - manifest_size)};
    return true;
}

bool entry_check_manifest(struct span sealed_manifest, const struct fs_view *view,
                          struct manifest_match *match)
{
    struct buf plain = {0};
    struct manifest manifest = {0};
    bool is_checked = decrypt_with(sealed_manifest, &view->cache_key.key, &plain) &&
                      !manifest_read(&manifest, buf_span(&plain), NULL) &&
                      manifest_check(&manifest, view, match);
    manifest_free(&manifest);
    buf_free(&plain);
    return is_checked;
}

struct relocation {
    const char *from;
    const struct cache_params *to;
    const struct strings *from_maps, *to_maps; /* for rustc, in their place */
    VEC(struct buf) blocks;                    /* what the result's spans borrow */
};

static bool move_block(struct relocation *move, struct span *block, bool is_file)
{
    if (!block->size || (!move->to_maps->count && !strcmp(move->from, move->to->root)))
        return true;
    struct buf text = {0}, moved = {0}, packed = {0};
    bool is_moved =
        !decompress_block(*block, LIMIT_RESULT, &text, NULL) &&
        (move->to_maps->count
             ? path_maps_relocate(buf_span(&text), is_file, move->from_maps, move->to_maps, &moved)
         : is_file ? relocate_dependencies(buf_span(&text), move->to->family, move->from,
                                           move->to->root, &moved)
                   : relocate_messages(buf_span(&text), move->from, move->to->root, &moved));
    compress_block(buf_span(&moved), COMPRESS_FAST, &packed);
    VEC_PUSH(move->blocks, packed);
    *block = buf_span(&packed);
    buf_free(&text);
    buf_free(&moved);
    return is_moved;
}

static bool relocate_result(struct result *result, const struct manifest_match *match,
                            const enum change_kind *kinds, struct relocation *move)
{
    if (result->changes.count != match->outputs.count)
        return false;
    for (size_t i = 0; i < result->changes.count; i++) {
        struct change *change = &result->changes.items[i];
        free(change->path);
        change->path = mem_copy_text(match->outputs.items[i]);
        change->kind = kinds[i];
        if (match->names_root.items[i] && !move_block(move, &change->content, true))
            return false;
    }
    return !(match->flags & MESSAGES_NAME_ROOT) ||
           (move_block(move, &result->out, false) && move_block(move, &result->errors, false));
}

static int unpack(const wire_value *map, const struct manifest_match *match,
                  const struct cache_params *params, const enum change_kind *kinds, struct buf *out,
                  struct err *err)
{
    char root[LIMIT_PATH];
    struct entry_body body = WIRE_READ(entry_body, map);
    struct relocation move = {root, params, &body.maps, .to_maps = &match->maps};
    struct result result = {0};
    int status = body.v == ENTRY_VERSION && span_to_text(body.root, root, sizeof root)
                     ? result_parse(&result, body.outcome, err)
                     : err_set(err, "the result is of another version");
    if (!status && !relocate_result(&result, match, kinds, &move))
        status = err_set(err, "the result cannot be moved to this directory");
    if (!status && !buf_try_reserve(out, result_packed_size(&result), err))
        status = -1;
    if (!status) {
        struct wire_out message = wire_begin(out);
        result_write(&result, &message);
    }
    for (size_t i = 0; i < move.blocks.count; i++)
        buf_free(&move.blocks.items[i]);
    free(move.blocks.items);
    strings_free(&body.maps);
    result_free(&result);
    return status;
}

int entry_decrypt(struct span sealed, const struct manifest_match *match,
                  const struct cache_params *params, const enum change_kind *kinds,
                  struct buf *result, struct err *err)
{
    struct buf plain = {0};
    struct wire_doc doc;
    int status = decrypt_with(sealed, &match->inputs_digest, &plain)
                     ? wire_parse(&doc, buf_span(&plain), err)
                     : err_set(err, "the result does not open");
    if (!status) {
        status = unpack(&doc.root, match, params, kinds, result, err);
        wire_doc_free(&doc);
    }
    buf_free(&plain);
    return status;
}
