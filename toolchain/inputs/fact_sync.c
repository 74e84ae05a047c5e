#include "toolchain/inputs/fact_sync.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/path.h"

/* Above these sizes, a file is hashed and a directory listed only when a task insists. */
#define UNASKED_FILE MIB
#define UNASKED_LISTING (16 * KIB)
#define INCLUDE_DIR_LISTING (128 * KIB)

struct sent_fact {
    uint32_t id, listing_id, era;
    uint16_t visit;
    uint8_t level; /* an enum disclosure */
    bool is_public;
    bool has_index; /* it holds a listing, if an old one, and infers absence from it */
};

struct fact_sync {
    struct file_cache *cache;
    void (*send)(void *context, struct span packed);
    void *context;
    VEC(struct sent_fact) sent; /* by item index */
    size_t changed_at;
    struct fact_batch batch;
};

struct fact_sync *fact_sync_new(struct file_cache *cache,
                                void (*send)(void *context, struct span packed), void *context)
{
    struct fact_sync *sync = mem_new(sizeof *sync);
    *sync = (struct fact_sync){
        .cache = cache, .send = send, .context = context, .changed_at = cache->changed.count};
    return sync;
}

void fact_sync_free(struct fact_sync *sync)
{
    free(sync->sent.items);
    buf_free(&sync->batch.bytes);
    free(sync);
}

void fact_sync_flush(struct fact_sync *sync)
{
    if (!sync->batch.bytes.size)
        return;
    struct buf packed = {0};
    fact_batch_pack(&sync->batch, &packed);
    sync->send(sync->context, buf_span(&packed));
    buf_free(&packed);
}

static void emit(struct fact_sync *sync, const struct fact *fact)
{
    fact_batch_add(&sync->batch, fact);
    if (sync->batch.bytes.size > LIMIT_CHUNK)
        fact_sync_flush(sync);
}

/* Lasts until the next call. */
static struct sent_fact *sent_of(struct fact_sync *sync, const struct cached_path *item)
{
    while (sync->sent.count <= item->index)
        VEC_PUSH(sync->sent, (struct sent_fact){0});
    return &sync->sent.items[item->index];
}

static void correct(struct fact_sync *sync, const struct cached_path *item)
{
    bool may_infer_absence = item->parent && sent_of(sync, item->parent)->has_index &&
                             !fact_name_is_volatile(path_name(item->path));
    struct sent_fact *sent = sent_of(sync, item);
    bool is_wrong = sent->id ? sent->id != item->id || (sent->has_index && sent->era != item->era)
                             : may_infer_absence;
    if (is_wrong) {
        emit(sync, &(struct fact){.kind = FACT_UNKNOWN, .path = item->path});
        *sent = (struct sent_fact){0};
    } else if (sent->listing_id && sent->listing_id != item->listing_id) {
        emit(sync, &(struct fact){.kind = FACT_LISTING, .path = item->path});
        sent->listing_id = 0;
    }
}

void fact_sync_correct(struct fact_sync *sync)
{
    while (sync->changed_at < sync->cache->changed.count)
        correct(sync, sync->cache->changed.items[sync->changed_at++]);
}

static struct fact describe(const struct access_policy *policy, const struct cached_path *item,
                            enum disclosure level)
{
    const struct stat *status = &item->status;
    struct fact fact = {.kind = item->kind,
                        .id = item->id,
                        .path = item->path,
                        .error = item->error,
                        .target = item->target,
                        .attrs = item->attrs};
    if (item->kind == FACT_DIR)
        fact.mode = status->st_mode & 0777;
    if (item->kind == FACT_SYMLINK)
        fact.mtime_ns = clock_nanoseconds(status->st_mtim);
    if (item->kind != FACT_FILE)
        return fact;
    if (level == DISCLOSE_EXISTENCE) {
        fact.kind = FACT_OPAQUE;
        fact.mode = status->st_mode & 0111 ? 0755 : 0644;
        return fact;
    }
    fact.mode = status->st_mode & 0777;
    fact.size = (uint64_t)status->st_size;
    fact.mtime_ns = clock_nanoseconds(status->st_mtim);
    fact.ctime_ns = clock_nanoseconds(status->st_ctim);
    fact.links = (uint32_t)status->st_nlink;
    fact.blocks = (uint32_t)status->st_blocks;
    fact.inode = fact_inode_of(status);
    fact.has_hash = level == DISCLOSE_CONTENT;
    fact.hash = item->hash;
    fact.is_public = fact.has_hash && access_may_share(policy, item->path, status);
    if (fact.has_hash && !fact.is_public && item->content)
        fact.content = span_of(item->content, fact.size);
    return fact;
}

static bool is_likely_read(const struct access_policy *policy, const struct cached_path *file)
{
    return (size_t)file->status.st_size <= UNASKED_FILE && !(file->status.st_mode & 0111) &&
           !access_may_change(policy, file->path);
}

static enum disclosure choose_level(struct fact_sync *sync, const struct access_policy *policy,
                                    struct cached_path *item, enum fact_want want)
{
    if (item->kind != FACT_FILE)
        return DISCLOSE_CONTENT;
    if (sync->cache->secret && !strcmp(item->path, sync->cache->secret))
        return DISCLOSE_EXISTENCE;
    uint32_t judged = item->id;
    enum disclosure level = access_disclosure(policy, item->path, &item->status);
    if (level == DISCLOSE_CONTENT && !((want == WANT_CONTENT || is_likely_read(policy, item)) &&
                                       file_cache_hash(sync->cache, item)))
        level = DISCLOSE_METADATA;
    /* Hashing refreshes the item, and the policy may judge what is there now differently. */
    if (item->id != judged && item->kind == FACT_FILE) {
        enum disclosure allowed = access_disclosure(policy, item->path, &item->status);
        return MIN_OF(level, allowed);
    }
    return level;
}

