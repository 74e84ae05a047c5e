#include "toolchain/inputs/observations.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/compress.h"
#include "base/file.h"
#include "base/path.h"
#include "base/schema.h"

/* `steps` are the differences between the sorted ids. */
RECORD(observations_record, (const wire_value *, steps), (const wire_value *, confirmed),
       (struct strings, absent, .max = LIMIT_OBSERVATIONS));

void observations_free(struct observations *observed)
{
    free(observed->ids.items);
    free(observed->confirmed.items);
    strings_free(&observed->absent);
    *observed = (struct observations){0};
}

void observations_add_all(struct observations *observed, const struct observations *more)
{
    for (size_t i = 0; i < more->ids.count; i++)
        VEC_PUSH(observed->ids, more->ids.items[i]);
    for (size_t i = 0; i < more->absent.count; i++)
        strings_add(&observed->absent, more->absent.items[i]);
}

static int compare_ids(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void observations_pack(struct observations *observed, struct buf *out)
{
    struct buf bytes = {0};
    struct wire_out root = wire_begin(&bytes);
    if (observed->ids.count)
        qsort(observed->ids.items, observed->ids.count, sizeof *observed->ids.items, compare_ids);
    struct wire_out steps = wire_put_array(&root, WIRE_KEY(observations_record, steps));
    for (size_t i = 0; i < observed->ids.count; i++)
        wire_put_uint(&steps, NULL, observed->ids.items[i] - (i ? observed->ids.items[i - 1] : 0));
    WIRE_PUT(&root, observations_record, .absent = observed->absent);
    struct wire_out confirmed = wire_put_array(&root, WIRE_KEY(observations_record, confirmed));
    for (size_t i = 0; i < observed->confirmed.count; i++)
        wire_put_uint(&confirmed, NULL, observed->confirmed.items[i]);
    compress_block(buf_span(&bytes), COMPRESS_FAST, out);
    buf_free(&bytes);
}

static int read_fields(struct observations *observed, const wire_value *root, struct err *err)
{
    struct observations_record sent = {0};
    bool is_whole = WIRE_READ_INTO(observations_record, root, &sent);
    const wire_value *steps = sent.steps, *confirmed = sent.confirmed;
    observed->absent = sent.absent;
    if (!is_whole || wire_count(steps) + wire_count(confirmed) > LIMIT_OBSERVATIONS)
        return err_set(err, "the observations are malformed, or more than %d", LIMIT_OBSERVATIONS);
    for (size_t i = 0; i < wire_count(confirmed); i++)
        VEC_PUSH(observed->confirmed, (uint32_t)wire_as_uint(wire_at(confirmed, i)));
    uint32_t id = 0;
    for (size_t i = 0; i < wire_count(steps); i++) {
        uint32_t step = (uint32_t)wire_as_uint(wire_at(steps, i));
        id += step;
        if (step)
            VEC_PUSH(observed->ids, id);
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!path_is_clean(observed->absent.items[i]))
            return err_set(err, "an observation has a malformed path");
    return 0;
}

int observations_read(struct observations *observed, struct span packed, struct err *err)
{
    struct buf bytes = {0};
    struct wire_doc doc;
    int status = -1;
    *observed = (struct observations){0};
    if (!decompress_block(packed, LIMIT_FRAME, &bytes, err) &&
        !wire_parse(&doc, buf_span(&bytes), err)) {
        status = read_fields(observed, &doc.root, err);
        wire_doc_free(&doc);
    }
    buf_free(&bytes);
    if (status)
        observations_free(observed);
    return status;
}

static bool is_absent(int dir_fd, const char *path)
{
    struct stat status;
    return fstatat(dir_fd, path, &status, AT_SYMLINK_NOFOLLOW) && errno == ENOENT;
}

static bool wrapper_agrees(int root, const struct cached_path *item, uint32_t id)
{
    struct stat status;
    if (fstatat(root, item->parent ? item->path + 1 : ".", &status, AT_SYMLINK_NOFOLLOW))
        return errno == item->error;
    if (item->kind == FACT_DIR && id != item->listing_id)
        return S_ISDIR(status.st_mode);
    return !item->error && file_is_same(&status, &item->status);
}

static const char *find_disagreement(const struct observations *observed, struct file_cache *cache,
                                     int root)
{
    for (size_t i = 0; i < observed->ids.count; i++) {
        const struct cached_path *item = file_cache_by_id(cache, observed->ids.items[i]);
        if (!item || !wrapper_agrees(root, item, observed->ids.items[i]))
            return item ? item->path : "/";
    }
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!is_absent(root, observed->absent.items[i] + 1))
            return observed->absent.items[i];
    return NULL;
}

