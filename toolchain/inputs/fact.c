#include "toolchain/inputs/fact.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"
#include "base/schema.h"
#include "toolchain/fs/elf.h"

#define WORTH_INDEXING (2 * KIB)

RECORD(fact_list, (const wire_value *, facts));
/* Each kind of fact has only some of these. */
RECORD(fact_record, (uint32_t, kind), (uint32_t, id), (struct span, path),
       (bool, denied, .is_optional = true), (struct span, target),
       (uint32_t, mode, .is_optional = true), (uint64_t, size, .is_optional = true),
       (int64_t, mtime, .is_optional = true), (int64_t, ctime, .is_optional = true),
       (uint32_t, links, .is_optional = true), (uint32_t, blocks, .is_optional = true),
       (uint64_t, inode, .is_optional = true), (bool, public, .is_optional = true),
       (struct span, hash), (struct span, names), (const wire_value *, attrs));
RECORD(fact_content, (struct span, content));

void fact_batch_add(struct fact_batch *batch, const struct fact *fact)
{
    if (!batch->bytes.size) {
        struct wire_out root = wire_begin(&batch->bytes);
        batch->facts = wire_put_array(&root, WIRE_KEY(fact_list, facts));
    }
    struct wire_out out = wire_put_map(&batch->facts, NULL);
    struct span none = {0};
    WIRE_PUT(&out, fact_record, .kind = fact->kind, .id = fact->id,
             .path = span_of_text(fact->path),
             .denied = fact->kind == FACT_ABSENT && fact->error == EACCES,
             .target = fact->kind == FACT_SYMLINK ? span_of_text(fact->target) : none,
             .mode = fact->mode, .size = fact->size, .mtime = fact->mtime_ns,
             .ctime = fact->ctime_ns, .links = fact->links, .blocks = fact->blocks,
             .inode = fact->inode, .public = fact->is_public, .names = fact->names,
             .hash = fact->has_hash ? span_of(&fact->hash, sizeof fact->hash) : none);
    WIRE_PUT(&out, fact_content, fact->content);
    if (fact->kind == FACT_FILE || fact->kind == FACT_DIR || fact->kind == FACT_SYMLINK) {
        struct wire_out attrs = wire_put_array(&out, WIRE_KEY(fact_record, attrs));
        file_attrs_write(&fact->attrs, &attrs);
    }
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
    struct fact_record sent = WIRE_READ(fact_record, value);
    /* Of a kind from a later release, this much is safe to conclude. */
    enum fact_kind kind = sent.kind < FACT_KIND_COUNT ? (enum fact_kind)sent.kind : FACT_UNKNOWN;
    struct fact fact = {.kind = kind,
                        .id = sent.id,
                        .path = path,
                        .error = sent.denied ? EACCES : ENOENT,
                        .mode = sent.mode & 0777,
                        .target = kind == FACT_SYMLINK ? target : NULL,
                        .size = sent.size,
                        .mtime_ns = sent.mtime,
                        .links = sent.links,
                        .blocks = sent.blocks,
                        .ctime_ns = sent.ctime,
                        .attrs = file_attrs_read(sent.attrs),
                        .inode = sent.inode,
                        .is_public = sent.public,
                        .names = sent.names};
    fact.has_hash = kind == FACT_FILE && fact.size <= LIMIT_FILE &&
                    span_to_bytes(sent.hash, &fact.hash, sizeof fact.hash);
    struct span content = WIRE_READ(fact_content, value).content;
    /* Otherwise the file is fetched, which is how a foreign program comes to be noticed. */
    if (fact.has_hash && content.size == fact.size && fact.size <= LIMIT_INLINE &&
        !elf_starts_program(content))
        fact.content = content;
    if (!span_to_text(sent.path, path, sizeof path) || !path_is_clean(path))
        return err_set(err, "a fact has a malformed path");
    if (kind == FACT_SYMLINK && (!span_to_text(sent.target, target, sizeof target) || !*target))
        return err_set(err, "the symlink %s has a malformed target", path);
    if (!names_are_well_formed(fact.names))
        return err_set(err, "the listing of %s is malformed", path);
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
        const wire_value *facts = WIRE_READ(fact_list, &doc.root).facts;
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

bool fact_names_look_up(struct span names, struct hashmap *index, const char *name)
{
    if (names.size < WORTH_INDEXING)
        return fact_names_contain(names, name);
    for (size_t at = index->count ? names.size : 0; at < names.size;) {
        struct span listed = span_of_text((const char *)names.data + at + 1);
        hashmap_put(index, listed, index);
        at += listed.size + 2;
    }
    return hashmap_get(index, span_of_text(name));
}