static void send_fact(struct fact_sync *sync, const struct access_policy *policy,
                      struct cached_path *item, enum fact_want want)
{
    struct sent_fact *sent = sent_of(sync, item);
    if (sent->id == item->id && sent->level == DISCLOSE_CONTENT)
        return;
    enum disclosure level = choose_level(sync, policy, item, want);
    if (sent->id == item->id && sent->level >= level)
        return;
    struct fact fact = describe(policy, item, level);
    emit(sync, &fact);
    *sent =
        (struct sent_fact){.id = item->id, .level = (uint8_t)level, .is_public = fact.is_public};
}

static void send_listing(struct fact_sync *sync, const struct access_policy *policy,
                         struct cached_path *dir, size_t most)
{
    struct sent_fact *sent = sent_of(sync, dir);
    bool is_insisted = most == LIMIT_LISTING;
    if (!is_insisted && (sent->has_index || (size_t)dir->status.st_size > 2 * most))
        return;
    if (sent->id != dir->id ||
        access_disclosure(policy, dir->path, &dir->status) != DISCLOSE_CONTENT ||
        ((is_insisted || !dir->listing_id) && !file_cache_list(sync->cache, dir)) ||
        dir->names.size > most || sent->listing_id == dir->listing_id)
        return;
    emit(sync, &(struct fact){.kind = FACT_LISTING,
                              .id = dir->listing_id,
                              .path = dir->path,
                              .size = (uint64_t)dir->status.st_size,
                              .mtime_ns = clock_nanoseconds(dir->status.st_mtim),
                              .links = (uint32_t)dir->status.st_nlink,
                              .blocks = (uint32_t)dir->status.st_blocks,
                              .names = buf_span(&dir->names)});
    sent->has_index = true;
    sent->listing_id = dir->listing_id;
    sent->era = dir->era;
}

struct sync_walk {
    struct fact_sync *sync;
    const struct access_policy *policy;
    enum fact_want want;
    bool is_guess;
};

static struct cached_path *step(void *context, struct cached_path *dir,
                                const struct path_iter *iter)
{
    const struct sync_walk *walk = context;
    struct fact_sync *sync = walk->sync;
    if (walk->is_guess) {
        send_listing(sync, walk->policy, dir, INCLUDE_DIR_LISTING);
        if (dir->is_listed &&
            !fact_names_look_up(buf_span(&dir->names), &dir->name_index, iter->name))
            return NULL;
    }
    size_t known = sync->cache->items.count;
    struct cached_path *item = file_cache_child(sync->cache, dir, iter->name);
    if (!item)
        return NULL;
    /* inotify keeps the directories on the way up to date, and the final check is there if it
     * fails. */
    if (!walk->is_guess && item->index < known && iter->is_last)
        file_cache_refresh(sync->cache, item);
    send_fact(sync, walk->policy, item, iter->is_last ? walk->want : WANT_STATUS);
    if (item->kind == FACT_ABSENT && !fact_name_is_volatile(iter->name))
        send_listing(sync, walk->policy, dir, UNASKED_LISTING);
    return item;
}

static struct cached_path *send_path(struct sync_walk walk, struct cached_path *from,
                                     const char *path, bool follow)
{
    struct file_cache *cache = walk.sync->cache;
    struct file_cache_walk steps = {.follow = follow, .step = step, .context = &walk};
    send_fact(walk.sync, walk.policy, cache->root, WANT_STATUS);
    return file_cache_walk(cache, from ? from : cache->root, path, &steps);
}

struct cached_path *fact_sync_path(struct fact_sync *sync, const struct access_policy *policy,
                                   const char *path, bool follow, enum fact_want want)
{
    struct sync_walk walk = {sync, policy, .want = want};
    struct cached_path *item = send_path(walk, NULL, path, follow);
    if (item && item->kind == FACT_DIR && want == WANT_LISTING)
        send_listing(sync, policy, item, LIMIT_LISTING);
    return item;
}

struct cached_path *fact_sync_guess(struct fact_sync *sync, const struct access_policy *policy,
                                    struct cached_path *from, const char *path)
{
    struct sync_walk walk = {sync, policy, .is_guess = true};
    struct cached_path *item = send_path(walk, from, path, true);
    return item && (item->kind == FACT_FILE || item->kind == FACT_DIR) ? item : NULL;
}

struct cached_path *fact_sync_fetchable(const struct fact_sync *sync, uint64_t id)
{
    struct cached_path *item = file_cache_by_id(sync->cache, id);
    if (!item || item->kind != FACT_FILE || item->index >= sync->sent.count)
        return NULL;
    const struct sent_fact *sent = &sync->sent.items[item->index];
    return sent->id == id && sent->level == DISCLOSE_CONTENT ? item : NULL;
}

bool fact_sync_is_public(const struct fact_sync *sync, const struct cached_path *file)
{
    return fact_sync_fetchable(sync, file->id) && sync->sent.items[file->index].is_public;
}

bool fact_sync_first_visit(struct fact_sync *sync, const struct cached_path *item, uint16_t stamp)
{
    if (!fact_sync_fetchable(sync, item->id) || sent_of(sync, item)->visit == stamp)
        return false;
    sent_of(sync, item)->visit = stamp;
    return true;
}