bool observations_hold_for(const struct observations *observed, struct file_cache *cache,
                           int wrapper_root)
{
    return !find_disagreement(observed, cache, wrapper_root);
}

enum observations_state observations_check(const struct observations *observed,
                                           struct file_cache *cache, int wrapper_root,
                                           uint64_t since_us, char failed_path[LIMIT_PATH])
{
    const char *failed = NULL;
    bool was_unforeseen = false;
    struct disk_check check = {clock_us(), since_us};
    file_cache_catch_up(cache);
    for (size_t i = 0; i < observed->ids.count; i++) {
        uint32_t id = observed->ids.items[i];
        struct cached_path *item = file_cache_by_id(cache, id);
        if (item && item->id == id)
            file_cache_check(cache, item, check);
        else if (item)
            file_cache_list(cache, item);
        if (file_cache_by_id(cache, id))
            continue;
        failed = id <= cache->by_id.count && id ? cache->by_id.items[id - 1]->path : "a file";
        was_unforeseen |= item != NULL;
    }
    for (size_t i = 0; i < observed->absent.count; i++) {
        if (file_cache_check_absent(cache, observed->absent.items[i], check))
            continue;
        failed = observed->absent.items[i];
        file_cache_notice(cache, failed);
        was_unforeseen = true;
    }
    /* What inotify missed, as on NFS, seldom comes alone. */
    if (was_unforeseen)
        file_cache_sweep(cache);
    enum observations_state verdict =
        failed || was_unforeseen ? OBSERVATIONS_STALE : OBSERVATIONS_HOLD;
    if (verdict == OBSERVATIONS_HOLD && wrapper_root >= 0 &&
        (failed = find_disagreement(observed, cache, wrapper_root)))
        verdict = OBSERVATIONS_FOREIGN;
    text_copy(failed_path, LIMIT_PATH, failed ? failed : "");
    return verdict;
}

void observations_forget(struct observations *observed, const struct file_cache *cache,
                         const char *path)
{
    struct strings absent = {0};
    size_t kept = 0;
    for (size_t i = 0; i < observed->ids.count; i++) {
        uint32_t id = observed->ids.items[i];
        if (!id || id > cache->by_id.count || strcmp(cache->by_id.items[id - 1]->path, path) != 0)
            observed->ids.items[kept++] = id;
    }
    observed->ids.count = kept;
    for (size_t i = 0; i < observed->absent.count; i++)
        if (strcmp(observed->absent.items[i], path) != 0)
            strings_add(&absent, observed->absent.items[i]);
    strings_free(&observed->absent);
    observed->absent = absent;
}

void observations_subtract(const struct observations *observed, const struct observations *known,
                           struct observations *rest)
{
    struct hashmap set = {0};
    for (size_t i = 0; i < known->ids.count; i++)
        hashmap_put(&set, span_of(&known->ids.items[i], sizeof(uint32_t)), &set);
    for (size_t i = 0; i < observed->ids.count; i++)
        if (!hashmap_get(&set, span_of(&observed->ids.items[i], sizeof(uint32_t))))
            VEC_PUSH(rest->ids, observed->ids.items[i]);
    hashmap_free(&set, NULL);
    for (size_t i = 0; i < known->absent.count; i++)
        hashmap_put(&set, span_of_text(known->absent.items[i]), &set);
    for (size_t i = 0; i < observed->absent.count; i++)
        if (!hashmap_get(&set, span_of_text(observed->absent.items[i])))
            strings_add(&rest->absent, observed->absent.items[i]);
    hashmap_free(&set, NULL);
}
