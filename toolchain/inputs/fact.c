#include "toolchain/inputs/fact.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"

static void write_file(struct wire_out *out, const struct fact *fact)
{
    wire_put_uint(out, "size", fact->size);
    wire_put_int(out, "mtime", fact->mtime_ns);
    wire_put_int(out, "ctime", fact->ctime_ns);
    wire_put_uint(out, "links", fact->links);
    wire_put_uint(out, "blocks", fact->blocks);
    if (fact->inode)
        wire_put_uint(out, "inode", fact->inode);
    if (fact->is_public)
        wire_put_bool(out, "public", true);
    if (fact->has_hash)
        wire_put_bytes(out, "hash", span_of(&fact->hash, sizeof fact->hash));
}

static void write_listing(struct wire_out *out, const struct fact *fact)
{
    wire_put_bytes(out, "names", fact->names);
    wire_put_uint(out, "size", fact->size);
    wire_put_int(out, "mtime", fact->mtime_ns);
    wire_put_uint(out, "links", fact->links);
    wire_put_uint(out, "blocks", fact->blocks);
}

void fact_batch_add(struct fact_batch *batch, const struct fact *fact)
{
    if (!batch->bytes.size) {
        struct wire_out root = wire_begin(&batch->bytes);
        batch->facts = wire_put_array(&root, "facts");
    }
    struct wire_out out = wire_put_map(&batch->facts, NULL);
    wire_put_uint(&out, "kind", fact->kind);
    wire_put_uint(&out, "id", fact->id);
    wire_put_text(&out, "path", fact->path);
    if (fact->kind == FACT_ABSENT && fact->error == EACCES)
        wire_put_bool(&out, "denied", true);
    if (fact->kind == FACT_SYMLINK)
        wire_put_text(&out, "target", fact->target);
    if (fact->kind == FACT_FILE || fact->kind == FACT_OPAQUE || fact->kind == FACT_DIR)
        wire_put_uint(&out, "mode", fact->mode);
    if (fact->kind == FACT_FILE)
        write_file(&out, fact);
    if (fact->kind == FACT_SYMLINK)
        wire_put_int(&out, "mtime", fact->mtime_ns);
    if (fact->kind == FACT_FILE || fact->kind == FACT_DIR || fact->kind == FACT_SYMLINK)
        file_attrs_write(&fact->attrs, &out);
    if (fact->kind == FACT_LISTING)
        write_listing(&out, fact);
}

void fact_batch_pack(struct fact_batch *batch, struct buf *out)
{
    compress_block(buf_span(&batch->bytes), COMPRESS_FAST, out);
    buf_free(&batch->bytes);
}

static bool names_are_well_formed(struct span names)
{
    for (size_t at = 0; at < names.size;) {
        const char *name = (const char *)names.data + at + 1;
        size_t left = names.size - at - 1, length = strnlen(name, left);
        if (!length || length == left || length > 255 || memchr(name, '/', length))
            return false;
        at += length + 2;
    }
    return names.size <= LIMIT_LISTING;
}

static int visit_one(const wire_value *value, void (*visit)(void *, const struct fact *),
                     void *context, struct err *err)
{
    char path[LIMIT_PATH], target[LIMIT_PATH];
    uint64_t kind = wire_uint(value, "kind");
    /* Of a kind from a later release, this much is safe to conclude. */
    struct fact fact = {.kind = kind < FACT_KIND_COUNT ? (enum fact_kind)kind : FACT_UNKNOWN,
                        .id = wire_u32(value, "id"),
                        .path = path,
                        .error = wire_bool(value, "denied") ? EACCES : ENOENT,
                        .mode = wire_u32(value, "mode") & 0777,
                        .size = wire_uint(value, "size"),
                        .mtime_ns = wire_int(value, "mtime"),
                        .links = wire_u32(value, "links"),
                        .blocks = wire_u32(value, "blocks"),
                        .ctime_ns = wire_int(value, "ctime"),
                        .attrs = file_attrs_read(value),
                        .inode = wire_uint(value, "inode"),
                        .is_public = wire_bool(value, "public"),
                        .names = wire_bytes(value, "names")};
    fact.has_hash = fact.kind == FACT_FILE && fact.size <= LIMIT_FILE &&
                    wire_exact(value, "hash", &fact.hash, sizeof fact.hash);
    if (!wire_text(value, "path", path, sizeof path) || !path_is_clean(path))
        return err_set(err, "a fact has a malformed path");
    if (fact.kind == FACT_SYMLINK &&
        (!wire_text(value, "target", target, sizeof target) || !*target))
        return err_set(err, "the link %s has a malformed target", path);
    if (!names_are_well_formed(fact.names))
        return err_set(err, "the listing of %s is malformed", path);
    fact.target = fact.kind == FACT_SYMLINK ? target : NULL;
    visit(context, &fact);
    return 0;
}

int fact_batch_read(struct span packed, void (*visit)(void *context, const struct fact *fact),
                    void *context, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc doc;
    int status = -1;
    if (!decompress_block(packed, LIMIT_FRAME, &bytes, err) &&
        !wire_parse(&doc, buf_span(&bytes), err)) {
        const wire_value *facts = wire_get(&doc.root, "facts");
        status = 0;
        for (size_t i = 0; !status && i < wire_count(facts); i++)
            status = visit_one(wire_at(facts, i), visit, context, err);
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    return status;
}

uint64_t fact_inode_of(const struct stat *status)
{
    return status->st_nlink > 1 ? status->st_ino ^ (uint64_t)status->st_dev << 44 : 0;
}

bool fact_names_contain(struct span names, const char *name)
{
    size_t size = strlen(name) + 1;
    for (size_t at = 1; at < names.size; at++) {
        const uint8_t *found = memmem(names.data + at, names.size - at, name, size);
        if (!found)
            break;
        at = (size_t)(found - names.data);
        /* A name follows its type, which follows the end of the name before. */
        if (at == 1 || (!names.data[at - 2] && names.data[at - 1] <= DT_WHT))
            return true;
    }
    return false;
}

bool fact_name_is_volatile(const char *name)
{
    static const char *const suffixes[] = {".o",   ".d",   ".obj", ".lo",
                                           ".Tpo", ".Plo", ".Po",  ".tmp"};
    const char *suffix = strrchr(name, '.');
    for (size_t i = 0; suffix && i < COUNT_OF(suffixes); i++)
        if (!strcmp(suffix, suffixes[i]))
            return true;
    return false;
}
