#include "toolchain/action/result_digest.h"

#include <stdlib.h>
#include <string.h>

#include "base/compress.h"
#include "base/limits.h"
#include "base/path.h"

static int add_to_hash(void *hasher, struct span piece, struct err *err)
{
    (void)err;
    hasher_add(hasher, piece);
    return 0;
}

int result_digest_make(struct result_digest *digest, const struct result *result, size_t most_bytes)
{
    for (size_t i = 0; i < result->changes.count; i++) {
        const struct change *change = &result->changes.items[i];
        struct span content = change->content;
        struct file_digest file = {0};
        struct hasher hasher;
        if (change->kind != CHANGE_CREATE && change->kind != CHANGE_OVERWRITE &&
            change->kind != CHANGE_REPLACE)
            continue;
        if (content.size && decompress_size(content, LIMIT_FILE, &file.size, NULL))
            return -1;
        file.is_hashed = file.size <= most_bytes;
        most_bytes -= file.is_hashed ? file.size : 0;
        hasher_start(&hasher);
        if (file.is_hashed && content.size &&
            decompress_stream(content, file.size, add_to_hash, &hasher, NULL))
            return -1;
        file.hash = hasher_finish(&hasher);
        file.path = mem_copy_text(change->path);
        VEC_PUSH(digest->files, file);
    }
    return 0;
}

static bool are_alike(const struct file_digest *a, const struct file_digest *b)
{
    return a->size == b->size && (!a->is_hashed || !b->is_hashed || hash_equal(&a->hash, &b->hash));
}

/* A plan spells its paths as the command does, symlinks included. */
static bool is_named_like_one_of(const char *path, const struct strings *paths)
{
    for (size_t i = 0; i < paths->count; i++)
        if (!strcmp(path_name(path), path_name(paths->items[i])))
            return true;
    return false;
}

static bool is_contradicted(const struct file_digest *file, const struct result_digest *claim,
                            const struct strings *outputs)
{
    bool has_namesake = false, has_copy = false;
    for (size_t i = 0; i < claim->files.count; i++) {
        const struct file_digest *claimed = &claim->files.items[i];
        if (!strcmp(claimed->path, file->path) && !are_alike(claimed, file))
            return true;
        has_namesake |= !strcmp(path_name(claimed->path), path_name(file->path));
        has_copy |= are_alike(claimed, file);
    }
    /* A symlink on the way to an output may have been changed between the runs. */
    return !has_copy && (has_namesake || is_named_like_one_of(file->path, outputs));
}

const char *result_digest_diff(const struct result_digest *run, const struct result_digest *claim,
                               const struct strings *outputs)
{
    for (size_t i = 0; i < run->files.count; i++)
        if (is_contradicted(&run->files.items[i], claim, outputs))
            return run->files.items[i].path;
    return NULL;
}

bool result_digest_has(const struct result_digest *digest, const char *path)
{
    for (size_t i = 0; i < digest->files.count; i++)
        if (!strcmp(digest->files.items[i].path, path))
            return true;
    return false;
}

void result_digest_free(struct result_digest *digest)
{
    for (size_t i = 0; i < digest->files.count; i++)
        free(digest->files.items[i].path);
    free(digest->files.items);
    *digest = (struct result_digest){0};
}
