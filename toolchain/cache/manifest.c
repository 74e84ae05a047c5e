#include "toolchain/cache/manifest.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"

#define LARGEST_TEXT (16 * MIB)

void manifest_add(struct manifest *manifest, struct line line)
{
    uint8_t head[] = {(uint8_t)line.anchor, (uint8_t)line.uses};
    buf_append(&manifest->lines, head, sizeof head);
    buf_append(&manifest->lines, line.text, strlen(line.text) + 1);
}

bool manifest_next(const struct manifest *manifest, size_t *at, struct line *line)
{
    if (manifest->lines.size - *at < 3)
        return false;
    const uint8_t *start = manifest->lines.data + *at;
    *line = (struct line){(enum anchor)start[0], start[1], (const char *)start + 2};
    *at += strlen(line->text) + 3;
    return true;
}

void manifest_free(struct manifest *manifest)
{
    buf_free(&manifest->lines);
}

void manifest_write(const struct manifest *manifest, struct buf *out)
{
    uint8_t head[] = {MANIFEST_VERSION, (uint8_t)manifest->bindings};
    buf_append(out, head, sizeof head);
    compress_block(buf_span(&manifest->lines), COMPRESS_FAST, out);
}

int manifest_read(struct manifest *manifest, struct span bytes, struct err *err)
{
    struct buf *lines = &manifest->lines;
    if (bytes.size < 3 || bytes.data[0] != MANIFEST_VERSION)
        return err_set(err, "the manifest is of another version");
    manifest->bindings = bytes.data[1];
    if (decompress_block(span_of(bytes.data + 2, bytes.size - 2), LARGEST_TEXT, lines, err))
        return -1;
    if (!lines->size || lines->data[lines->size - 1])
        return err_set(err, "the manifest is cut short");
    struct line line;
    size_t at = 0;
    for (size_t count = 0; manifest_next(manifest, &at, &line); count++)
        if (line.anchor < ANCHOR_NONE || line.anchor > ANCHOR_SEARCH ||
            strlen(line.text) >= LIMIT_PATH || count == LIMIT_OBSERVATIONS)
            return err_set(err, "the manifest is malformed");
    return at == lines->size ? 0 : err_set(err, "the manifest is malformed");
}

void reading_free(struct reading *reading)
{
    strings_free(&reading->outputs);
    free(reading->names_root.items);
    *reading = (struct reading){0};
}
