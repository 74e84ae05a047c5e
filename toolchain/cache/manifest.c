#include "toolchain/cache/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "toolchain/cache/path_maps.h"

#define LARGEST_TEXT (16 * MIB)

void manifest_add(struct manifest *manifest, struct manifest_entry entry)
{
    uint8_t head[] = {(uint8_t)entry.base, (uint8_t)entry.uses};
    buf_append(&manifest->entries, head, sizeof head);
    buf_append(&manifest->entries, entry.text, strlen(entry.text) + 1);
}

bool manifest_next(const struct manifest *manifest, size_t *at, struct manifest_entry *entry)
{
    if (manifest->entries.size - *at < 3)
        return false;
    const uint8_t *start = manifest->entries.data + *at;
    *entry = (struct manifest_entry){(enum path_base)start[0], start[1], (const char *)start + 2};
    *at += strlen(entry->text) + 3;
    return true;
}

void manifest_free(struct manifest *manifest)
{
    buf_free(&manifest->entries);
}

void manifest_write(const struct manifest *manifest, struct buf *out)
{
    uint8_t head[] = {MANIFEST_VERSION, (uint8_t)manifest->flags};
    buf_append(out, head, sizeof head);
    compress_block(buf_span(&manifest->entries), COMPRESS_FAST, out);
}

int manifest_read(struct manifest *manifest, struct span bytes, struct err *err)
{
    struct buf *entries = &manifest->entries;
    if (bytes.size < 3 || bytes.data[0] != MANIFEST_VERSION)
        return err_set(err, "the manifest is of another version");
    manifest->flags = bytes.data[1];
    if (decompress_block(span_of(bytes.data + 2, bytes.size - 2), LARGEST_TEXT, entries, err))
        return -1;
    if (!entries->size || entries->data[entries->size - 1])
        return err_set(err, "the manifest is cut short");
    struct manifest_entry entry;
    size_t at = 0;
    for (size_t count = 0; manifest_next(manifest, &at, &entry); count++)
        if (entry.base >= BASE_MAPPED + PATH_MAPS_MOST || strlen(entry.text) >= LIMIT_PATH ||
            count == LIMIT_OBSERVATIONS)
            return err_set(err, "the manifest is malformed");
    return at == entries->size ? 0 : err_set(err, "the manifest is malformed");
}

void manifest_match_free(struct manifest_match *match)
{
    strings_free(&match->maps);
    strings_free(&match->outputs);
    free(match->names_root.items);
    *match = (struct manifest_match){0};
}
