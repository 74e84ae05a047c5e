#include "toolchain/cache/cache_entry.h"

#include <endian.h>
#include <string.h>

#define MAGIC "meshres1"
/* The same, and then the signer's certificate. */
#define CERTIFIED_MAGIC "meshres2"
#define PURPOSE "mesh cached result v1"

static struct span signed_part(const struct cache_record_header *header)
{
    return span_of(&header->signed_part, sizeof header->signed_part);
}

static struct span checked_part(const struct cache_record_header *header)
{
    return span_of(header, offsetof(struct cache_record_header, check));
}

static bool has_hash(struct span bytes, const struct hash *wanted)
{
    struct hash hash = hash_bytes(bytes);
    return hash_equal(&hash, wanted);
}

bool cache_record_make(struct cache_record *record, const struct cache_entry *entry,
                       const struct identity *publisher, struct buf *backing)
{
    if (entry->manifest.size > LIMIT_MANIFEST || entry->sealed.size > LIMIT_CACHED ||
        !buf_try_reserve(backing,
                         sizeof record->header + entry->manifest.size + entry->sealed.size +
                             sizeof entry->certificate,
                         NULL))
        return false;
    struct cache_record_header header = {.signed_part = {entry->key, entry->id,
                                                         hash_bytes(entry->manifest),
                                                         hash_bytes(entry->sealed)}};
    uint32_t manifest_size = htobe32((uint32_t)entry->manifest.size);
    const struct certificate *certificate =
        publisher ? &publisher->certificate : &entry->certificate;
    bool is_certified = !sodium_is_zero(certificate->host_key.bytes, sizeof certificate->host_key);
    memcpy(header.magic, is_certified ? CERTIFIED_MAGIC : MAGIC, sizeof header.magic);
    memcpy(header.manifest_size, &manifest_size, sizeof manifest_size);
    header.signer = entry->signer;
    if (publisher) {
        header.signer = publisher->public_key;
        header.signature = identity_sign(publisher, PURPOSE, signed_part(&header));
    }
    header.check = hash_bytes(checked_part(&header));
    buf_append(backing, &header, sizeof header);
    buf_append(backing, entry->manifest.data, entry->manifest.size);
    buf_append(backing, entry->sealed.data, entry->sealed.size);
    if (is_certified)
        buf_append(backing, certificate, sizeof *certificate);
    *record = (struct cache_record){header, *entry, buf_span(backing)};
    return true;
}

bool cache_record_parse(struct cache_record *record, struct span bytes)
{
    struct cache_record_header *header = &record->header;
    uint32_t manifest_size;
    if (bytes.size < sizeof *header)
        return false;
    memcpy(header, bytes.data, sizeof *header);
    memcpy(&manifest_size, header->manifest_size, sizeof manifest_size);
    manifest_size = be32toh(manifest_size);
    size_t rest = bytes.size - sizeof *header;
    struct certificate certificate = {0};
    if (!memcmp(header->magic, CERTIFIED_MAGIC, sizeof header->magic) &&
        rest >= sizeof certificate) {
        rest -= sizeof certificate;
        memcpy(&certificate, bytes.data + sizeof *header + rest, sizeof certificate);
    } else if (memcmp(header->magic, MAGIC, sizeof header->magic) != 0) {
        return false;
    }
    if (!has_hash(checked_part(header), &header->check) ||
        manifest_size > MIN_OF(rest, LIMIT_MANIFEST) || rest - manifest_size > LIMIT_CACHED)
        return false;
    record->bytes = bytes;
    record->entry = (struct cache_entry){
        .key = header->signed_part.key,
        .id = header->signed_part.id,
        .signer = header->signer,
        .certificate = certificate,
        .manifest = span_of(bytes.data + sizeof *header, manifest_size),
        .sealed = span_of(bytes.data + sizeof *header + manifest_size, rest - manifest_size)};
    return has_hash(record->entry.manifest, &header->signed_part.manifest) &&
           has_hash(record->entry.sealed, &header->signed_part.sealed);
}

bool cache_record_is_signed(const struct cache_record *record)
{
    const struct cache_record_header *header = &record->header;
    return signature_is_valid(&header->signature, &header->signer, PURPOSE, signed_part(header));
}
