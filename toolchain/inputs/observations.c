#include "toolchain/inputs/observations.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/compress.h"
#include "base/path.h"

void seen_free(struct seen *seen)
{
    free(seen->ids.items);
    free(seen->confirmed.items);
    strings_free(&seen->absent);
    *seen = (struct seen){0};
}

void seen_add_all(struct seen *seen, const struct seen *more)
{
    for (size_t i = 0; i < more->ids.count; i++)
        VEC_PUSH(seen->ids, more->ids.items[i]);
    for (size_t i = 0; i < more->absent.count; i++)
        strings_add(&seen->absent, more->absent.items[i]);
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void seen_seal(struct seen *seen, struct buf *out)
{
    struct buf bytes = {0};
    struct wire_out root = wire_begin(&bytes);
    if (seen->ids.count)
        qsort(seen->ids.items, seen->ids.count, sizeof *seen->ids.items, compare_ids);
    struct wire_out steps = wire_put_array(&root, "steps");
    for (size_t i = 0; i < seen->ids.count; i++)
        wire_put_uint(&steps, NULL, seen->ids.items[i] - (i ? seen->ids.items[i - 1] : 0));
    wire_put_strings(&root, "absent", &seen->absent);
    struct wire_out confirmed = wire_put_array(&root, "confirmed");
    for (size_t i = 0; i < seen->confirmed.count; i++)
        wire_put_uint(&confirmed, NULL, seen->confirmed.items[i]);
    compress_block(buf_span(&bytes), COMPRESS_FAST, out);
    buf_free(&bytes);
}

static int read_fields(struct seen *seen, const wire_value *root, struct err *err)
{
    const wire_value *steps = wire_get(root, "steps"), *confirmed = wire_get(root, "confirmed");
    if (wire_count(steps) + wire_count(confirmed) > LIMIT_OBSERVATIONS ||
        !wire_strings(root, "absent", &seen->absent, LIMIT_OBSERVATIONS))
        return err_set(err, "the observations are malformed, or more than %d", LIMIT_OBSERVATIONS);
    for (size_t i = 0; i < wire_count(confirmed); i++)
        VEC_PUSH(seen->confirmed, (uint32_t)wire_as_uint(wire_at(confirmed, i)));
    uint32_t id = 0;
    for (size_t i = 0; i < wire_count(steps); i++) {
        uint32_t step = (uint32_t)wire_as_uint(wire_at(steps, i));
        id += step;
        if (step)
            VEC_PUSH(seen->ids, id);
    }
    for (size_t i = 0; i < seen->absent.count; i++)
        if (!path_is_clean(seen->absent.items[i]))
            return err_set(err, "an observation has a malformed path");
    return 0;
}

int seen_read(struct seen *seen, struct span sealed, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc doc;
    int status = -1;
    *seen = (struct seen){0};
    if (!decompress_block(sealed, LIMIT_FRAME, &bytes, err) &&
        !wire_parse(&doc, buf_span(&bytes), err)) {
        status = read_fields(seen, &doc.root, err);
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    if (status)
        seen_free(seen);
    return status;
}

static bool is_absent(int dir_fd, const char *path)
{
    struct stat status;
    return fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) && errno == ENOENT;
}

static bool wrapper_agrees(int root, const struct item *item, uint32_t id)
{
    struct stat status;
    if (fstatat(root, item->parent ? item->path + 1 : ".", &status, AT_SYMLINK_NOFOLLOW))
        return errno == item->error;
    if (item->kind == FACT_DIR && id != item->listing_id)
        return S_ISDIR(status.st_mode);
    return !item->error && status.st_dev == item->status.st_dev &&
           status.st_ino == item->status.st_ino;
}

static const char *find_disagreement(const struct seen *seen, struct catalog *catalog, int root)
{
    for (size_t i = 0; i < seen->ids.count; i++) {
        const struct item *item = catalog_by_id(catalog, seen->ids.items[i]);
        if (!item || !wrapper_agrees(root, item, seen->ids.items[i]))
            return item ? item->path : "/";
    }
    for (size_t i = 0; i < seen->absent.count; i++)
        if (!is_absent(root, seen->absent.items[i] + 1))
            return seen->absent.items[i];
    return NULL;
}

bool seen_holds_for(const struct seen *seen, struct catalog *catalog, int wrapper_root)
{
    return !find_disagreement(seen, catalog, wrapper_root);
}

enum seen_check seen_check(const struct seen *seen, struct catalog *catalog, int wrapper_root,
                           char culprit[LIMIT_PATH])
{
    const char *failed = NULL;
    bool was_unforeseen = false;
    catalog_catch_up(catalog);
    for (size_t i = 0; i < seen->ids.count; i++) {
        uint32_t id = seen->ids.items[i];
        struct item *item = catalog_by_id(catalog, id);
        if (item && item->id == id)
            catalog_refresh(catalog, item);
        else if (item)
            catalog_list(catalog, item);
        if (catalog_by_id(catalog, id))
            continue;
        failed = id <= catalog->by_id.count && id ? catalog->by_id.items[id - 1]->path : "a file";
        was_unforeseen |= item != NULL;
    }
    for (size_t i = 0; i < seen->absent.count; i++) {
        if (is_absent(AT_FDCWD, seen->absent.items[i]))
            continue;
        failed = seen->absent.items[i];
        catalog_notice(catalog, failed);
        was_unforeseen = true;
    }
    /* What inotify missed, as on NFS, seldom comes alone. */
    if (was_unforeseen)
        catalog_sweep(catalog);
    enum seen_check verdict = failed ? SEEN_STALE : SEEN_HOLDS;
    if (!failed && wrapper_root >= 0 && (failed = find_disagreement(seen, catalog, wrapper_root)))
        verdict = SEEN_FOREIGN;
    text_copy(culprit, LIMIT_PATH, failed ? failed : "");
    return verdict;
}
